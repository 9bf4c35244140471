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
        "dream divides each gene's weights by their mean, so sigma is that of an observation of average "
        "weight, and the variances that eBayes moderates keep the mean-variance trend.",
        "dream's sigma is compared with lme4's under each scaling.",
        cytepool="`like_r` moderates the same variances: `residual_variance / mean_weights`.",
    ),
    Convention(
        "fixed-only-weights-scale",
        "Weights when the formula has no random term",
        "Without a random term dream is lmFit, which does not rescale the weights.",
        "dream's sigma is compared with lm's under each scaling.",
        cytepool="The same, so adding a random term changes the prior even if its variance is zero.",
    ),
    Convention(
        "smallest-variance",
        "Variance below which a gene is removed",
        "dream removes a gene whose variance over the samples is below 1e-5.",
        "Bisection on the variance of one gene.",
        cytepool="Has no such threshold: see `small-variance`.",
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
        "By default dream uses Kenward and Roger's method up to 19 samples, and Satterthwaite's from 20.",
        "Binary search from 8 to 40 samples for where the default df become Satterthwaite's.",
        cytepool="The same with `like_r`, counting the samples fitted: see `weighted-kenward-roger`.",
    ),
    Convention(
        "kenward-roger-condition",
        "Condition number above which Kenward-Roger is given up",
        "A gene gets Satterthwaite's method, without notice, if its adjusted covariance matrix has a "
        "condition number above 1e6. The units of a covariate can therefore choose the method.",
        "Bisection on the scale of a covariate. The value is R's `kappa` where the method changes.",
        cytepool="The same, on the exact condition number. The table's `df_method` names the method.",
        resolution=2e-3,
    ),
    Convention(
        "kenward-roger-eigenvalue",
        "Eigenvalue below which Kenward-Roger is given up",
        "A gene also gets Satterthwaite's method if that matrix has an eigenvalue of 1e-8 or less.",
        "Bisection on the scale of the response. The value is the least eigenvalue where the method changes.",
        cytepool="Asks only for positive eigenvalues: see `eigenvalue-bound`.",
        resolution=2e-3,
    ),
    Convention(
        "kenward-roger-weights",
        "Weights in Kenward and Roger's adjustment",
        "The coefficients' covariance comes from the weighted fit, but its adjustment and the df treat "
        "every observation as having the average weight.",
        "dream's standard errors and df are compared with three dense versions of the published formulas.",
        cytepool="The same with `like_r`: see `weighted-kenward-roger`.",
    ),
    Convention(
        "boundary-df",
        "Satterthwaite's df between donors when the donor variance is zero",
        "A variance estimated at zero drops out of the df, which then jump to those of least squares.",
        "lmerTest tests a donor-level effect on data with no donor variance.",
        cytepool="The same. The table's `boundary` column marks such features.",
        needs=("lmerTest",),
    ),
    Convention(
        "residual-df",
        "The residual df of a mixed fit (rdf)",
        "rdf is the sum of squares of I - H, for the hat matrix H made symmetric by the roots of the "
        "weights.",
        "dream's rdf is compared with four dense formulas.",
        cytepool="The same, as `residual_df`.",
    ),
)
