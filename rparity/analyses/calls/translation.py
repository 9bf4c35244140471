"""R's recorded call as a line of Python: `cytepool.compat`'s function, on R's own arguments."""

import inspect
import keyword
import re
from dataclasses import dataclass, field
from functools import cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import cytepool
from cytepool import compat
from rparity.analyses.calls import versions
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.values import Described, Opaque, is_labelled, python_name, r_labels

NAMES = {name: getattr(compat, name) for name in compat.__all__} | {"cytepool": cytepool, "np": np, "pd": pd}
"""What the lines of Python may name."""

_WITHOUT_EFFECT = (
    "plot trace BPPARAM control quiet verbose showWarnings suppressWarnings hideErrorsInBackend col "
    "useInitialFit computeResiduals coding renamed"
)
"""Arguments that choose what R draws or prints, or how it shares out or optimises its work, and last the
recorder's notes on a formula."""

_HANDING_ON = {"topTreat": "topTable", "voomWithQualityWeights": "voom"}
_COEFFICIENTS = ("coef", "coefficients", "coefficient")
_OF_EACH_MODEL = {"summary": 'coefficients[["Estimate", "Std. Error", "t value"]]', "residuals": "residuals"}
"""For the functions that `fitVarPartModel` may apply to each model, the attribute of Python's model."""


class NoEqual(Exception):
    """A call cannot be made in Python. The message says what is missing."""


class Argument(NamedTuple):
    """A value that a line of Python uses, and the name of R's argument that it comes from."""

    name: str
    value: Any


@dataclass(eq=False)
class PythonCall:
    """An expression in which `_0`, `_1` and so on stand for values. No text of the user's is part of it.

    Attributes:
        code: The expression.
        arguments: The values.
        left_out: R's arguments that Python does not have. They may have had no effect.
        tolerance: The name of the tolerance for its result.
        is_of_means: Whether it stands for a call of emmeans.
    """

    code: str = ""
    arguments: list[Argument] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    tolerance: str = "closed form"
    is_of_means: bool = False

    def slot(self, name: str, value: Any) -> str:
        """Add a value, and give the name that stands for it."""
        self.arguments.append(Argument(name, value))
        return f"_{len(self.arguments) - 1}"

    def keywords(self, values: dict[str, Any]) -> list[str]:
        """Add arguments by name. One whose name is not Python's goes in a dict."""
        return [
            f"{name}={self.slot(name, value)}"
            if name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_"
            else f"**{{{self.slot('', name)}: {self.slot(name, value)}}}"
            for name, value in values.items()
        ]

    def written(self, codes: list[str]) -> str:
        """The expression, with this code in the places of the arguments."""
        return re.sub(r"\b_(\d+)\b", lambda slot: codes[int(slot[1])], self.code)

    def run(self, values: list[Any]) -> Any:
        """The result, with these values in the places of the arguments'."""
        return eval(_compiled(self.code), NAMES | {f"_{place}": each for place, each in enumerate(values)})


@cache
def _compiled(code: str) -> CodeType:
    return compile(code, "<ported call>", "eval")


def compat_call(call: RCall) -> PythonCall:
    """The call of `cytepool.compat` that equals R's."""
    name = python_name(call.name)
    path = name if call.package == "stats" else f"{call.package}.{name}"
    function = getattr(compat if call.package == "stats" else getattr(compat, call.package, None), name, None)
    if function is None:
        raise NoEqual(f"cytepool.compat has no {path}")
    parameters, python = _parameters(function), PythonCall(tolerance=_tolerance(call))
    named, dots, labelled = _sorted_arguments(call, parameters, python)
    if call.name == "calcVarPart" and re.search(r"(?<!\(1 )\|", named["fit"]["formula"]):
        raise NoEqual("calcVarPart of a model with random slopes is not compared")
    if missing := versions.newer_feature(call, named):
        raise NoEqual(missing)
    labelled |= versions.named_contrasts(call, named)
    defaults = versions.other_defaults(call, parameters, named)
    named |= {name: value for name, value in defaults.items() if name not in _WITHOUT_EFFECT.split()}
    if call.name == "model.matrix" and "coding" in dict(call.arguments):  # Only the recorder notes it.
        named.pop("contrasts_arg", None)
        if codings := other_codings(call):
            if not all(isinstance(each, str) for each in codings.values()):
                raise NoEqual("a factor has a matrix of contrasts")
            named["contrasts_arg"] = codings
    named = {key: _in_pythons_terms(call, key, value, named) for key, value in named.items()}
    parts: list[str] = []
    for key, parameter in parameters.items():
        is_data = key in named and (not parts or key in ("formula", "data") or np.ndim(named[key]) == 2)
        is_data = (is_data or (key in named and key == "index")) and key != "covariates"
        if parameter.kind != parameter.POSITIONAL_OR_KEYWORD or not is_data:
            break
        parts.append(python.slot(key, named.pop(key)))
    parts += [python.slot("contrast", each) for each in dots]
    applied = _applied_to_models(call, named.pop("fxn", None)) if call.name == "fitVarPartModel" else []
    if versions.centres_covariates(call) and named.get("covariates") is not None:
        applied = [
            "covariates={0} - np.mean({0}, axis=0)".format(python.slot("covariates", named.pop("covariates")))
        ]
    python.code = f"{path}({', '.join([*parts, *python.keywords(labelled | named), *applied])})"
    return python


def _applied_to_models(call: RCall, function: str | None) -> list[str]:
    """The argument `fxn`, unless R kept the models themselves."""
    if "fractions" in call.result:
        return []
    if function not in _OF_EACH_MODEL or call.result["values"] is None:
        raise NoEqual("the fxn of fitVarPartModel is R code, which rparity cannot translate")
    return [f"fxn=lambda model: model.{_OF_EACH_MODEL[function]}"]


def other_codings(call: RCall) -> dict[str, Any]:
    """The factors that R did not code by default: by treatment contrasts, or if ordered by polynomials."""
    given, found = dict(call.arguments), {}
    for name, coding in (given.get("coding") or {}).items():
        is_ordered = name.startswith("ordered(") or getattr(given["data"].dtypes.get(name), "ordered", False)
        usual = {"contr.poly" if is_ordered else "contr.treatment"}
        if name not in given["data"]:  # Such as factor(x), which may be ordered as x is.
            usual.add("contr.poly")
        if not (isinstance(coding, str) and coding in usual):
            found[name] = coding
    return found


@cache
def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    """With those of the function that it hands its other arguments to."""
    own = dict(inspect.signature(function).parameters)
    handed = _HANDING_ON.get(function.__name__)
    return (
        own | {k: each for k, each in _parameters(getattr(compat.limma, handed)).items() if k not in own}
        if handed
        else own
    )


def _sorted_arguments(
    call: RCall, parameters: Any, python: PythonCall
) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """Python's own arguments by name; and among R's dots the contrasts without a name, and those with one."""
    named, dots, labelled = {}, [], {}
    takes_contrasts = call.name.startswith("makeContrasts")
    for r_name, value in call.arguments:
        name = python_name(r_name)
        if not name and call.name in ("vcov", "residuals"):  # Their generics hand on all else among the dots.
            name = next((each for each in parameters if each not in named), "")
        starts = [
            each for each in parameters if name and each.startswith(name) and r_name not in call.defaults
        ]
        if takes_contrasts and not r_name:
            dots += np.atleast_1d(value).tolist()
        elif r_name in _WITHOUT_EFFECT.split():
            continue
        elif call.package == "variancePartition" and name in ("REML", "ddf"):  # Some take them as dots.
            named[name] = value
        elif takes_contrasts and name not in parameters:
            labelled[r_name] = value
        elif not isinstance(value, Opaque) and (name in parameters or len(starts) == 1):
            named[name if name in parameters else starts[0]] = value
        elif call.name != "plotMDS" or r_name == "x":
            python.left_out.append(r_name or "...")
    first = call.arguments[0][1] if call.arguments else None
    if isinstance(first, Opaque | Described) and first.r_class not in (
        "ExpressionSet",
        "VarParFitList",
        "lmerMod",
    ):
        raise NoEqual(f"{call.name} has no equal for an object of the class {first.r_class}")
    return named, dots, labelled


def _in_pythons_terms(call: RCall, name: str, value: Any, named: dict[str, Any]) -> Any:
    """R's positions become names, and a whole number is no float."""
    first = next(iter(named.values()))
    is_numbers = not isinstance(value, pd.DataFrame | dict | list) and np.asarray(value).dtype.kind in "if"
    if isinstance(value, Described) and value.r_class == "ExpressionSet":
        return value["E"] if value["genes"] is None else _annotated(value)
    if call.name == "DGEList" and name == "counts" and isinstance(value, pd.DataFrame):
        return value if is_labelled(value.index) else value.set_axis(r_labels(value.index))
    if is_numbers and name in (*_COEFFICIENTS, "refColumn") and hasattr(first, "columns"):
        return by_name(value, first.columns)
    if is_numbers and name == "contrast" and np.ndim(value) == 0:
        design: Any = named.get("design", getattr(first, "design", None))
        return by_name(value, design.columns)
    if name == "features":
        return _genes(value, first.index)
    if name == "index":
        return zero_based(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _annotated(value: Described) -> Any:
    return value.setdefault("_elist", compat.EList(E=value["E"], genes=value["genes"]))


def by_name(numbers: Any, labels: pd.Index) -> Any:
    """What R's positions choose: a name, a list of names, or a mask where the names are of no use."""
    places = np.atleast_1d(numbers).astype(int)
    places = np.delete(np.arange(len(labels)), -places - 1) if (places < 0).any() else places - 1
    chosen = labels[places]
    if not is_labelled(labels) or "" in chosen or labels[labels.duplicated()].isin(chosen).any():
        return np.isin(np.arange(len(labels)), places).tolist()
    return chosen[0] if len(chosen) == 1 else chosen.tolist()


def _genes(chosen: Any, labels: pd.Index) -> Any:
    """The names of some genes, or of each set of them."""
    if isinstance(chosen, dict):
        return {name: _genes(each, labels) for name, each in chosen.items()}
    is_numbers = np.asarray(chosen).dtype.kind in "if"
    return np.atleast_1d(by_name(chosen, labels) if is_numbers else chosen).tolist()


def zero_based(index: Any) -> Any:
    """Gene sets count from 0 in Python."""
    if isinstance(index, dict):
        return {name: zero_based(each) for name, each in index.items()}
    if isinstance(index, list):
        return [zero_based(each) for each in index]
    if isinstance(index, pd.DataFrame):
        return index.assign(**{index.columns[0]: zero_based(index.iloc[:, 0])})
    members = np.atleast_1d(index)
    return members.astype(int) - 1 if members.dtype.kind in "if" else members


def _tolerance(call: RCall) -> str:
    given = dict(call.arguments)
    if call.name == "duplicateCorrelation":
        return "correlation"
    if call.name in ("arrayWeights", "voomWithQualityWeights"):
        return "sample weights"
    if call.name == "voomLmFit" and any(given.get(name) is not None for name in _ESTIMATED_BY_VOOMLMFIT):
        return "statistic"
    if call.arguments and isinstance(call.arguments[0][1], compat.MArrayLM2):
        return _OF_MIXED_FITS.get(call.name, "closed form")
    if any(getattr(each, "r_class", "") in ("VarParFitList", "lmerMod") for each in given.values()):
        return "statistic"
    if "|" in str(given.get("formula")) and "Contrast" not in call.name:
        return "mixed weights" if call.name == "voomWithDreamWeights" else "statistic"
    return "closed form"


_OF_MIXED_FITS = {"diffVar": "statistic", **dict.fromkeys(["vcov", "mvTest", "residuals"], "mixed fit")}
"""diffVar fits again. The root of a singular covariance has half the digits, and R adds 1.5e-8 to one less
each leverage of a mixed model."""

_ESTIMATED_BY_VOOMLMFIT = ("block", "sample.weights", "var.design", "var.group")
