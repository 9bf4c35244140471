"""R's conventions in the fits and their degrees of freedom."""

from rparity.knowledge.conventions.declaration import Convention

CONVENTIONS = (
    Convention(
        "fit-criterion",
        "dream's fits",
        "dream fits each gene by REML.",
        "dream's sigma is compared with lme4's under each criterion.",
    ),
    Convention(
        "fit-weights-scale",
        "Weights in a mixed fit",
        "dream divides each gene's weights by their mean. So `sigma` is the standard deviation of a value "
        "of average weight, and the variances that eBayes moderates still follow voom's trend.",
        "dream's sigma is compared with lme4's under each scaling.",
        cytepool="With `like_r`, the same variances are moderated. They are `residual_variance / "
        "mean_weights`.",
    ),
    Convention(
        "fixed-only-weights-scale",
        "Weights when the formula has no random term",
        "Without a random term, dream runs lmFit, which does not divide the weights by their mean.",
        "dream's sigma is compared with lm's under each scaling.",
        cytepool="The same, so adding a random term changes the prior even if its variance is zero.",
    ),
    Convention(
        "smallest-variance",
        "Variance below which a gene is removed",
        "dream removes a gene whose variance over the samples is below 1e-5.",
        "Bisection on the variance of one gene.",
        cytepool="There is no such threshold: see `small-variance`.",
        resolution=2e-3,
    ),
    Convention(
        "partition-criterion",
        "The fits behind a variance partition",
        "fitExtractVarPartModel fits each gene by maximum likelihood.",
        "The fractions are compared with lme4's under each criterion.",
    ),
    Convention(
        "satterthwaite-from-samples",
        "Fewest samples that get Satterthwaite's df",
        "By default, dream finds a test's df by Kenward and Roger's method with up to 19 samples, and by "
        "Satterthwaite's from 20.",
        "Binary search from 8 to 40 samples for where the default df become Satterthwaite's.",
        cytepool="The same with `like_r`, counting the samples fitted: see `weighted-kenward-roger`.",
    ),
    Convention(
        "kenward-roger-condition",
        "Condition number above which Kenward-Roger is given up",
        "A gene silently gets Satterthwaite's method if Kenward and Roger's adjusted covariance matrix is "
        "nearly singular, with a condition number above 1e6. The units of a covariate can therefore decide "
        "the method.",
        "Bisection on the scale of a covariate. The value is R's `kappa` where the method changes.",
        cytepool="The same, on the exact condition number. The table's `df_method` names the method.",
        resolution=2e-3,
    ),
    Convention(
        "kenward-roger-eigenvalue",
        "Eigenvalue below which Kenward-Roger is given up",
        "A gene also gets Satterthwaite's method if the adjusted covariance matrix has an eigenvalue of "
        "1e-8 or less.",
        "Bisection on the scale of the response. The value is the least eigenvalue where the method changes.",
        cytepool="The eigenvalues need only be positive: see `eigenvalue-bound`.",
        resolution=2e-3,
    ),
    Convention(
        "kenward-roger-weights",
        "Weights in Kenward and Roger's adjustment",
        "The coefficients' covariance comes from the weighted fit, but Kenward and Roger's adjustment and "
        "df treat every value as having the average weight.",
        "dream's standard errors and df are compared with three dense versions of the published formulas.",
        cytepool="The same with `like_r`: see `weighted-kenward-roger`.",
    ),
    Convention(
        "boundary-df",
        "Satterthwaite's df between donors when the donor variance is zero",
        "Satterthwaite's method treats a variance that is estimated as zero as known. The df then jump to "
        "those of a model without that random term.",
        "lmerTest tests a donor-level effect on data with no donor variance.",
        cytepool="The same. The table's column `boundary` marks such genes.",
        needs=("lmerTest",),
    ),
    Convention(
        "residual-df",
        "The residual df of a mixed fit (rdf)",
        "A mixed model's residual df, `rdf`, are the sum of the squared entries of I - H. I is the "
        "identity, and H is the hat matrix, which turns values into fitted values, made symmetric with the "
        "square roots of the weights.",
        "dream's rdf is compared with four dense formulas.",
        cytepool="The same. It is called `residual_df`.",
    ),
)
