"""What `rparity port` adds to R's own time, for scripts whose loops make many small calls."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from validation.benchmarks.timing import SETTINGS, Row, duration

_MEASUREMENTS = """
suppressMessages({library(lmerTest); library(emmeans)})
set.seed(1)
d <- expand.grid(time = c("T1", "T2", "T3"), donor = paste0("d", 1:60))
for (i in 1:TURNS) {
  d$y <- rnorm(180) + rep(rnorm(60), each = 3)
  m <- lmer(y ~ time + (1 | donor), d)
  TABLES
}
"""
_PERMUTATIONS = """
library(limma)
set.seed(1)
x <- matrix(rnorm(24000), 2000, dimnames = list(paste0("g", 1:2000), paste0("s", 1:12)))
for (i in 1:TURNS) {
  group <- sample(rep(c("a", "b"), 6))
  top <- topTable(eBayes(lmFit(x, model.matrix(~ group))), coef = 2, number = Inf)
}
"""
_LOOPS = {
    "`lmer` and `summary`, on 180 rows": (_MEASUREMENTS.replace("TABLES", "summary(m)"), 1000),
    "`lmer`, `anova`, `emmeans` and its pairs": (
        _MEASUREMENTS.replace("TABLES", "anova(m); summary(pairs(emmeans(m, ~ time)))"),
        100,
    ),
    "`lmFit`, `eBayes` and `topTable`, on 2,000 genes": (_PERMUTATIONS, 200),
}
_PORT = [sys.executable, "-c", "from rparity.user.cli import main; main()", "port"]


def _times(command: list[str], code: str) -> np.ndarray:
    """The wall time and the CPU time of a command that is given a script."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "loop.R").write_text(code)
        start = np.array([time.perf_counter(), sum(os.times()[2:4])])
        subprocess.run([*command, "loop.R"], cwd=folder, capture_output=True, check=True)
        return np.array([time.perf_counter(), sum(os.times()[2:4])]) - start


def loops() -> Iterator[Row]:
    """Each script under Rscript and under `rparity port`, once cytepool's kernels are compiled."""
    for name in filter(SETTINGS.wants, _LOOPS) if shutil.which("Rscript") else ():
        code, turns = _LOOPS[name]
        _times(_PORT, code.replace("TURNS", "1"))
        alone, ported = (_times(each, code.replace("TURNS", str(turns))) for each in (["Rscript"], _PORT))
        wall, cpu = (f"{each:.1f} s" for each in ported - alone)
        yield {
            "Each turn": name,
            "Turns": f"{turns:,}",
            "R alone": duration(alone[int(SETTINGS.cpu_time)]),
            "Added waiting": wall,
            "Added CPU time": cpu,
        }
