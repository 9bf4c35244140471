"""Check a user's call of `dreamlet`: against dreamlet itself where it can, or else by cell type."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool import stats
from cytepool.errors import InputError
from cytepool.formula import parse_formula
from rparity.analyses.dream.cases import DreamVoom
from rparity.analyses.dreamlet.cases import N_CELLS, THRESHOLDS, Dreamlet
from rparity.analyses.study.cases import StudyCase, has_pooled_count, seeded_choice
from rparity.analyses.study.checking import (
    as_written,
    asked_tests,
    cell_type_case,
    check_users_result,
    chosen_genes,
    chosen_types,
    limits,
    notes,
    users_result,
    with_references,
)
from rparity.analyses.study.choice import genes_of_each_kind
from rparity.analyses.study.inputs import check_inputs
from rparity.analyses.study.options import FOR_TABLES, Options, own_methods, r_methods
from rparity.analyses.study.results import distinct_names
from rparity.bridge import MissingPackage
from rparity.engine import Call, Ledger, Verdict, compare
from rparity.engine.recordings import RecordedWithout

_FILTER = {**THRESHOLDS, "min_total_count": 15, "large_n": 10}
_IN_DREAMLET = (
    *THRESHOLDS,
    *FOR_TABLES,
    "normalization",
    "span",
    "contrasts",
    "exact_contrasts",
    "ddf",
    "robust",
)
"""The options that R's has, or that change nothing in R."""


class _NotInDreamlet(Exception):
    """dreamlet cannot make this call."""


def check_dreamlet(call: Call) -> Verdict:
    """The verdict."""
    if not isinstance(call.data, cytepool.Cube):
        raise InputError("dreamlet and a choice of cell types need a cube, which pseudobulk makes")
    result = users_result(cytepool.dreamlet, call)
    types = chosen_types(call, result)

    def check_result(ledger: Ledger[Any]) -> None:
        case = _as_called(call, result, name := ledger.case.name)
        check_inputs(ledger, case, call, result, name)
        check_users_result(case, call, result, name, ledger)

    def check_results(ledger: Ledger[Any]) -> None:
        for part in ledger.parts:
            part.run(check_result)

    try:
        recording = call.run(_whole_case(call, result, types))
    except (MissingPackage, RecordedWithout, _NotInDreamlet) as cause:
        reason = (
            str(cause)
            if isinstance(cause, _NotInDreamlet)
            else "dreamlet was not installed when R's answers were recorded"
        )
        cases = (
            chosen_genes(_for_variance_partition(call, result, name), call, result, name) for name in types
        )
        comparisons = [compare(call.run(case), check_result) for case in cases]
        reasons = {"filter": reason}
        if "span" not in call.options and _span(call) is None:
            reasons["weights"] = 'R ran the smoother of span="auto"'
        comparisons = [replace(each, not_checked=reasons | dict(each.not_checked)) for each in comparisons]
    else:
        whole = compare(recording, check_results)
        comparisons = [*whole.parts, whole]
    return Verdict(
        tuple(comparisons),
        (*DreamVoom.remarks(call, result), *notes(call, result)),
        limits=limits(call, result, types),
    )


def _span(call: Call) -> float | str | None:
    return call.options.get("span", "auto" if call.options.get("like_r") else None)


def _whole_case(call: Call, result: Any, types: list[str]) -> Dreamlet:
    cube = call.data if call.samples is None else call.data.join(call.samples, on=call.data.sample_column)
    cube, given = (
        cube.select(cell_types=call.cell_types),
        {**call.options, "like_r": False},
    )
    options = {name: value for name, value in r_methods(given).items() if value is not None}
    if (span := _span(call)) == "auto":
        options.pop("span", None)
    else:  # dreamlet has no span that follows the number of genes, but this one has the same smoother.
        options["span"] = span or 0.5
    options["contrasts"] = as_written(result.parts[types[0]].coverage.whole, options.get("contrasts"))
    options["exact_contrasts"] = options.get("exact_contrasts", not call.options.get("like_r"))
    columns = cube.profiles[list(parse_formula(call.formula).variables)]
    by_sample = columns.select_dtypes(exclude="number").groupby(
        cube.profiles[cube.sample_column], observed=True
    )
    other = [name for name in Options(**options).changed() if name not in _IN_DREAMLET]
    if other or call.options.get("weights") is not None:
        raise _NotInDreamlet(f"dreamlet itself has no equal of {[*other, 'weights'][0]}")
    if (
        N_CELLS not in cube.profiles
        or columns.isna().any(axis=None)
        or (by_sample.nunique() > 1).any(axis=None)
    ):
        raise _NotInDreamlet(
            "dreamlet itself needs numbers of cells, and one label of each kind for each sample"
        )
    names, profiles = (
        distinct_names(cube.features.index),
        with_references(cube.profiles, call.options.get("reference")),
    )
    cube = replace(cube, features=pd.DataFrame(index=names), profiles=profiles)
    features = None
    if call.genes is not None and call.genes < len(names):
        n_types = sum(call.data.features.index.isin(result.parts[name].data.features) for name in types)
        first = genes_of_each_kind(result, asked_tests(call, result), types)
        features = list(seeded_choice(names[n_types > len(types) / 2], call.genes, call.seed, first))
    return Dreamlet.of(call.name, cube, str(call.formula), features, **options)


def _cell_type(
    call: Call, result: Any, name: str, *, centering: bool = False, low_counts: bool = False
) -> tuple[StudyCase, dict[str, Any], np.ndarray]:
    """A cell type with all its genes, and the libraries and the genes that dreamlet's rules give it."""
    limits: dict[str, Any] = {
        key: value if call.options.get(key) is None else call.options[key] for key, value in _FILTER.items()
    }
    own = dict.fromkeys(_FILTER) | {"filter_features": False}
    case, counts = cell_type_case(DreamVoom, call, result, name, **own), call.data[name]
    n_cells = call.data.profiles.iloc[call.data.rows(name)].get(N_CELLS, np.inf)
    counts = counts.loc[:, np.asarray(n_cells >= limits.pop("min_cells")) & counts.any().to_numpy()]
    del limits["min_samples"]
    values, order = counts.to_numpy(dtype=float).T, counts.columns.map(str).get_indexer(case.samples.index)
    sizes, factors = values.sum(axis=1), stats.normalization_factors(values, case.options.normalization)
    effective = sizes if centering else sizes * factors
    keep = stats.filter_by_expression(values, library_sizes=effective, **limits)
    keep |= low_counts and has_pooled_count(values, effective, limits["min_total_count"])
    libraries = {"library_sizes": sizes[order], "norm_factors": None if centering else factors[order]}
    return case, libraries | limits, keep & values.any(axis=0)


def _for_variance_partition(call: Call, result: Any, name: str) -> StudyCase:
    """edgeR and variancePartition, called as dreamlet calls them."""
    case, _, keep = _cell_type(call, result, name)
    return case.with_options(features=case.data.index[keep], span=call.options.get("span", "auto"))


def _as_called(call: Call, result: Any, name: str) -> StudyCase:
    """The case whose stages must give the user's result."""
    own = own_methods(call.options, mixed=False)
    case, settings, keep = _cell_type(
        call, result, name, centering=own["centering"], low_counts=own["low_counts"]
    )
    if own["design_filter"]:
        strictest = {key: max(settings[key], getattr(Options(), key)) for key in ("min_count", "min_prop")}
        keep |= case.with_options(
            **settings | strictest | {"norm_factors": None, "filter_features": True}
        ).passing_filter()
    span = _span(call) or min(1, 0.3 + 0.7 * (50 / keep.sum()) ** (1 / 3))
    weights = case.weights if case.weights is None or case.weights.ndim == 1 else case.weights[keep]
    case = replace(case, data=case.data[keep], weights=weights)
    return case.with_options(**settings, span=span, min_residual_df=1)
