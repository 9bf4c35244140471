PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test browser airway lint docs wheel parity fixtures bench

demo: $(VENV)/.base  ## Analyse a simulated study and print its top genes.
	$(BIN)/cytepool demo

test: $(VENV)/.test  ## Everything that runs without R, recorded parity included.
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4

browser: $(VENV)/.dev  ## The HTML report in two browsers. Needs chromium, chromedriver and firefox.
	$(BIN)/python -m pytest tests/report/in_browser.py

airway: $(VENV)/.docs  ## The tutorial on the airway study. Needs a C++ compiler, to install its data.
	$(BIN)/python -m pytest tests/docs/on_airway.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.docs  ## Run the manual's examples for their output and pictures, and build it as a site in site/.
	$(BIN)/python -m tests.docs.render
	$(BIN)/mkdocs build --strict

wheel: $(VENV)/.dev  ## Build the wheel, and run it from a clean, read-only environment.
	PYTHON=$(abspath $(BIN))/python bash .ci/check-wheel

parity: $(VENV)/.r  ## The live tests. Needs R.
	$(BIN)/python -m pytest --live

fixtures: $(VENV)/.r  ## Record R's answers again. Needs the pinned R packages.
	$(BIN)/python -m rparity.record

bench: $(VENV)/.bench  ## Time cytepool beside R and the Python peers: all of it, or PARTS="studies --only pooled".
	$(BIN)/python -m validation.speed $(PARTS)

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

# rpy2 cannot be installed without R, and its latest version needs R 4.5.
$(VENV)/.r: $(VENV)/.test
	@command -v Rscript >/dev/null || { echo "R is needed: put its Rscript on the PATH." >&2; exit 1; }
	RPY2_CFFI_MODE=ABI $(INSTALL) "$$(Rscript -e 'cat(if (getRversion() < "4.5") "rpy2==3.5.17" else "rpy2")')"
	touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(INSTALL) --editable '.[$*]'
	touch $@
