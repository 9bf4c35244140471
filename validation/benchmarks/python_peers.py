"""One weighted REML fit with Satterthwaite's df, beside Python's other mixed-model packages."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.runtime.threads import serial_blas
from cytepool.simulate import Study, simulate_study
from validation.benchmarks.dream import SEED
from validation.benchmarks.timing import Row, seconds, versus

_OUR_GENES, _PEER_GENES = 5_000, 20

Peer = Callable[[str, pd.DataFrame, Floats], Callable[[], object]]
"""Takes a formula, a table and weights, and returns the job to time."""


def _lme_python(formula: str, table: pd.DataFrame, weights: Floats) -> Callable[[], object]:
    import lme_python
    import polars

    data, listed = polars.DataFrame(table.to_dict("list")), weights.tolist()
    return lambda: lme_python.lmer_weighted(formula, data, weights=listed).with_satterthwaite(data)


def _mixedlm(formula: str, table: pd.DataFrame, weights: Floats) -> Callable[[], object]:
    import mixedlm

    return lambda: mixedlm.satterthwaite_df(mixedlm.lmer(formula, table, weights=weights))


def _peer_seconds(module: str, peer: Peer, study: Study, voomed: stats.VoomResult) -> float | None:
    if find_spec(module) is None:
        return None
    jobs = [
        peer(
            f"y {study.formula}",
            study.samples.assign(y=voomed.log_cpm[:, gene]),
            voomed.weights[:, gene].copy(),
        )
        for gene in range(_PEER_GENES)
    ]
    with warnings.catch_warnings(action="ignore"), serial_blas():
        jobs[0]()
        return seconds(lambda: [job() for job in jobs]) / _PEER_GENES


def _fit_and_test(voomed: stats.VoomResult, design: stats.Design) -> Floats:
    fit = stats.fit_mixed_model(voomed.log_cpm, design, voomed.weights, n_threads=1)
    return stats.fixed_effect_tests(fit, None, "satterthwaite").p_value


def fits() -> Iterator[Row]:
    """fit_mixed_model with fixed_effect_tests, for one gene: ours from 5,000, the peers' from 20."""
    for name in ("small", "cohort", "atlas"):
        study = simulate_study(name, n_features=_OUR_GENES, seed=SEED)
        design = stats.Design.from_formula(study.formula, study.samples)
        voomed = stats.voom(study.counts.to_numpy().T, design.matrix)
        ours = seconds(partial(_fit_and_test, voomed, design)) / _OUR_GENES
        for module, peer in {"lme_python": _lme_python, "mixedlm": _mixedlm}.items():
            theirs = _peer_seconds(module, peer, study, voomed)
            yield versus(f"{len(study.samples):,} samples", ours, theirs, module.replace("_", "-"))
