import multiprocessing
import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_limits

from cytepool.runtime import threads


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    monkeypatch.setattr(threads, "_n_cores", lambda: 64)
    for name in threads._THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "SLURM_CPUS_PER_TASK"])
@pytest.mark.parametrize(("text", "expected"), [("4", 4), ("6,2", 6), ("200", 64), ("0", 64), ("many", 64)])
def test_the_environment_sets_the_default(monkeypatch, name, text, expected):
    monkeypatch.setenv(name, text)
    assert (threads.thread_count(None), threads.thread_count(100)) == (expected, 100)


def meet(count):
    """Blocks that end only if `count` of them run at once."""
    barrier, seen = threading.Barrier(count, timeout=30), set()

    def work(_):
        seen.add(threading.get_ident())
        barrier.wait()

    threads.for_blocks(work, 4 * count, 1, count)
    return len(seen)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_as_many_threads_work_as_were_asked_for(count):
    assert meet(8) == 8
    assert meet(count) == count


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_starts_threads_of_its_own():
    meet(3)
    child = multiprocessing.get_context("fork").Process(target=meet, args=(3,))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_the_error_is_that_of_the_first_block_even_if_a_later_fails_sooner():
    later_has_failed, begun = threading.Event(), []

    def work(block):
        begun.append(block.start)
        if block.start:
            later_has_failed.set()
        assert later_has_failed.wait(30)
        raise ValueError(f"block {block.start}")

    with pytest.raises(ValueError, match="block 0"):
        threads.for_blocks(work, 100, 1, 2)
    assert sorted(begun) == [0, 1]


def test_blocks_within_blocks_are_all_done_once():
    done = []
    threads.for_blocks(
        lambda a: threads.for_blocks(lambda b: done.append((a.start, b.stop)), 7, 3, 3), 6, 1, 3
    )
    assert sorted(done) == [(a, b) for a in range(6) for b in (3, 6, 7)]


@pytest.mark.parametrize(
    ("total", "most", "multiple", "expected"),
    [(10, 10, 1, 10), (11, 10, 1, 6), (21, 10, 1, 6), (100, 40, 16, 32), (5, 0, 1, 1), (0, 10, 1, 1)],
)
def test_even_sizes(total, most, multiple, expected):
    assert threads.even_size(total, most, multiple) == expected


def blas_threads():
    return {each.num_threads for each in threads._blas_libraries()}


def test_the_limit_on_blas_holds_until_the_outermost_use_ends():
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with threads.serial_blas():
            with threads.serial_blas():
                assert blas_threads() <= {1}
            assert blas_threads() <= {1}
        assert blas_threads() == before


@pytest.mark.parametrize("before", ["", "share(2)"])
def test_work_is_done_after_the_main_thread_has_ended(before):
    script = f"""
import threading
def share(n_threads):
    from cytepool.runtime.threads import for_blocks
    for_blocks((done := []).append, 4, 1, n_threads)
    return len(done)
{before}
threading.Thread(target=lambda: (threading.main_thread().join(), print(share(2), share(None)))).start()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "4 4\n"
