"""The figures that a command writes beside its table."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytepool.files import write_files
from cytepool.plots import canvas, samples
from cytepool.plots.fractions import variance_violins, violins_by_cell_type
from cytepool.plots.matrices import contrast_weights
from cytepool.plots.significance import mean_difference, p_value_histogram, volcano, volcano_by_cell_type
from cytepool.plots.variances import variance_shrinkage, voom_trend
from cytepool.results import DifferentialExpression, SampleInspection, VariancePartition
from cytepool.results.calls import LEVEL, Coef
from cytepool.results.chosen_tests import names_to_test
from cytepool.results.result import Result
from cytepool.storage.marks import SIGNATURE

_MOST_TESTS, _MANY_PANELS = 6, 9

Drawing = tuple[str, Figure]
Drawings = dict[str, Callable[[], Figure]]
"""By name, the functions that draw some figures."""


def _figure(plot: Callable[..., object], count: int) -> tuple[Figure, list[Axes]]:
    """Fitting the margins to the text takes time, so it is only for plots whose ticks are names."""
    figure = Figure(layout="constrained" if plot in (variance_violins, violins_by_cell_type) else None)
    return figure, canvas.add_panels(figure, count)


def _panel_each(plot: Callable[..., object], arguments: Sequence[tuple[Any, ...]], **options: Any) -> Figure:
    figure, panels = _figure(plot, len(arguments))
    for panel, each in zip(panels, arguments, strict=True):
        plot(*each, ax=panel, **options)
    return figure


def _panel_per_cell_type(plot: Callable[..., list[Axes]], result: Result[Any], **options: Any) -> Figure:
    figure, panels = _figure(plot, len(result.parts))
    for unused in panels[len(plot(result, ax=panels, **options)) :]:
        unused.remove()
    return figure


def _own_size(plot: Callable[..., Axes], *arguments: Any, **options: Any) -> Figure:
    """A plot that chooses the size of its figure."""
    figure = Figure(layout="constrained")
    plot(*arguments, ax=figure, **options)
    return figure


def _each_part(result: Result[Any]) -> list[tuple[Any, ...]]:
    return [(result[name],) for name in result.cell_types] or [(result,)]


def _shrinkage(result: DifferentialExpression, coef: Coef) -> Figure:
    name = coef if isinstance(coef, str) else coef[0]
    able = [(result if key is None else result[key], name) for key in result.tests_of(name)]
    return _panel_each(variance_shrinkage, able)


def _test_drawings(
    result: DifferentialExpression,
    coefs: Sequence[Coef],
    level: float = LEVEL,
    lfc: float | None = None,
    **options: Any,
) -> Drawings:
    tests = [(result, coef) for coef in (coefs or names_to_test(result, None))[:_MOST_TESTS]]
    singles = [test for test in tests if isinstance(test[1], str)]
    found: Drawings = {"p-values": partial(_panel_each, p_value_histogram, tests, **options)}
    options |= {"level": level, "lfc": lfc}
    if singles and result.cell_types:
        found["volcano"] = partial(
            _panel_per_cell_type, volcano_by_cell_type, result, coef=singles[0][1], **options
        )
    elif singles:
        found["volcano"] = partial(_panel_each, volcano, singles, **options)
        found["mean-difference"] = partial(_panel_each, mean_difference, singles, **options)
    if set(result.contrasts.index) - set(result.coefficient_names):
        found["contrasts"] = partial(_own_size, contrast_weights, result)
    if options.get("moderated", True):
        found["variance-shrinkage"] = partial(_shrinkage, *tests[0])
    return found


def _sample_panels(plot: Callable[..., Axes], inspection: SampleInspection, **options: Any) -> Figure:
    """Cell types share one legend."""
    options["color"] = samples.default_color(inspection)
    if len(inspection.parts) == 1:
        return _own_size(plot, inspection, **options)
    figure = _panel_each(plot, _each_part(inspection), **options)
    for place, legend in enumerate(filter(None, (ax.get_legend() for ax in figure.axes))):
        legend.remove() if place else legend.set(bbox_to_anchor=None, loc="best")
    return figure


def _sample_drawings(inspection: SampleInspection) -> Drawings:
    part = inspection._first
    found: Drawings = {"components": partial(_sample_panels, samples.sample_map, inspection)}
    if part.data.library_sizes is not None:
        found["libraries"] = partial(_sample_panels, samples.library_sizes, inspection)
    if len(inspection.parts) == 1:
        if not np.isnan(part.data.values).any(axis=0).all():
            found["mds"] = partial(_sample_panels, samples.sample_map, inspection, method="mds")
        found["distributions"] = partial(_sample_panels, samples.expression_densities, inspection)
        if not part.associations.empty:
            found["associations"] = partial(_own_size, samples.component_associations, inspection)
    return found


def drawings(result: Result[Any], coefs: Sequence[Coef] = (), **options: Any) -> Drawings:
    """The usual figures of any result. The arguments are those of `write_standard_plots`."""
    if isinstance(result, SampleInspection):
        return _sample_drawings(result)
    found: Drawings = {}
    if all(part.data.weighting is not None for part in result.parts.values()):
        found["voom-trend"] = partial(_panel_each, voom_trend, _each_part(result))
    if isinstance(result, DifferentialExpression):
        found |= _test_drawings(result, coefs, **options)
    elif isinstance(result, VariancePartition) and result.cell_types:
        found["variance-fractions"] = partial(_panel_per_cell_type, violins_by_cell_type, result)
    elif isinstance(result, VariancePartition):
        found["variance-fractions"] = partial(_panel_each, variance_violins, [(result,)])
    return found


def png(figure: Figure) -> bytes:
    """A figure as a PNG image."""
    with io.BytesIO() as image, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(
            image,
            format="png",
            dpi=120 if len(figure.axes) <= _MANY_PANELS else 80,
            metadata={"Software": SIGNATURE},
            pil_kwargs={"compress_level": 1},
        )
        return image.getvalue()


def write_standard_plots(
    result: Result[Any],
    directory: str | os.PathLike[str],
    *,
    coefs: Sequence[Coef] = (),
    inputs: Iterable[str | os.PathLike[str]] = (),
    **table_options: Any,
) -> list[Path]:
    """Write the usual figures of any result as PNG files. No window opens, since pyplot is not used.

    Args:
        result: From `inspect_samples`, `voom`, a differential expression analysis or `variance_partitioning`.
        directory: Where the files go. Their names are fixed, and they replace only plots that cytepool wrote.
        coefs: The tests to show, each as for `top_table`; by default `result.default_tests`. The first six
            get a panel each. For a cube, only the first gets volcano plots.
        inputs: Files that must not be replaced.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`, and `level` and
            `lfc`, as for `volcano`.

    Returns:
        The paths of the files that were written.

    >>> import tempfile
    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, "~ group", samples=study.samples)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in write_standard_plots(weighted, folder)]
    ['voom-trend.png']
    """
    canvas.require_type(result, "result", Result)
    found = drawings(result, [coefs] if isinstance(coefs, str) else coefs, **table_options)
    return write_figures(((name, draw()) for name, draw in found.items()), directory, inputs)


def write_figures(
    figures: Iterable[Drawing],
    directory: str | os.PathLike[str],
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> list[Path]:
    """Write each figure as a PNG file of its name."""
    contents = {Path(directory, f"{name}.png"): png(figure) for name, figure in figures}
    write_files(contents, inputs=inputs)
    return list(contents)
