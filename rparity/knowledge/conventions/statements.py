"""The conventions. The probe of `some-name` is the R function `probe_some_name` in `../r`."""

from dataclasses import dataclass

DREAM = ("variancePartition",)
LIMMA = ("limma",)


@dataclass(frozen=True)
class Convention:
    """One thing that R does, and what cytepool does about it.

    Attributes:
        name: Its key in `CONVENTIONS`.
        question: What the probe's value answers.
        statement: What R does.
        cytepool: What cytepool does.
        method: How the probe finds the value.
        needs: The R packages that the probe runs.
        resolution: The relative change in a numeric value that the probe can tell from none.

    >>> CONVENTIONS["satterthwaite-from-samples"].needs
    ('variancePartition',)
    """

    name: str
    question: str
    statement: str
    cytepool: str
    method: str
    needs: tuple[str, ...] = DREAM
    resolution: float = 1e-6


_REBUILT_VOOM = "voom is rebuilt from lme4's fits in each way, and compared with voomWithDreamWeights."

_TABLE = (
    Convention(
        "filter-group-size",
        "Samples of 30 in which a gene must be expressed",
        "Past 10 samples in the smallest group, filterByExpr asks for 10 plus 70% of the rest.",
        "The same.",
        "Gene k is expressed in k of 30 samples. The value is the first gene kept.",
        ("edgeR",),
    ),
    Convention(
        "prior-count",
        "Added to a count before the logarithm",
        "voom adds 0.5 to each count and 1 to each library size, whatever the library's size.",
        "The same.",
        "The log counts per million of a zero count are converted back.",
        LIMMA,
    ),
    Convention(
        "weights-criterion",
        "The fits behind the mixed-model weights",
        "voomWithDreamWeights fits each gene by maximum likelihood, although dream then uses REML.",
        'The same. `voom_with_dream_weights(method="reml")` uses REML.',
        _REBUILT_VOOM,
    ),
    Convention(
        "weights-fitted-values",
        "The fitted values at which the trend is read",
        "An observation's weight is read at its fitted value, predicted random effects included.",
        "The same.",
        _REBUILT_VOOM,
    ),
    Convention(
        "weights-span",
        "The span of the mean-variance trend",
        "voomWithDreamWeights smooths with a span of 0.5 for any number of genes.",
        "Chooses the span from the number of features: see `default-span` among the differences.",
        "voom is rebuilt with spans from 0.2 to 1, in steps of 0.05.",
    ),
    Convention(
        "prior-weights-scale",
        "Prior weights in the fits behind the trend",
        "voomWithDreamWeights divides each gene's prior weights by their mean.",
        "The same.",
        _REBUILT_VOOM,
    ),
    Convention(
        "prior-weights-returned",
        "The weights returned when there are prior weights",
        "By default the prior weights shape the trend, but are not part of the weights returned.",
        "Multiplies them in: see `prior-weights-kept` among the differences.",
        _REBUILT_VOOM,
    ),
    Convention(
        "consensus-trim",
        "Share trimmed from each end for the consensus correlation",
        "duplicateCorrelation's consensus is a trimmed mean of the genes' correlations, on the atanh scale.",
        "The same.",
        "Trimmed means from 0 to 0.5, in steps of 0.05, are compared with the consensus.",
        ("limma", "statmod"),
    ),
    Convention(
        "fit-criterion",
        "dream's fits",
        "dream fits each gene by REML.",
        "The same.",
        "dream's sigma is compared with lme4's under each criterion.",
    ),
    Convention(
        "fit-weights-scale",
        "Weights in a mixed fit",
        "dream divides each gene's weights by their mean, so sigma is that of an observation of average "
        "weight, and the variances that eBayes moderates keep the mean-variance trend.",
        "The same variances are moderated: `residual_variance / mean_weights`.",
        "dream's sigma is compared with lme4's under each scaling.",
    ),
    Convention(
        "fixed-only-weights-scale",
        "Weights when the formula has no random term",
        "Without a random term dream is lmFit, which does not rescale the weights.",
        "The same, so adding a random term changes the prior even if its variance is zero.",
        "dream's sigma is compared with lm's under each scaling.",
    ),
    Convention(
        "smallest-variance",
        "Variance below which a gene is removed",
        "dream removes a gene whose variance over the samples is below 1e-5.",
        "Has no such threshold: see `small-variance` among the differences.",
        "Bisection on the variance of one gene.",
        resolution=2e-3,
    ),
    Convention(
        "partition-criterion",
        "The fits behind a variance partition",
        "fitExtractVarPartModel fits each gene by maximum likelihood.",
        "The same.",
        "The fractions are compared with lme4's under each criterion.",
    ),
    Convention(
        "satterthwaite-from-samples",
        "Fewest samples that get Satterthwaite's df",
        "By default dream uses Kenward and Roger's method up to 19 samples, and Satterthwaite's from 20.",
        "The same, counting the samples that are fitted.",
        "Binary search from 8 to 40 samples for where the default df become Satterthwaite's.",
    ),
    Convention(
        "kenward-roger-condition",
        "Condition number above which Kenward-Roger is given up",
        "A gene gets Satterthwaite's method, without notice, if its adjusted covariance matrix has a "
        "condition number above 1e6. The units of a covariate can therefore choose the method.",
        "The same, on the exact condition number. The table's `df_method` says which method was used.",
        "Bisection on the scale of a covariate. The value is R's `kappa` where the method changes.",
        resolution=2e-3,
    ),
    Convention(
        "kenward-roger-eigenvalue",
        "Eigenvalue below which Kenward-Roger is given up",
        "A gene also gets Satterthwaite's method if that matrix has an eigenvalue of 1e-8 or less.",
        "Asks only for positive eigenvalues: see `eigenvalue-bound` among the differences.",
        "Bisection on the scale of the response. The value is the least eigenvalue where the method changes.",
        resolution=2e-3,
    ),
    Convention(
        "kenward-roger-weights",
        "Weights in Kenward and Roger's adjustment",
        "The coefficients' covariance comes from the weighted fit, but its adjustment and the df treat "
        "every observation as having the average weight.",
        'The same. `ddf="kenward-roger-weighted"` uses the weights throughout.',
        "dream's standard errors and df are compared with three dense versions of the published formulas.",
    ),
    Convention(
        "boundary-df",
        "Satterthwaite's df between donors when the donor variance is zero",
        "A variance estimated at zero drops out of the df, which then jump to those of least squares.",
        "The same. The table's `boundary` column marks such features.",
        "lmerTest tests a donor-level effect on data with no donor variance.",
        ("lmerTest",),
    ),
    Convention(
        "residual-df",
        "The residual df of a mixed fit (rdf)",
        "rdf is the sum of squares of I - H, for the hat matrix H made symmetric by the roots of the "
        "weights.",
        "The same, as `residual_df`.",
        "dream's rdf is compared with four dense formulas.",
    ),
    Convention(
        "moderation-df",
        "The df on which variances are moderated",
        "eBayes shrinks a mixed fit's variances on rdf, not on the df of the tests.",
        "The same.",
        "The posterior variances are compared with squeezeVar's on each kind of df.",
    ),
    Convention(
        "prior-estimator",
        "The estimator of the variance prior",
        "limma uses moments if all residual df are equal to the last bit, and likelihood otherwise.",
        "The same, unless `prior_estimator` chooses.",
        "squeezeVar is compared with each estimator, before and after one df is changed by 1e-14.",
        LIMMA,
    ),
    Convention(
        "smallest-prior-df",
        "Smallest prior df under the likelihood estimator",
        "The search for the prior df has a lower end just above 2.",
        "The same.",
        "squeezeVar is given variances whose true prior df is 0.5.",
        LIMMA,
    ),
    Convention(
        "largest-prior-df",
        "Largest prior df under the likelihood estimator",
        "The search stops short of its upper end, so the prior df are never infinite.",
        "The same.",
        "squeezeVar is given variances that are nearly equal.",
        LIMMA,
    ),
    Convention(
        "total-df",
        "The total df of a mixed fit",
        "The total df are the test's plus the prior's, however large.",
        "The same.",
        "Four nearly equal genes give a prior df far above the sum of their residual df.",
    ),
    Convention(
        "linear-total-df",
        "The total df of a linear fit",
        "limma caps the total df at the sum of all genes' residual df.",
        "The same.",
        "The same four genes, through lmFit.",
        LIMMA,
    ),
    Convention(
        "p-value-floor",
        "Smallest p-value behind z.std",
        "topTable raises p-values to 1e-300 before it computes z.std, which therefore stops at 37.07.",
        "Has no floor: see `z-beyond-floor` among the differences.",
        "The z.std of a gene with an enormous effect is converted back to a p-value.",
    ),
)

CONVENTIONS = {convention.name: convention for convention in _TABLE}
"""Every convention, by name, in the order of an analysis."""
