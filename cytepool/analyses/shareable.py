"""The results as users get them: the classes of `cytepool.results`, with the ways to keep and share them.

Plots and reports are made from those classes, so the methods that lead to them are added here, above both.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from cytepool import results
from cytepool.errors import InputError
from cytepool.files import require_writable, write_files, write_h5ad, write_workbook
from cytepool.files.saving import AnyPath
from cytepool.options import SignificanceOptions, TableOptions, takes_options
from cytepool.results.several_tests import Coef, titled_tests


class Reportable(results.Result[Any]):
    """A result that has a report."""

    @takes_options
    def report(
        self,
        path: AnyPath,
        coefs: str | Sequence[Coef] = (),
        *,
        terms: str | Sequence[Coef] = (),
        title: str | None = None,
        **options: Unpack[SignificanceOptions],
    ) -> None:
        """Write one HTML page that loads nothing from elsewhere, for a reader who does not code.

        It has each test's plots, a table to search and sort, the design, what was left out, the samples,
        the diagnostics and the methods.

        Args:
            path: Its name must end in .html.
            coefs: The tests to show, each as for `top_table`. By default, those of `all_tables`.
            terms: Terms to test, each as for `test_term`.
            title: The heading of the page.

        >>> import tempfile
        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     limma_voom(study.counts, "~ group", samples=study.samples).report(f"{folder}/report.html")
        """
        from cytepool.report.sections import report_html

        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The name of a report must end in .html, got '{path}'")
        require_writable(path)
        result: results.Result[Any] = self
        tests: dict[str, Coef] = {}
        if isinstance(self, results.DifferentialExpression):
            result, tests = titled_tests(self, coefs, terms)
        elif coefs or terms:
            raise InputError("This result has no tests, so its report takes neither coefs nor terms")
        write_files({Path(path): report_html(result, tests, options, title)})


class Shareable(Reportable):
    """A result that can also be saved, and described for a paper."""

    def save(self, path: AnyPath) -> None:
        """Write an .h5ad file that `cytepool.load` reads, in this release and in every later one.

        It holds the log expression, the weights, the whole sample table and the fitted variances.

        >>> import tempfile
        >>> from cytepool import load, simulate, voom
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     voom(study.counts, "~ group", samples=study.samples).save(f"{folder}/voom.h5ad")
        ...     load(f"{folder}/voom.h5ad").weights.shape
        (50, 12)
        """
        from cytepool.results.storage import as_anndata

        write_h5ad(as_anndata(self), path)

    @takes_options
    def methods(self, **options: Unpack[SignificanceOptions]) -> str:
        """A paragraph for a paper on what ran, with its options and versions, and then the works it cites.

        Give it the options that you gave `top_table`.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> limma_voom(study.counts, "~ group", samples=study.samples).methods()[:38]
        'We analysed 50 features in 12 samples.'
        """
        from cytepool.report.methods import methods_text

        return methods_text(self, options)


class DifferentialExpression(results.DifferentialExpression, Shareable):
    """Fitted models and their tests. Print it for a summary, and call `top_table` for the results.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> result = limma_voom(study.counts, "~ group + donor", samples=study.samples)
    >>> list(result.top_table("grouptreated"))
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B', 'SE', 'df', 'status']
    """

    @takes_options
    def to_excel(
        self,
        path: AnyPath,
        coefs: str | Sequence[Coef] = (),
        *,
        terms: str | Sequence[Coef] = (),
        **options: Unpack[TableOptions],
    ) -> None:
        """Write a workbook with an overview, a sheet for each test, and the summary and methods.

        Names are stored as text, so Excel makes no date of SEPT2.

        Args:
            path: Its name must end in .xlsx.
            coefs: The tests, each as for `top_table`. By default, those of `all_tables`.
            terms: Terms to test, each as for `test_term`.

        >>> import tempfile, pandas as pd
        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     limma_voom(study.counts, "~ group", samples=study.samples).to_excel(f"{folder}/tests.xlsx")
        ...     list(pd.read_excel(f"{folder}/tests.xlsx", sheet_name=None))
        ['Overview', 'grouptreated', 'Analysis']
        """
        from cytepool.report.workbook import sheets

        require_writable(path)
        write_workbook(sheets(*titled_tests(self, coefs, terms), options), path)


class VariancePartition(results.VariancePartition, Shareable):
    """The result of `variance_partitioning`.

    >>> from cytepool import simulate, variance_partitioning, voom
    >>> study = simulate.simulate_study("small", n_features=50)
    >>> weighted = voom(study.counts, "~ (1|donor)", samples=study.samples)
    >>> list(variance_partitioning(weighted, "~ (1|donor)").table())
    ['donor', 'Residuals', 'status']
    """


class WeightedExpression(results.WeightedExpression, Shareable):
    """The result of `voom`. Hand it to `limma`, `dream` or `variance_partitioning`.

    Its tables are features by samples, and read-only.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> voom(study.counts, "~ group", samples=study.samples).log_cpm.shape
    (200, 24)
    """


class CellProportions(results.CellProportions, WeightedExpression):
    """The result of `crumblr`, whose features are cell types. `log_cpm` holds the log-ratios.

    >>> import pandas as pd
    >>> from cytepool import crumblr
    >>> crumblr(pd.DataFrame({"B": [10, 40], "T": [30, 60]}, index=["a", "b"])).proportions
          a    b
    B  0.25  0.4
    T  0.75  0.6
    """


class SampleInspection(results.SampleInspection, Reportable):
    """The result of `inspect_samples`. The tables of a cube have a `cell_type` column first.

    >>> from cytepool import inspect_samples, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> list(inspect_samples(study.counts, samples=study.samples).libraries)
    ['library_size', 'detected', 'norm_factor', 'small_library']
    """
