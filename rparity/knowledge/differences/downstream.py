"""Differences in gene sets, markers, cell proportions and meta-analysis."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from rparity.knowledge.differences.declaration import LIKE_R, Sizes, difference
from rparity.knowledge.differences.examples import Example

from_limma = partial(difference, needs=("limma",))
from_dreamlet = partial(difference, needs=("dreamlet",))
from_crumblr = partial(difference, needs=("crumblr",))


def _sets(test: Any, result: Any, size: int, coef: str = "groupb", **options: Any) -> pd.DataFrame:
    """The tests of consecutive sets of `size` genes, in their order."""
    genes = result.part.data.features
    return test(
        result, dict(enumerate(np.reshape(genes, (-1, size)))), coef, min_size=1, **options
    ).sort_index()


@from_limma(
    r="camera and zenith assume that the genes of every set have a correlation of 0.01. If they are asked "
    "to estimate it, they inflate the whole variance of the genes' z-scores by it, including the part that "
    "real effects cause.",
    cytepool="cytepool estimates each set's correlation, and applies it to the noise alone. The option is "
    "`correlation`.",
    to_match=LIKE_R,
    size="Of 20 unchanged sets whose genes correlate by 0.5, R finds {r:.0f} at p < 0.05 and cytepool "
    "{ours:.0f}.",
)
def set_correlation(case: Example) -> Sizes:
    test = partial(_sets, cytepool.camera, case.dream("~ group"), 20)
    case.agree(test(like_r=True)["PValue"], case["p"], "closed form")
    return {"r": (case["p"] < 0.05).sum(), "ours": (test()["PValue"] < 0.05).sum()}


@difference(
    r="zenith estimates the correlation among a set's genes from residuals without the random effects. That "
    "leaves out the differences between donors, even when the test compares donors.",
    cytepool="For a comparison between donors, or between the levels of any random term, cytepool estimates "
    "the correlation from those levels.",
    to_match='`like_r=True, correlation="estimate"`.',
    size="Where donors' means correlate by 0.4 and nothing else does, R estimates {r:.2f} and cytepool "
    "{ours:.2f}.",
    needs=("zenith",),
)
def donor_correlation(case: Example) -> Sizes:
    test = partial(_sets, cytepool.zenith, case.dream("~ arm + (1|donor)"), 20, "arm", correlation="estimate")
    case.agree(test(like_r=True)["Correlation"][:1], case["correlation"])
    ours = test()["Correlation"].iloc[0]
    case.gaps([ours], case["correlation"])
    return {"r": case["correlation"][0], "ours": ours}


@from_limma(
    r="fry's results depend on the order of the samples, and so do camera's if it estimates the "
    "correlation. Both work on a rotation of the residuals that this order decides.",
    cytepool="cytepool uses the weighted residuals themselves, and a variance that no rotation changes.",
    to_match=LIKE_R,
    size="Reversing 8 samples changes fry's p-values by a median of {median:.0%}, and by up to "
    "{largest:.0%}.",
)
def set_sample_order(case: Example) -> Sizes:
    values = case.table("values")
    both = [case.dream("~ group + donor", each, weighted=True) for each in (values, values.iloc[:, ::-1])]
    for result, name in zip(both, ("forwards", "backwards"), strict=True):
        case.agree(_sets(cytepool.fry, result, 10, like_r=True)["PValue"], case[name], "closed form")
    first, second = (_sets(cytepool.fry, result, 10)["PValue"] for result in both)
    case.agree(first, second, "closed form")
    return case.gaps(case["forwards"], case["backwards"])


@from_limma(
    r="fry's mixed p-value tests for changes in either direction. It comes from a beta distribution with a "
    "hard upper end, at the set's largest eigenvalue. In real data, even random comparisons often come near "
    "that end, and so get tiny p-values.",
    cytepool="cytepool uses a distribution with the same mean and variance, but a longer tail.",
    to_match=LIKE_R,
    size="With 3 residual df, the smallest of ten such p-values is {r:.2g} in R and {ours:.2g} in cytepool.",
)
def mixed_set_test(case: Example) -> Sizes:
    test = partial(_sets, cytepool.fry, case.dream("~ group + donor"), 10)
    case.agree(test(like_r=True)["PValue.Mixed"], case["p"], "closed form")
    ours = test()["PValue.Mixed"]
    case.gaps(ours, case["p"])
    return {"r": case["p"].min(), "ours": ours.min()}


@from_limma(
    r="If a set has no more genes than residual df, fry's mixed test leaves the set's zero eigenvalues out "
    "of its null distribution, and is then hardly ever significant. An empty set gets a p-value of 0.",
    cytepool="cytepool counts those eigenvalues, and does not test an empty set.",
    to_match="There is no option for it, because R's test is wrong there.",
    size="Of 150 unchanged sets of 4 genes, R gives p < 0.1 to {r:.0f} and cytepool to {ours:.0f}.",
)
def small_set_mixed_test(case: Example) -> Sizes:
    table = _sets(cytepool.fry, case.dream("~ group + age"), 4, "age", like_r=True)
    case.agree(table["PValue"], case["p"], "closed form")
    case.gaps(table["PValue.Mixed"], case["mixed"])
    return {"r": (case["mixed"] < 0.1).sum(), "ours": (table["PValue.Mixed"] < 0.1).sum()}


@from_limma(
    r="In a gene set test by ranks, a set in the very middle of the ranking gets a two-sided p-value above "
    "1.",
    cytepool="cytepool gives it a p-value of 1.",
    to_match="`pmin(PValue, 1)` in R.",
    size="For the middle one of five genes, R gives {r:.2f}.",
)
def rank_p_value_cap(case: Example) -> Sizes:
    table = cytepool.camera(pd.Series(range(5)), {"middle": [2]}, ranks=True, min_size=1, like_r=True)
    case.require(table["PValue"].item() == 1 < case["p"][0], "only R's p-value exceeds 1")
    return {"r": case["p"][0]}


def _markers(case: Example, **options: Any) -> pd.DataFrame:
    cube = case.cube({"own": case.table("own"), "other": case.table("counts")})
    return cytepool.markers(cube, **options).query("cell_type == 'own'")


@from_dreamlet(
    r="dreamletCompareClusters filters the genes without regard to the two cell types compared, and so "
    "loses a gene that only one of them expresses.",
    cytepool="cytepool keeps a gene that either of them expresses.",
    to_match="There is no option for it, because those genes are the best markers.",
    size="R does not test a gene that only one cell type expresses. It leads cytepool's table, with a log2 "
    "fold change of {ours:.0f}.",
)
def marker_filter(case: Example) -> Sizes:
    table = _markers(case, like_r=True)
    case.require(table.index[0] == "g001" and "g001" not in case["genes"], "only R loses the marker")
    return {"ours": table["logFC"].iloc[0]}


@from_dreamlet(
    r="dreamletCompareClusters tests genes that a rare cell type's library is too small to show. The half "
    "count that voom adds then makes them look like markers of that type.",
    cytepool="cytepool tests a gene only if the smaller library would have `min_count` reads of it, at the "
    "higher of the gene's two rates. It normalises on those genes.",
    to_match=LIKE_R,
    size="Between two cell types that differ only in that one has 1,000 times the reads, R finds {r:.0f} "
    "markers and cytepool {ours:.0f}.",
)
def markers_of_small_libraries(case: Example) -> Sizes:
    case.agree(_markers(case, like_r=True, min_count=0).sort_index()["t"], case["t"], "closed form")
    return {"r": (case["adjusted"] < 0.05).sum(), "ours": (_markers(case)["adj.P.Val"] < 0.05).sum()}


@from_crumblr(
    r="crumblr accepts proportions in place of numbers of cells, although the half cell that it adds to "
    "each then swamps them. It also accepts samples without cells.",
    cytepool="cytepool refuses both, and negative numbers too.",
    to_match="Give numbers of cells.",
    size="Given as proportions, log-ratios shrink to {share:.0%} of their size.",
)
def cell_counts_only(case: Example) -> Sizes:
    counts = case.table("counts")
    case.agree(cytepool.crumblr(counts.T).log_cpm, case["of_counts"], "closed form")
    case.refuses(lambda: cytepool.crumblr((counts / counts.sum()).T))
    return {"share": float(case["of_shares"].std() / case["of_counts"].std())}


@from_crumblr(
    r="crumblr keeps a cell type that no sample has. That type's log-ratio then merely follows each "
    "sample's total number of cells.",
    cytepool="cytepool drops that type, and lists it in `dropped`.",
    to_match="Remove its column in R.",
    size="With one of four types empty, the others' log-ratios move by a median of {shift:.1f}.",
)
def cell_type_without_cells(case: Example) -> Sizes:
    case.agree(cytepool.crumblr(case.table("counts").T).log_cpm, case["without"], "closed form")
    return {"shift": float(np.median(np.abs(case["with"][1:] - case["without"])))}


def _pooled(estimates: Any, errors: Any, method: Any, df: float = np.inf, **options: Any) -> pd.DataFrame:
    tables = {
        study: pd.DataFrame({"logFC": b, "SE": se, "df": df}).rename(index="g{:03d}".format)
        for study, (b, se) in enumerate(zip(np.transpose(estimates), np.transpose(errors), strict=True))
    }
    return cytepool.meta_analysis(tables, method=method, **options).sort_index()


@from_dreamlet(
    r="dreamlet's meta-analysis treats each study's standard error as known exactly, and so takes its "
    "p-value from the normal distribution.",
    cytepool="cytepool takes the p-value of the same statistic from the t distribution, on the studies' "
    "mean df. The option is `use_df`.",
    to_match=LIKE_R,
    size="Three studies of 8 df each, with t = 2, give p = {r:.2g} in R and {ours:.2g} in cytepool.",
)
def pooled_df(case: Example) -> Sizes:
    pool = partial(_pooled, [[2.0, 2, 2]], [[1.0, 1, 1]], "fixed", df=8)
    case.agree(pool(like_r=True)["p.value"], case["p"], "closed form")
    case.gaps(pool()["p.value"], case["p"])
    return {"r": case["p"][0], "ours": pool()["p.value"].item()}


@from_dreamlet(
    r="A random-effects meta-analysis stops its search once the variance between studies moves by less than "
    "1e-5, which is too early if the standard errors are small.",
    cytepool="cytepool finds the variance at which the restricted likelihood is highest.",
    to_match="`control = list(threshold = 1e-14)` in R.",
    size="With standard errors near 0.02, R's pooled ones are up to {largest:.2%} off.",
)
def converged_heterogeneity(case: Example) -> Sizes:
    errors = _pooled(case["values"], case["errors"], "random")["std.error"]
    case.agree(errors, case["converged"], "closed form")
    return {"largest": case.gaps(errors, case["se"])["largest"]}


@from_dreamlet(
    r="dreamlet's meta-analysis works out a standard error as logFC / t. That fails for a study whose logFC "
    "is 0, which is then left out but still counted among the studies.",
    cytepool="cytepool reads the column `SE`, and counts the studies that it uses.",
    to_match="There is no option for it, because leaving that study out biases the estimate.",
    size="Estimates of 0, 1 and 2 pool to {r:.1f} in R and {ours:.1f} in cytepool.",
)
def pooled_zero_estimate(case: Example) -> Sizes:
    table = _pooled([[0.0, 1, 2]], [[1.0, 1, 1]], "fixed")
    case.agree(table["n.studies"], case["studies"])
    case.gaps(table["estimate"], case["estimate"])
    return {"r": case["estimate"][0], "ours": table["estimate"].item()}
