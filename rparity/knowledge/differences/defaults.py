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
    r="dream's eBayes moderates only the residual variance of a mixed model, but adds the prior's df to "
    "every test. A comparison between donors rests mostly on the variance between donors, which was not "
    "moderated, so its p-values are too small.",
    cytepool="cytepool moderates the variance of each contrast itself. The option is `moderation`.",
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
    r="With fewer than 20 samples, dream finds a test's df by Kenward and Roger's method, in a form that "
    "ignores the weights. From 20 samples on, it uses Satterthwaite's method.",
    cytepool="cytepool uses Kenward and Roger's method with the weights. The option is `ddf`.",
    size="When some samples have 20 times the weight of others, the p-values before moderation differ by a "
    "median of {median:.0%}.",
)
def weighted_kenward_roger(case: Example) -> Sizes:
    def p(**options: Any) -> Any:
        return case.rows(case.dream(weighted=True, **options), moderated=False)["P.Value"]

    case.agree(p(), case["p"])
    return {"median": case.gaps(p(**_only(cytepool.dream, "ddf")), case["p"])["median"]}


@default(
    r="eBayes gives all genes the same prior variance, and a few genes with outlying variances make that "
    "prior weaker for all.",
    cytepool="In a mixed model, cytepool lets the prior follow a gene's mean expression, and protects it "
    "from outliers. The options are `trend` and `robust`.",
    size="On 60 genes, p-values differ by a median of {median:.0%}.",
)
def trend_and_robust(case: Example) -> Sizes:
    case.agree(case.rows(case.dream(weighted=True))["P.Value"], case["p"])
    p = case.rows(case.dream(weighted=True, **_only(cytepool.dream, "trend", "robust")))["P.Value"]
    return {"median": case.gaps(p, case["p"])["median"]}


@default(
    r="The span is the share of the genes that shapes each point of voom's mean-variance trend. "
    "voomWithDreamWeights uses 0.5, as voom did before limma 3.66. dreamlet searches for the best span.",
    cytepool="With G genes, cytepool sets `span` to min(1, 0.3 + 0.7 (50/G)^(1/3)), as later versions of "
    "voom do.",
    size="On 200 genes the weights differ by a median of {median:.1%}, and by up to {largest:.0%}.",
)
def default_span(case: Example) -> Sizes:
    case.agree(case.voom().weights, case["r_weights"], "mixed weights")
    return case.gaps(case.voom(**_only(cytepool.voom, "span")).weights, case["r_weights"])


@default(
    r="voom places a gene on its trend by the geometric mean of its counts. The gene's counting noise is "
    "that of the harmonic mean, which is much lower if the libraries are very unequal.",
    cytepool="In a mixed model, cytepool corrects the trend if the libraries differ more than about 8-fold. "
    "The option is `depth_correction`.",
    size="With libraries 100-fold apart, the weights differ by a median of {median:.0%}.",
)
def depth_correction(case: Example) -> Sizes:
    case.agree(case.voom().weights, case["r_weights"], "mixed weights")
    ours = case.voom(**_only(cytepool.voom, "depth_correction")).weights
    return {"median": case.gaps(ours, case["r_weights"])["median"]}


@default(
    r="filterByExpr asks for about 10 reads in each of several samples, which few genes have in shallow "
    "libraries.",
    cytepool="cytepool also keeps the genes that have about 2 reads in the median library, unless you set "
    "`min_count` or `min_prop`.",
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
    r="eBayes gives the prior the same weight in all genes. In shallow libraries most genes vary by counting "
    "noise alone, which makes the prior far too strong for the abundant genes, whose variances differ.",
    cytepool="If many genes have low counts, cytepool gives each stratum of abundance a prior of its own. "
    "The option is `low_count_moderation`.",
    size="Among the 300 most abundant of 2,700 unchanged genes, R gives p < 0.01 to {r:.0f} and cytepool to "
    "{ours:.0f}.",
)
def low_count_moderation(case: Example) -> Sizes:
    def p(**options: Any) -> Any:
        return case.rows(case.dream("~ group", case.voom("~ group"), **options))["P.Value"].to_numpy()

    case.agree(p(), case["p"], "closed form")
    ours = p(**_only(cytepool.dream, "low_count_moderation"))
    calls = {"r": (case["p"][:300] < 0.01).sum(), "ours": (ours[:300] < 0.01).sum()}
    case.require(calls["ours"] < calls["r"] / 2, "the default makes fewer false calls")
    return calls


@default(
    r="TMM normalisation is biased by zero counts, and by many genes changing in one direction. The half "
    "count that voom adds makes genes look higher in small libraries. All three give unchanged genes a fold "
    "change.",
    cytepool="cytepool normalises so that unchanged genes have a log fold change of zero. The option is "
    "`centering`.",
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
    r="With weights or missing values, each gene's coefficients have their own correlations. contrasts.fit "
    "and limma's F-test use those of the unweighted design for all genes, which is an approximation.",
    cytepool="cytepool uses each gene's own correlations. The option is `exact_contrasts`.",
    size="With uneven weights, the standard errors differ by a median of {median:.1%}, and by up to "
    "{largest:.0%}.",
)
def exact_contrasts(case: Example) -> Sizes:
    def errors(like_r: bool) -> Any:
        result = case.dream("~ batch + age", weighted=True, like_r=like_r)
        return case.rows(result, "batchz - batchy", moderated=False)["SE"]

    case.agree(errors(True), case["standard_error"], "closed form")
    return case.gaps(errors(False), case["standard_error"])


@default(
    r="dreamlet's filter ignores the groups, so it loses genes that one group does not express.",
    cytepool="cytepool also keeps the genes that filterByExpr would keep for the design. The option is "
    "`design_filter`.",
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
    r="R tests a gene even if it has no reads in any of the samples compared. Its log counts per million "
    "then differ only because the library sizes do.",
    cytepool="cytepool does not test it, and says so in the column `status`. The option is "
    "`test_zero_counts`.",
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
    r="limma and dream trust the standard errors of the model. These are too small if donors differ in "
    "their response, or if the smaller group is the more variable one.",
    cytepool="cytepool checks them against cluster-robust (sandwich) standard errors, which assume only "
    "that donors are independent. It uses those if the model's are too small. The option is `sandwich`.",
    size="Among 400 unchanged genes, with 4 variable samples against 12, R gives p < 0.01 to {r:.0f} and "
    "cytepool to {ours:.0f}.",
)
def sandwich(case: Example) -> Sizes:
    return _false_calls(case, "~ arm", ["sandwich"])


@default(
    r="duplicateCorrelation gives all genes the same correlation between the samples of a block, such as a "
    "donor. For many genes that is too low.",
    cytepool="cytepool fits the block as a random intercept, so that each gene has its own correlation. The "
    "option is `random_block`.",
    size="Among 400 unchanged genes, with 3 donors against 3, R gives p < 0.01 to {r:.0f} and cytepool to "
    "{ours:.0f}.",
)
def random_block(case: Example) -> Sizes:
    return _false_calls(case, "~ arm + group", ["random_block", "moderation", "ddf"], block="donor")


@default(
    r="dream tests a gene even if its random effects leave less than one residual df, or if Kenward and "
    "Roger's adjustment has halved its standard error in place of widening it.",
    cytepool="cytepool gives such a gene no p-value, and says why in the column `status`. The option is "
    "`test_unreliable`.",
    size="With 6 samples in crossed donors and batches, cytepool withholds {withheld:.0f} of R's {r:.0f} "
    "tests.",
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
    r="In a variance partition with `(0 + tissue|donor)`, R adds every tissue's variance to the total in "
    "full, although a sample comes from only one tissue.",
    cytepool="cytepool counts each tissue's variance by that tissue's share of the samples. The option is "
    "`average_levels`.",
    size="With 3 tissues and a true residual share of 50%, the mean estimate is {r:.0%} in R and {ours:.0%} "
    "in cytepool.",
)
def average_levels(case: Example) -> Sizes:
    def residual(like_r: bool) -> Any:
        formula = "~ (0 + tissue|donor) + (1|tissue)"
        return case.fractions(formula, like_r=like_r, check_scale=False)["Residuals"]

    case.agree(residual(True), case["residual"])
    r, ours = case["residual"].mean(), residual(False).mean()
    case.require(abs(ours - 0.5) < abs(r - 0.5) / 2, "the default is less biased")
    return {"r": r, "ours": ours}
