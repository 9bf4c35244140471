"""The figures that a command writes beside its table."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytepool.files import atomic_path
from cytepool.plots import canvas
from cytepool.plots.fractions import variance_violins, violins_by_cell_type
from cytepool.plots.matrices import contrast_weights
from cytepool.plots.significance import mean_difference, p_value_histogram, volcano, volcano_by_cell_type
from cytepool.plots.variances import variance_shrinkage, voom_trend
from cytepool.results import DifferentialExpression, VariancePartition
from cytepool.results.result import Result

_MOST_TESTS = 6

Coef = str | Sequence[str]
Drawing = tuple[str, Figure]


def _figure(plot: Callable[..., object], count: int) -> tuple[Figure, list[Axes]]:
    """Fitting the margins to the text takes time, so it is only for plots whose ticks are names."""
    has_names = plot in (variance_violins, violins_by_cell_type, contrast_weights)
    figure = Figure(layout="constrained" if has_names else None)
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


def _test_figures(result: DifferentialExpression, coefs: Sequence[Coef], **options: Any) -> Iterator[Drawing]:
    tests = [(result, coef) for coef in (coefs or result.default_tests)[:_MOST_TESTS]]
    singles = [test for test in tests if isinstance(test[1], str)]
    yield "p-values", _panel_each(p_value_histogram, tests, **options)
    if singles and result.cell_types:
        yield "volcano", _panel_per_cell_type(volcano_by_cell_type, result, coef=singles[0][1], **options)
    elif singles:
        yield "volcano", _panel_each(volcano, singles, **options)
        yield "mean-difference", _panel_each(mean_difference, singles, **options)
    if set(result.contrasts.index) - set(result.coefficient_names):
        yield "contrasts", _panel_each(contrast_weights, [(result,)])


def _figures(result: Result[Any], coefs: Sequence[Coef], **options: Any) -> Iterator[Drawing]:
    parts = [(result[name],) for name in result.cell_types] or [(result,)]
    if all(part.data.weighting is not None for part in result.parts.values()):
        yield "voom-trend", _panel_each(voom_trend, parts)
    if isinstance(result, DifferentialExpression):
        yield from _test_figures(result, coefs, **options)
        if options.get("moderated", True):
            first = next(iter(coefs or result.default_tests))
            name = first if isinstance(first, str) else first[0]
            able = [(result if key is None else result[key], name) for key in result.tests_of(name)]
            yield "variance-shrinkage", _panel_each(variance_shrinkage, able)
    elif isinstance(result, VariancePartition) and result.cell_types:
        yield "variance-fractions", _panel_per_cell_type(violins_by_cell_type, result)
    elif isinstance(result, VariancePartition):
        yield "variance-fractions", _panel_each(variance_violins, parts)


def write_standard_plots(
    result: Result[Any],
    directory: str | os.PathLike[str],
    *,
    coefs: Sequence[Coef] = (),
    inputs: Iterable[str | os.PathLike[str]] = (),
    **table_options: Any,
) -> list[Path]:
    """Write the usual figures of any result as PNG files, and return their paths. pyplot is not used.

    Args:
        result: Of `voom`, a differential expression analysis or `variance_partitioning`.
        directory: Where the files go. Their names are fixed, and each appears whole or not at all.
        coefs: The tests to show, each as for `top_table`; by default `result.default_tests`. The first six
            get a panel each. A cube's volcanoes are those of the first.
        inputs: Files that must not be replaced.
        **table_options: `moderated`, `treat_lfc` and `adjust`, as for `top_table`.

    >>> import tempfile
    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, "~ group", samples=study.samples)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in write_standard_plots(weighted, folder)]
    ['voom-trend.png']
    """
    canvas.require_type(result, "result", Result)
    figures = _figures(result, [coefs] if isinstance(coefs, str) else coefs, **table_options)
    return write_figures(figures, directory, inputs)


def write_figures(
    figures: Iterable[Drawing],
    directory: str | os.PathLike[str],
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> list[Path]:
    """Write each figure as a PNG file of its name."""
    paths, inputs = [], list(inputs)
    for name, figure in figures:
        paths.append(Path(directory, f"{name}.png"))
        with atomic_path(paths[-1], inputs=inputs) as temporary, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(temporary, dpi=120, pil_kwargs={"compress_level": 1})
    return paths
