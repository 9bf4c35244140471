import io
import sys
from types import SimpleNamespace

import pytest

from cytepool import dream_voom, progress
from tests.analyses.studies import MIXED, counts, samples


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(stream, monkeypatch, patience=0):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", stream)
    dream_voom(counts(), MIXED, samples=samples())
    return stream.getvalue()


def test_a_terminal_shows_long_work_alone_and_a_log_none(monkeypatch):
    assert "Fitting mixed models" in printed(Terminal(), monkeypatch)
    assert printed(Terminal(), monkeypatch, patience=float("inf")) == ""
    assert printed(io.StringIO(), monkeypatch) == ""
    with progress.silent():
        assert printed(Terminal(), monkeypatch) == ""


def test_a_notebook_gets_a_bar_that_goes_away_even_after_an_error(monkeypatch):
    pages = []
    handle = SimpleNamespace(update=lambda bundle, raw: pages.append(bundle["text/html"]))
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=True),
        display=SimpleNamespace(display=lambda *_, **__: handle),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(progress, "_PATIENCE", 0)

    @progress.bars()
    def work():
        progress.report("<b>", 1, 4)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work()
    assert pages == ['<div><progress value="1" max="4"></progress> &lt;b&gt;</div>', ""]
