from pathlib import Path

import pytest

from tests.rparity.commands import run


@pytest.fixture
def port(tmp_path, monkeypatch, capfd):
    """Runs the command on some R code, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def port(code, status, name="script.R"):
        Path(name).write_text(code)
        return "".join(run("port", name, status=status, capsys=capfd))

    return port
