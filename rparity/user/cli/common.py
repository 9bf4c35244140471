"""What the commands share."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from cytepool.errors import InputError, quoted, suggestion

MISMATCH = 1
"""The exit status of a check that ran and failed. One that could not run exits with 2."""

Item = TypeVar("Item")


@contextmanager
def using_r() -> Iterator[None]:
    """Report R's absence or its error as bad input."""
    from rparity.bridge import BridgeError, RError

    try:
        yield
    except RError as error:
        raise InputError(f"R stopped: {error}") from None
    except BridgeError as error:
        raise InputError(f"{error}. `rparity doctor` says what is installed") from None


def chosen(names: Sequence[str] | None, known: Mapping[str, Item], kind: str) -> list[Item]:
    """The items of these names, or all of them."""
    for name in names or ():
        if name not in known:
            raise InputError(
                f"There is no {kind} {quoted(name)}.{suggestion(name, known)} `rparity {kind}s` lists them"
            )
    return [known[name] for name in names or known]


def print_wrapped(text: str, indent: str = "") -> None:
    """Print a paragraph in lines that fit a terminal."""
    print(
        textwrap.fill(
            text, 100, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
        )
    )
