"""What goes wrong for people who do this job, one kind of fault at a time."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import DesignError, FormulaError, InputError, dream, dream_voom, limma, limma_voom, voom
from cytepool.simulate import simulate_counts
from tests.analyses.studies import (
    COEF,
    FIXED,
    MIXED,
    assert_same_tests,
    counts,
    log_values,
    samples,
    unsorted,
)

pytestmark = pytest.mark.filterwarnings("error")

FROM_COUNTS = pytest.mark.parametrize(("analyse", "formula"), [(dream_voom, MIXED), (limma_voom, FIXED)])
FROM_LOGS = pytest.mark.parametrize(("analyse", "formula"), [(dream, MIXED), (limma, FIXED)])


@FROM_COUNTS
def test_samples_are_matched_by_name_whatever_the_order_and_extra_rows(analyse, formula):
    extra = samples().iloc[:2].rename(index=lambda name: f"lost_{name}").assign(group="aaa")
    shuffled = pd.concat([samples(), extra]).sample(frac=1, random_state=0)
    result = analyse(counts(), formula, samples=shuffled)
    assert_same_tests(result, analyse(counts(), formula, samples=samples()))
    assert "lost_sample01" in result.summary()


def test_a_sample_without_a_row_is_named_with_its_near_match():
    with pytest.raises(InputError, match=r"'Sample03'.*'sample03'"):
        dream_voom(counts().rename(columns={"sample03": "Sample03"}), MIXED, samples=samples())


@pytest.mark.parametrize("form", ["column", "series", "array", "table", "matrix"])
def test_a_sample_with_a_missing_covariate_is_dropped_with_its_weights(form):
    table = samples().assign(w=np.linspace(1, 4, 24), age=np.arange(24.0) % 7)
    table.loc["sample05", "age"] = np.nan
    table.loc["sample07", "rin"] = np.nan
    by_observation = counts() * 0 + table["w"]
    forms = {"column": "w", "series": table["w"][::-1], "array": table["w"].to_numpy()}
    forms |= {"table": by_observation.iloc[::-1, ::-1], "matrix": by_observation.to_numpy()}
    formula = "~ group + age + (1|donor)"
    result = dream_voom(counts(), formula, samples=table, weights=forms[form])
    expected = dream_voom(counts().drop(columns="sample05"), formula, samples=table, weights="w")
    assert_same_tests(result, expected, rtol=1e-6)
    assert result.dropped.query("kind == 'sample'").values.tolist() == [
        ["sample", "sample05", "no value of age"]
    ]


def test_voom_then_dream_drop_samples_in_step():
    table = samples()
    table.loc["sample05", "age"] = np.nan
    table.loc["sample09", "rin"] = np.nan
    weighted = voom(counts(), "~ group + age", samples=table)
    result = dream(weighted, "~ group + rin + (1|donor)", samples=table)
    kept = weighted.log_cpm.drop(columns="sample09")
    assert_same_tests(
        result, dream(kept, "~ group + rin + (1|donor)", samples=table, weights=weighted.weights)
    )
    assert list(result.dropped.query("kind == 'sample'")["name"]) == ["sample05", "sample09"]


@FROM_LOGS
def test_a_feature_with_a_missing_value_is_fitted_on_the_others(analyse, formula):
    values = log_values().iloc[:5]
    values.iloc[2, 3] = np.nan
    table = unsorted(analyse(values, formula, samples=samples()), moderated=False)
    alone = unsorted(analyse(values.iloc[[2]].dropna(axis=1), formula, samples=samples()), moderated=False)
    np.testing.assert_allclose(table.iloc[[2]][["logFC", "t", "df"]], alone[["logFC", "t", "df"]], rtol=1e-6)
    assert table["P.Value"].notna().all()


@FROM_LOGS
def test_flat_rows_keep_their_place_and_a_tiny_row_tests_as_if_unscaled(analyse, formula):
    values = log_values()
    values.iloc[0], values.iloc[1], values.iloc[2] = 0.0, 7.0, values.iloc[3] * 0.001
    result = analyse(values, formula, samples=samples())
    table = unsorted(result, moderated=False)
    assert list(table["status"][:3]) == ["constant", "constant", "ok"]
    assert table["P.Value"][:2].isna().all()
    np.testing.assert_allclose(table["t"].iloc[2], table["t"].iloc[3], rtol=1e-6)
    assert list(result.top_table(COEF).index[-2:]) == list(values.index[:2])


def test_a_gene_constant_within_donors_affects_no_other():
    values = log_values()
    values.iloc[0] = np.repeat(np.arange(12.0), 2)
    table = unsorted(dream(values, MIXED, samples=samples()))
    assert table["status"].iloc[0] == "reproduced exactly by the model"
    pd.testing.assert_frame_equal(table[1:], unsorted(dream(values[1:], MIXED, samples=samples())))


@pytest.mark.parametrize("formula", [MIXED, FIXED])
def test_a_dominant_gene_leaves_the_weights_finite_and_positive(formula):
    data = counts().astype(float)
    data.iloc[0] = 1e9 + np.arange(24) * 1e6
    weights = voom(data, formula, samples=samples()).weights
    assert (np.isfinite(weights) & (weights > 0)).all(axis=None)


@pytest.mark.parametrize(
    "options", [{"formula": "~ Sex"}, {"block": "Sex"}, {"weights": "Sex"}, {"reference": {"Sex": "male"}}]
)
def test_a_misspelt_column_is_named_with_its_near_match(options):
    with pytest.raises(FormulaError, match=r"'Sex'.*Did you mean 'sex'"):
        limma_voom(counts(), **{"formula": "~ group", **options}, samples=samples())


def test_numeric_codes_are_a_slope_and_the_summary_says_so():
    result = limma_voom(counts(), "~ group + batch", samples=samples().assign(batch=[1, 2, 3] * 8))
    assert result.coefficient_names[-1] == "batch"
    assert "batch: numeric" in result.summary()
    assert "factor(batch)" in result.summary()


def test_a_stray_word_among_numbers_is_named():
    table = samples().astype({"rin": object})
    table.loc["sample04", "rin"] = "failed"
    with pytest.raises(InputError, match=r"'sample04' has 'failed'"):
        limma_voom(counts(), "~ group + rin", samples=table)


@pytest.mark.parametrize("typed", ["Control", "control."])
def test_a_level_typed_another_way_does_not_become_a_group(typed):
    table = samples()
    table.loc["sample03", "group"] = typed
    with pytest.raises(InputError, match=f"'sample03' has '{typed}' where 11 others have 'control'"):
        limma_voom(counts(), FIXED, samples=table)
    summary = limma_voom(counts(), "~ factor(group)", samples=table).summary()
    assert "look alike" in summary
    assert summary.count("factor(group) has") == 1


@pytest.mark.parametrize(
    ("column", "reference", "coefficient"),
    [
        (["Treated", "control"] * 12, "control", "groupTreated"),
        ([True, False] * 12, "FALSE", "groupTRUE"),
        (pd.Categorical(["a", "z"] * 12, categories=["unused", "z", "a"]), "z", "groupa"),
    ],
)
def test_the_reference_level_is_rs_and_is_shown(column, reference, coefficient):
    result = limma_voom(counts(), "~ group", samples=samples().assign(group=column))
    assert result.coefficient_names == ("(Intercept)", coefficient)
    assert f"reference '{reference}'" in result.summary()


@pytest.mark.parametrize("level", ["high dose", "anti-TNF", "CD4+", "wt/ko"])
def test_awkward_levels_work_in_a_contrast_with_backticks(level):
    table = samples().replace({"treated": level})
    contrasts = {COEF + "!": f"`group{level}` - groupcontrol"}
    result = dream_voom(counts(), "~ 0 + group + sex + (1|donor)", samples=table, contrasts=contrasts)
    expected = unsorted(dream_voom(counts(), MIXED, samples=samples()))
    np.testing.assert_allclose(unsorted(result, COEF + "!")["t"], expected["t"], rtol=1e-5)


def test_an_absent_first_level_is_explained():
    with pytest.raises(FormulaError, match="'control' is the reference level of group"):
        limma_voom(
            counts(), "~ 0 + sex + group", samples=samples(), contrasts={"c": "grouptreated - groupcontrol"}
        )


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("~ group + run", r"(?s)(?=.*grouptreated)(?=.*runsecond)"),
        ("~ group + run + (1|donor)", r"(?s)(?=.*grouptreated)(?=.*runsecond)"),
        ("~ id", "id"),
        ("~ group + (1|id)", "id"),
        ("~ group + (1|site)", "site"),
        ("~ donor + (1|donor)", "donor"),
    ],
)
def test_a_model_that_cannot_be_estimated_is_refused_before_any_fitting(formula, named, monkeypatch):
    monkeypatch.delattr(cytepool.stats, "filter_by_expression")
    table = samples().assign(run=["first", "second"] * 12, id=samples().index, site="north")
    with pytest.raises(DesignError, match=named):
        dream_voom(counts(), formula, samples=table)


def test_genes_without_a_donor_effect_are_valid_and_flagged():
    data, _ = simulate_counts(samples(), "~ group", n_features=50)
    table = dream_voom(data, MIXED, samples=samples()).top_table(COEF)
    assert set(table["status"]) == {"ok"}
    assert table["P.Value"].between(0, 1).all()
    assert 10 < table["boundary"].sum() < 40


def test_a_fixed_factor_in_a_variance_partition_gets_the_formula_that_works():
    with pytest.raises(DesignError, match=r"\(1 \| group\)") as caught:
        cytepool.variance_partitioning(log_values(), "~ group + (1|donor)", samples=samples())
    advice = "~" + str(caught.value).split("~")[-1]
    result = cytepool.variance_partitioning(log_values(), advice, samples=samples())
    assert list(result.fractions) == ["donor", "group", "Residuals"]


@pytest.mark.parametrize(
    ("analyse", "data", "formula"),
    [
        (dream_voom, counts, MIXED),
        (limma_voom, counts, FIXED),
        (dream, log_values, MIXED),
        (limma, log_values, FIXED),
    ],
)
def test_weights_are_used_and_a_misspelt_option_is_refused(analyse, data, formula):
    table = samples().assign(w=[1e-8] + [1.0] * 23)
    spoilt = data().astype(float)
    spoilt.iloc[0, 0] *= 4
    clean, weighted, plain = (
        unsorted(analyse(values, formula, samples=table, weights=weights))["logFC"].iloc[0]
        for values, weights in [(data(), "w"), (spoilt, "w"), (spoilt, None)]
    )
    assert abs(weighted - clean) < 0.005 < 0.1 < abs(plain - clean)
    with pytest.raises(TypeError, match="weigths"):
        analyse(data(), formula, samples=table, weigths="w")


def test_memory_grows_in_proportion_to_the_features():
    def peak(n_features):
        table = samples()[:6]
        data, _ = simulate_counts(table, "~ group", n_features=n_features)
        tracemalloc.start()
        limma_voom(data, "~ group", samples=table, n_threads=1).top_table()
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(100)  # Loads the kernels.
    assert peak(100_000) < 11 * peak(10_000)


@FROM_LOGS
def test_a_single_feature_is_tested(analyse, formula):
    result = analyse(log_values()[:1], formula, samples=samples())
    assert result.top_table(COEF)["t"].item() == pytest.approx(
        result.top_table(COEF, moderated=False)["t"].item()
    )


def test_a_single_feature_has_a_variance_partition_but_no_voom_trend():
    result = cytepool.variance_partitioning(log_values()[:1], "~ (1|donor)", samples=samples())
    assert result.fractions.sum(axis=1).item() == pytest.approx(1)
    with pytest.raises(InputError, match="at least two features"):
        voom(counts()[:1], FIXED, samples=samples())


@FROM_LOGS
def test_negative_log_intensities_are_fine_without_voom(analyse, formula):
    shifted, plain = (
        unsorted(analyse(log_values() - shift, formula, samples=samples())) for shift in (30, 0)
    )
    np.testing.assert_allclose(shifted["t"], plain["t"], rtol=1e-6)


@pytest.mark.parametrize("shift", [0, 12])
def test_voom_refuses_log_values_and_says_what_to_use(shift):
    with pytest.raises(InputError, match="use limma or dream"):
        dream_voom(log_values() - shift, MIXED, samples=samples())


@pytest.mark.parametrize("analyse", [dream, limma, cytepool.variance_partitioning])
@pytest.mark.parametrize("estimated", [False, True])
def test_counts_are_not_modelled_as_log_values(analyse, estimated):
    data = counts() * 1.01 if estimated else counts()
    data.iloc[0, 0] = 0
    with pytest.raises(InputError, match=r"look like counts.*voom"):
        analyse(data, FIXED, samples=samples())
    assert len(analyse(data, FIXED, samples=samples(), check_scale=False).residuals) == len(data)


@FROM_COUNTS
def test_genes_with_one_symbol_keep_their_own_results_and_annotation(analyse, formula):
    data = counts()
    data.iloc[1] = 0
    expected = analyse(data, formula, samples=samples()).top_table(COEF)
    twins = data.assign(gene_id=data.index).set_axis(["TWIN", "EMPTY", "TWIN", *data.index[3:]])
    table = analyse(twins, formula, samples=samples()).top_table(COEF)
    assert list(table.loc["TWIN", "gene_id"].sort_values()) == ["gene001", "gene003"]
    pd.testing.assert_frame_equal(table.set_index("gene_id"), expected, check_names=False)
