"""The report in Chromium. `make browser` runs this file, whose name keeps it out of `make test`."""

import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from tests.report.studies import MARKUP, marked_up_result

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,1600"
)


def chromium():
    """The browser and its driver come from the PATH, so that Selenium downloads neither."""
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        raise RuntimeError("chromium and chromedriver must be on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def wait(page):
    explorer = page.find_element("id", "explorer")
    WebDriverWait(page, 60, 0.02).until(lambda _: explorer.get_attribute("aria-busy") == "false")


def column(page, title):
    script = """return [...document.querySelectorAll("#features tr")]
        .map((row) => [...row.cells].map((cell) => cell.textContent))"""
    headings, *rows = page.execute_script(script)
    return [row[headings.index(title)] for row in rows]


def sort(page, title):
    page.find_element("xpath", f"//table[@id='features']//button[text()='{title}']").click()


def position(page):
    return page.find_element("id", "position").text


@pytest.fixture(scope="module")
def result():
    return marked_up_result()


@pytest.fixture(scope="module")
def opened(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    result.report(path, [MARKUP, "age", [MARKUP, "age"]], title="Study")
    with chromium() as browser:
        yield browser, path.as_uri()


@pytest.fixture
def page(opened):
    browser, address = opened
    browser.get(address)
    wait(browser)
    yield browser
    assert browser.get_log("browser") == []
    assert browser.title == "Study"
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_the_table_is_the_top_table(page, result):
    table = result.top_table(MARKUP)
    assert position(page) == f"1 to 25 of {len(table)}"
    assert column(page, "feature") == list(table.index[:25])
    assert column(page, "cell type") == list(table["cell_type"][:25])
    for title, name in (("p-value", "P.Value"), ("adjusted p", "adj.P.Val")):
        np.testing.assert_allclose(np.float64(column(page, title)), table[name][:25], rtol=0.05)
    np.testing.assert_allclose(np.float64(column(page, "log2 fold change")), table["logFC"][:25], atol=5e-4)
    page.find_element("id", "significant").click()
    assert position(page).endswith(f"of {(table['adj.P.Val'] < 0.05).sum()}")


def test_sorting_paging_and_choosing_a_test_and_cell_type(page, result):
    assert not page.find_element("css selector", "#part option[value='1']").is_enabled()
    Select(page.find_element("id", "test")).select_by_index(1)
    wait(page)
    Select(page.find_element("id", "part")).select_by_index(2)
    means = result[result.cell_types[1]].top_table("age")["AveExpr"].sort_values()
    for expected in (means[::-1], means):
        sort(page, "mean log2 counts per million")
        page.find_element("id", "next").click()
        np.testing.assert_allclose(
            np.float64(column(page, "mean log2 counts per million")), expected[25:50], atol=5e-3
        )
    Select(page.find_element("id", "test")).select_by_index(2)
    wait(page)
    assert column(page, "feature")[0] == result.top_table([MARKUP, "age"]).index[0]
    assert not page.find_element("id", "volcano").is_displayed()


def test_search_finds_names_and_annotations_and_shows_markup_as_text(page, result):
    search = page.find_element("id", "search")
    search.send_keys("onerror")
    assert column(page, "feature") == [MARKUP] * 2
    search.clear()
    symbols = result.top_table(MARKUP)["symbol" + MARKUP]
    search.send_keys(f"sym1, {symbols.iloc[0]}")
    assert sorted(column(page, "symbol" + MARKUP)) == sorted(symbols[symbols.isin(["SYM1", symbols.iloc[0]])])
    search.clear()
    search.send_keys("no such gene")
    assert position(page).startswith("No feature matches")


def test_the_highest_dot_of_the_volcano_is_the_top_feature(page, result):
    canvas = page.find_element("css selector", "#volcano canvas")
    x, y = page.execute_script(
        """const { width, height } = arguments[0];
        const { data } = arguments[0].getContext("2d").getImageData(0, 0, width, height);
        const isColored = (_, i) => i % 4 === 0 && data[i + 3] > 250 && Math.abs(data[i] - data[i + 2]) > 99;
        const at = data.findIndex(isColored) / 4;
        return [((at % width) - width / 2) / 2, (at / width - height / 2) / 2];""",
        canvas,
    )
    page.execute_script("arguments[0].scrollIntoView()", canvas)
    webdriver.ActionChains(page).move_to_element_with_offset(canvas, round(x), round(y)).click().perform()
    assert set(column(page, "feature")) == {result.top_table(MARKUP).index[0]}
