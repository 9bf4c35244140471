"""R's conventions in gene sets, cell proportions and meta-analysis."""

from rparity.knowledge.conventions.declaration import LIMMA, Convention

CONVENTIONS = (
    Convention(
        "camera-statistic",
        "What camera averages over a set",
        "camera turns each moderated t into a z-score by Hill's approximation, and not exactly.",
        "camera's p-value is compared with cameraPR's on each kind of statistic.",
        cytepool="The same with `like_r`. By default the z-score is exact.",
        needs=LIMMA,
    ),
    Convention(
        "camera-correlation",
        "camera's default correlation within a set",
        "camera treats the correlation within a set as known, so its test's df are the number of genes less "
        "2.",
        "The correlation is sought at which cameraPR, on camera's statistics, gives camera's p-value.",
        cytepool="The same with `like_r`: see `set-correlation`.",
        needs=LIMMA,
        resolution=1e-5,
    ),
    Convention(
        "zenith-df",
        "The df of zenith's test in a mixed model",
        "zenith's test has the genes' mean df, without the prior's, even if the correlation is given. In a "
        "small study its p-values are therefore far larger than camera's.",
        "zenith's p-value is compared with the tail of its own statistic on each kind of df.",
        needs=("zenith",),
    ),
    Convention(
        "zenith-residuals",
        "The residuals from which zenith estimates a correlation",
        "zenith estimates a set's correlation from unweighted residuals without the random effects, "
        "whichever comparison is tested.",
        "zenith's estimate is compared with the mean correlation of each kind of residual.",
        cytepool="The same, except by default for a comparison between donors: see `donor-correlation`.",
        needs=("zenith",),
    ),
    Convention(
        "crumblr-pseudocount",
        "What crumblr adds to each count",
        "crumblr adds 0.5 to every number of cells, and takes natural logarithms.",
        "It is solved for from the log-ratio of counts of 0 and 10.",
        needs=("crumblr",),
    ),
    Convention(
        "crumblr-weight-cap",
        "crumblr's largest weight",
        "crumblr divides a cell type's weights by their 5% quantile, and lowers any that are then above 5 "
        "to 5.",
        "Samples of 10 to a million cells are given.",
        needs=("crumblr",),
    ),
    Convention(
        "meta-analysis-test",
        "The test of a pooled estimate",
        "dreamlet treats each study's standard error as known exactly, and so takes the pooled estimate's "
        "p-value from the normal distribution.",
        "The p-value of three studies is compared with each distribution's.",
        cytepool="The same with `like_r`: see `pooled-df`.",
        needs=("dreamlet",),
    ),
)
