"""What the pages show runs, and the API page lists what is public."""

import re
from importlib import import_module

import pytest
from typer.testing import CliRunner

from cytepool.cli import app
from tests.docs.pages import PAGES, column, commands, python_blocks, read, run_python, section


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(read(page))])
def test_the_python_runs(page):
    assert set(run_python(read(page))) > {"__builtins__"}


@pytest.mark.parametrize("page", [page for page in PAGES if commands(read(page))])
def test_the_commands_run(page):
    for arguments in commands(read(page)):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "package",
    ["cytepool", "cytepool.stats", "cytepool.formula", "cytepool.files", "cytepool.plots", "rparity"],
)
def test_the_api_page_lists_every_public_name(package):
    listed = column(section("docs/api.md", f"## {package}"), 0)
    assert sorted(listed) == sorted(import_module(package).__all__)


def test_the_site_lists_every_page():
    listed = {f"docs/{page}" for page in re.findall(r"\S+\.md", read("mkdocs.yml"))}
    assert listed == set(PAGES) - {"README.md"}
