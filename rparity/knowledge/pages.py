"""The text of the conventions and the differences: the pages of the manual, and single entries."""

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
        "R": difference.r,
        "cytepool": difference.cytepool,
        "Size": difference.measured(),
        "To match": difference.to_match,
    }


def conventions_page() -> str:
    """`docs/conventions.md`."""
    newest = recorded_conventions(NEWEST)

    def row(each: Convention) -> tuple[str, ...]:
        found = newest.get(each.name)
        same = found is not None and Finding.of(each, found).status == "unchanged"
        return each.name, each.statement, each.cytepool, "Same" if same else spelled(found or "Not probed")

    introduction = (
        "R's documentation leaves these choices open, and each changes the results. They were found by "
        "experiment on [the pinned versions](parity.md#pinned-versions). `rparity probe` repeats the "
        "experiments on your R, and `rparity conventions NAME` describes one.\n\n"
        f"The last column is what they found with {newest['versions']}, and the other packages as pinned."
    )
    header = "Name", "R", "cytepool", "Newest R"
    tables = [_table(heading, header, map(row, topic)) for heading, topic in conventions.TOPICS.items()]
    return _page("R's conventions", "conventions", introduction, tables)


def differences_page() -> str:
    """`docs/differences.md`."""
    introduction = (
        f"cytepool departs from R on purpose in {len(differences.DIFFERENCES)} ways. `like_r=True`, or "
        "`--like-r`, removes the Defaults. Of the rest, a port first meets [warm-start](#warm-start), "
        "[warning-drops-gene](#warning-drops-gene) and [f-test-df](#f-test-df).\n\n"
        "`rparity differences NAME` gives the size of one and how to match R, and `--script` its case in R. "
        "Each case is simulated to show the difference on the pinned R, so its size says what can happen, "
        "not how often."
    )
    header = "Name", "R", "cytepool"
    defaults = [each for each in differences.DIFFERENCES.values() if each.to_match == LIKE_R]
    sized = ((each.name, each.r, each.cytepool, each.measured()) for each in defaults)
    tables = [_table("Defaults", (*header, "Size"), sized)]
    for heading, topic in differences.TOPICS.items():
        if rows := [(each.name, each.r, each.cytepool) for each in topic if each not in defaults]:
            tables.append(_table(heading, header, rows))
    return _page("Deliberate differences from R", "differences", introduction, tables)


PAGES = {"conventions.md": conventions_page, "differences.md": differences_page}


def _page(title: str, folder: str, introduction: str, tables: list[str]) -> str:
    note = f"<!-- Written by `python -m rparity.knowledge`. Edit rparity/knowledge/{folder}. -->"
    return "\n\n".join([f"# {title}", note, introduction, *tables]) + "\n"


def _table(heading: str, header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    """A section with a table, whose rows can be linked to by their first cell."""
    cells = [header, ["---"] * len(header), *((f'<a id="{name}"></a>{name}', *rest) for name, *rest in rows)]
    return "\n".join([f"## {heading}", "", *(f"|{'|'.join(row)}|" for row in cells)])
