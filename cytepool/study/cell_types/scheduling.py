"""Analyse each cell type on its own, here or on a Dask cluster, so that one's failure spares the others."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from cytepool import progress
from cytepool.errors import InputError
from cytepool.release import release, require_release, require_same_release
from cytepool.study.dataset import Dataset, Dropped

Outcome = TypeVar("Outcome")

_STEP = "Cell types"
_FAILURES_SHOWN = 8


def run_cell_types(
    datasets: Mapping[str, Dataset], analyse: Callable[[Dataset], Outcome], *, client: Any = None
) -> tuple[dict[str, Outcome], tuple[Dropped, ...]]:
    """The analysis of each cell type that has one, and why the others failed. If all fail, an error."""
    finished: Iterator[tuple[str, Outcome | InputError]]
    if client is None:
        finished = ((name, _attempt(analyse, data)) for name, data in datasets.items())
    else:
        finished = _on_cluster(datasets, analyse, client)
    outcomes: dict[str, Any] = dict.fromkeys(datasets)
    for done, (name, outcome) in enumerate(finished, 1):
        outcomes[name] = outcome
        progress.report(_STEP, done, len(datasets))
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, InputError)}
    if len(failures) == len(datasets):
        raise _total_failure(failures)
    dropped = tuple(Dropped("cell type", [name], str(error), name) for name, error in failures.items())
    return {name: outcome for name, outcome in outcomes.items() if name not in failures}, dropped


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask. Install cytepool with its extra: cytepool[dask]") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        yield client


def _attempt(analyse: Callable[[Dataset], Outcome], data: Dataset) -> Outcome | InputError:
    try:
        return analyse(data)
    except InputError as error:
        return error.with_traceback(None)
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        return InputError(f"The computation failed: {error}")


def _attempt_on_worker(
    wanted: str, analyse: Callable[[Dataset], Outcome], data: Dataset
) -> Outcome | InputError:
    """A worker may have joined since the others were asked for their release."""
    from distributed import get_worker

    require_release(wanted, {get_worker().address: release()})
    return _attempt(analyse, data)


def _on_cluster(
    datasets: Mapping[str, Dataset], analyse: Callable[[Dataset], Outcome], client: Any
) -> Iterator[tuple[str, Outcome | InputError]]:
    if not hasattr(client, "scheduler_info"):
        raise TypeError(f"client must be a distributed.Client, got {type(client).__name__}")
    from distributed import KilledWorker, as_completed

    require_same_release(client)
    names = {}
    try:
        with warnings.catch_warnings():
            # The scheduler keeps data that travels in a task. Scattered data would die with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            for name, data in datasets.items():
                names[client.submit(_attempt_on_worker, release(), analyse, data, pure=False)] = name
        for future in as_completed(names, loop=client.loop):
            try:
                yield names[future], future.result()
            except KilledWorker:
                yield names[future], InputError("Every worker that tried it died, perhaps for lack of memory")
            future.release()
    finally:
        client.cancel(list(names))


def _total_failure(failures: Mapping[str, InputError]) -> InputError:
    first = next(iter(failures.values()))
    if all(str(error) == str(first) for error in failures.values()):
        return first
    lines = [f"  {name}: {error}" for name, error in failures.items()]
    kind = type(first) if len(set(map(type, failures.values()))) == 1 else InputError
    return kind("\n".join([f"All {len(lines)} cell types failed:", *lines[:_FAILURES_SHOWN]]))
