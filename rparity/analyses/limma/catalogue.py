"""limma and voom, with each of their options."""

from typing import Any

import numpy as np
import pandas as pd

from rparity.analyses.limma.cases import Limma, LimmaVoom
from rparity.analyses.study import simulation
from rparity.engine import Case, Shelf

CASES = Shelf()

_VISIT_CONTRASTS = {"late": "(visitv2 + visitv3)/2 - visitv1", "last": "visitv3 - visitv2"}


def _patients() -> pd.DataFrame:
    """Six controls and ten patients in two batches, two of them male."""
    columns = {
        "group": ["control"] * 6 + ["patient"] * 10,
        "batch": ["b1", "b2"] * 8,
        "sex": ["M" if number in (4, 11) else "F" for number in range(1, 17)],
    }
    return pd.DataFrame(columns, index=[f"sample_{number}" for number in range(1, 17)])


def _visits() -> pd.DataFrame:
    return simulation.repeated_measures(4, 3, seed=2)


@CASES
def tutorial_log_expression(name: str) -> Case:
    values = simulation.log_expression(_patients(), 600, effects=["group"], zero_share=0.93, seed=81)
    formula = "~ group + batch + sex"
    return Limma.of(
        name, values, _patients(), formula, coef="grouppatient", trend=True, robust=True, confint=True
    )


@CASES
def tutorial_voom(name: str) -> Case:
    counts = simulation.counts(_patients(), 600, effects=["group"], zero_share=0.93, seed=82, depth=40)
    return LimmaVoom.of(name, counts, _patients(), "~ group + batch + sex", coef="grouppatient", span=0.5)


@CASES
def tutorial_paired(name: str) -> Case:
    samples = simulation.repeated_measures(12, 2)
    values = simulation.log_expression(samples, 200, seed=83)
    return Limma.of(name, values, samples, "~ group + time", block="donor")


@CASES
def limma_fixed_donors(name: str) -> Case:
    """Donors differ in their slopes, so the default test takes the fixed donors as clusters."""
    samples = simulation.repeated_measures(7, 5, seed=22)
    values = simulation.log_expression(samples, 60, slopes=[("time", "donor")], seed=22, missing_share=0.03)
    return Limma.of(name, values, samples, "~ donor + time + rin", coef="time", f_test=("time", "rin"))


@CASES
def tutorial_group_means(name: str) -> Case:
    values = simulation.log_expression(_visits(), 200, effects=["visit"], zero_share=0.8, seed=84)
    options: dict[str, Any] = {
        "contrasts": _VISIT_CONTRASTS,
        "f_test": tuple(_VISIT_CONTRASTS),
        "treat_lfc": 0.3,
    }
    return Limma.of(name, values, _visits(), "~ 0 + visit + rin", **options)


def _normalised(name: str, method: str) -> Case:
    counts = simulation.counts(_visits(), 150, effects=["group"], seed=3, depth=12)
    return LimmaVoom.of(name, counts, _visits(), "~ group", coef="groupTreated", normalization=method)


for _method in ("TMM", "TMMwsp", "RLE", "upperquartile", "none"):
    CASES.add(f"voom_normalised_by_{_method.lower()}", _normalised, _method)


def _voom_with(name: str, options: dict) -> Case:
    counts = simulation.counts(_visits(), 80, effects=["donor", "visit"], seed=4, depth=60)
    return LimmaVoom.of(name, counts, _visits(), "~ 0 + visit + rin", contrasts=_VISIT_CONTRASTS, **options)


def _limma_with(name: str, options: dict) -> Case:
    values = simulation.log_expression(_visits(), 80, effects=["donor", "visit"], seed=5)
    values.iloc[:3] *= np.tile([1.5, 0.5], 6)  # Outlying variances, for the robust prior to find.
    return Limma.of(name, values, _visits(), "~ visit + rin", coef=("visitv2", "rin"), **options)


for _name, _options in {
    "block": {"block": "donor"},
    "quality_weights": {"quality_weights": True},
    "quality_weights_and_block": {"quality_weights": True, "block": "donor"},
    "quantile": {"quantile_normalize": True, "trend": True},
    "robust_treat": {"robust": True, "treat_lfc": 0.2, "confint": True},
}.items():
    CASES.add(f"voom_{_name}", _voom_with, _options)
    CASES.add(f"limma_{_name}", _limma_with, _options)

CASES.add("voom_exact_contrasts", _voom_with, {"f_test": ("late", "last")})
CASES.add("voom_approximate_contrasts", _voom_with, {"f_test": ("late", "last"), "exact_contrasts": False})
CASES.add("voom_given_correlation", _voom_with, {"block": "donor", "correlation": 0.4})
CASES.add("limma_likelihood_prior", _limma_with, {"prior_estimator": "likelihood", "robust": True})
CASES.add("voom_searched_span", _voom_with, {"span": "auto"})
CASES.add("voom_sample_weights", _voom_with, {"weights": simulation.uneven_weights((12,))})
CASES.add("limma_observation_weights", _limma_with, {"weights": simulation.uneven_weights((80, 12))})


@CASES
def voom_unfiltered(name: str) -> Case:
    counts = simulation.counts(_visits(), 80, seed=6, depth=3)
    counts.iloc[[5, 40]] = 0
    return LimmaVoom.of(name, counts, _visits(), "~ group", filter_features=False)


@CASES
def voom_given_library_sizes(name: str) -> Case:
    counts = simulation.counts(_visits(), 80, seed=7, depth=30)
    sizes, factors = 4000 + 300 * np.arange(12), 0.75 + np.arange(12) % 3 / 4
    options: dict[str, Any] = {"library_sizes": sizes, "norm_factors": factors, "filter_features": False}
    return LimmaVoom.of(name, counts, _visits(), "~ group", features=counts.index[::2], **options)


@CASES
def voom_low_counts(name: str) -> Case:
    """Enough genes for the default test to moderate them in strata, and one group far the shallower."""
    samples = simulation.repeated_measures(8, 2)
    counts, reads = simulation.counts(samples, 900, seed=23), np.where(samples["group"] == "Treated", 0.1, 1)
    means = np.vstack([counts[:300], np.linspace(5, 9, 600).repeat(16).reshape(600, 16)])
    counts[:] = np.random.RandomState(23).poisson(means * reads)
    return LimmaVoom.of(name, counts, samples, "~ group + visit")


@CASES
def limma_missing_values(name: str) -> Case:
    samples = simulation.repeated_measures(8, 2, seed=8)
    values = simulation.log_expression(samples, 250, effects=["group"], seed=8, missing_share=0.1)
    values.iloc[:4] = values.iloc[:4] * 8
    samples.loc["s05", "rin"] = np.nan
    options: dict[str, Any] = {"trend": True, "robust": True, "f_test": ("groupTreated", "rin")}
    return Limma.of(name, values, samples, "~ group + rin", coef="groupTreated", **options)


@CASES
def limma_degenerate_features(name: str) -> Case:
    """A constant feature, one that the design reproduces, one absent from a group and one never seen."""
    samples = simulation.repeated_measures(4, 2)
    values = simulation.log_expression(samples, 40, effects=["group"], seed=9)
    treated = (samples["group"] == "Treated").to_numpy()
    values.iloc[0], values.iloc[1], values.iloc[3] = 5.0, 3.0 + treated, np.nan
    values.iloc[2, treated] = np.nan
    return Limma.of(name, values, samples, "~ group")
