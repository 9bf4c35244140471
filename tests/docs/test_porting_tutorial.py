"""The tutorial on porting a script, followed step by step."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rparity.user.cli import app
from tests.docs.pages import blocks, read, run_python, section

TUTORIAL = read("docs/tutorials/porting-a-script.md")


def run_the_ported_test():
    (test,) = (
        each for name, each in runpy.run_path("ported/test_analysis.py").items() if name[:5] == "test_"
    )
    test()


def test_the_readme_quotes_the_tutorials_output():
    (quoted,) = blocks(section("README.md", "## Port an R script"), "text")
    assert set(quoted.splitlines()) - {"..."} <= set(blocks(TUTORIAL, "text")[0].splitlines())


@pytest.mark.live
def test_the_script_is_ported_and_tidied_as_the_tutorial_says():
    run_python(TUTORIAL)
    Path("analysis.R").write_text(blocks(TUTORIAL, "r")[0], encoding="utf-8")
    done = CliRunner().invoke(app, shlex.split(blocks(TUTORIAL, "sh")[0])[1:])
    assert done.exit_code == 0, done.output
    assert blocks(TUTORIAL, "text")[0].split() == done.stdout.split()

    script, (shown, new_line) = Path("ported/analysis.py"), blocks(TUTORIAL, "python3")
    written = script.read_text(encoding="utf-8")
    assert re.findall("^# Line.*|^keep.*", shown, re.M) == re.findall("^# Line.*|^keep.*", written, re.M)
    tidied = re.sub(r"(\ncpm = .*\n)", rf"\1{new_line}", re.sub(r"\nkeep = .*\n", "", written))
    script.write_text(tidied, encoding="utf-8")
    shutil.rmtree("ported/inputs")
    run_the_ported_test()

    script.write_text(tidied.replace(">= 12", "> 12"), encoding="utf-8")
    with pytest.raises(AssertionError, match=re.escape(blocks(TUTORIAL, "text")[1].splitlines()[-1].strip())):
        run_the_ported_test()
