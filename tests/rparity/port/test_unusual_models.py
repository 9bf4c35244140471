"""Models that lack a margin or a cell, and less usual labels and arguments, are ported with a live R."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from rparity.analyses.calls import compare_code, recorded, replay
from rparity.engine import Fault
from tests.rparity.commands import run

pytestmark = pytest.mark.live

STUDY = """
suppressMessages({library(lmerTest); library(emmeans)})
set.seed(1)
d <- expand.grid(time = paste0("T", 1:3), dose = c("low", "high"), donor = paste0("D", 1:10))
d$group <- factor(c("A", "B")[as.integer(d$donor) %% 2 + 1])
d$line <- factor(paste0(d$group, d$time))
d$age <- rnorm(60, 3)
d$y <- rnorm(10)[d$donor] + rnorm(60) + as.integer(d$time) / 2
d <- d[-c(2, 9, 10, 31, 44), ]
gappy <- d[!(d$group == "B" & d$time == "T2"), ]
"""
OTHER = ["anova-hypotheses"]


def reasons(outcomes):
    return [list(each.differences) if each.verdict == "explained" else each.verdict for each in outcomes]


def verdicts_with_faults(code, folder, target, *wrongs):
    """Those of the last call, first without a fault."""
    (script := folder / "code.R").write_text(STUDY + code)
    with recorded(script, quiet=True) as found:
        outcomes = replay(found.calls)[-1:]
        for wrong in wrongs:
            with Fault("", "", "", target, wrong).planted():
                outcomes += replay(found.calls)[-1:]
    return reasons(outcomes)


def test_only_a_term_whose_hypothesis_depends_on_the_coding_differs():
    expected = {
        "group / time": [OTHER, OTHER],
        "group / line": [OTHER, OTHER],
        "group + group:time + dose": [OTHER, OTHER],
        "group + line": ["agrees", OTHER],
        "group / age": ["agrees", "agrees"],
        "group:time": ["agrees", "agrees"],
        "0 + group + group:age": ["agrees", "agrees"],
    }
    turn = "m <- lmer(y ~ {} + (1 | donor), d); for (type in 1:3) anova(m, type = type)\n"
    outcomes = compare_code(STUDY + "".join(map(turn.format, expected)))
    assert reasons(outcomes) == [each for last in expected.values() for each in ("agrees", "agrees", *last)]
    assert {row[0] for each in outcomes for check in each.checks for row in check.differing} == {"group"}


def test_another_hypothesis_explains_no_other_row_and_no_wrong_test(tmp_path):
    def swapped(true, *arguments, **options):
        found = true(*arguments, **options)
        return found | {"dose": found["dose"] + found["group"]}

    def too_large(true, tests):
        return (found := true(tests))._replace(statistic=found.statistic * (1.1 if found.df1 == 1 else 1))

    code = 'anova(lmer(y ~ group / time + {} (1 | donor), d), ddf = "Satterthwaite")'.format
    found = verdicts_with_faults(code("dose +"), tmp_path, "cytepool.formula.anova_hypotheses", swapped)
    assert found == [OTHER, "differs"]
    assert verdicts_with_faults(code(""), tmp_path, "cytepool.stats.anova_test", too_large) == [
        OTHER,
        "differs",
    ]


def test_a_scaled_number_explains_another_type_2_and_a_plain_one_does_not(tmp_path):
    def shifted(true, *arguments, **options):
        found = true(*arguments, **options)
        return found | {"group": found["group"] + np.roll(found["group"], 1)}

    code = "d$x <- {}; anova(lmer(y ~ group * x + (1 | donor), d), type = 2)".format
    target = "cytepool.formula.anova_hypotheses"
    assert verdicts_with_faults(code("scale(d$age)"), tmp_path, target) == [OTHER]
    assert verdicts_with_faults(code("d$age"), tmp_path, target, shifted) == ["agrees", "differs"]


def test_arguments_that_r_ignores_or_takes_by_position():
    code = """
        m <- lme4::lmer(y ~ group + time + (1 | donor), d)
        anova(m, type = 3, ddf = "Kenward-Roger"); summary(m, ddf = "Kenward-Roger")
        emmeans(m, "time", at = list(age = 1)); lsmeans(m, pairwise ~ time); lsmeans(m, "time", "group")
        residuals(m, scaled = TRUE)
    """
    assert reasons(compare_code(STUDY + code)) == ["agrees"] * 7


def test_kenward_and_rogers_summary_is_of_the_model_that_was_fitted():
    code = 'd$y[1:9] <- NA; summary(lmer(y ~ scale(age) * group + (1 | donor), d), ddf = "Kenward-Roger")'
    assert reasons(compare_code(STUDY + code)) == ["agrees"] * 2


def test_a_subset_has_no_equal_only_if_the_formula_learns_from_the_other_rows():
    turn = "lmer(y ~ {} + (1 | donor), d, subset = age > 2.5)\n"
    outcomes = compare_code(
        STUDY + "".join(map(turn.format, ["abs(age)", "scale(age)", "splines::ns(age, 2)"]))
    )
    assert reasons(outcomes) == ["agrees", "no equal", "no equal"]


def test_a_term_without_a_coefficient_is_no_mismatch():
    code = """
        m <- lmer(y ~ (group + dose + time)^2 + (1 | donor), d[!(d$group == "B" & d$dose == "low"), ])
        anova(m, type = 1); anova(m, type = 2); anova(m); anova(m, ddf = "lme4")
    """
    assert reasons(compare_code(STUDY + code)) == ["agrees"] * 5


def test_only_a_row_in_an_empty_cell_may_lack_its_prediction(tmp_path):
    code = "d$age[1] <- NA; predict(lmer(y ~ group * time + age + (1 | donor), gappy), d)"

    def one_more_missing(true, *arguments):
        found = true(*arguments)
        return found.mask((found.index == found.index[2]) & (found.isna().sum() > 1))

    def shifted(true, *arguments):
        found = true(*arguments)
        return found + found.index.isin(["5"])  # It is in the empty cell.

    target = "cytepool.results.response_means.predictions"
    found = verdicts_with_faults(code, tmp_path, target, one_more_missing, shifted)
    assert found == [["empty-cell-prediction"], "differs", "differs"]


def test_nested_means_agree_or_the_cause_is_named():
    code = """
        m <- lmer(y ~ group / time + (1 | donor), d)
        for (specs in c(pairwise ~ group, pairwise ~ time, ~ group | time)) emmeans(m, specs)
        pairs(emmeans(m, ~ time | group, nesting = NULL))
        means <- emmeans(m, ~ time | group)
        pairs(means, adjust = "holm")
        pairs(means)
        emmeans(lmer(y ~ group / time + (1 | donor), gappy), "group")
        m <- lmer(y ~ group + line + (1 | donor), d)
        emmeans(m, "line")
        emmeans(m, "group")
        emmeans(lmer(y ~ group * time + dose + (1 | donor), gappy), "dose")
    """
    outcomes = compare_code(STUDY + code)
    assert reasons(outcomes) == [
        *["agrees"] * 8,
        "no equal",
        *["agrees", "no equal"] * 2,
        "no equal",
        "agrees",
        "agrees",
    ]
    assert "for 6 means where 3 are compared" in outcomes[8].missing
    assert "takes time to be nested in group" in outcomes[10].missing
    assert all("takes line to be nested in group" in each.missing for each in outcomes[12:14])


def test_a_prediction_for_a_row_without_its_group_has_no_equal():
    code = """
        m <- lmer(y ~ time + (1 | donor), d)
        d$donor[1] <- NA
        for (form in list(NA, NULL)) predict(m, d, re.form = form, allow.new.levels = TRUE)
    """
    assert reasons(compare_code(STUDY + code)) == ["agrees", "agrees", "no equal"]


def test_the_command_ports_them_with_any_labels(tmp_path, capsys):
    code = """
        nested <- anova(lmer(y ~ group / line + (1 | donor), d))
        predicted <- predict(lmer(y ~ group * time + (1 | donor), gappy), d)
        levels(d$line) <- c("110", "148", "158", "183", "198", "H510")
        levels(d$dose) <- c("?", "wt")
        levels(d$time) <- c("control", "Control", "NA")
        m <- lmer(y ~ line + dose + (1 | donor), d)
        lines <- pairs(emmeans(m, "line"))
        again <- predict(m, d)
        times <- anova(lmer(y ~ time + (1 | donor), d))
        fit <- limma::lmFit(rbind(a = d$y, b = d$age), model.matrix(~ line, d))
    """
    with chdir(tmp_path):
        Path("analysis.R").write_text(STUDY + code)
        run("port", "analysis.R", "--out", "ported", status=0, capsys=capsys)
