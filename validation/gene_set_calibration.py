"""False and true findings of the gene-set tests, for docs/calibration.md.

    python validation/gene_set_calibration.py FOLDER --symbols FILE

FOLDER holds the real studies, as for calibration.py, and gene_sets/*.gmt.gz. FILE is a table of Ensembl ids
and symbols, without which the bulk studies are left out. The exit status is 1 if a default test finds a set
in more than a tenth of a setting's made-up comparisons.
"""

import argparse
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cytepool
from cytepool import files

LEVEL, BOUND = 0.05, 0.1
PLANTED_SETS, PLANTED_EFFECT = 10, 0.5

DEFAULTS: dict[str, Callable[..., pd.DataFrame]] = {
    "zenith": cytepool.zenith,
    "zenith, ranks": partial(cytepool.zenith, ranks=True),
    "camera": cytepool.camera,
    "camera, ranks": partial(cytepool.camera, ranks=True),
    "fry": cytepool.fry,
}
OTHERS: dict[str, Callable[..., pd.DataFrame]] = {
    "R's zenith": partial(cytepool.zenith, like_r=True),
    "R's zenith, estimated": partial(cytepool.zenith, like_r=True, correlation="estimate"),
    "R's camera": partial(cytepool.camera, like_r=True),
    "Ranks alone": partial(cytepool.camera, correlation=0, ranks=True),
}
Sets = dict[str, list[str]]


@cache
def _read(folder: Path, cell_type: str | None, symbols: Path | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The counts of the genes that are expressed, by symbol, and the samples."""
    if cell_type is None:
        counts = files.read_data(folder / "counts.tsv.gz").values
        names = pd.read_table(symbols, index_col=0).iloc[:, 0]
        counts, samples = counts.rename(names.to_dict()), files.read_samples(folder / "samples.tsv")
    else:
        sums = anndata.read_h5ad(folder / "pseudobulk.h5ad")
        sums = sums[sums.obs["cell_type"] == cell_type]
        counts, samples = sums.to_df().T, sums.obs
    least = 5 if cell_type is None else 1  # The default filter keeps low counts in shallow libraries.
    return counts.loc[counts.median(axis=1) >= least, samples.index].astype(np.int64), samples


@dataclass(frozen=True)
class Setting:
    """Some donors of a real study under random labels: "arm" splits them, and "side" their samples.

    With `replicates`, a donor's samples share their side within each level of `within`. The model takes them
    for independent, so it is wrong.
    """

    name: str
    folder: str
    donor: str
    within: str
    donors: int
    spread: float = 1
    cell_type: str | None = None
    is_mixed: bool = True
    replicates: bool = False

    def study(self, rng: np.random.Generator, root: Path, symbols: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Counts, thinned to libraries that are `spread`-fold apart, and their samples."""
        counts, samples = _read(root / self.folder, self.cell_type, symbols)
        donors = list(rng.permutation(np.unique(samples[self.donor].astype(str)))[: self.donors])
        samples = samples[samples[self.donor].isin(donors)].sort_values(self.within)
        place = np.array([donors.index(each) for each in samples[self.donor]])
        visit = samples.groupby(place).cumcount().to_numpy()
        visit = pd.factorize(samples[self.within])[0] if self.replicates else visit
        samples = samples.assign(arm=2 * place // self.donors, side=(visit + place) % 2)
        sizes = rng.permutation(np.geomspace(1 / self.spread, 1, len(samples)))
        return _thinned(counts[samples.index], sizes, rng), samples

    def fit(self, counts: pd.DataFrame, samples: pd.DataFrame) -> tuple[Any, dict[str, str]]:
        """The default analysis, and the coefficient of each comparison that it makes."""
        rest = f"arm + (1|{self.donor})" if self.is_mixed else self.donor
        result = cytepool.dream_voom(counts, f"~ side + {self.within} + {rest}", samples=samples, n_threads=1)
        return result, {"between": "arm", "within": "side"} if self.is_mixed else {"within": "side"}


_TB = partial(Setting, folder="tb_dendritic", donor="individual", within="treatment")
_SHOCK = partial(Setting, folder="shock_timecourse", donor="patient", within="time")
_KANG = partial(Setting, folder="kang_8x2", donor="donor", within="condition", donors=8)
_KIDNEY = partial(Setting, folder="kidney_geomx", donor="donor", within="occasion", donors=7, replicates=True)

SETTINGS = [
    _TB("Dendritic cells, 24 donors", donors=24),
    _TB("Dendritic cells, 10 donors, libraries 30-fold", donors=10, spread=30),
    _TB("Dendritic cells, 12 donors, limma", donors=12, is_mixed=False),
    _SHOCK("Blood, 6 donors", donors=6),
    _SHOCK("Blood, 10 donors", donors=10),
    _KANG("Pseudobulk, monocytes", cell_type="CD14+ Monocytes"),
    _KANG("Pseudobulk, CD4 T cells", cell_type="CD4 T cells"),
    _KIDNEY("Wrong model, kidney"),
    _KIDNEY("Wrong model, kidney, fixed donors", is_mixed=False),
]


def _thinned(counts: pd.DataFrame, kept: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    return (
        counts if kept.min() == 1 else pd.DataFrame(rng.binomial(counts, kept), counts.index, counts.columns)
    )


def _planted(counts: pd.DataFrame, samples: pd.DataFrame, effects: np.ndarray, rng: Any) -> pd.DataFrame:
    """The counts with these log2 fold changes in both comparisons."""
    labels = samples["arm"] + samples["side"]
    return _thinned(counts, 2 ** (np.outer(effects, labels) - 2 * np.maximum(effects, 0)[:, None]), rng)


def _trial(setting: Setting, number: int, sets: Sets, root: Path, symbols: Path) -> Iterator[dict[str, Any]]:
    """Made-up comparisons. One in three is run again with changed genes, and again with changed sets."""
    rng = np.random.default_rng([zlib.crc32(setting.name.encode()), number])
    counts, samples = setting.study(rng, root, symbols)
    versions, chosen = {"made-up": counts}, []
    if number % 3 == 0:
        scattered = rng.normal(size=len(counts)) * (rng.random(len(counts)) < 0.2)
        genes = set(counts.index)
        sized = [name for name, members in sets.items() if 20 <= len(genes.intersection(members)) <= 100]
        chosen = list(rng.choice(sized, PLANTED_SETS, replace=False))
        raised = PLANTED_EFFECT * counts.index.isin([gene for name in chosen for gene in sets[name]])
        versions["scattered"] = _planted(counts, samples, scattered, rng)
        versions["planted"] = _planted(counts, samples, scattered + raised, rng)
    for version, values in versions.items():
        result, comparisons = setting.fit(values, samples)
        for comparison, coef in comparisons.items():
            for method, test in (DEFAULTS | OTHERS).items():
                if method != "fry" or version == "made-up":  # Scattered changes are true ones for fry.
                    table = test(result, sets, coef)
                    found = table["FDR"] < LEVEL
                    value = (
                        found.reindex(chosen, fill_value=False).mean()
                        if version == "planted"
                        else found.any()
                    )
                    row = {"version": version, "study": f"{setting.name}: {comparison}"}
                    yield row | {"method": method, "value": float(value)}
                    if method == "fry":
                        yield row | {"method": "fry, mixed", "value": float(table["FDR.Mixed"].min() < LEVEL)}


def _show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n\n| | {' | '.join(table.columns)} |\n" + "|---" * (table.shape[1] + 1) + "|")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(f'{value:.0f}' for value in row)} |", flush=True)


def interferon(root: Path, sets: Sets) -> pd.DataFrame:
    """The sets found in each cell type's real response to interferon."""
    cube = cytepool.Cube.from_anndata(
        root / "kang_8x2/pseudobulk.h5ad", sample="sample", cell_type="cell_type"
    )
    result, rows = cytepool.dreamlet(cube, "~ condition + (1|donor)"), {}
    for method, test in (DEFAULTS | OTHERS).items():
        table = test(result, sets)
        leads = table.groupby("cell_type").head(1).index.str.contains("interferon", case=False).sum()
        rows[method] = (table["FDR.within"] < LEVEL).groupby(table["cell_type"]).sum().to_dict()
        rows[method]["Cell types led by an interferon set"] = leads
    return pd.DataFrame(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the real studies and the gene sets are")
    parser.add_argument("--symbols", type=Path, help="Ensembl ids and their symbols, with a header")
    parser.add_argument("--only", default="", help="run the settings whose names hold this text")
    parser.add_argument("--trials", type=int, default=40, help="random labellings of each setting")
    options = parser.parse_args()
    paths = sorted((options.folder / "gene_sets").glob("*.gmt*"))
    sets = {name: genes for path in paths for name, genes in files.read_gene_sets(path).items()}
    rows = pd.DataFrame(
        row
        for setting in SETTINGS
        if options.only in setting.name and (setting.cell_type or options.symbols)
        for number in range(options.trials)
        for row in _trial(setting, number, sets, options.folder, options.symbols)
    )
    titles = {
        "made-up": "Made-up comparisons that find a set, %",
        "scattered": "The same, with a random fifth of the genes changed, %",
        "planted": f"Sets found, of {PLANTED_SETS} that were also raised by {PLANTED_EFFECT} in log2, %",
    }
    tables = {
        name: each.pivot_table("value", "study", "method", sort=False)
        for name, each in rows.groupby("version")
    }
    for version, title in titles.items():
        _show(title, 100 * pd.concat([tables[version], tables[version].mean().to_frame("Mean").T]))
    _show("Sets found for interferon against control", interferon(options.folder, sets))
    return int(tables["made-up"].drop(columns=list(OTHERS)).max(axis=None) > BOUND)


if __name__ == "__main__":
    sys.exit(main())
