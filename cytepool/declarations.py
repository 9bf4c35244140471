"""How an option is declared, and how a function takes a group of them. `cytepool.options` has the options.

Nothing here imports numpy until a value is checked, so that `--help` is instant.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, wraps
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from cytepool.errors import suggestion

Function = TypeVar("Function", bound=Callable[..., Any])

_SAME: Any = object()


@dataclass(frozen=True)
class Option:
    """One option, as the annotation of a field of a `TypedDict`, which gives its `name` and `type`.

    A switch and a choice of words are checked by their type.

    Attributes:
        default: The value if none is given.
        help: What it does, for Python and the command line alike.
        like_r: The default under `like_r`, if it is another.
        within: For a number: its least and greatest value, and brackets that say which are allowed.
        check: Any other check. It is called with the value.
        flags: Its spellings on the command line, if they do not follow from the name. None if it has none.
        metavar: What the command line calls its value. With "=" in it, the flag is repeated for each pair.
    """

    default: Any
    help: str
    like_r: Any = _SAME
    within: tuple[float, float, str] | None = None
    check: Callable[[Any], object] | None = None
    flags: tuple[str, ...] | None = ()
    metavar: str | None = None
    name: str = ""
    type: Any = Any

    @cached_property
    def kinds(self) -> tuple[Any, ...]:
        """The alternatives of its type."""
        return get_args(self.type) if get_origin(self.type) in (Union, UnionType) else (self.type,)

    @cached_property
    def choices(self) -> tuple[str, ...]:
        """The words that it takes."""
        return tuple(word for kind in self.kinds if get_origin(kind) is Literal for word in get_args(kind))

    def default_for(self, like_r: bool) -> Any:
        """The default, with or without `like_r`."""
        return self.like_r if like_r and self.like_r is not _SAME else self.default

    def checked(self, value: Any, like_r: bool = False) -> Any:
        """`value` in its usual spelling, if the option takes it. None leaves a switch at its default."""
        import numpy as np

        from cytepool.stats.numerics.validation import choice, number_between, switch

        if value is None and NoneType in self.kinds:
            return self.default_for(like_r) if bool in self.kinds else None
        if self.choices and (isinstance(value, str) or not self.within):
            return choice(value, self.name, self.choices)
        if bool in self.kinds and (isinstance(value, bool | np.bool_) or not self.within):
            return switch(value, self.name)
        if self.within:
            number_between(value, self.name, *self.within[:2], ends=self.within[2])
        if self.check:
            self.check(value)
        return value

    def described(self, show: Callable[[Any], str] = repr, like_r: str = "`like_r`") -> str:
        """The help, and what `like_r` changes."""
        return self.help if self.like_r is _SAME else f"{self.help} With {like_r}: {show(self.like_r)}."


@cache
def declared(owner: Any) -> dict[str, Option]:
    """The options of a group, or of a function that takes one, by name.

    >>> import cytepool
    >>> declared(cytepool.voom)["normalization"].default
    'TMM'
    """
    group = getattr(owner, "option_group", owner)
    return {
        name: replace(annotation.__metadata__[0], name=name, type=annotation.__origin__)
        for name, annotation in group.__annotations__.items()
    }


def resolve(owner: Any, given: Mapping[str, Any]) -> Any:
    """Every option of a group or function: as given, once checked, or else at its default.

    >>> import cytepool
    >>> resolve(cytepool.voom, {"normalization": "rle"})["normalization"]
    'RLE'
    """
    options = declared(owner)
    for name in given:
        if name not in options:
            hint = suggestion(name, options)
            raise TypeError(f"{owner.__name__}() got an unexpected keyword argument {name!r}.{hint}")
    like_r = "like_r" in given and options["like_r"].checked(given["like_r"])
    return {
        name: option.checked(given[name], like_r) if name in given else option.default_for(like_r)
        for name, option in options.items()
    }


def among(owner: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that a group or function has."""
    return {name: value for name, value in options.items() if name in declared(owner)}


def takes_options(function: Function) -> Function:
    """Hand a function with `**options: Unpack[Group]` every option of the group, resolved.

    Editors read the annotation. For `help()`, the signature and the docstring are spelt out.
    """
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (group,) = get_args(rest.annotation)

    @wraps(function)
    def resolving(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in own):
            example = ", as in samples=samples" if "samples" in declared(group) else ""
            raise TypeError(f"{function.__name__}() got too many arguments. Give options by name{example}")
        named = {each.name: keywords.pop(each.name) for each in own if each.name in keywords}
        return function(*arguments, **named, **resolve(resolving, keywords))

    options = declared(group).values()
    keywords = [
        inspect.Parameter(each.name, rest.KEYWORD_ONLY, default=each.default, annotation=each.type)
        for each in options
    ]
    entries = (
        textwrap.fill(
            f"{each.name}: {each.described()}",
            100,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
            break_on_hyphens=False,
        )
        for each in options
    )
    text, prompt, example = inspect.cleandoc(function.__doc__ or "").partition("\n\n>>>")
    resolving.__doc__ = "\n".join([text, "", "Keyword Args:", *entries]) + prompt + example
    vars(resolving).update(option_group=group, __signature__=signature.replace(parameters=own + keywords))
    return cast(Function, resolving)
