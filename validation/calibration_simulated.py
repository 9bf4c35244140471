"""The simulated studies on which validation/calibration.py measures the tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

import cytepool
from cytepool.simulate import simulate_counts
from validation.calibration_trials import Tests, Trial, relative_libraries, trial_of_counts

Deviations = Callable[[pd.DataFrame, int, np.random.Generator], np.ndarray]
"""Log2 deviations of about unit size, features by samples, for a sample table and a number of features."""

TWO_WAYS: Tests = {"between": "armb", "within": "visitv1"}
JOINT: Tests = {"joint, within": ["visitv1", "visitv2"], "joint, mixed": ["armb", "visitv1", "visitv2"]}


def _by_level(labels: pd.Series, n_features: int, rng: np.random.Generator) -> np.ndarray:
    codes, levels = pd.factorize(labels)
    return rng.normal(size=(n_features, len(levels)))[:, codes]


def slopes(
    samples: pd.DataFrame, n_features: int, rng: np.random.Generator, share: float = 1, size: float = 0.5
) -> np.ndarray:
    """In a share of the features, each donor has its own slope in time."""
    time = (samples["time"] - samples["time"].mean()) / samples["time"].std() * size
    return (
        _by_level(samples["donor"], n_features, rng) * time.to_numpy() * (rng.random((n_features, 1)) < share)
    )


def serial(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """A donor's consecutive visits have a correlation of 0.8 in these deviations, and about 0.6 in all."""
    donor, time = pd.factorize(samples["donor"])[0], samples["time"].to_numpy()
    correlations = 0.8 ** np.abs(time[:, None] - time) * (donor[:, None] == donor)
    return 1.6 * rng.normal(size=(n_features, len(time))) @ np.linalg.cholesky(correlations).T


def responses(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Each donor has its own response, which the samples of one visit share."""
    return _by_level(samples["donor"] + samples["visit"], n_features, rng)


def variable_arm(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """The donors of the first arm have about twice the standard deviation of the others."""
    return 2 * _by_level(samples["donor"], n_features, rng) * (samples["arm"] == "a").to_numpy()


def either_arm(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """The first arm is the more variable in a quarter of the features, and the less variable in the rest."""
    is_first = (samples["arm"] == "a").to_numpy() == (rng.random((n_features, 1)) < 0.25)
    return 1.5 * _by_level(samples["donor"], n_features, rng) * is_first


@dataclass(frozen=True)
class Simulated:
    """Negative binomial counts of donors in arms. With `missing`, their logarithms with that share lost.

    `left_out` adds what the formula does not have, with a size of its own in each feature. With `block`, the
    formula's random intercept for the donor is given to `limma_voom` as its block. Each visit has
    `replicates` samples. `fitted` is the formula of the analysis, if that is not the counts' own. Each read
    is kept with the probability `reads`, and a third as often in the samples that match the query `shallow`.
    """

    name: str
    arms: tuple[int, ...]
    visits: int = 2
    formula: str = "~ arm + visit + (1|donor)"
    tests: Tests = field(default_factory=lambda: TWO_WAYS)
    spread: float = 2
    features: int = 2_500
    missing: float | None = None
    studies: int = 40
    left_out: Deviations | None = None
    block: bool = False
    replicates: int = 1
    fitted: str | None = None
    reads: float = 1
    shallow: str | None = None

    def trial(self, rng: np.random.Generator) -> Trial:
        donor, visit = np.divmod(np.arange(sum(self.arms) * self.visits).repeat(self.replicates), self.visits)
        columns = {
            "donor": [f"d{each}" for each in donor],
            "arm": np.repeat(list("abc")[: len(self.arms)], self.arms)[donor],
            "visit": [f"v{each}" for each in visit],
            "time": visit,
            "batch": [f"b{each % 5}" for each in rng.permutation(len(donor))],
        }
        samples = pd.DataFrame(columns, index=[f"s{each}" for each in range(len(donor))])
        sizes, seed = relative_libraries(self.spread, len(samples), rng), int(rng.integers(2**32))
        counts, effects = simulate_counts(
            samples, self.formula, n_features=self.features, seed=seed, library_sizes=sizes
        )
        if self.left_out is not None:
            size = rng.lognormal(np.log(0.3), 0.4, (self.features, 1))
            means = counts * 2 ** (size * self.left_out(samples, self.features, rng))
            counts = pd.DataFrame(rng.poisson(means), counts.index, counts.columns)
        if self.reads < 1:
            kept = (
                self.reads / (1 + 2 * samples.eval(self.shallow).to_numpy()) if self.shallow else self.reads
            )
            counts = pd.DataFrame(rng.binomial(counts, kept), counts.index, counts.columns)
        if self.missing is None:
            return trial_of_counts(counts, samples, self.fitted or self.formula, effects, self.block)
        values = np.log2((counts + 0.5) / sizes).mask(rng.random(counts.shape) < self.missing)
        # A zero count in the smallest library gives exactly 0, which can pass for "not detected".
        return Trial(
            partial(cytepool.dream, check_scale=False), values, samples, self.fitted or self.formula, effects
        )


_SLOPES = "~ arm * time + (1 + time|donor)"
_FIXED = partial(Simulated, fitted="~ donor + visit", tests={"within": "visitv1"})
_SHALLOW = partial(Simulated, reads=1 / 40, features=5_000)
_CROSSED = "~ arm + visit + (1|donor) + (1|batch)"

RIGHT_MODELS = [
    Simulated("3 + 3 donors", (3, 3), studies=100),
    Simulated("3 + 3 donors, 8 visits", (3, 3), 8, studies=60),
    Simulated("6 + 6 donors, 4 visits", (6, 6), 4),
    Simulated("50 + 50 donors", (50, 50), studies=20),
    Simulated("3 + 12 donors", (3, 12)),
    Simulated("3 + 3 donors, libraries 100-fold", (3, 3), spread=100, studies=100),
    Simulated("6 + 6 donors, libraries 100-fold", (6, 6), spread=100, studies=60),
    Simulated("3 + 12 donors, libraries 100-fold", (3, 12), spread=100, studies=60),
    Simulated("50 + 50 donors, libraries 100-fold", (50, 50), spread=100),
    Simulated("5 + 5 donors, crossed with 5 batches", (5, 5), 2, _CROSSED),
    Simulated(
        "4 + 4 donors, 4 visits, slopes", (4, 4), 4, _SLOPES, {"between": "armb", "slope": "armb:time"}
    ),
    Simulated("4 + 4 donors, 3 visits", (4, 4), 3, tests=JOINT),
    Simulated("3 + 3 + 3 donors", (3, 3, 3), tests={"joint, between": ["armb", "armc"]}, studies=60),
    Simulated("4 + 4 donors, 3 visits, 20% missing", (4, 4), 3, tests={**TWO_WAYS, **JOINT}, missing=0.2),
    Simulated("4 + 4 donors, 8 features", (4, 4), features=8, missing=0, studies=1_500),
    Simulated("4 + 4 donors, 100 features", (4, 4), features=100, studies=500),
    Simulated("4 + 4 donors, 20,000 features", (4, 4), features=20_000, studies=10),
    Simulated("3 + 12 samples, no random term", (3, 12), 1, "~ arm", {"between": "armb"}),
    _FIXED("8 fixed donors", (4, 4)),
    _FIXED("6 fixed donors, 3 replicates", (3, 3), replicates=3),
    _FIXED("3 fixed donors, 3 replicates", (1, 2), replicates=3),
    Simulated(
        "3 + 3 samples in each of 6 fixed batches",
        (1, 1),
        6,
        "~ arm + visit",
        {"between": "armb"},
        replicates=3,
    ),
    Simulated("8 groups of 3 samples", (3,), 8, "~ visit", {"between": "visitv1"}),
    _SHALLOW("Shallow, 3 + 3 donors", (3, 3)),
    _SHALLOW("Shallow, 4 + 4 donors, libraries 10-fold", (4, 4), spread=10),
    _SHALLOW("Shallow, 6 + 6 donors, libraries 100-fold", (6, 6), spread=100),
    _SHALLOW("Shallow, 20 + 20 donors, libraries 10-fold", (20, 20), spread=10, studies=10),
    _SHALLOW("Shallow, 5 + 5 donors, crossed with 5 batches", (5, 5), 2, _CROSSED, studies=20),
    _SHALLOW("Shallow, 4 + 4 donors, 3 visits", (4, 4), 3, tests=JOINT, studies=20),
    _SHALLOW("Shallow, 4 + 4 samples, no random term", (4, 4), 1, "~ arm", {"between": "armb"}, spread=10),
]

_COURSE = partial(
    Simulated,
    arms=(4, 4),
    visits=8,
    formula="~ arm * time + (1|donor)",
    tests={"slope": "armb:time"},
    left_out=slopes,
)
_VISITS = {"within": "visitv5", "joint, within": [f"visitv{each}" for each in range(1, 6)]}
_REPLICATES = partial(_FIXED, replicates=4, left_out=responses)
_FIXED_COURSE = partial(
    _COURSE,
    formula="~ time * arm + (1|donor)",
    fitted="~ donor + time + time:arm",
    tests={"slope": "time:armb"},
)
_THINNED = partial(_SHALLOW, reads=1 / 20, features=2_500, studies=20, shallow="time == 1")
_THINNED_FIXED = partial(_THINNED, fitted="~ donor + visit", tests={"within": "visitv1"})
_UNEQUAL = partial(Simulated, tests={"between": "armb"}, left_out=variable_arm)

WRONG_MODELS = [
    _COURSE(
        "Slopes left out, 4 + 4 donors, 8 visits",
        tests={"slope": "armb:time", "joint, mixed": ["armb", "armb:time"]},
    ),
    _COURSE("Slopes left out, twice as steep", left_out=partial(slopes, size=1)),
    _COURSE("Slopes left out in 30% of genes", left_out=partial(slopes, share=0.3, size=1)),
    _COURSE("Slopes left out in 5% of genes", left_out=partial(slopes, share=0.05, size=1)),
    _COURSE("Slopes left out, 20 + 20 donors", arms=(20, 20), studies=20),
    _COURSE("Slopes left out, crossed with 5 batches", formula="~ arm * time + (1|donor) + (1|batch)"),
    _COURSE("Slopes left out, 20% missing", missing=0.2),
    _COURSE("Slopes left out, 100 features", features=100, studies=300),
    _COURSE("Slopes left out, 12 features", features=12, missing=0, studies=600),
    Simulated("Slopes left out, 6 visits as levels", (4, 4), 6, tests=_VISITS, left_out=slopes),
    _COURSE("Serial correlation, 4 + 4 donors, 8 visits", left_out=serial),
    Simulated("Serial correlation, 6 visits as levels", (4, 4), 6, tests=_VISITS, left_out=serial),
    _UNEQUAL("Smaller arm more variable, 4 + 12 donors", (4, 12)),
    _UNEQUAL("Smaller arm more variable, 10 + 30 donors", (10, 30)),
    _UNEQUAL("Smaller arm more variable, 4 + 12, no random term", (4, 12), 1, "~ arm"),
    _UNEQUAL("Smaller arm more variable, 4 + 12, `block`", (4, 12), block=True),
    _UNEQUAL("Smaller arm more variable, 4 + 12, with batches", (4, 12), 2, _CROSSED),
    _UNEQUAL("Smaller arm more variable, 4 + 8 + 8", (4, 8, 8), tests={"joint, between": ["armb", "armc"]}),
    _UNEQUAL("Either arm more variable, 10 + 30 donors", (10, 30), left_out=either_arm),
    Simulated("4 + 4 donors, 4 visits, `block`", (4, 4), 4, block=True),
    _COURSE("Shallow, slopes left out", reads=1 / 40),
    _COURSE("Shallow, serial correlation", left_out=serial, reads=1 / 40),
    _UNEQUAL("Shallow, smaller arm more variable, 4 + 12", (4, 12), reads=1 / 40, studies=150),
    _UNEQUAL(
        "Shallow, smaller arm more variable, no random term", (4, 12), 1, "~ arm", reads=1 / 40, studies=150
    ),
    _REPLICATES("Responses differ, 8 fixed donors, 4 replicates", (4, 4)),
    _REPLICATES("Responses differ, 3 fixed donors", (1, 2)),
    _REPLICATES(
        "Responses differ, 8 fixed donors, random batches", (4, 4), fitted="~ donor + visit + (1|batch)"
    ),
    _REPLICATES(
        "Responses differ, 6 fixed donors, 3 visits",
        (3, 3),
        3,
        tests={"joint, within": JOINT["joint, within"]},
    ),
    _FIXED_COURSE("Slopes left out, 4 + 4 fixed donors"),
    _FIXED_COURSE("Serial correlation, 4 + 4 fixed donors", left_out=serial),
    _THINNED_FIXED("One visit with a third of the reads, 20 fixed donors", (10, 10)),
    _THINNED_FIXED("One visit with a third of the reads, 100 fixed donors", (50, 50)),
    _THINNED("One visit with a third of the reads, 200 donors", (100, 100), tests={"within": "visitv1"}),
    _THINNED(
        "One arm with a third of the reads, 300 + 300 donors",
        (300, 300),
        shallow="arm == 'b'",
        tests={"between": "armb"},
    ),
]
