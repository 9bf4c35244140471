"""Differences in the precision weights."""

import numpy as np
import pandas as pd

from cytepool.compat import edgeR, limma
from cytepool.files import Expression
from rparity.knowledge.differences.declaration import Sizes, difference
from rparity.knowledge.differences.examples import WITH_AGE, Example


def _with_library_sizes(case: Example, sizes: object) -> object:
    counts = case.table("counts")
    genes = pd.DataFrame({"symbol": counts.index}, index=counts.index)
    return Expression(counts, genes, library_sizes=pd.Series(sizes, index=counts.columns, dtype=float))


@difference(
    r="Prior weights are those that you give, such as numbers of cells. By default voomWithDreamWeights, "
    "and so dreamlet, uses them to fit its trend but leaves them out of the weights that it returns. The "
    "tests then ignore them.",
    cytepool="cytepool multiplies voom's weights by them, since you asked for them.",
    to_match="`rescaleWeightsAfter = TRUE` in R.",
    size="With uneven sample weights, the weights differ by a median of {median:.0%}, and by up to "
    "{largest:.0%}.",
)
def prior_weights_kept(case: Example) -> Sizes:
    ours = case.voom(weights=case["weights"][0]).weights
    case.agree(ours, case["rescaled"], "mixed weights")
    return case.gaps(ours, case["r_weights"])


@difference(
    r="To save time, voomWithDreamWeights and the variance partition first fit a made-up gene, and start "
    "every real gene from that fit. If one of its variances is tiny, that variance stays near zero in every "
    "gene, with no warning. Whether this happens depends on the order of the samples.",
    cytepool="cytepool fits each gene by itself, so the order of the samples does not matter.",
    to_match="`useInitialFit = FALSE` in R. rparity always passes it.",
    size="With the samples in such an order, {genes:.0f} of 20 genes have a variance fraction off by more "
    "than 0.01, and one by {largest:.2f}.",
)
def warm_start(case: Example) -> Sizes:
    ours = case.fractions("~ (1|batch) + (1|donor) + (1|group)").to_numpy()
    case.agree(ours, case["cold"])
    gap = abs(ours - case["fractions"]).max(axis=1)
    case.require(gap.max() > 0.01, "R's default is off")
    return {"genes": (gap > 0.01).sum(), "largest": gap.max()}


@difference(
    r="voomWithDreamWeights means to leave genes without counts out of its trend. Once it has dropped a "
    "gene whose fit failed, it leaves out the wrong ones, or stops with an error inside `lowess`.",
    cytepool="cytepool leaves out of the trend exactly the genes that have no counts or no fit.",
    to_match="Remove all-zero genes before calling R.",
    size="R's trend holds {zero:.0f} all-zero genes and lacks a sound one. The weights differ by a median "
    "of {median:.0%}.",
)
def all_zero_mask(case: Example) -> Sizes:
    totals = case.table("counts").sum(axis=1)
    counted = totals[case["genes"]] > 0
    case.require(set(counted.index[counted]) - set(case["in_trend"]), "R leaves out a sound gene")
    ours = case.voom(data=_with_library_sizes(case, case["sizes"])).weights.loc[case["genes"]]
    gaps = case.gaps(ours[counted], case["r_weights"][counted])
    return {"zero": (totals[case["in_trend"]] == 0).sum(), "median": gaps["median"]}


@difference(
    r="When voomWithDreamWeights drops a gene, it keeps that gene's row of the annotation. topTable then "
    "shows each later gene's results under another gene's symbol.",
    cytepool="cytepool keeps every gene's row, with its own annotation.",
    to_match="In R, trust the row names, and join the annotation afterwards.",
    size="With the second of 8 genes dropped, {wrong:.0f} of R's {rows:.0f} rows have the wrong symbol.",
)
def annotation_shift(case: Example) -> Sizes:
    table = case.rows(case.dream(data=case.voom(data=_with_library_sizes(case, 1e6))))
    case.require((table["symbol"] == table.index).all(), "cytepool keeps the annotation in step")
    wrong = (case["genes"] != case["symbols"]).sum()
    case.require(wrong, "R's symbols are shifted")
    return {"wrong": wrong, "rows": len(case["genes"])}


@difference(
    r="When voomWithDreamWeights drops a sample for a missing covariate, it keeps that sample's entry in "
    "`lib.size`. The later samples are then divided by another sample's library size.",
    cytepool="cytepool drops the library size and the weights with the sample.",
    to_match="Drop such samples before calling R.",
    size="With the first sample dropped, R's log counts per million are off by up to {largest:.1f}.",
)
def library_sizes_in_step(case: Example) -> Sizes:
    data = _with_library_sizes(case, case["counts"].sum(axis=0))
    ours = case.voom(WITH_AGE, data).log_cpm.to_numpy()
    case.agree(ours, case.voom().log_cpm.iloc[:, 1:], "closed form")
    case.gaps(ours, case["log_cpm"])
    return {"largest": abs(ours - case["log_cpm"]).max()}


@difference(
    r="With `ties = FALSE`, normalizeQuantiles ranks the equal values of a sample in an unpredictable order.",
    cytepool="cytepool ranks them in the order of the genes.",
    to_match="Leave `ties` at its default on both sides.",
    size="With values rounded to whole numbers, {moved:.0%} get a quantile that R gave to another of the "
    "equal values.",
    needs=(),
)
def quantile_tie_order(case: Example) -> Sizes:
    case.agree(limma.normalizeQuantiles(case.table("values")), case["tied"], "closed form")
    ours = limma.normalizeQuantiles(case.table("values"), ties=False).to_numpy()
    case.agree(np.sort(ours, axis=0), np.sort(case["untied"], axis=0), "closed form")
    case.gaps(ours, case["untied"])
    return {"moved": 1 - np.isclose(ours, case["untied"]).mean()}


@difference(
    r="With a matrix of offsets, or a prior count for each gene, edgeR 4.4's aveLogCPM gives the first "
    "gene a value that is not its average.",
    cytepool="cytepool treats the first gene like the others, as edgeR 3.40 does.",
    to_match="In R, repeat the first row, and drop the first result.",
    size="R's value for the first gene is not its average, {ours:.1f}. The other {others:.0f} genes agree.",
    needs=("edgeR",),
)
def first_gene_average(case: Example) -> Sizes:
    ours = edgeR.aveLogCPM(case.table("counts"), offset=np.log(1e4 * case.table("weights"))).to_numpy()
    case.agree(ours, case["repeated"], "closed form")
    case.agree(ours[1:], case["first"][1:], "closed form")
    case.require(not np.isclose(ours[0], case["first"][0]), "R's first gene is wrong")
    return {"ours": ours[0], "others": len(ours) - 1}
