"""The options that commands share, in groups. `keywords()` spells a group for the Python functions."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from cytepool.errors import InputError
from cytepool.messages import quoted

if TYPE_CHECKING:
    import pandas as pd

Threads = Annotated[
    int | None,
    Option("--threads", "--n-threads", min=1, metavar="N", help="The most threads. [default: all cores]"),
]
Quiet = Annotated[bool, Option("--quiet", help="Print no progress and no summary.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler that shares out a cube's cell types.")
]
Ddf = Annotated[
    Literal["adaptive", "satterthwaite", "kenward-roger", "kenward-roger-weighted"],
    Option(case_sensitive=False, help="Degrees of freedom. adaptive is Kenward-Roger below 20 samples."),
]
Normalization = Annotated[
    Literal["TMM", "TMMwsp", "RLE", "upperquartile", "none"],
    Option(case_sensitive=False, help="How libraries are scaled."),
]
Span = Annotated[
    str | None,
    Option(
        metavar="SHARE|auto",
        help="The span of voom's trend. variancePartition's is 0.5. By default, set by the feature count.",
    ),
]
VoomFormula = Annotated[
    str | None, Option(metavar="FORMULA", help="The model behind the filter and weights, if it differs.")
]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The files to read."""

    data: Annotated[
        Path,
        Argument(
            metavar="DATA", help="Features and samples, either way round: CSV, TSV, Excel, .h5ad, .rds."
        ),
    ]
    samples: Annotated[
        Path | None, Option(metavar="FILE", help="The sample table, unless DATA holds one.")
    ] = None
    sample_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Its column of sample names. [default: the first]")
    ] = None
    layer: Annotated[str | None, Option(metavar="NAME", help="The layer of an .h5ad file to use.")] = None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files, which no output may replace."""
        return (self.data,) if self.samples is None else (self.data, self.samples)

    def load_samples(self) -> "pd.DataFrame | None":
        """The sample table, if there is one."""
        from cytepool.files import read_samples

        if self.samples is None and self.sample_column is not None:
            raise InputError("--sample-column names a column of the file given with --samples")
        return None if self.samples is None else read_samples(self.samples, sample_column=self.sample_column)

    def load(self) -> "tuple[Any, pd.DataFrame | None]":
        """The `data` and `samples` of an analysis function."""
        from cytepool.files import Expression, read_data

        samples = self.load_samples()
        data: Any = read_data(self.data, samples)
        if not isinstance(data, Expression):
            from cytepool.cube import Cube, is_saved_cube

            data = Cube.from_anndata(data) if is_saved_cube(data) else data
        return data, samples


@dataclass(frozen=True, kw_only=True)
class Model:
    """What every analysis is told."""

    formula: Annotated[
        str, Option("--formula", metavar="FORMULA", help="As in R: '~ group + age + (1|donor)'.")
    ]
    reference: Annotated[
        list[str] | None, Option(metavar="COLUMN=LEVEL", help="A reference level. May be repeated.")
    ] = None
    weights: Annotated[str | None, Option(metavar="COLUMN", help="A column of sample weights.")] = None
    check_scale: Annotated[
        bool, Option(help="Refuse counts where log values are needed, and the reverse.")
    ] = True
    threads: Threads = None

    def keywords(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            "reference": _pairs(self.reference, "--reference", "COLUMN=LEVEL") or None,
            "weights": self.weights,
            "check_scale": self.check_scale,
            "n_threads": self.threads,
        }


@dataclass(frozen=True, kw_only=True)
class Voom:
    """From counts to weighted log values."""

    filter_features: Annotated[bool, Option(help="Drop features with too few counts.")] = True
    normalization: Normalization = "TMM"
    span: Span = None

    def keywords(self) -> dict[str, Any]:
        return asdict(self) | {"span": parse_span(self.span)}


@dataclass(frozen=True, kw_only=True)
class Linear:
    """limma's own options."""

    block: Annotated[
        str | None, Option(metavar="COLUMN", help="Blocks that share one correlation: duplicateCorrelation.")
    ] = None
    correlation: Annotated[float | None, Option(metavar="R", help="That correlation, if known.")] = None
    quality_weights: Annotated[bool, Option("--quality-weights", help="Estimate a weight per sample.")] = (
        False
    )
    exact_contrasts: Annotated[
        bool,
        Option("--exact-contrasts/--approximate-contrasts", help="contrasts.fit's errors are approximate."),
    ] = True
    quantile_normalize: Annotated[
        bool, Option("--quantile-normalize", help="Give every sample the same distribution.")
    ] = False

    def keywords(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class Tests:
    """What to test, and how variances are moderated."""

    __test__ = False  # Not a test class, whatever pytest makes of its name.

    coef: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The coefficient or contrast to test. Repeated, their F-test. Without it, each contrast "
            "in turn, or else each coefficient but the intercept.",
        ),
    ] = None
    contrast: Annotated[
        list[str] | None,
        Option(metavar="NAME=EXPR", help="Such as 'late=(timeT2 + timeT3)/2 - timeT1'. May be repeated."),
    ] = None
    trend: Annotated[bool, Option("--trend", help="Let the prior variance follow expression.")] = False
    robust: Annotated[bool, Option("--robust", help="Moderate outlying variances less.")] = False

    def keywords(self) -> dict[str, Any]:
        """Each `--coef` is among the contrasts, so that a misspelt one is refused before any fitting."""
        named = [text if "=" in text else f"{text}={text}" for text in self.contrast or ()]
        contrasts = _pairs(named, "--contrast", "NAME=EXPR")
        contrasts |= {name: name for name in self.coef or () if name not in contrasts}
        return {"contrasts": contrasts or None, "trend": self.trend, "robust": self.robust}


@dataclass(frozen=True, kw_only=True)
class Table:
    """The options of `top_table`."""

    moderated: Annotated[bool, Option(help="Moderate the variances, as eBayes does.")] = True
    confint: Annotated[bool, Option("--confint", help="Add 95% confidence limits.")] = False
    treat_lfc: Annotated[
        float | None, Option(min=0, metavar="LFC", help="Test for a log2 fold change beyond this.")
    ] = None
    sort_by: Annotated[
        Literal["p", "t", "B", "F", "logFC", "AveExpr", "none"],
        Option(case_sensitive=False, help="The order of the rows."),
    ] = "p"
    adjust: Annotated[
        Literal["BH", "BY", "holm", "bonferroni", "none"],
        Option(case_sensitive=False, help="The correction for multiple tests."),
    ] = "BH"
    p_value: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Keep rows with adj.P.Val up to this.")
    ] = None
    lfc: Annotated[
        float | None, Option("--lfc", min=0, metavar="LFC", help="Keep rows with at least this |logFC|.")
    ] = None
    number: Annotated[int | None, Option(min=0, metavar="N", help="Keep the first rows.")] = None

    def keywords(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class Output:
    """Where results go."""

    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write tables, plots and a record here, not to standard output."),
    ] = None
    plots: Annotated[bool, Option(help="Draw plots in the --out folder.")] = True
    quiet: Quiet = False


def parse_span(text: str | None) -> float | str | None:
    """The value of `--span`."""
    if text is None or text.lower() == "auto":
        return text and "auto"
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--span must be a number in (0, 1] or auto, got {quoted(text)}") from None


def _pairs(texts: list[str] | None, option: str, form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, _, value = (piece.strip() for piece in text.partition("="))
        if not (name and value):
            raise InputError(f"{option} takes {form}, got {quoted(text)}")
        if name in pairs:
            raise InputError(f"{option} gives {quoted(name)} twice")
        pairs[name] = value
    return pairs
