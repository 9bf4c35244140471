"""Calls of lme4, lmerTest and emmeans as lines of Python: `cytepool.lmer` and the tables of its model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cytepool.formula import ResponseFormula, parse_response_formula
from rparity.analyses.calls.means import Means
from rparity.analyses.calls.results import plain_names, r_result
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.translation import NoEqual, PythonCall
from rparity.analyses.calls.values import Described, is_labelled

_ATTRIBUTES = {
    "fixef": 'coefficients["Estimate"]',
    "coef": "group_coefficients",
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
}
_WITHOUT_EFFECT = (
    "formula data renamed coding random_coding control start verbose na.action quiet condVar oldNames object "
    "seed parallel ncpus cl .progress PBargs"
)


@dataclass(eq=False)
class Models:
    """The models of a run. Each of R's is known by its description, which is always the same object.

    Attributes:
        fitted: Python's model for each.
        lists: R's results of `fitVarPartModel`.
        latest: What tells the latest table of means or pairs from others, and that table.
    """

    fitted: dict[int, Any] = field(default_factory=dict)
    lists: list[Described] = field(default_factory=list)
    latest: tuple[Any, Any] = None, None

    @cached_property
    def means(self) -> Means:
        """The objects of emmeans."""
        return Means(self._slot)

    def forget(self, theirs: Any) -> None:
        """Later calls must not build on a result that Python could not give."""
        self.fitted.pop(id(theirs), None)
        self.means.forget(theirs)

    def add(self, theirs: Described, ours: Any) -> None:
        """Remember Python's equal of a model, or of a list of them."""
        self.fitted[id(theirs)] = ours
        if "fractions" in theirs:
            self.lists.append(theirs)

    def python_call(self, call: RCall) -> PythonCall:
        """The expression that equals R's call. Its arguments hold R's descriptions of the models."""
        python = PythonCall(tolerance="statistic", is_of_means=call.package == "emmeans")
        given = dict(call.arguments)
        if call.name == "lmer":
            if "subset" in given:
                raise NoEqual(
                    "R's scale, poly and splines also use the rows that `subset` leaves out. Store their "
                    "values as columns, or subset the data instead"
                )
            options = {"reml": False} if not given.pop("REML", True) else {}
            options |= {name: given.pop(name) for name in ("weights", "offset") if name in given}
            parts = [python.slot(name, given[name]) for name in ("formula", "data")]
            parts += [
                f"{name}={python.slot('contrasts_arg', each)}" for name, each in _codings(given).items()
            ]
            python.code = (
                f"cytepool.lmer({', '.join([*parts, *python.keywords(options | {'like_r': True})])})"
            )
        elif call.name in ("emmeans", "lsmeans"):
            unnamed = (name for name in ("object", "specs", "by") if name not in dict(call.arguments))
            given = {
                name or next(unnamed, ""): each for name, each in call.arguments
            }  # lsmeans has only dots.
            self._slot(PythonCall(), model := call.arguments[0][1])
            python.code = self.means.of_model(call, python, given, self.ours(model))
        elif call.package == "emmeans":
            python.code = self.means.of_grids(call, python, given)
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
            rest += python.keywords({} if given.pop("refit", True) else {"refit": False})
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
        if call.name == "residuals" and given.pop("scaled", False):
            return f"{model}.residuals / {model}.sigma"
        if call.name in _ATTRIBUTES:
            return f"{model}.{_ATTRIBUTES[call.name]}"
        if call.name in ("ranova", "rand"):
            return f"{model}.ranova({'' if given.pop('reduce.terms', True) else 'reduce_terms=False'})"
        if call.name == "Anova":
            options: dict[str, Any] = {"type": _anova_type(given.pop("type", 2))}
            given.pop("test.statistic", None)
            options |= {"statistic": "Chisq"} if "Chisq" in call.result else {"ddf": "kenward-roger"}
            return f"{model}.wald_tests({', '.join(python.keywords(options))})"
        ddf = str(given.pop("ddf", "Satterthwaite")).lower()
        ddf = "lme4" if call.package == "lme4" else ddf  # Its own methods ignore lmerTest's arguments.
        if call.name == "summary":
            if ddf[0] == "k":
                return f'{model}.t_tests(ddf="kenward-roger")'
            return f"{model}.coefficients" + '[["Estimate", "Std. Error", "t value"]]' * (ddf[0] == "l")
        if call.name == "anova":
            if ddf[0] == "l":
                return f'{model}.anova(type=1, ddf="lme4")'
            options = {"type": _anova_type(given.pop("type", 3))} | (
                {"ddf": "kenward-roger"} if ddf[0] == "k" else {}
            )
        elif call.name == "confint":
            options = _confint_options(call, given)
            if "nsim" in options and self.ours(first).part.observations.weights is not None:
                raise NoEqual(
                    "lme4's bootstrap leaves out the weights when it draws, so it cannot be compared"
                )
        else:
            options = _predict_options(given, self.ours(first).part.observations.formula)
        return f"{model}.{call.name}({', '.join(python.keywords(options))})"


def _codings(given: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The options `contrasts` and `random_contrasts` of `lmer`, as far as they are needed."""
    if not (given.get("coding") or given.get("random_coding")):
        return {}
    plain, formula = plain_names(given.get("renamed")), parse_response_formula(given["formula"]).predictors
    slopes = {
        node.text if node.kind == "name" else str(node)
        for part in formula.random
        for node in part.effects.variables
    }

    def of_slopes(codings: dict[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in codings.items() if name in slopes}

    fixed, random = (
        {plain(name): each for name, each in (given.get(key) or {}).items()}
        for key in ("coding", "random_coding")
    )
    fixed, random = (
        {name: _spelt(each) for name, each in side.items()} for side in (fixed, of_slopes(random))
    )
    options = {"contrasts": fixed} if fixed else {}
    return options | ({} if random == of_slopes(fixed) else {"random_contrasts": random})


def _spelt(coding: Any) -> Any:
    """A coding as plain values: a name, a dict of columns, a vector or a list of rows."""
    if isinstance(coding, str):
        return coding
    if not (isinstance(coding, pd.DataFrame) and coding.columns.is_unique):
        raise NoEqual("the contrasts of a factor are not a plain matrix whose columns have distinct names")
    if is_labelled(coding.columns):
        return coding.to_dict("list")
    return (coding[0] if coding.shape == (2, 1) else coding).to_numpy().tolist()


def _anova_type(given: Any) -> int:
    name = str(int(given)) if isinstance(given, int | float) else given
    if (found := {"I": "1", "II": "2", "III": "3"}.get(name, name)) not in ("1", "2", "3"):
        raise NoEqual(f"cytepool has no anova of the type {given}")
    return int(found)


def _confint_options(call: RCall, given: dict[str, Any]) -> dict[str, Any]:
    method = str(given.pop("method", "profile")).lower()
    options = {"parm": call.result.index.tolist()} if given.pop("parm", None) is not None else {}
    options |= {"level": given.pop("level")} if "level" in given else {}
    options |= {"method": "wald"} if method[0] == "w" else {}
    if method[0] == "b":
        options |= {"method": "boot", "nsim": int(given.pop("nsim", 500)), "seed": 1}
        if given.get("boot.type", "perc") != "perc" or given.keys() & {"FUN", "use.u", "re.form", "type"}:
            raise NoEqual("the only bootstrap that cytepool has gives percentiles, from new random effects")
    is_short = given.pop("signames", given.get("oldNames", True))
    return options | ({} if is_short else {"signames": False})


def _predict_options(given: dict[str, Any], formula: ResponseFormula) -> dict[str, Any]:
    options = {}
    if isinstance(new := given.pop("newdata", None), pd.DataFrame):
        used = new.columns.isin(formula.variables if formula.offsets else formula.predictors.variables)
        options["new_data"] = new if used.all() or not used.any() else new.loc[:, used]
    elif new is not None:
        raise NoEqual("its newdata is not a data frame")
    form = given.get("re.form")
    if form is not None and (pd.isna(form) or form == "~0"):
        options["random_effects"] = False
        del given["re.form"]
    if not given.pop("allow.new.levels", False):
        return options
    groups = formula.predictors.grouping_variables if "random_effects" not in options else ()
    if new is not None and new.filter(groups).isna().any(axis=None):
        raise NoEqual("lme4 takes a row that lacks its group for a new group, where cytepool predicts NaN")
    return options | {"allow_new_levels": True}
