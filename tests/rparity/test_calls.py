"""R's calls are recorded without a change to what they do, and each is held against Python's."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from cytepool.compat import Fields
from rparity.analyses.calls import compare_code, recorded, replay
from rparity.analyses.calls.tables import Comparer
from rparity.analyses.calls.translation import compat_call
from rparity.bridge import RError
from rparity.engine import Fault

STUDY = """
library(edgeR)
set.seed(1)
counts <- matrix(rnbinom(1800, mu = 2^runif(300, 2, 9), size = 10), 300)
dimnames(counts) <- list(paste0("g", 1:300), letters[1:6])
group <- factor(rep(c("a", "b"), 3))
"""
TABLE = pd.DataFrame({"t": [5.0, -4, 4, 1], "P.Value": [1e-40, 0.01, 0.01, 0.5]}, list("abcd"))


def failures(ours, theirs=TABLE):
    return [check.quantity for check in Comparer("").compare({"": ours}, {"": theirs}).checks if check.failed]


@pytest.mark.parametrize(
    ("ours", "failed"),
    [
        (TABLE * (1 + 1e-12), []),
        (TABLE.iloc[[0, 2, 1, 3]], []),
        (TABLE.iloc[[1, 0, 2, 3]], ["order"]),
        (TABLE.iloc[:3], ["rows"]),
        (TABLE.rename({"a": "x"}), ["rows"]),
        (TABLE.set_axis(list("bacd")), ["t", "P.Value"]),
        (TABLE.assign(t=TABLE["t"].abs()), ["t"]),
        (TABLE.replace(1e-40, 1e-50), ["P.Value"]),
        (TABLE.replace(0.5, np.nan), ["P.Value"]),
        (TABLE.drop(columns="t"), ["columns"]),
    ],
)
def test_only_ties_may_change_places(ours, failed):
    assert failures(ours) == failed


def test_a_failure_counts_among_all_rows():
    (check,) = Comparer("").compare({"": TABLE.replace(0.5, 0.6)}, {"": TABLE}).checks
    assert (len(check.unexplained), len(check.table)) == (1, 4)


def test_a_likelihood_ratio_of_zero_may_be_off_by_rounding():
    theirs = pd.DataFrame({"Chisq": [np.nan, 2e-13], "Estimate": [1e-9, 2e-9]})
    assert failures(theirs.assign(Chisq=[np.nan, 0]), theirs) == []
    assert failures(theirs.assign(Chisq=[np.nan, 1e-3], Estimate=0.0), theirs) == ["Chisq", "Estimate"]


FIT = Fields(t=TABLE[["t"]], p_value=TABLE["P.Value"], rank=2, qr=Fields(qraux=np.ones(2), rank=2))


@pytest.mark.parametrize(
    "changes",
    [
        {"t": FIT.t * (1 + 1e-7)},
        {"t": FIT.t.set_axis(list("bacd"))},
        {"t": FIT.t.set_axis(["other"], axis=1)},
        {"t": FIT.t.to_numpy()},
        {"p_value": FIT.p_value.replace(1e-40, 1e-50)},
        {"p_value": FIT.p_value.replace(0.5, np.nan)},
        {"rank": np.array([2, 2])},
        {"rank": None},
        {"qr": Fields(qraux=np.ones(2), rank=1)},
        {"qr": Fields(rank=2)},
    ],
)
def test_only_fields_that_agree_are_spared_the_full_comparison(changes):
    comparer = Comparer("")
    assert list(comparer.compare_fields(FIT.copy(**changes), FIT)[1].fields()) == list(changes)
    assert not comparer.compare_fields(FIT.copy(t=FIT.t * (1 + 1e-10)), FIT)[1].fields()
    assert comparer.largest_error == pytest.approx(1e-10 * 5 / 6, rel=1e-4)


def test_a_missing_field_fails():
    assert Comparer("").compare({}, {"weights": TABLE}).checks[0].failed


@pytest.mark.live
def test_outermost_calls_are_recorded_in_order_however_they_are_made():
    outcomes = compare_code(
        STUDY
        + """
        y <- edgeR::calcNormFactors(do.call(DGEList, list(counts, group = group)), "TMM")
        design <- model.matrix(~ 0 + y$samples$group)
        colnames(design) <- c("a", "b")
        both <- lapply(list(y), cpm, prior = 3, log = TRUE)
        rm(group)
        wanted <- "b - a"
        topTable(eBayes(contrasts.fit(lmFit(voom(y, design)), makeContrasts(wanted, levels = design))), 1)
        invisible(lm(counts[1, ] ~ counts[2, ]))
        y <- estimateDisp(y, design)
        """
    )
    names = "DGEList calcNormFactors model.matrix cpm voom lmFit makeContrasts contrasts.fit eBayes topTable"
    assert [str(each) for each in outcomes[:-1]] == [f"{name}: agrees" for name in names.split()]
    assert (outcomes[-1].call.name, outcomes[-1].verdict) == ("estimateDisp", "no equal")


@pytest.mark.live
def test_a_planted_fault_shows_at_its_call_alone():
    def wrong(true, *arguments, **options):
        fit = true(*arguments, **options)
        return fit.copy(sigma=fit.sigma * (1 + 1e-6))

    with Fault("sigma", "", "", "cytepool.compat.limma.lmFit", wrong).planted():
        outcomes = compare_code(STUDY + "topTable(eBayes(lmFit(voom(counts))))")
    assert [each.verdict for each in outcomes] == ["agrees", "differs", "agrees", "agrees"]
    assert "sigma: 300 of 300" in str(outcomes[1])


@pytest.mark.live
def test_values_that_a_loop_repeats_are_not_confused_with_nearly_equal_ones():
    code = "for (turn in 1:2) for (p in list(c(a = 0.5), c(b = 0.5), c(a = 0.5 + 2^-53))) p.adjust(p)"
    given = [each.call.arguments[0][1].to_dict() for each in compare_code(code)]
    assert given == [{"a": 0.5}, {"b": 0.5}, {"a": 0.5 + 2**-53}] * 2


@pytest.mark.live
def test_a_long_vector_that_is_changed_in_place_is_recorded_anew():
    code = """
        table <- data.frame(p = 1:300 / 400)
        for (turn in 1:4) {
          p.adjust(table$p)
          if (requireNamespace("data.table")) data.table::set(table, 2L, "p", turn / 200)
          else table$p[2] <- turn / 200
        }
    """
    given = [each.call.arguments[0][1][1] for each in compare_code(code)]
    assert given[1:] == [1 / 200, 2 / 200, 3 / 200]


@pytest.mark.live
def test_a_field_or_a_name_that_a_loop_edits_is_recorded_anew():
    code = """
        fit <- limma::lmFit(matrix(sqrt(1:400), 100))
        table <- data.frame(a0 = 1:2, b = 3:4)
        for (turn in 1:40) {
          fit$sigma[2] <- turn
          limma::eBayes(fit)
          if (turn > 20 && requireNamespace("data.table")) data.table::setnames(table, 1, paste0("a", turn))
          else names(table)[1] <- paste0("a", turn)
          edgeR::cpm(table)
        }
    """
    given = [each.call.arguments[0][1] for each in compare_code(code)[1:]]
    assert [each.sigma[1] for each in given[::2]] == list(range(1, 41))
    assert [each.columns[0] for each in given[1::2]] == [f"a{turn}" for turn in range(1, 41)]


@pytest.mark.live
def test_an_error_is_given_with_its_line():
    with pytest.raises(RError, match=r"line 4: y <- nothing\n.*not found"):
        compare_code("x <- c(1,\n2)\n\ny <- nothing\nz <- 1")


@pytest.mark.parametrize(
    ("default", "code"), [(False, "limma.voom(_0)"), (True, "limma.voom(_0, adaptive_span=_1)")]
)
def test_a_default_that_a_newer_r_changed_is_spelled_out(default, code):
    defaults = {"span": 0.5, "adaptive.span": default, "plot": True}
    call = SimpleNamespace(package="limma", name="voom", arguments=[("counts", TABLE)], defaults=defaults)
    assert compat_call(call).code == code


@pytest.mark.parametrize(
    ("name", "given", "pinned", "newest"),
    [
        ("normalizeCyclicLoess", {"x": TABLE}, "_0", "_0, span=_1, adaptive_span=_2"),
        (
            "removeBatchEffect",
            {"x": TABLE, "covariates": np.arange(2.0)},
            "_0, covariates=_1",
            "_0, covariates=_1 - np.mean(_1, axis=0)",
        ),
        ("makeContrasts", {"contrasts": pd.Series({"late": "b - a"})}, "contrasts=_0", "late=_0"),
    ],
)
def test_what_a_newer_limma_does_otherwise_is_spelled_out(name, given, pinned, newest):
    for version, code in (((3, 62, 1), pinned), ((3, 68, 5), newest)):
        call = SimpleNamespace(
            package="limma", name=name, arguments=[*given.items()], defaults={}, version=version
        )
        assert compat_call(call).code == f"limma.{name}({code})"


@pytest.mark.live
def test_calls_that_changed_between_versions_agree_in_this_one():
    code = """
        design <- model.matrix(~ 0 + group)
        values <- normalizeCyclicLoess(voom(counts, design)$E)
        normalizeBetweenArrays(values, "cyclicloess")
        removeBatchEffect(values, covariates = c(3, 1, 4, 1, 5, 9), design = design)
        makeContrasts(contrasts = c(effect = "groupb - groupa"), levels = design)
    """
    assert [each.verdict for each in compare_code(STUDY + code)] == ["agrees"] * 6


@pytest.mark.live
def test_only_rounding_explains_another_end_of_the_search_for_the_prior():
    code = """
        set.seed(1)
        df <- rep(3:9, 300)
        for (turn in 1:25) limma::squeezeVar(stats::rf(2100, df, 500), df)
    """
    assert "differs" not in [each.verdict for each in compare_code(code)]
    wrong = Fault(
        "", "", "", "cytepool.compat.limma.squeezeVar", lambda true, var, **k: true(var * 1.00001, **k)
    )
    with wrong.planted():
        assert {each.verdict for each in compare_code(code)} == {"differs"}


@pytest.mark.live
def test_a_large_input_is_stored_once_however_much_else_is(tmp_path):
    (script := tmp_path / "loop.R").write_text(
        "x <- matrix(runif(4e5), 1e5)\n"
        "for (turn in 1:4) { edgeR::aveLogCPM(x, prior.count = turn); for (i in 1:3) p.adjust(runif(1e5)) }"
    )
    with recorded(script) as run:
        given = [each.record["arguments"].content[0] for each in run.calls if each.name == "aveLogCPM"]
        assert len({*given}) == 1
        others = 4 * (1 + 3 * 2) * 1e5
        assert Path(given[0].stored.path).stat().st_size < 8 * (others + 1.5 * 4e5)


@pytest.mark.live
def test_long_vectors_that_differ_in_one_place_or_only_in_names_are_told_apart():
    code = """
        p <- 1:100 / 200
        named <- setNames(p, c(NA, "\\u00e9", 3:100))
        for (turn in 1:2) for (q in list(p, replace(p, 2, 1), named)) p.adjust(q)
        p.adjust(setNames(p, c("", "\\u00e9", 3:100)))
    """
    given = [pd.Series(each.call.arguments[0][1]) for each in compare_code(code)]
    starts = [(*each.index[:2], each.iloc[1]) for each in given]
    assert starts == [(0, 1, 0.01), (0, 1, 1), ("NA", "é", 0.01)] * 2 + [("", "é", 0.01)]


@pytest.mark.live
def test_what_builds_on_means_without_an_equal_has_none_either_and_a_bootstrap_is_checked(tmp_path):
    code = """
        d <- transform(lme4::sleepstudy[-(1:3), ], phase = factor(Days %/% 4))
        m <- lme4::lmer(log(Reaction) ~ phase + (1 | Subject), d)
        means <- function(...) emmeans::emmeans(m, "phase", lmer.df = "asymptotic", ...)
        pairs(means(type = "response", tran = "sqrt"))
        emmeans::contrast(means(offset = 1), list(sum = c(1, 1, 1)))
        emmeans::contrast(means(), "consec")
        set.seed(1)
        confint(m, method = "boot", nsim = 100, level = 0.5)
    """

    def too_wide(true, *arguments, **options):
        limits = true(*arguments, **options)
        return limits + np.ptp(limits, axis=1, keepdims=True) * [-1, 1]

    (script := tmp_path / "means.R").write_text(code)
    with recorded(script, quiet=True) as run:
        outcomes = replay(run.calls)
        with Fault("", "", "", "cytepool.stats.mixed_model_intervals", too_wide).planted():
            assert replay(run.calls)[-1].verdict == "differs"
    assert [each.verdict for each in outcomes[1:]] == ["no equal"] * 4 + ["agrees", "no equal", "explained"]
    assert "mvt" in outcomes[-2].missing
    assert list(outcomes[-1].differences) == ["random-draws"]


@pytest.mark.live
@pytest.mark.parametrize("n_donors", [6, 60])
def test_only_an_exact_limit_explains_another_profile_interval(n_donors, tmp_path):
    """lme4's profile of a coefficient is wrong if the model has weights."""
    (script := tmp_path / "profile.R").write_text(f"""
        set.seed(1)
        d <- expand.grid(day = 1:4, donor = 1:{n_donors})
        d$y <- rnorm(nrow(d)) + rnorm({n_donors})[d$donor]
        confint(lme4::lmer(y ~ day + (1 | donor), d, weights = 9 * day), "day", level = 0.9)
    """)
    with recorded(script, quiet=True) as run:
        assert list(replay(run.calls)[-1].differences) == ["exact-profile"]
        assert replay(run.calls)[-1].verdict == "explained"
        for change in (lambda limits: limits * 1.01, lambda limits: limits[:, ::-1]):
            with Fault(
                "",
                "",
                "",
                "cytepool.stats.mixed_model_intervals",
                lambda true, *a, change=change, **k: change(true(*a, **k)),
            ).planted():
                assert replay(run.calls)[-1].verdict == "differs"
