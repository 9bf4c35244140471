"""Differences in the fits and their degrees of freedom."""

from cytepool.compat import variancePartition
from cytepool.stats import Design, fit_mixed_model, fixed_effect_tests
from rparity.knowledge.differences.declaration import Sizes, difference
from rparity.knowledge.differences.examples import PAIRED, WITH_AGE, Example


@difference(
    r="lme4's search for the best variances can stop at a worse optimum, or leave a variance that should be "
    "zero slightly above it.",
    cytepool="cytepool finds the best optimum. All genes share the trend and the prior, so one gene that R "
    "fits worse also moves the results of the others a little.",
    to_match="R's number is not worth reproducing. From other starting values, lme4 reaches cytepool's.",
    size="For one gene in a crossed design of 12 samples, R's log-likelihood is {short:.2f} lower, and its "
    "t is {r:.2f} against {ours:.2f}.",
)
def true_optimum(case: Example) -> Sizes:
    result = case.dream(f"{WITH_AGE} + (1|batch)", weighted=True, ddf="satterthwaite")
    short = result.part.fit.log_likelihood - case["log_likelihood"]
    t, gene = case.rows(result, moderated=False)["t"].to_numpy(), short.argmax()
    case.require(short[gene] > 0.01, "R's optimum is worse")
    case.agree(t[short < 1e-6], case["t"][short < 1e-6])
    return {"short": short[gene], "r": case["t"][gene], "ours": t[gene]}


@difference(
    r="dream removes a gene if its fit gives any warning, most often because lme4's search stopped at a "
    "saddle point. The prior and the adjusted p-values are then those of the remaining genes.",
    cytepool="cytepool reaches the optimum, and keeps the gene.",
    to_match="Give cytepool only the genes that R kept.",
    size="With a random slope, R returns {r:.0f} of {ours:.0f} genes.",
)
def warning_drops_gene(case: Example) -> Sizes:
    ours = case.rows(case.dream("~ group + age + (age|donor)", weighted=True))["t"].count()
    case.require(len(case["genes"]) < ours, "R loses genes")
    return {"r": len(case["genes"]), "ours": ours}


@difference(
    r="If the model reproduces a gene's values exactly, R either drops the gene or tests it with a residual "
    "standard deviation near zero. That value then enters voom's trend and the prior.",
    cytepool="cytepool keeps the gene's row as NaN, with the reason in the column `status`, and leaves it "
    "out of the trend and the prior.",
    to_match="Remove such genes before calling R.",
    size="Of 6 such genes among 18, R tests {tested:.0f}, and the others' t change by a median of "
    "{median:.0%}.",
)
def exact_fit(case: Example) -> Sizes:
    t, tested = case.rows(case.dream())["t"], (abs(case["t"][:6]) > 0).sum()
    case.require(t[:6].isna().all() and tested, "only R tests such genes")
    case.agree(t[6:], case["t_without"])
    return {"tested": tested, "median": case.gaps(t[6:], case["t"][6:])["median"]}


@difference(
    r="dream falls back from Kenward and Roger's method to Satterthwaite's if the coefficients' covariance "
    "matrix is nearly singular, which it takes to mean a condition number above 1e6. It estimates that "
    "number with `kappa`, which is usually close but can be off by a factor of two.",
    cytepool="cytepool uses the exact condition number.",
    to_match="Use `scale()` on the covariates, which keeps both far from the bound.",
    size="Where the estimate is {estimated:.3g} and the exact number {exact:.3g}, R's df are {r:.2f} and "
    "cytepool's {ours:.2f}.",
)
def exact_condition_number(case: Example) -> Sizes:
    row = case.rows(case.dream(WITH_AGE), moderated=False).iloc[0]
    case.require(case["kenward_roger"][0] and row["df_method"] == "satterthwaite", "the methods differ")
    scaled = case.rows(case.dream("~ group + scale(age) + (1|donor)"), moderated=False)
    case.agree(scaled["df"], case["df"])
    return {
        "estimated": case["estimated"][0],
        "exact": case["exact"][0],
        "r": case["df"][0],
        "ours": row["df"],
    }


@difference(
    r="dream also falls back to Satterthwaite's method if the adjusted covariance matrix has an eigenvalue "
    "of 1e-8 or less. So the units of the data can decide the method.",
    cytepool="cytepool asks only that the eigenvalues are positive.",
    to_match="Scale the data up before calling R.",
    size="With the data divided by 80, R's df change by up to {largest:.0%}. cytepool's do not change.",
)
def eigenvalue_bound(case: Example) -> Sizes:
    df = case.rows(case.dream(WITH_AGE, case.table("values") / 80), "age", moderated=False)["df"]
    case.agree(df, case["df"])
    return {"largest": case.gaps(df, case["df_shrunk"])["largest"]}


@difference(
    r="Kenward and Roger's method needs a REML fit. With `REML = FALSE` and fewer than 20 samples dream "
    "still tries it, and fails for every gene with a message that does not say why.",
    cytepool='Under `ddf="adaptive"`, cytepool gives a maximum likelihood fit Satterthwaite\'s df. If you '
    "ask for Kenward and Roger's by name, it refuses.",
    to_match='`ddf = "Satterthwaite"` in R.',
    size="R gives no result. cytepool gives the df of R's Satterthwaite run for all {genes:.0f} genes.",
)
def kenward_roger_needs_reml(case: Example) -> Sizes:
    design = Design.from_formula(PAIRED, case.samples)
    fit = fit_mixed_model(case["values"].T, design, method="ml")
    case.agree(fixed_effect_tests(fit, "groupb").df[:, 0], case["df"])
    case.refuses(lambda: fixed_effect_tests(fit, "groupb", "kenward-roger"))
    case.require(case["refusal"][0], "R stops")
    return {"genes": len(case["df"])}


@difference(
    r="In a variance partition, R takes the variance of a random slope as it is. The slope's fraction then "
    "depends on the units of the covariate, such as years or months.",
    cytepool="cytepool uses the variance that the term adds to the samples, averaged over them, which does "
    "not depend on the units.",
    to_match="R's fraction has no meaning that is worth reproducing. The fit's `random_covariances` hold "
    "the variances themselves.",
    size="Changing years to months takes one gene's slope fraction in R from {before:.2f} to {after:.3f}. "
    "cytepool's fractions do not change.",
)
def slope_variance_fraction(case: Example) -> Sizes:
    months = case.samples.assign(age=case.samples["age"] * 12)
    case.agree(case.fractions("~ (age|donor)"), case.fractions("~ (age|donor)", samples=months))
    case.gaps(case["share"], case["share_rescaled"])
    return {"before": case["share"][0], "after": case["share_rescaled"][0]}


@difference(
    r="If the data cannot tell two variances apart, many pairs of values fit equally well, and lme4 stops "
    "at an arbitrary one. lmerTest then warns, so dream usually drops the gene.",
    cytepool="cytepool stops at another pair, which fits just as well.",
    to_match="Neither number is an estimate. Use a model that the samples can support.",
    size="With 4 samples and 3 coefficients the likelihoods are equal, and the intercept's standard error "
    "differs by a median of {median:.0%}.",
)
def unidentified_variances(case: Example) -> Sizes:
    result = case.dream(WITH_AGE, ddf="satterthwaite")
    case.agree(result.part.fit.log_likelihood, case["log_likelihood"], "closed form")
    errors = case.rows(result, "(Intercept)", moderated=False)["SE"]
    return {"median": case.gaps(errors, case["standard_error"])["median"]}


@difference(
    r="If a gene has no values in the reference group, lmFit drops the last column of the design. The other "
    "coefficients keep their names, but now compare other groups.",
    cytepool="cytepool gives NaN for what the observed values cannot estimate, and tests the contrasts that "
    "they can.",
    to_match="Ask for the contrast of the groups that were observed.",
    size="R reports {r:.2f} as one gene's `batchy`, which is its `batchy - batchz`.",
)
def estimable_contrasts(case: Example) -> Sizes:
    result = case.dream("~ batch", like_r=False)
    case.require(case.rows(result, "batchy")["logFC"].isna().iloc[0], "cytepool gives NaN")
    case.agree(case.rows(result, "batchy - batchz")["logFC"][:1], case["estimate"][:1], "closed form")
    return {"r": case["estimate"][0]}


@difference(
    r="A gene with as many coefficients as values has no residual df, and so no variance of its own. limma "
    "still tests it, with the prior's variance.",
    cytepool="cytepool keeps the gene's row as NaN, with the reason in the column `status`.",
    to_match="Remove such genes before calling R.",
    size="R gives p = {p:.2g} to a gene with one value in each group.",
)
def no_residual_df(case: Example) -> Sizes:
    p = case.rows(case.dream("~ group"))["P.Value"]
    case.require(p.isna().iloc[0] and case["p"][0] > 0, "only R tests the gene")
    case.agree(p[1:], case["p"][1:], "closed form")
    return {"p": case["p"][0]}


@difference(
    r="For Satterthwaite's df, lmerTest approximates derivatives numerically. That loses accuracy in some "
    "fits, such as those with a tiny residual variance.",
    cytepool="cytepool calculates the derivatives exactly.",
    to_match="R's error is rounding, and cannot be reproduced.",
    size="In a paired design whose df are exactly 11, with a tiny residual variance, R's are off by up "
    "to {largest:.1g}.",
)
def exact_derivatives(case: Example) -> Sizes:
    case.agree(case.rows(case.dream(), moderated=False)["df"], 11, "mixed fit")
    largest = abs(case["df"] - 11).max()
    case.require(largest > 1e-4, "R's df are off")
    return {"largest": largest}


@difference(
    r="A sample's leverage is its share in its own fitted value. Without random terms, dream works it out "
    "as if a gene had no missing values, and gives a gene that has some no likelihood. Pearson residuals "
    "and diffVar use those leverages. With random terms, such a gene has no sum of its leverages (edf), and "
    "the fit's design and cov.coefficients leave out the samples that the first gene lacks.",
    cytepool="cytepool computes the leverages, their sum and the likelihood from the values that were "
    "observed, and keeps every sample in the design.",
    to_match="Do not match it. Genes without missing values agree.",
    size="In a group with three of its four values, R's leverage is {r:.2f} and cytepool's {ours:.2f}.",
)
def leverage_missing_values(case: Example) -> Sizes:
    fit = variancePartition.dream(case.table("values"), "~ group", case.samples)
    case.require(not case["has_likelihood"][0] and fit.logLik.notna().all(), "only R lacks the likelihood")
    case.gaps(fit.hatvalues.iloc[0, 3], case["leverage"])
    return {"r": case["leverage"][0], "ours": fit.hatvalues.iloc[0, 3]}
