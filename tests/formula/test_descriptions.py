from itertools import product

import numpy as np
import pandas as pd
import pytest

from cytepool.formula import Design, ReferenceGrid, contrast_matrix, pairwise_contrasts, term_contrasts
from cytepool.formula.descriptions import Describer


def table():
    rows = product(range(12), ["noninf", "infect"], ["T1", "T2", "T3"])
    samples = pd.DataFrame(rows, columns=["donor", "treatment", "time"])
    age = 20.0 + samples["donor"] ** 1.5
    return samples.assign(
        treatment=pd.Categorical(samples["treatment"], ["noninf", "infect"]),
        status=np.where(samples["donor"] < 7, "resist", "suscep"),
        smoker=samples["donor"] % 3 == 0,
        stage=pd.Categorical(samples["time"], ordered=True),
        group=lambda each: each["status"] + "_" + each["treatment"].astype(str),
        age=age.round(),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(samples.index, unit="D"),
        donor="d" + samples["donor"].astype(str),
    )


def grid(formula, samples=None):
    return ReferenceGrid(Design.from_formula(formula, table() if samples is None else samples))


def described(formula, contrast, samples=None):
    own = grid(formula, samples)
    return Describer(own).contrast(contrast, contrast_matrix(own.design, contrast)[1][0])


UP = "Positive means higher in infect."
WITHIN = "infect against noninf, among donors with status"
INTERACTION = (
    "An interaction: the change from noninf to infect in suscep, against that in resist. Positive means a "
    "greater rise, or a smaller fall, in suscep than in resist."
)


@pytest.mark.filterwarnings("ignore::cytepool.errors.ContrastWarning")
@pytest.mark.parametrize(
    ("formula", "contrast", "words"),
    [
        ("~ treatment + status", "treatmentinfect", f"infect against noninf. {UP}"),
        ("~ treatment", "-treatmentinfect", "noninf against infect. Positive means higher in noninf."),
        ("~ treatment", "2 * treatmentinfect", f"infect against noninf, multiplied by 2. {UP}"),
        ("~ 0 + treatment + age", "treatmentinfect - treatmentnoninf", f"infect against noninf. {UP}"),
        ("~ status * treatment + (1|donor)", "treatmentinfect", f"{WITHIN} resist. {UP}"),
        ("~ status / treatment + (1|donor)", "statussuscep:treatmentinfect", f"{WITHIN} suscep. {UP}"),
        (
            "~ status * treatment + (1|donor)",
            "treatmentinfect + statussuscep:treatmentinfect",
            f"{WITHIN} suscep. {UP}",
        ),
        (
            "~ status * treatment + (1|donor)",
            "statussuscep",
            "suscep against resist, among samples with treatment noninf. Positive means higher in suscep.",
        ),
        (
            "~ status * treatment",
            "treatmentinfect + statussuscep:treatmentinfect / 2",
            f"infect against noninf, averaged over the levels of status. {UP}",
        ),
        ("~ status * treatment + (1|donor)", "statussuscep:treatmentinfect", INTERACTION),
        ("~ treatment * status + (1|donor)", "treatmentinfect:statussuscep", INTERACTION),
        ("~ treatment * age", "treatmentinfect", f"infect against noninf, at age 0. {UP}"),
        ("~ treatment * I(age - 50)", "treatmentinfect", f"infect against noninf, at age 50. {UP}"),
        ("~ treatment * log(age)", "treatmentinfect", f"infect against noninf, where log(age) is 0. {UP}"),
        ("~ treatment * scale(age)", "treatmentinfect", f"infect against noninf, at the mean age. {UP}"),
        ("~ age", "age", "The change per unit of age. Positive means rising with age."),
        ("~ age", "-10 * age", "Minus the change per 10 units of age. Positive means falling with age."),
        ("~ I(age/10)", "I(age/10)", "The change per 10 units of age. Positive means rising with age."),
        ("~ log2(age)", "log2(age)", "The change per doubling of age. Positive means rising with age."),
        ("~ day", "day", "The change per day. Positive means rising with day."),
        ("~ I(-age)", "I(-age)", "The change per unit of I(-age). Positive means rising with I(-age)."),
        (
            "~ scale(age)",
            "scale(age)",
            f"The change per standard deviation of age ({table()['age'].std():.1f}). Positive means rising "
            "with age.",
        ),
        (
            "~ age * treatment",
            "age:treatmentinfect",
            "An interaction: the change per unit of age in infect, against that in noninf. Positive means a "
            "greater rise, or a smaller fall, in infect than in noninf.",
        ),
        (
            "~ age + I(age^2)",
            "age",
            "Part 1 of the curve in age, whose sign alone means neither up nor down.",
        ),
        ("~ smoker", "smokerTRUE", "smoker TRUE against smoker FALSE. Positive means higher in smoker TRUE."),
        (
            "~ time",
            "(timeT2 + timeT3) / 2",
            "the mean of time T2 and time T3 against time T1. Positive means higher at the mean of time T2 "
            "and time T3.",
        ),
        (
            "~ stage",
            "stage.L",
            "The linear trend over stage, from T1 to T3. Positive means rising from T1 to T3.",
        ),
        (
            "~ 0 + group",
            "(groupsuscep_infect - groupsuscep_noninf) - (groupresist_infect - groupresist_noninf)",
            "suscep_infect minus suscep_noninf, against resist_infect minus resist_noninf. Positive means "
            "that suscep_infect minus suscep_noninf is above resist_infect minus resist_noninf.",
        ),
        (
            "~ 0 + treatment",
            "treatmentinfect",
            "The mean expression, among samples with treatment infect. It is tested against zero, so it "
            "compares no groups. Positive means above zero.",
        ),
        (
            "~ treatment + status",
            "treatmentinfect - statussuscep",
            "The sum (infect vs noninf) minus (suscep vs resist). Positive means a sum above zero.",
        ),
        (
            "~ 0 + status",
            "statusresist + statussuscep",
            "The sum (mean, in status resist) plus (mean, in status suscep). Positive means a sum above "
            "zero.",
        ),
    ],
)
def test_a_contrast_in_words(formula, contrast, words):
    assert str(described(formula, contrast)) == words


@pytest.mark.parametrize("formula", ["status * time", "0 + status:time", "time / status", "stage * status"])
def test_the_words_do_not_depend_on_the_coding(formula):
    column = "stage" if "stage" in formula else "time"
    own = grid(f"~ {formula} + scale(age)")
    pairs = pairwise_contrasts(own, column, ["status"])
    assert [Describer(own).contrast(*each).title for each in pairs.items()] == [
        f"{column} {late} vs {column} {early}, in status {status}"
        for status in ("resist", "suscep")
        for early, late in (("T1", "T2"), ("T1", "T3"), ("T2", "T3"))
    ]


@pytest.mark.parametrize("curve", ["ns(age, 3)", "(age + I(age^2))"])
def test_points_on_a_curve(curve):
    own = grid(f"~ {curve} * treatment")
    along = pairwise_contrasts(own, "age", ["treatment"], {"age": [25, 40.5]})
    across = pairwise_contrasts(own, "treatment", ["age"], {"age": [30]}) | pairwise_contrasts(
        own, "treatment"
    )
    assert [Describer(own).contrast(*each).title for each in (along | across).items()] == [
        "age 40.5 vs age 25, in treatment noninf",
        "age 40.5 vs age 25, in treatment infect",
        "infect vs noninf, at age 30",
        "infect vs noninf, at the mean age",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_an_effect_planted_where_the_words_say_gives_a_positive_estimate(seed):
    rng = np.random.default_rng(seed)
    samples = table().sample(60, random_state=seed)
    for name in ("status", "treatment"):
        samples[name] = pd.Categorical(samples[name], rng.permutation(samples[name].astype(str).unique()))
    own = grid("~ status * treatment + age", samples)
    for weights in (np.eye(5)[1], -np.eye(5)[2], np.eye(5)[2] + np.eye(5)[4]):
        words = Describer(own).contrast("", weights)
        compared, held = words.columns
        chosen = samples[compared] == words.positive.removeprefix("higher in ")
        chosen &= samples[held] == words.title.split()[-1]
        assert weights @ np.linalg.lstsq(own.design.matrix, chosen * 1.0)[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("formula", "terms", "words"),
    [
        ("~ 0 + time", "time", "Any difference between the levels of time (T1, T2, T3)"),
        (
            "~ time * status",
            "time",
            "Any difference between the levels of time (T1, T2, T3), averaged over the levels of status",
        ),
        ("~ ns(age, 3)", "age", "Any change with age"),
        ("~ time * status + (1|donor)", "time:status", "Any change in the effect of time with status"),
        (
            "~ age + smoker",
            ["age", "smoker"],
            "Any change with age; or any difference between the levels of smoker (FALSE, TRUE)",
        ),
    ],
)
def test_a_term_in_words(formula, terms, words):
    own = grid(formula)
    text = str(Describer(own).joint(term_contrasts(own.design, terms)))
    assert text == f"{words}. This is a joint test, which has no direction."


def test_a_joint_test_of_some_levels_is_not_called_a_test_of_all():
    own = grid("~ group")
    found = Describer(own).joint(dict(zip("ab", np.eye(4)[1:3], strict=True)))
    assert found.comparison == (
        "Any of these comparisons: resist_noninf vs resist_infect; suscep_infect vs resist_infect"
    )
