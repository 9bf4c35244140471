"""Every option of the analyses, once: its type, default, default under `like_r`, check and help.

The functions, the commands, the record of a run and rparity all read them from here. `declared` lists a
function's options, and `resolve` gives the values that a call would use.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from cytepool.declarations import Option, among, declared, resolve, takes_options
from cytepool.runtime.threads import thread_count

if TYPE_CHECKING:
    from pandas import DataFrame

    from cytepool.formula import Formula
else:
    DataFrame, Formula = type("DataFrame", (), {}), type("Formula", (), {})  # Too slow to import for a name.

__all__ = ["Option", "among", "declared", "resolve", "takes_options"]

_Normalization = Literal["TMM", "TMMwsp", "RLE", "upperquartile", "none"]
_AT_LEAST_ZERO = (0, inf, "[)")
_SPAN = Option(
    None,
    "How smooth voom's mean-variance trend is: the share of the genes that each of its points is fitted to. "
    "By default it depends on the number of genes. With auto it is chosen as dreamlet does.",
    like_r=0.5,
    within=(0, 1, "(]"),
    metavar="SHARE|auto",
)
_MIN_COUNT = Option(
    None,
    "A gene counts as expressed in a sample if it has this many reads there, after scaling to the median "
    "library size. If you set neither this nor min_prop, the filter keeps every gene that R's filterByExpr "
    "would, and also genes with fewer reads if their total is enough for a test.",
    like_r=10,
    within=_AT_LEAST_ZERO,
)
_MIN_PROP = Option(
    None,
    "To pass the filter, a gene must be expressed in as many samples as the smallest group has. If "
    "that group has more than large_n samples, only this share of the further ones is required.",
    like_r=0.7,
    within=(0, 1, "[]"),
)
_CENTERING = Option(
    True,
    "Keep unchanged genes at a log fold change of zero when libraries differ in depth, or when many genes "
    "change in one direction.",
    like_r=False,
)


class ThreadOptions(TypedDict, total=False):
    """For any long computation."""

    n_threads: Annotated[
        int | None,
        Option(
            None,
            "The most threads to use. By default, one for each core that the job may use.",
            check=thread_count,
            flags=("--threads", "--n-threads"),
            metavar="N",
        ),
    ]


class LikeROptions(TypedDict, total=False):
    """For any analysis that R has too."""

    like_r: Annotated[
        bool,
        Option(
            False,
            "Change the defaults to R's methods, and so to R's numbers. An option that you set still wins.",
            flags=("--like-r",),
        ),
    ]


class StudyOptions(LikeROptions, ThreadOptions, total=False):
    """What every analysis of a study and a formula is told."""

    samples: Annotated[
        DataFrame | None,
        Option(
            None,
            "The sample table, with a row for each sample and their names as its index. It is matched to the "
            "data by name.",
            flags=None,
        ),
    ]
    reference: Annotated[
        Mapping[str, Any] | None,
        Option(
            None,
            "For each column that you name, the level that its other levels are compared with. By default "
            "it is the first level.",
            metavar="COLUMN=LEVEL",
        ),
    ]
    weights: Annotated[
        Any,
        Option(
            None,
            "Weights that say how precise each sample or value is: a column's name or, in Python, a "
            "Series, a table or an array. They multiply voom's own weights. But if the data are a result "
            "of voom, a table with a weight for each value replaces its weights.",
            metavar="COLUMN",
        ),
    ]
    client: Annotated[
        Any, Option(None, "A Dask client, to analyse a cube's cell types on its workers.", flags=None)
    ]


class DataOptions(StudyOptions, total=False):
    """For data that may be a table or an AnnData."""

    layer: Annotated[
        str | None,
        Option(None, "The layer of an AnnData that holds the values, if X does not.", metavar="NAME"),
    ]
    check_scale: Annotated[
        bool, Option(True, "Refuse data that seem to be on the wrong scale, such as TPM in place of counts.")
    ]


class SampleOptions(ThreadOptions, total=False):
    """limma's ways with uneven and repeated samples."""

    quality_weights: Annotated[
        bool,
        Option(
            False, "Give less weight to samples that are noisier than the rest, as limma's arrayWeights does."
        ),
    ]
    quantile_normalize: Annotated[
        bool, Option(False, "Give every sample the same distribution of log expression.")
    ]
    block: Annotated[
        str | None,
        Option(
            None,
            "The column, such as the donor, that says which samples belong together. Those that share a "
            "value form a block, and are treated as correlated. See random_block.",
            metavar="COLUMN",
        ),
    ]
    correlation: Annotated[
        float | None,
        Option(
            None, "The correlation within blocks, if it is known and the same for every gene.", metavar="R"
        ),
    ]
    random_block: Annotated[
        bool,
        Option(
            True,
            "Fit block as a random intercept, as (1|donor) is, so that each gene has its own correlation. "
            "This does not apply if you give correlation. If it is off, all genes share one estimate from "
            "limma's duplicateCorrelation, which gives too many false findings when blocks are compared with "
            "each other.",
            like_r=False,
        ),
    ]


class LibraryOptions(TypedDict, total=False):
    """For counts."""

    normalization: Annotated[
        _Normalization,
        Option(
            "TMM",
            "The method that makes the libraries comparable. If the data bring their own normalisation "
            "factors, those are used in place of TMM.",
        ),
    ]
    library_sizes: Annotated[
        Any,
        Option(
            None,
            "Each library's number of reads: a column's name or, in Python, a Series. By default it is the "
            "column lib.size of the sample table, if there is one, and otherwise the total count.",
            metavar="COLUMN",
        ),
    ]
    norm_factors: Annotated[
        Any,
        Option(
            None,
            "Normalisation factors that multiply the library sizes, as edgeR's do: a column's name or, in "
            "Python, a Series. By default they are the column norm.factors, if there is one, and otherwise "
            "they are computed.",
            metavar="COLUMN",
        ),
    ]
    centering: Annotated[bool, _CENTERING]
    min_total_count: Annotated[
        float,
        Option(
            15, "To pass the filter, a gene needs this many reads over all samples.", within=_AT_LEAST_ZERO
        ),
    ]
    large_n: Annotated[
        float,
        Option(
            10,
            "If the smallest group has at most this many samples, the filter requires a gene to be expressed "
            "in as many samples as that group has. For larger groups, see min_prop.",
            within=(0, inf, "[]"),
        ),
    ]
    depth_correction: Annotated[
        bool,
        Option(
            True,
            "Correct voom's weights for a mixed model if the libraries differ widely in size.",
            like_r=False,
        ),
    ]


class CountOptions(LibraryOptions, total=False):
    """From counts to weights."""

    lengths: Annotated[
        Any,
        Option(
            None,
            "A table of each gene's length in each sample, as from tximport. Counts are corrected for it, "
            "and then normalised.",
            metavar="FILE",
        ),
    ]
    offsets: Annotated[
        Any,
        Option(
            None,
            "A table with the natural logarithm of a library size for each count, as in edgeR. It takes the "
            "place of all other normalisation.",
            metavar="FILE",
        ),
    ]
    filter_features: Annotated[
        bool, Option(True, "Drop genes with too few counts, and then work out the library sizes again.")
    ]
    span: Annotated[float | Literal["auto"] | None, _SPAN]
    min_count: Annotated[float | None, _MIN_COUNT]
    min_prop: Annotated[float | None, _MIN_PROP]


class SecondFormulaOptions(TypedDict, total=False):
    """For analyses that both weight and fit."""

    voom_formula: Annotated[
        str | Formula | None,
        Option(
            None,
            "The formula for the filter and for voom's weights, if it is not the one that is tested.",
            metavar="FORMULA",
        ),
    ]


class ContrastOptions(TypedDict, total=False):
    """What is tested."""

    contrasts: Annotated[
        Any,
        Option(
            None,
            "Combinations of coefficients to test, each with a name, such as (timeT2 + timeT3)/2 - timeT1. "
            "In Python, give a dict of them, a list, a table or a matrix.",
            flags=("--contrast",),
            metavar="[NAME=]EXPR",
        ),
    ]


class TestingOptions(ContrastOptions, total=False):
    """What is tested, and how."""

    exact_contrasts: Annotated[
        bool,
        Option(
            True,
            "In a model without random terms, give contrasts their exact standard errors. If this is off, "
            "they are approximated, as in limma's contrasts.fit.",
            like_r=False,
            flags=("--exact-contrasts/--approximate-contrasts",),
        ),
    ]
    trend: Annotated[
        bool | None,
        Option(
            None,
            "Moderation steadies each gene's variance by moving it towards those of other genes. With this, "
            "it moves towards genes with similar expression, and not towards one value for all. By default "
            "this is on for mixed models.",
            like_r=False,
        ),
    ]
    robust: Annotated[
        bool | None,
        Option(
            None,
            "Moderate a gene's variance less if it is far from those of the other genes. By default this "
            "is on for mixed models.",
            like_r=False,
        ),
    ]
    low_count_moderation: Annotated[
        bool | None,
        Option(
            None,
            "Moderate the variances of rare and of abundant genes apart, as shallow libraries need. By "
            "default this is on if over a fifth of the genes have a mean count below 10.",
            like_r=False,
        ),
    ]
    test_zero_counts: Annotated[
        bool, Option(False, "Test a gene even if it has no counts in the samples compared.", like_r=True)
    ]
    sandwich: Annotated[
        bool,
        Option(
            True,
            "Check the model's standard errors against cluster-robust (sandwich) ones, and use those if the "
            "model's are too small. They come directly from the variation between donors, or between samples "
            "if there is no random term, so they hold even if the model is wrong.",
            like_r=False,
        ),
    ]
    fixed_clusters: Annotated[
        bool,
        Option(
            True,
            "In the check that sandwich makes, also treat the levels of a fixed factor as donors, as in ~ "
            "donor + condition with several samples for each donor and condition.",
        ),
    ]
    test_unreliable: Annotated[
        bool,
        Option(
            False,
            "Give a p-value even to a mixed model's test that cannot be trusted, such as one with less than "
            "one residual degree of freedom.",
            like_r=True,
        ),
    ]
    prior_estimator: Annotated[
        Literal["moments", "likelihood"] | None,
        Option(
            None,
            "How to estimate the prior, which is the distribution of all genes' variances that moderation "
            "uses. By default, by moments if all genes have the same degrees of freedom, and otherwise by "
            "likelihood.",
        ),
    ]


class MixedModelOptions(TypedDict, total=False):
    """How a model with random terms is tested."""

    ddf: Annotated[
        Literal["adaptive", "satterthwaite", "kenward-roger", "kenward-roger-weighted"],
        Option(
            "kenward-roger-weighted",
            "The method for the degrees of freedom of a mixed model's tests. kenward-roger-weighted allows "
            "for voom's weights, and kenward-roger, which is dream's form, does not. If the model is too "
            "large for kenward-roger-weighted, satterthwaite is used. With adaptive, it is kenward-roger "
            "below 20 samples, and satterthwaite otherwise.",
            like_r="adaptive",
        ),
    ]
    moderation: Annotated[
        Literal["contrast", "residual"],
        Option(
            "contrast",
            "Which variance of a mixed model is moderated. With contrast it is the whole variance of each "
            "test, which includes the differences between donors. With residual it is only the residual "
            "variance, as in dream, which gives too many findings with few donors.",
            like_r="residual",
        ),
    ]


class VoomOptions(DataOptions, CountOptions, SampleOptions):
    """The options of `voom`."""


class LimmaOptions(DataOptions, TestingOptions, SampleOptions):
    """The options of `limma`."""


class LimmaVoomOptions(LimmaOptions, VoomOptions, SecondFormulaOptions):
    """The options of `limma_voom`."""


class DreamOptions(LimmaOptions, MixedModelOptions):
    """The options of `dream`."""


class DreamVoomOptions(DreamOptions, LimmaVoomOptions):
    """The options of `dream_voom`."""


class DreamletOptions(
    StudyOptions, TestingOptions, MixedModelOptions, LibraryOptions, SecondFormulaOptions, total=False
):
    """The options of `dreamlet`."""

    span: Annotated[float | Literal["auto"] | None, replace(_SPAN, like_r="auto")]
    design_filter: Annotated[
        bool,
        Option(
            True,
            "Also keep genes that only one group expresses, as voom's filter does. The filter of R's "
            "dreamlet loses them.",
            like_r=False,
        ),
    ]
    min_cells: Annotated[
        int, Option(5, "A sample with fewer cells of a type is left out of that type.", within=_AT_LEAST_ZERO)
    ]
    min_samples: Annotated[
        int,
        Option(
            4,
            "A cell type is left out if fewer samples than this have enough of its cells.",
            within=_AT_LEAST_ZERO,
        ),
    ]
    min_count: Annotated[float | None, replace(_MIN_COUNT, like_r=5)]
    min_prop: Annotated[float | None, replace(_MIN_PROP, like_r=0.4)]


class PartitionOptions(DataOptions, total=False):
    """The options of `variance_partitioning`."""

    method: Annotated[
        Literal["ml", "reml"],
        Option(
            "ml",
            "Whether a mixed model is fitted by maximum likelihood (ml) or by restricted maximum likelihood "
            "(reml).",
        ),
    ]
    average_levels: Annotated[
        bool,
        Option(
            True,
            "In a term such as (0 + tissue|donor), weight each tissue's variance by its share of the "
            "samples. If this is off, every tissue's variance is added in full, which understates the share "
            "of every other term.",
            like_r=False,
        ),
    ]


class CountPartitionOptions(PartitionOptions, CountOptions, SecondFormulaOptions):
    """The options of a variance partition that starts from counts."""


class InspectionOptions(ThreadOptions, total=False):
    """The options of `inspect_samples`."""

    samples: Annotated[DataFrame | None, declared(StudyOptions)["samples"]]
    client: Annotated[Any, declared(StudyOptions)["client"]]
    layer: Annotated[str | None, declared(DataOptions)["layer"]]
    check_scale: Annotated[bool, declared(DataOptions)["check_scale"]]
    normalization: Annotated[_Normalization, declared(LibraryOptions)["normalization"]]


class LmerOptions(LikeROptions, ThreadOptions, total=False):
    """The options of `lmer`."""

    reml: Annotated[
        bool,
        Option(
            True,
            "Fit by restricted maximum likelihood (REML), which estimates variances with less bias "
            "than maximum likelihood (ML) does.",
            flags=("--reml/--ml",),
        ),
    ]
    weights: Annotated[
        Any,
        Option(
            None,
            "Weights that say how precise each row is, so that a weight of 2 halves its error variance: a "
            "column's name or, in Python, a Series or an array.",
            metavar="COLUMN",
        ),
    ]
    offset: Annotated[
        Any,
        Option(
            None,
            "Known values to add to the model, as offset() does: a column's name, a Series or an array.",
            flags=None,
        ),
    ]
    reference: Annotated[Mapping[str, Any] | None, declared(StudyOptions)["reference"]]
    contrasts: Annotated[
        Mapping[str, Any] | None,
        Option(
            None,
            "For each factor that you name, another coding than R's default: contr.sum, contr.helmert, "
            "contr.SAS, contr.treatment or contr.poly. In Python it may also be a vector or a matrix with a "
            "row for each level, or a dict of named columns.",
            metavar="FACTOR=CODING",
        ),
    ]
    random_contrasts: Annotated[
        Mapping[str, Any] | None,
        Option(
            None,
            "The codings of the factors left of a bar, if they are not those of contrasts. With {} they have "
            "R's default, as they do under the contrasts argument of lme4's lmer.",
            flags=None,
        ),
    ]
    ddf: Annotated[
        Literal["kenward-roger-weighted", "kenward-roger", "satterthwaite", "asymptotic"] | None,
        Option(
            None,
            "The method for the tests' degrees of freedom. By default it is kenward-roger-weighted, or "
            "satterthwaite if the fit is by ML or too large for that. kenward-roger is the form in R's "
            "pbkrtest, which ignores weights. Under like_r the default is satterthwaite, but kenward-roger "
            "for means and pairs.",
        ),
    ]


class AdjustmentOptions(TypedDict, total=False):
    """What a p-value tests, and how it is adjusted."""

    treat_lfc: Annotated[
        float | None,
        Option(
            None,
            "Test for a log2 fold change beyond this size, and not just for any change, as limma's treat "
            "does.",
            within=_AT_LEAST_ZERO,
        ),
    ]
    adjust: Annotated[
        Literal["BH", "fdr", "BY", "holm", "bonferroni", "none"],
        Option(
            "BH",
            "The correction for testing many genes. BH, also called fdr, controls the false discovery rate.",
        ),
    ]


class DecisionOptions(AdjustmentOptions, total=False):
    """The options of `decide_tests` and `summary_table`."""

    method: Annotated[
        Literal["separate", "global", "hierarchical", "nestedF"],
        Option(
            "separate",
            "Whether each test's p-values are adjusted separately, or all together (global). The other two "
            "first select genes by an F-test, and need one study or cell type.",
        ),
    ]
    p_value: Annotated[
        float,
        Option(0.05, "A gene is significant if its adjusted p-value is below this.", within=(0, 1, "(]")),
    ]
    lfc: Annotated[
        float,
        Option(
            0.0,
            "A significant gene must also have a log2 fold change beyond this size. To test for such a "
            "change, use treat_lfc.",
            within=_AT_LEAST_ZERO,
        ),
    ]


class SignificanceOptions(AdjustmentOptions, total=False):
    """All that decides the p-values of a fitted model."""

    moderated: Annotated[
        bool,
        Option(True, "Steady each gene's variance with those of the other genes, as limma's eBayes does."),
    ]


class ThresholdOptions(SignificanceOptions, total=False):
    """What counts as a finding. A table keeps only those rows, and a report marks them as significant."""

    confint: Annotated[
        bool | float,
        Option(
            False,
            "Add the 95% confidence limits CI.L and CI.R. In Python, you may give another level, such as "
            "0.9.",
            within=(0, 1, "()"),
        ),
    ]
    p_value: Annotated[
        float | None,
        Option(
            None,
            "Keep the rows whose adjusted p-value, adj.P.Val, is at most this. A report shows all rows, and "
            "calls these significant.",
            within=(0, 1, "(]"),
        ),
    ]
    lfc: Annotated[
        float | None,
        Option(None, "Keep the rows whose log2 fold change is at least this in size.", within=_AT_LEAST_ZERO),
    ]


class TableOptions(ThresholdOptions, total=False):
    """The options of `top_table` and `all_tables`."""

    sort_by: Annotated[
        Literal["p", "t", "B", "F", "logFC", "AveExpr", "none"],
        Option(
            "p", "The column to sort the rows by. p is the p-value, and none keeps the order of the data."
        ),
    ]
    number: Annotated[
        int | None, Option(None, "Keep only this many rows from the top.", within=(0, inf, "[]"))
    ]


class SetOptions(LikeROptions, total=False):
    """For any test of gene sets."""

    min_size: Annotated[
        int,
        Option(10, "A set is left out if fewer of its genes than this were tested.", within=(1, inf, "[)")),
    ]
    feature_column: Annotated[
        str | None,
        Option(
            None,
            "The column of the genes' annotation that has the names that the sets use, such as the symbols.",
            metavar="COLUMN",
        ),
    ]


class CompetitiveSetOptions(SetOptions, total=False):
    """The options of `zenith` and `camera`."""

    correlation: Annotated[
        float | Literal["estimate"] | None,
        Option(
            None,
            "The mean correlation between the genes of a set. By default it is estimated for each set.",
            like_r=0.01,
            within=(-1, 1, "[]"),
            metavar="R|estimate",
        ),
    ]
    ranks: Annotated[bool, Option(False, "Compare ranks, so that a few extreme genes cannot carry a set.")]


class RotationSetOptions(SetOptions, ThreadOptions):
    """The options of `fry`."""


class MarkerOptions(LikeROptions, ThreadOptions, total=False):
    """The options of `markers`."""

    pair_by: Annotated[
        str | None,
        Option(
            None,
            "The column that names the donors. Cell types are summed and compared within each donor. You can "
            "leave it out if one column has a name like donor or patient, or if no two samples share a value "
            "in any column. Under like_r, each sample counts as a donor by default.",
            metavar="COLUMN",
        ),
    ]
    min_cells: Annotated[
        int,
        Option(
            10,
            "A donor is left out of a comparison if the cell type, or the rest, has fewer cells than this.",
            within=_AT_LEAST_ZERO,
        ),
    ]
    min_count: Annotated[
        float | None,
        Option(
            None,
            "A gene counts as expressed if it has this many reads. If you do not set it, it is 3, and "
            "genes with low counts are kept too.",
            like_r=10,
            within=_AT_LEAST_ZERO,
        ),
    ]
    centering: Annotated[bool, _CENTERING]
    trend: Annotated[
        bool,
        Option(
            True,
            "Moderate each gene's variance towards those of genes with similar expression.",
            like_r=False,
        ),
    ]
    robust: Annotated[
        bool, Option(True, "Moderate a gene's variance less if it is far from the others'.", like_r=False)
    ]


class MetaAnalysisOptions(LikeROptions, ThreadOptions, total=False):
    """The options of `meta_analysis`."""

    method: Annotated[
        Literal["fixed", "random"],
        Option(
            "fixed",
            "Whether the studies share one true effect (fixed), or have effects that vary (random), with a "
            "variance that is estimated by REML.",
        ),
    ]
    use_df: Annotated[
        bool,
        Option(
            True,
            "Use a t-test, which allows for the uncertainty of small studies' standard errors.",
            like_r=False,
        ),
    ]
    check_tests: Annotated[
        bool,
        Option(
            True,
            "Refuse tables that seem to make different comparisons, to share samples, or to hold only the "
            "top genes.",
        ),
    ]
