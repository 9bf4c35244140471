"""The tests of expression. Each is `run_pipeline`, with some steps left out or set otherwise."""

from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.pipeline import run_pipeline
from cytepool.errors import DesignError
from cytepool.formula import Formula, parse_formula
from cytepool.options import (
    DreamletOptions,
    DreamOptions,
    DreamVoomOptions,
    LimmaOptions,
    LimmaVoomOptions,
    among,
    resolve,
    takes_options,
)
from cytepool.results import DifferentialExpression, ModeratedFit, WeightedExpression
from cytepool.results.storage import saved_record
from cytepool.study import Dataset
from cytepool.study.libraries import dreamlet_libraries

if TYPE_CHECKING:
    from cytepool.cube import Cube

_FROM_COUNTS = partial(run_pipeline, from_counts=True)
_FROM_LOG_VALUES = partial(run_pipeline, from_counts=False)


@takes_options
def dream_voom(
    data: Any, formula: str | Formula, **options: Unpack[DreamVoomOptions]
) -> DifferentialExpression:
    """From counts to tests: `voom` and then `dream`.

    Args:
        data: Raw counts: a DataFrame either way round, an AnnData, what `files.read_data` returns, a `Cube`,
            or a `DGEList` of `cytepool.compat`. Give the sample table as `samples`, unless the data hold it.
        formula: Columns of the sample table in R's notation, such as "~ group + age + (1|donor)". Plain terms
            are estimated and can be tested. `(1|donor)` says that a donor's samples belong together.

    Returns:
        The fitted models. Print the result for a summary, and call its `top_table` for the tests.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("paired", n_features=200)
    >>> result = dream_voom(study.counts, "~ group + (1|donor)", samples=study.samples)
    >>> list(result.top_table("grouptreated"))[:7]
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B', 'z.std']
    """
    return for_each_study(DifferentialExpression, "dream_voom", _FROM_COUNTS, data, formula, options)


@takes_options
def dream(data: Any, formula: str | Formula, **options: Unpack[DreamOptions]) -> DifferentialExpression:
    """A mixed model of each gene's log expression, with moderated tests (Hoffman and Roussos 2021).

    This is R's `dream` and then `eBayes`, which steadies each gene's variance with those of the other genes.
    Without random terms it is `limma`. A missing value is left out of its gene's fit.

    Args:
        data: Log expression, in any form that `voom` takes, or the result of `voom`. A cube holds
            counts, so it first goes through `voom`.
        formula: Columns of the sample table in R's notation, such as "~ group + age + (1|donor)". Plain terms
            are estimated and can be tested. `(1|donor)` says that a donor's samples belong together.

    Returns:
        The fitted models. Print the result for a summary, and call its `top_table` for the tests.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, study.formula, samples=study.samples)
    >>> dream(weighted, study.formula).top_table("grouptreated").df_method.iloc[0]
    'kenward-roger-weighted'
    """
    options = _with_blocks_of_voom(data, formula, options)
    return for_each_study(DifferentialExpression, "dream", _FROM_LOG_VALUES, data, formula, options)


@takes_options
def dreamlet(
    data: "Cube", formula: str | Formula, **options: Unpack[DreamletOptions]
) -> DifferentialExpression:
    """Test every cell type of a cube, as R's `processAssays` and `dreamlet` do (Hoffman et al. 2026).

    Unlike in `dream_voom`, library sizes count all genes, also those that the filter drops,
    and a fit with less than one residual degree of freedom is never tested. Two of the defaults correct
    faults of R's. R normalises before it filters, which shifts every log fold change if one group has fewer
    cells; `centering` prevents that. And R's filter treats all samples as one group, so it loses genes that
    only one group expresses; `design_filter` keeps them. `weights="n_cells"` weights samples by their numbers
    of cells.

    Args:
        data: The counts of each sample and cell type, from `pseudobulk`.
        formula: Columns of the sample table in R's notation, such as "~ group + age + (1|donor)". Plain terms
            are estimated and can be tested. `(1|donor)` says that a donor's samples belong together.

    Returns:
        The fitted models of all cell types. `top_table` gives their tests, and `result[name]` one of them.

    >>> from cytepool import pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> cube = pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
    >>> table = dreamlet(cube, "~ group + (1|donor)").top_table("grouptreated")
    >>> sorted(set(table["cell_type"]))
    ['type1', 'type2', 'type3']
    """
    from cytepool.cube.cubes import require_cube

    require_cube(data, "dreamlet")
    return for_each_study(DifferentialExpression, "dreamlet", _dreamlet_steps, data, formula, options)


@takes_options
def limma_voom(
    data: Any, formula: str | Formula, **options: Unpack[LimmaVoomOptions]
) -> DifferentialExpression:
    """From counts to tests: `voom` and then `limma`.

    Args:
        data: Raw counts: a DataFrame either way round, an AnnData, what `files.read_data` returns, a `Cube`,
            or a `DGEList` of `cytepool.compat`. Give the sample table as `samples`, unless the data hold it.
        formula: Columns of the sample table in R's notation, such as "~ group + age", with no random term.

    Returns:
        The fitted models. Print the result for a summary, and call its `top_table` for the tests.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> result = limma_voom(study.counts, "~ group", samples=study.samples, block="donor")
    >>> 0 < result.part.correlation < 1
    True
    """
    formula = _fixed_formula(formula, "limma_voom", "dream_voom")
    return for_each_study(DifferentialExpression, "limma_voom", _FROM_COUNTS, data, formula, options)


@takes_options
def limma(data: Any, formula: str | Formula, **options: Unpack[LimmaOptions]) -> DifferentialExpression:
    """A linear model of each gene's log expression: `lmFit`, `contrasts.fit` and `eBayes` (Smyth 2004).

    It takes no random terms. For repeated measures, `block` names the donors' column. By default it is fitted
    as a random intercept, as `(1|donor)` is in `dream`. With `like_r` or `random_block=False`, all genes
    share one correlation, from `duplicateCorrelation`.

    Args:
        data: Log expression, in any form that `dream` takes.
        formula: Columns of the sample table in R's notation, such as "~ group + age", with no random term.

    Returns:
        The fitted models. Print the result for a summary, and call its `top_table` for the tests.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, "~ 0 + group", samples=study.samples)
    >>> result = limma(weighted, "~ 0 + group", contrasts={"effect": "grouptreated - groupcontrol"})
    >>> len(result.top_table("effect"))
    200
    """
    formula = _fixed_formula(formula, "limma", "dream")
    options = _with_blocks_of_voom(data, formula, options)
    return for_each_study(DifferentialExpression, "limma", _FROM_LOG_VALUES, data, formula, options)


def _with_blocks_of_voom(data: Any, formula: str | Formula, options: Any) -> Any:
    """The blocks of voom's result, saved or not, carry over to a model without random terms."""
    voom = data.options if isinstance(data, WeightedExpression) else {}
    if (saved := saved_record(data)) and saved["analysis"] == "voom":
        voom = saved["options"]
    if voom.get("block") and options["block"] is None and not parse_formula(formula).has_random_terms:
        correlation = voom["correlation"] if options["correlation"] is None else options["correlation"]
        options = options | {"block": voom["block"], "correlation": correlation}
    return options


def _dreamlet_steps(data: Dataset, formula: Formula, options: DreamletOptions) -> ModeratedFit:
    rest = resolve(DreamVoomOptions, among(DreamVoomOptions, options) | {"filter_features": False})
    data = dreamlet_libraries(data, formula, options)
    return run_pipeline(data, formula, rest, from_counts=True, min_residual_df=1)


def _fixed_formula(formula: str | Formula, function: str, alternative: str) -> Formula:
    """The formula, unless it has random terms, which `alternative` takes and `function` does not."""
    formula = parse_formula(formula)
    if formula.has_random_terms:
        raise DesignError(
            f"{function} fits no random terms, but the formula has {formula.random[0]}. Use {alternative}, "
            f"or the formula '{formula.fixed_only()}' with the column {formula.random[0].group} as block"
        )
    return formula
