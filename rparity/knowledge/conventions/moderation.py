"""R's conventions in empirical Bayes and the tables."""

from rparity.knowledge.conventions.declaration import LIMMA, Convention

CONVENTIONS = (
    Convention(
        "moderation-df",
        "The df on which variances are moderated",
        "When eBayes moderates a mixed model's variances, it takes them to rest on the residual df, and not "
        "on the df of the tests.",
        "The posterior variances are compared with squeezeVar's on each kind of df.",
        cytepool="The same with `like_r`: see `contrast-moderation`.",
    ),
    Convention(
        "prior-estimator",
        "The estimator of the variance prior",
        "limma estimates the prior by the method of moments if all genes have exactly the same residual df, "
        "and by likelihood otherwise.",
        "squeezeVar is compared with each estimator, before and after one df is changed by 1e-14.",
        cytepool="The same, unless you set `prior_estimator`.",
        needs=LIMMA,
    ),
    Convention(
        "smallest-prior-df",
        "Smallest prior df under the likelihood estimator",
        "When the prior is estimated by likelihood, its df are always just above 2 or more.",
        "squeezeVar is given variances whose true prior df is 0.5.",
        needs=LIMMA,
    ),
    Convention(
        "largest-prior-df",
        "Largest prior df under the likelihood estimator",
        "When the prior is estimated by likelihood, the search for its df stops near 8,130, so they are "
        "never infinite.",
        "squeezeVar is given variances that are nearly equal.",
        needs=LIMMA,
    ),
    Convention(
        "total-df",
        "The total df of a mixed fit",
        "In a mixed model, a moderated test has its own df plus the prior's, however large those are.",
        "Four nearly equal genes give a prior df far above the sum of their residual df.",
    ),
    Convention(
        "linear-total-df",
        "The total df of a linear fit",
        "In a linear model, a moderated test never has more df than all genes' residual df together.",
        "The same four genes, through lmFit.",
        needs=LIMMA,
    ),
    Convention(
        "p-value-floor",
        "Smallest p-value behind z.std",
        "topTable raises any smaller p-value to 1e-300 before it works out `z.std`, which therefore never "
        "exceeds 37.07.",
        "The z.std of a gene with an enormous effect is converted back to a p-value.",
        cytepool="There is no such limit: see `z-beyond-floor`.",
    ),
)
