"""The lines of a result's summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from cytepool.arrays import Floats, Labels
from cytepool.errors import listing, quoted
from cytepool.formula import Design, Variable
from cytepool.study.dataset import Dataset, Dropped, Weighting
from cytepool.study.spellings import lookalike_levels

Line = tuple[str, str]
"""A label and its text."""

_MOST_CELL_TYPES = 4
_BRIEF = ("Data", "Libraries", "Status", "Df method", "Medians")
_DETAILS = ("Groups", "Weights", "Fit", "Moderation")


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 sample" or "1,200 genes"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_line(data: Dataset) -> Line:
    """How many samples and genes were analysed."""
    return "Data", f"{count(len(data.samples), 'sample')}, {count(len(data.features), data.noun)}"


def untypeset(html: str) -> str:
    """HTML for a notebook, which typesets text between dollar signs except under these classes."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def label_counts(labels: Labels) -> str:
    """How many features have each label, the commonest first."""
    return ", ".join(f"{label} ({number:,})" for label, number in pd.Series(labels).value_counts().items())


def weight_range(weights: Floats) -> str:
    """The smallest and the largest quality weight."""
    return f"sample quality weights from {weights.min():.2g} to {weights.max():.2g}"


def weighting_lines(weighting: Weighting, design: Design) -> Iterator[Line]:
    """How voom made the weights of an analysis with this `design`."""
    steps = [f"voom with span {weighting.result.span:.3g}", f"normalisation {weighting.normalization}"]
    if weighting.design.formula != design.formula:
        steps.append(f"formula {weighting.design.formula}")
    if weighting.result.depth_shift:
        steps.append("trend corrected for uneven library sizes")
    if weighting.result.n_corrected:
        steps.append(f"bias of low counts removed in {count(weighting.result.n_corrected, 'gene')}")
    if weighting.options["quantile_normalize"]:
        steps.append("quantile normalised")
    if weighting.correlation is not None:
        steps.append(f"run twice to allow for the correlation within {weighting.options['block']}")
    yield "Weights", ", ".join(steps)
    if weighting.result.sample_weights is not None:
        yield "Weights", weight_range(weighting.result.sample_weights)


def centering_sentences(data: Dataset) -> Iterator[str]:
    """What `centering` did, for the summary and for a paper's methods."""
    if data.weighting is not None and data.weighting.result.n_corrected:
        yield (
            "After normalisation, libraries differed more than twofold in size, which biases the logarithms "
            "of low counts. That bias was removed."
        )
    if data.weighting is not None and (names := data.weighting.result.left_out):
        yield (
            "Groups of samples differed in their library sizes, so the precision weights ignored the effects "
            f"of {listing(names)}. Otherwise genes would have looked higher in the shallower samples."
        )
    if data.weighting is not None and data.weighting.result.n_shrunk:
        yield (
            "Where a gene's mean counts differed less between the deeper and the shallower groups than its "
            "logarithms did, its fold change was reduced towards that of the counts."
        )
    for term, shift in data.shifts.items():
        yield (
            f"More genes changed in one direction than in the other with {term}, so its log2 fold changes "
            f"were centred on the unchanged genes, which moved them by up to {shift:.2f}."
        )


def design_lines(design: Design) -> Iterator[Line]:
    """How each variable was read, and the size of each grouping factor."""
    for variable in design.variables:
        yield "Variables", _described(variable)
    sizes = {term.group: len(term.levels) for term in design.random_terms}
    if sizes:
        yield "Groups", ", ".join(f"{group} ({count(size, 'level')})" for group, size in sizes.items())
    for variable in design.variables:
        if variable.hint:
            yield "Hint", variable.hint
    factors = {each.name: each.levels for each in design.variables}
    for name, levels in (factors | {term.group: term.levels for term in design.random_terms}).items():
        if alike := lookalike_levels(levels):
            yield "Hint", f"{name} has separate levels that look alike: {listing(alike[0])}"


def _described(variable: Variable) -> str:
    if not variable.levels:
        return f"{variable.name}: {variable.kind}"
    reference = "no reference" if variable.reference is None else f"reference {quoted(variable.reference)}"
    return f"{variable.name}: {variable.kind}, {reference}, levels {listing(variable.levels, 6)}"


def merge_lines(by_part: Mapping[str | None, Sequence[Line]]) -> list[Line]:
    """The parts' lines by label. A line that not all cell types share says whose it is.

    Several cell types get one line each for their sizes, and keep their details for their own summaries.
    """
    several = len(by_part) > 1
    merged: list[Line] = []
    owners: dict[str, dict[str, list[str | None]]] = defaultdict(lambda: defaultdict(list))
    for name, lines in by_part.items():
        brief = [text for label, text in lines if several and label in _BRIEF]
        if name is not None:
            merged.append(("Cell type", "; ".join([quoted(name), *brief])))
        for label, text in dict.fromkeys(lines):
            if not (several and label in _BRIEF):
                owners[label][text].append(name)
    for label, texts in owners.items():
        for text, names in texts.items():
            if len(names) == len(by_part):
                merged.append((label, text))
            elif label not in _DETAILS:
                merged.append((label, f"{text} [{_cell_types(names)}]"))
    return merged


def once_each(lines: Sequence[Line]) -> list[Line]:
    """The lines, without a label that repeats the one above."""
    above = [None, *(label for label, _ in lines)]
    return [("" if label == last else label, text) for (label, text), last in zip(lines, above, strict=False)]


def dropped_lines(records: Sequence[Dropped], noun: str = "gene", unnamed: Sequence[str] = ()) -> list[Line]:
    """A line for each kind and rule, with the first few names unless they are features or `unnamed`.

    A feature is called a `noun`. What several cell types left out is never added up, since they leave out
    much the same.
    """
    grouped: dict[tuple[str, str], list[Dropped]] = defaultdict(list)
    for record in records:
        grouped[record.kind, record.rule].append(record)
    lines = []
    for (kind, rule), group in grouped.items():
        cell_types = [record.cell_type for record in group if record.cell_type and kind != "cell type"]
        sizes = Counter[str | None]()
        for record in group:
            sizes[record.cell_type] += len(record.names)
        if kind == "cell":  # Cells are only counted, and the record's one name says how many they are.
            text = str(group[0].names[0])
        elif kind == "feature":
            least, most = min(sizes.values()), max(sizes.values())
            text = f"{least:,} to " * (least < most) + count(most, noun) + " per cell type" * (len(sizes) > 1)
        else:
            names = dict.fromkeys(name for record in group for name in record.names)
            text = count(len(names), kind) + f" ({listing(names, 5)})" * (kind not in unnamed)
        lines.append(("Dropped", f"{text}: {rule}" + (f" [{_cell_types(cell_types)}]" if cell_types else "")))
    return lines


def _cell_types(names: Sequence[str | None]) -> str:
    return listing(dict.fromkeys(names), _MOST_CELL_TYPES)
