import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cytepool import InputError, LimitError, dream, dream_voom, limits, limma, limma_voom, voom
from cytepool.files import Expression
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


@pytest.fixture(scope="module")
def expected():
    return limma_voom(counts(), FIXED, samples=samples())


def as_anndata(convert=np.asarray):
    matrix = convert(counts().to_numpy().T)
    return anndata.AnnData(
        matrix, samples().astype({"group": "category"}), pd.DataFrame(index=counts().index)
    )


def expression(**fields):
    return Expression(counts(), pd.DataFrame(index=counts().index), **fields)


@pytest.mark.parametrize(
    "form",
    [lambda c: c.T, lambda c: c.astype("Int64"), lambda c: c.astype(np.float32), pd.DataFrame.reset_index],
)
def test_tables_in_any_form(form, expected):
    assert_same_tests(limma_voom(form(counts()), FIXED, samples=samples()), expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata(convert, expected):
    assert_same_tests(limma_voom(as_anndata(convert), FIXED), expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_anndata_on_disk(convert, expected, tmp_path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        as_anndata(convert).write_h5ad(tmp_path / "study.h5ad")
    backed = anndata.read_h5ad(tmp_path / "study.h5ad", backed="r")
    assert_same_tests(limma_voom(backed, FIXED), expected)
    backed.file.close()


def test_layers(expected):
    data = as_anndata()
    data.layers["counts"], data.X = data.X, np.log1p(data.X)
    assert_same_tests(limma_voom(data, FIXED, layer="counts"), expected)
    with pytest.raises(InputError, match=r"layer \('counts'\)"):
        limma_voom(data, FIXED)
    with pytest.raises(InputError, match="Did you mean 'counts'"):
        limma_voom(data, FIXED, layer="count")
    with pytest.raises(InputError, match="not one"):
        limma_voom(counts(), FIXED, samples=samples(), layer="counts")


def test_an_anndata_too_large_to_make_dense_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ANNDATA_VALUES", 1000)
    with pytest.raises(LimitError, match="pseudobulk"):
        limma_voom(as_anndata(sparse.csr_matrix), FIXED)


def test_annotation_comes_first_and_never_takes_a_statistics_name():
    data = as_anndata()
    data.var = data.var.assign(symbol="A", status="known", t=1)
    table = limma_voom(data, FIXED).top_table(COEF)
    assert list(table)[:4] == ["symbol", "status.annotation", "t.annotation", "logFC"]
    assert set(table["status"]) == {"ok"}


def test_library_sizes_and_factors_that_come_with_the_data_are_kept():
    sizes, factors = counts().sum() * 3, pd.Series(np.linspace(0.8, 1.2, 24), samples().index)
    data = expression(samples=samples(), library_sizes=sizes[::-1], norm_factors=factors)
    result = voom(data, FIXED)
    np.testing.assert_array_equal(result.libraries, np.column_stack([sizes, factors]))
    assert "normalisation given" in result.summary()
    chosen = voom(data, FIXED, normalization="rle").libraries
    expected = voom(counts(), FIXED, samples=samples(), normalization="RLE", library_sizes=sizes).libraries
    pd.testing.assert_frame_equal(chosen, expected)


def test_factors_of_one_mean_not_yet_normalised(expected):
    data = expression(library_sizes=counts().sum(), norm_factors=counts().sum() * 0 + 1)
    assert_same_tests(limma_voom(data, FIXED, samples=samples()), expected)


def test_weights_that_come_with_log_values_are_used(expected):
    weighted = voom(counts(), FIXED, samples=samples())
    data = Expression(
        weighted.log_cpm, pd.DataFrame(index=counts().index), weights=weighted.weights, is_log=True
    )
    assert_same_tests(limma(data, FIXED, samples=samples()), expected)
    for logs in (data, weighted):
        with pytest.raises(InputError, match="log expression already"):
            limma_voom(logs, FIXED, samples=samples())


@pytest.mark.parametrize("transposed", [False, True])
def test_a_square_array_of_weights_lies_as_the_data_does(transposed):
    values = log_values()[:24]
    weights = values * 0 + np.random.default_rng(0).uniform(1, 9, values.shape)
    data, array = (values.T, weights.to_numpy().T) if transposed else (values, weights.to_numpy())
    assert_same_tests(*(limma(data, FIXED, samples=samples(), weights=each) for each in (array, weights)))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(23), "each of the 24 samples"),
        (np.arange(24.0), "got 0.0 for sample 'sample01'"),
        ("group", "must be numbers"),
        (pd.Series(1.0, samples().index[1:]), "weights have no value for 'sample01'"),
        (log_values()[1:], "no row for gene 'gene001'"),
    ],
)
def test_unusable_weights(weights, message):
    with pytest.raises(InputError, match=message):
        limma(log_values(), FIXED, samples=samples(), weights=weights)


def test_unnamed_weights_are_refused_when_they_could_follow_either_order():
    with pytest.raises(InputError, match="could follow either"):
        limma(log_values(), FIXED, samples=samples()[::-1], weights=np.arange(1.0, 25))


@pytest.mark.parametrize(
    ("analyse", "value", "message"),
    [
        (limma_voom, np.nan, "missing or infinite, but gene 'gene003' is nan in sample 'sample02'"),
        (limma_voom, -1, "negative, but gene 'gene003' is -1 in sample 'sample02'"),
        (limma, -np.inf, "finite or missing, but gene 'gene003' is -inf in sample 'sample02'"),
    ],
)
def test_a_bad_value_is_located_by_name(analyse, value, message):
    data = counts().astype(float)
    data.iloc[2, 1] = value
    with pytest.raises(InputError, match=message):
        analyse(data, FIXED, samples=samples())


def test_hopeless_data_is_refused_with_the_cause():
    with pytest.raises(InputError, match="'sample02' have no counts"):
        limma_voom(counts().assign(sample02=0), FIXED, samples=samples())
    with pytest.raises(InputError, match="pass the filter"):
        limma_voom(counts() % 2, FIXED, samples=samples())
    with pytest.raises(InputError, match="No gene could be fitted: constant"):
        dream(counts() * 0.0, MIXED, samples=samples())
    with pytest.raises(InputError, match="No sample is left"):
        limma_voom(counts(), FIXED, samples=samples().assign(sex=None))
    with pytest.raises(InputError, match="no sample table"):
        limma_voom(counts(), FIXED)
    with pytest.raises(TypeError, match=r"cytepool\.stats"):
        limma_voom(counts().to_numpy(), FIXED, samples=samples())


def test_the_inputs_are_neither_changed_nor_needed_afterwards():
    values, table, weights = log_values(), samples(), log_values()
    result = dream(values, MIXED, samples=table, weights=weights, reference={"sex": "male"})
    dream_voom(data := counts(), MIXED, samples=table)
    for given, original in [(values, log_values()), (table, samples()), (data, counts())]:
        pd.testing.assert_frame_equal(given, original)
    values.iloc[:], weights.iloc[:], table.loc[:, "donor"] = 0.0, 1.0, "x"
    again = dream(log_values(), MIXED, samples=samples(), weights=log_values(), reference={"sex": "male"})
    pd.testing.assert_frame_equal(result.remove_terms("donor"), again.remove_terms("donor"))
    pd.testing.assert_frame_equal(unsorted(result), unsorted(again))


def test_sample_weights_multiply_vooms_and_a_matrix_replaces_them(expected):
    weighted = voom(counts(), FIXED, samples=samples())
    assert_same_tests(limma(weighted, FIXED, weights=weighted.weights), expected)
    product = weighted.weights * samples()["rin"]
    assert_same_tests(limma(weighted, FIXED, weights="rin"), limma(weighted, FIXED, weights=product))


@pytest.mark.parametrize("transposed", [False, True])
def test_a_few_numbered_features_of_numbered_samples(transposed):
    values = pd.DataFrame(log_values().to_numpy()[:5])
    found = limma(values.T if transposed else values, FIXED, samples=samples().reset_index(drop=True))
    expected = limma(log_values().iloc[:5], FIXED, samples=samples())
    np.testing.assert_allclose(unsorted(found)["t"], unsorted(expected)["t"])


def test_weights_as_a_table_of_one_column():
    found = limma(log_values(), FIXED, samples=samples(), weights=samples()[["rin"]].iloc[::-1])
    assert_same_tests(found, limma(log_values(), FIXED, samples=samples(), weights="rin"))


@pytest.mark.parametrize("formula", [FIXED, MIXED])
def test_a_missing_value_needs_no_weight(formula):
    values, weights = log_values(), np.sqrt(counts() + 1)
    values.iloc[0, 0] = weights.iloc[0, 0] = values.iloc[1] = weights.iloc[1] = np.nan
    found = dream(values, formula, samples=samples(), weights=weights)
    alone = dream(values.iloc[:1, 1:], formula, samples=samples(), weights=weights.iloc[:1, 1:])
    first, second = (unsorted(each, moderated=False)[["t", "df"]].iloc[0] for each in (found, alone))
    np.testing.assert_allclose(first, second, rtol=1e-6)
    with pytest.raises(InputError, match="finite and positive, got nan"):
        dream(log_values(), formula, samples=samples(), weights=weights)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_blank_cell_is_missing_and_not_the_reference_level(dtype):
    table = samples().astype({"group": object})
    table.loc[table.index[:2], "group"] = ["", " "]
    found = limma(log_values(), FIXED, samples=table.astype({"group": dtype}))
    assert list(found.dropped["name"]) == list(table.index[:2])
    assert_same_tests(found, limma(log_values().iloc[:, 2:], FIXED, samples=samples()))
    assert table["group"].iloc[0] == ""
