"""dream, for each shape of random effects and on each side of its rules."""

from typing import Any

import numpy as np
import pandas as pd

from rparity.analyses.dream.cases import Dream, DreamVoom
from rparity.analyses.study import simulation
from rparity.engine import Case, Shelf

CASES = Shelf()

_GENES = 16

_SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "intercept": ("~ group + time + (1|donor)", {}),
    "crossed": ("~ group + rin + (1|donor) + (1|batch)", {"effects": ["donor", "batch"]}),
    "nested": ("~ time + (1|site/donor)", {"effects": ["site", "donor"]}),
    "interaction": ("~ rin + (1|donor) + (1|visit) + (1|site:visit)", {"effects": ["donor", "visit"]}),
    "slope": ("~ group + time + (1 + time|donor)", {"slopes": [("time", "donor")], "zero_share": 0.0}),
    "singular_slope": ("~ group + time + (1 + time|donor)", {"zero_share": 0.4}),
    "slope_alone": ("~ time + (0 + time|donor)", {"effects": [], "slopes": [("time", "donor")]}),
    "uncorrelated_slope": ("~ time + (time||donor) + (1|batch)", {"slopes": [("time", "donor")]}),
    "zero_components": ("~ group + (1|donor) + (1|batch)", {"zero_share": 1.0}),
}


def _shaped(name: str, n_donors: int, formula: str, truth: dict[str, Any]) -> Case:
    samples = simulation.repeated_measures(n_donors, 3, seed=n_donors).iloc[:-1]
    return DreamVoom.of(name, simulation.counts(samples, _GENES, seed=10, **truth), samples, formula)


for _name, _shape in _SHAPES.items():
    CASES.add(f"dream_{_name}_satterthwaite", _shaped, 9, *_shape)
    CASES.add(f"dream_{_name}_kenward_roger", _shaped, 6, *_shape)


def _paired(name: str, n_samples: int, options: dict[str, Any]) -> Case:
    samples = simulation.repeated_measures(15, 2, seed=11).iloc[:n_samples]
    counts = simulation.counts(samples, _GENES, seed=11, effects=["donor", "visit"])
    return DreamVoom.of(name, counts, samples, "~ group + visit + (1|donor)", **options)


CASES.add("dream_19_samples", _paired, 19, {})
CASES.add("dream_20_samples", _paired, 20, {})
CASES.add("dream_satterthwaite_by_name", _paired, 12, {"ddf": "satterthwaite", "span": 0.5})
CASES.add("dream_kenward_roger_by_name", _paired, 25, {"ddf": "kenward-roger"})
CASES.add("dream_with_limma_weights", _paired, 20, {"voom_formula": "~ visit + rin", "quality_weights": True})
CASES.add("dream_f_test_with_intercept", _paired, 21, {"f_test": ("(Intercept)", "groupTreated", "visitv2")})
CASES.add("dream_sample_weights", _paired, 12, {"weights": simulation.uneven_weights((12,))})
CASES.add("dream_observation_weights", _paired, 22, {"weights": simulation.uneven_weights((_GENES, 22))})


def _rescaled(name: str, covariate_scale: float, response_scale: float) -> Case:
    """The units of a covariate set the condition number, and those of the response the eigenvalues."""
    samples = simulation.repeated_measures(6, 2, seed=12)
    samples["dose"] = ((samples["rin"] - 8) * covariate_scale).round(3)
    values = (simulation.log_expression(samples, _GENES, seed=12) * response_scale).round(8)
    return Dream.of(name, values, samples, "~ visit + dose + (1|donor)", coef=("visitv2", "dose"))


CASES.add("dream_below_the_fallback", _rescaled, 60, 1)
CASES.add("dream_around_the_fallback", _rescaled, 420, 8)
CASES.add("dream_above_the_fallback", _rescaled, 650, 8)
CASES.add("dream_tiny_eigenvalues", _rescaled, 60, 0.03)


def _joint(name: str, n_donors: int) -> Case:
    samples = simulation.repeated_measures(n_donors, 3, seed=13).iloc[1:]
    counts = simulation.counts(samples, _GENES, effects=["donor", "visit", "group"], seed=13)
    contrasts = {"late": "(visitv2 + visitv3)/2 - visitv1", "last": "visitv3 - visitv2"}
    options: dict[str, Any] = {
        "contrasts": contrasts,
        "f_test": ("late", "last", "groupTreated"),
        "treat_lfc": 0.2,
    }
    return DreamVoom.of(name, counts, samples, "~ 0 + visit + group + (1|donor)", confint=True, **options)


CASES.add("dream_f_test_kenward_roger", _joint, 6)
CASES.add("dream_f_test_satterthwaite", _joint, 8)


@CASES
def dream_trend_and_robust(name: str) -> Case:
    samples = simulation.repeated_measures(10, 2, seed=14)
    values = simulation.log_expression(samples, 60, seed=14)
    values.iloc[:2] = values.iloc[:2] * 10
    return Dream.of(name, values, samples, "~ visit + (1|donor)", trend=True, robust=True)


@CASES
def dream_outlying_variances(name: str) -> Case:
    """Enough genes for the default test to have a trend."""
    samples = simulation.repeated_measures(10, 2, seed=14)
    values = simulation.log_expression(samples, 60, seed=14)
    values.iloc[:2] += np.tile([6, -6, -6, 6], 5)
    return Dream.of(name, values, samples, "~ visit + (1|donor)")


@CASES
def dream_low_counts(name: str) -> Case:
    """Counting noise hides the donors' variance, so many fits hold it at zero."""
    samples = simulation.repeated_measures(8, 2, seed=22)
    counts = simulation.counts(samples, 60, seed=22, zero_share=0.5, depth=6)
    return DreamVoom.of(
        name, counts, samples, "~ group + visit + (1|donor)", f_test=("groupTreated", "visitv2")
    )


@CASES
def dream_slopes_left_out(name: str) -> Case:
    """Donors differ in their slopes, so the default test turns to the sandwich variance."""
    samples = simulation.repeated_measures(7, 5, seed=21)
    values = simulation.log_expression(
        samples, 60, effects=["donor", "batch"], slopes=[("time", "donor")], seed=21, missing_share=0.03
    )
    options: dict[str, Any] = {"coef": "time", "f_test": ("groupTreated", "time"), "treat_lfc": 0.1}
    return Dream.of(name, values, samples, "~ group + time + (1|donor) + (1|batch)", confint=True, **options)


@CASES
def dream_searched_span(name: str) -> Case:
    samples = simulation.repeated_measures(10, 2, seed=15)
    counts = simulation.counts(samples, 60, seed=15)
    return DreamVoom.of(name, counts, samples, "~ visit + (1|donor)", span="auto", coef="visitv2")


def _with_gaps(name: str, n_donors: int) -> Case:
    samples = simulation.repeated_measures(n_donors, 3, seed=16)
    values = simulation.log_expression(samples, _GENES, seed=16, missing_share=0.06)
    samples.loc["s04", "rin"] = np.nan
    weights = simulation.uneven_weights(values.shape, seed=16, spread=0.3)
    return Dream.of(name, values, samples, "~ time + rin + (1|donor)", weights)


CASES.add("dream_missing_values_kenward_roger", _with_gaps, 6)
CASES.add("dream_missing_values_satterthwaite", _with_gaps, 8)


@CASES
def dream_degenerate_features(name: str) -> Case:
    """A constant feature, one on a tiny scale, and some that the donors and visits reproduce exactly."""
    samples = simulation.repeated_measures(10, 2, seed=17)
    values = simulation.log_expression(samples, _GENES, seed=17)
    donor = pd.factorize(samples["donor"])[0]
    values.iloc[0], values.iloc[1] = 4.0, (values.iloc[1] / 1000).round(7)
    for row in range(2, 8):
        values.iloc[row] = donor * row % 7 + samples["time"].to_numpy() / 2
    return Dream.of(name, values, samples, "~ visit + (1|donor)")


@CASES
def dream_huge_effects(name: str) -> Case:
    """Equal variances make the prior df huge, and then large effects pass R's floor on p-values."""
    samples = simulation.repeated_measures(12, 2, seed=18)
    pattern = simulation.log_expression(samples, 1, seed=18, zero_share=0.0).to_numpy()
    values = simulation.log_expression(samples, _GENES, seed=19) / 100 + pattern
    values += np.outer(np.arange(_GENES), samples["time"])
    return Dream.of(name, values.round(6), samples, "~ visit + (1|donor)", coef="visitv2")


@CASES
def dream_without_random_terms(name: str) -> Case:
    samples = simulation.repeated_measures(4, 3, seed=20)
    return DreamVoom.of(name, simulation.counts(samples, 50, seed=20), samples, "~ donor + time", coef="time")
