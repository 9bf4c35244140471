"""A cube against R: `dreamlet` against dreamlet itself, and `dream_voom` weighted by the numbers of cells.

    python -m validation.single_cells
    python -m validation.single_cells CELLS.h5ad --sample COLUMN --cell-type COLUMN --formula F --coef NAME

Without a file it simulates a cube with 8 to 100 samples a type.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import anndata

import cytepool
from rparity import check_study
from rparity.analyses.dreamlet.catalogue import simulated_cube
from validation.dream import agreement, answer

ANALYSES = {"dreamlet": {"span": "auto"}, "dream_voom": {"weights": "n_cells"}}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cells", nargs="?", type=Path)
    parser.add_argument("--summed", action="store_true", help="the file holds sums, not cells")
    parser.add_argument("--sample", nargs="+", default=["sample"])
    parser.add_argument("--cell-type", default="cell_type")
    parser.add_argument("--formula", default="~ visit + sex + (1|donor)")
    parser.add_argument("--coef", default="visitv2")
    parser.add_argument("--genes", type=int, default=100, help="0 for all")
    parser.add_argument("--analysis", nargs="+", choices=ANALYSES, default=list(ANALYSES))
    parser.add_argument(
        "--answers", type=Path, help="a folder to keep R's answers in, so that R need not run again"
    )
    arguments = parser.parse_args()
    if arguments.cells is None:
        cube = simulated_cube((8, 12, 19, 20, 40, 100), arguments.genes)
    else:
        summed = cytepool.Cube.from_anndata if arguments.summed else cytepool.pseudobulk
        cells = anndata.read_h5ad(arguments.cells) if arguments.summed else arguments.cells
        cube = summed(cells, sample=arguments.sample, cell_type=arguments.cell_type)

    def run(analysis: str, case):
        return answer(case, arguments.answers and arguments.answers / f"{analysis}-{case.name}.npz")

    passed = True
    for analysis in arguments.analysis:
        options = {"coef": arguments.coef, "genes": arguments.genes or None, **ANALYSES[analysis]}
        verdict = check_study(
            cube, arguments.formula, analysis=analysis, run=partial(run, analysis), **options
        )
        print(
            agreement(verdict.comparisons[-1]).to_string(float_format="{:.2g}".format),
            verdict.summary(),
            sep="\n\n",
        )
        passed &= verdict.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
