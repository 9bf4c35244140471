"""Finding the user's R, and an environment in which it runs the same way for everybody."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from rparity.bridge.errors import MissingR

_STARTUP_FILES = ("R_ENVIRON", "R_ENVIRON_USER", "R_PROFILE", "R_PROFILE_USER")


def find_r() -> str:
    """The program `R`: that of `R_HOME` if it is set, or else on the PATH, or else beside Python."""
    if home := os.environ.get("R_HOME"):
        folders, where = [str(Path(home, "bin"))], f"in {Path(home, 'bin')}, where R_HOME leads"
    else:
        folders, where = [*os.get_exec_path(), sysconfig.get_path("scripts")], "on the PATH"
    if program := shutil.which("R", path=os.pathsep.join(folders)):
        return os.path.abspath(program)
    raise MissingR(f"R does not start: there is no program R {where}")


def neutral_environment(program: str, scratch: Path) -> dict[str, str]:
    """This process's environment without the user's settings for R, except for where the packages are."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("R_", "_R_"))}
    return {
        **kept,
        **dict.fromkeys(_STARTUP_FILES, os.devnull),
        "R_LIBS": _libraries(program, scratch),
        "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "LANGUAGE": "en",
        "TMPDIR": str(scratch),
        # rpy2's compiled mode is tied to the R that it was built against.
        "RPY2_CFFI_MODE": os.environ.get("RPY2_CFFI_MODE", "ABI"),
    }


def _libraries(program: str, scratch: Path) -> str:
    """Where the user's ordinary R looks for packages, which .Renviron, .Rprofile or renv may have chosen.

    If a profile keeps that R from starting, the answer is what the environment says.
    """
    answer, script = scratch / "libraries", scratch / "libraries.R"
    script.write_text('base::writeLines(base::.libPaths(), base::Sys.getenv("RPARITY_ANSWER"))\n')
    with script.open("rb") as code:
        subprocess.run(
            [program, "--no-echo", "--no-save", "--no-restore"],
            env=os.environ | {"RPARITY_ANSWER": str(answer), "R_DEFAULT_PACKAGES": "NULL"},
            stdin=code,
            capture_output=True,
        )
    if answer.exists():
        return os.pathsep.join(map(os.fsdecode, answer.read_bytes().splitlines()))
    return os.pathsep.join(filter(None, map(os.environ.get, ("R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"))))
