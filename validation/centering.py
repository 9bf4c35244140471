"""What the filter of low counts and centring do on real counts, for docs/methods/weights.md.

    python validation/centering.py FOLDER

FOLDER holds the real studies, as for calibration.py, which measures the false discoveries of the analyses.
The exit status is 1 if random halves of the genes disagree on a term that was centred, or if `markers` has
too many false discoveries.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import cytepool
from cytepool import files, stats

LEVEL, SIMULATED_BOUND, REAL_BOUND, HALVES = 0.05, 0.07, 0.09, 20
PLAIN: dict[str, Any] = {"centering": False}

CONTRASTS = {
    "airway": "~ dex + (1|cell)",
    "tb_dendritic": "~ treatment + status + rin + (1|individual)",
    "shock_timecourse": "~ time + (1|patient)",
    "pig_lps": "~ occasion + line + (1|donor)",
    "cervical_mirna": "~ occasion + (1|donor)",
    "kidney_geomx": "~ occasion + disease + (1|donor)",
    "heart_pseudobulk": "~ occasion + (1|donor)",
    "mammary_gse60450": "~ cell_type + status",
    "yeast_featurecounts": "~ genotype",
    "primate_tissues": "~ tissue + species + (1|individual)",
}


def _kang(root: Path) -> cytepool.Cube:
    sums = anndata.read_h5ad(root / "kang_8x2/pseudobulk.h5ad")
    return cytepool.Cube.from_anndata(sums, sample="sample", cell_type="cell_type")


def _real_studies(root: Path) -> Iterator[tuple[str, pd.DataFrame, Any]]:
    """Each study's name, its counts, and what `voom` makes of them."""
    for name, formula in CONTRASTS.items():
        counts = files.read_data(root / name / "counts.tsv.gz").values
        yield (
            name,
            counts,
            cytepool.voom(counts, formula, samples=files.read_samples(root / name / "samples.tsv")),
        )
    cube = _kang(root)
    weighted = cytepool.voom(cube, "~ condition + (1|donor)")
    yield from ((f"kang_8x2, {name}", cube[name], weighted[name]) for name in weighted.cell_types)


def halves(root: Path, rng: np.random.Generator) -> bool:
    """Centre random halves of each study's genes. A half agrees if it moves the factors the same way.

    Every half starts from the factors of the whole study before centring, so that only the mode is judged.
    """
    print("|Study|Centred term|Shift|Halves that move the same way|That stay|That move the other way|")
    print("|---" * 6 + "|")
    holds = True
    for name, table, weighted in _real_studies(root):
        design, found = weighted.part.design, weighted.part.data
        counts = table.loc[found.features, found.samples.index].to_numpy().T
        plain = found.library_sizes * stats.centered_factors(counts, np.ones((len(counts), 1))).factors
        moves = []
        for _ in range(HALVES * bool(found.shifts)):
            half = counts[:, rng.random(counts.shape[1]) < 0.5]
            moves.append(np.log2(stats.centered_factors(half, design, "none", library_sizes=plain).factors))
        whole = np.log2(found.library_sizes * found.norm_factors / plain)
        for term, shift in found.shifts.items():
            own = design.column_terms == design.term_names.index(term)
            effects = np.linalg.lstsq(design.matrix, np.transpose([whole, *moves]), rcond=None)[0][own]
            along = effects[:, 0] @ effects[:, 1:] / (effects[:, 0] @ effects[:, 0])
            same, other = (along > 1e-6).sum(), (along < -1e-6).sum()
            print(f"|{name}|{term}|{shift:.2f}|{same}|{HALVES - same - other}|{other}|", flush=True)
            holds &= not other and 2 * same >= HALVES
        if not found.shifts:
            print(f"|{name}|None|||||", flush=True)
    return holds


def fewer_reads(root: Path, rng: np.random.Generator) -> None:
    """The mean log fold change of unchanged genes, when a random half of the donors loses reads."""
    print(
        "\n|Reads in one arm|Mean logFC, `like_r`|Low counts kept, no centring|Default|\n" + "|---" * 4 + "|"
    )
    sums = _kang(root).select(cell_types=["B cells"]).stack()
    counts, donors = sums.X.copy(), pd.factorize(sums.obs["donor"])[0]
    for share in (2, 3, 10):
        means = []
        for _ in range(20):
            sums.obs["arm"] = rng.permutation(8)[donors] % 2
            sums.X = rng.binomial(counts, float(share) ** -sums.obs[["arm"]].to_numpy())
            cube = cytepool.Cube.from_anndata(sums, sample="sample", cell_type="cell_type")
            results = (
                cytepool.dreamlet(cube, "~ arm + condition + (1|donor)", **options)
                for options in ({"like_r": True}, PLAIN, {})
            )
            means.append([each.top_table("arm")["logFC"].mean() for each in results])
        print(f"|1/{share}|" + "|".join(f"{each:.2f}" for each in np.mean(means, axis=0)) + "|", flush=True)


def simulated_cells(rng: np.random.Generator) -> anndata.AnnData:
    """16 samples of 300 negative binomial cells. Some genes have nearly all their counts in a few cells."""
    sample, n_genes = np.repeat(np.arange(16), 300), 2_000
    means = rng.lognormal(-1.5, 1.3, n_genes) * rng.lognormal(0, 0.3, (16, n_genes))[sample]
    dispersions = rng.lognormal(0, 1.5, n_genes)
    means *= rng.gamma(1 / dispersions, dispersions, means.shape) * rng.lognormal(0, 0.3, (len(sample), 1))
    labels = pd.DataFrame({"sample": [f"s{each}" for each in sample]}).rename(index=str)
    return anndata.AnnData(sparse.csr_matrix(rng.poisson(means)), labels)


def few_cells(cells: anndata.AnnData, bound: float, rng: np.random.Generator) -> bool:
    """`markers` of a made-up type of random cells. A tenth of the genes change fourfold."""
    print("\n|Cells a sample|Pairs|FDR, plain|FDR|Power, plain|Power|\n" + "|---" * 6 + "|")
    holds = True
    for n_cells, n_pairs in ((10, 16), (15, 16), (20, 16), (10, 8), (15, 4)):
        outcomes = []
        for _ in range(960 // n_pairs):  # Few pairs make few calls, whose false share is noisy.
            chosen = cells.obs.groupby("sample", observed=True).sample(n_cells, random_state=rng).index
            cells.obs["type"] = np.where(cells.obs_names.isin(chosen), "made-up", "rest")
            sums = cytepool.pseudobulk(cells, sample="sample", cell_type="type").stack()
            sums = sums[
                sums.obs["sample"].isin(rng.permutation(sums.obs["sample"].unique())[:n_pairs])
            ].copy()
            changed = pd.Series(rng.random(sums.n_vars) < 0.1, sums.var_names)
            side = sums.obs[["type"]].to_numpy() == rng.choice(["made-up", "rest"], sums.n_vars)
            sums.X = rng.binomial(sums.X, np.where(side & changed.to_numpy(), 0.25, 1))
            cube = cytepool.Cube.from_anndata(sums, sample="sample", cell_type="type")
            for options in (PLAIN | {"min_count": 3}, {}):
                table = cytepool.markers(cube, pair_by="sample", **options).query("cell_type == 'made-up'")
                true = changed[table.index[table["adj.P.Val"] < LEVEL]]
                outcomes.append([(~true).sum() / max(len(true), 1), true.sum() / changed.sum()])
        means = np.reshape(outcomes, (-1, 2, 2)).mean(axis=0).T
        print(
            f"|{n_cells}|{n_pairs}|" + "|".join(f"{100 * each:.1f}" for each in means.flat) + "|", flush=True
        )
        holds &= means[0, 1] <= bound
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the real studies are")
    root, rng = parser.parse_args().folder, np.random.default_rng(0)
    agree = halves(root, rng)
    fewer_reads(root, rng)
    real = few_cells(anndata.read_h5ad(root / "kang_8x2/cells.h5ad"), REAL_BOUND, rng)
    return 0 if few_cells(simulated_cells(rng), SIMULATED_BOUND, rng) and real and agree else 1


if __name__ == "__main__":
    sys.exit(main())
