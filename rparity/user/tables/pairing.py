"""Find the same genes in two tables, and measure how far apart their numbers are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from cytepool.arrays import Floats
from cytepool.errors import InputError, listing
from cytepool.stats import adjust_p_values
from rparity.tolerances import TOLERANCES
from rparity.user.tables.reading import SavedTable

TOLERANCE = TOLERANCES["statistic"]
COMPARED = ("AveExpr", "logFC", "t", "F", "P.Value", "adj.P.Val")
DEFAULT_DF_METHOD = "kenward-roger-weighted"
_CELL_TYPE_COLUMNS = ("cell_type", "assay")
_SMALLEST_P = 1e-300
_SAME_EXPRESSION = 1e-5
"""AveExpr follows from the counts and library sizes alone, so it agrees this closely or something differs."""


@dataclass(frozen=True, eq=False)
class Pair:
    """The statistics of two tables, each indexed by gene.

    Attributes:
        all_r: Every row of R's table that has a p-value.
        all_ours: Every row of cytepool's that has one.
        mixed: Whether either table shows that it is of a mixed model.
        default_test: Whether cytepool's shows that it is of the default test, and not of R's.
    """

    all_r: pd.DataFrame
    all_ours: pd.DataFrame
    mixed: bool
    default_test: bool

    @cached_property
    def r(self) -> pd.DataFrame:
        """R's rows for the genes in both tables."""
        return self.all_r[self.all_r.index.isin(self.all_ours.index)]

    @cached_property
    def ours(self) -> pd.DataFrame:
        """cytepool's rows for the same genes, in the same order."""
        return self.all_ours.loc[self.r.index]

    @property
    def only_r(self) -> pd.Index:
        """The genes that only R tested."""
        return self.all_r.index.difference(self.all_ours.index, sort=False)

    @property
    def only_ours(self) -> pd.Index:
        """The genes that only cytepool tested. None can be told if R's table is an excerpt."""
        missing = self.all_ours.index.difference(self.all_r.index, sort=False)
        return missing[:0] if self.excerpt else missing

    @cached_property
    def excerpt(self) -> bool:
        """Whether R's table holds only some of the genes that R tested, as with `number = 10`."""
        return len(self.all_r) < len(self.all_ours) and adjustment(self.all_r) is None

    def has(self, *columns: str) -> bool:
        """Whether both tables have these columns."""
        return all(column in self.r and column in self.ours for column in columns)

    def change(self, column: str) -> Floats:
        """R's value minus cytepool's."""
        return self.r[column].to_numpy() - self.ours[column].to_numpy()

    def rounding(self, column: str) -> Floats:
        """How far apart equal values may have become, for the digits with which the tables were saved."""
        return rounding(self.r[column].to_numpy()) + rounding(self.ours[column].to_numpy())

    @cached_property
    def standard_error(self) -> Floats:
        """cytepool's standard errors, or 1 where the table does not give them."""
        ours = self.ours
        spread = ours["SE"] if "SE" in ours else (ours["logFC"] / ours.get("t", np.nan)).abs()
        return spread.where(np.isfinite(spread) & (spread > 0), 1.0).to_numpy()

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Each gene's error in each shared column, beyond what rounding accounts for."""
        columns = {column: self._errors(column) for column in COMPARED if self.has(column)}
        return pd.DataFrame(columns, index=self.r.index)

    @cached_property
    def expression_change(self) -> tuple[float, float]:
        """How far R's AveExpr is shifted, and how far it scatters around that. Rounding counts as zero."""
        if not self.has("AveExpr"):
            return 0.0, 0.0
        noise = _SAME_EXPRESSION + float(np.median(self.rounding("AveExpr")))
        shift, scatter = centre_and_spread(self.change("AveExpr"))
        return (shift if abs(shift) > noise else 0.0), (scatter if scatter > noise else 0.0)

    def differs(self, column: str) -> bool:
        """Whether the column is beyond the tolerance for more genes than may be."""
        return self.has(column) and (self.errors[column] > TOLERANCE.limit).sum() > self.allowance

    @property
    def allowance(self) -> int:
        """The genes that may differ: 1% of a mixed model's, since lme4 misses some optima."""
        return len(self.r) // 100 if self.mixed else 0

    def _errors(self, column: str) -> Floats:
        """Fold changes are measured in standard errors, and p-values as z-statistics."""
        ours, r, slack = self.ours[column].to_numpy(), self.r[column].to_numpy(), self.rounding(column)
        nearest = np.where(np.isnan(ours), r, np.clip(ours, r - slack, r + slack))
        if column == "logFC":
            ours, nearest = ours / self.standard_error, nearest / self.standard_error
        elif column in ("P.Value", "adj.P.Val"):
            ours, nearest = (special.ndtri(np.clip(p, _SMALLEST_P, 1) / 2) for p in (ours, nearest))
        return TOLERANCE.errors(ours, nearest)


def centre_and_spread(values: Floats) -> tuple[float, float]:
    """The median, and the median distance from it, of the finite values."""
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return np.nan, np.nan
    centre = float(np.median(values))
    return centre, float(np.median(np.abs(values - centre)))


def rounding(values: Floats) -> Floats:
    """Half a unit in the last place, if the whole column was rounded to some decimals or digits."""
    size = np.abs(np.where(np.isfinite(values), values, 0.0))
    with np.errstate(divide="ignore"):
        leading = 10.0 ** np.floor(np.log10(np.maximum(size, _SMALLEST_P)))
    slack = np.zeros(len(values))
    for first_place in (np.ones(len(values)), leading):
        for places in range(1, 10):
            unit = first_place * 10.0**-places
            units = size / unit
            # A tiny p-value is a whole number of units only if it was saved as zero.
            if (np.abs(units - units.round()) <= 1e-12 * units).all():
                slack = np.maximum(slack, unit * (0.5 + 1e-9))
                break
    return slack


def adjustment(table: pd.DataFrame) -> str | None:
    """The method by which the table's own p-values give its adjusted ones, if there is one."""
    if "adj.P.Val" not in table:
        return None
    p, adjusted = table["P.Value"].to_numpy(), table["adj.P.Val"].to_numpy()
    slack, adjusted_slack = rounding(p) + 1e-9 * p, rounding(adjusted) + _SMALLEST_P * len(p)
    for method in ("BH", "BY", "holm", "bonferroni", "none"):
        low, high = (adjust_p_values(np.clip(bound, 0, 1), method) for bound in (p - slack, p + slack))
        if ((low - adjusted_slack <= adjusted) & (adjusted <= high + adjusted_slack)).all():
            return method
    return None


def pair_tables(r: SavedTable, ours: SavedTable) -> Pair:
    """Index both tables by the columns of names that they share most."""
    r_names, our_names = _shared_names(r, ours)
    r_types, our_types = _cell_types(r), _cell_types(ours)
    if r_types is not None and our_types is not None:
        r_names, our_names = r_types + ": " + r_names, our_types + ": " + our_names
    elif any(types is not None and types.nunique() > 1 for types in (r_types, our_types)):
        raise InputError("one table has several cell types, and the other has no cell_type or assay column")
    methods = ours.labels.get("df_method")
    mixed = "z.std" in r.numbers or "F.std" in r.numbers or methods is not None
    default_test = methods is not None and bool((methods == DEFAULT_DF_METHOD).any())
    pair = Pair(_by_gene(r, r_names), _by_gene(ours, our_names), mixed, default_test)
    if pair.r.empty:
        raise InputError(f"no gene has a p-value in both {r.name} and {ours.name}")
    if ("F" in pair.r and "t" in pair.ours) or ("t" in pair.r and "F" in pair.ours):
        raise InputError(
            "one table is an F-test of several coefficients, and the other a t-test of one. "
            "topTable tests all coefficients at once unless `coef` names one"
        )
    return pair


def _cell_types(table: SavedTable) -> pd.Series | None:
    return next((table.labels[name] for name in _CELL_TYPE_COLUMNS if name in table.labels), None)


def _shared_names(r: SavedTable, ours: SavedTable) -> tuple[pd.Series, pd.Series]:
    """R's names can be its row names or any column. Ours are the first column, or else an annotation."""
    r_columns = [column for name, column in r.labels.items() if name not in _CELL_TYPE_COLUMNS]
    our_columns = [column for name, column in ours.labels.items() if name not in _CELL_TYPE_COLUMNS]
    for table, columns in ((r, r_columns), (ours, our_columns)):
        if not columns:
            raise InputError(f"{table.name} has no column of gene names: save it with its row names")
    for our_names in our_columns:
        known = set(our_names) - {""}
        shared = [0 if _is_row_number(column) else len(known.intersection(column)) for column in r_columns]
        r_names = r_columns[int(np.argmax(shared))]
        if max(shared) > min(len(known), r_names.nunique()) / 2:
            return r_names, our_names
    raise InputError(
        f"the tables share too few gene names: {r.name} has {listing(r_columns[0], 3)}, "
        f"and {ours.name} has {listing(our_columns[0], 3)}"
    )


def _is_row_number(names: pd.Series) -> bool:
    return names.name == "" and names.tolist() == [str(row + 1) for row in range(len(names))]


def _by_gene(table: SavedTable, names: pd.Series) -> pd.DataFrame:
    """The tested rows. Genes that share a name are told apart by their order of expression."""
    numbers = table.numbers[table.numbers["P.Value"].notna()]
    ordered = names[numbers.get("AveExpr", numbers["P.Value"]).sort_values(kind="stable").index]
    copy = ordered.groupby(ordered).cumcount()
    unique = ordered.where(copy == 0, ordered + " (" + (copy + 1).astype(str) + ")")
    return numbers.set_axis(pd.Index(unique[numbers.index], name="gene"))
