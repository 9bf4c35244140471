from html.parser import HTMLParser

import numpy as np
import pytest

import cytepool
from cytepool.errors import InputError
from tests.analyses.studies import counts, log_values, samples
from tests.report.studies import MARKUP, marked_up_result


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.headings = [text for tag, text in self.texts if tag == "h2" and text.strip()]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append((self.lasttag, text))


def test_the_page_has_every_part_loads_nothing_and_keeps_text_as_text(tmp_path):
    marked_up_result().report(tmp_path / "report.html", title=MARKUP)
    page = Page(tmp_path / "report.html")
    assert page.headings == [
        "Results",
        "Top features",
        "Design",
        "Left out",
        "Samples",
        "Diagnostics",
        "Methods",
    ]
    assert ("h1", MARKUP) in page.texts
    links = [
        value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not [attributes for _, attributes in page.tags if "onerror" in attributes]
    assert sum(tag == "script" and "type" not in attributes for tag, attributes in page.tags) == 1


def test_other_results_have_their_own_parts(tmp_path):
    path = tmp_path / "report.html"
    values = log_values().mask(np.arange(120)[:, None] % 24 == np.arange(24))
    cytepool.variance_partitioning(values, "~ group + age", samples=samples()).report(path)
    assert Page(path).headings == ["Results", "Design", "Left out", "Samples", "Methods"]
    inspection = cytepool.inspect_samples(counts().iloc[:, :2])
    inspection.report(path)
    assert Page(path).headings == ["Samples", "Left out"]
    with pytest.raises(InputError, match="no tests"):
        inspection.report(path, "grouptreated")
    with pytest.raises(InputError, match="must end in"):
        inspection.report(tmp_path / "counts.tsv")
