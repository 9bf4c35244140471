"""Scripts are ported with a live R, from the command to the test that it writes."""

import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from cytepool import progress
from rparity import require_r_tables
from rparity.bridge.installation import find_r
from rparity.engine import Fault
from rparity.user.port import port_script

pytestmark = pytest.mark.live

SMALL = """\
library(limma)
set.seed(1)
x <- matrix(rnorm(600), 100, dimnames = list(paste0("g", 1:100), NULL))
design <- cbind(mean = 1, effect = rep(0:1, 3))
fit <- lmFit(x, design)
fit <- eBayes(fit)
top <- topTable(fit, coef = 2)
"""


class Ported(NamedTuple):
    folder: Path
    port: object
    source: str


def ported(name, folder, *arguments):
    shutil.copy(Path(__file__).with_name(name), folder)
    with chdir(folder):
        port = port_script(Path(name), Path("ported"), arguments)
    return Ported(folder, port, (folder / "ported/analysis.py").read_text())


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return ported("study.R", tmp_path_factory.mktemp("study"), "1")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return ported("models.R", tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def means(tmp_path_factory):
    return ported("means.R", tmp_path_factory.mktemp("means"))


@pytest.fixture(scope="module")
def codings(tmp_path_factory):
    return ported("codings.R", tmp_path_factory.mktemp("codings"))


@pytest.fixture(scope="module")
def ratios(tmp_path_factory):
    return ported("ratios.R", tmp_path_factory.mktemp("ratios"))


@pytest.mark.parametrize("name", ["study", "models", "means", "codings", "ratios"])
def test_a_script_is_ported_whole_and_passes_ruff(name, request):
    folder, port, _ = request.getfixturevalue(name)
    assert port.status == 0, port.summary()
    assert {each.verdict for each in port.tables} == {"agrees"}
    for command in (["check", "--select", "E4,E7,E9,F,B,W"], ["format", "--diff"]):
        subprocess.run([sys.executable, "-m", "ruff", *command, "--isolated", folder / "ported"], check=True)


@pytest.mark.parametrize(("name", "arguments"), [("study", ["1"]), ("models", [])])
def test_recording_changes_no_output(name, arguments, request, tmp_path):
    folder = request.getfixturevalue(name).folder
    subprocess.run(
        [Path(find_r()).with_name("Rscript"), folder / f"{name}.R", *arguments], cwd=tmp_path, check=True
    )
    assert (tmp_path / "tables.rds").exists()
    for path in tmp_path.iterdir():
        assert path.read_bytes() == (folder / path.name).read_bytes(), path.name


def test_objects_are_subset_and_edited_and_the_scripts_files_are_read(study):
    for line in (
        'raw = pd.read_csv(HERE / "../counts.tsv", sep="\\t", index_col=0)',
        "# Line 16: y <- y[keep, ]\ny = y[keep, :]",
        'in_.columns = ["late", "start", "early"]',
        "lambda_ = limma.voom(y, in_",
        "correlation=corfit.consensus_correlation",
        'coef="for"',
    ):
        assert line in study.source
    inputs = {path.stem for path in (study.folder / "ported/inputs").glob("*.csv")}
    assert inputs == {"keep", "my_fit_genes", "counts", "design", "use", "use_2", "use_3"}


def test_it_runs_from_any_folder_without_rparity_and_runs_no_text_of_rs(study, tmp_path):
    code = "import runpy, sys; sys.modules['rparity'] = None; "
    code += "print(runpy.run_path(sys.argv[1])['cm'].columns[0])"
    command = [sys.executable, "-c", code, study.folder / "ported/analysis.py"]
    found = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"PATH": ""}
    )
    assert found.stdout == '"); open("made", "w")\n#\n', found.stderr
    assert not [*tmp_path.iterdir(), *study.folder.rglob("made")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = y[keep, :]", "y = edgeR.calcNormFactors(y[keep, :])"),
        ("y = y[keep, :]", "y = y.subset(keep, keep_lib_sizes=False)"),
        ('["late", "start", "early"]', '["start", "early", "late"]'),
        ("correlation=corfit.consensus_correlation", "correlation=0.2"),
        ("unnamed =", "other ="),
    ],
)
def test_the_written_test_catches_a_wrong_edit(study, before, after, tmp_path):
    shutil.copytree(study.folder, tmp_path, dirs_exist_ok=True)
    test = runpy.run_path(str(tmp_path / "ported/test_analysis.py"))[
        "test_analysis_gives_the_tables_of_the_r_script"
    ]
    test()
    assert before in study.source
    (tmp_path / "ported/analysis.py").write_text(study.source.replace(before, after))
    with pytest.raises(AssertionError, match="does not give R's tables"):
        test()


def test_the_recording_holds_no_value_of_a_sample(study):
    with np.load(study.folder / "ported/rparity_recordings/analysis.npz") as stored:
        numbers, header = stored["outputs/numbers"], stored["header.json"]
    variables = runpy.run_path(str(study.folder / "ported/analysis.py"))
    for table in (variables["cpm"], variables["lambda_"].E, variables["raw"].iloc[:, 1:]):
        values = table.to_numpy(float).ravel()
        assert not np.isin(values[values > 400 * (values % 1 == 0)].round(6), numbers.round(6)).mean() > 0.001
    assert b"s.1" not in header


def test_loops_become_functions_on_one_table(models):
    assert models.source.count("cytepool.lmer(") == 9
    assert 'contrasts_arg={"time": "contr.sum"}' in models.source
    assert 'model_matrix("~1"' in models.source
    assert pd.read_csv(models.folder / "ported/inputs/y.csv").shape == (30, 5)
    assert len(models.port.tables) > 30
    folder = models.folder / "ported"
    require_r_tables(folder / "analysis.py", folder / "rparity_recordings/analysis.npz")


@pytest.mark.parametrize(
    ("target", "change", "where"),
    [
        ("limma.eBayes", lambda fit: fit.copy(t=fit.t * 1.00001), "eBayes, in script.R, line 6"),
        ("limma.topTable", lambda table: table.iloc[::-1], "topTable, in script.R, line 7"),
    ],
)
def test_a_fault_in_compat_is_a_mismatch_at_its_call(port, target, change, where):
    with Fault(
        "", "", "", f"cytepool.compat.{target}", lambda true, *a, **k: change(true(*a, **k))
    ).planted():
        assert f"first diverge at {where}" in port(SMALL, 1)
    assert "differs" in Path("ported/report.html").read_text()


def test_a_fault_in_lmer_is_not_taken_for_another_optimum(port):
    def by_ml(true, *arguments, **options):
        return true(*arguments, **options, reml=False)

    with Fault("", "", "", "cytepool.lmer", by_ml).planted():
        code = "m <- lme4::lmer(Reaction ~ Days + (1 | Subject), lme4::sleepstudy)"
        assert "first diverge at lmer" in port(code, 1)


def test_contrasts_of_means_are_written_as_weights(means):
    assert '{"treated": [-1, 0.5, 0.5], "all": [1 / 3, 1 / 3, 1 / 3]}' in means.source
    source = means.source.replace("slopes.group_coefficients", "m.group_coefficients")
    (wrong := means.folder / "ported/wrong.txt").write_text(source)
    with pytest.raises(AssertionError, match="own, "):
        require_r_tables(wrong, means.folder / "ported/rparity_recordings/analysis.npz")


def test_codings_are_written_as_plain_values(codings):
    source = re.sub(r"\s+", "", codings.source).replace(",}", "}")
    for option in (
        'contrasts={"sex":[-0.5,0.5],"dose":{"rise":[-1.0,0.0,2.0],"bend":[1.0,3.0,0.0]}}',
        'contrasts={"sex":"contr.sum","dose":"contr.sum"}',
        "random_contrasts={}",
    ):
        assert option in source


def test_a_way_back_that_python_would_not_take_is_no_mismatch(port):
    code = """\
        d <- transform(lme4::sleepstudy, phase = factor(Days %/% 4))
        means <- function(m, ...) emmeans::emmeans(m, "phase", lmer.df = "asymptotic", ...)
        a <- means(lme4::lmer(log(Reaction, 2) ~ phase + (1 | Subject), d), type = "response")
        b <- means(lme4::lmer(log(sqrt(Reaction)) ~ phase + (1 | Subject), d), type = "response")
        told <- means(lme4::lmer(Days ~ phase + (1 | Subject), d), tran = "log")
        c <- summary(told, type = "response")
    """
    printed = port(code, 3)
    gaps = [line.partition("script.R, ")[2] for line in printed.splitlines() if line.startswith("Not ported")]
    assert [gap[:6] for gap in gaps] == ["line 2", "line 2", "line 6"]
    assert "ignores the base" in gaps[0]


def test_what_has_no_equal_is_marked_and_the_rest_is_checked(port):
    code = """\
        scaled <- function(values) values / 2
        more <- lmFit(scaled(normalizeQuantiles(x))[1:50, ], design)
        fit$t <- fit$t * 2
        doubled <- topTable(fit, coef = 2)
        refused <- lmFit(new("MAList", list(M = x, A = x)), design)
        gst <- geneSetTest(1:10, fit$t[, 2])
        kept <- lmFit(x[topTable(fit, 2, 100, sort.by = "none")$t > 0, ], design)
    """
    printed = port(SMALL + code, 3)
    gaps = [line.partition("script.R, ")[2] for line in printed.splitlines() if line.startswith("Not ported")]
    assert [gap[:7] for gap in gaps] == ["line 9:", "line 11", "line 12", "line 13"]
    for gap, word in zip(gaps, ["normalizeQuantiles", "fit$t", "MAList", "geneSetTest"], strict=True):
        assert word in gap
    assert Path("ported/analysis.py").read_text().count("NOT PORTED") >= 4
    require_r_tables("ported/analysis.py", "ported/rparity_recordings/analysis.npz")


def test_a_results_numbers_in_a_models_data_are_no_input(port):
    code = """\
        centred <- scale(normalizeQuantiles(x))
        d <- data.frame(donor = rep(c("a", "b", "c"), 2))
        for (i in 1:4) {
          d$value <- centred[i, ]
          lme4::lmer(value ~ (1 | donor), d)
        }
        first <- centred[9, ]
        model.matrix(~ first)
        d$raw <- x[9, ]
        lme4::lmer(raw ~ (1 | donor), d[-3, ])
        d$twice <- 2 * d$value
        lme4::lmer(twice ~ (1 | donor), d[-1, ])
        renamed <- d[, c("donor", "value")]
        names(renamed) <- c("donor", "y")
        lme4::lmer(y ~ (1 | donor), renamed[-2, ])
    """
    printed = port(SMALL + code, 3)
    assert "line 12: R code made value from a result of normalizeQuantiles" in printed
    assert "line 22: R code made renamed" in printed
    assert "line 17" not in printed
    assert "line 19: R code made d from a result of normalizeQuantiles" in printed
    assert "line 15: R code made samples from a result of normalizeQuantiles" in printed


def test_a_document_is_run_in_its_own_folder(port):
    Path("docs").mkdir()
    pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4))).add_prefix("s").to_csv("docs/x.csv")
    fit = "fit <- limma::lmFit(x)"
    text = (
        f"""Text.\n```{{r}}\nx <- read.csv("x.csv")[, -1]\n{fit}\n```\n```{{r, eval = FALSE}}\n?? (\n```\n"""
    )
    text += f"```{{r}}\n#| cache: true\nplot(1)\n{fit}\n```\n"
    assert "PASS" in port(text, 0, "docs/report.qmd")
    source = Path("ported/analysis.py").read_text()
    assert all(part in source for part in ('"../docs/x.csv"', f"# Line 4: {fit}", f"# Line 12: {fit}"))
    assert sorted(os.listdir("docs")) == ["report.qmd", "x.csv"]
    printed = port(text + '```{r}\n1\nread.csv("absent.csv")\n```\n', 2, "docs/report.Rmd")
    assert 'report.Rmd, line 16: read.csv("absent.csv")\ncannot open the connection' in printed


def files():
    """All that is in the current folder but the scripts, hidden folders too."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if path.suffix != ".R"}


def test_ctrl_c_at_any_stage_leaves_one_whole_folder(port, request):
    def ctrl_c(true, *arguments, **options):
        result = true(*arguments, **options)
        signal.raise_signal(signal.SIGINT)
        return result

    def once_in_place(true, draft, target):
        return ctrl_c(true, draft, target) if "ported" in Path(target).parts else true(draft, target)

    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    port(SMALL, 0)
    before, other = files(), SMALL.replace("x <-", "z <- 2 *").replace("(x,", "(z,")
    port(other + f"tools::pskill(c({os.getpid()}, Sys.getpid()), tools::SIGINT); Sys.sleep(60)", 130)
    assert files() == before
    for target in ("cytepool.compat.limma.eBayes", "runpy.run_path", "shutil.copyfileobj"):
        with Fault("", "", "", target, ctrl_c).planted():
            port(other, 130)
        assert files() == before, target
    with Fault("", "", "", "os.replace", once_in_place).planted():  # The other files must follow the first.
        port(other, 130)
    assert sorted(path.name for path in Path("ported/inputs").glob("*.csv")) == ["design.csv", "z.csv"]
    require_r_tables("ported/analysis.py", "ported/rparity_recordings/analysis.npz")


def test_a_terminal_shows_each_stage_and_a_bar_for_the_long_ones(port, monkeypatch):
    assert "Checking each call" not in port(SMALL, 0)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    printed = port(SMALL, 0)
    for stage in ("Running script.R in R", "Checking its 3 calls", "Running analysis.py"):
        assert stage in printed
    assert re.search(r"Writing analysis.py.*67%", printed)
    in_a_worker = SMALL.replace(
        "fit <- lmFit(x, design)", "fit <- parallel::mccollect(parallel::mcparallel(lmFit(x, design)))[[1]]"
    )
    assert re.search(
        r"Checking each call.*67%", port(in_a_worker, 0)
    )  # Otherwise R may give time to check all.


def test_calls_are_checked_while_r_runs(port):
    def then_tell_r(true, *arguments, **options):
        Path("checked").touch()
        return true(*arguments, **options)

    waiting = (
        'for (i in 1:600) if (!file.exists("checked")) Sys.sleep(0.1)\nstopifnot(file.exists("checked"))\n'
    )
    with Fault("", "", "", "cytepool.compat.limma.topTable", then_tell_r).planted():
        assert "R's calls: 4 agree" in port(SMALL + waiting + "topTable(fit, coef = 1)", 0)


def test_earlier_work_is_never_lost(port):
    assert "holds the study's data" in port(SMALL, 0)
    port(SMALL.replace("x <-", "z <-").replace("(x,", "(z,"), 0)
    assert sorted(path.name for path in Path("ported/inputs").glob("*.csv")) == ["design.csv", "z.csv"]
    before = files()
    assert "script.R, line 8: stop(" in port(SMALL + 'stop("no")', 2)
    assert "nothing to port" in port("x <- 1", 2)
    port(SMALL + "tools::pskill(Sys.getpid(), tools::SIGKILL)", 2)
    assert files() == before
    with Path("ported/analysis.py").open("a") as stream:
        stream.write("# mine\n")
    assert "did not write what is there now" in port(SMALL + 'file.create("ran")', 2)
    assert Path("ported/analysis.py").read_text().endswith("# mine\n")
    assert not Path("ran").exists()


def test_a_column_that_is_added_after_a_loop_is_set_by_position(port):
    code = """\
        d <- lme4::sleepstudy[-c(2, 9), ]
        for (i in 1:5) { d$z <- d$Reaction + i * sin(1:178); m <- lme4::lmer(z ~ Days + (1 | Subject), d) }
        m <- lme4::lmer(Reaction ~ Days + (1 | Subject), d)
    """
    assert "PASS" in port(code, 0)


def test_an_updated_model_stands_under_its_own_line(port):
    code = """\
        library(lme4)
        full <- lmer(Reaction ~ Days + (1 | Subject), sleepstudy)
        anova(update(full, . ~ . - Days), full)
        by_ml <- update(full, REML = FALSE)
        other <- lmer(Reaction ~ Days + (Days | Subject), sleepstudy)
    """
    port(code, 0)
    source = Path("ported/analysis.py").read_text()
    for line in ("- Days), full)\nmodel = ", "REML = FALSE)\nby_ml = ", "Subject), sleepstudy)\nother = "):
        assert line in source
