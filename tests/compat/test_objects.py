"""Subsets, assignments and labels: what R's own objects cannot show."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from cytepool.compat import EList, Fields, edgeR, limma, model_matrix, p_adjust
from cytepool.errors import InputError
from rparity.analyses.calls.results import tables_of_result
from tests.compat.studies import analysed

pytestmark = pytest.mark.filterwarnings("ignore:The fits of", "error::FutureWarning")


@pytest.fixture
def s():
    return analysed()


def snapshot(value):
    return {name: table.copy() for name, table in tables_of_result("", value).items()}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in found:
        assert_frame_equal(found[name], expected[name], obj=name)


def scribble(value):
    """Overwrite every number that the result holds, in place, and rename its axes."""
    if isinstance(value, Fields):
        for each in value.fields().values():
            scribble(each)
    elif isinstance(value, pd.DataFrame):
        for place in np.flatnonzero([dtype.kind in "if" for dtype in value.dtypes]):
            value.iloc[:, place] = -7
        value.index = [f"row{k}" for k in range(len(value))]
    elif isinstance(value, pd.Series) and value.dtype.kind in "if":
        value.iloc[:] = -7
    elif isinstance(value, np.ndarray):
        value[...] = 7


SETS = {"a": ["g1", "g2", "g6"], "b": np.arange(10, 30)}
CALLS = {
    "DGEList": lambda s: edgeR.DGEList(s.counts, s.samples["size"], samples=s.samples, genes=s.genes),
    "all rows": lambda s: s.y[:, :],
    "a full mask": lambda s: s.v[np.ones(45, dtype=bool), s.v.columns],
    "a slice": lambda s: s.v[:9, 2:],
    "a slice of a fit": lambda s: s.fit[:9, 1:],
    "calcNormFactors": lambda s: edgeR.calcNormFactors(s.y, "RLE"),
    "cpm": lambda s: edgeR.cpm(s.y),
    "sumTechReps": lambda s: edgeR.sumTechReps(s.y),
    "voomLmFit": lambda s: edgeR.voomLmFit(s.y, s.X, s.samples["donor"], sample_weights=True, save_plot=True),
    "voom": lambda s: limma.voom(s.y, s.X, weights=s.v.weights, save_plot=True),
    "voomWithQualityWeights": lambda s: limma.voomWithQualityWeights(s.y, s.X),
    "vooma": lambda s: limma.vooma(s.v),
    "vooma of a table": lambda s: limma.vooma(s.v.E, s.X),
    "lmFit": lambda s: limma.lmFit(s.v, block=s.samples["donor"], correlation=0.2),
    "robust lmFit": lambda s: limma.lmFit(s.v, method="robust"),
    "contrasts_fit": lambda s: limma.contrasts_fit(s.fit, [0, 1, -1, 0]),
    "eBayes": lambda s: limma.eBayes(s.fit, trend=True, robust=True),
    "treat": lambda s: limma.treat(s.fit),
    "topTable": lambda s: limma.topTable(s.fit, "timeT2", np.inf, sort_by="none"),
    "decideTests": lambda s: limma.decideTests(s.fit),
    "no normalisation": lambda s: limma.normalizeBetweenArrays(s.v.E, "none"),
    "normalizeCyclicLoess": lambda s: limma.normalizeCyclicLoess(s.v.E),
    "removeBatchEffect": lambda s: limma.removeBatchEffect(s.v.E, s.samples["batch"]),
    "no batch": lambda s: limma.removeBatchEffect(s.v),
    "avereps": lambda s: limma.avereps(s.v),
    "residuals": lambda s: limma.residuals(s.fit, s.v),
    "fry": lambda s: limma.fry(s.v, SETS, gene_weights=s.genes["sign"]),
    "plotMDS": lambda s: limma.plotMDS(s.v),
    "p_adjust": lambda s: p_adjust(s.fit.p_value, "none"),
    "model_matrix": lambda s: model_matrix("~ 0 + rin", s.samples, xlev={"arm": ["sick", "healthy"]}),
}


@pytest.mark.parametrize("name", CALLS)
def test_neither_a_call_nor_an_edit_of_its_result_changes_the_arguments(name, s):
    before = snapshot(vars(s))
    scribble(CALLS[name](s))
    assert_same(snapshot(vars(s)), before)


@pytest.mark.parametrize("name", ["eBayes", "treat", "lmFit", "voom", "voomLmFit", "DGEList"])
def test_a_later_edit_of_the_arguments_does_not_reach_the_result(name, s):
    expected, result = snapshot(CALLS[name](analysed())), CALLS[name](s)
    for each in vars(s).values():
        scribble(each)
    assert_same(snapshot(result), expected)


def test_masks_names_slices_and_computed_positions_choose_alike(s):
    expected, names = snapshot(s.v[3:6, :]), ["g4", "g5", "g6"]
    mask = s.v.index.isin(names)
    for rows in names, pd.Index(names), mask, mask.tolist(), pd.Series(mask, s.v.index), np.arange(3, 6):
        assert_same(snapshot(s.v[rows, :]), expected)


def test_an_edited_field_is_used_and_subset(s):
    s.v.weights = np.ones(s.v.shape)
    assert_frame_equal(limma.lmFit(s.v[:5, :]).coefficients, limma.lmFit(s.v.E[:5], s.X).coefficients)
    s.fit.p_value.loc["g9", "timeT2"] = 0
    assert limma.topTable(s.fit, "timeT2", sort_by="p").index[0] == "g9"
    s.fit.genes = None
    assert "symbol" not in limma.topTable(s.fit, "timeT2")


def test_an_edit_of_t_does_not_reach_an_f_that_was_not_read_yet(s):
    edited, kept = (s.fit[:, ["timeT2", "timeT3"]] for _ in range(2))
    edited.t.iloc[:, :] = 0.0
    assert_series_equal(edited.F, kept.F)


def test_renaming_reaches_every_field(s):
    s.fit.index, s.fit.columns = s.genes["symbol"], list("abcd")
    assert limma.topTable(s.fit[["G3", "G1"], :], "b", sort_by="none").index.tolist() == ["G3", "G1"]


def test_objects_can_be_pickled_before_their_fields_are_read(s):
    assert_same(snapshot(pickle.loads(pickle.dumps(s.fit))), snapshot(analysed().fit))


def test_a_misspelt_field_is_an_error_and_an_absent_one_none(s):
    assert limma.lmFit(s.v).t is None
    with pytest.raises(AttributeError, match="no field 'weigths'"):
        _ = s.v.weigths


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda s: limma.topTable(s.fit, coef=2), "R's 2 means 'timeT2'"),
        (lambda s: limma.topTable(s.fit, coef=np.array([2, 3])), "mean 'timeT2', 'timeT3'"),
        (lambda s: limma.topTable(s.fit, coef=0), "They are '\\(Intercept\\)'"),
        (lambda s: limma.topTreat(limma.treat(s.fit), coef=4), "R's 4 means 'armsick'"),
        (lambda s: limma.contrasts_fit(s.fit, coefficients=-1), "all but '\\(Intercept\\)'"),
        (lambda s: limma.camera(s.v, SETS, contrast=2), "R's 2 means 'timeT2'"),
        (lambda s: limma.camera(s.v, [1, 2, 3]), "R's 1 means 'g1'"),
        (lambda s: edgeR.calcNormFactors(s.y, refColumn=1), "R's 1 means 's1'"),
        (lambda s: s.fit[:, 2], "R's 2 means 'timeT2'"),
        (lambda s: s.y[[1, 2], :], "R's 1 means 'g1'"),
    ],
)
def test_a_number_that_may_be_rs_is_refused_with_its_name(call, meant, s):
    with pytest.raises(InputError, match=meant):
        call(s)


@pytest.mark.parametrize(
    "call",
    [
        lambda s: edgeR.DGEList(s.counts, samples=s.samples[::-1]),
        lambda s: edgeR.DGEList(s.counts, group=s.samples["time"][::-1]),
        lambda s: edgeR.DGEList(s.counts, genes=s.genes[::-1]),
        lambda s: edgeR.filterByExpr(s.y, s.X[::-1]),
        lambda s: edgeR.rpkm(s.y, s.genes["Length"][::-1]),
        lambda s: s.y[edgeR.filterByExpr(s.y)[::-1], :],
        lambda s: limma.voom(s.y, s.X[::-1]),
        lambda s: limma.voom(s.y, s.X, lib_size=s.samples["size"][::-1]),
        lambda s: limma.voom(s.y.copy(samples=s.y.samples[::-1]), s.X),
        lambda s: limma.lmFit(s.v.copy(E=s.v.E[::-1])),
        lambda s: limma.lmFit(s.v, weights=s.v.weights.iloc[:, ::-1]),
        lambda s: limma.lmFit(s.v, block=s.samples["donor"][::-1], correlation=0.1),
        lambda s: limma.duplicateCorrelation(s.v, block=s.samples["donor"][::-1]),
        lambda s: limma.removeBatchEffect(s.v, s.samples["batch"][::-1]),
        lambda s: limma.contrasts_fit(s.fit, limma.makeContrasts("timeT3 - timeT2", levels=s.X)[::-1]),
        lambda s: limma.eBayes(s.fit, trend=s.fit.Amean[::-1]),
        lambda s: limma.topTable(s.fit.copy(genes=s.genes[::-1]), "timeT2"),
        lambda s: limma.residuals(s.fit, s.v.E[::-1]),
    ],
)
def test_labels_in_another_order_are_refused(call, s):
    with pytest.raises(InputError, match="in another order"):
        call(s)


def test_labels_that_are_not_the_datas_are_paired_by_position(s):
    for design in s.X.reset_index(drop=True), s.X.rename(index=str.upper), s.X.to_numpy():
        assert_series_equal(limma.lmFit(s.v, design).sigma, s.fit.sigma)


def test_genes_named_by_numbers_are_chosen_by_name(s):
    v = EList(E=s.v.E.set_axis(np.arange(45) * 3 + 1))
    assert v[[4, 1], :].E.iloc[:, 0].tolist() == s.v.E.iloc[[1, 0], 0].tolist()
    assert limma.ids2indices({"a": ["4", "7"]}, v.index)["a"].tolist() == [1, 2]
    with pytest.raises(InputError, match="names or positions"):
        v[np.array([4, 1]), :]


def test_a_dgelist_takes_its_own_order_of_arguments(s):
    assert_frame_equal(edgeR.cpm(s.y, False, True), edgeR.cpm(s.y, normalized_lib_sizes=False, log=True))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda s: edgeR.filterByExpr(s.y, mincount=50), "mincount"),
        (lambda s: edgeR.cpm(s.y, lib_size=s.samples["size"]), "lib_size"),
        (lambda s: edgeR.voomLmFit(s.y, prior_weights=1, sample_weights=True), "Prior weights"),
        (lambda s: limma.lmFit(s.v, block=s.samples["donor"]), "correlation"),
        (lambda s: limma.lmFit(s.v, maxit=5), "maxit"),
        (lambda s: limma.lmFit(s.v, method="robust", psi="bisquare"), "psi"),
        (lambda s: limma.lmFit(s.v, method="robust", block=s.samples["donor"], correlation=0.1), "block"),
        (lambda s: limma.lmFit(s.y, s.X), "DGEList holds counts"),
        (lambda s: limma.lmFit(s.v, "~ time"), "model_matrix"),
        (lambda s: limma.voom(s.y, s.X[:6]), "6 samples, but the data has 12"),
        (lambda s: limma.normalizeBetweenArrays(s.v.E, "Aquantile"), "method"),
        (lambda s: limma.normalizeBetweenArrays(s.v.E, "scale", span=0.2), "span"),
        (lambda s: limma.topTable(limma.lmFit(s.v)), "eBayes"),
        (lambda s: p_adjust(limma.lmFit(s.v).p_value), "only after eBayes"),
        (lambda s: limma.topTable(s.fit, "timeT9"), "Did you mean 'timeT"),
        (lambda s: limma.plotMDS(s.y, method="bcv"), "method"),
        (lambda s: model_matrix("~ time", s.samples, contrasts_arg={"time": "contr.own"}), "contrasts_arg"),
        (lambda s: model_matrix("~ time", s.samples, contrasts_arg={"tme": "contr.sum"}), "are 'time'"),
        (lambda s: model_matrix("~ time", s.samples, contrasts_arg={"time": [1, -1]}), "for 2 levels"),
        (lambda s: model_matrix("~ time + (1|donor)", s.samples), "random terms"),
    ],
)
def test_what_is_not_supported_is_an_error_that_names_it(call, name, s):
    with pytest.raises((InputError, TypeError), match=name):
        call(s)


def test_a_gene_without_noise_is_named_and_can_be_counted_as_in_r(s):
    s.v.E.loc["g2"] = 3.0
    with pytest.warns(UserWarning, match="'g2' exactly"):
        fit = limma.lmFit(s.v)
    assert fit.coefficients.loc["g2"].round(9).tolist() == [3, 0, 0, 0]
    assert limma.eBayes(fit).t.loc["g2"].isna().all()
    assert limma.eBayes(fit.copy(sigma=fit.sigma.fillna(0))).df_prior < limma.eBayes(fit).df_prior / 2


def test_a_factor_takes_a_coding_of_ones_own(s):
    coding = pd.DataFrame({"slope": [-1, 0, 2]}, ["T1", "T2", "T3"])
    design = model_matrix("~ time", s.samples, contrasts_arg={"time": coding})
    assert list(design) == ["(Intercept)", "timeslope"]
    assert design["timeslope"].tolist() == s.samples["time"].map(coding["slope"]).tolist()
    with pytest.raises(InputError, match="levels in another order"):
        model_matrix("~ time", s.samples, contrasts_arg={"time": coding[::-1]})


def test_a_fit_knows_the_terms_of_a_renamed_design_but_not_of_a_rearranged_one(s):
    design = model_matrix("~ time + x", s.samples.assign(x=np.arange(len(s.samples)) ** 2))
    design.columns = list("abcd")
    assert limma.lmFit(s.v.E, design).assign.tolist() == [0, 1, 1, 2]
    assert limma.lmFit(s.v.E, design[list("adbc")]).assign is None
    assert limma.lmFit(s.v.E, design[list("abd")]).assign is None
