"""Put files in place whole or not at all, whatever happens to the disk or the process."""

import os
import shutil
import signal
import stat
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from cytepool.errors import InputError
from cytepool.storage.marks import written_as

AnyPath = str | os.PathLike[str]
Content = bytes | Callable[[BinaryIO], object]
"""The bytes of a file, or a function that writes them to a stream."""

_ACCESS_LIST = "system.posix_acl_access"


def write_files(
    contents: Mapping[Path, Content],
    *,
    inputs: Iterable[AnyPath] = (),
    stale: Iterable[Path] = (),
    meanwhile: bytes | None = None,
) -> None:
    """Write all the files, or leave the earlier ones as they were.

    None takes its place until all are on the disk, and then they do so in order, while Ctrl-C waits.
    Missing folders are made, and a file that is replaced keeps its permissions. A saved result, cube, report,
    workbook or plot replaces only an empty file, or one that cytepool wrote as the same kind.

    Args:
        contents: For each path, its bytes, or a function that writes them to a binary stream.
        inputs: Files that must not be replaced, under any name.
        stale: The files of an earlier run, which are replaced or else removed.
        meanwhile: What the last file holds while the others take their places, so that a record of
            them never stands beside the files of another run.

    >>> import os, tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_files({Path(folder, "note.txt"): b"whole"})
    ...     os.listdir(folder)
    ['note.txt']
    """
    inputs, stale = list(inputs), set(stale)
    with ExitStack() as stack:

        def drafted(path: Path, content: Content) -> tuple[Path, Path]:
            draft = stack.enter_context(_draft_path(path, inputs))
            with draft.open("wb") as stream:
                stream.write(content) if isinstance(content, bytes) else content(stream)
            require_writable(path, kind=None if path in stale else written_as(draft))
            return _finished(draft, path)

        moves = [drafted(*each) for each in contents.items()]
        stack.enter_context(_uninterrupted())
        if meanwhile is not None:
            os.replace(*drafted(list(contents)[-1], meanwhile))
        for earlier in stale - contents.keys():
            earlier.unlink(missing_ok=True)
        for move in moves:
            os.replace(*move)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect when the block has ended. Only the main thread is ever interrupted."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    received: list[int] = []
    earlier = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
        if received:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def atomic_path(path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which replaces `path` if the block ends without error.

    This is `write_files` for a writer that needs a file's name.

    Args:
        path: The file to write.
        inputs: Files that must not be replaced.

    Yields:
        The path to write to.

    >>> import os, tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_path(Path(folder, "note.txt")) as temporary:
    ...         _ = temporary.write_text("whole")
    ...     os.listdir(folder)
    ['note.txt']
    """
    with _draft_path(path, inputs) as draft:
        yield draft
        os.replace(*_finished(draft, path))


def require_writable(path: AnyPath, inputs: Iterable[AnyPath] = (), *, kind: str | None = None) -> None:
    """Refuse a path that `write_files` would refuse, so that no work is done for nothing.

    Args:
        path: The file that will be written.
        inputs: Files that must not be replaced.
        kind: What cytepool must have written an earlier file as, such as "result", "cube" or "report".

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     require_writable(pathlib.Path(folder, "new", "results.tsv"))
    """
    with _writing(path) as target:
        if target.exists():
            if not target.is_file():
                raise OSError("it exists and is not an ordinary file")
            for source in map(Path, inputs):
                if source.exists() and (source.samefile(target) or target.is_relative_to(source.resolve())):
                    raise OSError(f"that would replace the input {source}. Choose another place")
            if kind and target.stat().st_size and written_as(target) != kind:
                raise OSError(
                    f"the file there is not a {kind} as cytepool wrote it, and would be lost. Choose another "
                    "place, or delete the file first"
                )
            if not os.access(target, os.W_OK):
                raise OSError("it is read-only")
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir():
            raise OSError(f"{folder} is a file, not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise OSError(f"the folder {folder} is read-only")


@contextmanager
def _writing(path: AnyPath) -> Iterator[Path]:
    """The file that a path leads to. What goes wrong in the block becomes an `InputError` that names it."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    try:
        yield target
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}") from error


@contextmanager
def _draft_path(path: AnyPath, inputs: Iterable[AnyPath]) -> Iterator[Path]:
    """A path in a private, hidden folder beside `path`. Those of killed processes are cleared away."""
    require_writable(path, inputs)
    with _writing(path) as target:
        target.parent.mkdir(parents=True, exist_ok=True)
        prefix = f".partial-{zlib.crc32(os.fsencode(target.name)):08x}-"
        for earlier in target.parent.glob(f"{prefix}*-*"):
            if not Path("/proc", earlier.name.split("-")[2]).exists():
                shutil.rmtree(earlier, ignore_errors=True)
        with TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=target.parent) as folder:
            yield Path(folder, Path(path).name)


def _finished(draft: Path, path: AnyPath) -> tuple[Path, Path]:
    """A draft and the file that it will replace, once it is flushed and has that file's permissions."""
    with _writing(path) as target, draft.open("rb+") as file:
        os.fsync(file.fileno())
    if os.name == "posix" and target.exists():
        earlier = target.stat()
        for owner in (-1, earlier.st_uid):  # Anyone may keep a group of their own. Only root keeps the owner.
            with suppress(OSError):
                os.chown(draft, owner, earlier.st_gid)
        has_group = draft.stat().st_gid == earlier.st_gid
        with suppress(OSError):  # Some file systems have no permissions.
            draft.chmod(stat.S_IMODE(earlier.st_mode) & ~(0 if has_group else stat.S_IRWXG))
            if has_group and hasattr(os, "getxattr"):
                os.setxattr(draft, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
    return draft, target
