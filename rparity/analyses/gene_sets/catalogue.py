"""Small studies with sets of every size, and generated ones."""

from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from cytepool.formula import Design
from rparity.analyses.dreamlet.catalogue import simulated_cube
from rparity.analyses.gene_sets.cases import Camera, DreamletZenith, Fry, RankedCamera, SetCase, Sets, Zenith
from rparity.analyses.study import simulation
from rparity.engine import Case, Shelf
from rparity.engine.choices import chance

CASES = Shelf()
_LINEAR, _MIXED = "~ group + visit + rin", "~ group + visit + (1|donor)"
_GROUP, _LATE = {"groupTreated": 1.0}, {"visitv2": -1.0, "visitv3": 1.0}


def _sets(genes: pd.Index, seed: int = 0) -> Sets:
    """The first ten genes, and sets of other sizes at random. Each repeats a gene and has an unknown one."""
    rng, sizes = np.random.RandomState(seed), [2, 5, 9, 10, 11, 16, len(genes) // 2]
    drawn = {f"set{number}": rng.permutation(genes)[:size] for number, size in enumerate(sizes)}
    return {name: [*each, each[0], "unknown"] for name, each in {"first": genes[:10], **drawn}.items()}


def _study(
    name: str,
    kind: type[SetCase],
    formula: str,
    tested: dict[str, float],
    *,
    shape: tuple[int, int, int] = (4, 3, 60),
    seed: int = 0,
    weighted: bool = True,
    fitting: dict[str, Any] | None = None,
    **options: Any,
) -> Case:
    """`shape` is donors, visits and genes. The first ten genes share noise."""
    samples = simulation.repeated_measures(*shape[:2], seed=seed)
    values = simulation.log_expression(samples, shape[2], seed=seed, zero_share=0)
    values.iloc[:10] = (values.iloc[:10] + np.random.RandomState(seed).normal(0, 0.4, len(samples))).round(4)
    weights = pd.DataFrame(simulation.uneven_weights(values.shape, seed=seed, spread=0.3), *values.axes)
    contrast = {
        each: tested.get(each, 0.0) for each in Design.from_formula(formula, samples).coefficient_names
    }
    study = values, weights if weighted else None, samples, formula
    return kind(name, *study, contrast, _sets(values.index, seed), options, fitting or {})


_ESTIMATED: dict[str, Any] = {"correlation": "estimate"}
_RECIPES: dict[str, tuple[type[SetCase], str, dict[str, float], dict[str, Any]]] = {
    "camera_default": (Camera, _LINEAR, _GROUP, {}),
    "camera_estimated_contrast": (Camera, _LINEAR, _LATE, {**_ESTIMATED, "min_size": 2}),
    "camera_ranks_trend": (
        Camera,
        _LINEAR,
        _GROUP,
        {**_ESTIMATED, "ranks": True, "fitting": {"trend": True}},
    ),
    "fry_default": (Fry, _LINEAR, _GROUP, {}),
    "fry_small_sets": (Fry, _LINEAR, _LATE, {"min_size": 2, "weighted": False}),
    "fry_blocks": (Fry, _LINEAR, _LATE, {"fitting": {"block": "donor", "correlation": 0.3}}),
    "zenith_linear": (Zenith, _LINEAR, _LATE, _ESTIMATED),
    "zenith_linear_ranks": (Zenith, _LINEAR, _GROUP, {"ranks": True}),
    "zenith_mixed": (Zenith, _MIXED, _LATE, {"shape": (8, 3, 30)}),
    "zenith_mixed_estimated": (Zenith, _MIXED, _GROUP, {**_ESTIMATED, "ranks": True, "shape": (6, 3, 30)}),
}
for _name, (*_arguments, _options) in _RECIPES.items():
    CASES.add(_name, partial(_study, **_options), *_arguments)


def _ranked(name: str, seed: int, n_genes: int, options: dict[str, Any]) -> Case:
    """Statistics with ties."""
    genes = pd.Index([f"gene{number}" for number in range(n_genes)])
    statistics = pd.Series(np.random.RandomState(seed).standard_t(4, n_genes).round(1), genes)
    return RankedCamera(name, statistics, _sets(genes, seed), options)


CASES.add("camera_of_statistics", _ranked, 0, 80, {"correlation": 0.05})
CASES.add("camera_of_tied_ranks", _ranked, 1, 80, {"ranks": True, "min_size": 2})


@CASES
def zenith_of_cell_types(name: str) -> Case:
    cube = simulated_cube([6, 10], 60)
    case: Any = DreamletZenith.of(name, cube, "~ visit", min_size=5)
    return replace(case, sets=_sets(cube.features.index), coef="visitv2")


def random_case(kinds: list[Any], rng: Random, n_genes: int) -> Case:
    """A study of random size, model and options, for one of these kinds of test."""
    kind, seed = rng.choice(kinds), rng.randint(0, 999)
    options: dict[str, Any] = {"min_size": rng.choice([10, 2, 5])}
    if kind is not Fry:
        options |= {"ranks": chance(rng, 40), "correlation": rng.choice([0.01, 0.0, 0.2])}
    if kind is RankedCamera:
        return _ranked("generated", seed, n_genes, options)
    if kind is not Fry and chance(rng, 50):
        options |= _ESTIMATED
    formulas = [_LINEAR, "~ donor + visit", "~ 0 + visit + age", *[_MIXED] * (kind is Zenith)]
    formula, fitting = rng.choice(formulas), dict[str, Any](trend=chance(rng, 25))
    if kind is Fry and formula == _LINEAR and chance(rng, 40):
        fitting |= {"block": "donor", "correlation": rng.choice([0.4, -0.2])}
    tested = rng.choice([_LATE, {"visitv2": 0.5, "visitv3": -2.0}, {"visitv3": 1.0}, {"visitv3": -1.0}])
    shape = rng.randint(3, 9), rng.randint(3, 4), n_genes
    weighted = not chance(rng, 30)
    return _study(
        "generated",
        kind,
        formula,
        tested,
        shape=shape,
        seed=seed,
        weighted=weighted,
        fitting=fitting,
        **options,
    )
