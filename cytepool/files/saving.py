"""Put files in place whole or not at all, whatever happens to the disk or the process."""

import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from cytepool.errors import InputError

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

    None takes its place until all are on the disk, and then they do so in order. Missing folders are made,
    and a file that is replaced keeps its permissions.

    Args:
        contents: For each path, its bytes, or a function that writes them to a binary stream.
        inputs: Files that must not be replaced, under any name.
        stale: Earlier files to remove, which would pass for part of the new ones.
        meanwhile: What an earlier last file holds while the others take their places, so that a record of
            them never stands beside the files of another run.

    >>> import os, tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_files({Path(folder, "note.txt"): b"whole"})
    ...     os.listdir(folder)
    ['note.txt']
    """
    inputs = list(inputs)
    targets = [_prepared(path, inputs) for path in contents]
    with ExitStack() as stack:
        drafts = [stack.enter_context(_draft(*each)) for each in zip(targets, contents.values(), strict=True)]
        if meanwhile is not None and targets[-1].exists():
            with _draft(targets[-1], meanwhile) as place, _writing(targets[-1]):
                place()
        for earlier in stale:
            with _writing(earlier):
                earlier.unlink(missing_ok=True)
        for target, place in zip(targets, drafts, strict=True):
            with _writing(target):
                place()
                for abandoned in target.parent.glob(_draft_prefix(target) + "*"):
                    abandoned.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which replaces `path` if the block ends without error.

    This is `write_files` for a writer that needs a file's name.

    >>> import os, tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_path(Path(folder, "note.txt")) as temporary:
    ...         _ = temporary.write_text("whole")
    ...     os.listdir(folder)
    ['note.txt']
    """
    target = _prepared(path, inputs)
    with _writing(target), TemporaryDirectory() as folder:
        yield (temporary := Path(folder, Path(path).name))
        with temporary.open("rb") as source:
            write_files({target: lambda file: shutil.copyfileobj(source, file)})


def require_writable(path: AnyPath, inputs: Iterable[AnyPath] = ()) -> None:
    """Refuse a path that `write_files` would refuse, so that no work is done for nothing.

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


def _draft_prefix(target: Path) -> str:
    return f".partial-{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def _draft(target: Path, content: Content) -> Iterator[Callable[[], None]]:
    """Write beside `target`, and give the function that puts the draft in its place.

    Where Linux allows it, the draft has no name until then, so that a killed process leaves nothing.
    Elsewhere it is a hidden file, and the next write of `target` clears away any that were left.
    """
    hidden = target.with_name(_draft_prefix(target) + secrets.token_hex(8))

    def place() -> None:
        if is_unnamed:  # Only with a descriptor does Python call linkat, which can follow the link.
            os.link(f"/proc/self/fd/{descriptor}", hidden, src_dir_fd=descriptor)
        else:
            file.close()
        hidden.replace(target)

    try:
        with _writing(target):
            descriptor, is_unnamed = _create(hidden, 0o600 if target.exists() else 0o666)
        with open(descriptor, "wb", buffering=0) as file:
            with _writing(target), open(descriptor, "wb", closefd=False) as stream:
                stream.write(content) if isinstance(content, bytes) else content(stream)
            with _writing(target):
                _copy_permissions(target, descriptor)
                os.fsync(descriptor)
            yield place
    finally:
        with suppress(OSError):
            hidden.unlink()


def _create(hidden: Path, mode: int) -> tuple[int, bool]:
    """A descriptor of a new file, and whether it has no name yet."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Network file systems have no such files.
            return os.open(hidden.parent, os.O_TMPFILE | os.O_WRONLY, mode), True
    return os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), mode), False


def _copy_permissions(target: Path, descriptor: int) -> None:
    if os.name != "posix" or not target.exists():
        return
    earlier = target.stat()
    for owner in (-1, earlier.st_uid):  # Anyone may keep a group of their own. Only root can keep the owner.
        with suppress(OSError):
            os.fchown(descriptor, owner, earlier.st_gid)
    has_group = os.fstat(descriptor).st_gid == earlier.st_gid
    with suppress(OSError):  # Some file systems have no permissions.
        os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode) & ~(0 if has_group else stat.S_IRWXG))
        if has_group and hasattr(os, "getxattr"):
            os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
