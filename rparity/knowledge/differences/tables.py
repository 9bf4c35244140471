"""Differences in empirical Bayes and in the tables."""

from functools import partial

from scipy.special import chdtri, fdtrc

from cytepool.compat import limma, model_matrix
from rparity.knowledge.differences.declaration import Sizes, difference
from rparity.knowledge.differences.examples import Example


@difference(
    r="If all of a gene's random effects have a variance of zero, its residual df (`rdf`) should be the "
    "number of samples less the number of coefficients. R can miss that by a rounding error. limma then "
    "takes the genes' df to be unequal, and estimates the prior by likelihood in place of moments.",
    cytepool="cytepool sets those df to the exact whole number.",
    to_match='`prior_estimator="likelihood"`.',
    size="An rdf off by less than 1e-14 takes R's prior df to {r:.3g}, against {ours:.3g}, and changes "
    "p-values by up to {largest:.0%}.",
)
def exact_residual_df(case: Example) -> Sizes:
    fit = partial(case.dream, "~ group + age + batch + (1|donor)", weighted=True, ddf="satterthwaite")
    case.require(0 < case["rdf"].max() - case["rdf"].min() < 1e-14, "R's rdf differ by rounding")
    case.agree(case.rows(fit(prior_estimator="likelihood"))["P.Value"], case["p"])
    result = fit()
    largest = case.gaps(case.rows(result)["P.Value"], case["p"])["largest"]
    return {"r": case["prior_df"][0], "ours": result.part.prior.prior_df, "largest": largest}


@difference(
    r="Before version 3.62, limma estimates the prior by the method of moments even when the genes' "
    "residual df differ.",
    cytepool="cytepool follows the later versions, which use the likelihood in that case.",
    to_match='`prior_estimator="moments"`.',
    size="On 30 genes the prior df are {r:.1f} by moments and {ours:.1f} by likelihood.",
)
def older_limma(case: Example) -> Sizes:
    case.agree(case.dream(weighted=True, prior_estimator="moments").part.prior.prior_df, case["moments"])
    ours = case.dream(weighted=True).part.prior.prior_df
    case.agree(ours, case["likelihood"])
    case.gaps(ours, case["moments"])
    return {"r": case["moments"][0], "ours": ours}


@difference(
    r="In a mixed model, topTable raises any smaller p-value to 1e-300 before it works out `z.std`, which "
    "therefore never exceeds 37.07.",
    cytepool="cytepool computes `z.std` from the logarithm of the p-value, so it has no upper limit.",
    to_match='`table["z.std"].clip(-37.0658, 37.0658)`.',
    size="For a very large effect, R's z.std is {r:.2f} and cytepool's {ours:.1f}.",
)
def z_beyond_floor(case: Example) -> Sizes:
    z = case.rows(case.dream())["z.std"]
    case.agree(z.clip(-37.0658, 37.0658), case["z"])
    case.gaps(z, case["z"])
    return {"r": case["z"][0], "ours": z.iloc[0]}


@difference(
    r="In a mixed model, topTable gives the F-tests of all genes the same denominator df. They are the "
    "first gene's df for the first coefficient listed or, before eBayes, its mean df over those listed. So "
    "the p-values change with the order of the genes and of the coefficients. limma does the same for some "
    "columns of a linear fit, if a robust prior gives the first gene infinite df.",
    cytepool="cytepool gives each gene its own df, combined over the contrasts as lmerTest combines them.",
    to_match="F itself is the same. To get R's p-value, take the upper tail of F on the first gene's `df` "
    "for the first coefficient.",
    size="The p-values differ by a median of {median:.0%}. Swapping the two coefficients changes R's up to "
    "{swapped:.1f}-fold.",
)
def f_test_df(case: Example) -> Sizes:
    result = case.dream("~ group + sex + (1|donor)", weighted=True)
    table = case.rows(result, ["sex", "groupb"])
    case.agree(table["F"], case["f"])
    case.agree(fdtrc(2, case.rows(result, "sex")["df"].iloc[0], table["F"]), case["p"])
    case.agree(case.rows(result, ["groupb", "sex"])["P.Value"], table["P.Value"], "closed form")
    ratio = case["p"] / case["p_swapped"]
    swapped = max(ratio.max(), 1 / ratio.min())
    return {"median": case.gaps(table["P.Value"], case["p"])["median"], "swapped": swapped}


@difference(
    r="If you list the intercept among the coefficients of a mixed model's F-test, topTable leaves it out "
    "without saying so.",
    cytepool="cytepool tests all that you list.",
    to_match="Leave the intercept out of the list.",
    size="For one gene, R's F is {r:.2f} and cytepool's {ours:.0f}.",
)
def f_test_intercept(case: Example) -> Sizes:
    result = case.dream("~ batch + (1|donor)", weighted=True)
    case.agree(case.rows(result, ["batchy", "batchz"])["F"], case["f"])
    f = case.rows(result, ["(Intercept)", "batchy", "batchz"])["F"]
    case.gaps(f, case["f"])
    return {"r": case["f"][0], "ours": f.iloc[0]}


@difference(
    r="`F.std` is the F-statistic that has the same p-value on infinite df. R gives it a numerator df for "
    "each contrast listed, even if some contrasts follow from the others.",
    cytepool="cytepool counts only the independent contrasts, as the F-test itself does.",
    to_match="List independent contrasts only.",
    size="For three contrasts of which two are independent, F.std differs by a median of {median:.0%} at "
    "the same p-value.",
)
def f_std_rank(case: Example) -> Sizes:
    table = case.rows(
        case.dream("~ batch + (1|donor)", weighted=True), ["batchz - batchy", "batchy", "batchz"]
    )
    case.agree(table["F.std"], chdtri(2, table["P.Value"]) / 2, "closed form")
    case.agree(chdtri(3, case["p"]) / 3, case["standardized"], "closed form")
    return {"median": case.gaps(chdtri(2, case["p"]) / 2, case["standardized"])["median"]}


@difference(
    r="In a mixed model, topTable's confidence limits always use the df of the fit's first column, which is "
    "the intercept or the first contrast, whichever coefficient the table shows.",
    cytepool="cytepool uses the df of the coefficient shown, so that the limits agree with its p-value.",
    to_match="In R, make that coefficient the first contrast.",
    size="With 12 samples, the widths differ by a median of {median:.1%}, and by up to {largest:.1%}.",
)
def confidence_interval_df(case: Example) -> Sizes:
    table = case.rows(case.dream(weighted=True), confint=True)
    case.agree(table["CI.R"] - table["CI.L"], case["width_as_contrast"])
    return case.gaps(table["CI.R"] - table["CI.L"], case["width"])


@difference(
    r="getTreat tests against a fold change threshold, but its table keeps the log-odds `B` of the ordinary "
    "test, which knows nothing of that threshold.",
    cytepool="cytepool leaves `B` out when `treat_lfc` is given. In `cytepool.compat`, getTreat keeps R's "
    "columns.",
    to_match="Take B from the table without `treat_lfc`.",
    size="R's B is the same with and without a threshold, for all {genes:.0f} genes.",
)
def treat_omits_b(case: Example) -> Sizes:
    result = case.dream(weighted=True)
    treated = case.rows(result, treat_lfc=0.5)
    case.require("B" not in treated, "cytepool leaves B out")
    case.agree(treated["P.Value"], case["p"])
    case.agree(case.rows(result)["B"], case["b_treated"])
    return {"genes": (case["b"] == case["b_treated"]).sum()}


@difference(
    r="topTable returns 10 rows unless told otherwise, and limma's sorts them by B.",
    cytepool="cytepool returns every gene, sorted by p-value.",
    to_match='`number=10, sort_by="B"`.',
    size="R returns {r:.0f} of {ours:.0f} genes.",
)
def every_row(case: Example) -> Sizes:
    result = case.dream("~ group")
    top = result.top_table("groupb", number=10, sort_by="B")
    case.require(list(top.index) == list(case["genes"]), "the top genes are R's")
    return {"r": len(case["genes"]), "ours": len(result.top_table("groupb"))}


@difference(
    r="With `confint` and a filter such as `p.value` or `lfc`, limma's topTable computes each gene's "
    "confidence limits from the variance of another gene.",
    cytepool="cytepool gives the limits that the gene has without the filter.",
    to_match="In R, make the whole table, and filter it afterwards.",
    size="With `lfc = 0.5`, R's intervals are {narrowest:.2f} to {widest:.2f} times as wide as without it.",
    needs=(),
)
def filtered_confidence_limits(case: Example) -> Sizes:
    fit = limma.eBayes(limma.lmFit(case.table("values"), model_matrix("~ group", case.samples)))
    table = limma.topTable(fit, "groupb", number=len(fit.t), sort_by="none", lfc=0.5, confint=True)
    case.agree(table["CI.R"], case["whole"][fit.index.isin(table.index)], "closed form")
    case.gaps(table["CI.R"], case["filtered"])
    ratios = (case["filtered"] - table["logFC"]) / (table["CI.R"] - table["logFC"])
    return {"narrowest": ratios.min(), "widest": ratios.max()}
