"""The command that ports a user's own R script."""

import traceback
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cytepool.cli.application import say
from cytepool.errors import InputError
from rparity.user.cli.common import using_r


def port(
    script: Annotated[
        Path, Argument(metavar="SCRIPT", help="An R script (.R), or a document with R chunks (.Rmd, .qmd).")
    ],
    arguments: Annotated[
        list[str] | None, Argument(metavar="[-- ARGUMENT...]", help="The script's own arguments.")
    ] = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write the Python.")] = Path("ported"),
) -> None:
    """Write an R script in Python, with a test that proves it.

    The script runs unchanged in your R, with all its usual effects: it writes, replaces and downloads what it
    always does. Each of its calls to limma, edgeR, variancePartition, lme4, lmerTest, emmeans and car's Anova
    is made again in Python, and the results are compared. FOLDER gets analysis.py, a test that needs no R, a
    report, and the study's data in inputs/.

    It exits with 0 if every call was ported and agrees with R, with 1 if a result differs, with 2 if it could
    not run, and with 3 if some step has no equal in Python.
    """
    from rparity.user.port import port_script

    try:
        with using_r():
            outcome = port_script(script, out, arguments or (), say)
    except (InputError, OSError, MemoryError):
        raise
    except Exception:  # Python's own status for this is 1, which would claim a mismatch.
        raise InputError(
            f"rparity failed, and wrote nothing. Please report this:\n{traceback.format_exc()}"
        ) from None
    print(outcome.summary())
    raise typer.Exit(outcome.status)
