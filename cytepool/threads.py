"""Run a computation over blocks of features, on several threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral

from cytepool import progress
from cytepool.errors import InputError


def thread_count(n_threads: int | None) -> int:
    """The threads to use: `n_threads`, or for None every core that this process may run on."""
    if n_threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if isinstance(n_threads, bool) or not isinstance(n_threads, Integral):
        raise TypeError(f"n_threads must be an integer or None, got {n_threads!r}")
    if n_threads < 1:
        raise InputError(f"n_threads must be at least 1, got {n_threads}")
    return int(n_threads)


def for_blocks(
    work: Callable[[slice], object], total: int, size: int, n_threads: int | None, step: str | None = None
) -> None:
    """Call `work` on consecutive slices of `range(total)`, each of at most `size` items.

    The blocks do not depend on the number of threads, so neither do the results. Ctrl-C waits only for
    the blocks under way: choose `size` so that one takes well under a second. Progress is reported
    under the name `step`, if there is one.
    """
    blocks = [slice(start, min(start + size, total)) for start in range(0, total, size)]
    workers = min(thread_count(n_threads), len(blocks))
    pool = ThreadPoolExecutor(workers) if workers > 1 else None
    try:
        for block, _ in zip(blocks, (pool.map if pool else map)(work, blocks), strict=True):
            if step is not None:
                progress.report(step, block.stop, total)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
