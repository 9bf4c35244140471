"""Plots of the features' residual variances."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cytepool import stats
from cytepool.errors import InputError
from cytepool.plots import canvas
from cytepool.plots.lookups import require_cell_types
from cytepool.results import DifferentialExpression, VariancePartition, WeightedExpression
from cytepool.results.display import unit_of


def voom_trend(
    result: WeightedExpression | DifferentialExpression | VariancePartition, *, ax: Axes | None = None
) -> Axes:
    """The mean-variance trend behind the weights, as `voom(plot = TRUE)` draws it.

    Args:
        result: From `voom` or any analysis of counts, for a bulk study or one cell type.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> voom_trend(voom(study.counts, "~ group", samples=study.samples)).get_title()
    'Mean-variance trend'
    """
    canvas.require_type(result, "result", WeightedExpression, DifferentialExpression, VariancePartition)
    data = result.part.data
    if data.weighting is None:
        raise InputError(
            "This result has no voom trend: it was not made from counts. Plot the result of voom, dream_voom "
            "or limma_voom"
        )
    trend, ax = data.weighting.result.trend, canvas.axes(ax)
    canvas.points(ax, trend.mean_log_count[trend.used], trend.sqrt_sd[trend.used], "#777777")
    curve = ax.plot(trend.curve_x, trend.curve_y, color=canvas.RED, linewidth=2)
    canvas.legend(ax, curve, [f"span {data.weighting.result.span:.2f}"], loc="upper right")
    return canvas.finish(
        ax, "mean log2(count + 0.5)", "√ residual SD", data.cell_type or "Mean-variance trend"
    )


def voom_trend_by_cell_type(
    result: WeightedExpression | DifferentialExpression | VariancePartition, *, ax: Any = None
) -> list[Axes]:
    """`voom_trend` for each cell type: dreamlet's `plotVoom`.

    Args:
        result: From `voom`, `dreamlet` or another analysis of a cube.
        ax: A sequence or grid of axes, with at least one for each cell type. By default, a new figure's.

    Returns:
        The matplotlib axes of each cell type.

    >>> from cytepool import dreamlet, pseudobulk
    >>> from cytepool.cube.simulation import simulate_cells
    >>> result = dreamlet(pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type"), "~ group")
    >>> [ax.get_title() for ax in voom_trend_by_cell_type(result)]
    ['type1', 'type2', 'type3']
    """
    canvas.require_type(result, "result", WeightedExpression, DifferentialExpression, VariancePartition)
    require_cell_types(result)
    pairs = zip(result.cell_types, canvas.panels(ax, len(result.parts)), strict=True)
    return [voom_trend(result[name], ax=panel) for name, panel in pairs]


def variance_shrinkage(
    result: DifferentialExpression, coef: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The standard deviations before and after moderation, with the prior: limma's `plotSA`.

    Moderation moves each gene's value towards the prior, which is what the other genes suggest. If each
    contrast is moderated on its own, the plot shows `coef`, or else the first default test. Genes that a
    robust prior treats as outliers, and so moves less, are marked.

    Args:
        result: The tests of a bulk study, or of one cell type.
        coef: The coefficient, contrast or expression, as for `top_table`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The matplotlib axes that it drew on.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> variance_shrinkage(limma_voom(study.counts, "~ group", samples=study.samples)).get_title()
    'Variance shrinkage'
    """
    canvas.require_type(result, "result", DifferentialExpression)
    part, ax = result.part, canvas.axes(ax)
    prior, x, moderated = part.prior, part.fit.mean_values, "residual SD"
    if not isinstance(prior, stats.VariancePrior):
        coef = coef or result.default_tests[0]
        (tests,) = result.tests_of(coef).values()
        prior, moderated = (
            stats.moderated_t_tests(tests, prior).prior,
            f"SD of {canvas.short_name(result.describe(coef).title)}",
        )
    outlier = prior.prior_df < 0.5 * prior.typical_df
    layers = [
        ("observed", canvas.GREY, prior.variance, np.ones(len(x), dtype=bool)),
        ("moderated", canvas.BLUE, prior.posterior_variance, ~outlier),
        ("outlier, shrunk less", canvas.DARK, prior.posterior_variance, outlier),
    ]
    layers = [layer for layer in layers if layer[3].any()]
    for _, color, variance, rows in layers:
        canvas.points(ax, x[rows], variance[rows] ** 0.25, color)
    order = np.argsort(x)[~np.isnan(prior.variance[np.argsort(x)])]
    curve = ax.plot(x[order], np.broadcast_to(prior.prior_variance, x.shape)[order] ** 0.25, color=canvas.RED)
    handles = [canvas.key(layer[1]) for layer in layers]
    ends = (f"{end(prior.typical_df):.3g}" for end in (np.nanmin, np.nanmax))
    names = [*(layer[0] for layer in layers), f"prior, {' to '.join(dict.fromkeys(ends))} df"]
    canvas.legend(ax, [*handles, *curve], names, loc="upper right")
    mean = f"mean {unit_of(part.data)}"
    return canvas.finish(ax, mean, f"√ {moderated}", part.data.cell_type or "Variance shrinkage")
