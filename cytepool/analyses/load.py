"""`load`: a result that `result.save` wrote."""

from typing import Any, Unpack

from cytepool import progress, stats
from cytepool.analyses.pipeline import Plan, fit_models, moderate
from cytepool.files.readers import reading
from cytepool.files.saving import AnyPath
from cytepool.options import ThreadOptions, takes_options
from cytepool.results import (
    CellCountFrame,
    CellProportions,
    ComparedFits,
    DifferentialExpression,
    FormulaComparison,
    ModelFrame,
    ModeratedFit,
    PartitionFit,
    SampleInspection,
    SampleOrdination,
    VariancePartition,
    WeightedExpression,
)
from cytepool.results.storage import read_record
from cytepool.results.stored_records import (
    Record,
    restored_coverage,
    restored_design,
    restored_dropped,
    restored_part,
)
from cytepool.study.designs import block_codes

_RESULTS = {
    CellCountFrame: CellProportions,
    ComparedFits: FormulaComparison,
    SampleOrdination: SampleInspection,
    ModelFrame: WeightedExpression,
    ModeratedFit: DifferentialExpression,
    PartitionFit: VariancePartition,
}

_BEFORE_THE_OPTIONS = {
    "sandwich": False,
    "fixed_clusters": False,
    "low_count_moderation": False,
    "test_unreliable": True,
}
"""What made the tests of a result that was saved without these options."""


@takes_options
def load(path: AnyPath, **options: Unpack[ThreadOptions]) -> Any:
    """The result that `result.save` wrote, of the same class. It gives the same tables, tests and plots.

    The file holds each gene's fitted variances, so they are not estimated again. A file in the format
    of a later release is refused, and so is one whose values another tool has sorted or changed.

    Args:
        path: The .h5ad file.

    Returns:
        The result, of whichever analysis made it.

    >>> import tempfile
    >>> from cytepool import dream_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dream_voom(study.counts, study.formula, samples=study.samples).save(f"{folder}/result.h5ad")
    ...     len(load(f"{folder}/result.h5ad").top_table("grouptreated"))
    100
    """
    with reading(path) as source, progress.bars():
        record = read_record(source)
        parts = [
            _fitted(restored_part(each, record["all_samples"], options), each) for each in record["parts"]
        ]
        return _RESULTS[type(parts[0])](
            record["analysis"],
            record["options"],
            {part.data.cell_type: part for part in parts},
            restored_dropped(record["left_out"]),
            record["versions"],
            _loaded_from=source.absolute(),
        )


def _fitted(part: ModelFrame, record: Record) -> ModelFrame:
    """The part with its fit, which follows from the data and any stored variances."""
    data = part.data
    options: Any = dict(part.options)
    arguments, n_threads, fit = (data.values, part.design, data.weights), options["n_threads"], None
    if "cell_counts" in record:
        return CellCountFrame(data, part.formula, part.design, options, record["cell_counts"])
    if found := record.get("comparison"):
        return ComparedFits(
            data, part.formula, part.design, options, restored_design(found["alternative"]), found["table"]
        )
    if found := record.get("inspection"):
        components = stats.principal_components(data.values)
        return SampleOrdination(data, part.formula, part.design, options, components, found["detected"])
    if variances := record.get("variances"):
        fit = stats.mixed_model_at(*arguments, **variances, n_threads=n_threads)
    if fractions := record.get("partition"):
        partition = stats.VarianceFractions(
            **fractions, fit=fit or stats.fit_linear_model(*arguments, n_threads=n_threads)
        )
        return PartitionFit(data, part.formula, part.design, options, partition.fit, partition)
    if not (tests := record.get("tests")):
        return part
    options = _BEFORE_THE_OPTIONS | options
    block, coverage = block_codes(data, part.formula, options), restored_coverage(tests["coverage"])
    plan = Plan(
        part.formula,
        part.design,
        coverage,
        tests["contrasts"],
        options,
        block,
        tests["ddf"],
        tests["min_residual_df"],
    )
    correlation = tests["correlation"]
    return moderate(
        data, plan, fit_models(data, plan, correlation, fit), correlation, tests["sample_weights"]
    )
