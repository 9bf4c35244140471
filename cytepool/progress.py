"""How far a long computation has come: steps report it, and a terminal or a notebook shows it.

An analysis that takes more than two seconds shows a bar. `with cytepool.progress.silent():` prevents that.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from html import escape

Observer = Callable[[str, int, int], None]
"""Called with the step's name, the units done and the units in all."""

_PATIENCE, _REDRAW = 2.0, 0.2
"""Seconds before a bar appears, and between two drawings of it in a notebook."""

_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observe(observer: Observer) -> Iterator[None]:
    """Send the progress of everything that this thread runs inside the block to `observer`."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def silent() -> AbstractContextManager[None]:
    """Show no progress inside the block."""
    return observe(lambda *_: None)


def report(step: str, done: int, total: int) -> None:
    """Tell the current observer, if there is one, how far `step` has come."""
    observer = _observer.get()
    if observer is not None:
        observer(step, done, total)


@contextmanager
def bars() -> Iterator[None]:
    """Show a bar for each step of the block once it has taken a while, unless an observer is set already."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    if _observer.get() is not None or not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield
        return
    start, draw = time.monotonic(), None
    with ExitStack() as stack:

        def update(step: str, done: int, total: int) -> None:
            nonlocal draw
            if time.monotonic() - start >= _PATIENCE:
                draw = draw or stack.enter_context(_in_notebook() if in_notebook else _in_terminal())
                draw(step, done, total)

        with observe(update):
            yield


@contextmanager
def _in_terminal() -> Iterator[Observer]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        console.show_cursor()  # A command's Ctrl-C leaves no chance to bring it back.

        def update(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = display.add_task(step)
            display.update(tasks[step], completed=done, total=total)

        yield update


@contextmanager
def _in_notebook() -> Iterator[Observer]:
    """Plain HTML, since rich needs ipywidgets there."""
    display = sys.modules["IPython"].display.display
    handle, rows, drawn = display({"text/html": ""}, raw=True, display_id=True), {}, 0.0

    def update(step: str, done: int, total: int) -> None:
        nonlocal drawn
        rows[step] = f'<div><progress value="{done}" max="{total}"></progress> {escape(step)}</div>'
        if time.monotonic() - drawn >= _REDRAW:
            drawn = time.monotonic()
            handle.update({"text/html": "".join(rows.values())}, raw=True)

    try:
        yield update
    finally:
        handle.update({"text/html": ""}, raw=True)
