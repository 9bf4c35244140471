"""Why two fits of one gene may differ: the evidence, and the checks of a mixed model's optimum."""

from functools import lru_cache

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.comparison.checks import Explanation, Finding
from rparity.comparison.dense import DenseModel, z_matrix
from rparity.comparison.ledger import Ledger, agrees
from rparity.tolerances import TOLERANCES

_ROUNDING = 1e-13
"""The relative precision of a criterion."""

_ERROR_PER_ROOT_GAP = 1e3
"""A criterion is quadratic at its minimum, so a gap of d leaves the parameters about sqrt(d) standard
errors away. At this multiple, the criterion's tolerance reaches an error of 100%."""

_EXACT = 1e-6
"""Residuals this small, relative to the spread of the values, are rounding."""

_DIFFERENCING_ERROR = 1e-8
"""The relative error of lmerTest's numerical derivatives, before the df magnify it."""

_RESOLUTION = 1e-6
"""How closely a search that uses no derivatives can place a minimum: the root of a criterion's rounding."""

_SMALL_SIGMA = 0.05
"""A fit is taken to be on its way to sigma = 0 only below this share of the gene's standard deviation."""


def sigma(fit: stats.MixedModelEstimates) -> Floats:
    """The residual standard deviation at the mean weight, which is what lme4 is made to report."""
    return np.sqrt(fit.residual_variance / fit.mean_weights)


def _mean_one_weights(fit: stats.MixedModelEstimates) -> Floats:
    return np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape) / fit.mean_weights


def _roots(fit: stats.MixedModelEstimates, gene: int) -> list[Floats]:
    """A square root of each random term's covariance matrix."""
    spectra = (np.linalg.eigh(each[gene]) for each in fit.random_covariances)
    return [vectors * np.sqrt(values.clip(0)) for values, vectors in spectra]


@lru_cache(maxsize=1)
def is_sound(fit: stats.MixedModelEstimates) -> Flags:
    """Which genes' criterion, sigma and fitted values are those that their variance components imply."""
    sound = np.zeros(len(fit.has_fit), dtype=bool)
    for gene in np.flatnonzero(fit.has_fit):
        model = DenseModel.of(fit, int(gene))
        criterion, scale, residuals = model.profile(fit.residual_variance[gene], _roots(fit, int(gene)))
        ours = np.append(fit.residuals[model.seen, gene] / sigma(fit)[gene], 1)
        sound[gene] = agrees("mixed fit", ours, np.append(residuals / sigma(fit)[gene], scale), 1).all()
        sound[gene] &= abs(criterion + 2 * fit.log_likelihood[gene]) <= TOLERANCES["criterion"].limit
    return sound


def true_optimum(fit: stats.MixedModelEstimates, criterion: Floats, whose: str) -> Finding:
    """R's criterion is higher than ours, and ours is genuine."""
    ours = -2 * fit.log_likelihood
    gap = criterion - ours
    holds = (gap > _ROUNDING * (np.abs(ours) + fit.n_observed)) & is_sound(fit)
    reach = np.where(gap > TOLERANCES["criterion"].limit, np.inf, _ERROR_PER_ROOT_GAP * np.sqrt(np.abs(gap)))

    def evidence(gene: int) -> str:
        return f"{whose} {fit.method.upper()} criterion is {gap[gene]:.2g} above ours, {ours[gene]:.6f}"

    return Finding(Explanation.TRUE_OPTIMUM, holds, evidence, reach)


def unidentified(fit: stats.MixedModelEstimates, criterion: Floats) -> Finding:
    """Both criteria are the same, and different variance parameters give the data the same distribution."""
    level = (np.abs(criterion + 2 * fit.log_likelihood) <= TOLERANCES["criterion"].limit) & is_sound(fit)
    spare = np.zeros(len(level), dtype=int)
    spare[level] = [DenseModel.of(fit, int(gene)).spare_parameters() for gene in np.flatnonzero(level)]

    def evidence(gene: int) -> str:
        return f"the criteria are equal, and the design leaves {spare[gene]} variance parameters undetermined"

    return Finding(Explanation.UNIDENTIFIED_VARIANCES, spare > 0, evidence)


def flat_in_sigma(fit: stats.MixedModelEstimates, criterion: Floats, r_sigma: Floats) -> Finding:
    """The criteria are equal to rounding, and too flat for R's search to place sigma any better.

    Rounding grows with the ratio of a random effect's variance to the residual's, once that passes about 100.
    """
    largest_ratio = fit.variance_components.max(axis=1) / sigma(fit) ** 2
    rounding = _ROUNDING * (np.abs(criterion) + fit.n_observed * (1 + largest_ratio / 100))
    level = (np.abs(criterion + 2 * fit.log_likelihood) <= rounding) & is_sound(fit)
    curvature, step = np.full(len(level), np.inf), 0.01
    suspect = (largest_ratio > 100) | ~agrees("mixed fit", sigma(fit), r_sigma)
    for gene in np.flatnonzero(level & suspect).tolist():
        variances = fit.residual_variance[gene] * np.exp([-step, 0, step])
        values = [DenseModel.of(fit, gene).profile(each, _roots(fit, gene))[0] for each in variances]
        curvature[gene] = max(np.diff(values, 2)[0], rounding[gene]) / step**2

    def evidence(gene: int) -> str:
        return f"the criteria are equal, and their curvature in log sigma^2 is only {curvature[gene]:.2g}"

    return Finding(
        Explanation.UNIDENTIFIED_VARIANCES,
        np.isfinite(curvature),
        evidence,
        np.sqrt(2 * rounding / curvature),
    )


def fragile_adjustment(tests: stats.FixedEffectTests, criterion: Floats, among: Flags) -> Finding:
    """Kenward and Roger's df move this far when the weights move by no more than a search can resolve."""
    fit, reach = tests.fit, np.zeros(len(among))
    level = np.abs(criterion + 2 * fit.log_likelihood) <= TOLERANCES["criterion"].limit
    among = among & level & is_sound(fit) & (tests.ddf == "kenward-roger")
    if among.any():
        nudges = 1 + _RESOLUTION * np.random.RandomState(0).normal(size=(4, fit.design.n_samples, 1))
        for weights in nudges * _mean_one_weights(fit)[:, among]:
            refit = stats.fit_mixed_model(fit.values[:, among], fit.design, weights)
            df = stats.fixed_effect_tests(refit, tests.contrasts, "kenward-roger").df
            reach[among] = np.fmax(reach[among], np.abs(df / tests.df[among] - 1).max(axis=1))

    def evidence(gene: int) -> str:
        return f"a change of {_RESOLUTION:g} in the weights moves Kenward-Roger's df by {reach[gene]:.2g}"

    return Finding(Explanation.UNIDENTIFIED_VARIANCES, among, evidence, reach)


def exact_derivatives(tests: stats.FixedEffectTests, criterion: Floats, among: Flags) -> Finding:
    """At R's optimum our df are those of exact derivatives, where numerical ones are ill-conditioned."""
    fit, magnification = tests.fit, np.zeros(len(among))
    level = np.abs(criterion + 2 * fit.log_likelihood) <= TOLERANCES["criterion"].limit
    for gene in np.flatnonzero(among & level & is_sound(fit) & (tests.ddf == "satterthwaite")):
        components = fit.residual_variance[gene], [each[gene] for each in fit.random_covariances]
        df, found = DenseModel.of(fit, int(gene)).satterthwaite_df(*components, tests.contrasts)
        magnification[gene] = found if agrees("mixed fit", tests.df[gene], df).all() else 0

    def evidence(gene: int) -> str:
        return f"exact derivatives give our df, and they magnify errors {magnification[gene]:.2g} times"

    return Finding(
        Explanation.EXACT_DERIVATIVES, magnification > 0, evidence, _DIFFERENCING_ERROR * magnification
    )


def _reproduced(values: Floats, design: Design, among: Flags) -> tuple[Flags, Flags]:
    """Which genes least squares on all the effects reproduces, and which have as many effects as values."""
    effects = np.hstack([design.matrix, *map(z_matrix, design.random_terms)])
    reproduced, saturated = np.zeros((2, len(among)), dtype=bool)
    for gene in np.flatnonzero(among & ~np.isnan(values).all(axis=0)):
        seen = ~np.isnan(values[:, gene])
        y = values[seen, gene]
        solution, _, rank, _ = np.linalg.lstsq(effects[seen], y, rcond=None)
        residual = np.abs(y - effects[seen] @ solution).max()
        reproduced[gene] = residual <= _EXACT * np.ptp(y) + 1e-12 * np.abs(y).max()
        saturated[gene] = rank == len(y)
    return reproduced, saturated


def exact_fit(values: Floats, design: Design, has_fit: Flags) -> Finding:
    """We give no linear fit, and least squares leaves no residuals."""
    holds, _ = _reproduced(values, design, ~has_fit)
    return Finding(Explanation.EXACT_FIT, holds, lambda _: "the design reproduces it, leaving no residuals")


def no_minimum(fit: stats.MixedModelEstimates, criterion: Floats, r_sigma: Floats) -> Finding:
    """The effects reproduce the gene. We give no fit, or else a local minimum where R runs on to sigma = 0.

    Where there are as many effects as values, they reproduce any gene. Then R's sigma must have collapsed,
    or a search of our own must show that the criterion falls as low as R's when sigma vanishes.
    """
    slack = TOLERANCES["criterion"].limit
    relative = r_sigma / np.ma.masked_invalid(fit.values).std(axis=0).filled(np.nan).clip(1e-300)
    passed_us = (criterion < -2 * fit.log_likelihood - slack) & (relative < _SMALL_SIGMA) & is_sound(fit)
    holds, saturated = _reproduced(fit.values, fit.design, ~fit.has_fit | passed_us)
    for gene in np.flatnonzero(holds & saturated & (relative > np.sqrt(_EXACT))):
        target = criterion[gene] + slack
        holds[gene] = DenseModel.of(fit, int(gene)).criterion_without_noise(target) <= target

    def evidence(gene: int) -> str:
        return f"its criterion falls as sigma goes to 0, and R stops at a sigma of {r_sigma[gene]:.2g}"

    return Finding(Explanation.EXACT_FIT, holds, evidence)


def lost_by_r(values: Floats, errors: np.ndarray, sound: Flags) -> list[Finding]:
    """R gave a reason for dropping a gene that we fit soundly. Losing every gene is never explained."""
    variance = np.ma.masked_invalid(values).var(axis=0, ddof=1).filled(np.nan)
    lost = (errors != "") & sound & (errors == "").any()
    stated = np.array([isinstance(error, str) for error in errors])
    return [
        Finding(
            Explanation.SMALL_VARIANCE,
            lost & (variance < 1e-5),
            lambda gene: f"its variance is {variance[gene]:.2g}, and R removes genes below 1e-5",
        ),
        Finding(Explanation.WARNING_DROPS_GENE, lost & stated, lambda gene: f"R dropped it: {errors[gene]}"),
    ]


def check_optimum(
    ledger: Ledger, fit: stats.MixedModelEstimates, source: str, whose: str, among: Flags | None = None
) -> tuple[Flags, list[Finding]]:
    """Check which genes one of R's fitters has a fit for, and that our criterion is no higher than its.

    Returns the genes that both sides fit, and the findings that the two optima are not the same.
    """
    errors = ledger[f"{source}/error"]
    among = np.ones(len(errors), dtype=bool) if among is None else among
    missing = np.full(len(errors), np.nan)
    criterion, r_sigma = (
        ledger.recording.outputs.get(f"{source}/{name}", missing) for name in ("criterion", "sigma")
    )
    exact = no_minimum(fit, criterion, r_sigma)
    findings = [
        exact,
        *lost_by_r(fit.values, errors, is_sound(fit)),
    ]
    method = fit.method.upper()
    ledger.compare(
        f"has {whose} {method} fit", "identical", fit.has_fit, errors == "", where=among, findings=findings
    )
    both = fit.has_fit & (errors == "") & among
    ledger.compare(
        f"{whose} {method} criterion",
        "criterion",
        -2 * fit.log_likelihood,
        criterion,
        where=both,
        findings=[exact],
    )
    return both, [
        exact,
        unidentified(fit, criterion),
        true_optimum(fit, criterion, whose),
        flat_in_sigma(fit, criterion, r_sigma),
    ]


def check_tight_fit(
    ledger: Ledger, fit: stats.MixedModelEstimates, source: str, among: Flags | None = None
) -> tuple[Flags, list[Finding]]:
    """`check_optimum` against lme4 with the tightened optimiser, and then sigma and the fitted values."""
    both, apart = check_optimum(ledger, fit, source, "lme4's", among)
    if both.any():
        r_sigma, method = ledger[f"{source}/sigma"], fit.method.upper()
        ledger.compare(f"{method} sigma", "mixed fit", sigma(fit), r_sigma, where=both, findings=apart)
        fitted = fit.fitted_values.T, ledger[f"{source}/fitted"]
        ledger.compare(
            f"{method} fitted values",
            "mixed fit",
            *fitted,
            scale=r_sigma[:, None] / np.sqrt(_mean_one_weights(fit)).T,
            where=both,
            findings=apart,
        )
    return both, apart
