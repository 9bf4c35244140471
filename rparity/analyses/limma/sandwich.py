"""cytepool's check of a model's variance against the donors, which R lacks, by the textbook formulas."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import eigh, orth
from scipy.special import chdtri

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.formula import Design
from rparity.analyses.limma.steps import Moderation, Tests, combinations_of, in_strata
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.design import named_donors, possible_donors
from rparity.dense import z_matrix

STAGE = "sandwich"

_TOLERANCE, _STANDARD_ERRORS, _TAIL, _LEAST_REST = 1.05, 2.5, 0.01, 0.2
_LEVELS, _LEAST_RESIDUAL, _OUTER_EFFECTS, _MOST_EFFECTS = 6, 0.25, 30, 1_000
_MOST_DF_IN_STRATA = 10
_TREND_FROM_GENES, _PRIOR_DF_PER_GENE = 50, 0.25
_SURE = 4
"""cytepool may clear a model from some of the genes, but not one that is so many times past a tolerance."""
DENSE_OPERATIONS, _BLOCK_NUMBERS = 2e9, 2**21


def _fixed_factors(design: Design) -> dict[str, Integers]:
    """The levels of the fixed terms that may be clusters."""
    least = 0 if named_donors(design) else _LEVELS
    return {
        name: codes
        for name, codes in possible_donors(design).items()
        if codes.max() + 1 >= least
        and np.bincount(codes).max() > 2
        and all(name != each.group for each in design.random_terms)
    }


def _lies_within(fine: Integers, coarse: Integers) -> bool:
    return bool(pd.Series(coarse).groupby(fine).nunique().max() == 1)


def _is_replicated(design: Design, codes: Integers, contrasts: Floats) -> bool:
    """Whether least squares estimates the contrasts within the levels, and leaves those a residual."""
    x = design.matrix / np.linalg.norm(design.matrix, axis=0)
    weights = np.linalg.pinv(x).T @ (contrasts / np.linalg.norm(design.matrix, axis=0)).T
    axes, levels = orth(weights / np.linalg.norm(weights, axis=0), 1e-6), np.eye(codes.max() + 1)[codes]
    basis = orth(x)
    if np.abs(levels.T @ axes).max() > 1e-6 or not np.allclose(basis @ (basis.T @ levels), levels):
        return False
    fitted = [np.square(basis.T @ (axis[:, None] * levels)).sum() for axis in axes.T]
    return bool(1 - np.mean(fitted) >= _LEAST_RESIDUAL)


def _clusters(design: Design, group: str | None) -> tuple[Integers, list[int]]:
    """Each sample's cluster, and a chain of random terms within the clusters, from the coarsest."""
    terms = design.random_terms
    inner: list[int] = []
    if group is None:
        return np.arange(design.n_samples), []
    codes = coarser = ({term.group: term.codes for term in terms} | _fixed_factors(design))[group]
    for index, term in sorted(enumerate(terms), key=lambda each: (len(each[1].levels), each[1].name)):
        if _lies_within(term.codes, coarser):
            inner, coarser = [*inner, index], term.codes
    return codes, inner


def dense_sandwich(tests: Any, group: str | None, gene: int) -> dict[str, Any]:
    """The fields of `Sandwich.variances` for one gene, from n x n matrices.

    With the samples' covariance V, of which U lies within the clusters, the estimate is a'y for
    a = V^-1 X (X'V^-1 X)^-1 l. A has a column for each cluster, with its entries of a. The scores are A'UPy.
    """
    fit, design = tests.fit, tests.fit.design
    seen, (codes, inner) = ~np.isnan(fit.values[:, gene]), _clusters(design, group)
    weights = np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape)[seen, gene]
    terms = []
    for index, term in enumerate(design.random_terms):
        z = z_matrix(term)[seen]
        terms.append(
            (z.reshape(len(z), len(term.levels), -1) @ fit.random_covariances[index][gene]).reshape(z.shape)
            @ z.T
        )
    errors = np.diag(fit.residual_variance[gene] / weights)
    within, inverse = errors + sum(terms[index] for index in inner), np.linalg.inv(errors + sum(terms))
    lengths = np.linalg.norm(design.matrix, axis=0)
    x = design.matrix[seen] / lengths
    basis = orth(x, 1e-10)
    hat = inverse @ basis @ np.linalg.solve(basis.T @ inverse @ basis, basis.T)
    a = hat @ np.linalg.pinv(x, 1e-10).T @ (tests.contrasts[0] / lengths)
    projection, whole = inverse - hat @ inverse, a @ (errors + sum(terms)) @ a
    by_cluster = a[:, None] * (codes[seen, None] == np.arange(codes.max() + 1))
    spread = within @ by_cluster
    shares, covariance = (by_cluster * spread).sum(axis=0), spread.T @ projection @ spread
    scores = spread.T @ projection @ fit.values[seen, gene]
    used = np.diag(covariance) > 1e-6 * np.maximum(shares, 1e-6 * whole)
    k = np.divide(shares, np.diag(covariance), out=np.zeros(len(shares)), where=used)
    parts = np.array([shares * used, k * scores**2])
    return {
        "variance": max(tests.standard_error[gene, 0] ** 2, whole) + (parts[1] - parts[0]).sum(),
        "df": parts[0].sum() ** 2 / (k @ covariance**2 @ k) if used.any() else np.nan,
        "scores": scores,
        "parts": parts / whole,
    }


class _Failure(NamedTuple):
    """A contrast's variance, which all the genes together show to be too small."""

    ratio: float
    is_sure: bool
    variance: Floats
    df: Floats
    df_share: float


@dataclass(frozen=True, eq=False)
class SandwichModeration(Moderation):
    """Another `Moderation`, with the sandwich variance in its place wherever the model fails the check."""

    model: Moderation
    ledger: StudyLedger
    sandwich: stats.Sandwich
    genes: pd.Index
    _compared: set[tuple[bytes, str | None]] = field(default_factory=set)

    def t_test(self, tests: Tests) -> stats.ModeratedTests:
        before, failure = self.model.t_test(tests), self._failure(tests)
        if failure is None or not (failure.is_sure or self.sandwich.corrections(tests, self.prior)[0]):
            return before
        return _moderated(before, tests, failure)

    def f_test(self, tests: Tests) -> stats.FTests:
        """Where the genes leave a doubt about a direction, cytepool may have gone either way."""
        versions = list(self._joint_versions(tests))
        if len(versions) == 1:
            return versions[0]
        ours = self.sandwich.f_tests(tests, self.prior).statistic / stats.f_tests(tests, self.prior).statistic
        plain = self.model.f_test(tests).statistic
        return min(versions, key=lambda each: np.nanmean(np.abs(np.log(each.statistic / plain / ours))))

    def _groups(self, tests: Tests) -> list[str | None]:
        """The samples or cytepool's choice of random terms, and the fixed factors that can be clusters."""
        design = tests.fit.design
        groups = stats.Sandwich(tests.fit, fixed_clusters=False).groups
        coarse = [term.codes for term in design.random_terms if term.group in groups]
        for name, codes in _fixed_factors(design).items() if self.sandwich.fixed_clusters else ():
            inner = _clusters(design, name)[1]
            outer = sum(
                len(term.levels) * len(term.column_names)
                for k, term in enumerate(design.random_terms)
                if k not in inner
            )
            if (
                outer <= min(max(codes.max() + 1, _OUTER_EFFECTS), _MOST_EFFECTS)
                and not any(_lies_within(codes, each) for each in coarse)
                and _is_replicated(design, codes, tests.contrasts)
            ):
                groups.append(name)
        if (ours := self.sandwich.groups_for(tests)) != groups:
            stage, self.ledger.stage = self.ledger.stage, STAGE
            self.ledger.compare_names("the sandwich's clusters", list(map(str, ours)), list(map(str, groups)))
            self.ledger.stage = stage
        return [each for each in groups if each in ours]

    def _joint_versions(self, tests: Tests) -> Iterator[stats.FTests]:
        lengths = np.linalg.norm(tests.fit.design.matrix, axis=0)
        basis = orth((tests.contrasts / lengths).T, 1e-8).T * lengths
        by_group = [self._directions(tests, basis, group) for group in self._groups(tests)] or [basis]
        firsts = [self._failure(combinations_of(tests, each[:1]), len(basis)) for each in by_group]
        directions = by_group[int(np.argmax([each.ratio if each else 0 for each in firsts]))]
        joint, factors, rise = (
            self.model.f_test(tests),
            np.ones((len(tests.t), len(basis))),
            0 * tests.t[:, 0],
        )
        estimates = tests.with_contrasts(directions).estimate
        to_contrasts = np.linalg.lstsq((directions / lengths).T, (tests.contrasts / lengths).T, rcond=None)[0]
        version = joint
        for k in range(len(basis)):
            single = combinations_of(tests, directions[k : k + 1])
            if (failure := self._failure(single, len(basis) - k)) is None:
                break
            if not failure.is_sure:
                yield version
            before = self.model.t_test(single)
            after = _moderated(before, single, failure)
            factors[:, k] = (before.standard_error / after.standard_error)[:, 0]
            rise = rise + (1 / after.df_total - 1 / before.df_total)[:, 0] / len(basis)
            scaled = (estimates * factors) @ to_contrasts
            statistic = self._statistic(tests, scaled)
            version = replace(joint, statistic=statistic, df2=1 / (1 / joint.df2 + rise))
        yield version

    def _statistic(self, tests: Tests, estimates: Floats) -> Floats:
        return self.model.f_test(
            replace(tests, estimate=estimates, t=estimates / tests.standard_error)
        ).statistic

    def _blocks(self, tests: Tests) -> list[Integers]:
        """The genes that have a test."""
        tested = np.flatnonzero(np.isfinite(tests.standard_error.sum(axis=1)))
        size = max(_BLOCK_NUMBERS // tests.fit.design.matrix.size // 8, 16)
        return [tested[start : start + size] for start in range(0, len(tested), size)]

    def _directions(self, tests: Tests, basis: Floats, group: str | None) -> Floats:
        """The generalised eigenvectors of the products of the scores, and of the model's covariance."""
        singles, observed, model = [combinations_of(tests, row[None]) for row in basis], 0, 0
        for block in self._blocks(tests):
            scores = np.transpose([self.sandwich.variances(each, group, block).scores for each in singles])
            covariance = _plain_covariance(tests, basis, block)
            scale = np.linalg.det(covariance)[:, None, None] ** (1 / len(basis))
            observed, model = (
                observed + (scores.swapaxes(1, 2) @ scores / scale).sum(axis=0),
                model + (covariance / scale).sum(axis=0),
            )
        return eigh(observed, model)[1].T[::-1] @ basis if np.ndim(model) else basis

    def _failure(self, tests: Tests, n_directions: int = 1) -> _Failure | None:
        """The worst under any of the clusterings."""
        failures, errors_needed = [], _STANDARD_ERRORS + np.sqrt(n_directions - 1)
        for group in self._groups(tests):
            (variance, df), parts = np.full((2, len(tests.t)), np.nan), np.zeros((2, 1))
            for block in self._blocks(tests):
                found = self.sandwich.variances(tests, group, block)
                variance[block], df[block], parts = found.variance, found.df, parts + found.parts.sum(axis=2)
            if (known := np.isfinite(df)).sum() < 3:
                continue
            self._compare(tests, group, known)
            model = tests.standard_error**2 + np.maximum(getattr(tests, "boundary_bias", 0), 0)
            ratio, d = (variance / model[:, 0])[known], df[known]
            in_tail = ratio > _TOLERANCE * chdtri(d, _TAIL) / d
            excesses = [
                (each.mean() - 1) / (limit - 1)
                for each, limit in ((ratio, _TOLERANCE), (in_tail / _TAIL, 2))
                if each.mean() - 1 > errors_needed * each.std(ddof=1) / np.sqrt(len(each))
            ]
            if max(excesses, default=0) > 1:
                expected, seen = parts.sum(axis=1) ** 2 / (parts**2).sum(axis=1)
                is_fixed = group in _fixed_factors(tests.fit.design)
                failures.append(
                    _Failure(
                        ratio.mean() / _TOLERANCE**is_fixed,
                        max(excesses) > _SURE,
                        variance,
                        df,
                        min(seen / expected, 1),
                    )
                )
        return max(failures, key=lambda each: each.ratio, default=None)

    def _compare(self, tests: Tests, group: str | None, known: Any) -> None:
        """cytepool's variances against the dense ones, in genes that R fitted too, as far as time allows."""
        affordable = max(int(DENSE_OPERATIONS / tests.fit.design.n_samples**3), 2)
        chosen = np.flatnonzero(known & self.genes.isin(self.ledger.genes))[: min(affordable, 50)]
        if (key := (tests.contrasts.tobytes(), group)) in self._compared or not len(chosen):
            return
        self._compared.add(key)
        ours, dense = (
            self.sandwich.variances(tests, group, chosen),
            [dense_sandwich(tests, group, g) for g in chosen],
        )
        error, stage = tests.standard_error[chosen], self.ledger.stage
        self.ledger.stage = STAGE
        for name, scale in {"variance": error**2, "df": None, "scores": error, "parts": 1}.items():
            found = np.moveaxis(getattr(ours, name), -1, 0), np.array([each[name] for each in dense])
            self.ledger.compare(
                f"the cluster-robust {name}, against the dense model",
                "mixed fit",
                *(each.reshape(len(chosen), -1) for each in found),
                scale=scale,
                genes=self.genes[chosen],
            )
        self.ledger.stage = stage


def _plain_covariance(tests: Tests, rows: Floats, genes: Integers) -> Floats:
    """L (X'V^-1 X)^-1 L'."""
    if isinstance(tests, stats.LinearTests):
        return stats.linear_tests(tests.fit, rows).covariance[genes]
    return np.asarray(rows @ tests.fit.covariance[genes] @ rows.T)


def _moderated(before: stats.ModeratedTests, tests: Tests, failure: _Failure) -> stats.ModeratedTests:
    """The sandwich variance v, shrunk towards a power of what the model's variance has without it."""
    old, n, d = before.prior, before.df_total[:, 0], np.minimum(failure.df, tests.df[:, 0])
    unscaled = before.standard_error[:, 0] ** 2 / old.posterior_variance
    v, own = failure.variance / unscaled / old.prior_variance, old.variance / old.prior_variance
    rest = 1 + (old.df * (own - 1) - d * (v - 1)) / np.maximum(old.prior_df + old.df - d, 1)
    rest = np.maximum(rest, _LEAST_REST)
    count = (known := np.isfinite(rest)).sum()
    spread = np.cov(np.log([rest[known], np.maximum(v[known], 1e-5)]))
    centre = rest ** np.clip(spread[0, 1] / max(spread[0, 0], 1e-12 / count), 0, 1)
    d = np.clip(failure.df_share * d, np.minimum(d, 1), None)
    trend = tests.fit.mean_values if count >= _TREND_FROM_GENES else None
    prior = in_strata(old.strata, v / centre, d, covariate=trend, robust=True, prior_estimator="likelihood")
    most_df = min(_PRIOR_DF_PER_GENE * count, np.inf if old.strata is None else _MOST_DF_IN_STRATA)
    d0, scale = (
        np.minimum(prior.prior_df, np.minimum(n - d, most_df)),
        prior.prior_variance * centre,
    )
    changes: Any = {
        "df": d,
        "prior_df": d0,
        "prior_variance": scale * old.prior_variance,
        "posterior_variance": (d0 * scale + d * v) / (d0 + d) * old.prior_variance,
    }
    new = replace(old, **{name: np.where(known, each, getattr(old, name)) for name, each in changes.items()})
    error, df = np.sqrt(new.posterior_variance * unscaled)[:, None], np.where(known, d + d0, n)[:, None]
    return replace(before, priors=(new,), standard_error=error, df_total=df, t=before.estimate / error)
