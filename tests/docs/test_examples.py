"""What the pages show runs, and the site has every page."""

import re

import pytest
from typer.testing import CliRunner

from cytepool.cli import app
from tests.docs.pages import PAGES, commands, python_blocks, read, run_python


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(read(page))])
def test_the_python_runs(page):
    assert set(run_python(read(page))) > {"__builtins__"}


@pytest.mark.parametrize("page", [page for page in PAGES if commands(read(page))])
def test_the_commands_run(page):
    for arguments in commands(read(page)):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output


def test_the_site_lists_every_page():
    listed = {f"docs/{page}" for page in re.findall(r"\S+\.md", read("mkdocs.yml"))}
    assert listed == set(PAGES) - {"README.md"}
