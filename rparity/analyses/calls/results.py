"""What is compared of a result: each of R's fields, under Python's name for it."""

from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from cytepool import compat
from cytepool.formula import parse_formula
from rparity.analyses.calls.functions import COMPAT
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.tables import tables_of, texts
from rparity.analyses.calls.translation import NoEqual, zero_based
from rparity.analyses.calls.values import Described, as_fields, fields_of, python_name, r_labels

_STYLES = (".pch", ".cex", ".col", ".lty", ".delta")
"""How R would draw voom's plot."""

_COLUMNS = {
    "lsmean": "emmean",
    "asymp.LCL": "lower.CL",
    "asymp.UCL": "upper.CL",
    "z.ratio": "t.ratio",
    "deviance": "-2*log(L)",
}
"""Other names that R has for Python's columns."""

_ESTIMATES = pd.Index(["Estimate", "Std. Error"], dtype=object)
_OF_MEANS = ("emmeans", "lsmeans", "pairs", "contrast", "summary", "test")
_LEAST_GAP = 1e-6
"""An eigenvector's rounding error is about 1e-16 over the relative gap to the next eigenvalue."""

_TUKEY_FLOOR = 1e-6
"""R takes Tukey's p-value as 1 less an integral with about 8 correct decimals."""

_results: "WeakKeyDictionary[RCall, Any]" = WeakKeyDictionary()


def r_result(call: RCall) -> Any:
    """R's result in the form of Python's. A model stays R's description of it."""
    if call not in _results:
        _results[call] = _in_pythons_terms(call, call.result)
    return _results[call]


def _in_pythons_terms(call: RCall, result: Any) -> Any:
    if call.name == "model.matrix":
        renamed = dict(call.arguments).get("renamed")
        return result.rename(columns=plain_names(renamed)) if renamed else result
    if call.name == "arrayWeights":  # R's names may be the row numbers of `var.design`.
        return np.asarray(result)
    if call.name == "residuals" and getattr(call.arguments[0][1], "r_class", "") == "VarParFitList":
        return result.set_axis(call.arguments[0][1]["fractions"].index)  # R leaves out the genes' names.
    if call.name == "calcVarPart" and getattr(call.arguments[0][1], "r_class", "") == "lmerMod":
        return result.rename(plain_names(call.arguments[0][1].get("renamed")))
    if call.name == "varPartConfInf" and isinstance(result, dict):
        return list(result.values())
    if call.name == "ids2indices":
        return zero_based(result)
    if call.package in COMPAT or call.name in ("lmer", "p.adjust") or "arguments" not in call.record:
        return result if getattr(result, "r_class", "") in ("lmerMod", "VarParFitList") else as_fields(result)
    model = call.arguments[0][1]
    return _of_model(call.name, result, plain_names(model.get("renamed")) if isinstance(model, dict) else str)


def _of_model(function: str, result: Any, plain: Any) -> Any:
    if isinstance(result, Described):
        if result.r_class in ("emm_list", "summary_eml"):
            pairs = zip(("emmeans", "contrasts"), result.values(), strict=False)
            return {name: _of_model("", each, str) for name, each in pairs if not has_nothing(each)}
        if result.r_class == "coef.mer":
            return {name: table.rename(columns=plain) for name, table in result.items()}
        if is_of_contrasts(result):
            table = result["table"].drop(columns=names_of(result["factors"]))
            table.insert(0, "contrast", contrast_names(result))
            return _of_model(function, table, plain)
        return _of_model(function, result.get("table", result.get("coefficients")), plain)
    if not isinstance(result, pd.DataFrame | pd.Series):
        return result
    if function in ("AIC", "BIC"):
        return result[function].tolist()
    if function in ("fitted", "residuals", "predict"):
        return result.dropna().to_numpy() if function != "predict" else result.to_numpy()
    if isinstance(result, pd.Series):
        return result.rename(plain)
    if _COLUMNS.keys() & set(result.columns.tolist()):
        result = result.rename(columns=_COLUMNS)
    if function == "anova" and "Chisq" in result:  # R's rows have the names of the variables.
        return result.reset_index(drop=True)
    if function == "Anova" and "Df.res" in result:  # A term without a test has 0 or NA there, by the type.
        result = result.assign(**{"Df.res": result["Df.res"].where(result["Df"] > 0)})
    return result.rename(plain) if plain is not str and result.index.dtype == object else result


def names_of(names: Any) -> list[str]:
    """None, one or several of R's names, as a list."""
    return [] if names is None else np.atleast_1d(names).tolist()


def estimate_name(shown: Described) -> str:
    """That of the estimates in emmeans' table, such as "emmean" or "ratio". Their SEs follow them."""
    columns = shown["table"].columns
    if not columns.is_unique:
        raise NoEqual(f"its table has two columns named {columns[columns.duplicated()][0]}")
    return columns[columns.get_loc("SE") - 1]


def is_of_contrasts(result: Described) -> bool:
    """Whether a result is a table of emmeans that has contrasts."""
    return result.r_class == "summary_emm" and estimate_name(result) in ("estimate", "ratio")


def contrast_names(shown: Described) -> list[str]:
    """Those of emmeans' table, which has a column of names for each factor of an interaction."""
    return list(
        map(
            ", ".join, zip(*(texts(shown["table"][name]) for name in names_of(shown["factors"])), strict=True)
        )
    )


def has_nothing(means: Described) -> bool:
    """Whether emmeans found nothing to contrast, as in the single mean of a number."""
    return "(nothing)" in _of_model("", means, str).iloc[:1, 0].tolist()


def plain_names(renamed: dict[str, str] | None) -> Any:
    """Gives a coefficient's name once each part such as `y$samples$group` has become a variable."""

    def rename(name: str) -> str:
        for code in sorted(renamed or (), key=len, reverse=True):
            name = name.replace(code, renamed[code])  # type: ignore[index]
        return name

    return rename if renamed else str


def r_tables(call: RCall) -> dict[str, pd.DataFrame]:
    """The tables of R's result."""
    return tables_of_result(call.name, r_result(call))


def tables_of_result(function: str, result: Any) -> dict[str, pd.DataFrame]:
    """Each table of a result, of R's or of Python's, by its name."""
    if function == "lmer":
        return _model_tables(result)
    if function == "fitVarPartModel":
        return table_of_models(result)
    if function == "varPartConfInf" and isinstance(result, dict):  # R's is recorded as a list.
        return dict(tables_of(list(result.values())))
    if (fields := fields_of(result)) is not None:
        # `assign` comes from an attribute of the design, which is not recorded. The sequences compare it.
        result = {name: value for name, value in fields.items() if name != "assign"}
        if isinstance(result.get("formula"), str):
            result["formula"] = str(parse_formula(result["formula"]))
        if isinstance(result.get("data"), pd.DataFrame):  # The recorder gives it in the formula's order.
            result["data"] = result["data"].sort_index(axis=1)
        if "qr" in result:
            result["qr"] = _multiplied_out(result["qr"])
        if (
            isinstance(targets := result.get("targets"), pd.DataFrame)
            and r_labels(targets.index).str.isdecimal().all()
        ):
            result["targets"] = targets.reset_index(drop=True)  # R's subsets keep the numbers of the rows.
        if isinstance(result.get("genes"), pd.DataFrame):  # R's row names there may be out of date.
            result["genes"] = result["genes"].reset_index(drop=True)
    if function in _OF_MEANS:
        return {name: _above_floor(table) for name, table in tables_of(result)}
    if function == "plotMDS":
        result |= {name: _pointing_up(result[name]) for name in "xy"}
        result["eigen_vectors"] = _distinct_vectors(result["eigen_vectors"], result["eigen_values"])
    return {python_name(name): table for name, table in tables_of(result) if not name.endswith(_STYLES)}


def _multiplied_out(qr: compat.Fields) -> dict[str, Any]:
    """A QR decomposition with Q times R in place of its factors, whose signs rounding decides."""
    packed, firsts = np.asarray(qr.qr)[:, : qr.rank], np.atleast_1d(qr.qraux)
    product = np.triu(packed)
    for k in reversed(np.flatnonzero(firsts[: min(qr.rank, len(packed) - 1)])):
        vector = np.append(firsts[k], packed[k + 1 :, k])
        product[k:] -= np.outer(vector, vector @ product[k:]) / firsts[k]
    return {"product": product, "shape": np.shape(qr.qr), "pivot": qr.pivot, "rank": qr.rank, "tol": qr.tol}


def table_of_models(result: Any) -> dict[str, pd.DataFrame]:
    """The "fractions" of a list of models, or the "values" of a function of each, with a row for a gene."""
    if isinstance(result, Described):
        return {name: result[name] for name in ("fractions", "values") if name in result}
    if isinstance(result, dict):
        return {"values": pd.DataFrame([np.ravel(each) for each in result.values()], list(result))}
    return {"fractions": compat.variancePartition.extractVarPart(result)}


def _above_floor(table: pd.DataFrame) -> pd.DataFrame:
    return (
        table.assign(**{"p.value": table["p.value"].clip(lower=_TUKEY_FLOOR)})
        if "p.value" in table
        else table
    )


def _pointing_up(coordinates: Any) -> Any:
    """The sign of a dimension means nothing."""
    return coordinates * np.sign(np.sqrt(np.arange(len(coordinates))) @ np.asarray(coordinates))


def _distinct_vectors(vectors: pd.DataFrame, eigenvalues: np.ndarray) -> pd.DataFrame:
    """The eigenvectors, with zeros for those of a repeated eigenvalue, which rounding may rotate at will."""
    gaps = np.abs(np.diff(eigenvalues, prepend=np.inf, append=np.inf))
    return _pointing_up(vectors) * (np.minimum(gaps[:-1], gaps[1:]) > _LEAST_GAP * eigenvalues.max())


def _model_tables(model: Any) -> dict[str, pd.DataFrame]:
    """The coefficients, the standard deviation of each random effect and of the errors, and the criterion."""
    if isinstance(model, Described):
        names = map(plain_names(model["renamed"]), model["estimates"].index)
        columns = model["estimates"], np.atleast_1d(model["standard_errors"])
        variances, sigma, criterion = (
            [np.diag(each) for each in covariances(model)],
            model["sigma"],
            model["criterion"],
        )
    else:
        fit = model.part.fit
        names, columns = (
            fit.design.coefficient_names,
            (fit.coefficients[0], np.sqrt(np.diag(fit.covariance[0]))),
        )
        variances, sigma, criterion = [fit.variance_components[0]], model.sigma, -2 * model.log_likelihood
    return {
        "coefficients": pd.DataFrame(np.column_stack(columns), _labels(tuple(names)), _ESTIMATES),
        "standard deviations": pd.DataFrame(np.sqrt(np.concatenate([*variances, [sigma**2]]))),
        "criterion": pd.DataFrame([[criterion]]),
    }


@lru_cache
def _labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, dtype=object)


def covariances(model: Described) -> list[np.ndarray]:
    """That of each random term of R's model, in lme4's order. Theta has their lower factors by columns."""
    entries, found = iter(np.atleast_1d(model["theta"])), []
    for size in np.atleast_1d(model["sizes"]):
        factor = np.array([[next(entries) if j >= i else 0 for j in range(size)] for i in range(size)])
        found.append(model["sigma"] ** 2 * factor.T @ factor)
    return found
