"""On a cluster of two worker processes, which listen on loopback only."""

import faulthandler
import sys

import dask.array as da
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

from cytepool import InputError, dream_voom, dreamlet, progress, pseudobulk, variance_partitioning, voom
from cytepool.cube.simulation import simulate_cells
from cytepool.study.cell_types.scheduling import connect
from tests.cli import test_commands
from tests.cube.cells import LABELS, assert_same_cube
from tests.study.cell_types.cubes import MIXED, cube_where

run = test_commands.run


@pytest.fixture(scope="module")
def deadline():
    """Dask waits for ever for workers that never come, so end the process instead of hanging."""
    faulthandler.dump_traceback_later(900, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(scope="module")
def cluster(deadline):
    loopback = "127.0.0.1"
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=loopback,
        scheduler_port=0,
        dashboard_address=f"{loopback}:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster


def assert_same_results(first, second):
    pd.testing.assert_frame_equal(
        first.top_table("grouptreated"), second.top_table("grouptreated"), check_exact=True
    )
    pd.testing.assert_frame_equal(first.dropped, second.dropped)


def test_cells_on_the_workers_give_the_same_cube(cluster):
    cells = simulate_cells(n_features=20)
    lazy = cells.copy()
    with Client(cluster):
        lazy.X = da.from_array(cells.X.toarray(), (100, -1)).map_blocks(sparse.csr_matrix).persist()
        assert_same_cube(pseudobulk(lazy, **LABELS), pseudobulk(cells, **LABELS))


def test_analyses_give_the_same_numbers_and_failures(cluster):
    cube, formula = cube_where("donor in ['donor1', 'donor2']"), "~ group + sex + (1|donor)"
    with connect(cluster.scheduler_address) as client:
        assert_same_results(dreamlet(cube, formula, client=client), dreamlet(cube, formula))
        remote = variance_partitioning(voom(cube, MIXED, client=client), "~ (1|donor)", client=client)
    local = variance_partitioning(voom(cube, MIXED), "~ (1|donor)")
    pd.testing.assert_frame_equal(remote.fractions, local.fractions, check_exact=True)


def test_the_command_sends_its_work_to_the_scheduler(cluster, run, tmp_path):
    cube_where("age > 0").save(path := tmp_path / "cube.h5ad")
    command = ["dreamlet", str(path), "--formula", MIXED]
    before = cluster.scheduler.n_tasks
    assert run(*command, "--scheduler", cluster.scheduler_address).out == run(*command).out
    assert cluster.scheduler.n_tasks == before + 3


def test_the_numbers_are_the_same_if_a_worker_is_stopped_midway(cluster):
    cube = pseudobulk(simulate_cells(n_cell_types=10, n_features=60, n_cells=6), **LABELS)
    with Client(cluster, set_as_default=False) as client:
        lost_tasks = []

        def stop_a_worker(step, done, total):
            if step == "Cell types" and done == 1:
                address, tasks = max(client.processing().items(), key=lambda worker: len(worker[1]))
                (nanny,) = (each for each in cluster.workers.values() if each.worker_address == address)
                lost_tasks.extend(tasks)
                client.sync(nanny.process.process.kill)

        with progress.observe(stop_a_worker):
            result = dream_voom(cube, MIXED, client=client)
        client.wait_for_workers(2)  # A cluster that closes while it restarts a worker can hang.
    assert lost_tasks
    assert_same_results(result, dream_voom(cube, MIXED))


def test_a_client_must_be_one():
    with pytest.raises(TypeError, match=r"distributed\.Client"):
        dream_voom(cube_where("age > 0"), MIXED, client="a cluster")


def test_workers_on_another_release_are_refused(cluster, monkeypatch):
    cells = simulate_cells()
    cube, cells.X = pseudobulk(cells, **LABELS), da.from_array(cells.X.toarray(), chunks=(200, -1))
    monkeypatch.setattr("cytepool.release.__version__", "99")
    with Client(cluster) as client:
        with pytest.raises(InputError, match=r"cytepool 99 .*Dask workers"):
            pseudobulk(cells, **LABELS)
        with pytest.raises(InputError, match=r"cytepool 99 .*Dask workers"):
            dreamlet(cube, "~ group", client=client)
        monkeypatch.setattr("cytepool.study.cell_types.scheduling.require_same_release", lambda _: None)
        with pytest.raises(InputError, match=r"cytepool 99 .*Dask workers"):  # As if they had joined later.
            dreamlet(cube, "~ group", client=client)
