"""What a test compares, in words for a reader who does not know the names of the coefficients."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import InputError, joined
from cytepool.formula.contrast_parts import ROUNDING, Axis, ContrastParts, ContrastReader
from cytepool.formula.effects import level_columns
from cytepool.formula.reference_grid import ReferenceGrid
from cytepool.formula.syntax import names_in

DONOR_COLUMN = re.compile(
    r"(donor|patient|subject|individual|participant|animal|mouse|rat)[ ._-]?(id|name)?", re.IGNORECASE
)
"""The names of a column that tells whose sample it is."""

_MOST_NAMED = 6
_RECODINGS = {"factor", "as.factor", "ordered", "as.ordered", "relevel", "as.character"}
_NO_NAMES = {"no", "yes", "true", "false", "none", "low", "high", "pos", "neg", "positive", "negative"}
_MOMENT = re.compile(r"^(time|visit|day|week|month|hour|dose|stage)", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Description:
    """A test in words. `str` gives its sentences.

    Attributes:
        title: A few words, for a menu or a plot.
        comparison: What is compared, without a full stop.
        positive: What a positive estimate means, such as "higher in treated". Empty if it has no direction.
        negative: The opposite.
        columns: The columns of the sample table that are compared, and then those that are held.
        is_joint: Whether it is an F-test.
    """

    title: str
    comparison: str
    positive: str = ""
    negative: str = ""
    columns: tuple[str, ...] = ()
    is_joint: bool = False

    def __str__(self) -> str:
        if self.is_joint:
            return f"{self.comparison}. This is a joint test, which has no direction."
        return f"{self.comparison}." + f" Positive means {self.positive}." * bool(self.positive)


class _Effect(NamedTuple):
    """The words for what is compared.

    `noun` stands in the sentence of an interaction, `ends` are the two sides of a difference, and `scale` is
    a remark on an estimate that is a multiple of it.
    """

    title: str
    comparison: str
    positive: str
    negative: str
    noun: str
    ends: tuple[str, str] | None = None
    scale: str = ""


class Describer:
    """Puts the contrasts of one design into words.

    >>> import pandas as pd
    >>> from cytepool.formula import Design
    >>> samples = pd.DataFrame({"drug": ["mock", "statin"] * 2, "diet": ["chow", "chow", "fat", "fat"]})
    >>> describer = Describer(ReferenceGrid(Design.from_formula("~ drug * diet", samples)))
    >>> print(describer.contrast("drugstatin", np.array([0, 1, 0, 0])))
    statin against mock, among samples with diet chow. Positive means higher in statin.
    """

    def __init__(self, grid: ReferenceGrid) -> None:
        self.grid, self.reader = grid, ContrastReader(grid)

    def contrast(self, name: str, weights: Floats) -> Description:
        """The t-test of these weights on the coefficients. Values of a curve are sought in its `name`."""
        parts = self.reader.parts(weights)
        if parts is None:
            return self._sum(name, weights)
        short, long = self._held(parts, name)
        if not parts.compared:
            text = f"The mean expression{long}. It is tested against zero, so it compares no groups"
            return Description(f"mean{short}", text, "above zero", "below zero", _columns(parts))
        first, *others = self._in_order(parts)
        sides = dict(parts.compared)
        for axis in others:  # The first axis carries the sign and the size.
            unit = self._unit(axis, sides[axis])
            sides[axis], sides[first] = sides[axis] / unit, sides[first] * unit
        words = self._effect(first, sides[first], name)
        for order, axis in enumerate(others):
            words = _interaction(words, self._effect(axis, sides[axis], name), self._name(axis), order)
        columns = _columns(ContrastParts({axis: sides[axis] for axis in (first, *others)}, parts.held))
        text = words.comparison + long + words.scale
        return Description(words.title + short, text, words.positive, words.negative, columns)

    def joint(self, contrasts: Mapping[str, Floats]) -> Description:
        """The F-test that all these contrasts are zero."""
        groups: dict[tuple[tuple[Axis, ...], tuple[str, str]], list[str]] = defaultdict(list)
        columns: list[str] = []
        for name, weights in contrasts.items():
            parts = self.reader.parts(weights) or ContrastParts({}, {})
            groups[tuple(self._in_order(parts)), self._held(parts, name)].append(name)
            columns += _columns(parts)
        titles, clauses = [], []
        for (axes, (short, long)), names in groups.items():
            widths = (self.reader.columns(axis).shape[1] - self.reader.is_factor(axis) for axis in axes)
            if axes and np.linalg.matrix_rank([contrasts[name] for name in names]) == math.prod(widths):
                title, clause = self._whole_effect(axes)
                titles.append(title + short)
                clauses.append(clause + long)
            else:
                own = [self.contrast(name, contrasts[name]).title for name in names[: _MOST_NAMED + 1]]
                own[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
                titles.append(f"any of {'; '.join(own)}")
                clauses.append(f"any of these comparisons: {'; '.join(own)}")
        text = "; or ".join(clauses)
        return Description(
            "; or ".join(titles), f"A{text[1:]}", columns=tuple(dict.fromkeys(columns)), is_joint=True
        )

    def _whole_effect(self, axes: Sequence[Axis]) -> tuple[str, str]:
        first, *others = map(self._name, axes)
        if others:
            text = f"any change in the effect of {first} with {joined(others)}"
            return f"any interaction of {joined([first, *others])}", text
        if not self.reader.is_factor(axes[0]):
            return (f"any change with {first}",) * 2
        levels = self.grid.factors[axes[0][0]].levels
        named = f" ({', '.join(levels)})" * (len(levels) <= _MOST_NAMED)
        return f"any difference by {first}", f"any difference between the levels of {first}{named}"

    def _sum(self, name: str, weights: Floats) -> Description:
        """A contrast with no simpler reading, by the coefficients that it weighs."""
        names, used = self.grid.design.coefficient_names, np.flatnonzero(weights)
        units = [np.eye(1, len(names), place)[0] for place in used[: _MOST_NAMED + 1]]
        if len(used) <= _MOST_NAMED and len(used) > 1:
            own = [self.contrast(names[place], unit) for place, unit in zip(used, units, strict=True)]
            text = _weighted([f"({each.title})" for each in own], weights[used])
            columns = tuple(dict.fromkeys(column for each in own for column in each.columns))
        else:
            text, columns = _weighted([names[place] for place in used], weights[used]), ()
        return Description(name, f"The sum {text}", "a sum above zero", "a sum below zero", columns)

    def _in_order(self, parts: ContrastParts) -> list[Axis]:
        """First the effect that an interaction changes: that of a number, or of a factor within donors."""
        axes = list(parts.compared)[::-1]
        return sorted(axes, key=lambda axis: (self.reader.is_factor(axis), self._units(axis) != "samples"))

    def _unit(self, axis: Axis, weights: Floats) -> float:
        """The divisor after which a later level stands against an earlier one, or a number rises by one."""
        last = weights[np.flatnonzero(weights)[-1]]
        return float(np.sign(last) * np.abs(weights).sum() / 2 if self.reader.is_factor(axis) else last)

    def _effect(self, axis: Axis, weights: Floats, name: str) -> _Effect:
        if self.reader.is_factor(axis):
            return self._trend(axis, weights) or self._difference(axis, weights)
        column = self._name(axis)
        if len(weights) == 1:
            step, column = self._step(axis, abs(weights[0]))
            up, down = f"rising with {column}", f"falling with {column}"
            sign = "" if weights[0] > 0 else "minus "
            text = f"{sign}the change per {step}"
            up, down = (up, down) if weights[0] > 0 else (down, up)
            return _Effect(f"{sign}change per {step}", text[0].upper() + text[1:], up, down, text)
        for (late, high), (early, low) in permutations(self._points(axis, name).items(), 2):
            if _close(high - low, weights):
                return _against(f"{column} {late}", f"{column} {early}", "at")
        number = f" {np.flatnonzero(weights)[0] + 1}" * int(np.count_nonzero(weights) == 1)
        title = f"part{number} of the curve in {column}"
        return _Effect(title, f"P{title[1:]}, whose sign alone means neither up nor down", "", "", title)

    def _difference(self, axis: Axis, weights: Floats) -> _Effect:
        labels, size = np.array(self._labels(axis), dtype=object), float(np.abs(weights).sum() / 2)
        highs, lows = labels[weights > 0], labels[weights < 0]
        if len(highs) == len(lows) == 2 and _close(np.abs(weights[weights != 0]), np.ones(4)):
            one, other = f"{highs[1]} minus {lows[1]}", f"{lows[0]} minus {highs[0]}"
            up, down = (f"that {one} is {side} {other}" for side in ("above", "below"))
            return _Effect(
                f"({one}) vs ({other})", f"{one}, against {other}", up, down, f"{one} less {other}"
            )
        high, low = (_mean(list(labels), np.maximum(sign * weights, 0)) for sign in (1, -1))
        return _against(high, low, "at" if _MOMENT.search(self._name(axis)) else "in")._replace(
            scale=_times(size)
        )

    def _trend(self, axis: Axis, weights: Floats) -> _Effect | None:
        """The polynomial contrasts of an ordered factor."""
        factor, column = self.grid.factors[axis[0]], self._name(axis)
        if factor.kind != "ordered" or len(factor.levels) < 3:
            return None
        first, last = factor.levels[0], factor.levels[-1]
        shapes = [
            ("linear", f"rising from {first} to {last}", f"falling from {first} to {last}"),
            ("quadratic", "lower in the middle than at the ends", "higher in the middle than at the ends"),
        ]
        for degree, scores in enumerate(level_columns(self.grid, axis[0], False).T):
            if _close(scores, weights):
                shape, up, down = shapes[degree] if degree < 2 else (f"degree-{degree + 1}", "", "")
                title = f"{shape} trend over {column}"
                return _Effect(title, f"The {title}, from {first} to {last}", up, down, f"the {title}")
        return None

    def _step(self, axis: Axis, size: float) -> tuple[str, str]:
        """How far a column moves while its only variable rises by `size`, and the name of what rises."""
        column, values = self._name(axis), self.reader.columns(axis)[:, 0]
        if (line := self._line(axis)) is not None:
            step = size / line[0]
            if _close(step, size * self._raw(axis).std(ddof=1)) and _close(size, 1) and not _close(step, 1):
                return f"standard deviation of {column} ({step:.3g})", column
            unit = "day" if self.grid.columns[column].kind == "date" else "unit"
            text = unit if _close(step, 1) else f"{step:.4g} {unit}s"
            return text + f" of {column}" * (unit != "day"), column
        raw = self._raw(axis)
        if len(raw) and raw.min() > 0 and (line := _rising_line(np.log(raw), values)) is not None:
            fold = math.exp(min(size / line[0], 700))
            return f"doubling of {column}" if _close(fold, 2) else f"{fold:.3g}-fold rise in {column}", column
        return f"{'unit' if _close(size, 1) else f'{size:.4g} units'} of {axis[0]}", str(axis[0])

    def _raw(self, axis: Axis) -> Floats:
        """The values of the one numeric column behind an axis. Empty if it has another origin."""
        names = names_in(axis)
        return np.asarray(
            getattr(self.grid.columns[names[0]], "values", ()) if len(names) == 1 else (), float
        )

    def _line(self, axis: Axis) -> Floats | None:
        """The slope and the intercept, if the axis is one variable that rises in step with its column."""
        raw, values = self._raw(axis), self.reader.columns(axis)
        return _rising_line(raw, values[:, 0]) if len(raw) and values.shape[1] == 1 else None

    def _points(self, axis: Axis, name: str) -> dict[str, Floats]:
        """A number's columns at each value that the name of a test mentions, and at zero."""
        points = {}
        for text in dict.fromkeys([*_NUMBER.findall(name)[: 2 * _MOST_NAMED], "0"]):
            with suppress(InputError):
                if len(self._raw(axis)) and self._name(axis) in self.grid.numbers:
                    at = {self._name(axis): np.array([float(text)])}
                    points[text] = np.hstack([self.grid.evaluated(node, False, at)[0] for node in axis])
        return points

    def _held(self, parts: ContrastParts, name: str) -> tuple[str, str]:
        """Where the other variables stand: for a title, and for a sentence. Each starts with a comma."""
        clauses = [self._position(axis, weights, name) for axis, weights in parts.held.items()]
        return "".join(f", {short}" for short, _ in clauses), "".join(f", {long}" for _, long in clauses)

    def _position(self, axis: Axis, weights: Floats, name: str) -> tuple[str, str]:
        column = self._name(axis)
        if self.reader.is_factor(axis):
            levels = list(self.grid.factors[axis[0]].levels)
            if np.count_nonzero(weights) == 1:
                where = f"{column} {levels[np.flatnonzero(weights)[0]]}"
                return f"in {where}", f"among {self._units(axis)} with {where}"
            if _close(weights, np.full(len(levels), 1 / len(levels))):
                return f"averaged over {column}", f"averaged over the levels of {column}"
            return (f"in {_mean(self._labels(axis), weights)}",) * 2
        if _close(weights, np.hstack([self.grid.average(node, False) for node in axis]), self._size(axis)):
            return (f"at the mean {column}",) * 2
        if (line := self._line(axis)) is not None and self.grid.columns[column].kind != "date":
            value = (weights[0] - line[1]) / line[0]
            return (f"at {column} {0 if _close(value, 0, self._raw(axis).std()) else value:.4g}",) * 2
        for text, point in self._points(axis, name).items():
            if _close(weights, point, self._size(axis)) and self.grid.columns[column].kind != "date":
                return (f"at {column} {text}",) * 2
        values = ", ".join(f"{value:.4g}" for value in weights) if weights.any() else "0"
        return (
            f"where {joined([str(node) for node in axis])} {'is' if len(axis) == 1 else 'are'} {values}",
        ) * 2

    def _size(self, axis: Axis) -> float:
        return float(self.reader.columns(axis).std(axis=0).min())

    def _name(self, axis: Axis) -> str:
        """The column, unless the axis is computed from it in a way that its levels would not show."""
        node, columns = axis[0], names_in(axis)
        is_plain = node.kind == "name" or node.text in _RECODINGS or not self.reader.is_factor(axis)
        return columns[0] if is_plain and len(columns) == 1 else str(node)

    def _labels(self, axis: Axis) -> list[str]:
        """A factor's levels, after its name unless they speak for themselves."""
        levels = self.grid.factors[axis[0]].levels
        others = {
            each for node, factor in self.grid.factors.items() if node != axis[0] for each in factor.levels
        }
        are_names = all(
            sum(map(str.isalpha, level)) > 1 and level.lower() not in _NO_NAMES for level in levels
        )
        prefix = "" if are_names and others.isdisjoint(levels) else f"{self._name(axis)} "
        return [prefix + level for level in levels]

    def _units(self, axis: Axis) -> str:
        """What has one level of a factor: each of the model's "donors", or only each of its "samples"."""
        for name in self.grid.formula.variables if self.reader.is_factor(axis) else ():
            if DONOR_COLUMN.fullmatch(name) and name not in names_in(axis):
                donors = self.grid.samples[name]
                if len(set(zip(donors, self.grid.factors[axis[0]].codes, strict=True))) == donors.nunique():
                    return "donors"
        return "samples"


def _against(high: str, low: str, where: str) -> _Effect:
    ends = f"{where} {high}", f"{where} {low}"
    signs = f"higher {ends[0]}", f"lower {ends[0]}"
    return _Effect(
        f"{high} vs {low}", f"{high} against {low}", *signs, f"the change from {low} to {high}", ends
    )


def _interaction(effect: _Effect, across: _Effect, column: str, order: int) -> _Effect:
    """How an effect changes along another axis. With an `order` above zero it is an interaction already."""
    title = f"{'interaction: ' * (not order)}{effect.title}, by {across.title}"
    if across.ends is None:
        noun = f"how {effect.noun} depends on {column} ({across.title})"
        signs = [
            f"that {effect.noun} is {each}" if each else "" for each in (across.positive, across.negative)
        ]
    else:
        high, low = across.ends
        noun = f"{effect.noun} {high}, against that {low}"
        signs = [
            f"a greater rise, or a smaller fall, {one} than {other}"
            for one, other in permutations(across.ends)
        ]
        if order or not (effect.ends or effect.positive.startswith("rising with")):
            signs = [
                f"that this is more positive {one} than {other}" for one, other in permutations(across.ends)
            ]
    if not effect.positive:
        signs = ["", ""]
    inner = f"the interaction ({noun})"
    return _Effect(title, f"An interaction: {noun}", signs[0], signs[1], inner, scale=effect.scale)


def _mean(labels: Sequence[str], weights: Floats) -> str:
    """One level, or the mean of several."""
    used = np.flatnonzero(weights)
    names, shares = [labels[place] for place in used.tolist()], weights[used] / weights.sum()
    if len(names) == 1:
        return names[0]
    if not _close(shares, np.full(len(shares), shares[0])):
        return f"the weighted mean {_weighted(names, shares)}"
    return f"the mean of {joined(names, _MOST_NAMED)}"


def _weighted(names: Sequence[str], weights: Floats) -> str:
    terms = [
        ("minus " if weight < 0 else "plus ") + f"{abs(weight):.3g} x " * (not _close(abs(weight), 1)) + name
        for name, weight in zip(names[: 2 * _MOST_NAMED], weights, strict=False)
    ]
    rest = f" and {len(names) - len(terms)} more terms" * (len(names) > len(terms))
    return " ".join(terms).removeprefix("plus ") + rest


def _times(size: float) -> str:
    return "" if _close(size, 1) else f", multiplied by {size:.3g}"


def _rising_line(x: Floats, y: Floats) -> Floats | None:
    """The slope and the intercept of y on x, if the points lie on a rising line."""
    slope = y.std() / x.std() if x.std() else 0
    is_line = slope and _close(slope * (x - x.mean()), y - y.mean())
    return np.array([slope, y.mean() - slope * x.mean()]) if is_line else None


def _close(one: Floats | float, other: Floats | float, size: float = 0) -> bool:
    return bool(np.max(np.abs(one - other)) <= ROUNDING * max(size, np.max(np.abs(other))))


def _columns(parts: ContrastParts) -> tuple[str, ...]:
    return names_in(node for axis in parts.compared | parts.held for node in axis)
