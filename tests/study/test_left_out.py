"""Whatever is left out is in `result.dropped`, and features are told apart, by every route."""

from dataclasses import replace
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import InputError, files
from cytepool.cube.simulation import simulate_cells
from cytepool.files import readers
from cytepool.study.dataset import positions
from tests.analyses.studies import FIXED, assert_same_tests, counts, log_values, samples
from tests.study.cell_types.cubes import full_cube

pytestmark = pytest.mark.filterwarnings("error")


def samples_left_out(result):
    return result.dropped.query("kind == 'sample'")[["name", "rule"]].to_numpy().tolist()


@pytest.mark.parametrize("analyse", [cytepool.crumblr, partial(cytepool.voom, formula="~ 1")])
def test_a_cube_lists_removed_samples_and_rows_without_data_once(analyse):
    cube = full_cube()
    first, table = cube.sample_names[0], pd.DataFrame({"lab": "x"}, index=[*cube.sample_names, "ghost"])
    assert samples_left_out(analyse(cube.select(cube.profiles["sample"] != first), samples=table)) == [
        [first, "removed from the cube"],
        ["ghost", "in the sample table, but not in the data"],
    ]


def test_a_cube_without_numbers_of_cells_remembers_its_removed_samples(tmp_path):
    cube = replace(full_cube(), profiles=full_cube().profiles.drop(columns="n_cells"), all_n_cells=None)
    cube.select(cube.profiles["sample"] != cube.sample_names[0]).save(path := tmp_path / "cube.h5ad")
    result = cytepool.voom(cytepool.Cube.load(path), "~ 1")
    assert samples_left_out(result) == [[cube.sample_names[0], "removed from the cube"]]


def test_a_sample_without_values_is_dropped():
    first = samples().index[0]
    values = log_values().assign(**{first: np.nan})
    result = cytepool.limma(values, FIXED, samples=samples())
    assert samples_left_out(cytepool.inspect_samples(values)) == [[first, "no values"]]
    assert samples_left_out(result) == [[first, "no values"]]
    assert_same_tests(result, cytepool.limma(log_values().iloc[:, 1:], FIXED, samples=samples()))


def test_infinite_values_are_refused_without_numpys_warning():
    with pytest.raises(InputError, match="must be finite"):
        cytepool.limma(
            log_values().mask(log_values() < log_values().median(), -np.inf), FIXED, samples=samples()
        )


@pytest.mark.parametrize("suffix", [".h5ad", ".rds"])
def test_a_container_whose_names_are_mostly_repeats_needs_its_column_of_names(suffix, tmp_path, monkeypatch):
    classes = np.resize(["coding", "lncRNA", "miRNA"], len(counts()))
    genes, path = pd.DataFrame({"gene_id": counts().index}, index=classes), tmp_path / f"study{suffix}"
    with pytest.warns(UserWarning, match="not unique"):
        anndata.AnnData(counts().T.to_numpy(), samples(), genes).write_h5ad(tmp_path / "study.h5ad")
    container = files.Expression(counts().set_axis(classes), genes, samples())
    monkeypatch.setattr(readers, "read_r_data", lambda *_: container)

    def names(**options):
        data = files.read_data(path, **options)
        return list(cytepool.voom(data, FIXED, filter_features=False).log_cpm.index)

    with pytest.raises(InputError, match=r"only 3 different names.*'gene_id'"):
        names()
    assert names(feature_column="gene_id") == list(counts().index)
    assert names(feature_column="") == list(classes)
    with pytest.raises(InputError, match="no column 'symbol'"):
        names(feature_column="symbol")


def test_cells_whose_features_are_mostly_repeats_are_not_summed():
    cells = simulate_cells(n_features=30)
    cells.var_names = ["Gene Expression", "Antibody Capture"] * 15
    with pytest.raises(InputError, match=r"only 2 different names.*var_names"):
        cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type")


def test_a_symbol_among_accessions_is_told_how_the_genes_are_named():
    with pytest.raises(InputError, match="named like 'ENSG01', 'ENSG02', and"):
        positions(pd.Index(["ENSG01", "ENSG02", "ENSG03"]), "IL1B")
