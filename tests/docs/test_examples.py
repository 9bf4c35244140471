"""What the pages show runs and gives the output shown, and the site has every page and picture."""

import re

import pytest

from cytepool import plots
from tests.docs.pages import PAGES, read
from tests.docs.render import PICTURES, examples, run_examples

AIRWAY = "docs/tutorials/paired.md"  # Tested in on_airway.py.
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"


def words_and_numbers(output):
    """Output without its layout and its last digits, which vary with the machine and with pandas."""
    numbers = [float(each) for each in re.findall(_NUMBER, output)]
    return re.sub(_NUMBER, " ", output).split(), pytest.approx(numbers, rel=0.01)


def assert_examples_give_what_is_shown(page):
    advice = f"Run `make docs`, and then check that the text of {page} still fits its output."
    for example, output, figures in run_examples(read(page)):
        if example["output"] is not None:
            words, numbers = words_and_numbers(example["output"])
            assert words_and_numbers(output)[0] == words, advice
            assert words_and_numbers(output)[1].expected == numbers, advice
        if example["picture"]:
            assert len(figures) == 1, example["code"]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(read(page)) and page != AIRWAY])
def test_the_examples_run_and_give_what_the_page_shows(page):
    assert_examples_give_what_is_shown(page)


def test_the_site_lists_every_page():
    listed = {f"docs/{page}" for page in re.findall(r"\S+\.md", read("mkdocs.yml"))}
    assert listed == set(PAGES) - {"README.md"}


def test_every_picture_comes_from_an_example():
    shown = {each["picture"] for page in PAGES for each in examples(read(page))} - {None}
    assert shown == {path.name for path in PICTURES.iterdir()}


def test_the_gallery_has_a_picture_of_every_plot():
    drawn = "".join(each["code"] for each in examples(read("docs/gallery.md")) if each["picture"])
    assert set(re.findall(r"plots\.(\w+)\(", drawn)) == set(plots.__all__) - {"write_standard_plots"}
