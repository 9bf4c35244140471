"""What holds without R. The recorded sequences of calls compare every field with R's."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool.compat import DGEList, EList, edgeR, limma, variancePartition
from cytepool.errors import InputError, LimitError
from cytepool.simulate import simulate_study
from rparity.user.port.proof import recorded_tables

FORMULA = "~ group + sex + (1|donor)"
BOTH = ["grouptreated", "sexmale"]


@pytest.fixture(scope="module")
def study():
    return simulate_study("small", n_features=120)


@pytest.fixture(scope="module")
def v(study):
    y = edgeR.calcNormFactors(DGEList(study.counts))
    return variancePartition.voomWithDreamWeights(y, FORMULA, study.samples)


@pytest.fixture(scope="module")
def fit(study, v):
    return variancePartition.eBayes(variancePartition.dream(v, FORMULA, study.samples))


@pytest.mark.parametrize("coef", ["grouptreated", BOTH])
def test_the_chain_gives_the_labelled_levels_table(study, fit, coef):
    result = cytepool.dream_voom(
        study.counts, FORMULA, samples=study.samples, like_r=True, filter_features=False
    )
    table = variancePartition.topTable(fit, coef, number=np.inf)
    pd.testing.assert_frame_equal(table, result.top_table(coef)[table.columns], check_names=False, rtol=1e-6)


def test_a_subset_keeps_each_genes_own_df_in_an_f_test(fit):
    whole = variancePartition.topTable(fit, BOTH, np.inf, sort_by="none")
    part = fit[fit.index[:20:-3], BOTH[::-1]]
    np.testing.assert_allclose(part.F_p_value, whole["P.Value"].iloc[:20:-3], rtol=1e-9)
    np.testing.assert_allclose(fit.F_p_value, whole["P.Value"], rtol=1e-9)


def test_fields_that_are_read_late_are_those_of_the_fit_as_it_was_made(study, v, fit):
    data = v.copy()
    late = variancePartition.eBayes(variancePartition.dream(data, FORMULA, study.samples))
    data.E.iloc[:, 0] += 1
    data.weights.iloc[:, 1] *= 9
    late.t.iloc[:] = 0
    late = pickle.loads(pickle.dumps(late))
    for name in ("residuals", "hatvalues", "p_value", "lods", "F", "F_p_value", "cov_coefficients_list"):
        np.testing.assert_allclose(getattr(late, name), getattr(fit, name), rtol=1e-6, atol=1e-9)


def test_a_sample_without_a_variable_leaves_with_its_library_size(study):
    samples, sizes = study.samples.copy(), study.counts.sum() * np.linspace(1, 3, 24)
    samples.loc[samples.index[2], "sex"], kept = None, samples.index.delete(2)
    with pytest.warns(UserWarning, match="no value for 'sex'"):
        v = variancePartition.voomWithDreamWeights(study.counts, FORMULA, samples, sizes)
    alone = variancePartition.voomWithDreamWeights(
        study.counts[kept], FORMULA, samples.loc[kept], sizes[kept]
    )
    pd.testing.assert_frame_equal(v.weights, alone.weights)


def test_a_gene_without_a_fit_keeps_its_row_and_annotation(study, v):
    data = v.copy(genes=pd.DataFrame({"symbol": v.index.str.upper()}, v.index))
    data.E.iloc[3] = 5.0
    with pytest.warns(UserWarning, match=f"1 genes have no fit.*{v.index[3]}"):
        fit = variancePartition.eBayes(variancePartition.dream(data, FORMULA, study.samples))
    for coef in ("grouptreated", BOTH):
        table = variancePartition.topTable(fit, coef, np.inf)
        assert list(table.index[table["P.Value"].isna()]) == [v.index[3]]
        assert (table["symbol"] == table.index.str.upper()).all()


def test_each_genes_model_is_the_one_behind_the_fractions(study, v):
    inputs = v[:3, :], "~ (1|donor) + (1|group)", study.samples
    models = variancePartition.fitVarPartModel(*inputs)
    fractions, gene = variancePartition.extractVarPart(models), v.index[1]
    variances = models[gene].variance_components.set_index("grp")["vcov"]
    np.testing.assert_allclose(fractions.loc[gene], variances / variances.sum(), atol=1e-7)
    np.testing.assert_allclose(
        variancePartition.residuals(models).loc[gene], models[gene].residuals, atol=1e-6
    )
    assert variancePartition.fitVarPartModel(*inputs, fxn=lambda model: model.aic)[gene] == models[gene].aic
    with pytest.raises(InputError, match=f"R's 2 means '{gene}'"):
        models[2]


def test_one_models_fractions_are_those_of_its_variances():
    data = pd.DataFrame({"y": [1.0, 2, 4, 6, 7, 10], "donor": list("aabbcc"), "w": [1.0, 2, 3, 1, 2, 3]})
    model = cytepool.lmer("y ~ (1|donor)", data)
    variances = model.variance_components["vcov"]
    np.testing.assert_allclose(variancePartition.calcVarPart(model, returnFractions=False), variances)
    np.testing.assert_allclose(variancePartition.calcVarPart(model), variances / variances.sum())
    with pytest.raises(InputError, match="weights with the mean 1"):
        variancePartition.calcVarPart(cytepool.lmer("y ~ (1|donor)", data, weights="w"))


@pytest.mark.parametrize("formula", ["~ group", "~ group + (1|donor)"])
def test_diff_var_holds_its_level_and_finds_a_wider_group(formula):
    rng, samples = (
        np.random.default_rng(0),
        pd.DataFrame({"group": list("ab") * 30, "donor": np.arange(60) // 6}),
    )
    values = rng.normal(size=(2000, 60))
    values[:200, 1::2] *= 2.5
    fit = variancePartition.diffVar(variancePartition.dream(values, formula, samples))
    called = fit.p_value["groupb"].to_numpy() < 0.05
    assert called[:200].mean() > 0.9
    assert 0.03 < called[200:].mean() < 0.07


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v, s, fit: variancePartition.dream(v, FORMULA, s[::-1]), "another order"),
        (lambda v, s, fit: variancePartition.dream(v, FORMULA, s, subset=[1]), "'subset'"),
        (lambda v, s, fit: variancePartition.dream(v, FORMULA, s, L=fit.contrasts[BOTH]), "needs a name"),
        (lambda v, s, fit: variancePartition.dream(v, FORMULA, s, L=fit.contrasts[::-1]), "another order"),
        (lambda v, s, fit: variancePartition.dream(EList(E=v.E, weights=v.E * 0), FORMULA, s), "positive"),
        (lambda v, s, fit: variancePartition.topTable(fit, 2), "R's 2 means 'grouptreated'"),
        (lambda v, s, fit: variancePartition.mvTest(fit, v, coef="sexmale", method="RE2C"), "'RE2C'"),
        (lambda v, s, fit: variancePartition.vcov(fit, v[::-1, :]), "another order"),
        (lambda v, s, fit: variancePartition.residuals(fit, type="pearson"), "pass y"),
        (lambda v, s, fit: variancePartition.getTreat(variancePartition.dream(v, FORMULA, s)), "Run eBayes"),
    ],
)
def test_what_would_give_other_numbers_is_refused(study, v, fit, call, message):
    with pytest.raises(InputError, match=message):
        call(v, study.samples, fit)


def test_limmas_functions_list_the_tests_of_a_mixed_model_but_make_none(fit):
    own = variancePartition.topTable(fit, "sexmale", sort_by="B").drop(columns="z.std")
    pd.testing.assert_frame_equal(limma.topTable(fit, "sexmale"), own)
    for call in (limma.eBayes, limma.treat, lambda fit: limma.topTable(fit, list(fit.columns[:2]))):
        with pytest.raises(InputError, match="variancePartition"):
            call(fit)


def test_a_covariance_past_the_limit_is_refused(monkeypatch, v, fit):
    monkeypatch.setattr(cytepool.limits, "JOINT_COVARIANCE_ROWS", 100)
    for call in (variancePartition.vcov, variancePartition.mvTest):
        with pytest.raises(LimitError, match="limit is 100"):
            call(fit, v, coef="sexmale")


def test_a_later_edit_does_not_reach_the_fit_where_pandas_copies_on_write(study, v, fit):
    with pd.option_context("mode.copy_on_write", True) if pd.__version__ < "3" else nullcontext():
        test_fields_that_are_read_late_are_those_of_the_fit_as_it_was_made(study, v, fit)


def test_the_test_of_a_ported_script_finds_the_intervals_of_the_fractions(study, v):
    limits = variancePartition.varPartConfInf(v[:2, :], "~ (1|donor)", study.samples, nsim=20)
    ours, as_recorded = (recorded_tables("varPartConfInf", each) for each in (limits, [*limits.values()]))
    assert ours.keys() == as_recorded.keys() != set()


def test_a_fit_keeps_the_formulas_variables_in_the_tables_order():
    samples = pd.DataFrame({"donor": list("aabbcc"), "unused": 1, "time": [0, 1] * 3})
    fit = variancePartition.dream([[1.0, 2, 4, 6, 7, 10]], "~ time + (1|donor)", samples)
    assert list(fit.data) == ["donor", "time"]
