"""Defaults that are not R's methods. Each case changes its own option, and leaves the rest as in R."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cytepool
from cytepool.options import declared
from rparity.knowledge.differences.declaration import LIKE_R, Sizes, difference
from rparity.knowledge.differences.examples import Example

default = partial(difference, to_match=LIKE_R)


def _only(function: Callable[..., Any], *names: str) -> dict[str, Any]:
    """The options that leave `names` at cytepool's defaults, and all others at R's."""
    changed = {
        name: each for name, each in declared(function).items() if each.default_for(True) != each.default
    }
    return {name: each.default_for(True) for name, each in changed.items() if name not in names} | {
        "like_r": False
    }


@default(
    r="eBayes moderates a mixed model's residual variance, and adds the prior's df to every test, although "
    "the donors' variance was not moderated.",
    cytepool="Moderates each contrast's own variance (`moderation`).",
    size="Among 150 unchanged genes, with 3 donors against 3, R gives p < 0.01 to {r:.0f} and cytepool to "
    "{ours:.0f}.",
)
def contrast_moderation(case: Example) -> Sizes:
    fit = partial(case.dream, "~ arm + group + (1|donor)", weighted=True)
    case.agree(case.rows(fit(), "arm")["P.Value"], case["p"])
    p = case.rows(fit(**_only(cytepool.dream, "moderation")), "arm")["P.Value"]
    case.gaps(p, case["p"])
    return {"r": (case["p"] < 0.01).sum(), "ours": (p < 0.01).sum()}


@default(
    r="dream uses Kenward-Roger without the weights below 20 samples, and Satterthwaite from 20.",
    cytepool="Uses Kenward-Roger with the weights (`ddf`).",
    size="With samples weighted up to 20-fold apart, unmoderated p-values differ by {median:.0%} (median).",
)
def weighted_kenward_roger(case: Example) -> Sizes:
    def p(**options: Any) -> Any:
        return case.rows(case.dream(weighted=True, **options), moderated=False)["P.Value"]

    case.agree(p(), case["p"])
    return {"median": case.gaps(p(**_only(cytepool.dream, "ddf")), case["p"])["median"]}


@default(
    r="eBayes gives all genes one prior, which outlying variances weaken.",
    cytepool="In a mixed model, lets the prior follow expression (`trend`) and resist outliers (`robust`).",
    size="On 60 genes, p-values differ by {median:.0%} (median).",
)
def trend_and_robust(case: Example) -> Sizes:
    case.agree(case.rows(case.dream(weighted=True))["P.Value"], case["p"])
    p = case.rows(case.dream(weighted=True, **_only(cytepool.dream, "trend", "robust")))["P.Value"]
    return {"median": case.gaps(p, case["p"])["median"]}


@default(
    r="voomWithDreamWeights smooths the trend with a span of 0.5, as voom does before limma 3.66. dreamlet "
    "searches for a span.",
    cytepool="Sets `span` to min(1, 0.3 + 0.7 (50/G)^(1/3)) for G features, as later voom does.",
    size="On 200 genes the weights differ by {median:.1%} (median) and up to {largest:.0%}.",
)
def default_span(case: Example) -> Sizes:
    case.agree(case.voom().weights, case["r_weights"], "mixed weights")
    return case.gaps(case.voom(**_only(cytepool.voom, "span")).weights, case["r_weights"])


@default(
    r="voom places a gene on the trend by its geometric mean count, although its noise is that of the "
    "harmonic mean.",
    cytepool="In a mixed model, corrects for libraries over about 8-fold apart (`depth_correction`).",
    size="With libraries 100-fold apart, the weights differ by {median:.0%} (median).",
)
def depth_correction(case: Example) -> Sizes:
    case.agree(case.voom().weights, case["r_weights"], "mixed weights")
    ours = case.voom(**_only(cytepool.voom, "depth_correction")).weights
    return {"median": case.gaps(ours, case["r_weights"])["median"]}


@default(
    r="filterByExpr asks for 10 counts, which few genes have in shallow libraries.",
    cytepool="Also keeps genes with 2 counts in the median library, unless `min_count` or `min_prop` is set.",
    size="Of 200 genes in libraries of about {reads:,.0f} reads, R keeps {r:.0f} and cytepool {ours:.0f}.",
)
def low_counts(case: Example) -> Sizes:
    like_r, ours = (
        case.voom("~ group", filter_features=True, like_r=each).log_cpm.index for each in (True, False)
    )
    case.require(list(like_r) == list(case["genes"]), "`like_r` keeps R's genes")
    case.require(set(like_r) < set(ours), "the default keeps those and more")
    return {"reads": round(case["counts"].sum(axis=0).mean(), -2), "r": len(like_r), "ours": len(ours)}


@default(
    r="TMM is biased by zeros and by many genes that change in one direction, and voom's half count by "
    "small libraries.",
    cytepool="Keeps unchanged genes at a log fold change of zero (`centering`).",
    size="With 40% of the genes doubled in one group, the others have a mean logFC of {r:.2f} in R and "
    "{ours:.2f} in cytepool.",
)
def centering(case: Example) -> Sizes:
    def effects(**options: Any) -> Any:
        weighted = case.voom("~ group", normalization="TMM", **options)
        return case.rows(case.dream("~ group", weighted))["logFC"].to_numpy()

    case.agree(effects(), case["effects"])
    r, ours = case["effects"][120:].mean(), effects(**_only(cytepool.voom, "centering"))[120:].mean()
    case.require(abs(ours) < abs(r) / 2, "the default is less biased")
    return {"r": r, "ours": ours}


@default(
    r="With weights or missing values, contrasts.fit and limma's F-test take the correlations of the "
    "coefficients from the unweighted design.",
    cytepool="Uses each feature's own covariance (`exact_contrasts`).",
    size="With uneven weights, the standard errors differ by {median:.1%} (median) and up to {largest:.0%}.",
)
def exact_contrasts(case: Example) -> Sizes:
    def errors(like_r: bool) -> Any:
        result = case.dream("~ batch + age", weighted=True, like_r=like_r)
        return case.rows(result, "batchz - batchy", moderated=False)["SE"]

    case.agree(errors(True), case["standard_error"], "closed form")
    return case.gaps(errors(False), case["standard_error"])


@default(
    r="dreamlet's filter ignores the design, so it loses genes that one group does not express.",
    cytepool="Also keeps what the design-aware filter keeps (`design_filter`).",
    size="Of 5 genes that are off in one group, dreamlet tests {r:.0f} and cytepool {ours:.0f}.",
    needs=("dreamlet",),
)
def design_filter(case: Example) -> Sizes:
    like_r, ours = (case.rows(case.dreamlet("~ group", like_r=each)["whole"]).index for each in (True, False))
    case.require(list(like_r) == list(case["genes"]), "`like_r` keeps R's genes")
    case.require(set(like_r) < set(ours), "the default keeps those and more")
    switched_on = case.table("counts").index[:5]
    return {"r": switched_on.isin(like_r).sum(), "ours": switched_on.isin(ours).sum()}


@default(
    r="A gene with no counts in the samples compared is tested on their library sizes alone.",
    cytepool="Does not test it, and says so in `status` (`test_zero_counts`).",
    size="With libraries 10-fold apart, R gives such a gene p = {p:.1g}.",
)
def zero_counts(case: Example) -> Sizes:
    def p(like_r: bool) -> Any:
        result = case.dream("~ batch", case.voom("~ batch"), like_r=like_r)
        return case.rows(result, "batchy")["P.Value"]

    case.agree(p(True), case["p"], "closed form")
    case.require(p(False).isna().iloc[0] and case["p"][0] < 0.05, "only R calls the gene")
    return {"p": case["p"][0]}


def _false_calls(case: Example, formula: str, names: list[str], **options: Any) -> Sizes:
    """How many unchanged genes have p < 0.01 in R, and with the options `names` at their defaults."""
    case.agree(case.rows(case.dream(formula, **options), "arm")["P.Value"], case["p"])
    defaults = _only(cytepool.dream, *names)
    p = case.rows(case.dream(formula, **options, **defaults), "arm")["P.Value"]
    r, ours = (case["p"] < 0.01).sum(), (p < 0.01).sum()
    case.require(ours < r / 2, "the default makes fewer false calls")
    return {"r": r, "ours": ours}


@default(
    r="limma and dream trust the model's variance, even if donors differ in their response or the smaller "
    "group is the more variable.",
    cytepool="Checks it against a cluster-robust variance, and uses that if it is too small (`sandwich`).",
    size="Among 400 unchanged genes, with 4 variable samples against 12, R gives p < 0.01 to {r:.0f} and "
    "cytepool to {ours:.0f}.",
)
def sandwich(case: Example) -> Sizes:
    return _false_calls(case, "~ arm", ["sandwich"])


@default(
    r="duplicateCorrelation gives all genes one correlation within blocks, which is too low for many.",
    cytepool="Fits a block as a random intercept, with each gene's own variance (`random_block`).",
    size="Among 400 unchanged genes, with 3 donors against 3, R gives p < 0.01 to {r:.0f} and cytepool to "
    "{ours:.0f}.",
)
def random_block(case: Example) -> Sizes:
    return _false_calls(case, "~ arm + group", ["random_block", "moderation", "ddf"], block="donor")


@default(
    r="dream tests a gene whose random effects leave less than one residual degree of freedom, or whose "
    "standard error Kenward-Roger has halved.",
    cytepool="Gives it no p-value, and says why in `status` (`test_unreliable`).",
    size="With 6 samples in crossed donors and batches, {withheld:.0f} of R's {r:.0f} tests are withheld.",
)
def unreliable_tests(case: Example) -> Sizes:
    def tested(**options: Any) -> Any:
        options["ddf"] = "satterthwaite"
        result = case.dream("~ group + (1|donor) + (1|batch)", **options)
        return case.rows(result).loc[list(case["genes"]), "P.Value"].notna()

    withheld = tested() & ~tested(**_only(cytepool.dream, "test_unreliable"))
    case.require(withheld.any(), "only R and `like_r` test some genes")
    return {"r": len(case["p"]), "withheld": withheld.sum()}


@default(
    r="A variance partition with (0 + tissue|donor) counts every tissue's variance in the total, although a "
    "sample has only one of them.",
    cytepool="Weights each tissue's variance by its share of the samples (`average_levels`).",
    size="With 3 tissues and a true residual share of 50%, R gives {r:.0%} and cytepool {ours:.0%} (means).",
)
def average_levels(case: Example) -> Sizes:
    def residual(like_r: bool) -> Any:
        formula = "~ (0 + tissue|donor) + (1|tissue)"
        return case.fractions(formula, like_r=like_r, check_scale=False)["Residuals"]

    case.agree(residual(True), case["residual"])
    r, ours = case["residual"].mean(), residual(False).mean()
    case.require(abs(ours - 0.5) < abs(r - 0.5) / 2, "the default is less biased")
    return {"r": r, "ours": ours}
