"""The report in Chromium and Firefox. `make browser` runs this file, and `make test` does not."""

import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cytepool
from tests.report.studies import MARKUP, RISKY_NAMES, bulk_result, marked_up_cube, marked_up_result
from validation import browsers

COEF, BOTH = "grouptreated", ["grouptreated", "grouptreated:sexmale"]
CHANGE = "log2 fold change"


@pytest.fixture(scope="module")
def bulk():
    return bulk_result()


@pytest.fixture(scope="module")
def cube():
    return marked_up_result()


@pytest.fixture(scope="module")
def folder(bulk, cube, tmp_path_factory):
    folder, cells = tmp_path_factory.mktemp("reports"), marked_up_cube()

    def write(result, name, *tests, **options):
        result.report(folder / f"{name}.html", *tests, title="Study", **{"sample_values": True} | options)

    write(bulk, "bulk", [COEF, "sexmale", BOTH], p_value=0.2, lfc=0.5, confint=True)
    write(bulk, "private", COEF, sample_values=False, adjust="none")
    genes = cube[cube.cell_types[0]].part.data.features
    write(
        cube,
        "cube",
        [MARKUP, "age", [MARKUP, "age"]],
        gene_sets=cytepool.zenith(cube, {MARKUP: genes[:20], "second": genes[20:50]}, "age"),
        variance=cytepool.variance_partitioning(cytepool.voom(cells, "~ age"), "~ age + (1|donor)"),
        proportions=cytepool.limma(cytepool.crumblr(cells), "~ age"),
    )
    write(cytepool.inspect_samples(cells), "samples")
    write(cytepool.limma(cytepool.crumblr(cells), "~ group"), "proportions")
    (folder / "other.html").write_text(
        "<!DOCTYPE html><link rel=icon href=data:,><title>Another page</title>"
    )
    return folder


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with getattr(browsers, request.param)() as started:
        yield started


@pytest.fixture
def opened(browser, folder):
    def open_report(name, width=1400):
        browser.resize(width, 900)
        browser.open(folder / f"{name}.html")
        return browser

    browser.errors.clear()
    yield open_report
    assert browser.run("document.title") == "Study"
    assert browser.errors == []
    assert [
        url for url in browser.requests if not url.startswith((folder.as_uri(), "data:", "blob:", "about:"))
    ] == []


def column(page, title, table="gene-table"):
    headings, cells = page.texts(f"#{table} thead th"), page.texts(f"#{table} tbody td:not(.tally)")
    return cells[headings.index(title) :: len(headings)]


def n_rows(page):
    return int(page.texts("#gene-table .position")[0].split()[-2].replace(",", ""))


def assert_shows(page, table, names=None):
    """The first page of the table of genes is that of a `top_table`."""
    top = table.head(15)
    assert column(page, "gene") == list(top.index if names is None else top[names])
    np.testing.assert_allclose(np.float64(column(page, "p-value")), top["P.Value"], rtol=0.05)
    if "logFC" in table:
        decimals = len(column(page, CHANGE)[0].partition(".")[2])
        assert column(page, CHANGE) == [f"{value:z.{max(2, decimals)}f}" for value in top["logFC"]]


def test_the_table_is_the_top_table_and_its_filters_are_exact(opened, bulk):
    page, table = opened("bulk"), bulk.top_table(COEF, confint=True)
    assert_shows(page, table, "symbol")
    np.testing.assert_allclose(np.float64(column(page, "adjusted p")), table["adj.P.Val"][:15], rtol=0.05)
    np.testing.assert_allclose(np.float64(column(page, "95% lower limit")), table["CI.L"][:15], atol=0.007)
    page.set("level", "called")
    assert n_rows(page) == len(bulk.top_table(COEF, p_value=0.2, lfc=0.5))
    page.set("level", 2)
    assert n_rows(page) == len(bulk.top_table(COEF, p_value=0.05))
    page.set("level", "")
    page.set("direction", -1)
    page.set("size", 0.25)
    assert n_rows(page) == (table["logFC"] <= -0.25).sum()
    assert_shows(page, table[table["logFC"] <= -0.25], "symbol")


def test_sorting_and_paging(opened, bulk):
    page, table = opened("bulk"), bulk.top_table(COEF).dropna(subset="logFC")
    for ascending in (False, True):
        page.click("#gene-table th button", CHANGE)
        page.click("#gene-table .pager button", "Next")
        expected = table["logFC"].sort_values(ascending=ascending)[15:30]
        np.testing.assert_allclose(np.float64(column(page, CHANGE)), expected, atol=0.0061)


@pytest.mark.parametrize("way", ["back", "reload", "link"])
def test_the_menu_and_the_table_agree_on_coming_back(opened, folder, bulk, way):
    page = opened("bulk")
    page.set("test", 1)
    page.set("query", "SYM*")
    if way == "reload":
        page.reload()
    elif way == "link":
        page.click("nav a", "Methods")
        page.set("test", 0)
        page.back()
        page.until("location.hash === '' && document.querySelector('[data-state=test]').value === '1'")
    else:
        page.visit((folder / "other.html").as_uri())
        page.run("history.back()")
        page.ready()
    assert page.run("[...document.querySelectorAll('[data-state=test]')].map((each) => each.value)") == [
        "1",
        "1",
    ]
    assert page.texts(".comparison") == [str(bulk.describe("sexmale"))]
    assert_shows(page, bulk.top_table("sexmale").query("symbol.str.startswith('SYM')"), "symbol")


def test_a_report_written_again_forgets_the_choices_made_in_the_old_one(opened, folder, bulk):
    bulk.report(folder / "again.html", [COEF, "sexmale"], title="Study", sample_values=True)
    page = opened("again")
    page.set("test", 1)
    bulk.report(folder / "again.html", COEF, title="Study", sample_values=True)
    page.reload()
    assert_shows(page, bulk.top_table(COEF), "symbol")


def test_each_name_of_a_pasted_column_is_accounted_for(opened, bulk):
    page, table = opened("bulk"), bulk.top_table(COEF).set_index("symbol")
    up, down = table["logFC"].filter(like="SYM").idxmax(), table["logFC"].filter(like="SYM").idxmin()
    page.set("direction", 1)
    page.set("query", f"{up.lower()}\r\n{down}\r\nRARE\r\nNOSUCH\r\n2-Sep\r\n")
    assert column(page, "gene") == [up]
    assert page.texts("#fates li") == [
        f"Tested: {up.lower()}",
        f"Tested, but hidden by the filters: {down} Clear the filters",
        "Left out, too few counts (filterByExpr): RARE",
        "Not in the study: NOSUCH",
        "Not in the study, and perhaps turned into a date by a spreadsheet: 2-Sep",
    ]
    page.click("#fates button")
    assert sorted(column(page, "gene")) == sorted([up, down])
    for query, found in [("a, b", ["a, b"]), ("SYM10, SYM11 SYM12", ["SYM10", "SYM11", "SYM12"])]:
        page.set("query", query)
        assert sorted(column(page, "gene")) == found
    page.set("query", "ENSG00000000000.7")
    assert column(page, "gene") == ["SEPT2"]


def test_a_click_on_the_volcano_shows_that_genes_samples_joined_by_donor(opened, bulk):
    page, row = opened("bulk"), bulk.top_table(COEF).sort_values("logFC").iloc[0]
    assert page.texts("#gene-name") != [row["symbol"]]
    x, y = page.run("""(() => {
        const svg = document.querySelector("#cloud svg");
        svg.scrollIntoView({ block: "center" });
        const paths = [...svg.querySelectorAll(".dots")].map((path) => path.getAttribute("d")).join("");
        const [[, x, y]] = [...paths.matchAll(/M(\\S+) ([^h]+)/g)].sort((a, b) => a[1] - b[1]);
        const at = new DOMPoint(+x, +y).matrixTransform(svg.getScreenCTM());
        return [at.x, at.y];
    })()""")
    page.click_at(x, y)
    assert page.texts("#gene-name") == [row["symbol"]]
    effects = [f"{bulk.top_table(coef).loc[row.name, 'logFC']:z.2f}" for coef in (COEF, "sexmale")]
    assert page.texts("#gene-effects td:nth-child(3)")[:2] == effects
    lines = page.run("document.querySelector('#gene-values .joins').getAttribute('d')").split("M")[1:]
    heights = [[float(point.split()[1]) for point in line.split("L")] for line in lines]
    values = bulk.expression.loc[row.name].groupby([bulk.samples["donor"], bulk.samples["group"]]).mean()
    assert np.corrcoef(np.ravel(heights), values)[0, 1] < -0.999


def test_the_keyboard_chooses_genes(opened):
    page = opened("bulk")
    page.run("document.querySelector('#gene-table th:last-child button').focus()")
    for key in ("Tab", "Down", "Down"):
        page.press(key)
    assert (
        page.texts("#gene-name")
        == page.texts("#gene-table [aria-current=true] button")
        == [column(page, "gene")[2]]
    )


def test_a_joint_test_has_its_estimates_and_every_test_a_heat_map(opened, bulk):
    page, table = opened("bulk"), bulk.top_table(BOTH)
    page.set("test", 2)
    assert_shows(page, table, "symbol")
    for name in BOTH:
        assert column(page, bulk.describe(name).title) == [f"{value:z.2f}" for value in table[name][:15]]
    assert set(page.texts("#heat-map .name title")) == set(table["symbol"][:30])


def downloaded(page, name):
    path = Path(page.downloads, name)
    for _ in range(600):
        if path.exists() and path.stat().st_size:
            return path
        time.sleep(0.05)
    raise TimeoutError(name)


def test_downloads_and_copies_hold_every_row_with_names_as_text(opened, bulk):
    page, table = opened("bulk"), bulk.top_table(COEF)
    page.click("#gene-table button", "Excel")
    headings, *rows = openpyxl.load_workbook(downloaded(page, "gene-table.xlsx")).active.iter_rows()
    cells = dict(zip([each.value for each in headings], zip(*rows, strict=True), strict=True))
    assert {each.value for each in cells["id"]} == set(table.index)
    assert {(each.data_type, each.number_format) for each in cells["gene"]} == {("s", "@")}
    assert {each.value for each in cells["gene"]} >= set(RISKY_NAMES)
    assert [each.value for each in cells[CHANGE][:15]] == list(table["logFC"][:15].round(2))
    page.click("#gene-table button", "TSV")
    text = pd.read_csv(downloaded(page, "gene-table.tsv"), sep="\t", dtype=str)
    assert set(text["gene"]) == set(table["symbol"].replace("=1+1", "'=1+1"))
    page.run(
        "addEventListener('copy', (event) => (window.copied = event.clipboardData.getData('text/html')))"
    )
    page.click("#gene-table button", "Copy names")
    assert page.run("window.copied").count("mso-number-format") == len(table)


def test_a_cube_opens_on_its_cell_types(opened, cube):
    page = opened("cube")
    assert page.run(
        "document.querySelector('#overview-table tbody').getBoundingClientRect().top < innerHeight"
    )
    assert "Not tested: group is the same in every sample" in column(page, "note", "overview-table")
    assert_shows(page, cube.top_table(MARKUP))
    page.set("test", 1)
    page.click("#overview-table tbody button", cube.cell_types[2])
    assert_shows(page, cube.top_table("age").query("cell_type == @cube.cell_types[2]"))
    page.set("query", "onerror")
    assert page.texts("#gene-name") == [f"{MARKUP} in {cube.cell_types[2]}"]
    assert len(page.texts("#gene-effects tbody tr")) == 9
    page.set("test", 0)
    page.set("part", 1)
    assert "Not tested in type2" in page.texts("#fates")[0]


def test_gene_sets_variance_and_proportions(opened, cube):
    page = opened("cube")
    assert len(column(page, "FDR", "set-table")) == 6
    assert len(page.texts("#proportion-plots svg")) == 3
    assert len(column(page, "donor (%)", "variance-table")) == 10
    leading = column(page, "leading genes", "set-table")[0].split(", ")
    page.click("#set-table tbody button")
    assert sorted(column(page, "gene")) == sorted(leading)
    assert page.texts("#genes .comparison") == [str(cube.describe("age"))]


def test_the_samples_numbers_are_exact_and_a_strand_is_no_formula(opened, folder):
    rng, names = np.random.default_rng(0), list("abcdef")
    counts = pd.DataFrame(rng.negative_binomial(20, 1e-6, (80, 6)), [f"g{i}" for i in range(80)], names)
    samples = pd.DataFrame({"dose": [0.001, 0.25, 10_000] * 2, "barcode": 123_456_789 + np.arange(6)}, names)
    result = cytepool.limma_voom(counts.assign(strand="+"), "~ dose", samples=samples)
    result.report(folder / "numbers.html", title="Study", columns="barcode", sample_values=True)
    page = opened("numbers")
    page.click("#each-sample summary")
    page.until("document.querySelector('#sample-table td') !== null")
    assert column(page, "dose", "sample-table") == ["0.001", "0.25", "10000"] * 2
    assert column(page, "barcode", "sample-table") == list(map(str, samples["barcode"]))
    assert column(page, "library size", "sample-table") == [f"{size:,}" for size in counts.sum()]
    page.run("addEventListener('copy', (event) => (window.text = event.clipboardData.getData('text/plain')))")
    page.click("#gene-table button", "Copy table")
    assert page.run("window.text").splitlines()[1].split("\t")[1] == "+"


def test_changes_of_a_billion_keep_their_size(opened, folder):
    values = pd.DataFrame(np.random.default_rng(0).normal(0, 1e10, (20, 6)), columns=list("abcdef"))
    samples = pd.DataFrame({"group": list("xxxyyy")}, values.columns)
    result = cytepool.limma(values.rename("g{}".format), "~ group", samples=samples, check_scale=False)
    result.report(folder / "large.html", title="Study", sample_values=False)
    shown = np.float64(column(opened("large"), CHANGE))
    np.testing.assert_allclose(shown, result.top_table()["logFC"][:15], rtol=1e-5)


def test_a_page_without_samples_or_adjustment_says_so(opened):
    page = opened("private")
    assert "without the values" in page.texts("#gene-values")[0]
    assert "adjusted" not in " ".join(page.texts("th, option, .legend"))


CLIPPED = """[...document.querySelectorAll("td, th, select, svg")].filter((cell) => {
    const box = cell.getBoundingClientRect(), room = cell.closest("section").getBoundingClientRect();
    const isCut = cell.matches("td") && cell.scrollWidth > cell.clientWidth + 1;
    return box.width && (isCut || box.right > Math.min(room.right, innerWidth) + 1);
}).map((cell) => cell.textContent)"""

AS_PRINTED = """[...document.styleSheets[0].cssRules].filter((rule) => rule.media).forEach(({ media }) => {
    media.mediaText = media.mediaText.replace("screen", "speech").replace("print", "all");
})"""


@pytest.mark.parametrize("name", ["bulk", "cube", "samples", "proportions"])
def test_no_number_is_cut_off_on_a_phone_or_on_paper(opened, name):
    page = opened(name, width=360)
    assert page.run(CLIPPED) == []
    page = opened(name)
    page.run(AS_PRINTED)
    page.run("void (document.querySelector('main').style.width = '700px')")
    assert page.run(CLIPPED) == []
