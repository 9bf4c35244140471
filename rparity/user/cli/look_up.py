"""The commands that show what is recorded. They need no R."""

from collections.abc import Mapping
from typing import Annotated

from typer import Argument, Option

from cytepool.errors import InputError
from rparity.knowledge.conventions import CONVENTIONS
from rparity.user.cli.common import chosen, print_wrapped

Names = Annotated[list[str] | None, Argument(metavar="[NAME]...", help="The ones to show. By default all.")]


def conventions(names: Names = None) -> None:
    """Show what R does where its documentation is silent."""
    from rparity.knowledge.pages import convention_entry

    for convention in chosen(names, CONVENTIONS, "convention"):
        _print_entry(convention.name, convention_entry(convention))


def differences(
    names: Names = None,
    script: Annotated[bool, Option("--script", help="Print an R script that shows it.")] = False,
) -> None:
    """Show where cytepool departs from R on purpose."""
    from rparity.knowledge.differences import DIFFERENCES
    from rparity.knowledge.differences.r_cases import runnable_script
    from rparity.knowledge.pages import difference_entry

    selected = chosen(names, DIFFERENCES, "difference")
    if not script:
        for difference in selected:
            _print_entry(difference.name, difference_entry(difference))
    elif len(selected) == 1:
        print(runnable_script(selected[0]))
    else:
        raise InputError("--script needs the name of one difference")


def _print_entry(name: str, entry: Mapping[str, str]) -> None:
    print(name)
    for label, text in entry.items():
        print_wrapped(f"{label}: {text}", "  ")
    print()
