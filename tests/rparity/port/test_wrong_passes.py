"""A port must not pass if it leaves a statistical step to R, or if its test could not fail."""

from pathlib import Path

import pandas as pd
import pytest

from rparity import require_r_tables
from rparity.analyses.calls import compare_code
from rparity.engine import Fault

pytestmark = pytest.mark.live

STUDY = """\
library(edgeR)
set.seed(1)
counts <- matrix(rnbinom(1200, mu = 50, size = 5), 200, dimnames = list(paste0("g", 1:200), letters[1:6]))
design <- cbind(one = 1, group = rep(0:1, each = 3))
y <- calcNormFactors(DGEList(counts))
made <- log2(cpm(y) + 1)
x <- raw <- log2(counts + 1)
"""
FROM_A_RESULT = [
    "if (TRUE) x <- made else x <- raw; lmFit(x)",
    "x <- made\nif (FALSE) {\nx <- raw\n}\nlmFit(x)",
    'x <- made\nswitch("a", b = x <- raw)\nlmFit(x)',
    "x <- made\nfor (i in NULL) x <- raw\nlmFit(x)",
    "x <- made\ntry({\nstop()\nx <- raw\n})\nlmFit(x)",
    "x <- made\nf <- function() {\nx <- raw\n}\nf()\nlmFit(x)",
    "x <- made\nlocal({\nx <- raw\n})\nlmFit(x)",
    "f <- function() {\nx <<- made\n}\nf()\nlmFit(x)",
    "f <- function() lmFit(x)\nx <- made\nf()",
    "f <- function() {\nif (TRUE) return(made)\nraw\n}\nlmFit(f())",
    "f <- function(x) {\nif (FALSE) x <- raw\nlmFit(x)\n}\nf(made)",
    "for (i in 1:2) {\nlmFit(x)\nx <- made\n}",
    'writeLines("x <- made", "more.R"); source("more.R")\nlmFit(x)',
    'write.table(made, "made.txt")\nlmFit(as.matrix(read.table("made.txt")))',
    'path <- "made.rds"\nsaveRDS(made, path)\nlmFit(readRDS(path))',
    "d <- within(data.frame(a = 1:6), {\nb <- made[1, ]\nc <- 1\n})\nlmFit(raw, model.matrix(~ b, d))",
    "lmFit(round(made))",
    "lmFit(raw, block = rep(1:3, 2), correlation = round(made[1] / 100, 2))",
    'lmFit(t(t(raw) / y$samples[["norm.factors"]]))',
    "s <- y$samples\nlmFit(t(t(raw) / with(s, log(lib.size * norm.factors))))",
]
FROM_THE_DATA = [
    "x <- made\nx <- raw\nlmFit(x)",
    "x <- made\nif (TRUE) {\nx <- raw\nlmFit(x)\n}",
    "f <- function() {\nx <- made\n}\nf()\nlmFit(x)",
    "f <- function(x) lmFit(x)\nf(raw)\nx <- made",
    "for (i in 1:2) {\nx <- raw + i\nlmFit(x)\nx <- made\n}",
    "lmFit(x)\nx <- made",
    "fits <- lapply(1:2, function(i) {\nlmFit(x)\n})\nx <- made",
    'write.table(made, "made.txt"); write.table(raw, "raw.txt")\nlmFit(as.matrix(read.table("raw.txt")))',
    "lmFit(round(raw)[rowMeans(made) > 12, ])",
    "lmFit(t(t(raw) / log(y$samples$lib.size)))",
]


@pytest.mark.parametrize("code", FROM_A_RESULT)
def test_numbers_that_r_made_from_a_result_are_no_input(code, port):
    assert "R code made" in port(STUDY + code, 3)


@pytest.mark.parametrize("code", FROM_THE_DATA)
def test_numbers_that_r_made_from_the_data_are(code, port):
    assert "PASS" in port(STUDY + code, 0)


@pytest.mark.parametrize(("option", "status"), [("TRUE", 0), ("FALSE", 3), ("nrow(x) < 0", 3)])
def test_a_chunk_that_is_switched_off_assigns_nothing(option, status, port):
    chunks = [("", STUDY + "x <- made"), (f", eval = {option}", "x <- raw"), ("", "lmFit(x)")]
    text = "".join(f"```{{r{head}}}\n{code}\n```\n" for head, code in chunks)
    assert ("R code made x" in port(text, status, "report.Rmd")) == bool(status)


@pytest.mark.parametrize(
    ("sizes", "code"),
    [
        ("y$samples$lib.size * y$samples$norm.factors", 'y.samples["lib.size"] * y.samples["norm.factors"]'),
        ("colSums(counts) * factors", "counts.sum() * factors"),
    ],
)
def test_effective_library_sizes_are_computed(sizes, code, port):
    factors = "factors <- calcNormFactors(counts, method = 'RLE')\n"
    port(f"{STUDY}{factors}lmFit(voom(counts, design, lib.size = {sizes}))", 0)
    assert f"lib_size={code}" in Path("ported/analysis.py").read_text()


def test_other_adjustments_of_means_are_ported_or_named(port):
    code = """\
        library(emmeans)
        m <- lme4::lmer(angle ~ recipe + temperature + (1 | replicate), lme4::cake)
        p <- pairs(emmeans(m, ~ recipe | temperature))
        as.data.frame(p, adjust = "holm")
        rbind(p)
        update(p, by = NULL)
    """
    printed = port(code, 3)
    assert all(f"{place}: cytepool has no equal" in printed for place in ("line 5", "line 6"))
    assert 'adjust="holm"' in Path("ported/analysis.py").read_text()


def require_tables():
    require_r_tables("ported/analysis.py", "ported/rparity_recordings/analysis.npz")


def test_a_fit_that_only_decidetests_uses_is_tested_itself(port):
    port(STUDY + "decideTests(eBayes(lmFit(raw, design)))", 0)
    require_tables()
    (2 * pd.read_csv("ported/inputs/raw.csv", index_col=0)).to_csv("ported/inputs/raw.csv")
    with pytest.raises(AssertionError, match="coefficients"):
        require_tables()


def test_a_design_alone_is_nothing_to_port(port):
    assert "nothing to port" in port("model.matrix(~ wool, warpbreaks)", 2)


ROUNDED = """\
library(limma)
set.seed(1)
top <- topTable(eBayes(lmFit(round(matrix(rt(4000, 3) / 5, 2000), 2)), robust = TRUE), number = Inf)
"""


def wrong_t(factor):
    def wrong(true, *arguments, **options):
        fit = true(*arguments, **options)
        return fit.copy(t=fit.t * factor)

    return Fault("t", "", "", "cytepool.compat.limma.eBayes", wrong).planted()


def test_tied_variances_excuse_no_more_than_their_last_digits_can_do():
    assert "some variances tie" in str(outcome := compare_code(ROUNDED)[1])
    assert outcome.verdict == "explained"
    with wrong_t(1.002):
        assert compare_code(ROUNDED)[1].verdict == "differs"
    with wrong_t(1 + 1e-7):
        assert compare_code(ROUNDED.replace(", 2))", ", 12))"))[1].verdict == "differs"


def test_an_earlier_named_reason_does_not_let_the_test_of_a_mismatch_pass(port):
    with wrong_t(1.01):
        assert "exact-fit" in port(ROUNDED, 1)
        with pytest.raises(AssertionError, match="does not give R's tables"):
            require_tables()
