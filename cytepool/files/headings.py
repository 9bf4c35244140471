"""What a heading says about its column, and which column names the rows of a table."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from cytepool.errors import InputError, quoted
from cytepool.files.labels import position_of
from cytepool.files.matching import find_samples
from cytepool.files.numerals import is_mostly_numeric

Cells = Callable[[int], list[str]]
"""The text in the column at a position."""


def _heading(pattern: str) -> Callable[[object], bool]:
    compiled = re.compile(pattern)
    return lambda name: bool(compiled.fullmatch(re.sub(r"[\W_]", "", str(name)).lower() or " "))


_OF = "(?:gene|feature|transcript|tx|exon|exonic|protein|probe|probeset|peak|otu|asv|taxon)?"
_MEASURE = (
    rf"{_OF}(?:(?:eff|effective)?(?:length|len)|width|start|end|stop|position|(?:percent)?gc(?:content|percent)?)"
    r"(?:position|pos|bp)?"
)
_IDENTIFIER = rf"{_OF}(?:ids?|idref|names?|symbols?)?|(?:entrez|ncbi|ensembl|hgnc|mgi)(?:gene)?(?:ids?)?"
_PROPERTY = (
    rf"{_OF}(?:description|(?:bio)?type|version)|chr|chrom|chromosome(?:name)?|seqnames?|strand|tax(?:ids?)?"
)
_SAMPLE = r"samples?(?:ids?|names?|no|number)?"
_COVARIATE = (
    r"group|condition|treatment|genotype|disease|diagnosis|status|tissue|celltype|batch|time(?:point)?|visit"
    r"|dose|age|sex|gender|libsize"
)

is_gene_measure = _heading(_MEASURE)
is_feature_name = _heading(_IDENTIFIER)
is_annotation = _heading(f"{_MEASURE}|{_IDENTIFIER}|{_PROPERTY}")
is_sample_name = _heading(_SAMPLE)
is_row_name = _heading(
    f"{_SAMPLE}|{_IDENTIFIER}|(?:library|specimen|file|run|array)(?:name|id)?|barcode|.*accession"
)
is_textual = _heading(
    rf"{_SAMPLE}|{_OF}(?:ids?|idref|names?|symbols?|description|(?:bio)?type)?|.*(?:genename|symbol)|strand"
    r"|ensembl.*|notes?|comments?"
)
is_covariate = _heading(_COVARIATE)
is_sample_property = _heading(f"{_COVARIATE}|label|numotus")
is_identifier = _heading(
    r"(?:donor|patient|subject|participant|person|ind(?:iv|ividual)?|mouse|animal|family|pair|batch|plate|site)"
    r"(?:ids?|names?|no|number)?|ids?"
)
"""What heads identifiers, which are neither measurements nor misspellings of one another."""

is_row_number = _heading(r" |x|x?1|v1|unnamed0|index|rows?(?:names?|number)?|n|no|nr")
"""What R, pandas and people put over the numbers of the rows."""

is_about_run = _heading(
    r".*(?:fastq|lane|flowcell|file|path|md5|accession|readgroup).*|(?:run|unit|bam|fq|url|index|barcode|seq).*"
    r"|r(?:ead)?[12]|.*(?:reads|bases|bytes|spots|run)|experiment"
)


class NameColumn(NamedTuple):
    """The position of the names, and that of a column which only numbers the rows."""

    position: int | None
    row_numbers: int | None


def _row_numbers(heading: object, cells: list[str]) -> int | None:
    """0 if the first column holds the numbers that R or pandas gave its rows, in any order."""
    if not (is_row_number(heading) and cells and all(map(str.isdecimal, cells))):
        return None
    return 0 if sorted(map(int, cells)) in ([*range(len(cells))], [*range(1, len(cells) + 1)]) else None


def _could_name(cells: list[str]) -> bool:
    is_measured = is_mostly_numeric(cells) and not {".", ","}.isdisjoint("".join(cells))
    return all(cells) and len(set(cells)) == len(cells) and not is_measured


def _refuse_ambiguous(header: Sequence[object], cells: Cells, first: int, second: int, option: str) -> None:
    if cells(first) != cells(second) and set(cells(first)) & set(cells(second)):
        raise InputError(
            f"the columns {quoted(header[first])} and {quoted(header[second])} could each name the samples, "
            f"and they disagree. Choose one with {option}"
        )


def sample_column_of(header: Sequence[str], cells: Cells, chosen: str | None) -> NameColumn:
    """The naming of a sample table."""
    numbers = _row_numbers(header[0], cells(0))
    if chosen is not None:
        return NameColumn(position_of(chosen, header), numbers)
    named = [index for index, name in enumerate(header) if is_sample_name(name) and all(cells(index))]
    named.sort(key=lambda index: len(set(cells(index))), reverse=True)
    if numbers is not None:
        has_names = header[1:] and _could_name(cells(1))
        if has_names and (is_row_name(header[1]) or set(cells(1)) != set(cells(0))):
            named.append(1)
        return NameColumn(named[0] if named else 0, numbers)
    if named and not _could_name(cells(0)):
        return NameColumn(named[0], None)
    if not is_row_name(header[0]):
        named += [i for i, name in enumerate(header) if is_row_name(name) and set(cells(i)) == set(cells(0))]
    if named and not is_sample_name(header[0]):
        _refuse_ambiguous(header, cells, 0, named[0], "sample_column= (--sample-column)")
    return NameColumn(0, None)


def naming_column(
    header: Sequence[object], cells: Cells, samples: pd.DataFrame | None, chosen: str | None
) -> NameColumn:
    """The naming of a table of measurements, whose rows are features or samples."""
    numbers = _row_numbers(header[0], cells(0))
    if chosen is not None:
        return NameColumn(position_of(chosen, header), numbers)
    names = pd.Index([]) if samples is None else samples.index
    is_sample = find_samples(header, names) >= 0
    labels = [
        index
        for index, name in enumerate(header)
        if not is_sample[index]
        and (
            is_feature_name(name)
            or is_sample_name(name)
            or name == (names.name or False)
            or (not is_annotation(name) and any(cells(index)) and not is_mostly_numeric(cells(index)[:30]))
        )
    ]
    if len(names) and not is_sample.any():
        found = [
            i for i in sorted({0, *labels}) if 2 * (find_samples(cells(i), names) >= 0).sum() > len(cells(i))
        ]
        if len(found) > 1 and found[0] == numbers:
            return NameColumn(found[1], numbers)
        if len(found) > 1 and numbers is None and not is_sample_name(header[found[0]]):
            _refuse_ambiguous(header, cells, found[0], found[1], "feature_column= (--feature-column)")
        if found:
            return NameColumn(found[0], numbers)
    first = header[0]
    is_measured = is_sample[0] or (samples is None and not is_row_number(first) and not _could_name(cells(0)))
    if 0 in labels or not (is_measured or is_annotation(first) or numbers is not None):
        return NameColumn(0, None)
    if not labels:
        return NameColumn(None if is_sample[0] else 0, None)
    best = max(labels, key=lambda index: (is_feature_name(header[index]), "id" in str(header[index]).lower()))
    return NameColumn(best, numbers)
