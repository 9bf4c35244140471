"""Plots of a model of one response: its residuals and its random effects."""

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from cytepool import stats
from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.plots import canvas
from cytepool.results import LinearMixedModel
from cytepool.results.response_summary import scaled_residuals

_MOST_NAMES = 60


def residuals(model: LinearMixedModel, *, ax: Axes | None = None) -> Axes:
    """The residuals against the fitted values: R's `plot(m)`.

    They should form a level band around zero. A funnel suggests taking the logarithm of the response.

    Args:
        model: From `lmer`. Each residual is divided by the standard deviation of its error.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    >>> from cytepool import lmer, simulate
    >>> residuals(lmer("il6 ~ time + (1|donor)", simulate.simulate_measurements())).get_xlabel()
    'fitted value'
    """
    canvas.require_type(model, "model", LinearMixedModel)
    ax = canvas.axes(ax)
    canvas.points(ax, model.fitted_values.to_numpy(), scaled_residuals(model.part), canvas.BLUE)
    ax.axhline(0, color=canvas.DARK, linewidth=0.7)
    return canvas.finish(ax, "fitted value", "scaled residual", model.residuals.name)


def residual_quantiles(model: LinearMixedModel, *, ax: Axes | None = None) -> Axes:
    """The sorted residuals against those of a normal distribution: R's `qqnorm` and `qqline`.

    They should follow the line through their quartiles. Points far from it at the ends are outliers.

    Args:
        model: From `lmer`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    >>> from cytepool import lmer, simulate
    >>> residual_quantiles(lmer("il6 ~ time + (1|donor)", simulate.simulate_measurements())).get_xlabel()
    'normal quantile'
    """
    canvas.require_type(model, "model", LinearMixedModel)
    ax, values = canvas.axes(ax), np.sort(scaled_residuals(model.part))
    canvas.points(ax, special.ndtri((np.arange(len(values)) + 0.5) / len(values)), values, canvas.BLUE)
    quartiles = zip(special.ndtri([0.25, 0.75]), np.quantile(values, [0.25, 0.75]), strict=True)
    ax.axline(*quartiles, color=canvas.DARK, linewidth=0.7)
    return canvas.finish(ax, "normal quantile", "scaled residual", model.residuals.name)


def random_effects(
    model: LinearMixedModel,
    group: str | None = None,
    term: str | None = None,
    *,
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each group's predicted effect with its interval, in order of size: R's `dotplot(ranef(m))`.

    Args:
        model: From `lmer`.
        group: The grouping factor. By default, the one with the most levels.
        term: Its effect, such as "(Intercept)" or a slope's name. By default, the first.
        confidence: The confidence level of the intervals, which take the coefficients and the variances as
            known.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes. Up to 60 levels are named.

    >>> from cytepool import lmer, simulate
    >>> random_effects(lmer("il6 ~ time + (1|donor)", simulate.simulate_measurements())).get_ylabel()
    'donor'
    """
    canvas.require_type(model, "model", LinearMixedModel)
    table = model.random_effects
    for column, wanted, kind in (("grpvar", group, "grouping factor"), ("term", term, "such random effect")):
        known = table[column].unique().tolist()
        if wanted is not None and wanted not in known:
            raise InputError(
                f"The model has no {kind} {quoted(wanted)}.{suggestion(wanted, known)} "
                f"Choose from {listing(known)}"
            )
        table = table[table[column] == (known[0] if wanted is None else wanted)]
    table, places = table.sort_values("condval", kind="stable"), np.arange(len(table), dtype=float)
    is_named = len(table) <= _MOST_NAMES
    ax = canvas.axes(ax, (0, 1.2 + 0.17 * len(table) * is_named))
    limits = stats.confidence_limits(table["condval"], table["condsd"], np.inf, confidence)
    ax.hlines(places, *limits, color=canvas.GREY, rasterized=not is_named)
    canvas.points(ax, table["condval"].to_numpy(), places, canvas.BLUE)
    ax.axvline(0, color=canvas.DARK, linewidth=0.7)
    if is_named:
        canvas.name_ticks(ax.yaxis, table["grp"])
    group, term = (canvas.short_name(table[column].iloc[0]) for column in ("grpvar", "term"))
    caption = f"effect on {term}, with its {100 * confidence:g}% interval"
    return canvas.finish(ax, caption, group if is_named else f"{group}, by rank", model.residuals.name)
