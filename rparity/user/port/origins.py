"""Whether R code made a value from an earlier result. Such numbers are not the study's data."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from rparity.analyses.calls.runs import Code
from rparity.user.port.r_code import Line, Script, head, parts, symbols

_CHOOSING = ("[", "[[", "$", "@", "subset", "filter", "arrange", "select", "head", "tail", "semi_join")
"""Their values are those of their first argument."""

_OF_ROWS = ("[", "subset", "filter", "arrange", "head", "tail", "unique", "merge", "na.omit")
_OF_COLUMNS = ("select", "mutate", "transform")
_ELEMENTWISE = "( + - * / ^ log log2 log10 sqrt scale factor as.factor as.numeric"
"""The first keep the names of columns. The second name each that they use, if they call only the third."""

_WITHOUT_NUMBERS = (
    "< > <= >= == != %in% ! & | && || which order match rownames colnames row.names names dimnames dim nrow "
    "ncol length is.na duplicated levels factor grep grepl"
)
_ANNOTATION = ("samples", "targets", "genes", "counts", "design")
_COMPUTED_COLUMNS = {
    "norm.factors": ("calcNormFactors", "normLibSizes"),
    "sample.weights": ("voomWithQualityWeights", "voomLmFit"),
}
"""The results that stand in an object's table of samples, and the functions that put them there."""

_ROUNDING = ("round", "signif", "floor", "ceiling", "trunc", "as.integer")


class _Source(NamedTuple):
    """Some code whose value may flow into the one in question.

    Attributes:
        columns: Those that do, or None for all.
        has_fractions: Whether it has fractions, or had them before they were rounded.
    """

    code: Code
    line: Line
    columns: frozenset[str] | None
    has_fractions: bool


def origin(
    script: Script,
    code: Code,
    at: Line,
    functions: Collection[str],
    columns: Collection[str] | None,
    has_fractions: bool,
) -> str:
    """One of `functions` whose numbers may flow into the value of some code, or into its `columns`, or "".

    Counts, masks and positions are data handling, whatever chose them. So whole numbers count only if R
    rounded them.
    """
    waiting, seen = [_Source(code, at, None if columns is None else frozenset(columns), has_fractions)], set()
    while waiting:
        source = waiting.pop()
        if (key := (id(source.code), *source[1:])) not in seen:
            seen.add(key)
            found = [each for each in _makers(source.code) if each in functions]
            if found and source.has_fractions:
                return found[0]
            waiting += _before(script, source)
    return ""


def _makers(code: Code) -> Iterator[str]:
    """The function that some code calls, and those that made a column that it names."""
    if head(code):
        yield head(code)
        for each in code["arguments"]:
            name = each[0] if isinstance(each, list) and each else each
            yield from _COMPUTED_COLUMNS.get(name, ()) if isinstance(name, str) else ()


def _before(script: Script, source: _Source) -> Iterator[_Source]:
    code, at, wanted, has_fractions = source
    if isinstance(code, str):
        for each in script.possible_definitions(code, at):
            if each.is_partial and not each.column:  # It may have renamed the columns.
                wanted = None
            if not wanted or any(name.startswith(each.column) for name in wanted):
                yield _Source(each.value, each.line, None if each.is_partial else wanted, has_fractions)
    elif head(code) == "{":
        yield from (_Source(value, line, None, has_fractions) for value, line in script.values_of(code, at))
    elif isinstance(code, dict):
        wanted, has_fractions = _columns_before(code, wanted), has_fractions or head(code) in _ROUNDING
        yield from (_Source(part, at, wanted, has_fractions) for part in _sources(code))
        yield from (_Source(each.value, each.line, None, has_fractions) for each in script.writings(code))


def _columns_before(call: Code, wanted: frozenset[str] | None) -> frozenset[str] | None:
    """The columns of a call's table that those of its result may be made from. None stands for all."""
    if wanted is None or head(call) in _OF_ROWS:
        return wanted
    inner = {head(part) for each in call["arguments"] for part in parts(each)} - {""}
    is_by_name = (
        head(call) in _OF_COLUMNS
        and inner <= {*_ELEMENTWISE.split()}
        and not {".", ".data"} & {*symbols(call)}
    )
    return wanted | {*symbols(call)} if is_by_name else None


def _sources(call: Code) -> list[Code]:
    """The parts of a call whose numbers can be in its value."""
    name, arguments = head(call), call["arguments"]
    if name in _WITHOUT_NUMBERS.split() or (name == "$" and arguments[1] in _ANNOTATION):
        return []
    if name == "%>%" and head(arguments[1]) in _CHOOSING:
        return arguments[:1]
    return arguments[:1] if name in _CHOOSING else [name, *arguments]
