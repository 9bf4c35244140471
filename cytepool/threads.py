"""Run a computation over blocks of features, on several threads."""

import math
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import product
from numbers import Integral
from pathlib import Path

from cytepool import progress
from cytepool.errors import InputError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "SLURM_CPUS_PER_TASK")
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@cache
def _cpu_quotas(root: Path, membership: Path) -> list[int]:
    """The CPU quotas, in cores, of this process's control groups and those above them, in either version."""
    folders = [root, root / "cpu"]
    with suppress(OSError):
        for controllers, group in re.findall(
            r"^\d+:(|.*\bcpu\b.*?):/(.*)", membership.read_text(), re.MULTILINE
        ):
            folders += [
                root / ("cpu" if controllers else "") / each for each in (group, *Path(group).parents)
            ]
    quotas = []
    for folder, names in product(folders, (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
        with suppress(OSError, ValueError):  # Without a quota, there is no file, or it says "max" or -1.
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            quotas.append(math.ceil(quota / period))
    return [quota for quota in quotas if quota > 0]


def thread_count(n_threads: int | None) -> int:
    """The threads to use: `n_threads`, or for None the least that the machine and the environment allow."""
    if n_threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        settings = (os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_VARIABLES)
        asked = (int(text) for text in settings if text.isdecimal() and int(text) > 0)
        return min([cores, *asked, *_cpu_quotas(_CGROUPS, _OWN_CGROUPS)])
    if isinstance(n_threads, bool) or not isinstance(n_threads, Integral):
        raise TypeError(f"n_threads must be an integer or None, got {n_threads!r}")
    if n_threads < 1:
        raise InputError(f"n_threads must be at least 1, got {n_threads}")
    return int(n_threads)


@cache
def _keep_freed_memory() -> None:
    """Free one large array, after which glibc keeps twice as much instead of returning it to the system.

    Otherwise every block's temporary arrays are paged in afresh, which takes up to half of the time.
    """
    bytes(2**25 - 2**13)


def for_blocks(
    work: Callable[[slice], object], total: int, size: int, n_threads: int | None, step: str | None = None
) -> None:
    """Call `work` on consecutive slices of `range(total)`, each of at most `size` items.

    The blocks do not depend on the number of threads, so neither do the results. Ctrl-C waits only for
    the blocks under way: choose `size` so that one takes well under a second. Progress is reported
    under the name `step`, if there is one.
    """
    _keep_freed_memory()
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
