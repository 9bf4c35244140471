"""What every result has: an analysis of each cell type, a summary, and the ways to keep and share it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, ClassVar, Generic, Self, TypeVar, Unpack

import pandas as pd

from cytepool import stats
from cytepool.errors import InputError, listing
from cytepool.files import write_h5ad
from cytepool.files.saving import AnyPath
from cytepool.formula import level_label
from cytepool.options import ThresholdOptions, takes_options
from cytepool.release import installed_versions
from cytepool.results.calls import Coef
from cytepool.results.model_frames import ModelFit, ModelFrame
from cytepool.results.random_effects import effects_table, variance_table
from cytepool.results.summaries import Line, dropped_lines, merge_lines, once_each, untypeset
from cytepool.study.dataset import Dropped, dropped_table

PREVIEW_ROWS = 5

AnyFrame = TypeVar("AnyFrame", bound=ModelFrame)
AnyFit = TypeVar("AnyFit", bound=ModelFit)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Generic[AnyFrame]):
    """The base of the results. `result["B cell"]` is the result for one cell type of a cube.

    A list of names chooses several cell types. P-values are then adjusted across only those.

    Attributes:
        analysis: The name of the function that made it.
        options: That function's options, with the defaults filled in, but without `samples` and `client`.
        parts: The analysis of each cell type. A bulk study has one, under None.
        versions: The versions of cytepool and its libraries that made the result.
    """

    _title: ClassVar[str]

    analysis: str
    options: Mapping[str, Any]
    parts: Mapping[str | None, AnyFrame]
    _left_out: tuple[Dropped, ...] = ()  # What belongs to no cell type analysed, such as one that failed.
    versions: Mapping[str, str] = field(default_factory=installed_versions)
    _sources: tuple[AnyPath, ...] = ()  # The files that the data came from, which are never replaced.
    _loaded_from: AnyPath | None = None

    @property
    def cell_types(self) -> tuple[str, ...]:
        """The cell types analysed. Empty for a bulk study."""
        return tuple(name for name in self.parts if name is not None)

    @property
    def part(self) -> AnyFrame:
        """The analysis of a bulk study, or of the only cell type, with the arrays behind the tables."""
        if len(self.parts) > 1:
            raise InputError(
                "This result has several cell types. Choose one cell type first, as in "
                f"result[{self.cell_types[0]!r}]"
            )
        return self._first

    @property
    def _first(self) -> AnyFrame:
        """One of the parts, for what all cell types share."""
        return next(iter(self.parts.values()))

    @property
    def formula(self) -> str:
        """The model that was asked for."""
        return str(self._first.formula)

    @property
    def samples(self) -> pd.DataFrame:
        """The rows of the sample table that were analysed."""
        return self.part.data.samples.copy()

    @property
    def dropped(self) -> pd.DataFrame:
        """What was left out: its `kind` ("feature" for a gene), `name`, `rule` and any `cell_type`."""
        table = dropped_table(dropped_records(self))
        return table if self.cell_types else table.drop(columns="cell_type")

    def summary(self) -> str:
        """The model, each variable's type and reference level, the methods used and what was dropped.

        Returns:
            The text that printing the result shows.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> limma_voom(study.counts, "~ group", samples=study.samples).summary().splitlines()[0]
        'Differential expression'
        """
        lines = once_each(summary_lines(self))
        width = max(len(label) for label, _ in lines)
        return "\n".join([self._title, *(f"  {label:<{width}}  {text}" for label, text in lines)])

    @takes_options
    def report(
        self,
        path: AnyPath,
        coefs: str | Sequence[Coef] = (),
        *,
        terms: str | Sequence[Coef] = (),
        title: str | None = None,
        columns: str | Sequence[str] = (),
        sample_values: bool | None = None,
        gene_sets: pd.DataFrame | Sequence[pd.DataFrame] = (),
        variance: "Result[Any] | None" = None,
        proportions: "Result[Any] | None" = None,
        **options: Unpack[ThresholdOptions],
    ) -> None:
        """Write one HTML page that loads nothing from elsewhere, for a reader who does not code.

        It says what each test compares and what it found. The reader can search, filter and download the
        genes, and see each one's values. A gene is significant if it passes `p_value`, which is 0.05 unless
        you give it, and `lfc`.

        Args:
            path: Its name must end in .html. It may replace an earlier report, but no other page.
            coefs: The tests to show, each as for `top_table`. By default, those of `all_tables`.
            terms: Terms to test, each as for `test_term`.
            title: The heading of the page.
            columns: Columns of the sample table to show beside those of the model. The others stay out of the
                file.
            sample_values: Whether the page holds the name, columns and expression of each sample. By default
                it does, with a `SharingWarning`, because those are data on individuals. True keeps them
                without the warning, and False leaves them out.
            gene_sets: A table from `zenith`, `camera` or `fry` on this result, or several.
            variance: The result of `variance_partitioning`.
            proportions: The result of `crumblr`, or of `dream` or `limma` on that result.

        >>> import tempfile
        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result = limma_voom(study.counts, "~ group", samples=study.samples)
        ...     result.report(f"{folder}/report.html", title="A first look", sample_values=False)
        """
        from cytepool.report.contents import Contents, write_report

        contents = Contents(title, columns, sample_values, gene_sets, variance, proportions)
        write_report(self, path, coefs, terms, contents, options)

    def save(self, path: AnyPath) -> None:
        """Write an .h5ad file that `cytepool.load` reads, in this release and in every later one.

        It holds the log expression, the weights, the whole sample table and the fitted variances.

        Args:
            path: Its name must end in .h5ad. It may replace an earlier result, unless the data came from that
                file. It never replaces a file of other data.

        >>> import tempfile
        >>> from cytepool import load, simulate, voom
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     voom(study.counts, "~ group", samples=study.samples).save(f"{folder}/voom.h5ad")
        ...     load(f"{folder}/voom.h5ad").weights.shape
        (50, 12)
        """
        from cytepool.results.storage import as_anndata

        write_h5ad(as_anndata(self), path, inputs=self._sources)

    @takes_options
    def methods(
        self,
        coefs: str | Sequence[Coef] = (),
        *,
        terms: str | Sequence[Coef] = (),
        **options: Unpack[ThresholdOptions],
    ) -> str:
        """A methods paragraph for a paper, with the options and versions used, and the works that it cites.

        It names the comparisons and the threshold, so give it the options that you gave `top_table`.

        Args:
            coefs: The tests to name, each as for `top_table`. By default, those of `all_tables`.
            terms: Terms that were tested, each as for `test_term`.

        Returns:
            The paragraph, an empty line, and a line for each work.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> limma_voom(study.counts, "~ group", samples=study.samples).methods()[:38]
        'We analysed 50 features in 12 samples.'
        """
        from cytepool.report.methods import methods_text

        return methods_text(*self._with_tests(coefs, terms), options)

    def __getitem__(self, cell_types: str | Sequence[str]) -> Self:
        given: Any = cell_types if pd.api.types.is_list_like(cell_types) else [cell_types]
        names = list(map(level_label, given))
        if unknown := [name for name in names or [given] if name not in self.cell_types]:
            known = listing(self.cell_types, 30) or "none, as it is a bulk study"
            raise KeyError(f"A result is indexed by cell type, not by {unknown[0]!r}. This one has {known}")
        return replace(self, parts={name: self.parts[name] for name in names}, _left_out=())

    def __iter__(self) -> Iterator[str]:
        return iter(self.cell_types)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        cell = 'style="text-align: left; vertical-align: top"'
        rows = "".join(
            f"<tr><th {cell}>{escape(label)}</th><td {cell}>{escape(text)}</td></tr>"
            for label, text in once_each(summary_lines(self))
        )
        html = f"<table><caption>{self._title}</caption>{rows}</table>"
        if preview := self._preview():
            html += f"<p>{escape(preview[0])}</p>{preview[1].to_html(float_format='{:.3g}'.format, border=0)}"
        return untypeset(html)

    def _with_tests(
        self, coefs: str | Sequence[Coef], terms: str | Sequence[Coef]
    ) -> "tuple[Result[Any], dict[str, Coef]]":
        """The result with any contrasts that the tests need, and those tests by their names."""
        if coefs or terms:
            raise InputError("This result has no tests, so it takes neither coefs nor terms. Leave them out")
        return self, {}

    def _own_lines(self) -> list[Line]:
        """The lines of the summary that belong to no one cell type."""
        return []

    def _preview(self) -> tuple[str, pd.DataFrame] | None:
        """A heading and a few rows, for a notebook."""
        return None


@dataclass(frozen=True, eq=False, repr=False)
class FittedResult(Result[AnyFit]):
    """The base of the results that hold fitted models. For a cube, choose a cell type first."""

    @property
    def expression(self) -> pd.DataFrame:
        """The log expression that was fitted, genes by samples."""
        return self.part.data.labelled(self.part.data.values)

    @property
    def residuals(self) -> pd.DataFrame:
        """The values minus the fixed and predicted random effects, genes by samples."""
        return self.part.data.labelled(self.part.fit.residuals)

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The fixed effects plus the predicted random effects, genes by samples."""
        return self.part.data.labelled(self.part.fit.fitted_values)

    @property
    def variance_components(self) -> pd.DataFrame:
        """Each gene's variances, as `lmer` gives them for one: `as.data.frame(VarCorr(m))`.

        The index is the gene, and a cube's table has a `cell_type` column first. A row has the grouping
        factor `grp`, the effect `var1`, its variance `vcov` and its standard deviation `sdcor`. With a second
        effect in `var2`, those are their covariance and their correlation. The row "Residual" is for a value
        of weight 1, and is not moderated. A gene without a fit has NaN.

        >>> from cytepool import dream_voom, simulate
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> table = dream_voom(study.counts, "~ group + (1|donor)", samples=study.samples).variance_components
        >>> table.loc[table.index[0], "grp"].tolist()
        ['donor', 'Residual']
        """
        return stacked(
            {key: variance_table(each.fit, each.data.features) for key, each in self.parts.items()}
        )

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each gene's predicted random effects, as `lmer` gives them for one: `as.data.frame(ranef(m))`.

        The index is the gene, and a cube's table has a `cell_type` column first. A row has the grouping
        factor `grpvar`, the effect `term`, the level `grp`, the prediction `condval` and its standard
        deviation `condsd`. A model without random terms has no rows.

        >>> from cytepool import dream_voom, simulate
        >>> study = simulate.simulate_study("paired", n_features=50)
        >>> result = dream_voom(study.counts, "~ group + (1|donor)", samples=study.samples)
        >>> result.random_effects.pivot(columns="grp", values="condval").shape
        (50, 6)
        """
        return stacked({key: effects_table(each.fit, each.data.features) for key, each in self.parts.items()})

    def remove_terms(self, terms: str | Sequence[str]) -> pd.DataFrame:
        """The log expression without the fitted effects of some terms, for plots and clustering.

        A term's effect is averaged over the factors that it interacts with. So if the model has
        `group:batch`, removing "batch" makes the batches' means equal and leaves the interaction. Each gene
        keeps its average level, and a gene that is missing in one batch keeps its other values. Do not test
        these values: keep the terms in the model instead.

        Args:
            terms: Fixed terms, named as for `test_term`, or random ones such as "donor" or "(1|donor)".

        Returns:
            A table of genes by samples.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> result = limma_voom(study.counts, "~ group + sex", samples=study.samples)
        >>> result.remove_terms("sex").shape == result.expression.shape
        True
        """
        part = self.part
        return part.data.labelled(
            part.data.values - stats.term_effects(part.fit, terms, part.reference_grid())
        )


def dropped_records(result: Result[Any]) -> list[Dropped]:
    """`result.dropped`, with the names that one rule left out together."""
    return [*result._left_out, *(each for part in result.parts.values() for each in part.all_dropped())]


def summary_lines(result: Result[Any]) -> list[Line]:
    """The labels and texts of the summary."""
    lines = merge_lines({name: list(part.lines()) for name, part in result.parts.items()})
    return lines + result._own_lines() + dropped_lines(dropped_records(result), result._first.data.noun)


def stacked(tables: Mapping[str | None, pd.DataFrame]) -> pd.DataFrame:
    """A bulk study's table, or the tables of the cell types as one, after a `cell_type` column."""
    if None in tables:
        return tables[None]
    for name, table in tables.items():
        table.insert(0, "cell_type", name)
    return pd.concat(tables.values())
