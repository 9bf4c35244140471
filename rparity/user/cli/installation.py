"""The commands that examine the R at hand."""

from collections import Counter
from typing import Annotated

import typer

from rparity.knowledge.conventions import CONVENTIONS, probing
from rparity.user.cli.common import MISMATCH, chosen, print_wrapped, using_r

_ABILITIES = {
    "limma and limma-voom": ("limma", "edgeR"),
    "--block, --robust and --quality-weights": ("limma", "statmod"),
    "mixed models: fits, df and moderation, against lme4": ("limma", "edgeR", "lme4", "lmerTest", "pbkrtest"),
    "mixed models: dream's weights and tables, and variance partitions": ("edgeR", "variancePartition"),
    "--span auto": ("edgeR", "variancePartition", "fANCOVA"),
    "dreamlet": ("dreamlet",),
}


def doctor() -> None:
    """Say what is installed, and what can be checked with it.

    Exits with 1 if R does not start.
    """
    from rparity import bridge

    with using_r():
        versions = bridge.installed()
    print(f"{'':<18} {'installed':<10} pinned")
    for name, version in versions.items():
        print(f"{name:<18} {version or 'missing':<10} {bridge.PINNED.get(name, '')}".rstrip())
    print(
        "\nThe commands diff, conventions and differences need no R, and nor do tests with recorded answers."
    )
    try:
        bridge.require()
    except bridge.MissingR as error:
        print_wrapped(f"check and probe cannot run. {error}.")
        raise typer.Exit(MISMATCH) from None
    for ability, needs in _ABILITIES.items():
        missing = [package for package in needs if versions[package] is None]
        print(
            f"Cannot check {ability}: install {', '.join(missing)}." if missing else f"Can check {ability}."
        )
    probes = sum(all(versions[package] for package in each.needs) for each in CONVENTIONS.values())
    print(f"Can probe {probes} of {len(CONVENTIONS)} conventions.")
    if other := [name for name, pinned in bridge.PINNED.items() if versions[name] not in (None, pinned)]:
        print_wrapped(
            f"These are not the pinned versions, which cytepool follows: {', '.join(other)}. `rparity "
            "probe` shows whether that matters."
        )


def probe(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="The conventions to probe. By default all."),
    ] = None,
) -> None:
    """Test whether your R still follows the conventions that cytepool copies.

    A convention is something that R does without documenting it, and a probe is a small experiment that
    finds it. The command exits with 1 if a probe fails or finds "drift", which is a value that neither the
    pinned versions of R's packages have, nor the newest that were tried. A probe whose R package is missing
    is left out. That is an error only if you asked for it by name, or if no probe can run.
    """
    from rparity import bridge

    selected = chosen(names, CONVENTIONS, "convention")
    width = max(len(each.name) for each in selected)
    statuses: Counter[str] = Counter()
    for convention in selected:
        with using_r():
            bridge.require(*convention.needs if names else ())
            finding = probing.probe(convention)
        found = probing.spelled(finding.found)
        if finding.status not in ("unchanged", "not run"):
            found += f" (recorded: {probing.spelled(finding.recorded)})"
        print(f"{finding.status:<9}  {convention.name:<{width}}  {found}", flush=True)
        statuses[finding.status] += 1
    print("\n" + ", ".join(f"{count} {status}" for status, count in statuses.items()))
    if statuses["not run"] == len(selected):
        with using_r():
            bridge.require("limma")
    if statuses["drift"] or statuses["failed"]:
        print("cytepool follows the recorded values. `rparity conventions NAME` says what each one affects.")
        raise typer.Exit(MISMATCH)
