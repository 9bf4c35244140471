"""Share a computation over blocks of features among threads, and keep BLAS from starting its own."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent import futures
from contextlib import ContextDecorator
from functools import cache, partial
from numbers import Integral
from threading import Lock, main_thread
from typing import Any

from threadpoolctl import ThreadpoolController

from cytepool import progress
from cytepool.errors import InputError

Work = Callable[[slice], object]

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "SLURM_CPUS_PER_TASK")
_CACHED_VALUES = 160_000


def thread_count(n_threads: int | None) -> int:
    """The threads to use: `n_threads`, or for None the least that the machine and the environment allow."""
    if n_threads is None:
        if not main_thread().is_alive():  # Python is shutting down, and no pool of threads can be imported.
            return 1
        settings = (os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_VARIABLES)
        asked = (int(text) for text in settings if text.isdecimal() and int(text) > 0)
        return min([_n_cores(), *asked])
    if isinstance(n_threads, bool) or not isinstance(n_threads, Integral):
        raise TypeError(f"n_threads must be an integer or None, got {n_threads!r}")
    if n_threads < 1:
        raise InputError(f"n_threads must be at least 1, got {n_threads}")
    return int(n_threads)


@cache
def _n_cores() -> int:
    """joblib knows of affinity and of a container's quota. To look them up is a tenth of a small fit."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _keep_freed_memory() -> None:
    """Free one large array, after which glibc keeps twice as much instead of returning it to the system.

    Otherwise every block's temporary arrays are paged in afresh, which takes up to half of the time.
    """
    bytes(2**25 - 2**13)


@cache
def _helpers() -> futures.Executor:
    """Threads start when needed and then stay: starting one takes as long as many a step's whole work."""
    return futures.ThreadPoolExecutor(sys.maxsize, "cytepool")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_n_cores.cache_clear)


def start_thread(work: Callable[[], Any]) -> futures.Future[Any]:
    """Start `work` on another thread. Once the main thread has ended Python refuses that, so do it here."""
    try:
        return _helpers().submit(work)
    except RuntimeError:
        done = futures.Future[Any]()
        done.set_result(work())
        return done


def for_blocks(work: Work, total: int, size: int, n_threads: int | None, step: str | None = None) -> None:
    """Call `work` on consecutive slices of `range(total)`, each of at most `size` items.

    The blocks do not depend on the number of threads, so neither do the results, nor which error is raised:
    that of the first block to have one. Ctrl-C waits only for the blocks under way: choose `size` so that one
    takes well under a second. Progress is reported under the name `step`, if there is one.
    """
    _keep_freed_memory()
    starts = range(0, total, size)
    if len(starts) == 1 and step is None and n_threads is None:  # Counting the cores may take longer.
        work(slice(0, total))
        return
    waiting = deque(starts)
    errors: dict[int, Exception] = {}

    def take_blocks(step: str | None) -> None:
        while not errors:
            try:
                start = waiting.popleft()
            except IndexError:
                return
            try:
                work(slice(start, min(start + size, total)))
            except Exception as error:
                errors[start] = error
            if step is not None and waiting and not errors:
                progress.report(step, start + size, total)

    helpers = [start_thread(partial(take_blocks, None)) for _ in starts[1 : thread_count(n_threads)]]
    try:
        take_blocks(step)
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
    if step is not None and total:
        progress.report(step, total, total)


def even_size(total: int, most: int, multiple: int = 1) -> int:
    """A size of about `most` or less that gives one block, or an even number of nearly equal ones."""
    count = math.ceil(total / max(most, 1))
    count += count % 2 * (count > 1)
    return max(math.ceil(total / max(count, 1) / multiple), 1) * multiple


def for_sample_blocks(work: Work, shape: tuple[int, ...], n_threads: int | None) -> None:
    """Call `work` on runs of samples that are small enough to stay in the cache."""
    for_blocks(work, shape[0], even_size(shape[0], _CACHED_VALUES // math.prod(shape[1:])), n_threads)


def for_feature_blocks(work: Work, shape: tuple[int, ...], n_threads: int | None) -> None:
    """Likewise for runs of features, which are long enough for SIMD instructions."""
    for_blocks(work, shape[1], even_size(shape[1], max(256, _CACHED_VALUES // shape[0])), n_threads)


@cache
def _blas_libraries() -> list[Any]:
    """threadpoolctl knows only the libraries that are loaded, and SciPy brings a BLAS of its own."""
    import scipy.linalg  # noqa: F401

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_blas_lock = Lock()
_blas_threads: list[int] = []
_blas_users = 0


class serial_blas(ContextDecorator):
    """A block or, as a decorator, a function in which BLAS starts no threads. Uses may nest and overlap."""

    def __enter__(self) -> None:
        global _blas_users
        with _blas_lock:
            if not _blas_users:
                _blas_threads[:] = [library.num_threads for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            _blas_users += 1

    def __exit__(self, *_: object) -> None:
        global _blas_users
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                for library, count in zip(_blas_libraries(), _blas_threads, strict=True):
                    library.set_num_threads(count)
