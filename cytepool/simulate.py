"""Simulated RNA-seq studies with repeated measures, for demonstrations, tests and benchmarks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.formula import Design, RandomTerm

_FEATURES_PER_BLOCK = 1_000
_ZERO_COMPONENTS = 1 / 6


@dataclass(frozen=True, eq=False)
class Study:
    """A simulated study.

    Attributes:
        counts: Genes by samples.
        samples: The sample table.
        formula: The model that made the counts.
        coef: The coefficient of interest.
        effects: The true log2 fold changes, genes by coefficients. Most are zero.
    """

    counts: pd.DataFrame
    samples: pd.DataFrame
    formula: str
    coef: str
    effects: pd.DataFrame


@dataclass(frozen=True)
class _Layout:
    formula: str
    donors: int
    visits: int
    batches: int = 1
    group_within_donor: bool = False
    components: int = 0


_POOLED = "~ group + age + rin + sex + (1|donor) + (1|pool)"
_POOL_SIZE = 6
_COMPONENTS = " + ".join(f"pc{index + 1}" for index in range(60))

_LAYOUTS = {
    "paired": _Layout("~ group + (1|donor)", 6, 2, group_within_donor=True),
    "small": _Layout("~ group + sex + (1|donor)", 12, 2, group_within_donor=True),
    "slopes": _Layout("~ group + time + (1 + time|donor)", 30, 4),
    "cohort": _Layout("~ group + sex + age + rin + (1|donor) + (1|batch)", 100, 2, 10),
    "crossed": _Layout("~ group + age + rin + (1|donor) + (1|batch) + (1|region) + (1|sex)", 100, 3, 12),
    "atlas": _Layout("~ group + sex + age + rin + time + (1|donor) + (1|batch)", 500, 2, 40),
    "pooled": _Layout(_POOLED, 300, 2),
    "consortium": _Layout(_POOLED, 1_500, 2),
    "covariates": _Layout(f"~ group + {_COMPONENTS} + (1|donor)", 500, 2, components=60),
}

STUDIES = tuple(_LAYOUTS)
"""The names of the built-in studies, from 12 samples to 3,000."""


def simulate_study(name: str, *, n_features: int = 20_000, seed: int = 0) -> Study:
    """Simulate one of the built-in `STUDIES`.

    Args:
        name: Which study, such as "paired" (12 samples), "small" (24), "cohort" (200) or "atlas" (1,000).
        n_features: The number of genes.
        seed: The same number gives the same counts.

    Returns:
        The counts, the sample table, the formula that made the counts, and the true effects.

    >>> study = simulate_study("paired", n_features=100)
    >>> study.counts.shape, study.formula, study.coef
    ((100, 12), '~ group + (1|donor)', 'grouptreated')
    """
    if name not in _LAYOUTS:
        raise InputError(f"the study must be one of {', '.join(STUDIES)}, got {name!r}")
    layout = _LAYOUTS[name]
    samples = _sample_table(layout, np.random.default_rng([seed, 1]))
    counts, effects = simulate_counts(samples, layout.formula, n_features=n_features, seed=seed)
    return Study(counts, samples, layout.formula, "grouptreated", effects)


def simulate_counts(
    samples: pd.DataFrame,
    formula: str,
    *,
    n_features: int = 20_000,
    seed: int = 0,
    changed: float = 0.1,
    library_sizes: Floats | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Negative binomial counts for any sample table and formula, and the true log2 fold changes.

    Each fixed effect acts on a share `changed` of the genes. Each random effect has a variance of
    its own in every gene, which is zero in about a sixth of them. Libraries vary about twofold
    around 1,000 reads a gene, unless `library_sizes` gives their relative sizes.

    Args:
        samples: The sample table, indexed by sample.
        formula: The terms that act on expression, such as "~ group + (1|donor)".
        n_features: The number of genes.
        seed: The same number gives the same counts.
        changed: The share of the genes that each coefficient changes.
        library_sizes: A relative size for each sample, in the table's order.

    Returns:
        The counts, genes by samples, and the true log2 fold changes, genes by coefficients.

    >>> samples = pd.DataFrame({"dose": [0, 1, 2] * 2, "mouse": list("aaabbb")}, index=list("uvwxyz"))
    >>> counts, effects = simulate_counts(samples, "~ dose + (1|mouse)", n_features=50)
    >>> counts.shape, list(effects)
    ((50, 6), ['(Intercept)', 'dose'])
    """
    if n_features < 1:
        raise InputError(f"n_features must be at least 1, got {n_features}")
    design = Design.from_formula(formula, samples)
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 0.25, len(samples)) if library_sizes is None else np.asarray(library_sizes)
    effects = _fixed_effects(design, n_features, changed, rng)
    centred = design.matrix - design.matrix.mean(axis=0)
    counts = np.empty((n_features, len(samples)), dtype=np.int32)
    for start in range(0, n_features, _FEATURES_PER_BLOCK):
        block = slice(start, start + _FEATURES_PER_BLOCK)
        log_change = effects[block] @ centred.T
        for term in design.random_terms:
            log_change += _random_effects(term, len(log_change), rng)
        counts[block] = _negative_binomial(np.exp2(log_change) * (sizes / sizes.mean()), rng)
    features = pd.Index(_names("gene", np.arange(n_features)), name="feature")
    return (
        pd.DataFrame(counts, index=features, columns=samples.index, copy=False),
        pd.DataFrame(effects, index=features, columns=list(design.coefficient_names)),
    )


def _names(prefix: str, codes: np.ndarray) -> list[str]:
    width = len(str(codes.max() + 1))
    return [f"{prefix}{code + 1:0{width}d}" for code in codes.tolist()]


def _sample_table(layout: _Layout, rng: np.random.Generator) -> pd.DataFrame:
    sample = np.arange(layout.donors * layout.visits)
    donor, visit = np.divmod(sample, layout.visits)
    columns = {
        "donor": _names("donor", donor),
        "group": np.where((visit if layout.group_within_donor else donor) % 2, "treated", "control"),
        "sex": np.where(donor // 2 % 2, "male", "female"),
        "age": rng.integers(20, 80, layout.donors)[donor],
        "rin": rng.uniform(6, 10, len(sample)).round(1),
        "time": visit,
        "region": _names("region", visit),
        "batch": _names("batch", rng.permutation(sample % layout.batches)),
    }
    if layout.formula == _POOLED:
        columns["pool"] = _names("pool", rng.permutation(sample // _POOL_SIZE))
    columns |= {f"pc{index + 1}": rng.normal(size=len(sample)) for index in range(layout.components)}
    return pd.DataFrame(columns, index=pd.Index(_names("sample", sample), name="sample"))


def _fixed_effects(design: Design, n_features: int, changed: float, rng: np.random.Generator) -> Floats:
    """Log2 fold changes of about 0.8 across two standard deviations of a column, or zero."""
    spread = 2 * design.matrix.std(axis=0)
    scale = np.divide(0.8, spread, out=np.zeros_like(spread), where=spread > 0)
    shape = (n_features, len(scale))
    return np.where(rng.random(shape) < changed, rng.normal(size=shape) * scale, 0.0)


def _random_effects(term: RandomTerm, n_features: int, rng: np.random.Generator) -> Floats:
    """What one random term adds to the log2 expression, features by samples."""
    total = np.zeros((n_features, len(term.codes)))
    for column in term.matrix.T:
        deviation = rng.lognormal(np.log(0.3), 0.4, n_features) * (rng.random(n_features) > _ZERO_COMPONENTS)
        by_level = rng.normal(size=(n_features, len(term.levels))) * deviation[:, None]
        total += by_level[:, term.codes] * (column / np.sqrt(np.mean(column**2)))
    return total


def _negative_binomial(relative: Floats, rng: np.random.Generator) -> np.ndarray:
    """Counts around log-normal feature means, with a dispersion that falls as the mean rises."""
    mean = 15 + rng.lognormal(5.6, 1.6, (len(relative), 1)).clip(max=1e6)
    dispersion = (0.03 + 1 / mean) * 12 / rng.chisquare(12, mean.shape)
    return rng.poisson(rng.gamma(1 / dispersion, dispersion * mean * relative))


def simulate_measurements(n_donors: int = 12, seed: int = 0) -> pd.DataFrame:
    """One cytokine, measured three times in each donor, as a table for `lmer`.

    On the log scale it rises by 0.4 at each time in the treated donors, and not in the controls. Donors
    differ with a standard deviation of 0.6, and the errors have one of 0.3.

    Args:
        n_donors: How many donors there are. Every second one is treated.
        seed: The same number gives the same table.

    Returns:
        A row for each measurement, with the columns `donor`, `group`, `time`, `age` and `il6`.

    >>> simulate_measurements().shape
    (36, 5)
    """
    rng, (donor, time) = np.random.RandomState(seed), np.divmod(np.arange(3 * n_donors), 3)
    log_values = (
        2 + 0.4 * time * (donor % 2) + rng.normal(0, 0.6, n_donors)[donor] + rng.normal(0, 0.3, len(donor))
    )
    return pd.DataFrame(
        {
            "donor": [f"D{number + 1:02}" for number in donor],
            "group": np.array(["control", "treated"], dtype=object)[donor % 2],
            "time": [f"T{number + 1}" for number in time],
            "age": rng.randint(25, 70, n_donors)[donor],
            "il6": np.exp(log_values).round(2),
        }
    )
