"""Two tables side by side, and how far apart their numbers are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from cytepool.arrays import Floats
from cytepool.stats import adjust_p_values
from rparity.tolerances import TOLERANCES
from rparity.user.tables.reading import FRACTIONS, MODEL, TOP_TABLE, letters

TOLERANCE = TOLERANCES["statistic"]
ALLOWED_ERROR = 0.1
"""No gene may be further off than this, even among those that may miss the tolerance."""

DEFAULT_DF_METHOD = "kenward-roger-weighted"
_SMALLEST_P = 1e-300
_SAME_EXPRESSION = 1e-5
"""AveExpr follows from the counts and library sizes alone, so it agrees this closely or something differs."""

_P_VALUES = ("pvalue", "adjpval", "prt", "prf", "prz", "prchisq")
_ESTIMATES = ("logfc", "cil", "cir", "estimate", "emmean", "lowercl", "uppercl", "asymplcl", "asympucl")
_LIKELIHOODS = ("aic", "bic", "loglik", "deviance", "2logl")
_IN_DATA_UNITS = ("se", "stderror", "sumsq", "meansq")
_STATISTICS = (
    "tvalue",
    "zvalue",
    "tratio",
    "zratio",
    "fvalue",
    "chisq",
    "lrt",
    "df",
    "numdf",
    "dendf",
    "npar",
)
"""Columns by their `letters`, for the scale on which each is compared."""


@dataclass(frozen=True, eq=False)
class Pair:
    """The results in two tables, each indexed by gene or, for one model, by the name of the row.

    Attributes:
        kind: What they are tables of.
        all_r: Every row of R's table that has a p-value or, in another kind, any result.
        all_ours: The same of cytepool's.
        mixed: Whether either table shows that it is of a mixed model.
        default_test: Whether cytepool's shows that it is of the default test, and not of R's.
        other_columns: Of R's table and of cytepool's, those that neither hold results nor name the rows.
    """

    kind: str
    all_r: pd.DataFrame
    all_ours: pd.DataFrame
    mixed: bool
    default_test: bool
    other_columns: tuple[list[str], ...]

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
        return self.kind != MODEL and len(self.all_r) < len(self.all_ours) and adjustment(self.all_r) is None

    @cached_property
    def compared(self) -> list[str]:
        """The columns that are compared."""
        return [
            column for column in self.ours if self.has(column) and (column, self.kind) != ("B", TOP_TABLE)
        ]

    @property
    def not_compared(self) -> dict[str, str]:
        """Every other column that does not name the rows, with the reason."""
        reasons = dict.fromkeys([*self.other_columns[0], *self.other_columns[1]], "not a known result")
        for side, table in (("R's", self.r), ("cytepool's", self.ours)):
            reasons |= {column: f"only in {side} table" for column in table if not self.has(column)}
        skipped = [column for column in self.ours if self.has(column) and column not in self.compared]
        return reasons | dict.fromkeys(skipped, "a few of the top genes move it for all")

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
        spread = ours.get("SE", ours.get("Std. Error"))
        if spread is None:
            spread = (ours.get("logFC", np.nan) / ours.get("t", pd.Series(np.nan, ours.index))).abs()
        return spread.where(np.isfinite(spread) & (spread > 0), 1.0).to_numpy()

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Each gene's error in each shared column, beyond what rounding accounts for."""
        columns = {column: self._errors(column) for column in self.compared}
        return pd.DataFrame(columns, index=self.r.index)

    @cached_property
    def expression_change(self) -> tuple[float, float]:
        """How far R's AveExpr is shifted, and how far it scatters around that. Rounding counts as zero."""
        if not self.has("AveExpr"):
            return 0.0, 0.0
        noise = _SAME_EXPRESSION + float(np.median(self.rounding("AveExpr")))
        shift, scatter = _centre_and_spread(self.change("AveExpr"))
        return (shift if abs(shift) > noise else 0.0), (scatter if scatter > noise else 0.0)

    def differs(self, column: str) -> bool:
        """Whether both tables have the column, and it is further off than it may be."""
        return self.has(column) and self.is_beyond(self.errors[column])

    def is_beyond(self, errors: pd.Series) -> bool:
        """Whether more of these errors are beyond the tolerance than may be, or any is far beyond it."""
        return bool((errors > TOLERANCE.limit).sum() > self.allowance or (errors > ALLOWED_ERROR).any())

    @property
    def allowance(self) -> int:
        """The genes that may differ a little: 1% of a mixed model's, since lme4 misses some optima."""
        return len(self.r) // 100 if self.mixed else 0

    def _errors(self, column: str) -> Floats:
        """Estimates are measured in standard errors, and p-values as z-statistics. No unit matters."""
        ours, r, slack = self.ours[column].to_numpy(), self.r[column].to_numpy(), self.rounding(column)
        nearest = np.where(np.isnan(ours), r, np.clip(ours, r - slack, r + slack))
        name, scale = "" if self.kind == FRACTIONS else letters(column), None
        if name in _ESTIMATES:
            ours, nearest = ours / self.standard_error, nearest / self.standard_error
        elif name in _P_VALUES:
            ours, nearest = (special.ndtri(np.clip(p, _SMALLEST_P, 1) / 2) for p in (ours, nearest))
        elif name in _LIKELIHOODS:
            scale = np.ones(len(r))
        elif name in _IN_DATA_UNITS:
            scale = np.abs(r)
        elif column.endswith("%") and self.kind == MODEL:  # The limits of an interval.
            scale = np.ptp(self.ours.to_numpy(), axis=1)
        elif (
            name not in _STATISTICS and self.kind == MODEL
        ):  # Variances and random effects, which may be zero.
            scale = np.abs(r) + np.nanmax(np.abs(r), initial=0) / 100
        return TOLERANCE.errors(ours, nearest, scale)


def _centre_and_spread(values: Floats) -> tuple[float, float]:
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
