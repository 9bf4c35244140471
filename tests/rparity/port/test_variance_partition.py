"""Scripts that use variancePartition are ported from end to end, also where R loses a gene."""

import subprocess
import sys

import pytest

from rparity import require_r_tables
from rparity.engine import Fault
from rparity.user.port import port_script

pytestmark = pytest.mark.live(needs=["variancePartition"], recording="cases/dream_*.npz")

STUDY = """\
suppressMessages(library(variancePartition))
invisible(suppressWarnings(list(lme4::findbars(~ (1 | g)), lme4::nobars(~ (1 | g)))))
set.seed(1)
d <- data.frame(donor = rep(letters[1:8], 3), time = rep(c("a", "b", "c"), each = 8), age = rnorm(24))
x <- matrix(rnorm(240), 10) + matrix(rnorm(80, sd = 2), 10)[, rep(1:8, 3)]
dimnames(x) <- list(paste0("g.", 1:10), rownames(d) <- paste0("s", 1:24))
form <- ~ time + age + (1 | donor)
"""
MODELS = """\
form <- ~ age + (1 | donor)
models <- fitVarPartModel(x[1:4, ], form, d)
score <- colinearityScore(models[[2]])
left <- residuals(models)
again <- fitExtractVarPartModel(left, ~ age, d)
summaries <- fitVarPartModel(x[1:4, ], form, d, fxn = summary)
listed <- fitVarPartModel(x[1:4, ], form, d, fxn = residuals)
one <- lme4::lmer(x[1, ] ~ age + (1 | donor), d, REML = FALSE)
shares <- calcVarPart(one)
variances <- calcVarPart(models[[3]], returnFractions = FALSE)
"""


def ported(code, folder):
    (folder / "script.R").write_text(STUDY + code)
    port = port_script(folder / "script.R", folder / "ported")
    return port, (folder / "ported/analysis.py").read_text()


def run_its_test(folder):
    require_r_tables(folder / "ported/analysis.py", folder / "ported/rparity_recordings/analysis.npz")


def test_a_dropped_gene_and_the_f_tests_df_are_named_reasons(tmp_path):
    code = """\
        x[3, ] <- x[3, ] / 1e4
        fit <- eBayes(dream(x, form, d))
        top <- topTable(fit, "timeb", number = Inf)
        both <- topTable(fit, c("timeb", "age"), number = Inf)
    """
    port, _ = ported(code, tmp_path)
    assert port.status == 0, port.summary()
    assert {"small-variance", "f-test-df"} <= port.differences.keys()
    run_its_test(tmp_path)


def test_the_weights_are_explained_if_a_worker_loses_the_gene_at_the_end_of_the_trend(tmp_path):
    code = """\
        counts <- matrix(rnbinom(960, mu = 2^seq(12, 3, length = 40), size = 5), 40)
        dimnames(counts) <- list(paste0("g", 1:40), rownames(d))
        v <- voomWithDreamWeights(counts, ~ time + (1 | donor), d, BPPARAM = BiocParallel::SnowParam(2))
    """
    port, _ = ported(code, tmp_path)
    assert port.status == 0, port.summary()
    if "warning-drops-gene" not in port.differences:
        pytest.skip("this lme4 gives no warning about findbars in a fresh worker")
    run_its_test(tmp_path)


def test_a_list_of_models_is_ported_with_all_that_is_taken_from_it(tmp_path):
    port, source = ported(MODELS, tmp_path)
    assert port.status == 0, port.summary()
    assert {each.verdict for each in port.tables} == {"agrees"}
    assert 'colinearityScore(models["g.2"])' in source
    subprocess.run([sys.executable, "-m", "ruff", "format", "--diff", "--isolated", tmp_path], check=True)
    run_its_test(tmp_path)
    for before, after in [('"g.2"', '"g.3"'), (".residuals,", ".fitted_values,"), ('"Estimate"', '"df"')]:
        (tmp_path / "ported/analysis.py").write_text(source.replace(before, after))
        with pytest.raises(AssertionError, match="does not give R's tables"):
            run_its_test(tmp_path)


def test_a_worse_optimum_is_explained_but_a_fault_and_the_scripts_own_function_are_not(tmp_path):
    code = """\
        form <- ~ age + (1 | donor)
        loose <- lme4::lmerControl(calc.derivs = FALSE, optCtrl = list(xtol_abs = 0.3, ftol_abs = 0.3))
        summaries <- fitVarPartModel(x[1:3, ], form, d, fxn = summary, control = loose)
        models <- fitVarPartModel(x[1:3, ], form, d, control = loose)
        left <- residuals(models)
        score <- colinearityScore(models[[1]])
        own <- fitVarPartModel(x[1:3, ], form, d, fxn = function(model) 2 * sigma(model))
        wrong <- fitVarPartModel(x[1:3, ], form, d, fxn = residuals, control = loose)
    """

    def slightly_off(true, *arguments, **options):
        found = true(*arguments, **options)
        is_residuals = isinstance(found, dict) and found["g.1"].ndim == 1
        return {gene: 1.01 * each for gene, each in found.items()} if is_residuals else found

    with Fault("", "", "", "cytepool.compat.variancePartition.fitVarPartModel", slightly_off).planted():
        port, _ = ported(code, tmp_path)
    assert [each.verdict for each in port.calls] == [*["explained"] * 4, "no equal", "differs"]
    assert "fxn of fitVarPartModel is R code" in port.summary()
