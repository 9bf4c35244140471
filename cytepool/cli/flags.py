"""The flag of each declared option, and the option's value for what was typed."""

import inspect
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal

import typer

from cytepool.errors import InputError, quoted
from cytepool.options import Option, declared


def flags_of(group: type) -> dict[str, inspect.Parameter]:
    """typer's parameter for each option of `group` that has a flag. It is None unless the flag is typed."""
    return {
        name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_flag(option))
        for name, option in declared(group).items()
        if option.flags is not None
    }


def typed_options(group: type, **typed: Any) -> dict[str, Any]:
    """The options whose flags were typed, as the Python function takes them."""
    options = declared(group)
    return {name: _value(options[name], text) for name, text in typed.items() if text not in (None, [])}


def flag_name(option: Option) -> str:
    """The first spelling of an option's flag."""
    return option.flags[0].partition("/")[0] if option.flags else f"--{option.name.replace('_', '-')}"


def _flag(option: Option) -> Any:
    kinds = set(option.kinds) - {NoneType}
    kind: Any = str
    if "=" in (option.metavar or ""):
        kind = list[str]
    elif option.metavar == "FILE":
        kind = Path
    elif bool in kinds:
        kind = bool
    elif option.choices and not option.within:
        kind = Literal[option.choices]
    elif kinds in ({int}, {float}):
        (kind,) = kinds
    text = option.described(_shown, "--like-r").replace("`", "")
    if option.default is not None:
        text += f" [default: {_shown(option.default)}]"
    metavar = option.metavar or ({int: "N", float: "NUMBER"}.get(kind))
    flag = typer.Option(*option.flags or (), help=text, metavar=metavar, case_sensitive=False)
    return Annotated[kind | None, flag]


def _shown(value: Any) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _value(option: Option, typed: Any) -> Any:
    if isinstance(typed, list):
        return _pairs(option, typed)
    if not (option.choices and option.within) or typed.lower() in option.choices:
        return typed
    if typed.lower() == "none" and NoneType in option.kinds:
        return None
    try:
        return float(typed)
    except ValueError:
        words = " or ".join(option.choices)
        raise InputError(f"{flag_name(option)} must be a number or {words}, got {quoted(typed)}") from None


def _pairs(option: Option, texts: list[str]) -> dict[str, str]:
    """Texts of the form NAME=VALUE, by name. Where the name is optional, a bare value is its own name."""
    pairs: dict[str, str] = {}
    for text in texts:
        is_bare = "=" not in text and str(option.metavar).startswith("[")
        name, _, value = (piece.strip() for piece in ((text, "", text) if is_bare else text.partition("=")))
        if not (name and value):
            raise InputError(f"{flag_name(option)} takes {option.metavar}, got {quoted(text)}")
        if name in pairs:
            raise InputError(f"{flag_name(option)} gives {quoted(name)} twice")
        pairs[name] = value
    return pairs
