"""Parity of a cube's analysis, cell type by cell type, with edgeR and variancePartition.

    python -m validation.single_cells
    python -m validation.single_cells CELLS.h5ad --sample COLUMN --cell-type COLUMN --formula F --coef NAME
    python -m validation.single_cells --record fixtures/cube

Without a file it simulates a cube with 8 to 100 samples a type. R gets each cell type's sums and the same
settings. rparity accounts for every gene of that single study, and the cube's table must then equal the
single study's. R is slow, so a seeded subset of the genes stands for the study on both sides.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cytepool
from cytepool import Cube, DifferentialExpression
from cytepool.files import Expression
from rparity import bridge, studies
from rparity.bridge import require_pinned
from rparity.cases import Case, Options
from rparity.comparison import compare
from rparity.recordings import Recording
from rparity.reference import run_reference
from rparity.tolerances import TOLERANCES

FORMULA, COEF = "~ visit + sex + (1|donor)", "visitv2"
SIZES = (8, 12, 19, 20, 40, 100)
RECORDED_SIZES, RECORDED_GENES = (8, 22), 24

MIN_CELLS = 5
FILTER = {"min.count": 5, "min.prop": 0.4, "min.total.count": 15}
"""dreamlet's settings, written out here so that a change to cytepool's cannot move both sides."""


def simulated_cube(sizes: Sequence[int], n_genes: int) -> Cube:
    """A cell type for each number of samples. Each has one more, of 4 cells, which dreamlet leaves out."""
    table = studies.repeated_measures(max(sizes) // 2 + 1, 2)
    profiles, counts = [], []
    for size in sizes:
        samples = table.head(size + 1)
        n_cells = np.append(np.random.RandomState(size).randint(MIN_CELLS, 200, size), MIN_CELLS - 1)
        profiles.append(samples.assign(sample=samples.index, cell_type=f"n{size}", n_cells=n_cells))
        counts.append(studies.counts(samples, n_genes, seed=size, depth=40).T)
    obs = pd.concat(profiles, ignore_index=True).rename(index=str)
    data = anndata.AnnData(np.vstack(counts), obs, pd.DataFrame(index=counts[0].columns))
    return Cube.from_anndata(data, sample="sample", cell_type="cell_type")


def analyse(cube: Cube, analysis: str, formula: str) -> DifferentialExpression:
    """`dreamlet` as it comes, or `dream_voom` weighted by the numbers of cells."""
    if analysis == "dreamlet":
        return cytepool.dreamlet(cube, formula, like_r=True, exact_contrasts=True)
    return cytepool.dream_voom(cube, formula, weights="n_cells", like_r=True, span=None)


def cell_type_case(cube: Cube, name: str, analysis: str, formula: str, coef: str) -> Case:
    """One cell type as a single study. For dreamlet, edgeR decides its libraries and genes."""
    samples = cube.profiles.iloc[cube.rows(name)].set_axis(cube[name].columns)
    samples = samples[(samples["n_cells"] >= (MIN_CELLS if analysis == "dreamlet" else 1)) & cube[name].any()]
    counts = cube[name][samples.index]
    if analysis == "dream_voom":
        weights = samples["n_cells"].to_numpy(dtype=float)
        return Case(name, "dream_voom", counts, samples, formula, Options(coef=[coef]), weights)
    matrix, sizes = bridge.Matrix(counts[counts.any(axis=1)]), counts.sum().to_numpy(dtype=float)
    factors = bridge.call("edgeR::calcNormFactors", matrix).value
    keep = bridge.call(
        "edgeR::filterByExpr", bridge.Matrix(counts), **{"lib.size": sizes * factors}, **FILTER
    ).value
    options = Options(
        coef=[coef], filter_features=False, span="auto", library_sizes=sizes, norm_factors=factors
    )
    return Case(name, "dream_voom", counts[keep], samples, formula, options)


def check(result: DifferentialExpression, recording: Recording) -> dict[str, Any]:
    """Hold one cell type of a cube's result against R. Raises an `AssertionError` on any unexplained gap."""
    case, comparison = recording.case, compare(recording)
    comparison.require_parity()
    (coef,), genes = case.tabulated, recording.outputs["genes"]
    ours = result[case.name].top_table(coef, sort_by="none")
    np.testing.assert_array_equal(ours.index, genes)
    # dreamlet also leaves out fits with less than one residual df, which moves its prior.
    single = _single_study(case, min_residual_df=result[case.name].part.min_residual_df)
    statistic = TOLERANCES["mixed fit"]
    np.testing.assert_allclose(ours["t"], single.loc[genes, "t"], rtol=statistic.limit, atol=statistic.limit)
    errors = TOLERANCES["statistic"].errors(ours["t"].to_numpy(), recording.outputs["table/t/t"][:, 0])
    verdicts = comparison.genes["verdict"].value_counts()
    return {
        "cell type": case.name,
        "samples": len(case.samples),
        "genes": len(genes),
        "agreeing": verdicts.get("agreeing", 0),
        "explained": verdicts.get("explained", 0),
        "t within 1e-3": (errors <= TOLERANCES["statistic"].limit).sum(),
        "median t error": np.median(errors),
        "differences": ", ".join(comparison.differences),
    }


def _single_study(case: Case, min_residual_df: float) -> pd.DataFrame:
    assert case.data is not None
    options, names = case.options, case.samples.index
    given = {name: case.given(name) for name in ("library_sizes", "norm_factors")}
    libraries = {name: pd.Series(values, names) for name, values in given.items() if values is not None}
    result = cytepool.dream_voom(
        Expression(case.data, case.data[[]], **libraries),
        case.formula,
        samples=case.samples,
        filter_features=options.filter_features,
        span=options.span,
        weights=case.weights,
        like_r=True,
    )
    prior = cytepool.stats.variance_prior(result.part.fit, min_residual_df=min_residual_df)
    return replace(result, parts={None: replace(result.part, prior=prior)}).top_table(case.tabulated[0])


def cases(cube: Cube, result: DifferentialExpression, analysis: str, coef: str) -> Iterator[Case]:
    """A case for each cell type that tests `coef`, under the formula that is left of it there."""
    for name in result.top_table(coef, sort_by="none")["cell_type"].unique():
        yield cell_type_case(cube, name, analysis, str(result[name].part.design.formula), coef)


def record(folder: Path) -> None:
    """Record the small cube that the tests replay."""
    require_pinned(bridge.installed())
    cube = simulated_cube(RECORDED_SIZES, RECORDED_GENES)
    for analysis in ("dreamlet", "dream_voom"):
        for case in cases(cube, analyse(cube, analysis, FORMULA), analysis, COEF):
            run_reference(case).save(folder / f"{analysis}-{case.name}.npz")


def _gene_subset(cube: Cube, n_genes: int) -> Cube:
    """A seeded choice among the genes with 5 counts a profile, most of which pass the filters."""
    candidates = np.flatnonzero(cube.counts.mean(axis=0) >= 5)
    chosen = np.sort(np.random.RandomState(0).permutation(candidates)[:n_genes])
    features = pd.DataFrame(
        index=[f"{name}#{index}" for index, name in zip(chosen, cube.features.index[chosen], strict=True)]
    )
    return replace(cube, counts=cube.counts[:, chosen], features=features)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cells", nargs="?", type=Path)
    parser.add_argument("--sample", default="sample")
    parser.add_argument("--cell-type", default="cell_type")
    parser.add_argument("--formula", default=FORMULA)
    parser.add_argument("--coef", default=COEF)
    parser.add_argument("--genes", type=int, default=100)
    parser.add_argument(
        "--analysis", nargs="+", choices=["dreamlet", "dream_voom"], default=["dreamlet", "dream_voom"]
    )
    parser.add_argument("--record", type=Path, metavar="FOLDER", help=record.__doc__)
    arguments = parser.parse_args()
    if arguments.record:
        record(arguments.record)
        return 0
    if arguments.cells is None:
        cube = simulated_cube(SIZES, arguments.genes)
    else:
        cube = cytepool.pseudobulk(arguments.cells, sample=arguments.sample, cell_type=arguments.cell_type)
        cube = _gene_subset(cube, arguments.genes)
    rows, failures = [], 0
    for analysis in arguments.analysis:
        result = analyse(cube, analysis, arguments.formula)
        for case in cases(cube, result, analysis, arguments.coef):
            try:
                rows.append({"analysis": analysis} | check(result, run_reference(case)))
            except (AssertionError, bridge.RError) as error:
                failures += 1
                print(f"{analysis}, {case.name}: {type(error).__name__}: {error}")
    print(pd.DataFrame(rows).to_string(index=False))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
