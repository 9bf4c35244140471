"""What the user sees while a command computes, and how they stop it."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from cytepool import progress
from cytepool.cli.application import say

COMPILING = "Compiling the numerical code for this machine. This takes up to a minute, on the first run only."


@contextmanager
def working(*, quiet: bool = False) -> Iterator[None]:
    """Show progress and say why a first run waits. Ctrl-C ends the process at once, so write no file here."""
    with ExitStack() as stack:
        stack.enter_context(_interruptible())
        if not quiet:
            stack.enter_context(_announce_compiling())
            if sys.stderr.isatty():
                stack.enter_context(_progress_bar())
        yield


@contextmanager
def _interruptible() -> Iterator[None]:
    """Leave Ctrl-C to the system: Python's handler would wait until the compiler's next pause."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _announce_compiling() -> Any:
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, event: Any) -> None:
            if not self.said:
                self.said = True
                say(COMPILING)

        def on_end(self, event: Any) -> None:
            """There is nothing to add."""

    return event.install_listener("numba:compile", Announcer())


@contextmanager
def _progress_bar() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        console.show_cursor()  # Ctrl-C leaves no chance to bring it back.
        task = bar.add_task("Working", total=None)
        with progress.observe(
            lambda step, done, total: bar.update(task, description=step, completed=done, total=total)
        ):
            yield
