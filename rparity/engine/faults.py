"""Faults planted in cytepool, to show that the comparison can fail."""

import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any
from unittest import mock

Wrapper = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Fault:
    """One function of cytepool's gone wrong.

    Attributes:
        name: What is wrong.
        case: The case of the catalogue that shows it.
        stage: The stage at which the comparison must first diverge.
        target: The dotted name of a function or a method.
        wrapper: Runs in its place, and gets the true function before the arguments.
        options: Further options of the call that `check_study` is to check.
    """

    name: str
    case: str
    stage: str
    target: str
    wrapper: Wrapper
    options: Mapping[str, Any] = field(default_factory=dict)

    @contextmanager
    def planted(self) -> Iterator[None]:
        """Replace the function wherever it has been imported."""
        path, _, name = self.target.rpartition(".")
        owner = pkgutil.resolve_name(path)
        true = getattr(owner, name)
        faulty = wraps(true)(lambda *args, **options: self.wrapper(true, *args, **options))
        modules = [each for key, each in list(sys.modules.items()) if key.startswith(("cytepool", "rparity"))]
        with ExitStack() as patches:
            for place in {owner, *(each for each in modules if vars(each).get(name) is true)}:
                patches.enter_context(mock.patch.object(place, name, faulty))
            yield


def forcing(**forced: Any) -> Wrapper:
    """A function that runs with these options, whatever it is told."""
    return lambda true, *args, **options: true(*args, **options | forced)


def scaling(name: str, factor: float) -> Wrapper:
    """A function whose table has one column, or whose dataclass has one field, multiplied by `factor`."""

    def wrapper(true: Wrapper, *args: Any, **options: Any) -> Any:
        result = true(*args, **options)
        if hasattr(result, "columns"):
            return result.assign(**{name: result[name] * factor}) if name in result else result
        return replace(result, **{name: getattr(result, name) * factor})

    return wrapper
