"""The report: how long it takes to write, how large it is, and how quickly a browser opens and changes it."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cytepool
from cytepool.simulate import simulate_counts, simulate_study
from validation.benchmarks.around_the_fit import cube
from validation.benchmarks.timing import NOT_RUN, SETTINGS, Row, duration, seconds

FORMULA = "~ group + sex + age"


def _bulk(n_samples: int, n_features: int) -> Any:
    samples = simulate_study("cohort", n_features=2).samples[:n_samples]
    counts = simulate_counts(samples, FORMULA, n_features=n_features, seed=0)[0]
    return cytepool.dream_voom(counts, f"{FORMULA} + (1|donor)", samples=samples, n_threads=1)


def _cube(n_types: int, n_samples: int, n_features: int) -> Any:
    return cytepool.dreamlet(cube(n_features, n_types, n_samples)[0], FORMULA, n_threads=1)


STUDIES: dict[str, Callable[[], Any]] = {
    "24 samples, 2,000 genes": partial(_bulk, 24, 2_000),
    "50 samples, 20,000 genes": partial(_bulk, 50, 20_000),
    "25 cell types of 40 samples, 20,000 genes": partial(_cube, 25, 40, 20_000),
    "25 cell types of 1,000 samples, 1,000 genes": partial(_cube, 25, 1_000, 1_000),
    "250 cell types of 24 samples, 2,000 genes": partial(_cube, 250, 24, 2_000),
}


def _clock() -> float:
    """The time of day or, for a busy machine, the CPU time of all the browser's processes."""
    if not SETTINGS.cpu_time:
        return time.perf_counter()
    import psutil

    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def in_browser(path: Path) -> dict[str, float]:
    """The seconds until Chromium has drawn the page, and has redrawn it after each of a reader's steps."""
    from validation.browsers import chromium

    with chromium() as browser:
        steps: dict[str, Callable[[], object]] = {
            "open": lambda: (browser.open(path), browser.drawn()),
            "test": partial(browser.set, "test", 1),
            "search": partial(browser.set, "query", "12"),
            "clear": partial(browser.set, "query", ""),
            "filter": partial(browser.set, "direction", 1),
            "sort": lambda: browser.drawn("document.querySelector('#gene-table th.n button').click()"),
            "gene": lambda: browser.drawn(
                "document.querySelector('#gene-table tbody tr:last-child').click()"
            ),
            "plot": partial(browser.set, "plot", "mean"),
            "cell type": partial(browser.set, "part", 0),
        }
        times = {}
        for name, step in steps.items():
            if name == "test":
                browser.drawn("document.querySelector('#genes').scrollIntoView()")
            time.sleep(1)  # The browser finishes what it does in the background.
            start = _clock()
            step()
            times[name] = _clock() - start
    return times


def reports() -> Iterator[Row]:
    """The report of three tests, with the samples' values, in Chromium without a graphics card."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        for name in filter(SETTINGS.wants, STUDIES):
            written = seconds(partial(STUDIES[name]().report, path, sample_values=True), repeats=1)
            row = {"Study": name, "Writing": duration(written), "Size": f"{path.stat().st_size / 1e6:.1f} MB"}
            if shutil.which("chromedriver"):
                opening, *changes = in_browser(path).values()
                yield row | {"Opening": duration(opening), "Slowest reaction": duration(max(changes))}
            else:
                yield row | {"Opening": NOT_RUN, "Slowest reaction": NOT_RUN}
