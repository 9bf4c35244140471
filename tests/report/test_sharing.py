import re

import pandas as pd
import pytest

import cytepool
from cytepool.report import methods
from cytepool.report.references import REFERENCES
from tests.analyses.studies import COEF, FIXED, MIXED, counts, log_values, samples
from tests.report.studies import MARKUP, marked_up_result
from tests.results.test_storage import cube


@pytest.mark.parametrize(
    ("analyse", "options", "said", "unsaid"),
    [
        (
            lambda: cytepool.dream_voom(counts(), MIXED, samples=samples(), min_count=7, span=0.3),
            {},
            ["min.count 7", "span of 0.3", "Kenward-Roger", "each contrast", "robust", "false discovery"],
            ["Satterthwaite", "like_r", "quality", "threshold"],
        ),
        (
            lambda: cytepool.dream(log_values(), MIXED, samples=samples(), like_r=True, weights="age"),
            {"adjust": "holm", "treat_lfc": 0.5},
            ["Satterthwaite", "Residual variances", "like_r=True", "weighted by age", "Holm", "beyond 0.5"],
            ["voom", "filterByExpr", "Kenward", "robust", "Hochberg"],
        ),
        (
            lambda: cytepool.limma_voom(
                counts(),
                FIXED,
                samples=samples(),
                block="donor",
                random_block=False,
                normalization="RLE",
                filter_features=False,
            ),
            {"moderated": False},
            ["relative log expression", "one donor shared a correlation of 0.", "not moderated"],
            ["filterByExpr", "trimmed", "mixed", "were moderated"],
        ),
        (
            lambda: cytepool.dreamlet(cube(), MIXED, min_cells=6),
            {},
            ["3 cell types", "6 cells", "In type1 and type2, each feature", "In type3", "and cell types"],
            [],
        ),
        (
            lambda: cytepool.variance_partitioning(cytepool.crumblr(cube()), "~ (1|donor)"),
            {},
            ["crumblr", "by maximum likelihood", "variancePartition"],
            ["voom", "p-values"],
        ),
        (lambda: cytepool.dream(log_values()[:20], MIXED, samples=samples()), {}, ["robust"], ["trend"]),
    ],
)
def test_the_paragraph_says_what_ran_and_lists_what_it_cites(analyse, options, said, unsaid):
    text = analyse().methods(**options)
    paragraph, _, *works = text.splitlines()
    assert [words for words in said if words not in paragraph] == []
    assert [words for words in unsaid if words in text] == []
    assert f"cytepool {cytepool.__version__}" in paragraph
    cited = set(re.findall(r"\((\w+)(?: and \w+| et al\.)? (\d{4})", paragraph))
    assert cited == {re.match(r"(\w+).*?\((\d{4})\)", work).groups() for work in works}


def test_every_reference_can_be_cited():
    with open(methods.__file__, encoding="utf-8") as source:
        text = source.read()
    assert [name for name in REFERENCES if name not in text] == []


def test_a_workbook_has_a_sheet_for_each_test(tmp_path):
    result = cytepool.limma_voom(counts().set_axis(range(120)), "~ group * sex", samples=samples())
    result.to_excel(tmp_path / "tests.xlsx", [COEF, f"{COEF}:sexmale"], terms="sex", confint=False)
    book = pd.read_excel(tmp_path / "tests.xlsx", sheet_name=None, dtype={"feature": object})
    assert list(book) == ["Overview", COEF, f"{COEF}_sexmale", "F-test of sex", "Analysis"]
    assert list(book["Overview"]["sheet"]) == list(book)[1:-1]
    assert book["Overview"]["up"][0] == result.summary_table(COEF)["Up"].item()
    table = result.top_table(COEF)
    assert list(book[COEF]["feature"]) == [str(name) for name in table.index]
    assert list(book[COEF]["P.Value"]) == list(table["P.Value"])


def test_a_notebook_shows_the_top_features_as_text():
    values = log_values().rename(index=lambda name: f"<b>{name}")
    html = cytepool.limma(values, FIXED, samples=samples())._repr_html_()
    top = cytepool.limma(log_values(), FIXED, samples=samples()).top_table(COEF).index[0]
    assert f"&lt;b&gt;{top}" in html
    assert "<b>" not in html
    assert "top genes" not in cytepool.limma(values, "~ 0 + group", samples=samples())._repr_html_()


def test_one_description_stands_in_the_summary_the_workbook_and_the_methods(tmp_path):
    result = cytepool.limma_voom(counts(), "~ group * sex", samples=samples())
    words = "treated against control, among samples with sex female. Positive means higher in treated."
    assert f"'{COEF}': {words}" in result.summary()
    result.to_excel(tmp_path / "tests.xlsx", COEF, p_value=0.3, lfc=0.5, number=1)
    (row,) = pd.read_excel(tmp_path / "tests.xlsx").to_dict("records")
    assert row["what it compares"] == words
    assert row["tested"] == len(result.top_table(COEF))
    assert (
        row["significant (adj. p ≤ 0.3, size ≥ 0.5)"] == len(result.top_table(COEF, p_value=0.3, lfc=0.5)) > 1
    )
    text = result.methods(COEF, terms="sex", p_value=0.01, lfc=1)
    assert f"We tested {words} We tested any difference between the levels of sex" in text
    assert "an adjusted p-value of at most 0.01 and a log2 fold change of at least 1 in size" in text
    assert "interaction" not in text


def test_the_methods_name_the_cell_types_that_could_not_make_a_test():
    text = marked_up_result().methods()
    assert text.count("could not be made") == 1
    assert f"could not be made in type2{MARKUP}, where group is the same in every sample." in text
    assert "dreamlet. Nature Communications 17, 9597." in text
