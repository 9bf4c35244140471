"""What is in the file. in_browser.py tests what a reader does with it."""

import json
import re
from html.parser import HTMLParser

import anndata
import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool.errors import InputError, SharingWarning
from cytepool.report import contents
from tests.analyses.studies import COEF, counts, log_values, samples
from tests.report.studies import MARKUP, bulk_result, data_of, marked_up_cube, marked_up_result


class Page(HTMLParser):
    def __init__(self, result, path, *arguments, **options):
        super().__init__()
        result.report(path, *arguments, **{"sample_values": True} | options)
        self.tags, self.texts, self.data = [], [], data_of(path)
        self.feed(path.read_text(encoding="utf-8"))
        self.sections = [attributes["id"] for tag, attributes in self.tags if tag == "section"]
        self.text = " ".join(text for tag, text in self.texts if tag not in ("script", "style"))
        self.everything = self.text + json.dumps(self.data, default=np.ndarray.tolist)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append((self.lasttag, text))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture(scope="module")
def bulk():
    return bulk_result()


@pytest.fixture(scope="module")
def cube():
    return marked_up_result()


def test_the_page_loads_nothing_and_keeps_text_as_text(cube, path):
    page = Page(cube, path, title=MARKUP)
    assert page.sections == ["cell-types", "findings", "genes", "samples", "checks", "left-out", "methods"]
    assert ("h1", MARKUP) in page.texts
    links = [
        value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not [attributes for _, attributes in page.tags if "onerror" in attributes]
    assert sum(tag == "script" and "type" not in attributes for tag, attributes in page.tags) == 1


def test_each_row_has_its_own_genes_numbers_in_every_cell_type(cube, path):
    data = Page(cube, path, confint=True).data
    rows, names = data["rows"], np.array(data["genes"]["columns"][0]["labels"])
    types = np.repeat([part["name"] for part in rows["parts"]], [part["size"] for part in rows["parts"]])
    for test in data["tests"]:
        table = cube.top_table(test["name"], confint=True).set_index("cell_type", append=True)
        table = table.reindex(list(zip(names[rows["gene"]], types, strict=True)))
        np.testing.assert_allclose(test["effect"], table["logFC"], atol=1e-3)
        np.testing.assert_allclose(test["margin"], table["CI.R"] - table["logFC"], atol=1e-3)
        adjusted = pd.Series(test["adjusted"]["values"], test["adjusted"]["p"]).reindex(test["p"])
        np.testing.assert_allclose(10**-adjusted, table["adj.P.Val"], rtol=3e-3)
    assert list(data["tests"][0]["skipped"]) == ["1"]


@pytest.mark.parametrize("analyse", [lambda result: result, cytepool.SampleInspection.of])
def test_a_column_outside_the_model_is_nowhere_in_the_file_unless_it_is_named(bulk, path, analyse):
    assert cytepool.SampleInspection.of(bulk).associations.loc["hiv", "PC1"] > 0.9
    assert not re.search("hiv|seropositive", Page(analyse(bulk), path).everything)
    assert "seropositive" in Page(analyse(bulk), path, columns="hiv").everything
    with pytest.raises(InputError, match="HIV"):
        bulk.report(path, columns=["HIV"])


def test_the_analyst_is_told_of_individuals_data_and_can_leave_them_out(bulk, cube, path):
    with pytest.warns(SharingWarning, match="sample_values=False") as caught:
        bulk.report(path)
    assert caught[0].filename == __file__
    table = samples().assign(age=lambda each: each["age"].mask(each.index == each.index[0]))
    gappy = cytepool.dream_voom(counts(), "~ group + age + (1|donor)", samples=table)
    names = re.compile("|".join(rf"\b{name}\b" for name in [*table.index, *table["donor"]]))
    assert table.index[0] in Page(gappy, path).text
    page = Page(gappy, path, sample_values=False)
    assert not names.search(page.everything)
    assert not {"samples", "values"} & set(page.data)
    assert list(page.data["inspection"]) == ["parts"]


@pytest.mark.parametrize(
    "options",
    [{"p_value": 0.01, "lfc": 1.2}, {"adjust": "none", "p_value": 0.2}, {"treat_lfc": 0.3, "p_value": 0.5}],
)
@pytest.mark.parametrize("coef", [COEF, [COEF, f"{COEF}:sexmale"]])
def test_the_significant_genes_are_the_rows_of_the_analysts_table(bulk, path, coef, options):
    if "treat_lfc" in options and not isinstance(coef, str):
        coef = "sexmale"
    page, table = Page(bulk, path, [coef], **options), bulk.top_table(coef, **options)
    ids = np.array(page.data["genes"]["columns"][1]["labels"])[page.data["rows"]["gene"]]
    assert set(ids[page.data["tests"][0]["call"] > 0]) == set(table.index)
    assert len(table) not in (0, len(bulk.top_table(coef, p_value=0.05)))
    assert ("td", str(len(table))) in page.texts
    assert f"adjusted p-value of at most {options['p_value']}" in page.text
    assert (
        ("an unadjusted p-value" in page.text)
        == (page.data["words"]["adjusted"] is None)
        == ("adjust" in options)
    )
    assert ("beyond 0.3 in size" in page.text) == ("treat_lfc" in options)


def test_genes_left_out_are_not_added_up_over_cell_types(path):
    result = cytepool.dreamlet(marked_up_cube(), "~ age", min_count=400)
    sizes = result.dropped.query("kind == 'feature'").groupby("cell_type").size()
    assert sizes.nunique() > 1
    assert f"{sizes.min()} to {sizes.max()} genes per cell type" in Page(result, path).text
    assert f"{sizes.min()} to {sizes.max()} genes per cell type" in result.summary()


def test_a_saved_result_keeps_the_symbols_of_the_genes_left_out(bulk, path):
    bulk.save(path.with_suffix(".h5ad"))
    genes = Page(cytepool.load(path.with_suffix(".h5ad")), path).data["genes"]
    assert "RARE" in genes["columns"][0]["labels"]
    assert genes["unknown"] == "Not in the study"


def test_the_donors_own_coefficients_do_not_crowd_out_the_comparison(path):
    result = cytepool.limma_voom(counts(), "~ donor + group", samples=samples())
    assert [test["name"] for test in Page(result, path).data["tests"]] == [COEF]
    assert result.methods().count("We tested") == result.summary().count("Positive means") == 1
    assert "treated against control" in result.summary()
    assert Page(result, path, "donordonor02").data["tests"][0]["title"] == "donor02 vs donor01"


def test_numeric_identifiers_can_be_searched_for(path):
    genes = pd.DataFrame({"length": 1000.5, "entrez": [np.nan, 100000, *range(2, 120)]}, log_values().index)
    result = cytepool.limma(anndata.AnnData(log_values().T.to_numpy(), samples(), genes), "~ group")
    _, entrez = Page(result, path).data["genes"]["columns"]
    assert entrez["labels"][:3] == ["", "100000", "2"]


def test_features_of_one_name_stay_apart(path):
    result = cytepool.limma(
        log_values().set_axis(["twin"] * 2 + list(range(118))), "~ group", samples=samples()
    )
    data = Page(result, path).data
    assert data["genes"]["columns"][0]["labels"][:3] == ["twin", "twin", "0"]
    assert len(set(data["rows"]["gene"])) == 120


def test_a_page_that_would_be_too_large_holds_the_top_genes_values_and_says_so(path, monkeypatch):
    study = cytepool.simulate.simulate_study("cohort", n_features=2000)
    result = cytepool.limma_voom(study.counts, "~ group + sex", samples=study.samples)
    assert Page(result, path).data["values"]["isHeld"].all()
    monkeypatch.setattr(contents, "_BULK_BYTES", limit := path.stat().st_size - 50_000)
    page = Page(result, path)
    assert path.stat().st_size < limit
    most = int(re.search(r"only the ([\d,]+) most significant", page.text)[1].replace(",", ""))
    held = np.array(page.data["genes"]["columns"][0]["labels"])[page.data["values"]["isHeld"] > 0]
    assert len(set(held) ^ set(result.all_tables(number=most).index)) <= 2  # P-values may tie.
    assert 100 < len(held) < 1900


def test_other_results_have_their_own_parts(path):
    values = log_values().mask(np.arange(120)[:, None] % 24 == np.arange(24))
    partition = cytepool.variance_partitioning(values, "~ group + age", samples=samples())
    assert Page(partition, path).sections == ["variance", "samples", "left-out", "methods"]
    inspection = cytepool.inspect_samples(counts().iloc[:, :2])
    assert Page(inspection, path).sections == ["samples", "left-out"]
    with pytest.raises(InputError, match="no tests"):
        inspection.report(path, "grouptreated")
    with pytest.raises(InputError, match="must end in"):
        inspection.report(path.with_name("counts.tsv"))


def test_what_is_added_must_be_of_its_kind_and_of_this_study(bulk, cube, path):
    sets = cytepool.zenith(bulk, {"first": bulk.part.data.features[:20]}, COEF)
    assert [test["name"] for test in Page(bulk, path, "sexmale", gene_sets=sets).data["tests"]] == [
        "sexmale",
        COEF,
    ]
    for result, addition, message in [
        (cube, {"gene_sets": sets}, "from another result"),
        (bulk, {"gene_sets": pd.DataFrame({"FDR": [0.1]})}, "zenith, camera or fry"),
        (bulk, {"variance": bulk}, "variance_partitioning"),
        (bulk, {"proportions": bulk}, "crumblr"),
    ]:
        with pytest.raises(InputError, match=message):
            result.report(path, **addition)
