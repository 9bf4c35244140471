"""How long computations report their progress, without printing anything themselves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Observer = Callable[[str, int, int], None]
"""Called with the step's name, the units done and the units in all."""

_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observe(observer: Observer) -> Iterator[None]:
    """Send the progress of everything that this thread runs inside the block to `observer`."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def report(step: str, done: int, total: int) -> None:
    """Tell the current observer, if there is one, how far `step` has come."""
    observer = _observer.get()
    if observer is not None:
        observer(step, done, total)
