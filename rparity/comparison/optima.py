"""Evidence about single genes' fits, from textbook formulas that share nothing with cytepool's solver."""

from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.comparison.checks import Explanation, Finding
from rparity.comparison.ledger import Ledger, agrees
from rparity.comparison.preparation import z_matrix
from rparity.tolerances import TOLERANCES

_ROUNDING = 1e-13
"""The relative precision of a criterion."""

_ERROR_PER_ROOT_GAP = 1e3
"""A criterion is quadratic at its minimum, so a gap of d leaves the parameters about sqrt(d) standard
errors away. At this multiple, the criterion's tolerance reaches an error of 100%."""

_EXACT = 1e-6
"""Residuals this small, relative to the spread of the values, are rounding."""


def sigma(fit: stats.MixedModelEstimates) -> Floats:
    """The residual standard deviation at the mean weight, which is what lme4 is made to report."""
    return np.sqrt(fit.residual_variance / fit.mean_weights)


def _observed(fit: stats.MixedModelEstimates, gene: int) -> tuple[Flags, Floats]:
    """Which samples have a value for the gene, and their weights."""
    seen = ~np.isnan(fit.values[:, gene])
    return seen, np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape)[seen, gene]


def _dense_fit(fit: stats.MixedModelEstimates, gene: int) -> tuple[float, float, Floats]:
    """The criterion, sigma and fitted values that the fit's variance components imply, through V itself."""
    seen, weights = _observed(fit, gene)
    y, x = fit.values[seen, gene], fit.design.matrix[seen]
    noise = fit.residual_variance[gene] / weights
    factors = [np.diag(np.sqrt(noise))]
    for term, covariance in zip(fit.design.random_terms, fit.random_covariances, strict=True):
        values, vectors = np.linalg.eigh(covariance[gene])
        factors.append(
            z_matrix(term)[seen] @ np.kron(np.eye(len(term.levels)), vectors * np.sqrt(values.clip(0)))
        )
    root = np.linalg.qr(np.hstack(factors).T, mode="r").T  # V = root root'
    basis, triangle = np.linalg.qr(np.linalg.solve(root, x))
    residuals = np.linalg.solve(root, y)
    residuals -= basis @ (basis.T @ residuals)
    restricted = fit.method == "reml"
    df = len(y) - restricted * x.shape[1]
    log_determinants = np.log(np.diag(root) ** 2).sum() + restricted * np.log(np.diag(triangle) ** 2).sum()
    criterion = log_determinants + residuals @ residuals + df * np.log(2 * np.pi)
    fitted = np.full(len(seen), np.nan)
    fitted[seen] = y - noise * np.linalg.solve(root.T, residuals)
    return criterion, sigma(fit)[gene] * np.sqrt(residuals @ residuals / df), fitted


@lru_cache(maxsize=1)
def is_sound(fit: stats.MixedModelEstimates) -> Flags:
    """Which genes' criterion, sigma and fitted values are those that their variance components imply."""
    sound = np.zeros(len(fit.has_fit), dtype=bool)
    for gene in np.flatnonzero(fit.has_fit):
        criterion, deviation, fitted = _dense_fit(fit, gene)
        sound[gene] = abs(criterion + 2 * fit.log_likelihood[gene]) <= TOLERANCES["criterion"].limit
        ours = np.append(fit.fitted_values[:, gene], sigma(fit)[gene])
        sound[gene] &= agrees("mixed fit", ours, np.append(fitted, deviation), deviation).all()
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
    spare[level] = [_spare_parameters(fit, gene) for gene in np.flatnonzero(level)]

    def evidence(gene: int) -> str:
        return f"the criteria are equal, and the design leaves {spare[gene]} variance parameters undetermined"

    return Finding(Explanation.UNIDENTIFIED_VARIANCES, spare > 0, evidence)


def _spare_parameters(fit: stats.MixedModelEstimates, gene: int) -> int:
    """V is linear in the variances and covariances: count those beyond the rank of their matrices."""
    seen, weights = _observed(fit, gene)
    x = fit.design.matrix[seen]
    matrices = [np.diag(1 / weights)]
    for term in fit.design.random_terms:
        same, columns = np.equal.outer(term.codes[seen], term.codes[seen]), term.matrix[seen].T
        pairs = combinations_with_replacement(columns, 2)
        matrices += [same * (np.outer(a, b) + np.outer(b, a)) for a, b in pairs]
    scaled = np.array([matrix / (np.linalg.norm(matrix) or 1) for matrix in matrices])
    if fit.method == "reml":
        residual_space = np.linalg.qr(x, mode="complete")[0][:, x.shape[1] :]
        scaled = residual_space.T @ scaled @ residual_space
    return len(scaled) - int(np.linalg.matrix_rank(scaled.reshape(len(scaled), -1), tol=1e-10))


def exact_fit(values: Floats, design: Design, has_fit: Flags, r_sigma: Floats) -> Finding:
    """We give no fit, and least squares on all the effects leaves no residuals.

    Where there are as many effects as values that is no news, and R's sigma must have collapsed too.
    """
    effects = np.hstack([design.matrix, *map(z_matrix, design.random_terms)])
    left = np.full(len(has_fit), np.nan)
    for gene in np.flatnonzero(~has_fit & ~np.isnan(values).all(axis=0)):
        seen = ~np.isnan(values[:, gene])
        y = values[seen, gene]
        solution, _, rank, _ = np.linalg.lstsq(effects[seen], y, rcond=None)
        residual = np.abs(y - effects[seen] @ solution).max()
        collapsed = rank < len(y) or not r_sigma[gene] > np.sqrt(_EXACT) * np.ptp(y)
        if collapsed and residual <= _EXACT * np.ptp(y) + 1e-12 * np.abs(y).max():
            left[gene] = residual

    def evidence(gene: int) -> str:
        return f"the effects reproduce it to {left[gene]:.1g}, and R's sigma is {r_sigma[gene]:.1g}"

    return Finding(Explanation.EXACT_FIT, ~np.isnan(left), evidence)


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
    findings = [
        exact_fit(fit.values, fit.design, fit.has_fit, r_sigma),
        *lost_by_r(fit.values, errors, is_sound(fit)),
    ]
    method = fit.method.upper()
    ledger.compare(
        f"has {whose} {method} fit", "identical", fit.has_fit, errors == "", where=among, findings=findings
    )
    both = fit.has_fit & (errors == "") & among
    ledger.compare(f"{whose} {method} criterion", "criterion", -2 * fit.log_likelihood, criterion, where=both)
    return both, [unidentified(fit, criterion), true_optimum(fit, criterion, whose)]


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
            scale=r_sigma[:, None],
            where=both,
            findings=apart,
        )
    return both, apart
