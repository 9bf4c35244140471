"""The text of the conventions and the differences: the pages of the manual, and single entries."""

from rparity.knowledge.conventions import CONVENTIONS, Convention, recorded_conventions
from rparity.knowledge.conventions.probing import spelled
from rparity.knowledge.differences import DIFFERENCES, TOPICS, Difference

_GENERATED = "<!-- Written by `python -m rparity.knowledge.findings`. Edit rparity/knowledge/{}. -->"


def convention_entry(convention: Convention) -> dict[str, str]:
    """What there is to say of a convention, by label."""
    return {
        "R": convention.statement,
        "cytepool": convention.cytepool,
        "Probe": convention.method,
        convention.question: spelled(recorded_conventions()[convention.name]),
    }


def difference_entry(difference: Difference) -> dict[str, str]:
    """What there is to say of a difference, by label."""
    return {
        "R": difference.r,
        "cytepool": difference.cytepool,
        "Size": difference.measured(),
        "To match": difference.to_match,
    }


def conventions_page() -> str:
    """`docs/conventions.md`."""
    introduction = (
        "R's documentation leaves these choices open, and each changes the results. They were found by "
        "running R, and the last line of each entry is what its probe finds on the pinned versions, which "
        "[the parity page](parity.md) lists. `rparity probe` repeats the experiments on your R and reports "
        "any drift. `rparity conventions NAME` shows one entry. Numbers are given to three digits."
    )
    entries = (_entry("##", name, convention_entry(each)) for name, each in CONVENTIONS.items())
    return "\n\n".join(["# R's conventions", _GENERATED.format("conventions"), introduction, *entries]) + "\n"


def differences_page() -> str:
    """`docs/differences.md`."""
    measured = sum(each.measure is not None for each in DIFFERENCES.values())
    introduction = (
        f"cytepool departs from R on purpose in {len(DIFFERENCES)} ways. The ones that a ported analysis "
        "meets first are [default-span](#default-span), [warm-start](#warm-start), "
        "[warning-drops-gene](#warning-drops-gene) and [f-test-df](#f-test-df).\n\n"
        f"{measured} of them are measured on a small simulated case, run on the pinned R and replayed by "
        "the tests. A case is chosen to show the difference, so its size says what can happen and not how "
        "often. `rparity differences NAME` shows one entry, and `--script` its case as an R script."
    )
    blocks = ["# Deliberate differences from R", _GENERATED.format("differences"), introduction]
    for topic, differences in TOPICS.items():
        blocks += [f"## {topic}", *(_entry("###", each.name, difference_entry(each)) for each in differences)]
    return "\n\n".join(blocks) + "\n"


def _entry(heading: str, name: str, entry: dict[str, str]) -> str:
    return "\n".join([f"{heading} {name}", "", *(f"- **{label}:** {text}" for label, text in entry.items())])
