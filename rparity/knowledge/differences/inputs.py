"""Differences in how the same input is taken."""

import pandas as pd

from rparity.knowledge.differences.declaration import Sizes, difference
from rparity.knowledge.differences.examples import WITH_AGE, Example


@difference(
    r="R pairs the columns of the data with the rows of the sample table by position, and only warns if "
    "their names differ.",
    cytepool="cytepool matches samples by name.",
    to_match="Put the sample table in the order of the data before calling R.",
    size="With the sample table reversed, R's t has the wrong sign for {flipped:.0f} of {genes:.0f} genes.",
)
def samples_by_name(case: Example) -> Sizes:
    t = case.rows(case.dream(samples=case.samples[::-1]), moderated=False)["t"]
    case.agree(t, case["in_order"])
    case.gaps(t, case["reversed"])
    return {"flipped": (t * case["reversed"] < 0).sum(), "genes": len(t)}


@difference(
    r="dream chooses between Kenward and Roger's df and Satterthwaite's by the number of samples, but "
    "counts those that it then drops for a missing covariate. So does dreamlet, if only one sample is "
    "dropped.",
    cytepool="cytepool counts only the samples that it fits.",
    to_match='`ddf="satterthwaite"`, or drop those samples before calling R.',
    size="With 18 of 21 samples complete, the df differ by a median of {median:.0%}, and by up to "
    "{largest:.0%}.",
)
def fitted_sample_count(case: Example) -> Sizes:
    case.agree(case.rows(case.dream(WITH_AGE, ddf="satterthwaite"), moderated=False)["df"], case["df"])
    return case.gaps(case.rows(case.dream(WITH_AGE), moderated=False)["df"], case["df"])


@difference(
    r="dream removes from a mixed-model analysis any gene whose variance is below 1e-5.",
    cytepool="cytepool has no such threshold, so the units of the data do not matter.",
    to_match="Scale the data up before calling R.",
    size="With one gene divided by 1,000, R returns {r:.0f} of {ours:.0f} genes. cytepool's t is unchanged.",
)
def small_variance(case: Example) -> Sizes:
    t = case.rows(case.dream(), moderated=False)["t"]
    case.agree(t, case["unscaled"])
    case.require(len(case["genes"]) < len(t), "R loses the gene")
    return {"r": len(case["genes"]), "ours": len(t)}


@difference(
    r="R stops if a covariate of a mixed model has a standard deviation below 0.001 or above 1,000.",
    cytepool="cytepool rescales the covariate while it fits, and reports the result in the covariate's own "
    "units.",
    to_match="Use `scale()` on both sides.",
    size="With a covariate multiplied by 10,000, R gives no result. For all {ours:.0f} genes, cytepool "
    "gives the t that R finds in the original units.",
)
def covariate_scale(case: Example) -> Sizes:
    t = case.rows(case.dream(WITH_AGE), "age", moderated=False)["t"]
    case.agree(t, case["unscaled"])
    case.require("scales" in case["refusal"][0], "R stops")
    return {"ours": len(t)}


@difference(
    r="voomWithDreamWeights returns no genes, without a warning, if the counts have no row names.",
    cytepool="cytepool does not need the genes to have names.",
    to_match="Give the counts row names in R.",
    size="R returns {r:.0f} of {ours:.0f} genes.",
)
def unnamed_genes(case: Example) -> Sizes:
    ours = len(case.voom(data=case.table("counts").reset_index(drop=True)).weights)
    case.require(case["returned"][0] < ours, "R loses genes")
    return {"r": case["returned"][0], "ours": ours}


@difference(
    r="If two genes have the same name, voomWithDreamWeights gives the second the expression of the first.",
    cytepool="cytepool keeps each gene's own values.",
    to_match="Make the names distinct in R, with `make.unique`.",
    size="The second gene's log counts per million are off by up to {largest:.1f} in R.",
)
def duplicate_gene_names(case: Example) -> Sizes:
    ours = case.voom(data=case.table("counts").rename({"g002": "g001"})).log_cpm.to_numpy()
    case.agree(ours[[0, 0, *range(2, len(ours))]], case["log_cpm"], "closed form")
    case.gaps(ours, case["log_cpm"])
    return {"largest": abs(ours - case["log_cpm"]).max()}


@difference(
    r="dream accepts a weight of zero, and tests the gene although that weight makes its likelihood zero.",
    cytepool="cytepool refuses a weight of zero.",
    to_match="Mark the value as missing, on both sides.",
    size="R's log-likelihood is minus infinity for {genes:.0f} gene, the one with a zero weight.",
)
def zero_weight(case: Example) -> Sizes:
    case.refuses(lambda: case.dream(weighted=True))
    genes = (case["log_likelihood"] == -float("inf")).sum()
    case.require(genes, "R accepts the weight")
    return {"genes": genes}


@difference(
    r="With random terms, voomWithDreamWeights leaves out a gene that has a negative count. Version 1.41.4 "
    "of variancePartition stops instead.",
    cytepool="cytepool refuses negative counts, as limma's voom does.",
    to_match="Correct the counts.",
    size="With one count of -1, R returns {r:.0f} of {genes:.0f} genes.",
)
def negative_count(case: Example) -> Sizes:
    case.refuses(case.voom)
    case.require(case["returned"][0] < len(case["counts"]), "R loses the gene")
    return {"r": case["returned"][0], "genes": len(case["counts"])}


@difference(
    r="R tries to fit a factor that is both a fixed and a random term, or two random terms that group the "
    "samples alike. Genes then fail, or get results that depend on rounding errors.",
    cytepool="cytepool refuses the design, and names the term.",
    to_match="Remove one of the two terms.",
    size="With donor as both a fixed and a random term, every gene fails in R. With donor as two random "
    "terms, {lost:.0f} of 6 do.",
)
def redundant_terms(case: Example) -> Sizes:
    case.refuses(lambda: case.dream("~ group + donor + (1|donor)"))
    case.refuses(lambda: case.dream("~ group + (1|donor) + (1|person)"))
    lost = len(case["values"]) - case["twice"][0]
    case.require("All models failed" in case["refusal"][0] and lost, "genes fail in R")
    return {"lost": lost}


@difference(
    r="fitExtractVarPartModel stops if it is given a single gene, or a random term whose column holds "
    "numbers, although dream accepts both.",
    cytepool="cytepool accepts both.",
    to_match="In R, add a second gene, and make the grouping variable a factor.",
    size="R stops on both. cytepool gives the fraction of {fraction:.2f} that R finds once they are mended.",
)
def partition_inputs(case: Example) -> Sizes:
    numbered = case.samples.assign(donor=case.samples["donor"].factorize()[0])
    fraction = case.fractions("~ (1|donor)", case.table("values")[:1], samples=numbered)["donor"]
    case.agree(fraction, case["fraction"][:1])
    case.require(case["one_gene"][0] and case["numbered"][0], "R stops")
    return {"fraction": fraction.iloc[0]}


@difference(
    r="makeContrastsDream runs a contrast as R code, so slips go unnoticed. `b - 1` subtracts 1 from the "
    "weight of every coefficient, `b * a` gives weights that are all zero, and an unknown name is looked up "
    "among your variables.",
    cytepool="cytepool accepts only sums of coefficients, each multiplied or divided by numbers.",
    to_match="Write the weights that you mean.",
    size="R's `batchy - 1` has the weights ({x:.0f}, {y:.0f}, {z:.0f}), and `batchy * batchx` has none.",
)
def linear_contrasts(case: Example) -> Sizes:
    case.refuses(lambda: case.dream("~ 0 + batch", contrasts={"change": "batchy - 1"}))
    case.refuses(lambda: case.dream("~ 0 + batch", contrasts={"change": "batchy * batchx"}))
    case.require(not case["contrasts"][:, 1].any(), "R makes the product zero")
    return dict(zip("xyz", case["contrasts"][:, 0], strict=True))


@difference(
    r="Without random terms, dream matches the rows of a contrast matrix to the coefficients by position, "
    "and only warns if their names are in another order.",
    cytepool="cytepool matches a labelled contrast to the coefficients by name.",
    to_match="Put the rows in the order of the coefficients before calling R.",
    size="With the rows reversed, R's logFC has the wrong sign for {flipped:.0f} of {genes:.0f} genes.",
)
def contrast_rows_by_name(case: Example) -> Sizes:
    contrast = pd.DataFrame({"change": {"batchz": 1.0, "batchy": 0.0, "batchx": -1.0}})
    estimate = case.rows(case.dream("~ 0 + batch", contrasts=contrast), "change")["logFC"]
    case.agree(estimate, case["in_order"], "closed form")
    case.gaps(estimate, case["reordered"])
    return {"flipped": (estimate * case["reordered"] < 0).sum(), "genes": len(estimate)}


@difference(
    r="Without random terms, fitExtractVarPartModel leaves out a gene that has a missing value. Version "
    "1.41.4 of variancePartition keeps it.",
    cytepool="cytepool fits the gene to the values that it has, as both programs do with random terms.",
    to_match="Drop that sample in R, for that gene.",
    size="With one value missing, R returns {r:.0f} of {ours:.0f} genes.",
)
def partition_missing_values(case: Example) -> Sizes:
    fractions = case.fractions("~ group + age")
    case.agree(fractions.iloc[0], case["observed"], "closed form")
    case.require(case["returned"][0] < len(fractions), "R loses the gene")
    return {"r": case["returned"][0], "ours": len(fractions)}


@difference(
    r="R accepts values on any scale, such as intensities in lmFit that were not logged, or TPM in voom.",
    cytepool="cytepool refuses them, and says what to do.",
    to_match="`check_scale=False`.",
    size="On unlogged values, R's t differs from that of their logarithms by a median of {median:.0%}.",
)
def wrong_scale(case: Example) -> Sizes:
    case.refuses(lambda: case.dream("~ group", check_scale=True))
    case.agree(case.rows(case.dream("~ group"))["t"], case["t"], "closed form")
    return {"median": case.gaps(case["t_logged"], case["t"])["median"]}


@difference(
    r="Under `~ 0 + group`, each coefficient is a group's mean. R will test one, although that only asks "
    "whether the group's log expression is zero.",
    cytepool="cytepool refuses the test, and names the contrast that compares the groups.",
    to_match="`check_scale=False`.",
    size="R calls {called:.0f} of {genes:.0f} genes significant.",
)
def mean_against_zero(case: Example) -> Sizes:
    case.refuses(lambda: case.rows(case.dream("~ 0 + group", check_scale=True)))
    case.agree(case.rows(case.dream("~ 0 + group"))["adj.P.Val"], case["adjusted"], "closed form")
    return {"called": (case["adjusted"] < 0.05).sum(), "genes": len(case["adjusted"])}
