import pytest
from matplotlib.figure import Figure

import cytepool
from cytepool.cube.simulation import simulate_cells
from cytepool.simulate import simulate_study


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="session")
def study():
    return simulate_study("small", n_features=300)


@pytest.fixture(scope="session")
def weighted(study):
    return cytepool.voom(study.counts, "~ group", samples=study.samples)


@pytest.fixture(scope="session")
def result(weighted):
    return cytepool.dream(weighted, "~ group + sex + (1|donor)", contrasts={"gap": "grouptreated - sexmale"})


@pytest.fixture(scope="session")
def partition(weighted):
    return cytepool.variance_partitioning(weighted, "~ (1|group) + (1|donor)")


@pytest.fixture(scope="session")
def cube():
    """type3 has no treated cells."""
    cells = simulate_cells()
    kept = ~((cells.obs["cell_type"] == "type3") & (cells.obs["group"] == "treated"))
    return cytepool.pseudobulk(cells[kept.to_numpy()].copy(), sample="sample", cell_type="cell_type")


@pytest.fixture(scope="session")
def cube_result(cube):
    return cytepool.dreamlet(cube, "~ group + age")


@pytest.fixture(scope="session")
def cube_partition(cube):
    return cytepool.variance_partitioning(cube, "~ group + age")
