import json

import numpy as np
import pandas as pd

import cytepool
from tests.analyses.studies import COEF, counts, samples
from tests.cli import test_commands
from tests.cli.test_commands import COUNTS, assert_prints, read
from tests.report.studies import data_of

folder, run = test_commands.folder, test_commands.run

FORMULA = "~ group * sex"


def test_a_folder_has_a_report_and_a_fit_that_answers_new_questions(run, folder):
    result = cytepool.limma_voom(counts(), FORMULA, samples=samples())
    run("limma-voom", *COUNTS, FORMULA, "--term", "sex:group", "--out", "out", "--excel")
    expected = result.test_term("group:sex").rename_axis("feature")
    pd.testing.assert_frame_equal(read((folder / "out/results.tsv").read_text()), expected, check_dtype=False)
    assert f"F-test of {COEF}:sexmale" in (folder / "out/report.html").read_text(encoding="utf-8")
    assert list(pd.read_excel("out/results.xlsx", sheet_name=1)["feature"]) == list(expected.index)

    run("limma-voom", *COUNTS, FORMULA, "--out", "out", "--no-plots")
    printed = run("load", "out/result.h5ad", "--pairs", "group", "--by", "sex")
    assert_prints(printed, result.with_pairs("group", by="sex").all_tables().rename_axis("feature"))
    run("load", "out/result.h5ad", "--out", "out", "--no-plots")
    listed = json.loads((folder / "out/run.json").read_text())["files"]
    assert {path.name for path in (folder / "out").iterdir()} == {*listed, "result.h5ad"}
    assert "report.html" not in listed


def test_the_summary_counts_all_genes_however_few_rows_are_printed(run):
    for flags in [], ["--number", "3"], ["--p-value", "0.05"], ["--lfc", "2"]:
        assert " of 120 genes have" in run("limma-voom", *COUNTS, FORMULA, "--coef", COEF, *flags).err


def test_the_summary_and_the_page_follow_the_thresholds_and_the_choices_for_the_page(run, folder):
    flags = ["--p-value", "0.01", "--lfc", "1", "--out", "out"]
    said = run("limma-voom", *COUNTS, FORMULA, *flags, "--show-column", "age", "--title", "Our study").err
    n_rows, n_by_sex = read((folder / "out/results.tsv").read_text())["coef"].value_counts(sort=False)
    assert f"Test of '{COEF}': treated against control, among samples with sex female." in said
    assert (
        f"  {n_rows} of 120 genes have an adjusted p-value of at most 0.01 and a log2 fold change of" in said
    )
    assert "--no-sample-values" in said
    assert "<h1>Our study</h1>" in (folder / "out/report.html").read_text(encoding="utf-8")
    data = data_of(folder / "out/report.html")
    assert [np.count_nonzero(test["call"]) for test in data["tests"]] == [n_rows, n_by_sex, 0]
    assert [column["title"] for column in data["samples"]["columns"]] == ["group", "sex", "age"]

    (folder / "sets.gmt").write_text("\t".join(["first", "na", *counts().index[:20]]))
    run("variance-partitioning", *COUNTS, "~ age", "--out", "shares", "--no-plots")
    additions = ["--gene-sets", "sets.gmt", "--variance", "shares/result.h5ad", "--no-sample-values"]
    assert "individuals" not in run("load", "out/result.h5ad", "--coef", COEF, *additions, "--out", "new").err
    data = data_of(folder / "new/report.html")
    assert data["geneSets"][0]["names"]["labels"] == ["first"]
    assert data["variance"]["terms"][0]["title"] == "age"
    assert "samples" not in data
    assert "need --out" in run("load", "out/result.h5ad", *additions, status=2).err


def test_what_would_fail_after_the_fit_is_refused_before_the_data_are_read(run, folder):
    start = ["limma-voom", "absent.tsv", "--formula", FORMULA]
    assert "Did you mean 'sex'" in run(*start, "--term", "Sex", status=2).err
    assert "no column 'age'" in run(*start, "--pairs", "group", "--by", "age", status=2).err
    assert "only one of" in run(*start, "--pairs", "group", "--coef", COEF, status=2).err
    (folder / "result.h5ad").write_bytes(b"mine")
    assert "would be lost" in run(*start, "--out", ".", status=2).err


def test_inspect_samples(run, folder):
    expected = cytepool.inspect_samples(counts(), samples=samples()).table().rename_axis("sample")
    assert_prints(run("inspect-samples", "counts.tsv"), expected)
    assert "follows" in run("inspect-samples", *COUNTS[:3], "--out", "out").err
    assert {"report.html", "mds.png", "associations.png"} < {path.name for path in (folder / "out").iterdir()}
