"""`inspect_samples`: a look at the samples before any model."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.each_study import for_each_study
from cytepool.errors import InputError
from cytepool.files import Expression, split_table
from cytepool.formula import Design, Formula
from cytepool.options import InspectionOptions, takes_options
from cytepool.results import Result, SampleInspection, SampleOrdination
from cytepool.study import Dataset
from cytepool.study.scales import are_counts, checked_log_values, require_counts

_EXPRESSED_SHARE = 0.25


@takes_options
def inspect_samples(data: Any, **options: Unpack[InspectionOptions]) -> SampleInspection:
    """Library sizes, principal components, outliers, and the columns that explain each component.

    Counts are turned into log2 counts per million, for the genes that are expressed in at least a quarter of
    the samples. Nothing is adjusted for, so the first components often show the treatment. Print the result
    to see what stands out, and draw it with `plots.sample_map` or `report`.

    Args:
        data: Counts or log expression in any form that `voom` takes, a `Cube`, or the result of an analysis,
            whose own values are then used.

    Returns:
        A result with the tables `libraries`, `components`, `outliers` and `associations`.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> study.counts.iloc[:, 3] //= 50
    >>> libraries = inspect_samples(study.counts, samples=study.samples).libraries
    >>> libraries["small_library"].to_numpy().nonzero()
    (array([3]),)
    """
    if isinstance(data, Result):
        unused = [name for name in ("samples", "layer", "client") if options[name] is not None]
        if unused := unused + ["normalization"] * (options["normalization"] != "TMM"):
            raise InputError(
                f"A result brings its own values and sample table: leave out {' and '.join(unused)}"
            )
        return SampleInspection.of(data)
    if options["samples"] is None and isinstance(data, pd.DataFrame | Expression):
        data = split_table(data) if isinstance(data, pd.DataFrame) else data
        if data.samples is None:
            options["samples"] = pd.DataFrame(index=data.values.columns)
    return for_each_study(SampleInspection, "inspect_samples", _steps, data, "~ 1", options)


def _steps(data: Dataset, formula: Formula, options: InspectionOptions) -> SampleOrdination:
    detected, data = None, data.without_empty_samples()
    if data.is_pseudobulk_counts or (not data.is_log and are_counts(data.values)):
        require_counts(data, check_scale=options["check_scale"])
        data = data.keep_samples(data.values.max(axis=1) > 0, "no counts")
        detected, data = np.count_nonzero(data.values, axis=1), _log_cpm(data, options)
    else:
        data = checked_log_values(data, check_scale=options["check_scale"])
    design = Design.from_formula(formula, data.samples)
    return SampleOrdination(data, formula, design, options, stats.principal_components(data.values), detected)


def _log_cpm(data: Dataset, options: InspectionOptions) -> Dataset:
    """The library sizes count every feature, so that a nearly empty library still has one."""
    data, n_threads = replace(data, values=np.ascontiguousarray(data.values)), options["n_threads"]
    sizes = data.values.sum(axis=1, dtype=np.float64) if data.library_sizes is None else data.library_sizes
    keep = stats.filter_by_expression(
        data.values, library_sizes=sizes, large_n=0, min_prop=_EXPRESSED_SHARE, n_threads=n_threads
    )
    if keep.sum() >= 2:
        data = data.keep_features(keep, "too few counts in three quarters of the samples")
    factors = data.norm_factors
    if factors is None or options["normalization"] != "TMM":
        factors = stats.normalization_factors(
            data.values, options["normalization"], library_sizes=sizes, n_threads=n_threads
        )
    values = stats.log_cpm(data.values, library_sizes=sizes, norm_factors=factors, n_threads=n_threads)
    return replace(data, values=values, library_sizes=sizes, norm_factors=factors, is_log=True)
