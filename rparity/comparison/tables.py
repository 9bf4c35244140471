"""The table stage: moderated tests, intervals, adjustments and decisions, on R's fit and prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.comparison.checks import Explanation, Finding
from rparity.comparison.fits import Fitted, Tests
from rparity.comparison.ledger import Ledger, agrees, own_size
from rparity.comparison.priors import r_residual_df
from rparity.reference import ADJUSTMENTS, DECISION_LFC

FLOOR = 1e-300
"""variancePartition's topTable raises smaller p-values to this."""

FLOOR_Z = -float(ndtri(FLOOR / 2))


def r_prior(ledger: Ledger, fitted: Fitted) -> stats.VariancePrior:
    """R's prior and posterior, for tests whose standard errors are unscaled."""
    recorded = (ledger[f"prior/{name}"].astype(float) for name in ("variance", "df", "posterior"))
    variance, df, posterior = recorded
    return stats.VariancePrior(
        np.ones(len(df)), r_residual_df(ledger, fitted), None, variance, df, posterior, "R's"
    )


def columns_of(ledger: Ledger, tests: Tests, names: Sequence[str]) -> Tests:
    """The tests of some of the case's contrasts."""
    return tests.with_contrasts(ledger.case.contrasts.loc[list(names)])


def on_r_fit(ledger: Ledger, fitted: Fitted, names: Sequence[str], where: Flags) -> Tests:
    """Tests of our type that hold R's estimates, unscaled standard errors and df."""
    columns, source = ledger.case.contrasts.index.get_indexer(list(names)), fitted.source
    estimate = np.where(where[:, None], ledger[f"{source}/estimate"][:, columns], np.nan)
    errors = ledger[f"{source}/stdev_unscaled"][:, columns]
    df = (
        ledger["dream/df"][:, columns]
        if source == "dream"
        else ledger["limma/residual_df"][:, None] + 0 * errors
    )
    tests = columns_of(ledger, fitted.tests, names)
    return replace(tests, estimate=estimate, standard_error=errors, df=df, t=estimate / errors)


def r_column(ledger: Ledger, table: str, column: str) -> Floats:
    """A column of R's "t", "treat" or "f" table. Where treat has no test, its t of 0 is read as NaN."""
    values = ledger[f"table/{table}/{column}"]
    return np.where(np.isnan(ledger["table/treat/P.Value"]), np.nan, values) if table == "treat" else values


def comparable(column: str, values: Floats) -> Floats:
    """A column as it is compared: p-values by their logarithms, whose errors do not grow with t."""
    if "P.Val" not in column:
        return values
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 1e-305))  # Beyond, doubles lose digits.


def t_columns(tests: stats.ModeratedTests) -> dict[str, Floats]:
    """The columns of topTable."""
    lower, upper = stats.confidence_limits(tests.estimate, tests.standard_error, tests.df_total)
    adjusted = np.column_stack([stats.adjust_p_values(p, "BH") for p in tests.p_value.T])
    columns = {"logFC": tests.estimate, "t": tests.t, "P.Value": tests.p_value, "adj.P.Val": adjusted}
    return columns | {"B": tests.lods, "z.std": tests.z, "CI.L": lower, "CI.R": upper}


def treat_columns(tests: stats.ModeratedTests, lfc: float) -> dict[str, Floats]:
    """The columns of topTreat and getTreat."""
    treated = stats.treat_tests(tests.estimate, tests.standard_error, tests.df_total, lfc)
    return {"t": treated.t, "P.Value": treated.p_value, "z.std": treated.z}


def check_tables(ledger: Ledger, fitted: Fitted) -> None:
    """Check the tables of single contrasts."""
    prior, kept = r_prior(ledger, fitted), fitted.kept
    moderated = stats.moderated_t_tests(on_r_fit(ledger, fitted, ledger.case.tabulated, kept), prior)
    compare_table(ledger, "t", t_columns(moderated), kept, _interval_rule(ledger, moderated))
    if ledger.options.treat_lfc is not None:
        compare_table(ledger, "treat", treat_columns(moderated, ledger.options.treat_lfc), kept, {})
    p = ledger["table/p"]
    for method in ADJUSTMENTS:
        adjusted = np.column_stack([stats.adjust_p_values(column, method) for column in p.T])
        ledger.compare(
            f"{method} adjustment", "closed form", adjusted, ledger[f"table/adjusted/{method}"], where=kept
        )
    for method in ("separate", "global"):
        calls = stats.decide_tests(p, moderated.estimate, method=method, lfc=DECISION_LFC)
        ledger.compare(
            f"{method} decisions", "identical", calls, ledger[f"table/decisions/{method}"], where=kept
        )


def compare_table(
    ledger: Ledger, table: str, columns: dict[str, Floats], where: Flags, findings: dict[str, Finding]
) -> None:
    for column, values in columns.items():
        if f"table/{table}/{column}" not in ledger:
            continue
        ours, reference = comparable(column, values), comparable(column, r_column(ledger, table, column))
        reasons = [findings[column]] if column in findings else []
        if column in ("P.Value", "z.std") and ledger.case.mixed:
            reasons.append(
                floor_rule(ours, reference, "closed form", -np.log(FLOOR) if column == "P.Value" else FLOOR_Z)
            )
        quantity = quantity_name(table, column)
        ledger.compare(
            quantity, "closed form", ours, reference, scale=own_size(reference), where=where, findings=reasons
        )


def quantity_name(table: str, column: str) -> str:
    """What a column of the "t", "treat" or "f" table is called in a report."""
    name = f"log {column}" if "P.Val" in column else column
    return name if table == "t" or column == "F" else f"{name} of {'treat' if table == 'treat' else 'F'}"


def floor_rule(ours: Floats, reference: Floats, tolerance: str, largest: float = FLOOR_Z) -> Finding:
    """Our values are R's once they are cut off at the size that a p-value of 1e-300 gives them."""
    holds = agrees(tolerance, ours.clip(-largest, largest), reference, own_size(reference))
    return Finding(
        Explanation.Z_BEYOND_FLOOR, holds, lambda _: "its p-value is below 1e-300, where R's stops"
    )


def _interval_rule(ledger: Ledger, tests: stats.ModeratedTests) -> dict[str, Finding]:
    """R's rule, the df of the fit's first column for every interval, applied to our numbers."""
    if not (ledger.case.mixed and ledger.options.confint):
        return {}
    df = ledger["dream/first_column_df"] + ledger["prior/df"]
    limits = stats.confidence_limits(tests.estimate, tests.standard_error, df[:, None])

    def evidence(gene: int) -> str:
        return f"our interval is R's on the first column's {df[gene]:.4g} df"

    findings = {}
    for column, ours in zip(("CI.L", "CI.R"), limits, strict=True):
        reference = ledger[f"table/t/{column}"]
        holds = agrees("closed form", ours, reference, own_size(reference))
        findings[column] = Finding(Explanation.CONFIDENCE_INTERVAL_DF, holds, evidence)
    return findings
