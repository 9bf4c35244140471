"""The verdict on two saved tables."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from cytepool.errors import listing
from rparity.user.tables.causes import Cause, proven_causes
from rparity.user.tables.pairing import pair_tables
from rparity.user.tables.pairs import ALLOWED_ERROR, TOLERANCE
from rparity.user.tables.reading import FRACTIONS, TOP_TABLE, Source, read_saved_table

_NEXT_STEP = (
    "Two tables cannot show most causes, such as another filter, formula, span or prior. `rparity port "
    "SCRIPT.R` runs your R script, and finds the first call at which cytepool differs."
)


@dataclass(frozen=True, eq=False)
class TableDiff:
    """How a table saved from R compares with one of cytepool's. It is true if they match.

    Attributes:
        matches: Whether both have the same rows, and every column that was compared agrees.
        columns: For each column compared: how many rows are `beyond` the tolerance, the `worst` row,
            its `error`, and its value in `R` and in `cytepool`.
        differing: The rows that are beyond the tolerance in some column.
        allowance: The genes that may be beyond it, by an error of up to 0.1: 1% of them for mixed models.
        n_shared: The rows that both have.
        only_r: The rows that only R's table has results for.
        only_ours: The same of cytepool's.
        excerpt: Whether R's table seems to hold only some of its genes. `only_ours` is then empty.
        causes: The causes of a mismatch that the tables prove, in the order of the analysis.
        not_compared: Every column that was not compared, with the reason.
    """

    matches: bool
    columns: pd.DataFrame
    differing: pd.Index
    allowance: int
    n_shared: int
    only_r: pd.Index
    only_ours: pd.Index
    excerpt: bool
    causes: tuple[Cause, ...]
    not_compared: Mapping[str, str]

    def __bool__(self) -> bool:
        return self.matches

    def summary(self) -> str:
        """The verdict, each column's worst row, any proven cause, and last what was not compared.

        Returns:
            The text that `rparity diff` prints.

        >>> table = pd.DataFrame({"logFC": [1.53, -0.21], "P.Value": [0.0012, 0.61]}, index=["A", "B"])
        >>> diff_tables(table, table.assign(t=[4.1, -0.5])).summary().splitlines()[-1]
        "Not compared: 't' (only in cytepool's table)."
        """
        allowed = (
            f"{self.allowance:,} may be, by up to {ALLOWED_ERROR:g}" if self.allowance else "none may be"
        )
        lines = [
            f"The tables {'match' if self.matches else 'differ'}.",
            f"Of {self.n_shared:,} shared rows, {len(self.differing):,} are beyond the tolerance of "
            f"{TOLERANCE.limit:g}, and {allowed}.",
        ]
        for side, genes in (("R's", self.only_r), ("cytepool's", self.only_ours)):
            if len(genes):
                lines.append(f"Only {side} table has results for {listing(genes, 3)}.")
        errors = self.columns.assign(worst=self.columns["worst"].map(repr))
        lines += ["", errors.to_string(formatters={"error": "{:.1e}".format}, float_format="{:.6g}".format)]
        for cause in self.causes:
            lines += ["", f"Cause: {cause.name}. {cause.evidence}", _wrapped(cause.advice)]
        if not self.matches:
            lines += ["", _wrapped(_NEXT_STEP)]
        return "\n".join([*lines, "", _wrapped(f"Not compared: {'; '.join(self._left_out()) or 'nothing'}.")])

    def _left_out(self) -> Iterator[str]:
        if self.excerpt:
            yield "the genes that R's table lacks, since it seems to be an excerpt"
        by_reason = defaultdict(list)
        for column, reason in self.not_compared.items():
            by_reason[reason].append(column)
        yield from (f"{listing(columns, len(columns))} ({reason})" for reason, columns in by_reason.items())


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def diff_tables(r_table: Source, our_table: Source, *, coef: str | None = None) -> TableDiff:
    """Compare a table from R with cytepool's, without R.

    The tables may be topTables of one coefficient or one F-test, variance fractions, or tables of one
    mixed model: its coefficients, analysis of variance, variances, random effects, intervals, means or pairs.

    Args:
        r_table: A DataFrame, or a CSV, TSV, Excel or `.rds` file. It may be rounded or annotated.
        our_table: cytepool's table, in any of those forms.
        coef: Chooses among the tests of a table that has a `coef` column.

    Returns:
        The verdict. A test can end with `assert outcome, outcome.summary()`.

    Raises:
        InputError: If one is no such table, they are of different kinds, or they share no rows.

    >>> table = pd.DataFrame({"logFC": [1.53, -0.21], "P.Value": [0.0012, 0.61]}, index=["A", "B"])
    >>> diff_tables(table, table.assign(logFC=-table["logFC"])).causes[0].name
    'reference level'
    """
    pair = pair_tables(
        read_saved_table(r_table, "R's table", coef), read_saved_table(our_table, "cytepool's table", coef)
    )
    beyond = pair.errors > TOLERANCE.limit
    columns = pd.DataFrame(
        [
            (
                beyond[name].sum(),
                gene,
                pair.errors.at[gene, name],
                pair.r.at[gene, name],
                pair.ours.at[gene, name],
            )
            for name, gene in pair.errors.idxmax().items()
        ],
        index=beyond.columns,
        columns=["beyond", "worst", "error", "R", "cytepool"],
    )
    differing = beyond.index[beyond.any(axis=1)]
    same_input = pair.only_r.empty and pair.only_ours.empty and not any(pair.expression_change)
    same_terms = pair.kind != FRACTIONS or set(pair.r) == set(pair.ours)
    matches = same_input and same_terms and not pair.is_beyond(pair.errors.max(axis=1))
    return TableDiff(
        matches=matches,
        columns=columns,
        differing=differing,
        allowance=pair.allowance,
        n_shared=len(pair.r),
        only_r=pair.only_r,
        only_ours=pair.only_ours,
        excerpt=pair.excerpt,
        causes=() if matches or pair.kind != TOP_TABLE else proven_causes(pair),
        not_compared=pair.not_compared,
    )
