"""The format of a saved result: which labels, arrays and estimates stand for a part.

The format holds the values, the model matrices and each feature's variances, and nothing of how they were
found. Its names are listed here and not taken from the classes, so that a class can change and the format
stay. A change of the format needs a new number in storage.py, and a migration from this one.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from cytepool import stats
from cytepool.formula import Design, RandomTerm, Variable, parse_formula
from cytepool.results.model_choice import ComparedFits, PartitionFit
from cytepool.results.model_frames import ModelFit, ModelFrame
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.results.sample_inspection import SampleOrdination
from cytepool.results.weighted_expression import CellCountFrame
from cytepool.study import Dataset, Dropped
from cytepool.study.coverage import Coverage
from cytepool.study.dataset import Weighting

Record = dict[str, Any]

COPIED: dict[type, tuple[str, ...]] = {
    Dataset: (
        *("values", "features", "annotation", "samples", "library_sizes", "norm_factors", "weights"),
        *("detected", "digests", "is_log", "are_cell_ratios", "samples_in_rows", "in_table_order"),
        *("cell_type", "notes", "shifts"),
    ),
    Dropped: ("kind", "names", "rule", "cell_type", "symbols"),
    Weighting: ("options", "normalization", "correlation", "has_offsets"),
    stats.VoomResult: (
        "library_sizes",
        "span",
        "sample_weights",
        "depth_shift",
        "n_corrected",
        "left_out",
        "n_shrunk",
    ),
    stats.MeanVarianceTrend: ("mean_log_count", "sqrt_sd", "used", "curve_x", "curve_y"),
    Design: ("matrix", "coefficient_names", "sample_names", "term_names", "column_terms"),
    RandomTerm: ("group", "levels", "codes", "matrix", "column_names", "name"),
    Variable: ("name", "columns", "kind", "levels", "reference", "hint"),
    Coverage: ("kept", "aliases", "causes", "scales"),
    stats.MixedModelEstimates: ("method", "random_covariances", "residual_variance", "status"),
    ModeratedFit: ("contrasts", "min_residual_df", "correlation", "sample_weights"),
    stats.VarianceFractions: ("names", "variances", "fractions", "status"),
}
"""The attributes that are stored as they are."""


def _copied(source: object, kind: type | None = None, **others: Any) -> Record:
    return {name: getattr(source, name) for name in COPIED[kind or type(source)]} | others


def stored_dropped(dropped: Iterable[Dropped]) -> list[Record]:
    """What was left out."""
    return [_copied(each) for each in dropped]


def part_record(part: ModelFrame) -> Record:
    """Everything that a part is rebuilt from, but for the sample rows that a cube's parts share."""
    data = part.data
    record: Record = {
        "formula": str(part.formula),
        "options": part.options,
        "design": _design_record(part.design),
        "data": _copied(data, dropped=stored_dropped(data.dropped)),
    }
    if (voom := data.weighting) is not None:
        result = _copied(voom.result, trend=_copied(voom.result.trend))
        record["voom"] = _copied(voom, design=_design_record(voom.design), result=result)
    if isinstance(part, ModelFit) and isinstance(part.fit, stats.MixedModelEstimates):
        record["variances"] = _copied(part.fit, stats.MixedModelEstimates)
    if isinstance(part, CellCountFrame):
        record["cell_counts"] = part.counts
    if isinstance(part, ComparedFits):
        record["comparison"] = {"alternative": _design_record(part.alternative), "table": part.table}
    if isinstance(part, SampleOrdination):
        record["inspection"] = {"detected": part.detected}
    if isinstance(part, PartitionFit):
        record["partition"] = _copied(part.partition)
    if isinstance(part, ModeratedFit):
        fell_back = isinstance(part.first_tests, stats.FixedEffectTests) and (
            (part.first_tests.ddf[part.fit.has_fit] == "satterthwaite").all()
        )
        record["tests"] = _copied(
            part,
            coverage=_copied(part.coverage, whole=_design_record(part.coverage.whole)),
            ddf="satterthwaite" if fell_back else part.options.get("ddf"),
        )
    return record


def _design_record(design: Design) -> Record:
    return _copied(
        design,
        formula=str(design.formula),
        random_terms=[_copied(term) for term in design.random_terms],
        variables=[_copied(variable) for variable in design.variables],
    )


def restored_dropped(records: Iterable[Record]) -> tuple[Dropped, ...]:
    """The inverse of `stored_dropped`."""
    return tuple(Dropped(**record) for record in records)


def restored_part(record: Record, all_samples: pd.DataFrame | None, options: Mapping[str, Any]) -> ModelFrame:
    """The part without its fit, and with `options` in place of its own."""
    data, weighting = record["data"], None
    if voom := record.get("voom"):
        trend = stats.MeanVarianceTrend(**voom["result"]["trend"])
        result = stats.VoomResult(data["values"], data["weights"], **voom["result"] | {"trend": trend})
        weighting = Weighting(**voom | {"design": restored_design(voom["design"]), "result": result})
    rest = {"dropped": restored_dropped(data["dropped"]), "weighting": weighting, "all_samples": all_samples}
    return ModelFrame(
        Dataset(**data | rest),
        parse_formula(record["formula"]),
        restored_design(record["design"]),
        {**record["options"], **options},
    )


def restored_coverage(record: Record) -> Coverage:
    """Which contrasts the part can test."""
    rest: Record = {"whole": restored_design(record["whole"])}
    return Coverage(**record | rest)


def restored_design(record: Record) -> Design:
    """A design without the sample table that it was made from."""
    rest: Record = {
        "formula": parse_formula(record["formula"]),
        "random_terms": tuple(RandomTerm(**term) for term in record["random_terms"]),
        "variables": tuple(Variable(**variable) for variable in record["variables"]),
    }
    return Design(**record | rest)
