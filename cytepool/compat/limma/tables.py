"""Tables of the top genes: `topTable` and `topTreat`."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats, Integers
from cytepool.compat.arguments import option, per_label, table_of
from cytepool.compat.base import p_adjust
from cytepool.compat.labels import named_positions
from cytepool.compat.limma.fitting import any_fit, require_fit
from cytepool.compat.objects import MArrayLM
from cytepool.errors import InputError
from cytepool.formula import INTERCEPT, make_name
from cytepool.stats.numerics.ordering import stable_order


class Default(Enum):
    """A default of R's that is read from another argument, where None has a meaning of its own."""

    FIT_GENES = "fit.genes"

    def __repr__(self) -> str:
        return str(self.value)


SORT_COLUMNS = {
    **dict.fromkeys(["logFC", "M"], "logFC"),
    **dict.fromkeys(["AveExpr", "A", "Amean"], "AveExpr"),
    **dict.fromkeys(["P", "p"], "P.Value"),
    **dict.fromkeys(["t", "T"], "t"),
    "B": "B",
    "none": None,
}
"""R's spellings of `sort.by`, and the column that each means."""


def topTable(
    fit: MArrayLM,
    coef: Any = None,
    number: float = 10,
    genelist: Any = Default.FIT_GENES,
    adjust_method: str | None = "BH",
    sort_by: str = "B",
    resort_by: str | None = None,
    p_value: float = 1,
    fc: float | None = None,
    lfc: float | None = None,
    confint: bool | float = False,
) -> pd.DataFrame:
    """The genes with the most evidence of a change.

    Args:
        fit: From `eBayes` or `treat`. For one coefficient, it may also be a fit of `dream`.
        coef: The name of a coefficient, or several names for their F-test. By default, all but the intercept.
        number: The most genes to list. `numpy.inf` lists all.
        genelist: The annotation to show. By default, the fit's.
        adjust_method: A method of `p_adjust`.
        sort_by: "B", "p", "t", "logFC", "AveExpr" or "none". For an F-test, "F" or "none".
        resort_by: The order in which to show the genes that were chosen. Here "t" and "logFC" are signed.
        p_value: The largest adjusted p-value to list.
        fc: The least fold change to list. If it is given, `lfc` is not used.
        lfc: The least log2 fold change to list.
        confint: Whether to add 95% confidence limits, or their level.

    Returns:
        The annotation, and then `logFC`, `CI.L` and `CI.R` if asked for, `AveExpr`, `t`, `P.Value`,
        `adj.P.Val` and `B`. An F-test has a column for each coefficient, `AveExpr`, `F`, `P.Value` and
        `adj.P.Val`. If genes share a name, the names are the column `ID` and the index holds positions.

    >>> from cytepool.compat.limma import eBayes, lmFit
    >>> fit = eBayes(lmFit(np.random.default_rng(0).normal(size=(100, 4))))
    >>> list(topTable(fit, number=3).columns)
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B']
    """
    if not any_fit(fit)._has("t"):
        raise InputError("The fit has no tests yet. Run eBayes or treat first")
    chosen = tested_columns(fit, coef)
    if len(chosen) != 1:  # A mixed model's t-tests are only listed, but its F-tests would be made here.
        require_fit(fit)
    if fc is not None and not fc >= 1:
        raise InputError(f"fc must be at least 1, got {fc}")
    least = float(np.log2(fc)) if fc is not None else lfc or 0.0
    if len(chosen) == 1:
        columns = t_columns(fit, int(chosen[0]), confint)
    elif fit.treat_lfc is not None or not fit._has("F"):
        raise InputError(
            "Name one coefficient in coef. Several can be tested together only after eBayes (not treat), and "
            "only if every coefficient of the design can be estimated"
        )
    elif len(chosen) == fit.shape[1]:
        columns = _vectors(fit, F=fit.F, **{"P.Value": fit.F_p_value})
    else:
        joint = fit._f_tests(chosen)
        columns = {"F": joint.statistic, "P.Value": joint.p_value}
    return listed_genes(
        fit, chosen, columns, number, genelist, adjust_method, sort_by, resort_by, p_value, least
    )


def listed_genes(
    fit: MArrayLM,
    chosen: Integers,
    tests: dict[str, Floats],
    number: float,
    genelist: Any,
    adjust_method: str | None,
    sort_by: str,
    resort_by: str | None,
    p_value: float,
    least: float,
) -> pd.DataFrame:
    """The table of a test of the `chosen` coefficients, whose columns are `tests`. See `topTable`."""
    is_joint, estimates, columns = "F" in tests, fit._array("coefficients")[:, chosen], {}
    if is_joint:
        tests = _vectors(fit, AveExpr=fit.Amean) | tests
        by = option("F" if sort_by == "B" else sort_by, "sort_by", ("F", "none"))
        sort_by, resort_by = "none" if by == "none" else "p", None
    for name, values in tests.items():
        columns[name] = values
        if name == "P.Value":
            columns["adj.P.Val"] = p_adjust(values, adjust_method or "BH")
    is_listed = None if p_value >= 1 and least <= 0 else columns["adj.P.Val"] <= p_value
    if least > 0:
        is_listed &= (np.abs(estimates) > least if is_joint else np.abs(estimates) >= least).any(axis=1)
    rows = _top_rows(columns, is_listed, number, sort_by, resort_by)
    shown = [*(zip(fit.columns[chosen], estimates.T, strict=True) if is_joint else ()), *columns.items()]
    return _gene_table(fit, genelist, shown, rows, "ProbeID" if is_joint else "ID")


def topTreat(
    fit: MArrayLM, coef: Any = None, sort_by: str = "p", resort_by: str | None = None, **arguments: Any
) -> pd.DataFrame:
    """The genes with the most evidence of a change beyond the threshold of `treat`.

    Args:
        fit: From `treat`.
        coef: The name of one coefficient. By default the first, as in R.
        sort_by: As for `topTable`, but not "B".
        resort_by: Has no effect, as in R. `topTable` takes it.
        arguments: Other arguments of `topTable`, such as `number`.

    Returns:
        The columns of `topTable`, without `B`.

    >>> from cytepool.compat.limma import lmFit, treat
    >>> topTreat(treat(lmFit(np.random.default_rng(0).normal(size=(100, 4)))), number=3).shape
    (3, 5)
    """
    require_fit(fit)
    if np.ndim(coef) and len(coef) != 1:
        raise InputError("coef must name one coefficient, because treat cannot test several together")
    coef = fit.columns[0] if coef is None else coef
    return topTable(fit, coef, sort_by=sort_by, **arguments)


def tested_columns(fit: MArrayLM, coef: Any) -> Integers:
    """The positions of the columns that R's argument `coef` means."""
    if coef is not None:
        chosen = named_positions(coef, fit.columns, "coef")
        if not len(chosen):
            raise InputError("coef is empty. Name at least one coefficient")
        chosen = np.array([*dict.fromkeys(chosen.tolist())])
        return (
            np.sort(chosen) if len(chosen) == fit.shape[1] else chosen
        )  # As in R, all keep the fit's order.
    if fit.treat_lfc is not None or fit.shape[1] == 1:
        return np.array([fit.shape[1] - 1])
    return np.flatnonzero(fit.columns != INTERCEPT)


def _vectors(fit: MArrayLM, **fields: Any) -> dict[str, Floats]:
    return {
        name: per_label(each, fit.index, name, "genes") for name, each in fields.items() if each is not None
    }


def t_columns(fit: MArrayLM, column: int, confint: bool | float) -> dict[str, Floats]:
    """The columns of one coefficient's table, but for the adjusted p-values."""
    estimate, t, p, odds = fit._columns(column, "coefficients", "t", "p_value", "lods")
    columns = {"logFC": estimate}
    if confint:
        level = 0.95 if confint is True else confint
        columns["CI.L"], columns["CI.R"] = stats.confidence_limits(
            estimate, *fit._errors_and_df(column), level
        )
    columns |= _vectors(fit, AveExpr=fit.Amean) | {"t": t, "P.Value": p}
    return columns if odds is None else columns | {"B": odds}


def _top_rows(
    columns: Mapping[str, Floats], is_listed: Flags | None, number: float, sort_by: str, resort_by: str | None
) -> Integers:
    """The positions of the genes to show, in order. `is_listed` marks those that pass the filters."""

    def ordered(rows: Integers, by: str, name: str, by_size: bool) -> Integers:
        column = SORT_COLUMNS[option(by, name, SORT_COLUMNS)]
        if column is None:
            return rows
        if column not in columns:
            raise InputError(f"{name}={by!r} needs the column {column}, which this fit lacks. Use {name}='p'")
        values = columns[column][rows]
        values = np.abs(values) if by_size and column in ("logFC", "t") else values
        return rows[stable_order(values if column == "P.Value" else -values)]

    rows = np.arange(len(columns["P.Value"])) if is_listed is None else np.flatnonzero(is_listed)
    rows = ordered(rows, sort_by, "sort_by", by_size=True)[: int(max(min(number, len(rows)), 0))]
    return rows if resort_by is None else ordered(rows, resort_by, "resort_by", by_size=False)


def _gene_table(
    fit: MArrayLM, genelist: Any, columns: list[tuple[Any, Floats]], rows: Integers, vector_name: str
) -> pd.DataFrame:
    """The annotation and then the columns, for these rows. A vector of annotation is named `vector_name`."""
    genes, genelist = fit.index, fit.genes if genelist is Default.FIT_GENES else genelist
    numbers = np.empty((len(columns), len(rows)))
    for (_, values), shown in zip(columns, numbers, strict=True):
        shown[:] = values[rows]
    if genelist is None and genes.is_unique:
        return pd.DataFrame(numbers.T, genes.take(rows), _r_names(*(name for name, _ in columns)), copy=False)
    annotation = table_of(genelist, genes, vector_name if np.ndim(genelist) == 1 else "genelist", "genes")
    if not genes.is_unique:
        annotation = annotation.reset_index(drop=True)
        annotation["ID0" if "ID" in annotation else "ID"] = genes
    annotation = annotation.take(rows)
    table = pd.concat([annotation, pd.DataFrame(numbers.T, annotation.index, copy=False)], axis=1)
    table.columns = _r_names(*annotation.columns, *(name for name, _ in columns))
    return table


def _r_names(*columns: Any) -> list[str]:
    """The names that R's `data.frame` gives these columns: plain ones, and no two alike."""
    names = [make_name(str(name)) for name in columns]
    return [f"{name}.{names[:j].count(name)}" if name in names[:j] else name for j, name in enumerate(names)]
