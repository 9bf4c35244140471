"""Small simulated studies whose numbers are the same on every machine.

numpy freezes the streams of `RandomState`, unlike those of `Generator`, and every value is rounded, so
the last bits of a logarithm cannot show. Nothing here calls cytepool, so that its changes cannot either.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cytepool.arrays import Floats


def repeated_measures(n_donors: int, n_visits: int, *, seed: int = 0, n_batches: int = 3) -> pd.DataFrame:
    """A balanced sample table: `group`, `sex` and `age` belong to a donor, and the rest to a sample.

    >>> repeated_measures(2, 2)[["donor", "group", "visit", "time"]].iloc[-1].tolist()
    ['d02', 'Treated', 'v2', np.int64(1)]
    """
    rng = np.random.RandomState(seed)
    donor, visit = np.divmod(np.arange(n_donors * n_visits), n_visits)
    columns = {
        "donor": [f"d{code + 1:02d}" for code in donor],
        "group": np.where(donor % 2, "Treated", "control"),
        "sex": np.where(donor // 2 % 2, "male", "female"),
        "age": rng.randint(20, 80, n_donors)[donor].astype(np.int64),
        "site": [f"site{code % 3 + 1}" for code in donor],
        "visit": [f"v{code + 1}" for code in visit],
        "time": visit.astype(np.int64),
        "batch": [f"b{code + 1}" for code in rng.permutation(np.arange(len(donor)) % n_batches)],
        "rin": rng.uniform(6, 10, len(donor)).round(1),
    }
    return pd.DataFrame(columns, index=[f"s{code + 1:02d}" for code in range(len(donor))])


def log_expression(
    samples: pd.DataFrame,
    n_features: int,
    *,
    effects: Sequence[str] = ("donor",),
    slopes: Sequence[tuple[str, str]] = (),
    seed: int = 0,
    zero_share: float = 0.2,
    missing_share: float = 0.0,
) -> pd.DataFrame:
    """Log2 expression, features by samples.

    Each column in `effects` shifts its levels at random, and each (covariate, column) in `slopes` tilts
    them. An effect is absent from about `zero_share` of the features.

    >>> log_expression(repeated_measures(3, 2), 5).shape
    (5, 6)
    """
    rng = np.random.RandomState(seed)
    signal = _signal(samples, n_features, effects, slopes, zero_share, rng)
    level = rng.uniform(2, 10, (n_features, 1))
    deviation = np.sqrt(6 / rng.chisquare(6, (n_features, 1))) * (0.15 + 1 / level)
    values = (level + signal + deviation * rng.normal(size=signal.shape)).round(4)
    values[rng.random_sample(values.shape) < missing_share] = np.nan
    return _labelled(values, samples)


def counts(
    samples: pd.DataFrame,
    n_features: int,
    *,
    effects: Sequence[str] = ("donor",),
    slopes: Sequence[tuple[str, str]] = (),
    seed: int = 0,
    zero_share: float = 0.2,
    depth: float = 200.0,
) -> pd.DataFrame:
    """Negative binomial counts around a median of `depth`, with the effects of `log_expression`.

    >>> bool((counts(repeated_measures(3, 2), 5) >= 0).all(axis=None))
    True
    """
    rng = np.random.RandomState(seed)
    signal = _signal(samples, n_features, effects, slopes, zero_share, rng)
    level = depth * rng.lognormal(0, 1.3, (n_features, 1))
    mean = (level * rng.lognormal(0, 0.3, len(samples)) * np.exp2(signal)).round(3) + 0.001
    size = rng.chisquare(8, (n_features, 1)).round(3) * 2 + 1
    return _labelled(rng.negative_binomial(size, size / (size + mean)), samples)


def uneven_weights(shape: tuple[int, ...], *, seed: int = 0, spread: float = 0.6) -> Floats:
    """Positive weights whose mean is far from 1, with a standard deviation of `spread` on the log scale."""
    return np.random.RandomState(seed).lognormal(1.5, spread, shape).round(3) + 0.001


def _signal(
    samples: pd.DataFrame,
    n_features: int,
    effects: Sequence[str],
    slopes: Sequence[tuple[str, str]],
    zero_share: float,
    rng: np.random.RandomState,
) -> Floats:
    terms = [(np.ones(len(samples)), column) for column in effects]
    terms += [(samples[covariate].fillna(0).to_numpy(float) / 2, column) for covariate, column in slopes]
    signal = np.zeros((n_features, len(samples)))
    for multiplier, column in terms:
        codes, levels = pd.factorize(samples[column], use_na_sentinel=False)
        present = rng.random_sample((n_features, 1)) >= zero_share
        deviation = rng.lognormal(-0.7, 0.5, (n_features, 1)) * present
        signal += (deviation * rng.normal(size=(n_features, len(levels))))[:, codes] * multiplier
    return signal


def _labelled(values: np.ndarray, samples: pd.DataFrame) -> pd.DataFrame:
    genes = [f"gene{code + 1:03d}" for code in range(len(values))]
    return pd.DataFrame(values, index=genes, columns=samples.index)
