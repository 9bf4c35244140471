"""False and true findings of markers, crumblr and meta_analysis, for docs/calibration.md.

    python validation/cell_type_calibration.py FOLDER

FOLDER holds the real studies, as for calibration.py, with kang_8x2/cells.h5ad and cell_type_counts/.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cytepool
from cytepool import files
from cytepool.simulate import simulate_counts

LEVEL = 0.05
POOLINGS: dict[str, Any] = {"fixed": {}, "fixed, like R": {"like_r": True}, "random": {"method": "random"}}
Outcome = tuple[str, str, float]
"""A setting, what is measured, and its value in one trial."""


def _errors(setting: str, found: pd.Series, changed: pd.Series) -> Iterator[Outcome]:
    found = found.reindex(changed.index, fill_value=False)
    yield setting, "FDR", (found & ~changed).sum() / max(found.sum(), 1)
    yield setting, "Power", found[changed].mean()


def markers(root: Path, rng: np.random.Generator) -> Iterator[Outcome]:
    """Made-up cell types of random real cells. In a tenth of the genes, one side is cut to a quarter."""
    cells = anndata.read_h5ad(root / "kang_8x2/cells.h5ad")
    for share in (0.02, 0.3):
        for _ in range(100):
            cells.obs["type"] = np.where(rng.random(len(cells)) < share, "made-up", "rest")
            sums = cytepool.pseudobulk(cells, sample="sample", cell_type="type").stack()
            changed = pd.Series(rng.random(sums.n_vars) < 0.1, sums.var_names)
            lowered = (
                sums.obs[["type"]].to_numpy() == rng.choice(["made-up", "rest"], sums.n_vars)
            ) & changed.to_numpy()
            sums.X = rng.binomial(sums.X, np.where(lowered, 0.25, 1))
            cube = cytepool.Cube.from_anndata(sums, sample="sample", cell_type="type")
            for like_r in (False, True):
                table = cytepool.markers(cube, like_r=like_r).query("cell_type == 'made-up'")
                name = f"markers, {share:.0%} of the cells{', like R' * like_r}"
                yield from _errors(name, table["adj.P.Val"] < LEVEL, changed)


def proportions(root: Path, rng: np.random.Generator) -> Iterator[Outcome]:
    """Real numbers of cells under random labels, as they are and with one type cut to a third on one side."""
    counts = pd.read_table(root / "cell_type_counts/counts.tsv", index_col=0)
    samples = files.read_samples(root / "cell_type_counts/samples.tsv")
    donor, formula = pd.factorize(samples["donor"])[0], "~ between + within + condition + (1|donor)"
    for _ in range(200):
        arm, start = (rng.permutation(8)[donor] % 2 for _ in range(2))
        samples = samples.assign(between=arm, within=(start + (samples["condition"] == "stim")) % 2)
        plain = cytepool.dream(cytepool.crumblr(counts, samples=samples), formula)
        for coef in ("between", "within"):
            yield f"crumblr, {coef} donors", "FDR", plain.top_table(coef)["adj.P.Val"].min() < LEVEL
            cut = counts.copy()
            cell_type = rng.choice(counts.columns)
            cut[cell_type] = rng.binomial(counts[cell_type], 3.0 ** -samples.loc[counts.index, coef])
            table = cytepool.dream(cytepool.crumblr(cut, samples=samples), formula).top_table(coef)
            yield f"crumblr, {coef} donors", "Power", table.loc[cell_type, "adj.P.Val"] < LEVEL


def cohorts(root: Path, rng: np.random.Generator) -> Iterator[Outcome]:
    """Three simulated cohorts that share their effects."""
    formula = "~ arm + visit + (1|donor)"
    for arm in (3, 20):
        donor, visit = np.divmod(np.arange(3 * 4 * arm), 2)
        samples = pd.DataFrame({"donor": donor.astype(str), "visit": visit, "arm": donor % 2}).rename(
            index=str
        )
        for seed in rng.integers(2**32, size=30):
            counts, effects = simulate_counts(samples, formula, n_features=2_000, seed=int(seed))
            tables = {
                cohort: cytepool.dream_voom(counts[rows.index], formula, samples=rows).top_table("arm")
                for cohort, rows in samples.groupby(donor // (2 * arm))
            }
            for method, options in POOLINGS.items():
                found = cytepool.meta_analysis(tables, **options)["FDR"] < LEVEL
                yield from _errors(
                    f"meta_analysis, {method}, {arm} + {arm} donors each", found, effects["arm"] != 0
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the real studies are")
    folder = parser.parse_args().folder
    print("| Analysis | FDR, % | Power, % |\n|---|---|---|")
    for section in (markers, proportions, cohorts):
        rows = pd.DataFrame(
            section(folder, np.random.default_rng(0)), columns=["setting", "measure", "value"]
        )
        means = 100 * rows.astype({"value": float}).pivot_table("value", "setting", "measure", sort=False)
        for setting, row in means.iterrows():
            print(f"| {setting} | {row['FDR']:.1f} | {row['Power']:.0f} |", flush=True)


if __name__ == "__main__":
    main()
