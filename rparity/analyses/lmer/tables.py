"""Each table of a model of one response, compared with R's row by row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cytepool import LinearMixedModel
from cytepool.arrays import Floats
from cytepool.formula import anova_hypotheses, level_label
from rparity.analyses.lmer.findings import Findings, exact_profile, rounded_tukey_df
from rparity.analyses.study.explanations import Explanation
from rparity.engine import Finding, Ledger, NothingLeft, agrees, own_size
from rparity.tolerances import TOLERANCES

STAGES = ("fit", "coefficients", "anova", "likelihood ratios", "intervals", "means", "default test")

Table = Callable[[LinearMixedModel], pd.DataFrame]
"""One of a model's tables, with R's labels for its rows and only its numbers."""
Reasons = Callable[[str, pd.DataFrame, pd.DataFrame], Sequence[Finding]]
"""Why a column may differ, given its name, our table and R's."""

_P_VALUES = ("Pr(>|t|)", "Pr(>F)", "Pr(>Chisq)", "p.value")
_IN_ERRORS = ("Estimate", "estimate", "emmean", "lower.CL", "upper.CL")
_STATISTICS = ("t value", "t.ratio", "F value", "LRT", "Chisq")
_ON_THE_DF = ("df", "DenDF", *_P_VALUES)


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    """A long table's numbers, under its other columns pasted together as R pastes them."""
    first = int(table.columns.isin(["vcov", "condval", "emmean", "estimate"]).argmax())
    rows = table.iloc[:, :first].itertuples(index=False)
    labels = [" ".join("NA" if pd.isna(each) else level_label(each) for each in row) for row in rows]
    return table.iloc[:, first:].set_axis(labels)


def _comparable(table: pd.DataFrame, name: str) -> Floats:
    values = table[name].to_numpy(dtype=float)
    return np.log(np.maximum(values, 1e-290)) if name in _P_VALUES else values


def _scale(reference: pd.DataFrame, name: str) -> Floats | None:
    """What an error is measured in, for a column that can be zero."""
    if name in _IN_ERRORS:
        errors = reference["SE" if "SE" in reference else "Std. Error"].to_numpy()
        return _widths(reference[["lower.CL", "upper.CL"]]) if name.endswith(".CL") else errors
    if name in ("Sum Sq", "Mean Sq"):
        return (reference[name] * (1 + 1 / reference["F value"])).to_numpy()
    return own_size(_comparable(reference, name)) if name in _STATISTICS + _P_VALUES else None


def _widths(limits: pd.DataFrame, _: str = "") -> Floats:
    return (limits.iloc[:, 1] - limits.iloc[:, 0]).to_numpy()


def _coefficients(method: str | None, model: LinearMixedModel) -> pd.DataFrame:
    """The table of coefficients under another `ddf`, or for None under cytepool's own default."""
    options = {**model.options, **({"ddf": method} if method else {"like_r": False})}
    return LinearMixedModel(replace(model.part, options=options)).coefficients


class Tables:
    """The comparison of cytepool's `model`, fitted under `like_r`, with R's answers in the `ledger`."""

    def __init__(self, ledger: Ledger[Any], model: LinearMixedModel) -> None:
        self.ledger, self.model, self.fit, self.findings = (
            ledger,
            model,
            model.part.fit,
            Findings(ledger, model),
        )
        self.methods = ("satterthwaite", "kenward-roger")[: 1 + (self.fit.method == "reml")]

    def compare_all(self) -> None:
        """Go through the `STAGES`."""
        steps = (self._fit, self._coefficients, self._anova, self._ratios, self._intervals, self._means)
        for stage, step in zip(STAGES, (*steps, self._default_test), strict=True):
            self.ledger.stage = stage
            step()

    def _reference(self, key: str, ours: pd.DataFrame, *, by_name: bool = True) -> pd.DataFrame | None:
        """R's table with our column names, if R has one with the same rows."""
        ledger = self.ledger
        if f"{key}/error" in ledger:
            ledger.not_checked[ledger.stage] = f"R stopped at {key}: {ledger[f'{key}/error'][0]}"
        if f"{key}/rows" not in ledger:
            return None
        if by_name and not ledger.compare_names(f"{key}: rows", ours.index, ledger[f"{key}/rows"]):
            return None
        return pd.DataFrame(ledger[f"{key}/values"], ours.index, ours.columns)

    def _table(
        self,
        key: str,
        table: Table,
        scale: Callable[[pd.DataFrame, str], Any] = _scale,
        reasons: Reasons = lambda *_: (),
        model: LinearMixedModel | None = None,
    ) -> None:
        """Compare every column of a table."""
        ours, moved = table(model or self.model), cache(lambda: table(self.findings.at_r_estimates))
        if (theirs := self._reference(key, ours)) is None:
            return

        def follows(name: str, row: int) -> Any:
            return agrees(
                "mixed fit", _comparable(moved(), name), _comparable(theirs, name), scale(theirs, name)
            )[row]

        for name in map(str, ours):
            pair = _comparable(ours, name), _comparable(theirs, name)
            findings = [self.findings.other_optimum(partial(follows, name)), *reasons(name, ours, theirs)]
            self.ledger.compare(
                f"{key}: {name}",
                "mixed fit",
                *pair,
                scale=scale(theirs, name),
                labels=ours.index,
                findings=findings,
            )

    def _fit(self) -> None:
        ledger, model = self.ledger, self.model
        deviance, theirs = -2 * model.log_likelihood, ledger["criteria"]
        ledger.compare("criterion", "criterion", [deviance], theirs[:1])
        penalties = [model.aic - deviance, model.bic - deviance]
        ledger.compare("AIC and BIC", "closed form", penalties, theirs[1:] - theirs[0], labels=["AIC", "BIC"])
        if not ledger.compare_names(
            "terms", labelled(model.variance_components).index, ledger["variances/rows"]
        ):
            raise NothingLeft("the random terms differ")
        scales, new_rows = self._random_scales(), model.data.iloc[[-1, 1, 4]]
        self._table(
            "variances",
            lambda m: labelled(m.variance_components),
            lambda _, name: scales[name],
            self._of_zero,
        )
        self._table("effects", lambda m: labelled(m.random_effects), lambda *_: scales["effects"])
        by_row: dict[str, Table] = {
            "rows": lambda m: pd.DataFrame({"fitted": m.fitted_values, "residual": m.residuals}),
            "predictions": lambda m: pd.DataFrame(
                {"all": m.predict(new_rows), "fixed": m.predict(new_rows, random_effects=False)}
            ),
        }
        for key, table in by_row.items():
            self._table(key, table, lambda *_: model.sigma)

    def _random_scales(self) -> dict[str, Floats]:
        """A random effect's variance can be zero, so its errors are measured with the residual's added."""
        sigma, variances, deviations = self.model.sigma, [], []
        by_effect: dict[Any, float] = {}
        for term, covariance in zip(self.fit.design.random_terms, self.fit.random_covariances, strict=True):
            noise = sigma**2 / self.fit.mean_weights[0] / (term.matrix**2).mean(axis=0)
            sizes, (first, second) = np.sqrt(np.diag(covariance[0]) + noise), np.triu_indices(len(noise), 1)
            variances += [*sizes**2, *sizes[first] * sizes[second]]
            deviations += [*sizes, *np.ones(len(first))]
            by_effect |= {
                (term.group, name): size for name, size in zip(term.column_names, sizes, strict=True)
            }
        effects = [by_effect[key] for key in self.model.random_effects[["grpvar", "term"]].itertuples(False)]
        return {
            "vcov": np.append(variances, sigma**2),
            "sdcor": np.append(deviations, sigma),
            "effects": np.array(effects),
        }

    def _of_zero(self, name: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Finding]:
        """Where R leaves a variance slightly above zero, its root and correlations differ by more.

        Where R stops short at a variance of zero, it has no correlation.
        """
        same = agrees("mixed fit", ours["vcov"], theirs["vcov"], self._random_scales()["vcov"])
        same |= theirs["sdcor"].isna().to_numpy() & (self.findings.shortfall > TOLERANCES["criterion"].limit)
        return [self.findings.other_optimum(same.__getitem__)] * (name == "sdcor" and self.model.is_singular)

    def _coefficients(self) -> None:
        units = list(np.eye(self.fit.coefficients.shape[1])[:, None])

        def reasons(method: str, name: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Finding]:
            is_numerical = method == "satterthwaite" and name in _ON_THE_DF
            return self.findings.derivatives(units, ours["df"], theirs["df"]) * is_numerical

        for method in self.methods:
            self._table(
                f"{method}/coefficients", partial(_coefficients, method), reasons=partial(reasons, method)
            )

    def _anova(self) -> None:
        part = self.model.part

        def reasons(
            kind: int, method: str, name: str, ours: pd.DataFrame, theirs: pd.DataFrame
        ) -> list[Finding]:
            own = anova_hypotheses(part.grid, part.observations.coverage.kept, kind, test_level=True)
            numerical = self.findings.derivatives(list(own.values()), ours["DenDF"], theirs["DenDF"])
            tested = [self.ledger[f"{method}/type{kind}/hypotheses/{term}"] for term in theirs.index]
            other = self.findings.other_hypothesis(list(own.values()), tested, method, theirs)
            return numerical * (method == "satterthwaite" and name in _ON_THE_DF) + [other] * (kind > 1)

        for kind in (1, 2, 3) if part.grid.design.term_names else ():
            for method in self.methods:
                table = partial(LinearMixedModel.anova, type=kind, ddf=method)
                self._table(f"{method}/type{kind}", table, reasons=partial(reasons, kind, method))

    def _ratios(self) -> None:
        self._likelihoods("ranova", self.model.ranova())
        if smaller := self.ledger.case.smaller:
            self._likelihoods("comparison", self.model.compare(self.ledger.case.model(smaller)))

    def _likelihoods(self, key: str, ours: pd.DataFrame) -> None:
        """Each model's criterion is at most R's. Where it and the first model's are R's, so is their test."""
        if (theirs := self._reference(key, ours, by_name=key == "ranova")) is None:
            return
        gaps = 2 * (ours["logLik"] - theirs["logLik"]).to_numpy()
        self.ledger.compare(f"{key}: criterion", "criterion", -gaps, 0, labels=ours.index)
        gaps = np.maximum(gaps, gaps[0])
        worse = Finding(
            Explanation.TRUE_OPTIMUM,
            gaps > TOLERANCES["criterion"].limit,
            lambda row: f"R's criterion is higher by {gaps[row]:.2g}",
        )
        for name in map(str, ours):
            pair, units = [_comparable(each, name) for each in (ours, theirs)], _scale(theirs, name)
            if name in _P_VALUES:  # Near a statistic of zero, a p-value falls as its root does.
                pair = [special.chdtri(theirs["Df"], each[name]).to_numpy() for each in (ours, theirs)]
                units = own_size(pair[1])
            tolerance, findings = ("identical", []) if name in ("npar", "Df") else ("mixed fit", [worse])
            self.ledger.compare(
                f"{key}: {name}", tolerance, *pair, scale=units, labels=ours.index, findings=findings
            )

    def _intervals(self) -> None:
        self._table("wald", partial(LinearMixedModel.confint, method="wald"), _widths)
        if (
            self.ledger.case.profile
            and (theirs := self._reference("profile", ours := self.model.confint())) is not None
        ):
            for name in ours:
                limits, reference = ours[name].to_numpy(), theirs[name].to_numpy()
                given = {
                    "scale": _widths(ours),
                    "labels": ours.index,
                    "findings": [exact_profile(self.model, limits, 0.95, range(len(limits)))],
                }
                self.ledger.compare(f"profile: {name}", "profile", limits, reference, **given)

    def _means(self) -> None:
        if not self.ledger.case.means:
            return
        (column, *by), at = self.ledger.case.means, self.ledger.case.at
        size = len(self.model.pairs(column, at=at))
        is_old = str(self.ledger.recording.versions["emmeans"]).startswith("1.")

        def refit(name: str, *_: pd.DataFrame) -> list[Finding]:
            return self.findings.other_refit() * (name not in ("emmean", "estimate"))

        def of_pairs(name: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Finding]:
            return [rounded_tukey_df(ours, theirs, size)] * (name == "p.value") + refit(name)

        if is_old and self.model.part.observations.formula.offsets:
            self.ledger.not_checked["means"] = "emmeans 1 may not evaluate an offset on the grid"
        else:
            self._table("means", lambda m: labelled(m.marginal_means(column, by=by, at=at)), reasons=refit)
        self._table("pairs", lambda m: labelled(m.pairs(column, by=by, at=at)), reasons=of_pairs)

    def _default_test(self) -> None:
        """Without weights the default is pbkrtest's test. With them R has none, and the dense model does."""
        if self.fit.method != "reml":
            return
        model = self.ledger.case.model(like_r=False)
        if self.fit.weights is None:
            self._table("kenward-roger/coefficients", partial(_coefficients, None), model=model)
            return
        table = model.coefficients
        found = self.findings.dense.uncertainty(self.findings.our_point, "kenward-roger-weighted")
        for name, dense in (("Std. Error", found.standard_errors), ("df", found.df)):
            self.ledger.compare(name, "mixed fit", table[name], dense(np.eye(len(table))), labels=table.index)
