"""What a column's heading says about it, whatever its letter case and punctuation."""

import re
from collections.abc import Callable, Sequence

from cytepool.errors import InputError, listing, quoted, suggestion


def _heading(pattern: str) -> Callable[[object], bool]:
    compiled = re.compile(pattern)
    return lambda name: bool(compiled.fullmatch(re.sub(r"[\W_]", "", str(name)).lower() or " "))


_OF = "(?:gene|feature|transcript|tx|exon|exonic|protein|probe|probeset|peak)?"
_MEASURE = (
    rf"{_OF}(?:(?:eff|effective)?(?:length|len)|width|start|end|stop|position|(?:percent)?gc(?:content|percent)?)"
    r"(?:position|pos|bp)?"
)
_IDENTIFIER = rf"{_OF}(?:ids?|idref|names?|symbols?)?|(?:entrez|ncbi|ensembl|hgnc|mgi)(?:gene)?(?:ids?)?"
_PROPERTY = (
    rf"{_OF}(?:description|(?:bio)?type|version)|chr|chrom|chromosome(?:name)?|seqnames?|strand|tax(?:ids?)?"
)
_SAMPLE = r"samples?(?:ids?|names?|no|number)?"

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
is_covariate = _heading(
    r"group|condition|treatment|genotype|disease|diagnosis|status|tissue|celltype|batch|time(?:point)?|visit"
    r"|dose|age|sex|gender|libsize"
)
is_no_name = _heading(r" |x|x?1|v1|unnamed0|index|rows?(?:names?|number)?|n|no|nr")
"""What R, pandas and people put over the numbers of the rows."""

is_about_run = _heading(
    r".*(?:fastq|lane|flowcell|file|path|md5|accession|readgroup).*|(?:run|unit|bam|fq|url|index|barcode|seq).*"
    r"|r(?:ead)?[12]|.*(?:reads|bases|bytes|spots|run)|experiment"
)


def position_of(name: str, names: Sequence[object], kind: str = "column") -> int:
    """Where a name that the user gave is, in any letter case if only one fits."""
    texts = list(map(str, names))
    alike = [index for index, text in enumerate(texts) if text.casefold() == str(name).casefold()]
    if name not in texts and len(alike) != 1:
        raise InputError(
            f"there is no {kind} {quoted(name)}.{suggestion(name, texts)} The {kind}s are "
            f"{listing(texts, 20)}"
        )
    return texts.index(name) if name in texts else alike[0]
