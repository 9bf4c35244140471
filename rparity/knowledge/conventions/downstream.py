"""R's conventions in gene sets, cell proportions and meta-analysis."""

from rparity.knowledge.conventions.declaration import LIMMA, Convention

CONVENTIONS = (
    Convention(
        "camera-statistic",
        "What camera averages over a set",
        "camera turns each moderated t into z by Hill's approximation, and not by the exact quantile.",
        "camera's p-value is compared with cameraPR's on each kind of statistic.",
        cytepool="The same with `like_r`. By default the z is exact.",
        needs=LIMMA,
    ),
    Convention(
        "camera-correlation",
        "camera's default correlation within a set",
        "camera takes the correlation as fixed and known, so its test has the number of genes less 2 as df.",
        "The correlation is sought at which cameraPR, on camera's statistics, gives camera's p-value.",
        cytepool="The same with `like_r`: see `set-correlation`.",
        needs=LIMMA,
        resolution=1e-5,
    ),
    Convention(
        "zenith-df",
        "The df of zenith's test in a mixed model",
        "zenith uses the genes' mean df without the prior's, even with a fixed correlation. In a small study "
        "its p-values are therefore far larger than camera's.",
        "zenith's p-value is compared with the tail of its own statistic on each kind of df.",
        needs=("zenith",),
    ),
    Convention(
        "zenith-residuals",
        "The residuals from which zenith estimates a correlation",
        "They are unweighted, and the random effects are taken off, whichever comparison is tested.",
        "zenith's estimate is compared with the mean correlation of each kind of residual.",
        cytepool="The same, but by default not between donors: see `donor-correlation`.",
        needs=("zenith",),
    ),
    Convention(
        "crumblr-pseudocount",
        "What crumblr adds to each count",
        "It is added to every count, and the logarithms are natural ones.",
        "It is solved for from the log-ratio of counts of 0 and 10.",
        needs=("crumblr",),
    ),
    Convention(
        "crumblr-weight-cap",
        "crumblr's largest weight",
        "A cell type's weights are divided by their 5% quantile, and capped.",
        "Samples of 10 to a million cells are given.",
        needs=("crumblr",),
    ),
    Convention(
        "meta-analysis-test",
        "The test of a pooled estimate",
        "dreamlet takes each study's standard error as known, and refers the pooled estimate to the normal "
        "distribution.",
        "The p-value of three studies is compared with each distribution's.",
        cytepool="The same with `like_r`: see `pooled-df`.",
        needs=("dreamlet",),
    ),
)
