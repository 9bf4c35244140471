"""Calls of lme4, lmerTest and emmeans as lines of Python: `cytepool.lmer` and the tables of its model."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rparity.analyses.calls.results import has_nothing, r_result
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.translation import NoEqual, PythonCall, other_codings
from rparity.analyses.calls.values import Described

_ATTRIBUTES = {
    "fixef": 'coefficients["Estimate"]',
    "ranef": "random_effects",
    "VarCorr": "variance_components",
    "fitted": "fitted_values",
    "residuals": "residuals",
    "logLik": "log_likelihood",
    "AIC": "aic",
    "BIC": "bic",
    "sigma": "sigma",
    "vcov": "covariance",
    "isSingular": "is_singular",
    "ranova": "ranova()",
    "rand": "ranova()",
}
_WITHOUT_EFFECT = "formula data renamed coding control start verbose na.action quiet condVar oldNames object"
_PAIRWISE = {"pairwise": False, "tukey": False, "revpairwise": True}
"""emmeans' names for all pairs, and whether the earlier level is taken from the later."""


@dataclass(frozen=True)
class Means:
    """What an object of emmeans stands for: the means of a model, or their pairs if `reverse` is not None."""

    model: Described
    columns: Any
    options: dict[str, Any]
    reverse: bool | None = None


@dataclass(eq=False)
class Models:
    """The models of a run. Each of R's is known by its description, which is always the same object.

    Attributes:
        fitted: Python's model for each.
        means: What each object of emmeans stands for.
        lists: R's results of `fitVarPartModel`.
        latest: What tells the latest table of means or pairs from others, and that table.
    """

    fitted: dict[int, Any] = field(default_factory=dict)
    means: dict[int, Means] = field(default_factory=dict)
    lists: list[Described] = field(default_factory=list)
    latest: tuple[Any, Any] = None, None

    def add(self, theirs: Described, ours: Any) -> None:
        """Remember Python's equal of a model, or of a list of them."""
        self.fitted[id(theirs)] = ours
        if "fractions" in theirs:
            self.lists.append(theirs)

    def python_call(self, call: RCall) -> PythonCall:
        """The expression that equals R's call. Its arguments hold R's descriptions of the models."""
        python, given = PythonCall(tolerance="statistic"), dict(call.arguments)
        if call.name == "lmer":
            if codings := other_codings(call):
                raise NoEqual(
                    f"{next(iter(codings))} has contrasts of its own, which lmer does not take in Python"
                )
            options = {"reml": False} if not given.pop("REML", True) else {}
            options |= {name: given.pop(name) for name in ("weights", "offset") if name in given}
            parts = [python.slot(name, given[name]) for name in ("formula", "data")]
            python.code = (
                f"cytepool.lmer({', '.join([*parts, *python.keywords(options | {'like_r': True})])})"
            )
        elif call.package == "emmeans":
            python.code, python.is_of_means = self._of_means(call, python, given), True
        else:
            python.code = self._of_model(call, python, given)
        first = call.arguments[0][0]
        python.left_out = [name or "..." for name in given if name not in (first, *_WITHOUT_EFFECT.split())]
        return python

    def result_of(self, python: PythonCall) -> Any:
        """Python's result. In `summary(pairs(means))`, two calls of R's ask for the same table."""
        values = [self.ours(each.value) for each in python.arguments]
        if not python.is_of_means:
            return python.run(values)
        key = python.code, [id(each) if isinstance(each, Described) else each for _, each in python.arguments]
        if repr(key) != self.latest[0]:
            self.latest = repr(key), python.run(values)
        return self.latest[1]

    def ours(self, value: Any) -> Any:
        """Python's model in the place of R's description of one. Any other value is itself."""
        if isinstance(value, Described) and id(value) not in self.fitted:
            models, gene = value.place = self._place_of(value)
            self.fitted[id(value)] = self.fitted[id(models)][gene]
        return self.fitted.get(id(value), value)

    def _place_of(self, model: Described) -> tuple[Described, str]:
        """A model that was taken out of a list is known by all the digits of its sigma."""
        for models in reversed(self.lists) if model.r_class == "lmerMod" else ():
            if (is_it := np.atleast_1d(models["sigma"]) == model["sigma"]).any():
                return models, models["fractions"].index[is_it.argmax()]
        raise NoEqual("its model was not ported")

    def _slot(self, python: PythonCall, model: Any) -> str:
        if (kind := getattr(model, "r_class", "")) != "lmerMod":
            raise NoEqual(f"its model is of R's class {kind}, and only models from lmer are ported")
        self.ours(model)
        return python.slot("model", model)

    def _of_model(self, call: RCall, python: PythonCall, given: dict[str, Any]) -> str:
        first, *others = (value for name, value in call.arguments if not name or name == call.arguments[0][0])
        given.pop("", None)
        if call.name == "anova" and others:
            model, *rest = (self._slot(python, each) for each in (*others[-1:], first, *others[:-1]))
            return f"{model}.compare({', '.join(rest)})"
        if others and call.name in ("AIC", "BIC"):
            return (
                "["
                + ", ".join(f"{self._slot(python, each)}.{call.name.lower()}" for each in (first, *others))
                + "]"
            )
        model = self._slot(python, first)
        if call.name == "fixef" and given.pop("add.dropped", False):
            names = python.slot("coefficients", r_result(call).index.to_numpy())
            return f"{model}.{_ATTRIBUTES[call.name]}.reindex({names})"
        if call.name in _ATTRIBUTES:
            return f"{model}.{_ATTRIBUTES[call.name]}"
        ddf = str(given.pop("ddf", "Satterthwaite" if first["has_tests"] else "lme4")).lower()
        if call.name == "summary":
            if ddf[0] == "k":
                changed = f'**{model}.options | {{"ddf": "kenward-roger"}}'
                return f"cytepool.lmer({model}.formula, {model}.data, {changed}).coefficients"
            return f"{model}.coefficients" + '[["Estimate", "Std. Error", "t value"]]' * (ddf[0] == "l")
        if call.name == "anova":
            if ddf[0] == "l":
                return f'{model}.anova(type=1)[["NumDF", "Sum Sq", "Mean Sq", "F value"]]'
            options = {"type": _anova_type(given.pop("type", 3))} | (
                {"ddf": "kenward-roger"} if ddf[0] == "k" else {}
            )
        elif call.name == "confint":
            options = _confint_options(call, given)
        else:
            options = _predict_options(given)
        return f"{model}.{call.name}({', '.join(python.keywords(options))})"

    def _of_means(self, call: RCall, python: PythonCall, given: dict[str, Any]) -> str:
        first, result = call.arguments[0][1], call.result
        if call.name in ("emmeans", "lsmeans"):
            self._slot(PythonCall(), first)
            return self._emmeans(first, result, python, given)
        if getattr(result, "r_class", "") == "summary_eml" and len(result) == len(first) == 2:
            pairs = zip(first.values(), result.values(), strict=True)
            codes = [self._of_grid(call, python, dict(given), *pair) for pair in pairs]
            return '{{"emmeans": {}, "contrasts": {}}}'.format(*codes)
        if getattr(result, "r_class", "") not in ("emmGrid", "summary_emm"):
            raise NoEqual(f"cytepool has no equal of {call.name} for a list of means")
        return self._of_grid(call, python, given, first.get("emmeans", first), result)

    def _of_grid(
        self, call: RCall, python: PythonCall, given: dict[str, Any], first: Any, result: Any
    ) -> str:
        if (means := self.means.get(id(first))) is None:
            raise NoEqual("the means that it starts from were not ported")
        if call.name in ("pairs", "contrast"):
            method = "pairwise" if call.name == "pairs" else given.pop("method", "eff")
            if (
                means.reverse is not None
                or given.get("interaction")
                or not (isinstance(method, str) and method in _PAIRWISE)
            ):
                raise NoEqual("the only contrast that Python has is that of all pairs of means")
            reverse = bool(given.pop("reverse", _PAIRWISE[method]))
            means = _with_table(replace(means, reverse=reverse), result["table"], given, first["table"])
            self.means[id(result)] = means
            return self._table_code(means, result["table"], python)
        given.pop("infer", None)
        return self._table_code(_with_table(means, result, given), result, python)

    def _emmeans(self, model: Described, result: Described, python: PythonCall, given: dict[str, Any]) -> str:
        grid = result.get("emmeans", result)
        if grid.r_class != "emmGrid" or not (grid is result or "contrasts" in result):
            raise NoEqual("cytepool has no equal of emmeans with a list of several specs")
        options = (
            {"at": {name: np.atleast_1d(each).tolist() for name, each in given.pop("at").items()}}
            if "at" in given
            else {}
        )
        shown = grid["table"]
        for name in (name for name in shown["table"].iloc[:, :-5].select_dtypes("number")):
            options.setdefault("at", {})[name] = (
                shown["table"][name].unique().tolist()
            )  # By default, the mean.
        default = "kenward-roger" if len(self.fitted[id(model)].fitted_values) <= 3000 else "asymptotic"
        options |= {"ddf": grid["df_method"]} if grid["df_method"] != default else {}
        specs, method = given.pop("specs", ""), given.pop("contr", None)
        for name in ("lmer.df", "mode", "pbkrtest.limit", "lmerTest.limit", "infer"):
            given.pop(name, None)
        self.means[id(grid)] = means = _with_table(Means(model, None, options), grid["table"], given)
        code = self._table_code(means, grid["table"], python)
        if grid is result:
            return code
        if has_nothing(result["contrasts"]):
            return f'{{"emmeans": {code}}}'
        method = method or re.sub(r"\s*~.*", "", str(specs[0] if isinstance(specs, list) else specs))
        if not (isinstance(method, str) and method in _PAIRWISE):
            raise NoEqual("the only contrast that Python has is that of all pairs of means")
        table = result["contrasts"]["table"]
        pairs = _with_table(replace(means, reverse=_PAIRWISE[method]), table, given, grid["table"])
        self.means[id(result["contrasts"])] = pairs
        return f'{{"emmeans": {code}, "contrasts": {self._table_code(pairs, table, python)}}}'

    def _table_code(self, means: Means, shown: Described, python: PythonCall) -> str:
        """R's table says whether it has intervals, tests or both."""
        options = dict(means.options)
        columns = list(shown["table"])
        has_limits, has_tests = any("CL" in name for name in columns), "p.value" in columns
        if means.reverse is None and has_tests:
            raise NoEqual("cytepool has no equal of a test of marginal means against zero")
        if means.reverse is not None:
            options |= {"reverse": True} if means.reverse else {}
            options = (
                options | {"confidence": options.get("confidence", 0.95)}
                if has_limits
                else _without(options, "confidence")
            )
        method = "marginal_means" if means.reverse is None else "pairs"
        parts = [python.slot("column", means.columns), *python.keywords(options)]
        code = f"{self._slot(python, means.model)}.{method}({', '.join(parts)})"
        return code + '.drop(columns=["t.ratio", "p.value"])' * (means.reverse is not None and not has_tests)


def _without(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _with_table(
    means: Means, shown: Described, given: dict[str, Any], of_means: Described | None = None
) -> Means:
    """With the grouping, the adjustment and the level that R's table says it has."""
    options, columns = _without(means.options, "by", "adjust"), means.columns
    by = np.atleast_1d(shown["by"]).tolist() if shown["by"] is not None else []
    if means.reverse is None or of_means:
        source = of_means or shown
        factors = [
            *np.atleast_1d(source["factors"]),
            *(np.atleast_1d(source["by"]) if source["by"] is not None else ()),
        ]
        columns = [str(name) for name in factors if name not in by]
        columns = columns[0] if len(columns) == 1 else columns
    options = ({"by": by[0] if len(by) == 1 else by} if by else {}) | options
    if (
        means.reverse is not None
        and (shown["adjust"] or "none") != "tukey"
        and (shown["adjust"] != "none" or given.get("adjust") == "none" or _has_several(shown, by))
    ):
        options["adjust"] = shown["adjust"]
    if "level" in given:
        options["confidence"] = given.pop("level")
    for name in ("by", "adjust", "simple"):
        given.pop(name, None)
    return replace(means, columns=columns, options=options)


def _has_several(shown: Described, by: list[str]) -> bool:
    """Whether a family has several pairs. emmeans says of a single pair that it adjusts nothing."""
    return len(shown["table"]) > len(shown["table"][by].drop_duplicates() if by else [0])


def _anova_type(given: Any) -> int:
    name = str(int(given)) if isinstance(given, int | float) else given
    if (found := {"I": "1", "II": "2", "III": "3"}.get(name, name)) not in ("1", "2", "3"):
        raise NoEqual(f"cytepool has no anova of the type {given}")
    return int(found)


def _confint_options(call: RCall, given: dict[str, Any]) -> dict[str, Any]:
    method = str(given.pop("method", "profile")).lower()
    if method[0] == "b":
        raise NoEqual("a bootstrap by confint draws other random numbers in Python, so it cannot be compared")
    options = {"parm": call.result.index.tolist()} if given.pop("parm", None) is not None else {}
    options |= {"level": given.pop("level")} if "level" in given else {}
    options |= {"method": "wald"} if method[0] == "w" else {}
    is_short = given.pop("signames", given.get("oldNames", True))
    return options | ({} if is_short else {"signames": False})


def _predict_options(given: dict[str, Any]) -> dict[str, Any]:
    options = {} if given.get("newdata") is None else {"new_data": given.pop("newdata")}
    form = given.get("re.form")
    if form is not None and (pd.isna(form) or form == "~0"):
        options["random_effects"] = False
        del given["re.form"]
    return options | ({"allow_new_levels": True} if given.pop("allow.new.levels", False) else {})
