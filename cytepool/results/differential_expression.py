"""The result of limma and dream: tables of tests, for a bulk study or for every cell type."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError, listing, quoted
from cytepool.files import require_writable, write_workbook
from cytepool.files.saving import AnyPath
from cytepool.formula import INTERCEPT, pairwise_contrasts
from cytepool.formula.descriptions import Describer, Description
from cytepool.options import DecisionOptions, TableOptions, takes_options
from cytepool.results import calls, tables
from cytepool.results.calls import Coef
from cytepool.results.chosen_tests import (
    Contrasts,
    as_matrix,
    chosen_tests,
    contrasts_of_term,
    default_coef,
    default_tests,
    main_tests,
    named_contrasts,
    names_to_test,
    titled_tests,
    usual_tests,
    whole_design,
    why_untested,
    with_part_contrasts,
    with_term,
)
from cytepool.results.marginal_means import listed, means_table
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.results.result import PREVIEW_ROWS, FittedResult, stacked
from cytepool.results.summaries import Line
from cytepool.stats.numerics.validation import number_between
from cytepool.study.comparisons import require_comparisons
from cytepool.study.dataset import position
from cytepool.study.pooling import origin

MOST_DESCRIBED = 10


@dataclass(frozen=True, eq=False, repr=False)
class DifferentialExpression(FittedResult[ModeratedFit]):
    """Fitted models and their tests. Print it for a summary, and call `top_table` for the results.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> result = limma_voom(study.counts, "~ group + donor", samples=study.samples)
    >>> list(result.top_table("grouptreated"))
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B', 'SE', 'df', 'status']
    """

    _title = "Differential expression"

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """R's names of the fixed effects."""
        return whole_design(self).coefficient_names

    @property
    def contrasts(self) -> pd.DataFrame:
        """The weights of the named contrasts: a row for each, and a column for each coefficient.

        `with_pairs` holds a numeric covariate at each cell type's own mean. If that makes the weights differ
        between cell types, there is a row for each contrast in each cell type, named as in "B cell: treated -
        control".
        """
        named = _shared({key: part.contrasts for key, part in self.parts.items()})
        if named is None:
            parts = self.parts.items()
            named = {f"{key}: {name}": row for key, part in parts for name, row in part.contrasts.items()}
        rows = as_matrix(named).reshape(-1, len(self.coefficient_names))
        return pd.DataFrame(rows, index=list(named), columns=list(self.coefficient_names))

    @property
    def default_tests(self) -> tuple[str, ...]:
        """The contrasts or, if there are none, all coefficients but the intercept."""
        return default_tests(self)

    def with_contrasts(self, contrasts: Any) -> Self:
        """This result with more named contrasts, given as to `dream`. Nothing is fitted again.

        Args:
            contrasts: Expressions over the coefficients, by name.

        Returns:
            A new result, whose `top_table` takes those names.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=200)
        >>> result = limma_voom(study.counts, "~ group + sex", samples=study.samples)
        >>> result.with_contrasts({"gap": "grouptreated - sexmale"}).default_tests
        ('gap',)
        """
        return with_part_contrasts(
            self, dict.fromkeys(self.parts, named_contrasts(whole_design(self), contrasts))
        )

    @takes_options
    def top_table(
        self, coef: str | Sequence[str] | None = None, **options: Unpack[TableOptions]
    ) -> pd.DataFrame:
        """The test of `coef` in every gene, under the column names of R's `topTable`.

        A gene that could not be fitted keeps its row, with NaN and the reason in `status`. For a cube,
        `adj.P.Val` is adjusted across all cell types, and `adj.P.Val.within` within each.

        Args:
            coef: A coefficient, a named contrast or an expression such as "timeT3 - timeT2". A list of
                them gives the F-test that all are zero. By default, all `default_tests` are tested together.
                If those are the coefficients of several variables, you must name one (except under `like_r`),
                because their joint test would include the covariates.

        Returns:
            A row for each gene, the most significant first: its annotation, the estimate `logFC`, the
            mean `AveExpr`, `t`, `P.Value`, `adj.P.Val`, the log-odds of a change `B`, the standard error
            `SE`, the degrees of freedom `df` and the fit's `status`. An F-test has `F`, its numerator degrees
            of freedom `df1`, and a column for each estimate. `confint` adds the limits `CI.L` and `CI.R`.
            A mixed model adds `boundary`, which marks a variance estimated as zero, `df_method`, and the
            statistic on infinite degrees of freedom, `z.std` or `F.std`. A cube adds `cell_type` and
            `adj.P.Val.within`.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=200)
        >>> result = limma_voom(study.counts, "~ group + sex", samples=study.samples)
        >>> len(result.top_table("grouptreated", number=10))
        10
        """
        coef = default_coef(self) if coef is None else coef
        names = [coef] if isinstance(coef, str) else list(chosen_tests(self._first, coef))
        by_part = {
            key: tables.t_table(self.parts[key], tests, options)
            if isinstance(coef, str)
            else tables.f_table(self.parts[key], tests, names, options)
            for key, tests in self.tests_of(coef).items()
        }
        table = stacked(by_part)
        if self.cell_types:
            table["adj.P.Val"] = stats.adjust_p_values(table["P.Value"].to_numpy(), options["adjust"])
        estimates = ["logFC"] if isinstance(coef, str) else tables.estimate_columns(names)
        rows = table.take(tables.chosen_rows(table, estimates, options))
        rows.attrs["test"] = {
            "coef": coef if isinstance(coef, str) else names,
            "treat_lfc": options["treat_lfc"],
            "filtered": len(rows) < len(table),
            "rows": len(table),
        }
        if isinstance(coef, str):
            rows.attrs["origin"] = _origin(self, names)
        return rows

    def describe(self, coef: str | Sequence[str] | None = None) -> Description:
        """What a test compares and which way is up, in words that are worked out from the design.

        Args:
            coef: As for `top_table`.

        Returns:
            The description. Print it for its sentences, or take its short `title`.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> result = limma_voom(study.counts, "~ group * sex", samples=study.samples)
        >>> print(result.describe("grouptreated"))
        treated against control, among samples with sex female. Positive means higher in treated.
        """
        coef = default_coef(self) if coef is None else coef
        chosen = chosen_tests(self._first, coef)
        return (
            self._describer.contrast(coef, chosen[coef])
            if isinstance(coef, str)
            else self._describer.joint(chosen)
        )

    def term_contrasts(self, term: str | Sequence[str]) -> dict[str, Floats]:
        """The contrasts that `test_term` tests jointly.

        Args:
            term: As for `test_term`.

        Returns:
            Weights on the coefficients by name, as `with_contrasts` takes them.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> limma_voom(study.counts, "~ group * sex", samples=study.samples).term_contrasts("group")
        {'grouptreated (averaged)': array([0. , 1. , 0. , 0.5])}
        """
        if (contrasts := _shared(contrasts_of_term(self, term))) is None:
            raise InputError(
                "These contrasts differ between cell types, because they hold a covariate at each cell "
                "type's own mean. Use test_term, or choose one cell type first, as in "
                f"result[{self.cell_types[0]!r}]"
            )
        return dict(contrasts)

    @takes_options
    def test_term(self, term: str | Sequence[str], **options: Unpack[TableOptions]) -> pd.DataFrame:
        """The F-test of a factor, a curve or an interaction, as in an ANOVA of type III.

        It asks whether the term changes the `marginal_means`. With `~ group * time`, "time" is the effect of
        time averaged over the groups, "group:time" asks whether time acts differently in the groups, and a
        list of both asks whether time matters in any group. Without an intercept, as in `~ 0 + time`, the
        levels are compared with each other, not with zero.

        Args:
            term: As in the formula, or by its columns: "rin" stands for `ns(rin, 3)`, or for both `rin` and
                `I(rin^2)`. A list is tested jointly.

        Returns:
            The `top_table` of the `term_contrasts`: their estimates, `AveExpr`, `F`, `P.Value`, `adj.P.Val`,
            the degrees of freedom `df1` and `df`, and `status`.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("slopes", n_features=100)
        >>> result = limma_voom(study.counts, "~ group + ns(time, 2)", samples=study.samples)
        >>> list(result.test_term("time"))[:4]
        ['ns(time, 2)1', 'ns(time, 2)2', 'AveExpr', 'F']
        """
        result, names = with_term(self, term)
        return result.top_table(names, **options)

    def with_pairs(
        self, column: str, *, by: str | Sequence[str] = (), at: Mapping[str, Any] | None = None
    ) -> Self:
        """This result with a contrast for every pair of a column's levels. Nothing is fitted again.

        The contrasts are differences of `marginal_means`, so they do not depend on the reference levels.
        A numeric column gives its slope, or the differences between the values that `at` lists. Each pair's
        p-values are adjusted for the number of genes only. To adjust for the number of pairs too, use
        `decide_tests(method="global")`.

        Args:
            column: A column of the fixed effects.
            by: Other columns. The pairs are made within each of their levels.
            at: Values of any of the columns, as for `marginal_means`.

        Returns:
            A result whose `default_tests` include the pairs, named as in "T2 - T1 | control".

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> result = limma_voom(study.counts, "~ group * sex", samples=study.samples)
        >>> result.with_pairs("group", by="sex").default_tests
        ('treated - control | female', 'treated - control | male')
        """
        grids = {key: part.reference_grid() for key, part in self.parts.items()}
        pairs = {key: pairwise_contrasts(grid, column, listed(by), at) for key, grid in grids.items()}
        return with_part_contrasts(
            self, {key: named_contrasts(whole_design(self), each) for key, each in pairs.items()}
        )

    def marginal_means(
        self,
        feature: Hashable,
        column: str,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """One gene's mean log expression at each level of a column, or along a numeric one: `emmeans`.

        Each level of any other factor counts equally, and other numeric columns are held at their means. The
        intervals are those of the gene's own model, without moderation. For a cube there are rows for each
        cell type that analysed the gene, and a mean that its samples do not determine is NaN.

        Args:
            feature: The gene's name.
            column: A column of the fixed effects. A numeric one gets 50 points over its range.
            by: Other columns to give means for. A numeric one is taken at its quartiles.
            at: The values to use instead, by column, such as {"age": [40, 60]}.
            confidence: The confidence level of `lower.CL` and `upper.CL`.

        Returns:
            A row for each mean: the values of `column` and `by`, the mean `emmean`, its `SE` and `df`, and
            the limits `lower.CL` and `upper.CL`. For a cube, each `cell_type` has its own rows.

        >>> from cytepool import dream_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> result = dream_voom(study.counts, study.formula, samples=study.samples)
        >>> list(result.marginal_means(study.counts.index[0], "group"))
        ['group', 'emmean', 'SE', 'df', 'lower.CL', 'upper.CL']
        """
        confidence, columns = number_between(confidence, "confidence", 0, 1), [column, *listed(by)]
        parts = {key: part for key, part in self.parts.items() if feature in part.data.features} or self.parts
        means = {
            key: means_table(part, position(part.data.features, feature), columns, at, confidence)
            for key, part in parts.items()
        }
        return stacked(means).reset_index(drop=True)

    @takes_options
    def all_tables(
        self, coef: str | Sequence[str] | None = None, **options: Unpack[TableOptions]
    ) -> pd.DataFrame:
        """The `top_table` of each of `coef` in turn, after a `coef` column. Each is adjusted on its own.

        Args:
            coef: One test or a list of them. By default, the `default_tests` that some cell type can make.

        Returns:
            One long table, with `coef` and then the columns of `top_table`.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=200)
        >>> result = limma_voom(study.counts, "~ group + sex", samples=study.samples)
        >>> result.all_tables(number=1)["coef"].tolist()
        ['grouptreated', 'sexmale']
        """
        by_test = {name: self.top_table(name, **options) for name in names_to_test(self, coef)}
        for name, table in by_test.items():
            table.insert(0, "coef", name)
        table = pd.concat(by_test.values())
        table.attrs["origin"] = _origin(self, list(by_test))
        return table

    @takes_options
    def decide_tests(
        self, coef: str | Sequence[str] | None = None, **options: Unpack[DecisionOptions]
    ) -> pd.DataFrame:
        """Call each gene up (1), down (-1) or not significant (0) in each test, as limma's `decideTests`.


        Args:
            coef: As for `all_tables`.

        Returns:
            A row for each gene and a column for each test. A gene without a test is NaN.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=200)
        >>> result = limma_voom(study.counts, "~ group + sex", samples=study.samples)
        >>> list(result.decide_tests())
        ['grouptreated', 'sexmale']
        """
        names, joint = names_to_test(self, coef), None
        if options["method"] in calls.NEED_F_TESTS:
            part = self.part
            (tests,) = self.tests_of(names).values()
            joint = part.joint(tests)
            if (
                options["method"] == "nestedF"
                and part.sandwich
                and any(part.sandwich.corrections(tests, part.prior))
            ):
                joint = replace(joint, t=part.moderated(tests).t)
        table = stacked({key: pd.DataFrame(index=part.data.features) for key, part in self.parts.items()})
        found = calls.calls(self.parts, [self.tests_of(name) for name in names], joint, options)
        return pd.concat([table, pd.DataFrame(found, table.index, names)], axis=1)

    @takes_options
    def summary_table(
        self, coef: str | Sequence[str] | None = None, **options: Unpack[DecisionOptions]
    ) -> pd.DataFrame:
        """How many genes `decide_tests` calls `Down`, `NotSig` and `Up`, and how many are `NotTested`.

        Args:
            coef: As for `all_tables`.

        Returns:
            A row for each test, with the numbers of genes that are `Down`, not significant (`NotSig`), `Up`
            and `NotTested`. For a cube, each `cell_type` has its own rows.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=200)
        >>> result = limma_voom(study.counts, "~ group + sex", samples=study.samples)
        >>> result.summary_table().sum(axis=1).to_dict()
        {'grouptreated': 200, 'sexmale': 200}
        """
        table, names = self.decide_tests(coef, **options), names_to_test(self, coef)
        ends = np.cumsum([len(part.data.features) for part in self.parts.values()])
        rows = zip(self.parts, [0, *ends], ends, strict=False)
        return stacked({key: calls.counted(table[names].iloc[start:stop]) for key, start, stop in rows})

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
            path: Its name must end in .xlsx. It may replace a workbook that cytepool wrote, unless another
                program has saved that since.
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

        require_writable(path, self._sources, kind="workbook")
        write_workbook(sheets(*titled_tests(self, coefs, terms), options), path)

    def tests_of(self, coef: str | Sequence[str]) -> dict[str | None, tables.Tests]:
        """The unmoderated tests of `coef` as arrays, in each cell type that can make them all.

        `dropped` says why any other cannot. To moderate them, pass them to `moderated` or `joint` of that
        cell type's entry in `parts`.

        Args:
            coef: As for `top_table`.

        Returns:
            The tests by cell type. A bulk study's are under None.

        >>> from cytepool import limma_voom, simulate
        >>> study = simulate.simulate_study("small", n_features=200)
        >>> result = limma_voom(study.counts, "~ group + sex", samples=study.samples)
        >>> result.tests_of("grouptreated")[None].estimate.shape
        (200, 1)
        """
        tests, reasons = {}, why_untested(self, coef)
        for key, part in self.parts.items():
            chosen = chosen_tests(part, coef)
            if key not in reasons:
                weights, _ = part.coverage.restrict(as_matrix(chosen))
                if part.options["check_scale"]:
                    require_comparisons(part.data, part.design, dict(zip(chosen, weights, strict=True)))
                tests[key] = part.tests_of(weights)
        if not tests:
            why = "; ".join(f"{key}: {reason}" for key, reason in reasons.items())
            raise InputError(f"No cell type can test {listing(chosen)}. {why}")
        return tests

    def _with_tests(
        self, coefs: str | Sequence[Coef], terms: str | Sequence[Coef]
    ) -> "tuple[DifferentialExpression, dict[str, Coef]]":
        return titled_tests(self, coefs, terms) if coefs or terms or usual_tests(self) else (self, {})

    def _own_lines(self) -> list[Line]:
        coefficients = self.coefficient_names
        names = [name for name in self._first.contrasts if name not in coefficients]
        if not names and INTERCEPT in coefficients:
            names = [name for name in coefficients if name != INTERCEPT]
        shown = list(main_tests(self, {name: name for name in names}))[:MOST_DESCRIBED]
        lines = [f"{quoted(name)}: {self.describe(name)}" for name in shown]
        lines += ["result.describe(name) tells what the others compare"] * (len(names) > len(shown))
        return [("Compares", line) for line in lines]

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self._first.reference_grid())

    def _preview(self) -> tuple[str, pd.DataFrame] | None:
        try:
            name = names_to_test(self, None)[0]
            return f"The top {self._first.data.noun}s of {name}", self.top_table(name, number=PREVIEW_ROWS)
        except InputError:  # The user has yet to say what to test.
            return None


def _origin(result: DifferentialExpression, names: Sequence[str]) -> str:
    """What `meta_analysis` needs to know of a table of these tests."""
    studies = [part.data for part in result.parts.values()]
    return origin(whole_design(result), chosen_tests(result._first, names), studies)


def _shared(contrasts: Contrasts) -> Mapping[str, Floats] | None:
    """The contrasts, if they are the same in every cell type."""
    first, *others = contrasts.values()
    return first if all(np.array_equal(as_matrix(first), as_matrix(each)) for each in others) else None
