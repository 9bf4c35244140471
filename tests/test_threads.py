import os

import pytest

from cytepool import threads


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    monkeypatch.setattr(threads, "_OWN_CGROUPS", tmp_path / "own")
    for name in threads._THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "SLURM_CPUS_PER_TASK"])
@pytest.mark.parametrize(("text", "expected"), [("4", 4), ("6,2", 6), ("200", 64), ("0", 64), ("many", 64)])
def test_the_environment_sets_the_default(monkeypatch, name, text, expected):
    monkeypatch.setenv(name, text)
    assert (threads.thread_count(None), threads.thread_count(100)) == (expected, 100)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"own": "0::/job/step", "job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"own": "3:cpu,cpuacct:/a", "cpu/a/cpu.cfs_quota_us": "800", "cpu/a/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_a_containers_quota_sets_the_default(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.thread_count(None) == expected
