"""What `lmer` does with its input, and identities that need no R. rparity holds its numbers against R's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import cytepool
from cytepool import DesignError, FormulaError, InputError, lmer
from cytepool.cube.simulation import simulate_cells
from cytepool.simulate import simulate_measurements
from validation.lmer_calibration import SETTINGS, rates

DATA = simulate_measurements().assign(
    day=lambda table: table["time"].str[1].astype(int), w=1 + np.arange(36) % 4
)
FORMULA = "log(il6) ~ group * time + (1|donor)"
UNEVEN = DATA.drop([1, 5, 9, 20])
EMPTY_CELL = DATA.query("not (group == 'control' and time == 'T1')")


def test_it_gives_dream_s_unmoderated_tests_of_the_same_values():
    samples = UNEVEN.rename("s{}".format)
    values = pd.DataFrame([np.log(samples["il6"]), np.log(samples["il6"]) ** 2], ["il6", "other"])
    result = cytepool.dream(values, FORMULA[9:], samples=samples, weights="w", check_scale=False)
    model = lmer(FORMULA, samples, weights="w")
    row = result.top_table("timeT3", moderated=False).loc["il6", ["logFC", "SE", "df", "t", "P.Value"]]
    assert_allclose(model.coefficients.loc["timeT3"], row.astype(float), rtol=1e-6)
    assert_frame_equal(model.marginal_means("time"), result.marginal_means("il6", "time"), rtol=1e-6)


def test_a_balanced_split_plot_gets_the_classical_f_tests():
    y = np.log(DATA["il6"]).to_numpy().reshape(6, 2, 3)  # Donors within groups, groups, times.
    donors, cells = y.mean(axis=2, keepdims=True), y.mean(axis=0, keepdims=True)
    groups = cells.mean(axis=2, keepdims=True)
    between, within = 3 * ((donors - groups) ** 2).sum() / 10, ((y - donors - cells + groups) ** 2).sum() / 20
    expected = [18 * groups.var(ddof=1) / between, 12 * y.mean(axis=(0, 1)).var(ddof=1) / within]
    for kind in (1, 2, "III"):
        table = lmer(FORMULA, DATA).anova(kind)
        assert_allclose(table["F value"][:2], expected, rtol=1e-6)
        assert_allclose(table["DenDF"], [10, 20, 20], rtol=1e-6)


@pytest.mark.parametrize("fixed", ["0 + group * time", "ordered(time) * group", "group / time"])
def test_the_row_of_a_factor_is_the_test_of_its_pair_however_the_model_is_coded(fixed):
    model = lmer(f"log(il6) ~ {fixed} + (1|donor)", UNEVEN)
    assert_allclose(model.anova().loc["group", "Pr(>F)"], model.pairs("group")["p.value"].item())


@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("inner", ["time", "line"])
def test_the_test_of_a_group_is_that_of_the_crossed_model_however_its_times_are_named(kind, inner):
    table = UNEVEN.assign(line=UNEVEN["group"] + UNEVEN["time"])
    nested = lmer(f"log(il6) ~ group / {inner} + (1|donor)", table, like_r=True)
    crossed = lmer(FORMULA, table, like_r=True).anova(3 if kind == 3 else 1)  # Type 1 ignores the times too.
    assert_allclose(nested.anova(kind).loc["group"], crossed.loc["group"], rtol=1e-5)


@pytest.mark.parametrize(
    ("table", "sizes", "squares", "f"),
    [
        (UNEVEN, [1, 2, 2], [0.020388984, 0.577759955, 2.440960436], [0.15489954, 2.19468396, 9.27225341]),
        (EMPTY_CELL, [1, 2, 1], [0.04100998, 2.1309204, 0.53939328], [0.46510397, 12.0836393, 6.11738839]),
    ],
)
def test_lme4s_own_table_allows_for_the_random_effects(table, sizes, squares, f):
    model = lmer(FORMULA, table)
    found = model.anova(1, ddf="lme4")  # anova(lme4::lmer(FORMULA, d))
    assert_allclose(found, np.transpose([sizes, squares, np.divide(squares, sizes), f]), rtol=1e-5)
    with pytest.raises(InputError, match="needs type=1"):
        model.anova(ddf="lme4")


def test_a_mean_over_nested_levels_is_nan_and_its_weights_give_the_test_of_type_3():
    table = EMPTY_CELL.assign(line=EMPTY_CELL["group"].str[0] + EMPTY_CELL["time"])
    model = lmer("log(il6) ~ group / line + (1|donor)", table)
    assert model.marginal_means("group")["emmean"].isna().all()
    assert model.pairs("group")["p.value"].isna().all()
    cells = model.marginal_means("line", by="group").dropna()
    assert_allclose(cells["emmean"], model.predict(cells, random_effects=False))
    weights = dict(
        zip(cells["line"].astype(str) + " " + cells["group"].astype(str), [3, 3, -2, -2, -2], strict=True)
    )
    found = model.contrasts(["line", "group"], {"groups": weights})
    assert_allclose(found["p.value"].item(), model.anova().loc["group", "Pr(>F)"])


ODD_LABELS = [
    ["110", "148", "158", "183", "198", "H510"],
    ["1.1", "1.10", "2", "3", "4", "5"],
    ["?", "a", "b", "c", "d", "e"],
    ["control", "Control", "b", "c", "d", "e"],
    ["NA", "a", "b", "c", "d", "e"],
]


@pytest.mark.parametrize("labels", [*ODD_LABELS, ["", "a", "a ", "c", "d", "?"]])
def test_like_r_takes_a_categorical_as_it_is(labels):
    codes, formula = DATA.index // 2 % 6, "log(il6) ~ line + (1|donor)"
    table = DATA.assign(line=pd.Categorical.from_codes(codes, labels))
    model = lmer(formula, table, like_r=True)
    plain = lmer(formula, DATA.assign(line=np.array(list("uvwxyz"))[codes]), like_r=True)
    assert list(model.coefficients.index[1:]) == [f"line{label}" for label in labels[1:]]
    assert_frame_equal(model.anova(), plain.anova())
    assert_allclose(model.pairs("line")["p.value"], plain.pairs("line")["p.value"])
    assert_allclose(model.predict(table), plain.fitted_values)
    with pytest.raises(InputError, match="column 'line'"):
        lmer(formula, table)


@pytest.mark.parametrize("labels", ODD_LABELS[:4])
@pytest.mark.parametrize("has_reference", [False, True])
def test_like_r_still_doubts_text(labels, has_reference):
    table = DATA.assign(line=np.array(labels)[DATA.index // 2 % 6])
    reference = {"line": labels[2]} if has_reference else None
    with pytest.raises(InputError, match="column 'line'"):
        lmer("log(il6) ~ line + (1|donor)", table, like_r=True, reference=reference)


def test_the_f_test_of_a_comparison_is_that_of_the_term_that_it_drops():
    model, smaller = lmer(FORMULA, UNEVEN), lmer("log(il6) ~ 0 + time + group + (1|donor)", UNEVEN)
    columns = ["DenDF", "F value", "Pr(>F)"]
    assert_allclose(model.compare(smaller)[columns].iloc[1], model.anova().loc["group:time", columns])
    assert model.compare(lmer("log(il6) ~ age + (1|donor)", UNEVEN))["Pr(>Chisq)"].isna().all()
    with pytest.raises(InputError, match="fitted to 36 and 32 rows"):
        model.compare(lmer("log(il6) ~ 1 + (1|donor)", DATA))
    with pytest.raises(InputError, match="differ in their responses"):
        model.compare(lmer("il6 ~ 1 + (1|donor)", UNEVEN))


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_units_change_no_test_and_no_interval(unit):
    formula = "y ~ group * day + (day|donor)"
    table = UNEVEN.assign(y=np.log(UNEVEN["il6"]) + np.sin(UNEVEN.index // 3) * UNEVEN["day"])
    plain, scaled = (
        lmer(formula, table),
        lmer(formula, table.assign(y=table["y"] * unit, day=table["day"] * 1e6)),
    )
    assert_allclose(scaled.anova()["Pr(>F)"], plain.anova()["Pr(>F)"], rtol=1e-5)
    factors = np.array([1, 1 / unit, 1e-6, 1, 1, 1, 1e-6, 1e-6]) * unit
    assert_allclose(scaled.confint().div(factors, axis=0), plain.confint(), rtol=1e-4)


def test_rows_without_a_value_are_dropped_and_counted():
    table = DATA.assign(il6=DATA["il6"].mask(DATA.index == 1), time=DATA["time"].mask(DATA.index == 5, "NA"))
    model = lmer(FORMULA, table.assign(unused=np.nan), weights=DATA["w"].mask(DATA.index.isin([9, 20]))[::-1])
    assert_frame_equal(model.coefficients, lmer(FORMULA, UNEVEN, weights=UNEVEN["w"].to_numpy()).coefficients)
    assert model.dropped["name"].tolist() == [1, 5, 9, 20]
    assert "2 samples ('9', '20'): no value of (weights)" in str(model)
    assert model.residuals.index.equals(UNEVEN.index)


@pytest.mark.parametrize(
    ("summaries", "named"),
    [
        ({"Total": "sum"}, 0),
        ({"Gesamt": "sum"}, 0),
        ({"MEAN": "mean", "SD": "std", "n": "count"}, 0),
        ({"D1 Total": "max", "Grand Total": "max"}, 1),
    ],
)
@pytest.mark.parametrize("column", ["donor", "tube"])
@pytest.mark.parametrize("shift", [0, -100])
def test_a_spreadsheet_s_row_of_totals_or_means_is_refused(summaries, named, column, shift):
    data = DATA.assign(il6=DATA["il6"] + shift, donor=pd.factorize(DATA["donor"])[0] + 1, tube="A")
    data = data[["tube", "donor", "day", "il6"]].reset_index(drop=True)
    rows = [data.drop(columns="tube").agg(summary) for summary in summaries.values()]
    below = pd.DataFrame(rows).assign(**{column: list(summaries)})
    table, formula = pd.concat([data, below], ignore_index=True), "il6 ~ day + (1|donor)"
    with pytest.raises(InputError, match=f"row '{36 + named}' holds totals or averages"):
        lmer(formula, table)
    assert f"Number of obs: {len(table)}," in lmer(formula, table, like_r=True).summary()


def test_a_measurement_that_only_resembles_a_summary_is_fitted():
    data = DATA.assign(donor=DATA["donor"].astype(str).replace({DATA["donor"].iloc[-1]: "Mean"}), note="")
    data.loc[data.index[-1], ["note", "il6"]] = "average", data["il6"].iloc[:-1].sum()
    assert "Number of obs: 36," in lmer("il6 ~ day + (1|donor)", data).summary()
    scores = pd.DataFrame({"donor": [*"aabbcc"], "x": [0, 1, 0, 0, 0, 1], "y": [2, 1, -1, 0, -1, 1]})
    assert "Number of obs: 6," in lmer("y ~ x + (1|donor)", scores).summary()


def test_an_offset_is_taken_from_the_response_and_given_back():
    shifted = lmer("I(log(il6) - log(age)) ~ time + (1|donor)", DATA)
    in_formula = lmer("log(il6) ~ offset(log(age)) + time + (1|donor)", DATA)
    for model in (in_formula, lmer("log(il6) ~ time + (1|donor)", DATA, offset=np.log(DATA["age"]))):
        assert_frame_equal(model.coefficients, shifted.coefficients)
        assert_allclose(model.fitted_values + model.residuals, np.log(DATA["il6"]))
        assert_allclose(model.predict(), model.fitted_values)
    at_50 = in_formula.marginal_means("time", at={"age": 50})["emmean"]
    assert_allclose(at_50, shifted.marginal_means("time")["emmean"] + np.log(50))


def test_new_rows_get_the_fitted_levels_centres_and_knots():
    table = UNEVEN.assign(
        day=pd.Timestamp("2020") + pd.to_timedelta(UNEVEN.index % 7, "D"), old=UNEVEN["age"] > 40
    )
    formula = "log(il6) ~ ordered(time) * group + ns(age, 2) + scale(day) + (1|old/donor)"
    model = lmer(formula, table, reference={"group": "treated"})
    new = table.iloc[[7, 2, 7]].assign(age=lambda rows: rows["age"].astype(float).mask([False, False, True]))
    assert_allclose(model.predict(new), [*model.fitted_values.iloc[[7, 2]], np.nan])
    stranger = new.assign(donor="D99").dropna()
    with pytest.raises(InputError, match=r"not fitted to the level 'D99:TRUE'.*allow_new_levels"):
        model.predict(stranger)
    with pytest.raises(InputError, match="not fitted to the level 'T4'"):
        model.predict(new.assign(time="T4"))
    with pytest.raises(InputError, match="'age' must hold numbers"):
        model.predict(new.assign(age="old"))
    simple = lmer(FORMULA, DATA)
    average = simple.predict(stranger[["group", "time"]], random_effects=False)
    assert_allclose(simple.predict(stranger, allow_new_levels=True), average)


def test_what_needs_an_empty_cell_is_nan():
    model = lmer(FORMULA, EMPTY_CELL)
    assert model.dropped["name"].tolist() == ["grouptreated:timeT3"]
    assert model.marginal_means("time", by="group")["emmean"].isna().tolist() == [True] + [False] * 5
    assert model.pairs("time", by="group")["p.value"].isna().tolist() == [True, True] + [False] * 4
    assert model.predict(DATA).isna().tolist() == (~DATA.index.isin(EMPTY_CELL.index)).tolist()
    other = lmer(FORMULA, EMPTY_CELL, reference={"group": "treated", "time": "T3"})
    assert_frame_equal(model.anova(), other.anova(), rtol=1e-5)


def test_a_confounded_main_effect_is_dropped_only_like_r():
    table, formula = DATA.assign(batch=DATA["group"].str[0]), "log(il6) ~ group + batch + (1|donor)"
    with pytest.raises(DesignError, match="'batcht' is confounded with 'grouptreated'"):
        lmer(formula, table)
    assert lmer(formula, table, like_r=True).anova().loc["batch", "NumDF"] == 0


def test_a_singular_fit_says_why():
    noise = np.tile([1.0, -2, 1], 12) * np.cos(np.arange(36) // 3)
    flat = lmer("y ~ day + (1|donor)", DATA.assign(y=noise))
    assert flat.is_singular
    assert "in (1 | donor), the variance of '(Intercept)' is estimated as zero" in str(flat)
    fan = lmer("y ~ day + (day|donor)", DATA.assign(y=noise + DATA["age"] * (1 + DATA["day"])))
    assert "the correlation of '(Intercept)' and 'day' is estimated as 1." in str(fan)
    assert "Singular" not in str(lmer(FORMULA, DATA))


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("time ~ age + (1|donor)", {}, InputError, "response 'time' must be numeric"),
        ("I(il6 > 9) ~ age + (1|donor)", {}, InputError, "no glmer"),
        ("cbind(il6, age) ~ time + (1|donor)", {}, FormulaError, "no glmer"),
        (FORMULA, {"family": "binomial"}, InputError, "no glmer"),
        ("~ time + (1|donor)", {}, FormulaError, "must name the response"),
        ("IL6 ~ time + (1|donor)", {}, FormulaError, "Did you mean 'il6'"),
        ("il6 ~ il6 + (1|donor)", {}, FormulaError, "cannot be a term too"),
        ("log(day - 1) ~ group + (1|donor)", {}, FormulaError, "infinite or undefined"),
        ("il6 ~ time", {}, DesignError, "no random term"),
        ("il6 ~ time + (1|site)", {}, DesignError, "at least two levels"),
        ("il6 ~ time + (1|donor:time)", {}, DesignError, "a level for each"),
        ("age ~ time + (1|donor)", {}, DesignError, "reproduced exactly"),
        ("il6 ~ time:offset(age) + (1|donor)", {}, FormulaError, "can only be added"),
        ("il6 ~ slip + (1|donor)", {}, InputError, "'Control'"),
        (FORMULA, {"weights": np.arange(36)}, InputError, "must be positive, got 0 in row '0'"),
        (FORMULA, {"weights": [1, 2]}, InputError, "each of the 36 rows"),
        (FORMULA, {"weights": DATA["w"].rename(str)}, InputError, "matched to the table by its index"),
        (FORMULA, {"reml": False, "ddf": "Kenward-Roger"}, InputError, "needs a fit by REML"),
    ],
)
def test_bad_input_is_refused_with_its_cause(formula, options, error, message):
    table = DATA.assign(site="north", slip=DATA["group"].mask(DATA.index == 0, "Control"))
    with pytest.raises(error, match=message):
        lmer(formula, table, **options)


def test_glmer_is_said_to_be_out_of_scope():
    with pytest.raises(AttributeError, match="use glmer in R"):
        cytepool.glmer  # noqa: B018


def test_a_model_survives_pickling_and_later_edits_of_its_table():
    table = DATA.copy()
    model = lmer("il6 ~ age + (1|donor)", table, weights="w")
    table.loc[:, ["il6", "age", "w"]] = 1
    assert str(pickle.loads(pickle.dumps(model))) == str(lmer("il6 ~ age + (1|donor)", DATA, weights="w"))


def test_a_notebook_shows_tables_in_which_names_stay_text():
    page = lmer(FORMULA, DATA.replace({"treated": "x<script>"}))._repr_html_()
    assert page.count("<table") == 4
    assert "<script>" not in page
    assert "groupx&lt;script&gt;" in page


@pytest.mark.parametrize("analysis", [cytepool.dream, cytepool.variance_partitioning])
def test_each_feature_of_many_has_the_tables_of_its_own_model(analysis):
    samples, right = UNEVEN.rename("s{}".format), "~ day + (1|time) + (1 + day|donor)"
    noise = np.random.default_rng(1).normal(size=(3, len(samples)))
    values = pd.DataFrame(noise + np.log(samples["il6"]).to_numpy(), list("abc"), samples.index)
    values.loc["b", "s3"], values.loc["c"] = np.nan, 4
    result = analysis(values, right, samples=samples, weights="w", check_scale=False)
    model = lmer(f"b {right}", samples.join(values.T), weights="w", reml=analysis is cytepool.dream)
    scale = 1 if analysis is cytepool.dream else result.part.fit.mean_weights[1] / samples["w"].mean()
    expected = model.variance_components
    expected.iloc[-1, 3:] *= [scale, scale**0.5]
    for found, own in ((result.variance_components, expected), (result.random_effects, model.random_effects)):
        assert_frame_equal(found.loc["b"].reset_index(drop=True), own, rtol=1e-4, atol=1e-7)
        assert found.loc["c"].iloc[:, -2:].isna().all(axis=None)


def test_a_cube_s_random_effects_say_whose_they_are():
    cube = cytepool.pseudobulk(simulate_cells(n_features=30), sample="sample", cell_type="cell_type")
    result = cytepool.dreamlet(cube, "~ group + (1|donor)")
    for name in ("variance_components", "random_effects"):
        assert_frame_equal(
            getattr(result, name).query("cell_type == 'type2'"), getattr(result["type2"], name)
        )
    linear = cytepool.dreamlet(cube, "~ group")
    assert linear.random_effects.empty
    assert set(linear.variance_components["grp"]) == {"Residual"}


@pytest.mark.parametrize("adjust", ["tukey", "none", "bonferroni", "sidak"])
def test_a_pair_s_interval_reaches_zero_at_its_adjusted_p_value(adjust):
    model = lmer(FORMULA, UNEVEN)
    p = (
        model.pairs(["time", "group"], adjust=adjust)
        .set_index("contrast")
        .loc["T1 treated - T3 treated", "p.value"]
    )
    table = model.pairs(["time", "group"], adjust=adjust, reverse=True, confidence=1 - p).set_index(
        "contrast"
    )
    assert table.loc["T3 treated - T1 treated", "lower.CL"] == pytest.approx(0, abs=1e-7)
    assert list(table.index[:3]) == [
        f"T{late} control - T{early} control" for late, early in ("21", "31", "32")
    ]


def test_double_bars_around_a_factor_give_the_model_of_its_levels():
    table = DATA.assign(late=DATA["day"] > 1)
    split, plain = (lmer(f"log(il6) ~ late + {term}", table) for term in ("(late||donor)", "(late|donor)"))
    assert_frame_equal(split.coefficients, plain.coefficients, rtol=1e-5)
    assert split.dropped["name"].tolist() == ["(1 | donor)"]
    assert list(split.ranova().index) == ["<none>", "late in (0 + late | donor)"]


def test_with_four_donors_the_default_intervals_hold_where_r_s_do_not():
    ours, theirs = (rates(SETTINGS["4 donors"], 40, like_r) for like_r in (False, True))
    between = [f"{method} armTRUE" for method in ("wald", "profile", "boot")]
    assert ours.drop("power").max() <= 0.1
    assert ours["power"] > 0.7
    assert theirs[[*between, "boot .sig01"]].min() > 0.1


def test_a_contrast_is_a_weighted_sum_of_means_and_can_be_a_pair():
    model = lmer(FORMULA, UNEVEN)
    weights = {"T1 - T2": {"T2": -1, "T1": 1}, "T1 - T3": [1, 0, -1], "T2 - T3": np.array([0, 1.0, -1])}
    options = {"by": "group", "adjust": "holm", "confidence": 0.9}
    assert_frame_equal(model.contrasts("time", weights, **options), model.pairs("time", **options))
    means = model.marginal_means("time", by="group", tests=True)
    assert_allclose(
        model.contrasts(["time", "group"], {"T2": {"T2 control": 1}})["p.value"], means["p.value"][1]
    )
    average = model.contrasts("time", {"all": [1 / 3] * 3}, by="group")["estimate"]
    assert_allclose(average, model.marginal_means("group")["emmean"])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "each of the 3 means, in this order: 'T1', 'T2'"),
        ([1, -1, np.nan], "needs a number"),
        (["1", "0", "-1"], "needs a number"),
        ({"t1": 1}, "a weight for 't1'"),
    ],
)
def test_weights_that_do_not_fit_the_means_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        lmer(FORMULA, DATA).contrasts("time", {"mine": weights})


def test_a_group_s_coefficients_give_its_fitted_values():
    model = lmer("log(il6) ~ age + (day|donor)", UNEVEN)
    own = model.group_coefficients["donor"].loc[UNEVEN["donor"]]
    assert list(own) == ["day", "(Intercept)", "age"]
    terms = np.column_stack([UNEVEN["day"], np.ones(len(UNEVEN)), UNEVEN["age"]])
    assert_allclose((own * terms).sum(axis=1), model.fitted_values)


def test_reml_likelihoods_compare_only_random_terms():
    model, smaller = (lmer(f"log(il6) ~ time + ({effects}|donor)", UNEVEN) for effects in ("day", "1"))
    assert_allclose(
        model.compare(smaller, refit=False)["Chisq"].iloc[1], model.ranova()["LRT"].iloc[1], atol=1e-6
    )
    assert model.ranova(reduce_terms=False)["Df"].iloc[1] == 3
    for other in (lmer(FORMULA, UNEVEN), lmer(smaller.formula, UNEVEN, reml=False)):
        with pytest.raises(InputError, match="same fixed effects"):
            model.compare(other, refit=False)
