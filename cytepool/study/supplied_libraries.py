"""The library sizes, normalisation factors and offsets that come with counts, or that users give.

A count is divided by its library's size, times its factor, times the exponential of its own offset.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import InputError, listing
from cytepool.study.dataset import Dataset
from cytepool.study.scales import OVERRIDE, require_counts
from cytepool.study.supplied_weights import matched, require_positive

_COLUMNS = {"library_sizes": "lib.size", "norm_factors": "norm.factors"}
"""edgeR's columns of a sample table."""

_LARGEST_OFFSET = 40
"""No library has e to this power of reads."""


def with_libraries(data: Dataset, options: Mapping[str, Any]) -> Dataset:
    """The counts with what the options say of their libraries, or else the data, or else the sample table."""
    given = {
        name: options[name] for name in (*_COLUMNS, "offsets", "lengths") if options.get(name) is not None
    }
    if data.is_log:
        return data
    if data.cell_type is not None:
        data = _for_cell_type(data, given)
    elif data.library_sizes is None and data.norm_factors is None and "offsets" not in given:
        data = _from_columns(data, [name for name in _COLUMNS if name not in given])
    if not given and data.library_sizes is None and data.norm_factors is None:
        return data
    require_counts(data, check_scale=False)
    totals, method = data.values.sum(axis=1, dtype=np.float64), options["normalization"].upper()
    if chosen := given.keys() & {"norm_factors", "offsets"}:
        if method not in ("TMM", "NONE"):
            raise InputError(
                f"{listing(chosen)} takes the place of the method of normalization, so the two cannot be "
                "combined. Give only one"
            )
    elif method != "TMM":
        data = replace(data, norm_factors=None)
    if data.library_sizes is not None:  # Mere totals are counted again after the filter.
        data = replace(data, keeps_library_sizes=not np.allclose(data.library_sizes, totals, atol=1))
    for name in filter(given.__contains__, _COLUMNS):
        data = _with_numbers(data, name, given[name])
    if "library_sizes" in given:
        data = replace(data, keeps_library_sizes=True)
    if "lengths" in given:
        data = with_lengths(data, given["lengths"])
    if "offsets" in given:
        if len(given) > 1:
            raise InputError(
                f"offsets are the whole normalisation, so leave out {listing(given.keys() - {'offsets'})}"
            )
        data = with_offsets(data, given["offsets"])
    if options.get("check_scale", True):
        _require_scales(data, totals)
    return data


def with_lengths(data: Dataset, lengths: Any) -> Dataset:
    """The counts with offsets for their genes' lengths, each over its geometric mean, as in tximport."""
    array, _ = matched(data, lengths, "lengths")
    if array.ndim == 1:
        raise InputError("lengths must have one value for each gene in each sample, as tximport's do")
    is_known = (array > 0) & (array < np.inf)
    require_positive(array, data, "lengths", data.values == 0)  # A gene without reads may have no length.
    logs = np.log(array, out=np.zeros(array.shape), where=is_known)
    logs -= is_known * logs.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
    return replace(data.with_note("Each gene is corrected for its length in each sample"), offsets=logs)


def with_offsets(data: Dataset, offsets: Any) -> Dataset:
    """The counts with edgeR's offsets. A sample's mean offset becomes its normalisation factor."""
    array, _ = matched(data, offsets, "offsets")
    if not (np.abs(array) < _LARGEST_OFFSET).all():
        raise InputError(
            "offsets must be natural logarithms of library sizes, with none missing. Give the lengths of "
            "genes as lengths="
        )
    means = array.reshape(len(array), -1).mean(axis=1)
    sizes = np.maximum(data.values.sum(axis=1, dtype=np.float64), 1)
    return replace(
        data.with_note("Offsets take the place of the library sizes"),
        library_sizes=sizes,
        norm_factors=np.exp(means) / sizes,
        offsets=None if array.ndim == 1 else np.ascontiguousarray(array - means[:, None]),
    )


def _with_numbers(data: Dataset, name: str, given: Any) -> Dataset:
    array, source = matched(data, given, name)
    if array.ndim == 2:
        raise InputError(
            f"{name} must have one value for each sample. If you have one for each gene in each sample, give "
            "their natural logarithms as an offset table, with offsets="
        )
    require_positive(array, data, name)
    kind = "Library sizes" if name == "library_sizes" else "Normalisation factors"
    numbers: Any = {name: array}
    return replace(data.with_note(f"{kind} are taken from {source}"), **numbers)


def _from_columns(data: Dataset, names: list[str]) -> Dataset:
    """Factors that are all 1 have yet to be calculated. In voom's `targets`, the sizes include them."""
    for name in names:
        if (column := _COLUMNS[name]) in data.samples and not data.samples[column].eq(1).all():
            data = _with_numbers(data, name, column)
    if data.library_sizes is None or data.norm_factors is None:
        return data
    plain, totals = data.library_sizes / data.norm_factors, data.values.sum(axis=1, dtype=np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        include_factors = np.std(totals / plain) < np.std(totals / data.library_sizes) / 3
    return replace(data, library_sizes=plain) if include_factors else data


def _for_cell_type(data: Dataset, given: Mapping[str, Any]) -> Dataset:
    """Each profile of a cube is a library of its own, so nothing that is given by sample can describe it."""
    if by_sample := [
        name for name, value in given.items() if name not in _COLUMNS or not isinstance(value, str)
    ]:
        raise InputError(
            f"A cube has a library for each sample and cell type, so it cannot take these {by_sample[0]}. It "
            "takes library_sizes and norm_factors as the names of columns of cube.profiles"
        )
    unused = [column for name, column in _COLUMNS.items() if column in data.samples and name not in given]
    note = f"{listing(unused)} is not used. For a cube, name it as library_sizes= or norm_factors="
    return data.with_note(note) if unused else data


def _require_scales(data: Dataset, totals: Floats) -> None:
    """Refuse numbers that have another meaning than edgeR's, and would correct for depth twice or never."""
    sizes = totals if data.library_sizes is None else data.library_sizes
    factors = np.ones(len(sizes)) if data.norm_factors is None else data.norm_factors
    if not (sizes > 0).all():
        return
    if np.median(sizes * factors) < np.median(totals) / 10:
        raise InputError(
            "The library sizes or offsets that were given stand for far fewer reads than the samples have. "
            "Library sizes are numbers of reads, and offsets their natural logarithms. Give what only "
            "corrects each gene, such as its length, as lengths=, without a logarithm. "
            f"If they are right, {OVERRIDE}"
        )
    depths, logs = np.log(sizes), np.log(factors)
    if len(sizes) >= 6 and np.std(logs - depths) < np.std(logs) / 2 and np.std(depths) > 0.1:
        raise InputError(
            "The normalisation factors rise with the library sizes, as DESeq2's size factors do, so "
            "sequencing depth would be corrected twice. Multiply size factors by the mean total count, and "
            f'give that as library_sizes, with normalization="none". If they are right, {OVERRIDE}'
        )
