"""How commands are declared and run: groups of options, exit codes, plain messages and Ctrl-C."""

import atexit
import gc
import inspect
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from functools import partial
from typing import Any, TextIO, is_typeddict

import typer

from cytepool import progress
from cytepool.cli.flags import flags_of, typed_options
from cytepool.errors import InputError

BAD_INPUT = 2


def new_app(description: str) -> typer.Typer:
    """An application that prints plain text, so that nothing a user typed is read as markup."""
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def add_command(app: typer.Typer, function: Callable[..., None]) -> None:
    """Register `function` as a command.

    A parameter whose type is a dataclass stands for its fields. One whose type is a group of
    `cytepool.options` stands for their flags, and gets a dict of those that were typed.
    """
    parameters = inspect.signature(function).parameters
    members: dict[str, Mapping[str, inspect.Parameter]] = {}
    builders: dict[str, Callable[..., Any]] = {}
    for name, each in parameters.items():
        if is_typeddict(each.annotation):
            members[name], builders[name] = flags_of(each.annotation), partial(typed_options, each.annotation)
        elif is_dataclass(each.annotation) and isinstance(each.annotation, type):
            members[name], builders[name] = inspect.signature(each.annotation).parameters, each.annotation
    flat = [field for name, each in parameters.items() for field in members.get(name, {name: each}).values()]

    def command(**values: Any) -> None:
        built = {
            name: builders[name](**{field: values.pop(field) for field in fields})
            for name, fields in members.items()
        }
        function(**built, **values)

    command.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in flat}
    text = inspect.getdoc(function) or ""  # Left to itself, the list of commands cuts each line short.
    app.command(function.__name__.replace("_", "-"), help=text, short_help=text.partition("\n")[0])(command)


def run_app(app: typer.Typer, name: str) -> None:
    """Run `app` and exit. Bad input and unusable files give a message and status 2, with no traceback."""
    # Searching the objects of pandas and numba for cycles, on import and at exit, takes a quarter of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the output's encoding lacks is no error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(prog_name=name)
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except OSError as error:
        _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error), BAD_INPUT)
    except MemoryError:
        _fail("Out of memory. Analyse fewer genes or samples at once", 1)


def say(text: str) -> None:
    """Print a message for the user, on standard error."""
    with reader_may_leave(sys.stderr):
        print(text, file=sys.stderr)


@contextmanager
def reader_may_leave(stream: TextIO) -> Iterator[None]:
    """Flush `stream` after the block. A reader that stops early, as `head` does, is no error."""
    try:
        yield
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes again on exit.
        if not isinstance(error, BrokenPipeError):
            raise


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"Warning: {message}")


def _fail(message: str, status: int) -> None:
    say(f"Error: {message}")
    sys.exit(status)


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
