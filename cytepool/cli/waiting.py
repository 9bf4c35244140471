"""What the user sees while a command computes, and how they stop it."""

import signal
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
        stack.enter_context(progress.silent() if quiet else progress.bars())
        if not quiet:
            stack.enter_context(_announce_compiling())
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
