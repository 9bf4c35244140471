"""numba's cache of compiled kernels, made safe against stale and damaged files.

numba's own looks only at the file that defines a kernel, so after an upgrade it would run the old code of the
steps in other files. It also trusts what it reads, and raises if it cannot write. This file uses numba's
private attributes, so pyproject.toml allows no numba that is newer than the one tested.
"""

import os
import pickle
import re
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_ROOT = str(Path(__file__).parents[2])
_IMPORT = re.compile(rb"\nfrom (cytepool[\w.]*) import (\([^)]*|.*)")


class KernelCache(FunctionCache):
    """Whatever is wrong with this cache, it costs only the time to compile."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        origin = _source_digest(function.__code__.co_filename) + numba.__version__.encode()
        self._cache_file: Any = _CheckedFiles(Path(self.cache_path), self._impl.filename_base, origin)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import its whole compiler. Finished code needs only its runtime."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _CheckedFiles:
    """A file for each compiled form of a kernel. It starts with a hash of the source and its content."""

    def __init__(self, folder: Path, name: str, origin: bytes) -> None:
        self.folder, self.name, self.origin = folder, name, origin

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            checksum, _, content = self._path(key).read_bytes().partition(b"\n")
            if checksum == self._checksum(content):
                stored_key, data = pickle.loads(content)
                return data if stored_key == key else None
        return None

    def save(self, key: Any, data: Any) -> None:
        # The last item is for the Python objects of the functions that a kernel calls. Ours have none, and to
        # unpickle it would import the modules of numba that define those functions.
        content = dumps((key, (*data[:-1], ())))
        self._path(key).write_bytes(self._checksum(content) + b"\n" + content)

    def flush(self) -> None:
        """numba calls this to forget stale files, but their checksums show which those are."""

    def _path(self, key: Any) -> Path:
        return self.folder / f"{self.name}.{sha256(repr(key).encode()).hexdigest()[:16]}.nbc"

    def _checksum(self, content: bytes) -> bytes:
        return sha256(self.origin + content).hexdigest().encode()


@cache
def _source_digest(path: str) -> bytes:
    """A hash of all the source that a kernel in this file can see: the file, and what it imports in turn.

    A file that imports from its own package leads back to itself, so each file counts once.
    """
    files, seen = [path], {path}
    for file in files:
        imported = _digest_and_imports(file)[1]
        files += [each for each in imported if each not in seen]
        seen.update(imported)
    return sha256(b"".join(_digest_and_imports(file)[0] for file in files)).digest()


@cache
def _digest_and_imports(path: str) -> tuple[bytes, list[str]]:
    """Paths are text here, and imports are matched by a pattern: `Path` and `ast` would slow every start."""
    source, files = Path(path).read_bytes(), []
    for module, names in _IMPORT.findall(b"\n" + source):
        base = os.path.join(_ROOT, *module.decode().split("."))
        if os.path.isdir(base):
            files += [
                f"{base}{os.sep}{name}.py" for name in ("__init__", *re.findall(r"\w+", names.decode()))
            ]
        else:
            files.append(f"{base}.py")
    return sha256(source).digest(), list(filter(os.path.exists, dict.fromkeys(files)))
