"""Calls of emmeans as lines of Python: a model's marginal means, their pairs, and other contrasts of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import LinearMixedModel
from cytepool.formula import ResponseFormula
from rparity.analyses.calls.results import (
    contrast_names,
    estimate_name,
    has_nothing,
    is_of_contrasts,
    names_of,
)
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.translation import NoEqual, PythonCall
from rparity.analyses.calls.values import Described

_PAIRWISE = {"pairwise": False, "tukey": False, "revpairwise": True}
"""emmeans' names for all pairs, and whether the earlier level is taken from the later."""

_SHOWN_BY_THE_TABLE = "by adjust simple infer type lmer.df mode pbkrtest.limit lmerTest.limit"
_SHOWN_BY_THE_WEIGHTS = "method contr reverse interaction ref exclude include max.degree"
_OTHER_WAYS_BACK = ("tran", "bias.adjust", "regrid", "transform")


@dataclass(frozen=True)
class Grid:
    """What an object of emmeans stands for.

    Attributes:
        points: The values of the columns at each of the model's marginal means.
        options: Those that every table of these means has.
        is_old: Whether it is from emmeans 1, which may count contrasts that are not estimable.
        formula: The model's, or None if emmeans would transform the means back in another way.
        is_nested: Whether emmeans takes some factor to be nested in others.
        weights: For contrasts, a row of weights on the means for each.
        pairs: If they are all pairs, the columns within which they were made, and whether they are reversed.
    """

    model: Described
    points: pd.DataFrame
    options: dict[str, Any]
    is_old: bool
    formula: ResponseFormula | None
    is_nested: bool
    weights: np.ndarray | None = None
    pairs: tuple[list[str], bool] | None = None


@dataclass(eq=False)
class Means:
    """Follows the objects of emmeans through a run.

    Attributes:
        slot: Adds one of R's models to a call, and gives the name that stands for it.
        grids: What each object stands for, by the id of its description.
    """

    slot: Callable[[PythonCall, Any], str]
    grids: dict[int, Grid] = field(default_factory=dict)

    def forget(self, result: Any) -> None:
        """Later calls must not build on an object that Python could not make."""
        for each in (result, *(result.values() if isinstance(result, Described) else ())):
            self.grids.pop(id(each), None)

    def of_model(self, call: RCall, python: PythonCall, given: dict[str, Any], ours: LinearMixedModel) -> str:
        """The code for `emmeans` of a model, whose equal is `ours`."""
        model, result = call.arguments[0][1], call.result
        means = result.get("emmeans", result)
        if means.r_class != "emmGrid" or not (means is result or "contrasts" in result):
            raise NoEqual("cytepool has no equal of emmeans with a list of several specs")
        shown, nesting = means["table"], means["nesting"] or {}
        is_estimated = shown["table"][estimate_name(shown)].notna().all()
        points = shown["table"][[*names_of(shown["factors"]), *names_of(shown["by"])]]
        averaged = _nested_factors(ours, list(points)) if is_estimated else {}
        _require_every_cell(averaged | dict(nesting), ours.part.observations.table)
        formula = ours.part.observations.formula
        at = {
            name: np.atleast_1d(each).tolist()
            for name, each in given.pop("at", {}).items()
            if name in formula.predictors.fixed_only().variables or formula.offsets  # emmeans ignores others.
        }
        at |= {name: points[name].unique().tolist() for name in points.select_dtypes("number")}
        options = {"at": at} if at else {}
        if means["df_method"] != ("kenward-roger" if len(ours.part.fit.values) <= 3000 else "asymptotic"):
            options["ddf"] = means["df_method"]
        specs = given.pop("specs", "")
        is_usual = all(given.get(name) is None or given[name] is False for name in _OTHER_WAYS_BACK)
        is_usual &= means.get("transformation") == formula.response.text
        self.grids[id(means)] = grid = _at_level(
            Grid(model, points, options, call.version < (2,), formula if is_usual else None, bool(nesting)),
            given,
        )
        code = self._table_code(grid, shown, python, given)
        if means is result:
            return code
        if has_nothing(result["contrasts"]):
            return f'{{"emmeans": {code}}}'
        method = given.get("contr") or re.sub(
            r"\s*~.*", "", str(specs[0] if isinstance(specs, list) else specs)
        )
        contrasts = self._contrasts(grid, result["contrasts"], method, python, given)
        return f'{{"emmeans": {code}, "contrasts": {contrasts}}}'

    def of_grids(self, call: RCall, python: PythonCall, given: dict[str, Any]) -> str:
        """The code for a function that is given means, contrasts or a list of both."""
        first, result = call.arguments[0][1], call.result
        if getattr(result, "r_class", "") == "summary_eml" and len(result) == len(first) == 2:
            pairs, options = zip(first.values(), result.values(), strict=True), dict(given)
            codes = [
                self._of_grid(call, python, own, *pair)
                for own, pair in zip((options, given), pairs, strict=True)
            ]
            return '{{"emmeans": {}, "contrasts": {}}}'.format(*codes)
        if getattr(result, "r_class", "") not in ("emmGrid", "summary_emm"):
            raise NoEqual(f"cytepool has no equal of {call.name} for a list of means")
        part = "contrasts" if is_of_contrasts(result) else "emmeans"
        return self._of_grid(call, python, given, first.get(part, first), result)

    def _of_grid(
        self, call: RCall, python: PythonCall, given: dict[str, Any], first: Any, result: Any
    ) -> str:
        if (grid := self.grids.get(id(first))) is None:
            raise NoEqual("the means that it starts from were not ported")
        grid = _at_level(grid, given)
        if result.r_class == "summary_emm":
            return self._table_code(grid, result, python, given)
        method = "pairwise" if call.name == "pairs" else given.get("method")
        return self._contrasts(grid, result, method, python, given)

    def _contrasts(
        self, start: Grid, made: Described, method: Any, python: PythonCall, given: dict[str, Any]
    ) -> str:
        """Contrasts of means, or of other contrasts. R's object has their weights, whatever the method."""
        shown, weights = made["table"], np.asarray(made["weights"])
        if start.weights is None:
            grid = replace(start, weights=weights, points=made["points"])
        else:
            grid = replace(start, weights=weights @ start.weights, pairs=None)
        is_all_pairs = isinstance(method, str) and method in _PAIRWISE and start.weights is None
        if is_all_pairs and not any(
            np.any(given.get(name)) for name in ("interaction", "exclude", "include")
        ):
            grid = replace(grid, pairs=(names_of(shown["by"]), bool(given.get("reverse", _PAIRWISE[method]))))
        for name in _SHOWN_BY_THE_WEIGHTS.split():
            given.pop(name, None)
        self.grids[id(made)] = grid
        return self._table_code(grid, shown, python, given)

    def _table_code(self, grid: Grid, shown: Described, python: PythonCall, given: dict[str, Any]) -> str:
        """R's table says how it is grouped and adjusted, and whether it has intervals, tests or both."""
        table, by, adjust = shown["table"], names_of(shown["by"]), shown["adjust"] or "none"
        if is_back := (estimate := estimate_name(shown)) not in ("emmean", "lsmean", "estimate"):
            _require_way_back(grid, estimate)
        if adjust == "mvt":
            raise NoEqual(f"cytepool does not have the adjustment {adjust}")
        if adjust == "dunnettx" and grid.is_old and table["SE"].isna().any():
            raise NoEqual("older versions of emmeans count what is not estimable in the adjustment dunnettx")
        if not set(by) <= set(grid.points):
            raise NoEqual("cytepool has no equal of contrasts that are grouped by other contrasts")
        columns = [name for name in grid.points if name not in by]
        if not columns:  # emmeans groups by the outer factor too if it is asked for within the nested one.
            by = [name for name in table if name in by]
        if grid.is_nested:
            _require_own_family(shown["family"], len(grid.points[columns].drop_duplicates()))
        parts = [python.slot("column", columns[0] if len(columns) == 1 else columns)]
        is_pairs = grid.pairs is not None and grid.pairs[0] == by
        options: dict[str, Any] = {"by": by[0] if len(by) == 1 else by} if by else {}
        # emmeans says of a single pair that it adjusts nothing.
        is_single = (
            len(table) == len(table[by].drop_duplicates() if by else [0]) and given.get("adjust") != "none"
        )
        if adjust != ("tukey" if is_pairs else "none") and not is_single:
            options["adjust"] = adjust
        options |= grid.options | ({"type": "response"} if is_back else {})
        for name in _SHOWN_BY_THE_TABLE.split():
            given.pop(name, None)
        has_limits, has_tests = any("CL" in name for name in table), "p.value" in table
        if grid.weights is None:
            method, unwanted = "marginal_means", [] if has_limits else ["lower.CL", "upper.CL"]
            options |= {"tests": True} if has_tests else {}
        else:
            method, unwanted = (
                "pairs" if is_pairs else "contrasts",
                [] if has_tests else [*["null"] * is_back, "t.ratio", "p.value"],
            )
            if not is_pairs:
                parts.append(python.slot("contrast weights", _family_weights(grid, shown)))
            elif grid.pairs and grid.pairs[1]:
                options["reverse"] = True
            level = options.pop("confidence", 0.95)
            options |= {"confidence": level} if has_limits else {}
        code = f"{self.slot(python, grid.model)}.{method}({', '.join([*parts, *python.keywords(options)])})"
        return code + f".drop(columns={unwanted})" * bool(unwanted)


def _nested_factors(model: LinearMixedModel, shown: list[str]) -> dict[str, list[str]]:
    """For each factor that is averaged over, those in which it is nested. emmeans' result omits these.

    A factor is nested in another if all its terms have that one too, or if each of its levels meets one level
    of the other.
    """
    grid, data = model.part.grid, model.part.observations.table
    if len(model.part.observations.coverage.kept) == grid.design.matrix.shape[1]:
        return {}
    factors = [str(node) for node in grid.factors if str(node) in data]
    terms = [set(map(str, term)) for term in grid.formula.fixed.terms]

    def is_nested(inner: str, outer: str) -> bool:
        return inner != outer and (
            all(outer in term for term in terms if inner in term)
            or len(data[[inner, outer]].drop_duplicates()) == data[inner].nunique()
        )

    return {
        inner: [each for each in factors if is_nested(inner, each)] for inner in factors if inner not in shown
    }


def _require_every_cell(nesting: dict[str, Any], data: pd.DataFrame) -> None:
    """emmeans leaves out each combination of a nested factor that no row has. Python's means need it."""
    for inner, outer in nesting.items():
        cells = data.filter([inner, *names_of(outer)]).drop_duplicates()
        if len(cells) < cells.nunique().prod():
            groups = " and ".join(names_of(outer))
            raise NoEqual(
                f"emmeans takes {inner} to be nested in {groups}, and leaves out their combinations that no "
                "row has. cytepool's means are NaN if they need one"
            )


def _require_own_family(stated: float | None, n_means: int) -> None:
    """Within groups of a nested model, emmeans states a larger family for Tukey's method than it compares."""
    if stated not in (None, n_means):
        raise NoEqual(
            f"emmeans takes a factor to be nested, and then applies Tukey's adjustment for {stated:g} means "
            f"where {n_means} are compared. With nesting = NULL it does not"
        )


def _require_way_back(grid: Grid, estimate: str) -> None:
    """Refuse a table that R transformed back in another way than Python would."""
    way = grid.formula and grid.formula.transformation(like_r=True)
    if not (grid.formula and way) or estimate != ("response" if grid.weights is None else "ratio"):
        raise NoEqual("the way back is only ported for one log or sqrt in the formula, without bias.adjust")
    if len((response := grid.formula.response).parts) > 1:
        raise NoEqual(f"emmeans ignores the base of {response} when it transforms back. Use log2 or log10")
    if estimate == "ratio" and not way.has_ratios:
        raise NoEqual(f"only older versions of emmeans give ratios for {response}, and cytepool does not")


def _at_level(grid: Grid, given: dict[str, Any]) -> Grid:
    return (
        replace(grid, options=grid.options | {"confidence": given.pop("level")}) if "level" in given else grid
    )


def _family_weights(grid: Grid, shown: Described) -> dict[str, list[float]]:
    """The weights of each contrast on the means of one family, which every other family must repeat."""
    by, names = names_of(shown["by"]), contrast_names(shown)
    families = grid.points.groupby(by[::-1], observed=True).ngroup() if by else np.zeros(len(grid.points))
    weights = np.asarray(grid.weights)[:, np.argsort(np.asarray(families), kind="stable")]
    count = len(np.unique(families))
    first = weights[: len(weights) // count, : weights.shape[1] // count]
    if len(set(names)) != len(first) or not np.array_equal(np.kron(np.eye(count), first), weights):
        raise NoEqual("its contrasts do not have distinct names, or are not the same in each group")
    rows = (
        [int(each) if each.is_integer() else each for each in row] for row in first.astype(float).tolist()
    )
    return dict(zip(names, rows, strict=False))
