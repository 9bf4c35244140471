"""R's conventions in empirical Bayes and the tables."""

from rparity.knowledge.conventions.declaration import LIMMA, Convention

CONVENTIONS = (
    Convention(
        "moderation-df",
        "The df on which variances are moderated",
        "eBayes shrinks a mixed fit's variances on rdf, not on the df of the tests.",
        "The posterior variances are compared with squeezeVar's on each kind of df.",
        cytepool="The same with `like_r`: see `contrast-moderation`.",
    ),
    Convention(
        "prior-estimator",
        "The estimator of the variance prior",
        "limma uses moments if all residual df are equal to the last bit, and likelihood otherwise.",
        "squeezeVar is compared with each estimator, before and after one df is changed by 1e-14.",
        cytepool="The same, unless `prior_estimator` chooses.",
        needs=LIMMA,
    ),
    Convention(
        "smallest-prior-df",
        "Smallest prior df under the likelihood estimator",
        "The search for the prior df has a lower end just above 2.",
        "squeezeVar is given variances whose true prior df is 0.5.",
        needs=LIMMA,
    ),
    Convention(
        "largest-prior-df",
        "Largest prior df under the likelihood estimator",
        "The search stops near 8,130, so the prior df are never infinite.",
        "squeezeVar is given variances that are nearly equal.",
        needs=LIMMA,
    ),
    Convention(
        "total-df",
        "The total df of a mixed fit",
        "The total df are the test's plus the prior's, however large.",
        "Four nearly equal genes give a prior df far above the sum of their residual df.",
    ),
    Convention(
        "linear-total-df",
        "The total df of a linear fit",
        "limma caps the total df at the sum of all genes' residual df.",
        "The same four genes, through lmFit.",
        needs=LIMMA,
    ),
    Convention(
        "p-value-floor",
        "Smallest p-value behind z.std",
        "topTable raises p-values to 1e-300 before it computes z.std, which therefore stops at 37.07.",
        "The z.std of a gene with an enormous effect is converted back to a p-value.",
        cytepool="Has no floor: see `z-beyond-floor`.",
    ),
)
