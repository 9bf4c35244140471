"""Results for the tests of the page, and the data of a page as its script reads it."""

import base64
import json
import re
import zlib

import anndata
import numpy as np
import pandas as pd

import cytepool
from cytepool.cube.simulation import simulate_cells
from cytepool.simulate import simulate_study

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> & {{7}} <!--"
RISKY_NAMES = ["SEPT2", "=1+1", "007", "1e5", "a, b", "µ_x0041_"]


def marked_up_cube():
    """Every text of the user's is markup. type2 has no treated cells."""
    cells = simulate_cells(n_features=150)
    cells = cells[
        ~((cells.obs["cell_type"] == "type2") & (cells.obs["group"] == "treated")).to_numpy()
    ].copy()
    cells.var_names = [MARKUP, *cells.var_names[1:]]
    cells.var["kind" + MARKUP] = [f"SYM{number}" for number in range(150)]
    for column in ("sample", "cell_type", "group"):
        cells.obs[column] = cells.obs[column].astype(str) + MARKUP
    return cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type")


def marked_up_result():
    contrasts = {MARKUP: [0, 1, 0], "age": "age"}
    return cytepool.dreamlet(marked_up_cube(), "~ group + age", contrasts=contrasts)


def bulk_result(n_features=400):
    """Genes with symbols, of which RARE is filtered out. `hiv` is in no model, and tracks PC1."""
    study = simulate_study("small", n_features=n_features)
    counts, samples = study.counts.to_numpy().T.copy(), study.samples.copy()
    samples["hiv"] = np.where(np.arange(len(samples)) % 8 < 2, "seropositive", "seronegative")
    counts[(samples["hiv"] == "seropositive").to_numpy(), n_features // 2 :] *= 6
    counts[:, : len(RISKY_NAMES)] += 100
    counts[:, -1] = 0
    symbols = [*RISKY_NAMES, *(f"SYM{number}" for number in range(len(RISKY_NAMES), n_features - 1)), "RARE"]
    genes = pd.DataFrame({"symbol": symbols}, [f"ENSG{number:011}" for number in range(n_features)])
    return cytepool.dream_voom(anndata.AnnData(counts, samples, genes), "~ group * sex + (1|donor)")


def data_of(path):
    """The description in a page, with arrays in the places that stand for them."""
    start, text = re.search(
        r'id="data" data-start="(\d+)">([^<]*)<', path.read_text(encoding="utf-8")
    ).groups()
    payload = base64.b64decode(text)

    def revived(value):
        if "packed" not in value:
            return value
        raw = zlib.decompress(payload[slice(*value["packed"])])
        if "width" not in value:
            return json.loads(raw)
        if value["width"] == 8:
            return np.frombuffer(raw, "<f8")
        codes = 256 ** np.arange(value["width"]) @ np.frombuffer(raw, np.uint8).reshape(value["width"], -1)
        if "decimals" not in value:
            return codes
        return np.where(codes, (codes + value["offset"]) / 10 ** value["decimals"], np.nan)

    return json.loads(zlib.decompress(payload[int(start) :]), object_hook=revived)
