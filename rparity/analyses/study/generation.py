"""Random studies: a sample table, a model that it can support, data, weights and options."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.formula import Design, require_estimable
from rparity.analyses.study import simulation
from rparity.analyses.study.cases import StudyCase
from rparity.engine.choices import chance, some

FIXED = ("group", "time", "rin", "visit", "scale(age)", "treated", "dose", "group:time", "`rna conc`")
COVARIATES = ("rin", "time", "scale(age)", "treated", "`rna conc`")
_RANDOM = (
    "(1|donor)", "(1|batch)", "(1|site/donor)", "(1|site:visit)", "(1|sex)",
    "(1 + time|donor)", "(time||donor)", "(0 + time|donor)", "(treated|site)",
)  # fmt: skip
_AWKWARD = (
    "wild type",
    "Wild-kind",
    "CD4+/CD8-",
    "_1",
    "10",
    "9",
    "Émigré",
    "a.b",
    "TRUE",
    "<b>",
    "it's",
    "x;y",
)


def random_study(
    rng: Random, n_features: int, analysis: type[StudyCase], draw_formula: Callable[[pd.DataFrame], str]
) -> StudyCase:
    """A case with 4 to 60 samples, which may be unbalanced and have crossed, nested or slope terms, zero
    components, low counts, uneven weights, missing values and awkward names.

    It is of `analysis`, which starts from counts, or of its equal for log expression.
    """
    samples = _sample_table(rng)
    formula = draw_formula(samples)
    from_counts, seed = chance(rng, 50), rng.randint(0, 2**16)
    truth: dict[str, Any] = {
        "effects": ["donor", *some(rng, ("batch", "group", "site", "visit"), 0, 3)],
        "slopes": [("time", "donor")] if chance(rng, 40) else [],
        "zero_share": rng.choice((0.2, 0.0, 0.6, 1.0)),
        "seed": seed,
    }
    if from_counts:
        data = simulation.counts(samples, n_features, depth=rng.choice((300, 40, 4)), **truth)
    else:
        data = simulation.log_expression(samples, n_features, missing_share=0.08 * chance(rng, 25), **truth)
    if chance(rng, 20):
        data.index = pd.Index([f"{_AWKWARD[row % len(_AWKWARD)]} {row}" for row in range(n_features)])
    shape = rng.choice((None, None, data.shape[1:], data.shape))
    weights = shape and simulation.uneven_weights(shape, seed=seed, spread=rng.choice((0.3, 1.0)))
    case = (analysis if from_counts else analysis.on_values or analysis).of(
        "study", data, samples, formula, weights
    )
    return case.with_options(**_voom_options(rng, case)) if from_counts else case


def _sample_table(rng: Random) -> pd.DataFrame:
    n_visits = rng.randint(2, 5)
    n_donors = rng.randint(2, (60 if chance(rng, 35) else 24) // n_visits)
    samples = simulation.repeated_measures(
        n_donors, n_visits, seed=rng.randint(0, 999), n_batches=rng.randint(2, 6)
    )
    position = np.arange(len(samples))
    doses = np.array(["low", "mid", "high"])[position // 2 % 3]
    samples["treated"] = position % 3 == 1
    samples["dose"] = pd.Categorical(doses, ["low", "mid", "high"], ordered=True)
    samples["rna conc"] = (position * 7 % 11 + 1) * rng.choice((1.0, 20.0, 0.05))
    if chance(rng, 30):
        for column in ("group", "batch"):
            levels = samples[column].unique()
            samples[column] = samples[column].map(dict(zip(levels, some(rng, _AWKWARD, 6, 6), strict=False)))
        samples.index = pd.Index([f"{row} {_AWKWARD[row % len(_AWKWARD)]}" for row in position])
    lost = (
        some(rng, range(2, len(samples)), 0, min(len(samples) // 3, len(samples) - 4))
        if chance(rng, 60)
        else []
    )
    samples = samples.drop(samples.index[lost])
    if len(samples) > 6 and chance(rng, 10):
        samples.loc[samples.index[-1], "rin"] = np.nan
    return samples


def random_formula(
    rng: Random, samples: pd.DataFrame, terms: Sequence[str], mixed: bool, intercept: bool
) -> str:
    """Of the terms drawn, those that the samples can support beside the earlier ones."""
    zero = [] if intercept else ["0"]
    drawn = some(rng, _RANDOM, 1, 3) if mixed else []
    random = _supported(drawn, [], samples) or _supported(_RANDOM[:2], [], samples)[:mixed]
    drawn = some(rng, terms, 1, 3)
    fixed = _supported(drawn, [*zero, *random], samples)
    return "~ " + " + ".join([*fixed, *zero, *random] if fixed else ["rin", *random])


def _supported(terms: Sequence[str], others: list[str], samples: pd.DataFrame) -> list[str]:
    kept: list[str] = []
    for term in terms:
        with suppress(InputError):
            formula = "~ " + " + ".join([*kept, term, *others])
            require_estimable(Design.from_formula(formula, samples.dropna()))
            kept.append(term)
    return kept


def _voom_options(rng: Random, case: StudyCase) -> dict[str, Any]:
    most_pass = case.data.any().all() and case.passing_filter().mean() >= 0.6
    options: dict[str, Any] = {
        "span": rng.choice((None, 0.5, 0.8)) if len(case.data) >= 20 else None,
        "filter_features": bool(most_pass) and not chance(rng, 20),
    }
    if len(case.data) >= 20:
        return options | {"normalization": rng.choice(("TMM", "TMMwsp", "RLE", "upperquartile", "none"))}
    # A handful of genes are not a library, so they come with the sizes of one.
    sizes = [1e6 + 1e5 * (row * 7 % 10) for row in range(len(case.samples))]
    return {"filter_features": False, "library_sizes": sizes, "normalization": "none"}


def random_tests(rng: Random, n_features: int, analysis: type[StudyCase], mixed: bool) -> StudyCase:
    """A `random_study` with random contrasts and options for its tests."""
    case = random_study(
        rng,
        n_features,
        analysis,
        lambda samples: random_formula(rng, samples, FIXED, mixed, not chance(rng, 15)),
    )
    return case.with_options(**_test_options(rng, case))


def _test_options(rng: Random, case: StudyCase) -> dict[str, Any]:
    names = list(case.design.coefficient_names)
    options: dict[str, Any] = {name: chance(rng, 25) for name in ("trend", "robust", "confint")}
    if len(names) > 1 and chance(rng, 50):
        first, second = some(rng, names, 2, 2)
        options["contrasts"] = {"change": f"`{_escaped(first)}` - `{_escaped(second)}`"}
        names.insert(0, "change")
    options["coef"] = some(rng, names, 1, 2)
    if len(names) > 1 and chance(rng, 30):
        options["f_test"] = some(rng, names, 2, 3)
    if chance(rng, 20):
        options["treat_lfc"] = 0.2
    if case.mixed:
        return options | {"ddf": rng.choice(("adaptive", "adaptive", "satterthwaite", "kenward-roger"))}
    return options | {
        "quantile_normalize": chance(rng, 15),
        "quality_weights": chance(rng, 20) and not (case.from_counts and case.weights is not None),
        "block": "donor" if chance(rng, 30) else None,
    }


def _escaped(name: str) -> str:
    return name.replace("`", "\\`")
