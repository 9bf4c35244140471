"""Differences in variancePartition's tests of several genes, and in what draws random numbers."""

from typing import Any

import numpy as np

from cytepool.compat import EList, variancePartition
from rparity.knowledge.differences.declaration import Sizes, difference
from rparity.knowledge.differences.examples import Example


def _multivariate(case: Example, count: int, **options: Any) -> Any:
    values = case.table("values")
    fit = variancePartition.eBayes(variancePartition.dream(values, "~ group", case.samples))
    return variancePartition.mvTest(fit, values, values.index[:count], "groupb", **options).iloc[0]


@difference(
    r="For a set of one gene, the column `se` of mvTest holds the variance of the estimate, and not its "
    "standard error.",
    cytepool="cytepool gives the standard error, as for larger sets.",
    to_match='Square `table["se"]` where `n_features` is 1.',
    size="R gives {r:.3f} for a standard error of {ours:.3f}.",
)
def single_gene_error(case: Example) -> Sizes:
    error = _multivariate(case, 1, method="FE")["se"]
    case.agree(error**2, case["se"], "closed form")
    case.gaps(error, case["se"])
    return {"r": case["se"][0], "ours": error}


@difference(
    r="mvTest's default method needs at least two more residual df than the set has genes, but R gives a "
    "p-value without them too. The statistic's null distribution then has no mean, and the largest random "
    "draw decides the p-value.",
    cytepool="cytepool gives such a set no p-value.",
    to_match='Do not match it. `method="sidak"` tests a set of any size.',
    size="For 12 genes on 6 df, R's p-value is {r:.1f}.",
)
def large_set_test(case: Example) -> Sizes:
    case.require(np.isnan(_multivariate(case, 12)["pvalue"]), "cytepool gives no p-value")
    case.require(case["p"][0] > 0.2, "R's is large")
    return {"r": case["p"][0]}


@difference(
    r="A bootstrap, and mvTest's default p-value, depend on R's random numbers.",
    cytepool="cytepool draws other random numbers. Its mvTest and varPartConfInf draw the same ones in "
    "every run.",
    to_match="The results agree as closely as two runs of R with different seeds do.",
    size="With twelve seeds, R gives p-values from {least:.3f} to {most:.3f}, and cytepool {ours:.3f}.",
)
def random_draws(case: Example) -> Sizes:
    ours, least, most = _multivariate(case, 3)["pvalue"], case["p"].min(), case["p"].max()
    case.gaps(least, most)
    case.require(least < ours < most, "cytepool's p-value lies among R's")
    return {"least": least, "most": most, "ours": ours}


@difference(
    r="lme4's bootstrap, and so varPartConfInf, simulates every residual with the same variance, but then "
    "fits the simulated data with the weights.",
    cytepool="cytepool simulates each residual with the variance that its weight stands for.",
    to_match="Do not match it. Without weights, the intervals agree within their Monte Carlo error.",
    size="With uneven weights, a residual fraction of {estimate:.2f} has the interval {r_lower:.2f} to "
    "{r_upper:.2f} in R, and {lower:.2f} to {upper:.2f} in cytepool.",
)
def bootstrap_weights(case: Example) -> Sizes:
    inputs = EList(E=case.table("values"), weights=case.table("weights")), "~ (1|donor)", case.samples
    estimate = variancePartition.fitExtractVarPartModel(*inputs)["Residuals"].iloc[0]
    lower, upper = variancePartition.varPartConfInf(*inputs)["g001"]["Residuals"]
    r_lower, r_upper = case["limits"]
    case.require(r_lower < 0.8 * lower, "R's interval reaches further down than Monte Carlo error allows")
    return {"estimate": estimate, "lower": lower, "upper": upper, "r_lower": r_lower, "r_upper": r_upper}


@difference(
    r="For a fit with contrasts and no random terms, vcov transposes some of the blocks that link two "
    "genes, so that its covariance matrix is not symmetric.",
    cytepool="cytepool gives the symmetric matrix.",
    to_match="Name one coefficient in `coef`.",
    size="For three genes, the entries of R's that are transposed differ by a median of {median:.2%}.",
)
def symmetric_covariance(case: Example) -> Sizes:
    data, theirs = EList(E=case.table("values"), weights=case.table("weights")), case["covariance"]
    fit = variancePartition.dream(data, "~ group + age", case.samples, [0, 1, -1])
    ours = variancePartition.vcov(fit, data)
    case.agree(ours, ours.T, "closed form")
    case.agree(variancePartition.vcov(fit, data, "groupb"), theirs[2::4, 2::4], "closed form")
    is_turned = ~np.isclose(theirs, theirs.T, rtol=1e-8, atol=0)
    return {"median": case.gaps(theirs[is_turned], theirs.T[is_turned])["median"]}


@difference(
    r='mvTest\'s method "sidak" rounds a p-value below 1e-16 to zero.',
    cytepool="cytepool keeps such a p-value's digits.",
    to_match="Treat a p-value below 1e-16 as zero.",
    size="R gives 0 for a p-value of {ours:.0e}.",
)
def small_sidak(case: Example) -> Sizes:
    ours = _multivariate(case, 3, method="sidak")["pvalue"]
    case.require(case["p"][0] == 0 < ours < 1e-16, "only R's p-value is zero")
    return {"ours": ours}
