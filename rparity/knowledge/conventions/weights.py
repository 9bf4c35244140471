"""R's conventions in the filter and the precision weights."""

from rparity.knowledge.conventions.declaration import LIMMA, Convention

_REBUILT_VOOM = "voom is rebuilt from lme4's fits in each way, and compared with voomWithDreamWeights."

CONVENTIONS = (
    Convention(
        "filter-group-size",
        "Samples of 30 in which a gene must be expressed",
        "filterByExpr asks that a gene be expressed in as many samples as the smallest group has. If that "
        "is more than 10, it asks for 10 plus 70% of the rest.",
        "Gene k is expressed in k of 30 samples. The value is the first gene kept.",
        needs=("edgeR",),
    ),
    Convention(
        "prior-count",
        "Added to a count before the logarithm",
        "voom adds 0.5 to each count and 1 to each library size, whatever the library's size.",
        "The log counts per million of a zero count are converted back.",
        needs=LIMMA,
    ),
    Convention(
        "weights-criterion",
        "The fits behind the mixed-model weights",
        "voomWithDreamWeights fits each gene by maximum likelihood, although dream then uses restricted "
        "maximum likelihood (REML).",
        _REBUILT_VOOM,
        cytepool='The same. `voom_with_dream_weights(method="reml")` uses REML.',
    ),
    Convention(
        "weights-fitted-values",
        "The fitted values at which the trend is read",
        "A value's weight is read from the mean-variance trend at its fitted value, which includes the "
        "predicted random effects.",
        _REBUILT_VOOM,
    ),
    Convention(
        "voom-span",
        "The span of limma's mean-variance trend",
        "The span, or the share of the genes that shapes each point of voom's trend, is 0.5. From limma "
        "3.66 on it is set by the number of genes, even if you give `span`.",
        "The default weights are compared with those for a span of 0.5 and for the adaptive span.",
        cytepool="Either can be chosen. rparity always tells R which span to use.",
        needs=LIMMA,
    ),
    Convention(
        "weights-span",
        "The span of the mean-variance trend",
        "voomWithDreamWeights smooths with a span of 0.5 for any number of genes.",
        "voom is rebuilt with spans from 0.2 to 1, in steps of 0.05.",
        cytepool="The same with `like_r`: see `default-span`.",
    ),
    Convention(
        "prior-weights-scale",
        "Prior weights in the fits behind the trend",
        "voomWithDreamWeights divides the weights that you give, called prior weights, by their mean in "
        "each gene.",
        _REBUILT_VOOM,
    ),
    Convention(
        "prior-weights-returned",
        "The weights returned when there are prior weights",
        "By default the prior weights shape the trend, but are not part of the weights returned.",
        _REBUILT_VOOM,
        cytepool="voom's weights are multiplied by them: see `prior-weights-kept`.",
    ),
    Convention(
        "consensus-trim",
        "Share trimmed from each end for the consensus correlation",
        "duplicateCorrelation averages the genes' correlations on the atanh scale, without the highest and "
        "the lowest 15%.",
        "Trimmed means from 0 to 0.5, in steps of 0.05, are compared with the consensus.",
        needs=("limma", "statmod"),
    ),
)
