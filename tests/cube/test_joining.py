import numpy as np
import pandas as pd
import pytest

from cytepool import Cube, InputError, pseudobulk
from cytepool.cube.simulation import simulate_cells

DONORS = pd.DataFrame({"donor": ["donor3", "other", "donor1", "donor2"], "bmi": [33, 0, 11, 22]})


@pytest.fixture(scope="module")
def cube():
    cells = simulate_cells(n_donors=3, n_cell_types=2, n_features=5)
    cells.obs["lane"] = np.arange(cells.n_obs) % 2
    cells.obs["number"] = cells.obs["donor"].str[-1].astype(float)
    cells.obs["site"] = cells.obs["donor"].map({"donor1": "x", "donor2": "y"}).astype("category")
    cells.obs["age"] = cells.obs["age"].astype(np.float32)
    return pseudobulk(cells, sample="sample", cell_type="cell_type")


def by_sample(cube):
    table = cube.profiles.drop_duplicates("sample")[["sample", "donor", "group", "age", "cell_type"]]
    table = table.assign(age=table["age"].astype(float).round(1), bmi=table["donor"].str[-1].astype(int) * 11)
    return table.iloc[::-1].reset_index(drop=True)


@pytest.mark.parametrize(
    ("make", "on"),
    [
        (lambda _: DONORS, "donor"),
        (lambda _: DONORS, None),
        (lambda _: DONORS.set_index("donor"), "donor"),
        (lambda _: DONORS.set_index("donor").rename_axis("patient"), None),
        (lambda _: pd.DataFrame({"number": ["2", "1", "3"], "bmi": [22, 11, 33]}), "number"),
        (by_sample, None),
        (lambda cube: by_sample(cube).set_index("sample").rename_axis(None), None),
        (lambda cube: by_sample(cube)[["donor", "bmi"]], "donor"),
    ],
)
def test_rows_are_found_by_name(cube, make, on, tmp_path):
    joined = cube.join(make(cube), on=on)
    pd.testing.assert_frame_equal(joined.profiles.drop(columns="bmi"), cube.profiles, check_dtype=False)
    assert list(joined.profiles["bmi"]) == [11, 11, 22, 22, 33, 33] * 2
    joined.save(tmp_path / "cube.h5ad")
    assert Cube.load(tmp_path / "cube.h5ad").profiles["bmi"].equals(joined.profiles["bmi"])


def test_gaps_are_filled_and_the_tables_level_order_is_kept(cube):
    table = pd.DataFrame({"site": ["NA", "y", "z"]}, index=["donor1", "donor2", "donor3"])
    assert list(cube.join(table).profiles["site"][:6]) == list("xxyyzz")
    table = by_sample(cube).astype({"group": pd.CategoricalDtype(["treated", "control"])})
    assert list(cube.join(table).profiles["group"].cat.categories) == ["treated", "control"]


@pytest.mark.parametrize(
    ("make", "on", "message"),
    [
        (lambda _: DONORS.replace("donor1", "Donor1"), "donor", "no row for the donor 'donor1'.*'Donor1'"),
        (lambda cube: by_sample(cube)[1:], None, "no row for the sample 'donor3_treated'"),
        (lambda _: DONORS.assign(sex="F"), "donor", "'donor2' has the sex 'F' in the table and 'M' in the"),
        (lambda _: DONORS.assign(pct_mito=4.0), "donor", "contradicts"),
        (lambda _: DONORS.assign(lane=1), "donor", "cells of one profile differ"),
        (lambda _: pd.concat([DONORS, DONORS.assign(bmi=33)]), "donor", "'donor1' differ in 'bmi'"),
        (lambda _: DONORS, "Donor", "Did you mean 'donor'"),
        (lambda _: DONORS[["bmi"]], "number", "no column 'number' and no index"),
        (lambda _: DONORS[["bmi"]], None, "Name the column to match"),
    ],
)
def test_faults_are_named(cube, make, on, message):
    with pytest.raises(InputError, match=message):
        cube.join(make(cube), on=on)
