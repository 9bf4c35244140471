"""The errors that bad input raises, and pieces of their messages. The commands print these and exit 2."""

from collections.abc import Iterable
from difflib import get_close_matches

NO_GLMER = "cytepool has no glmer: for a binary outcome or small counts, use glmer in R's lme4"

_LONGEST_NAME = 80


class InputError(ValueError):
    """The data or an option cannot be used as given."""


class FormulaError(InputError):
    """A formula or contrast cannot be read, or names something that is not there."""


class UndefinedValueError(FormulaError):
    """A variable of a formula is infinite or undefined for some samples, as the logarithm of zero is."""


class DesignError(InputError):
    """The model cannot be estimated from these samples."""


class LimitError(InputError):
    """The job is past one of the limits in `cytepool.limits`."""


class ContrastWarning(UserWarning):
    """The weights of a contrast do not sum to zero, which is sometimes meant and often a mistake."""


class SharingWarning(UserWarning):
    """A report holds the values of individual samples, which may not be yours to pass on."""


def quoted(name: object) -> str:
    """`name` in quotes, cut short if it is long, with control characters escaped."""
    text = str(name)
    return repr(text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + "...")


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few of `names`, quoted, and how many more there are."""
    items = list(names)
    first = ", ".join(map(quoted, items[:most]))
    return first if len(items) <= most else f"{first} and {len(items) - most} more"


def joined(words: Iterable[object], most: int | None = None) -> str:
    """Words as in a sentence, such as "a, b and c". Those beyond the first `most` are counted."""
    items = list(map(str, words))
    if most is not None and len(items) > most:
        items[most:] = [f"{len(items) - most:,} more"]
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def near_matches(name: object, known: Iterable[object]) -> list[str]:
    """The names among `known` that `name` may be a misspelling of, the closest first."""
    folded: dict[str, list[str]] = {}
    for candidate in map(str, known):
        folded.setdefault(candidate[:_LONGEST_NAME].casefold(), []).append(candidate)
    wanted = str(name)[:_LONGEST_NAME].casefold()
    closest = [wanted] if wanted in folded else get_close_matches(wanted, folded, n=2, cutoff=0.7)
    return [candidate for key in closest for candidate in folded[key]][:3]


def suggestion(name: object, known: Iterable[object]) -> str:
    """A question that offers the near matches of `name`, after a space. Empty if there are none."""
    matches = near_matches(name, known)
    return f" Did you mean {' or '.join(map(quoted, matches))}?" if matches else ""
