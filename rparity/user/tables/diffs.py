"""The verdict on two saved tables."""

import textwrap
from dataclasses import dataclass
from os import PathLike

import pandas as pd

from cytepool.errors import listing
from rparity.user.tables.causes import Cause, likely_causes
from rparity.user.tables.pairing import TOLERANCE, pair_tables
from rparity.user.tables.reading import read_saved_table


@dataclass(frozen=True, eq=False)
class TableDiff:
    """How a table saved from R compares with one of cytepool's.

    Attributes:
        matches: Whether both tested the same genes and values, and at most `allowance` genes differ.
        columns: For each column compared: how many genes are `beyond` the tolerance, the `worst` gene,
            its `error`, and its value in `R` and in `cytepool`.
        differing: The genes that are beyond the tolerance in some column.
        allowance: The genes that may differ: 1% for a mixed model, and otherwise none.
        n_shared: The genes that both tested.
        only_r: The genes that only R tested.
        only_ours: The genes that only cytepool tested.
        excerpt: Whether R's table seems to hold only some of its genes. `only_ours` is then empty.
        causes: The likely causes of a mismatch, in the order of the analysis.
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

    def summary(self) -> str:
        """The verdict, each column's worst gene, and the likely causes with what to do about them."""
        lines = [
            f"The tables {'match' if self.matches else 'differ'}.",
            f"Of {self.n_shared:,} shared genes, {len(self.differing):,} are beyond the tolerance of "
            f"{TOLERANCE}, and {self.allowance:,} may be.",
        ]
        if self.excerpt:
            lines.append("R's table is not the whole of its results, so only its rows were compared.")
        for side, genes in (("R's", self.only_r), ("cytepool's", self.only_ours)):
            if len(genes):
                lines.append(f"Only {side} table has results for {listing(genes, 3)}.")
        errors = self.columns.assign(worst=self.columns["worst"].map(repr))
        lines += ["", errors.to_string(formatters={"error": "{:.1e}".format}, float_format="{:.6g}".format)]
        for cause in self.causes:
            lines += [
                "",
                f"Likely cause: {cause.name}. {cause.evidence}",
                textwrap.fill(cause.advice, 100, break_on_hyphens=False),
            ]
        if not self.matches and not self.causes:
            lines += [
                "",
                "The tables point to no cause. `rparity check` finds the first stage that diverges.",
            ]
        return "\n".join(lines)


def diff_tables(
    r_table: str | PathLike[str], our_table: str | PathLike[str], *, coef: str | None = None
) -> TableDiff:
    """Compare a saved topTable with a table that cytepool wrote, for one coefficient or one F-test.

    Either may be CSV, TSV, Excel or `.rds`, rounded or not, with or without annotation. `coef`
    chooses among the tests of a table that has a `coef` column.

    Raises:
        InputError: If a file is not such a table, or the two share no genes.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     r, ours = pathlib.Path(folder, "r.csv"), pathlib.Path(folder, "ours.csv")
    ...     table = pd.DataFrame({"logFC": [1.53, -0.21], "P.Value": [0.0012, 0.61]}, index=["A", "B"])
    ...     table.to_csv(r)
    ...     table.assign(logFC=-table["logFC"]).to_csv(ours)
    ...     diff_tables(r, ours).causes[0].name
    'reference level'
    """
    pair = pair_tables(read_saved_table(r_table, coef), read_saved_table(our_table, coef))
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
    matches = same_input and len(differing) <= pair.allowance
    return TableDiff(
        matches=matches,
        columns=columns,
        differing=differing,
        allowance=pair.allowance,
        n_shared=len(pair.r),
        only_r=pair.only_r,
        only_ours=pair.only_ours,
        excerpt=pair.excerpt,
        causes=() if matches else likely_causes(pair),
    )
