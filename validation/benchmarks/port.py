"""What `rparity port` adds to R's own time, for loops of many small calls and for one large study."""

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
for (i in 1:SIZE) {
  d$y <- rnorm(180) + rep(rnorm(60), each = 3)
  m <- lmer(y ~ time + (1 | donor), d)
  TABLES
}
"""
_PERMUTATIONS = """
library(limma)
set.seed(1)
x <- matrix(rnorm(24000), 2000, dimnames = list(paste0("g", 1:2000), paste0("s", 1:12)))
for (i in 1:SIZE) {
  group <- sample(rep(c("a", "b"), 6))
  top <- topTable(eBayes(lmFit(x, model.matrix(~ group))), coef = 2, number = Inf)
}
"""
_STUDY = """
library(edgeR)
set.seed(1)
counts <- matrix(rnbinom(400 * SIZE, mu = 2^runif(SIZE, -2, 11), size = 8), SIZE)
dimnames(counts) <- list(paste0("g", 1:SIZE), paste0("s", 1:400))
design <- model.matrix(~ group + batch, data.frame(group = gl(4, 1, 400), batch = gl(8, 50)))
y <- DGEList(counts)
y <- calcNormFactors(y[filterByExpr(y, design), , keep.lib.sizes = FALSE])
top <- topTable(eBayes(lmFit(voom(y, design), design)), coef = 2, number = Inf)
"""
_SCRIPTS = {
    "{:,} times `lmer` and `summary`, on 180 rows": (
        _MEASUREMENTS.replace("TABLES", "summary(m)"),
        [1000, 3000],
    ),
    "{:,} times `lmer`, `anova`, `emmeans` and its pairs": (
        _MEASUREMENTS.replace("TABLES", "anova(m); summary(pairs(emmeans(m, ~ time)))"),
        [100],
    ),
    "{:,} times `lmFit`, `eBayes` and `topTable`, on 2,000 genes": (_PERMUTATIONS, [200, 1000]),
    "From counts to limma-voom's table, for {:,} genes in 400 samples": (_STUDY, [30_000]),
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
    for name in filter(SETTINGS.wants, _SCRIPTS) if shutil.which("Rscript") else ():
        code, sizes = _SCRIPTS[name]
        _times(_PORT, code.replace("SIZE", str(sizes[0] // 100)))
        for size in sizes:
            alone, ported = (_times(each, code.replace("SIZE", str(size))) for each in (["Rscript"], _PORT))
            wall, cpu = (f"{each:.1f} s" for each in ported - alone)
            yield {
                "Script": name.format(size),
                "R alone": duration(alone[int(SETTINGS.cpu_time)]),
                "Added waiting": wall,
                "Added CPU time": cpu,
            }
