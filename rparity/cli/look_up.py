"""The commands that show what is recorded. They need no R."""

from collections.abc import Mapping
from typing import Annotated

from typer import Argument, Option

from cytepool.errors import InputError
from rparity.cli.common import chosen, print_wrapped
from rparity.knowledge.conventions import CONVENTIONS
from rparity.knowledge.differences import DIFFERENCES
from rparity.knowledge.pages import convention_entry, difference_entry

Names = Annotated[list[str] | None, Argument(metavar="[NAME]...", help="The ones to show. By default all.")]


def conventions(names: Names = None) -> None:
    """Show what R does where its documentation is silent."""
    for convention in chosen(names, CONVENTIONS, "convention"):
        _print_entry(convention.name, convention_entry(convention))


def differences(
    names: Names = None,
    script: Annotated[bool, Option("--script", help="Print an R script that shows it.")] = False,
) -> None:
    """Show where cytepool departs from R on purpose."""
    selected = chosen(names, DIFFERENCES, "difference")
    if not script:
        for difference in selected:
            _print_entry(difference.name, difference_entry(difference))
    elif len(selected) == 1 and selected[0].measure is not None:
        from rparity.knowledge.differences.showing import runnable_script

        print(runnable_script(selected[0]))
    else:
        raise InputError("--script needs the name of one difference that has a measured size")


def _print_entry(name: str, entry: Mapping[str, str]) -> None:
    print(name)
    for label, text in entry.items():
        print_wrapped(f"{label}: {text}", "  ")
    print()
