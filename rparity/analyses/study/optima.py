"""Our fit of each gene beside one of R's, and the calculation that explains where they differ.

A value that is not R's is explained if the dense model gives ours at our parameters and R's at R's, both
within the ordinary tolerance, and our parameters are as good as R's or better.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.design import term_name
from rparity.analyses.study.exact_fits import dropped_by_r, residuals_of_all_effects
from rparity.analyses.study.explanations import Explanation
from rparity.dense import DenseModel, Point
from rparity.engine import UNCHECKED, Finding, NothingLeft, agrees
from rparity.tolerances import TOLERANCES

Calculation = Callable[[DenseModel, Point, int], Any]
"""What the dense model gives at a point, for the gene at a position."""

_TIGHT = "mixed fit"


class Quantity(NamedTuple):
    """Values with a row for each gene, how to calculate a row, and the unit of their errors."""

    values: Floats
    calculate: Calculation
    scale: Floats | None = None

    def errors(self, model: DenseModel, point: Point, gene: int) -> Floats:
        """How far the calculation is from the gene's values, with signs. A missing value has none."""
        values = np.atleast_1d(self.values[gene])
        unit = np.abs(values) if self.scale is None else self.scale[gene]
        return ((self.calculate(model, point, gene) - values) / unit)[~np.isnan(values)]

    def follows(self, model: DenseModel, point: Point, gene: int, tolerance: str = _TIGHT) -> bool:
        """Whether the calculation gives the gene's values."""
        errors = self.errors(model, point, gene)
        return len(errors) > 0 and bool((np.abs(errors) <= TOLERANCES[tolerance].limit).all())


def sigma(fit: stats.MixedModelEstimates) -> Floats:
    """The residual standard deviation at the mean weight, which is what lme4 is made to report."""
    return np.sqrt(fit.residual_variance / fit.mean_weights)


def dense_sigma(model: DenseModel, point: Point, gene: int) -> float:
    """The best for the point's other parameters."""
    return np.sqrt(model.profile(point.entries)[0].variance)


def dense_fitted(model: DenseModel, point: Point, gene: int) -> Floats:
    """NaN where the value is missing."""
    fitted = np.full(len(model.seen), np.nan)
    fitted[model.seen] = model.y - model.estimates(point)["residuals"]
    return fitted


def dense(name: str, rows: Floats | None = None) -> Calculation:
    """One of `DenseModel.estimates`, or these combinations of it."""
    return lambda model, point, _: (
        model.estimates(point)[name] if rows is None else rows @ model.estimates(point)[name]
    )


class OurFit:
    """Our fit, gene by gene, in the dense model."""

    def __init__(self, fit: stats.MixedModelEstimates) -> None:
        self.fit, self.criterion = fit, -2 * fit.log_likelihood
        self.model = lru_cache(maxsize=4)(lambda gene: DenseModel.of(fit, gene))
        self.is_sound = cache(self._is_sound)
        weights = np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape)
        self._weights = (weights / weights.mean(axis=0)).T

    def noise(self, sigma: Floats) -> Floats:
        """Each value's residual standard deviation."""
        return sigma[:, None] / np.sqrt(self._weights)

    def point(self, gene: int) -> Point:
        """Our parameters."""
        return self.model(gene).parameters_of(self.fit, gene)

    def follows(self, quantity: Quantity | None, gene: int, tolerance: str = _TIGHT) -> bool:
        """Whether the dense model gives our fit at our parameters, and any `quantity` too."""
        if not self.is_sound(gene):
            return False
        return quantity is None or quantity.follows(self.model(gene), self.point(gene), gene, tolerance)

    def _is_sound(self, gene: int) -> bool:
        if not self.fit.has_fit[gene]:
            return False
        model, point = self.model(gene), self.point(gene)
        r_values = (
            Quantity(sigma(self.fit), dense_sigma),
            Quantity(self.fit.fitted_values.T, dense_fitted, self.noise(sigma(self.fit))),
        )
        return _reproduces(model, point, gene, self.criterion, r_values)


def _reproduces(
    model: DenseModel, point: Point, gene: int, criterion: Floats, r_values: Sequence[Quantity]
) -> bool:
    is_level = abs(model.deviance(point) - criterion[gene]) <= TOLERANCES["criterion"].limit
    return is_level and all(value.follows(model, point, gene) for value in r_values)


class Optima:
    """Our fit, and the one that is recorded under `source`.

    Attributes:
        both: The genes that both sides fit, once `check` has run.
        r_values: R's values that pin down its parameters.
    """

    def __init__(self, ledger: StudyLedger, ours: OurFit, source: str, whose: str) -> None:
        self.ledger, self.ours, self.source, self.whose = ledger, ours, source, whose
        self.criterion, self.sigma = self._recorded("criterion"), self._recorded("sigma")
        self.both = ours.fit.has_fit & (ledger[f"{source}/error"] == "")
        self.r_values = [Quantity(self.sigma, dense_sigma)]
        if f"{source}/fitted" in ledger:
            self.r_values.append(Quantity(ledger[f"{source}/fitted"], dense_fitted, ours.noise(self.sigma)))
        self.r_point = cache(self._r_point)
        self.no_minimum = Finding(
            Explanation.EXACT_FIT,
            cache(self._has_no_minimum),
            lambda gene: f"its criterion falls as sigma goes to 0, and R stops at {self.sigma[gene]:.2g}",
        )

    def _recorded(self, name: str) -> Floats:
        missing = np.full(len(self.ledger.genes), np.nan)
        return self.ledger.recording.outputs.get(f"{self.source}/{name}", missing)

    def check(self, among: Flags, tight: "Optima | None" = None) -> None:
        """Which genes R has a fit for, and that our criterion is no higher. `tight` is checked already."""
        fit, ledger, errors = self.ours.fit, self.ledger, self.ledger[f"{self.source}/error"]
        confirmed = ledger.unblemished() & (False if tight is None else tight.both)
        dropped = [each.only(self.ours.is_sound) for each in dropped_by_r(fit.values, errors, confirmed)]
        name, self.both = f"{self.whose} {fit.method.upper()}", self.both & among
        findings = [self.no_minimum, *dropped]
        ledger.compare(f"{name} fit", "identical", fit.has_fit, errors == "", where=among, findings=findings)
        criteria = self.ours.criterion, self.criterion
        ledger.compare(f"{name} criterion", "criterion", *criteria, where=self.both, findings=findings[:1])

    def check_tightly(self, among: Flags, method: str) -> None:
        """`check`, and then sigma and the fitted values. R's fits are by `method`."""
        fit, method = self.ours.fit, method.upper()
        if not self.ledger.compare_names("method", [fit.method.upper()], [method]):
            raise NothingLeft("the fits are by different methods")
        self.check(among)
        if self.both.any():
            self.compare(f"{method} sigma", _TIGHT, sigma(fit), self.r_values[0])
            self.compare(f"{method} fitted values", _TIGHT, fit.fitted_values.T, self.r_values[1])

    def compare(
        self,
        name: str,
        tolerance: str,
        ours: Floats,
        theirs: Quantity,
        findings: Sequence[Finding] = (),
        calculate_ours: Calculation | None = None,
    ) -> None:
        """Check a quantity in the genes that both sides fit."""
        own = Quantity(ours, calculate_ours or theirs.calculate, theirs.scale)
        missing = np.isnan(theirs.values).reshape(len(ours), -1).all(axis=1)
        absent = Finding(UNCHECKED, np.asarray(missing), lambda _: f"at its own optimum R has no {name}")
        findings = [*self.findings(own, theirs, tolerance), *findings, self.undetermined(own, tolerance)]
        findings.append(absent.only(lambda gene: self.each_follows(own, None, gene, tolerance)))
        self.ledger.compare(
            name, tolerance, ours, theirs.values, scale=theirs.scale, where=self.both, findings=findings
        )

    def findings(
        self, ours: Quantity | None = None, theirs: Quantity | None = None, tolerance: str = _TIGHT
    ) -> list[Finding]:
        """That the optima differ and, if it is given, that this is why a quantity does."""

        def is_lower(gene: int) -> bool:
            if ours is None and not self.ours.model(gene).spare_parameters():
                return gap[gene] > 0
            return gap[gene] > TOLERANCES[_TIGHT].limit ** 2

        gap, both = (
            self.criterion - self.ours.criterion,
            "the dense model gives each side's values at its parameters",
        )
        lower = Finding(
            Explanation.TRUE_OPTIMUM,
            lambda gene: is_lower(gene) and self.each_follows(ours, theirs, gene, tolerance),
            lambda gene: f"{both}, and {self.whose} criterion is {gap[gene]:.2g} above ours",
        )
        level = Finding(
            Explanation.UNIDENTIFIED_VARIANCES,
            lambda gene: (
                not is_lower(gene)
                and self.each_follows(ours, theirs, gene, tolerance)
                and self._moved(gene, ours, tolerance)
            ),
            lambda gene: f"{both}, and the criteria are equal to {abs(gap[gene]):.1g}",
        )
        return [self.no_minimum, lower, level]

    def undetermined(self, ours: Quantity | None, tolerance: str) -> Finding:
        """Our fit is as good as R's, but R's parameters are not known, so its values cannot be calculated.

        Either the design leaves some free, and the information matrix that tests invert is singular. Or
        they were not recorded, and R's fit does not give them away.
        """

        def holds(gene: int) -> bool:
            model = self.ours.model(gene)
            if self.is_no_worse(gene) and model.spare_parameters():
                return True
            if f"{self.source}/theta" in self.ledger or not (
                self.both[gene] and self.ours.follows(ours, gene, tolerance)
            ):
                return False
            if self.r_point(gene) is None:
                return self.criterion[gene] > self.ours.criterion[gene] + TOLERANCES["criterion"].limit
            return self.is_no_worse(gene) and model.can_turn(self.r_point(gene))

        return Finding(
            UNCHECKED, holds, lambda _: "our fit is as good as R's, whose parameters are not known"
        )

    def each_follows(self, ours: Quantity | None, theirs: Quantity | None, gene: int, tolerance: str) -> bool:
        """Whether the dense model gives each side's values at its parameters, and ours are no worse."""
        if not (self.is_no_worse(gene) and self.ours.follows(ours, gene, tolerance)):
            return False
        return theirs is None or theirs.follows(self.ours.model(gene), self.r_point(gene), gene, tolerance)

    def brackets(self, theirs: Quantity, gene: int) -> bool:
        """Whether R's values lie between the dense model's at two points that both give R's fit.

        Next to a boundary, a tenth more or less of a tiny parameter changes nothing but the df.
        """
        if f"{self.source}/theta" in self.ledger or not self.is_no_worse(gene):
            return False
        model = self.ours.model(gene)
        points = [model.profile(factor * self.r_point(gene).entries)[0] for factor in (0.9, 1.1)]
        below, above = (theirs.errors(model, point, gene) for point in points)
        is_near = np.minimum(np.abs(below), np.abs(above)) <= TOLERANCES["statistic"].limit
        return bool(((below * above <= 0) | is_near).all()) and all(
            _reproduces(model, point, gene, self.criterion, self.r_values) for point in points
        )

    def _moved(self, gene: int, ours: Quantity | None, tolerance: str) -> bool:
        """Whether it takes our parameters, and not R's, to give our values."""
        return ours is None or not ours.follows(self.ours.model(gene), self.r_point(gene), gene, tolerance)

    def is_no_worse(self, gene: int) -> bool:
        """Whether both sides' parameters give their fits, and ours are the better or all but as good.

        A criterion that is higher by d puts the parameters sqrt(d) standard errors from the optimum. Its
        rounding shows in how far each side's is from the dense model's.
        """
        if not (self.both[gene] and self.ours.is_sound(gene)) or self.r_point(gene) is None:
            return False
        ours, theirs = map(self.ours.model(gene).deviance, (self.ours.point(gene), self.r_point(gene)))
        rounding = abs(ours - self.ours.criterion[gene]) + abs(theirs - self.criterion[gene])
        return ours - theirs <= TOLERANCES[_TIGHT].limit ** 2 + rounding

    def _r_point(self, gene: int) -> Any:
        """The parameters at which the dense model gives R's criterion and `r_values`, or else None."""
        model = self.ours.model(gene)
        points = (model.profile(entries)[0] for entries in self._candidates(model, gene))
        return next(
            (each for each in points if _reproduces(model, each, gene, self.criterion, self.r_values)), None
        )

    def _candidates(self, model: DenseModel, gene: int) -> Iterator[Floats]:
        """lme4's parameters if they were recorded. dream does not report them, so they are solved for."""
        if f"{self.source}/theta" in self.ledger:
            terms = zip(self.ours.fit.design.random_terms, model.sizes, strict=True)
            names = [term_name(term) for term, size in terms for _ in range(size * (size + 1) // 2)]
            yield self.ledger[f"{self.source}/theta"][gene][np.argsort(np.argsort(names, kind="stable"))]
            return
        from scipy.optimize import least_squares

        def errors(entries: Floats) -> Floats:
            point, criterion = model.profile(entries)
            r_values = (value.errors(model, point, gene) for value in self.r_values)
            return np.concatenate([[criterion - self.criterion[gene]], *r_values])

        starts = [
            _from_fitted_values(model, self.ledger[f"{source}/fitted"][gene])
            for source in dict.fromkeys([self.source, "lme4"])
            if f"{source}/fitted" in self.ledger and not self.ledger[f"{source}/error"][gene]
        ]
        starts += [self.ours.point(gene).entries] if self.ours.fit.has_fit[gene] else []
        yield from starts
        for start in [] if self.ledger.has_failed() else starts:  # The search is slow where it is hopeless.
            for nudge in (0, 0.05):  # Nothing has a slope in an entry that is 0.
                yield least_squares(errors, start + nudge, gtol=None, xtol=1e-12, ftol=1e-12, max_nfev=60).x

    def _has_no_minimum(self, gene: int) -> bool:
        """The effects reproduce the gene. We give no fit, or a local minimum where R runs on to sigma = 0.

        Where there are as many effects as values, they reproduce any gene. Then R's fit must do so too, or
        the criterion must fall as low as R's as sigma vanishes.
        """
        fit, target = self.ours.fit, self.criterion[gene] + TOLERANCES["criterion"].limit
        y = fit.values[:, gene]
        if np.isnan(target) or (
            fit.has_fit[gene] and not (target < self.ours.criterion[gene] and self.ours.is_sound(gene))
        ):
            return False
        reproduced, df = residuals_of_all_effects(y, fit.design)
        if not reproduced or (df > 0 and not fit.has_fit[gene]):
            return reproduced
        if agrees("statistic", self.sigma[gene], 0, float(np.nanstd(y))):
            return True
        model, point = self.ours.model(gene), self.r_point(gene)
        if point is not None and model.profile(10 * point.entries)[1] <= target:
            return True
        return (
            not fit.has_fit[gene]
            and model.lowest_deviance(np.random.RandomState(0), 8, (1e2, 3e3, 1e5, 1e7), target) <= target
        )


def _from_fitted_values(model: DenseModel, fitted: Floats) -> Floats:
    """Fitted values are X beta + sum_k t_k G_k W e, which is linear in the ratios t of the variances."""
    effects = model.g[:-1] @ (model.weights * (model.y - fitted[model.seen]))
    ratios = np.linalg.lstsq(np.column_stack([*effects, model.x]), fitted[model.seen], rcond=None)[0]
    return model.point(np.append(ratios[: len(effects)], 1)).entries
