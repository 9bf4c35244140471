"""The result of `lmer`: a mixed model of one response, with the tables of lme4, lmerTest and emmeans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.formula import Design
from cytepool.results import anova_tables, response_means, response_summary
from cytepool.results.marginal_means import listed
from cytepool.results.random_effects import coefficients_by_group, effects_table, variance_table
from cytepool.results.response_fit import ResponseFit, n_parameters
from cytepool.results.response_means import Inference
from cytepool.stats.inference.profile_likelihood import variance_parameters
from cytepool.stats.numerics.validation import number_between, switch
from cytepool.study.dataset import dropped_table


@dataclass(frozen=True, eq=False, repr=False)
class LinearMixedModel:
    """A linear mixed model of one response. Print it for what lmerTest's `summary` shows.

    Attributes:
        part: The arrays behind the tables: its `observations`, its `fit` and its `tests`.

    >>> from cytepool import lmer, simulate
    >>> model = lmer("log(il6) ~ group + time + (1|donor)", simulate.simulate_measurements())
    >>> list(model.coefficients.index)
    ['(Intercept)', 'grouptreated', 'timeT2', 'timeT3']
    """

    part: ResponseFit

    @property
    def formula(self) -> str:
        """The model, as R spells it."""
        return str(self.part.observations.formula)

    @property
    def options(self) -> Mapping[str, Any]:
        """The options of `lmer`, with the defaults filled in."""
        return self.part.options

    @property
    def data(self) -> pd.DataFrame:
        """The rows that were fitted, with the columns that the model uses."""
        return self.part.observations.table.copy()

    @property
    def dropped(self) -> pd.DataFrame:
        """Each row or coefficient that was left out: its `kind`, its `name` and the `rule`."""
        return dropped_table(self.part.observations.dropped).drop(columns="cell_type")

    @property
    def coefficients(self) -> pd.DataFrame:
        """The fixed effects and their t-tests: `Estimate`, `Std. Error`, `df`, `t value` and `Pr(>|t|)`."""
        return response_summary.coefficient_table(self.part)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, without Kenward and Roger's adjustment: `vcov`."""
        names = list(self.part.fit.design.coefficient_names)
        return pd.DataFrame(self.part.fit.covariance[0], names, names, copy=True)

    @property
    def variance_components(self) -> pd.DataFrame:
        """How much the groups and the residuals vary: `as.data.frame(VarCorr(m))`.

        A row has the grouping factor `grp`, the effect `var1`, its variance `vcov` and its standard deviation
        `sdcor`. With a second effect in `var2`, those are their covariance and their correlation.
        """
        return variance_table(self.part.fit)

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's predicted deviation from the fixed effects: `as.data.frame(ranef(m))`.

        A row has the grouping factor `grpvar`, the effect `term`, the level `grp`, the prediction `condval`
        and its standard deviation `condsd`, which takes the coefficients and the variances as known.
        """
        return effects_table(self.part.fit)

    @property
    def group_coefficients(self) -> dict[str, pd.DataFrame]:
        """Each group's own coefficients, which are the fixed effects plus its random effects: `coef(m)`.

        Each grouping factor has a table, with a row for each level and a column for each coefficient.
        """
        return coefficients_by_group(self.part.fit)

    @property
    def sigma(self) -> float:
        """The standard deviation of the errors, for a row of weight 1."""
        return float(np.sqrt(self.part.fit.residual_variance[0]))

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood. Fits by REML can be compared by it only if their fixed effects agree."""
        return float(self.part.fit.log_likelihood[0])

    @property
    def aic(self) -> float:
        """Akaike's information criterion, from `log_likelihood`."""
        return 2 * (n_parameters(self.part.fit.design) - self.log_likelihood)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, from `log_likelihood`."""
        design = self.part.fit.design
        return float(n_parameters(design) * np.log(design.n_samples) - 2 * self.log_likelihood)

    @property
    def is_singular(self) -> bool:
        """Whether a variance is estimated as zero, or a correlation as perfect. The summary says which."""
        return bool(self.part.fit.boundary[0])

    @property
    def fitted_values(self) -> pd.Series:
        """For each row that was fitted, the fixed effects, any offset and the predicted random effects."""
        return self._by_row(self.part.fit.fitted_values[:, 0] + self.part.observations.offset)

    @property
    def residuals(self) -> pd.Series:
        """For each row that was fitted, the response less the fitted value."""
        return self._by_row(self.part.fit.residuals[:, 0])

    def t_tests(self, *, ddf: str | None = None) -> pd.DataFrame:
        """The table of `coefficients` with other degrees of freedom, as `summary(m, ddf = ...)` gives it.

        Args:
            ddf: The method for the degrees of freedom, as for `lmer`. By default, the model's own.

        Returns:
            A row for each coefficient: `Estimate`, `Std. Error`, `df`, `t value` and the p-value `Pr(>|t|)`.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ group + time + (1|donor)", simulate.simulate_measurements())
        >>> round(float(model.t_tests(ddf="satterthwaite").loc["timeT2", "df"]))
        22
        """
        return response_summary.coefficient_table(self.part, ddf)

    def anova(self, type: int | str = 3, *, ddf: str | None = None) -> pd.DataFrame:
        """The F-test of each fixed term, as lmerTest's `anova` gives it.

        Args:
            type: Type 3 tests a term averaged over the factors that it interacts with, and with any numeric
                column that it interacts with held at zero. Type 2 tests it after all terms that do not
                contain it, and type 1 after the terms before it in the formula.
            ddf: The method for the degrees of freedom, as for `lmer`. By default, the model's own. With
                type 1, "lme4" gives lme4's own table, which has `npar` for `NumDF`, and no p-values.

        Returns:
            A row for each term: `Sum Sq` and `Mean Sq` (about F times the residual variance), the degrees
            of freedom `NumDF` and `DenDF`, `F value`, and the p-value `Pr(>F)`.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ group * time + (1|donor)", simulate.simulate_measurements())
        >>> model.anova()["DenDF"].round().to_dict()
        {'group': 10.0, 'time': 20.0, 'group:time': 20.0}
        """
        return anova_tables.anova_table(self.part, type, ddf)

    def wald_tests(
        self, type: int | str = 2, *, statistic: Literal["F", "Chisq"] = "F", ddf: str | None = None
    ) -> pd.DataFrame:
        """The Wald test of each fixed term, as car's `Anova` gives it.

        Args:
            type: Type 1 tests a term after those before it in the formula, and type 2 after all terms that
                do not contain it. Type 3 tests that its coefficients are zero, so its meaning depends on the
                coding: by default, a main effect is tested at the reference levels of the factors that it
                interacts with. Fit with "contr.sum" in `contrasts` to average over them, or use `anova`.
            statistic: "F", or "Chisq", which is car's default. Its p-values are too small with few groups.
            ddf: The method for the degrees of freedom of F, as for `lmer`. By default, the model's own. car's
                is "kenward-roger".

        Returns:
            A row for each term, and for type 3 one for the intercept. The columns are `F`, `Df`, `Df.res` and
            `Pr(>F)`, or else `Chisq`, `Df` and `Pr(>Chisq)`.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ group * time + (1|donor)", simulate.simulate_measurements())
        >>> model.wald_tests(3, statistic="Chisq")["Df"].to_dict()
        {'(Intercept)': 1, 'group': 1, 'time': 2, 'group:time': 2}
        """
        return anova_tables.wald_table(self.part, type, statistic, ddf)

    def ranova(self, *, reduce_terms: bool = True) -> pd.DataFrame:
        """The likelihood-ratio test of each random term and slope, as lmerTest's `ranova` gives it.

        A variance cannot be below zero, so these p-values are too large: for one variance, about twice what
        they should be.

        Args:
            reduce_terms: Whether to test each slope of a term. With False, each term is tested as a whole.

        Returns:
            The row "<none>" for the model, and a row for each that lacks a term: its parameters `npar`, its
            `logLik` and `AIC`, the statistic `LRT`, its `Df`, and the p-value `Pr(>Chisq)`.

        >>> from cytepool import lmer, simulate
        >>> list(lmer("log(il6) ~ time + (1|donor)", simulate.simulate_measurements()).ranova().index)
        ['<none>', '(1 | donor)']
        """
        return anova_tables.ranova_table(self.part, switch(reduce_terms, "reduce_terms"))

    def compare(self, *others: "LinearMixedModel", refit: bool = True) -> pd.DataFrame:
        """Compare models of the same rows by their likelihoods, after refitting by ML: `anova(smaller, m)`.

        With few groups, the likelihood-ratio test of fixed effects gives p-values that are too small. So
        unless `like_r`, models that differ only in those also get Kenward and Roger's F-test: use `Pr(>F)`.
        Unless `like_r`, a model that does not contain the smaller one has no p-value.

        Args:
            *others: One or more other results of `lmer`.
            refit: With False, fits by REML keep their own likelihoods. Those can compare random terms, so
                unless `like_r`, models with other fixed effects are then an error.

        Returns:
            A row for each formula, the smallest first: `npar`, `AIC`, `BIC`, `logLik`, `-2*log(L)`, and
            against the row above `Chisq`, `Df` and `Pr(>Chisq)`. Unless `like_r`, also `DenDF`, `F value`
            and `Pr(>F)`.

        >>> from cytepool import lmer, simulate
        >>> data = simulate.simulate_measurements()
        >>> smaller = lmer("log(il6) ~ 1 + (1|donor)", data)
        >>> lmer("log(il6) ~ time + (1|donor)", data).compare(smaller)["npar"].tolist()
        [3, 5]
        """
        if not others or not all(isinstance(other, LinearMixedModel) for other in others):
            raise TypeError("compare takes one or more other results of lmer")
        return anova_tables.comparison_table(
            [model.part for model in (*others, self)], switch(refit, "refit")
        )

    def confint(
        self,
        parm: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        method: Literal["profile", "wald", "boot"] = "profile",
        nsim: int = 500,
        seed: Any = None,
        signames: bool = True,
    ) -> pd.DataFrame:
        """Confidence intervals of the standard deviations, the correlations and the coefficients.

        lme4's intervals, which `like_r` gives, are too narrow with few groups. By default each kind is
        corrected for that, as `stats.mixed_model_intervals` describes.

        Args:
            parm: The names of the rows wanted, "beta_" for the coefficients or "theta_" for the rest.
            level: The chance that an interval holds the truth.
            method: "profile" for the profile likelihood, "wald" for a multiple of the standard error, which
                only the coefficients have, or "boot" for a parametric bootstrap.
            nsim: How many responses the bootstrap simulates and fits.
            seed: A number that makes the bootstrap repeatable.
            signames: Whether the variance parameters have lme4's short names, ".sig01" to ".sigma". With
                False they are named as in "sd_(Intercept)|donor".

        Returns:
            A row for each parameter, with the lower and the upper limit under names such as `2.5 %`.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ group + (1|donor)", simulate.simulate_measurements())
        >>> list(model.confint().index), list(model.confint(level=0.9, method="wald"))
        (['.sig01', '.sigma', '(Intercept)', 'grouptreated'], ['5 %', '95 %'])
        """
        design, level = self.part.fit.design, number_between(level, "level", 0, 1)
        variances = _variance_names(design, switch(signames, "signames"))
        names = pd.Index([*variances, *design.coefficient_names])
        groups = {"theta_": variances, "beta_": design.coefficient_names}
        chosen = [name for each in listed(parm) for name in groups.get(each, [each])] or list(names)
        if unknown := [name for name in chosen if name not in names]:
            raise InputError(
                f"The model has no parameter {quoted(unknown[0])}.{suggestion(unknown[0], names)} Its "
                f"parameters are {listing(names, 20)}"
            )
        wanted, few_groups = names.isin(chosen), not self.options["like_r"]
        given = {"nsim": nsim, "seed": seed, "n_threads": self.options["n_threads"]}
        limits = stats.mixed_model_intervals(
            self.part.tests, method, level, wanted=wanted, few_groups=few_groups, **given
        )
        columns = [f"{50 * (1 + side * level):.10g} %" for side in (-1, 1)]
        return pd.DataFrame(limits[wanted], names[wanted], columns)

    def predict(
        self,
        new_data: pd.DataFrame | None = None,
        *,
        random_effects: bool = True,
        allow_new_levels: bool = False,
    ) -> pd.Series:
        """The model's value for each row of a table, on the scale of the response as the formula has it.

        Args:
            new_data: A table with the columns that the formula uses. By default, the rows that were fitted.
            random_effects: Whether to add each group's predicted effects. False is R's `re.form = NA`.
            allow_new_levels: Whether a group that was not fitted counts as an average one, or is an error.

        Returns:
            A value for each row. It is NaN if the row lacks a value, or has a combination of levels that had
            no data.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ time + (1|donor)", simulate.simulate_measurements())
        >>> len(model.predict(pd.DataFrame({"time": ["T1", "T3"]}), random_effects=False))
        2
        """
        data = self.part.observations.table if new_data is None else new_data
        switches = switch(random_effects, "random_effects"), switch(allow_new_levels, "allow_new_levels")
        return response_means.predictions(self.part, data, *switches)

    def simulate(self, nsim: int = 1, seed: Any = None) -> pd.DataFrame:
        """Draw new responses from the fitted model, each with new random effects and errors.

        Args:
            nsim: How many to draw.
            seed: A number that makes the draws repeatable. They are not R's draws for that number.

        Returns:
            A row for each row that was fitted, and the columns `sim_1`, `sim_2` and so on.

        >>> from cytepool import lmer, simulate
        >>> lmer("log(il6) ~ time + (1|donor)", simulate.simulate_measurements()).simulate(2, seed=1).shape
        (36, 2)
        """
        rows = self.part.observations
        values = stats.simulate_responses(self.part.fit, nsim, seed) + rows.offset[:, None]
        return pd.DataFrame(values, rows.table.index, [f"sim_{number + 1}" for number in range(nsim)])

    def marginal_means(
        self,
        column: str | Sequence[str],
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        confidence: float = 0.95,
        tests: bool = False,
        adjust: str = "none",
        ddf: str | None = None,
        type: Literal["link", "response"] = "link",
    ) -> pd.DataFrame:
        """The mean response at each level of a column, or along a numeric one: `emmeans`.

        Each level of any other factor counts equally, and other numeric columns are held at their means.

        Args:
            column: A column of the fixed effects, or several. A numeric one gets 50 points over its range.
            by: Other columns to give means for. A numeric one is taken at its quartiles.
            at: The values to use instead, by column, such as {"age": [40, 60]}.
            confidence: The confidence level of `lower.CL` and `upper.CL`.
            tests: Whether to test each mean against zero, which adds `t.ratio` and `p.value`.
            adjust: Adjusts the limits and tests for the number of means, as for `contrasts`.
            ddf: The method for the degrees of freedom, as for `lmer`. By default, the model's own.
            type: With "response", a response such as `log(il6)`, `log2(il6 + 1)` or `sqrt(il6)` is
                transformed back. The means are then named `response`, and their `SE` comes from the delta
                method. They are tested against the column `null`, if that is not zero.

        Returns:
            A row for each mean: the values of `column` and `by`, the mean `emmean`, its `SE` and `df`, and
            the limits `lower.CL` and `upper.CL`. A mean is NaN if it needs a combination of levels that has
            no data.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ group * time + (1|donor)", simulate.simulate_measurements())
        >>> list(model.marginal_means("time", by="group"))
        ['time', 'group', 'emmean', 'SE', 'df', 'lower.CL', 'upper.CL']
        """
        confidence = number_between(confidence, "confidence", 0, 1)
        return response_means.response_means(
            self.part,
            listed(column),
            listed(by),
            at,
            switch(tests, "tests"),
            Inference(adjust, confidence, ddf, type),
        )

    def pairs(
        self,
        column: str | Sequence[str],
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: str = "tukey",
        reverse: bool = False,
        confidence: float | None = None,
        ddf: str | None = None,
        type: Literal["link", "response"] = "link",
    ) -> pd.DataFrame:
        """Compare the `marginal_means` in pairs, and adjust the p-values for their number: R's `pairs`.

        Args:
            column: A column of the fixed effects, or several whose combinations are compared. A numeric one
                gives its slope, or the differences between the values that `at` lists.
            by: Other columns. The pairs are made, and adjusted, within each of their levels.
            at: Values of any of the columns, as for `marginal_means`.
            adjust: "tukey", "scheffe", "dunnettx", "sidak", "none", or a method of `stats.adjust_p_values`,
                such as "holm" or "BH".
            reverse: Whether to give "T2 - T1". By default a pair is "T1 - T2", as in emmeans.
            confidence: A level such as 0.95 adds `lower.CL` and `upper.CL`. They follow `adjust`, but with a
                method of `stats.adjust_p_values` they are adjusted by Bonferroni's method.
            ddf: The method for the degrees of freedom, as for `lmer`. By default, the model's own.
            type: With "response", the pairs of a response such as `log(il6)` are ratios, named as in
                "T1 / T2". The column `ratio` then replaces `estimate`, and is tested against `null`, which is
                1. Those of `log(il6 + 1)` or `sqrt(il6)` stay differences, with a `ContrastWarning`.

        Returns:
            A row for each pair: its name `contrast`, the values of `by`, the `estimate`, its `SE` and `df`,
            `t.ratio` and the adjusted `p.value`. A pair is NaN if it needs a combination of levels that has
            no data.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ group * time + (1|donor)", simulate.simulate_measurements())
        >>> model.pairs("time")["contrast"].tolist()
        ['T1 - T2', 'T1 - T3', 'T2 - T3']
        """
        return response_means.response_pairs(
            self.part,
            listed(column),
            listed(by),
            at,
            switch(reverse, "reverse"),
            Inference(adjust, confidence, ddf, type),
        )

    def contrasts(
        self,
        column: str | Sequence[str],
        weights: Mapping[str, Sequence[float] | Mapping[Any, float]],
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: str = "none",
        confidence: float | None = None,
        ddf: str | None = None,
        type: Literal["link", "response"] = "link",
    ) -> pd.DataFrame:
        """Test planned contrasts, which are weighted sums of the `marginal_means`: emmeans' `contrast`.

        Args:
            column: A column of the fixed effects, or several whose combinations have the means.
            weights: For each contrast's name, a weight for each mean, in the order of `marginal_means`. Or
                else the weights by level, where a level that is left out gets 0.
            by: Other columns. The contrasts are made, and adjusted, within each of their levels.
            at: Values of any of the columns, as for `marginal_means`.
            adjust: As for `pairs`, but not "tukey". By default the p-values are not adjusted. "dunnettx" is
                emmeans' approximation to Dunnett's test, for comparisons with one control.
            confidence: A level such as 0.95 adds `lower.CL` and `upper.CL`, as for `pairs`.
            ddf: The method for the degrees of freedom, as for `lmer`. By default, the model's own.
            type: As for `pairs`. There are ratios only if the weights of every contrast sum to zero.

        Returns:
            A row for each contrast, with the columns of `pairs`.

        >>> from cytepool import lmer, simulate
        >>> model = lmer("log(il6) ~ group * time + (1|donor)", simulate.simulate_measurements())
        >>> model.contrasts("time", {"later": [-1, 0.5, 0.5]}, by="group")["group"].tolist()
        ['control', 'treated']
        """
        return response_means.response_contrasts(
            self.part, listed(column), listed(by), at, weights, Inference(adjust, confidence, ddf, type)
        )

    def summary(self) -> str:
        """The fit, its variances and its coefficients, what was dropped, and why any fit is singular.

        Returns:
            The text that printing the model shows.

        >>> from cytepool import lmer, simulate
        >>> lmer("log(il6) ~ time + (1|donor)", simulate.simulate_measurements()).summary().splitlines()[1]
        'Formula: log(il6) ~ time + (1 | donor)'
        """
        return response_summary.summary_text(response_summary.sections(self.part))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return response_summary.summary_html(response_summary.sections(self.part))

    def _by_row(self, values: Floats) -> pd.Series:
        rows = self.part.observations
        return pd.Series(values, rows.table.index, name=str(rows.formula.response), copy=True)


def _variance_names(design: Design, short: bool) -> list[str]:
    """lme4's names of the variance parameters."""
    names = []
    for number, (position, row, column) in enumerate(variance_parameters(design)[:-1], 1):
        term = design.random_terms[position]
        first, second = term.column_names[row], term.column_names[column]
        spelt = f"sd_{first}" if row == column else f"cor_{first}.{second}"
        names.append(f".sig{number:02}" if short else f"{spelt}|{term.group}")
    return [*names, ".sigma" if short else "sigma"]
