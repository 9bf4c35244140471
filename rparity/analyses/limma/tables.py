"""The table stage: moderated tests, intervals, adjustments and decisions, on R's fit and prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.limma.fits import Fitted
from rparity.analyses.limma.priors import r_residual_df
from rparity.analyses.limma.result_tables import ADJUSTMENTS, DECISION_LFC
from rparity.analyses.limma.steps import Moderation, Tables, Tests, adjusted, columns_of, tables_of
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.results import comparable
from rparity.engine import Finding, own_size

Rules = Callable[[str, Floats, Floats], Sequence[Finding]]
"""What may explain a column, given its name and both sides' comparable values."""


def r_prior(ledger: StudyLedger, fitted: Fitted) -> stats.VariancePrior:
    """R's variances, prior and posterior."""
    variance, df, posterior = (
        ledger[f"prior/{name}"].astype(float) for name in ("variance", "df", "posterior")
    )
    residual = _r_sigma(ledger, fitted) ** 2, r_residual_df(ledger, fitted.source)
    return stats.VariancePrior(*residual, None, variance, df, posterior, "R's")


def _r_sigma(ledger: StudyLedger, fitted: Fitted) -> Floats:
    """limma also tests a gene without a sigma of its own, for which any will do."""
    sigma = ledger[f"{fitted.source}/sigma"]
    return np.where(sigma > 0, sigma, 1.0)


def on_r_fit(ledger: StudyLedger, fitted: Fitted, names: Sequence[str], where: Flags) -> Tests:
    """Tests of our type that hold R's estimates, standard errors and df."""
    columns, source = ledger.case.contrasts.index.get_indexer(list(names)), fitted.source
    estimate = np.where(where[:, None], ledger[f"{source}/estimate"][:, columns], np.nan)
    errors = ledger[f"{source}/stdev_unscaled"][:, columns] * _r_sigma(ledger, fitted)[:, None]
    df = (
        ledger[f"{source}/df"][:, columns]
        if ledger.case.mixed
        else r_residual_df(ledger, source)[:, None] + 0 * errors
    )
    tests = columns_of(ledger.case, fitted.tests, names)
    return replace(tests, estimate=estimate, standard_error=errors, df=df, t=estimate / errors)


def r_tables(ledger: StudyLedger) -> Tables:
    """R's columns. Where treat has no test, its t of 0 is read as NaN. It keeps a B that is not its own."""
    tables: Tables = {}
    for name, values in ledger.recording.outputs.items():
        stage, table, column = [*name.split("/"), "", ""][:3]
        if stage == "table" and table in ("t", "treat", "f") and (table, column) != ("treat", "B"):
            is_untested = (
                np.isnan(ledger["table/treat/P.Value"]) & (column == "t") if table == "treat" else False
            )
            tables.setdefault(table, {})[column] = np.where(is_untested, np.nan, values)
    return {table: columns for table, columns in tables.items() if table != "f" or "F" in columns}


def check_tables(ledger: StudyLedger, fitted: Fitted, rules: Rules = lambda *_: ()) -> Tables:
    """Check the tables of single contrasts. Returns ours for R's fit."""
    ledger.stage, kept = "table", fitted.kept
    case, moderation = ledger.case.with_options(f_test=()), Moderation(r_prior(ledger, fitted))
    means = ledger[f"{fitted.source}/mean"]
    tables = tables_of(case, lambda names: on_r_fit(ledger, fitted, names, kept), moderation, means)
    for table, columns in tables.items():
        compare_table(ledger, table, columns, kept, rules)
    p = ledger["table/p"]
    for method in ADJUSTMENTS:
        reference = ledger[f"table/adjusted/{method}"]
        ledger.compare(f"{method} adjustment", "closed form", adjusted(p, method), reference, where=kept)
    for method in ("separate", "global"):
        calls = stats.decide_tests(p, tables["t"]["logFC"], method=method, lfc=DECISION_LFC)
        ledger.compare(
            f"{method} decisions", "identical", calls, ledger[f"table/decisions/{method}"], where=kept
        )
    return tables


def compare_table(
    ledger: StudyLedger,
    table: str,
    columns: Mapping[str, Floats],
    where: Flags,
    rules: Rules,
    tolerance: str = "closed form",
) -> None:
    """Those of `columns` that R's table has."""
    for column, values in r_tables(ledger).get(table, {}).items():
        if column in columns:
            ours, reference = comparable(column, columns[column]), comparable(column, values)
            quantity, scale, findings = (
                quantity_name(table, column),
                own_size(reference),
                rules(column, ours, reference),
            )
            ledger.compare(quantity, tolerance, ours, reference, scale=scale, where=where, findings=findings)


def quantity_name(table: str, column: str) -> str:
    """What a column of the "t", "treat" or "f" table is called in a report."""
    name = f"log {column}" if "P.Val" in column else column
    return (
        name
        if table == "t" or column in ("F", "F.std")
        else f"{name} of {'treat' if table == 'treat' else 'F'}"
    )
