"""The text of the conventions and the differences: the pages of the manual, and single entries."""

import re
from collections.abc import Iterable

from rparity.knowledge import conventions, differences
from rparity.knowledge.conventions import Convention, Finding, recorded_conventions
from rparity.knowledge.conventions.probing import NEWEST, spelled
from rparity.knowledge.differences.declaration import LIKE_R, Difference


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
        "What differs": f"{difference.r} {difference.cytepool}",
        "Example": difference.measured(),
        "To get the same numbers": difference.to_match,
    }


def conventions_page() -> str:
    """`docs/conventions.md`."""
    newest = recorded_conventions(NEWEST)

    def row(each: Convention) -> tuple[str, ...]:
        found = newest.get(each.name)
        same = found is not None and Finding.of(each, found).status == "unchanged"
        ours = re.sub(r"see `(.*?)`", r"see [\1](differences.md#\1)", each.cytepool)
        name = f'<a id="{each.name}"></a>{each.name}'
        return name, each.statement, ours, "Same" if same else spelled(found or "Not probed")

    introduction = (
        "R's help pages and papers leave some details open, and each of them changes the results. To give "
        "R's numbers, cytepool has to follow them, so they were found by experiment on "
        "[the pinned versions](parity.md#pinned-versions) of R's packages. This page lists them. Terms such "
        "as df and prior are [defined on the first page](index.md#words-that-the-manual-uses).\n\n"
        "`rparity probe` repeats the experiments on your own R, which shows whether it still behaves so. "
        "`rparity conventions NAME` describes one experiment. The last column says what they found with "
        f"{newest['versions']}, and the other packages as pinned."
    )
    header = "Name", "R", "cytepool", "Newest R"
    tables = [_table(heading, header, map(row, topic)) for heading, topic in conventions.TOPICS.items()]
    return _page("R's conventions", "conventions", introduction, tables)


def differences_page() -> str:
    """`docs/differences.md`."""
    introduction = (
        "If a number is not R's, the reason should be on this page. cytepool departs from R on purpose in "
        f"{len(differences.DIFFERENCES)} ways, and rparity's reports call each by the name that it has here. "
        "Terms such as df and prior are [defined on the first page](index.md#words-that-the-manual-uses).\n\n"
        "Those under [Defaults](#defaults) are choices of method, and `like_r=True` or `--like-r` removes "
        "them all. The others remain with `like_r`, and most are bugs or numerical errors in R. A ported "
        "script is most likely to meet [warm-start](#warm-start), [warning-drops-gene](#warning-drops-gene) "
        "and [f-test-df](#f-test-df).\n\n"
        "Each example was simulated to show its difference on [the pinned R](parity.md#pinned-versions), so "
        "it says what can happen, and not how often. `rparity differences NAME` prints one entry, and with "
        "`--script` it prints the example's R code."
    )
    defaults = [each for each in differences.DIFFERENCES.values() if each.to_match == LIKE_R]
    topics = {
        heading: [each for each in topic if each not in defaults]
        for heading, topic in differences.TOPICS.items()
    } | {"Defaults": defaults}
    sections = [
        "\n\n".join([f"## {heading}", *map(_paragraphs, topic)]) for heading, topic in topics.items() if topic
    ]
    return _page("Deliberate differences from R", "differences", introduction, sections)


def _paragraphs(each: Difference) -> str:
    (_, what), *details = difference_entry(each).items()
    listed = "\n".join(f"- *{label}:* {text}" for label, text in details if text != LIKE_R)
    return f"### {each.name}\n\n{what}\n\n{listed}"


PAGES = {"conventions.md": conventions_page, "differences.md": differences_page}


def _page(title: str, folder: str, introduction: str, sections: list[str]) -> str:
    note = f"<!-- Written by `python -m rparity.knowledge`. Edit rparity/knowledge/{folder}. -->"
    return "\n\n".join([f"# {title}", note, introduction, *sections]) + "\n"


def _table(heading: str, header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    cells = [header, ["---"] * len(header), *rows]
    return "\n".join([f"## {heading}", "", *(f"|{'|'.join(row)}|" for row in cells)])
