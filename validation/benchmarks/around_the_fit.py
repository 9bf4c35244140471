"""The steps before and after a fit, each against that fit."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import cytepool
from cytepool import plots
from cytepool.plots.standard import png
from cytepool.simulate import simulate_counts, simulate_study
from validation.benchmarks.timing import Row, duration

COEF = "grouptreated"


def cube(n_features: int, n_types: int = 25, n_samples: int = 120) -> tuple[cytepool.Cube, str]:
    """Donors seen twice, in every cell type."""
    study = simulate_study("cohort" if n_samples <= 200 else "atlas", n_features=2)
    samples, formula = study.samples[:n_samples], "~ group + sex + age + (1|donor)"
    counts = [
        simulate_counts(samples, formula, n_features=n_features, seed=seed)[0].T for seed in range(n_types)
    ]
    rows = [
        samples.assign(sample=samples.index, cell_type=f"type{k + 1}", n_cells=100) for k in range(n_types)
    ]
    obs = pd.concat(rows, ignore_index=True).rename(index=str)
    sums = anndata.AnnData(np.vstack(counts), obs, pd.DataFrame(index=counts[0].columns))
    return cytepool.Cube.from_anndata(sums, sample="sample", cell_type="cell_type"), formula


def _steps(data: Any, formula: str, folder: Path, **given: Any) -> Iterator[tuple[str, Callable[[], object]]]:
    analyse, fits = cytepool.dream_voom if given else cytepool.dreamlet, []
    yield (
        "The fit, with one table",
        lambda: fits.append(analyse(data, formula, n_threads=1, **given)) or fits[0].top_table(COEF),
    )
    (result,) = fits
    one = result[result.cell_types[0]] if result.cell_types else result
    feature, heat_map = (
        one.part.data.features[0],
        plots.heat_map_by_cell_type if result.cell_types else plots.heat_map,
    )

    def drawn(plot: Callable[..., object], *arguments: Any) -> bytes:
        plot(*arguments, ax=(figure := Figure(layout="constrained")))
        return png(figure)

    yield "`inspect_samples`", lambda: cytepool.inspect_samples(data, n_threads=1, **given).summary()
    yield "The same with `mds`", lambda: cytepool.inspect_samples(data, n_threads=1, **given).mds()
    yield "`test_term`, of two terms", lambda: result.test_term(["group", "sex"])
    yield "`with_pairs`, and its table", lambda: result.with_pairs("group").all_tables()
    yield "`marginal_means`, a curve", lambda: result.marginal_means(feature, "age", by="group")
    yield "Its plot", lambda: drawn(plots.marginal_means, one, feature, "age")
    yield "A heat map", lambda: drawn(heat_map, result, COEF)
    yield "`save`", lambda: result.save(folder / "result.h5ad")
    yield "`load`", lambda: cytepool.load(folder / "result.h5ad", n_threads=1)
    yield "`methods`", result.methods
    yield "`to_excel`, one test", lambda: result.to_excel(folder / "tests.xlsx", COEF)
    yield "`report`, one test", lambda: result.report(folder / "report.html", COEF, sample_values=True)


def _times(n_features: int, n_types: int, folder: Path) -> list[dict[str, float]]:
    study, columns = simulate_study("atlas", n_features=n_features), []
    for steps in (
        _steps(study.counts, study.formula, folder, samples=study.samples),
        _steps(*cube(n_features, n_types), folder),
    ):
        columns.append({})
        for name, step in steps:
            start = time.process_time()
            step()
            columns[-1][name] = time.process_time() - start
    return columns


def steps() -> Iterator[Row]:
    """CPU time on one thread for 20,000 genes, and its share of the fit's."""
    with tempfile.TemporaryDirectory() as folder:
        _times(100, 2, Path(folder))  # Loads the libraries and the compiled code.
        columns = dict(
            zip(
                ("1,000 samples", "25 cell types of 120 samples"),
                _times(20_000, 25, Path(folder)),
                strict=True,
            )
        )
    for name in columns["1,000 samples"]:
        yield {"Step": name} | {
            title: f"{duration(times[name])} ({times[name] / next(iter(times.values())):.0%})"
            for title, times in columns.items()
        }
