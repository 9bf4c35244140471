"""The child process that runs R. Whatever happens in R, this process lives on."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from rparity.bridge import worker
from rparity.bridge.errors import RCrashed
from rparity.bridge.installation import find_r, neutral_environment
from rparity.bridge.scripts import RECORDER_FILES
from rparity.bridge.worker import Node


class RProcess:
    """A child that serves one call after another, until one is interrupted or crashes."""

    def __init__(self) -> None:
        program = find_r()
        with ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rparity-")))
            self._log = cleanup.enter_context((scratch / "log").open("a+b"))
            r_files = sorted({*Path(__file__).parents[1].rglob("*.R")} - {*RECORDER_FILES})
            # `R CMD` gives Python the paths to shared libraries that R's own launcher would set.
            self._child = subprocess.Popen(
                [program, "CMD", sys.executable, "-P", worker.__file__, *r_files],
                env=neutral_environment(program, scratch),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C at an idle prompt is not meant for R.
            )
            cleanup.callback(_end, self._child)
            self._stop = weakref.finalize(self, cleanup.pop_all().close)

    @property
    def running(self) -> bool:
        """Whether it can serve another call."""
        return self._child.poll() is None

    def ask(self, function: str, arguments: Node) -> Node:
        """R's outcome of a call. Ctrl-C, like any exception that arrives meanwhile, ends the child."""
        assert self._child.stdin
        assert self._child.stdout
        request = pickle.dumps((os.getcwd(), function, arguments))
        self._log.truncate(0)
        try:
            try:
                self._child.stdin.write(request)
                self._child.stdin.flush()
                return pickle.load(self._child.stdout)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                raise self._crash(function) from None
        except BaseException:
            self._stop()
            raise

    def _crash(self, function: str) -> RCrashed:
        status = self._child.wait()
        ending = f"exit status {status}" if status >= 0 else f"signal {signal.Signals(-status).name}"
        if ending.endswith("SIGKILL"):
            ending += " (as when memory runs out)"
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        said = f" after saying: {last_line}" if last_line else ""
        return RCrashed(f"R crashed in {function}. It ended with {ending}{said}", last_line or ending)


def _end(child: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), child:
        child.kill()
