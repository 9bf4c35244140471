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
    targets = [_prepared(path, inputs) for path in contents]
    with ExitStack() as stack:

        def drafted(target: Path, content: Content) -> tuple[Path, Path]:
            draft = stack.enter_context(_draft_path(target))
            with _writing(target):
                with draft.open("wb") as stream:
                    stream.write(content) if isinstance(content, bytes) else content(stream)
                _finish(draft, target)
            return draft, target

        moves = [drafted(*each) for each in zip(targets, contents.values(), strict=True)]
        for path, (draft, _) in zip(contents, moves, strict=True):
            require_writable(path, kind=None if path in stale else written_as(draft))
        stack.enter_context(_uninterrupted())
        if meanwhile is not None:
            _replace(*drafted(targets[-1], meanwhile))
        for earlier in stale - contents.keys():
            with _writing(earlier):
                earlier.unlink(missing_ok=True)
        for move in moves:
            _replace(*move)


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
    target = _prepared(path, inputs)
    with _draft_path(target) as draft, _writing(target):
        yield (draft := draft.with_name(Path(path).name))
        _finish(draft, target)
        _replace(draft, target)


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
    target = Path(os.path.realpath(path))
    with _writing(target):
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
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}") from error


def _prepared(path: AnyPath, inputs: Iterable[AnyPath]) -> Path:
    require_writable(path, inputs)
    target = Path(os.path.realpath(path))
    with _writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    return target


@contextmanager
def _draft_path(target: Path) -> Iterator[Path]:
    """A path in a private, hidden folder beside `target`. Those of killed processes are cleared away."""
    prefix = f".partial-{zlib.crc32(os.fsencode(target.name)):08x}-"
    with _writing(target):
        for earlier in target.parent.glob(f"{prefix}*-*"):
            if not Path("/proc", earlier.name.split("-")[2]).exists():
                shutil.rmtree(earlier, ignore_errors=True)
        folder = TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=target.parent)
    with folder:
        yield Path(folder.name, target.name)


def _finish(draft: Path, target: Path) -> None:
    """Flush a draft to the disk, and give it the owner and the permissions of the file that it replaces."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if os.name != "posix" or not target.exists():
        return
    earlier = target.stat()
    for owner in (-1, earlier.st_uid):  # Anyone may keep a group of their own. Only root can keep the owner.
        with suppress(OSError):
            os.chown(draft, owner, earlier.st_gid)
    has_group = draft.stat().st_gid == earlier.st_gid
    with suppress(OSError):  # Some file systems have no permissions.
        draft.chmod(stat.S_IMODE(earlier.st_mode) & ~(0 if has_group else stat.S_IRWXG))
        if has_group and hasattr(os, "getxattr"):
            os.setxattr(draft, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))


def _replace(draft: Path, target: Path) -> None:
    with _writing(target):
        os.replace(draft, target)
