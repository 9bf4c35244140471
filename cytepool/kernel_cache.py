"""numba's cache of compiled kernels, made safe against stale and damaged files.

numba's own looks only at the file that defines a kernel, so after an upgrade it would run the old code of the
steps in other files. It also trusts what it reads, and raises if it cannot write.
"""

import pickle
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from cytepool.release import source_digest


class KernelCache(FunctionCache):
    """Whatever is wrong with this cache, it costs only the time to compile."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file: Any = _SealedFiles(Path(self.cache_path), self._impl.filename_base)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _SealedFiles:
    """A file for each compiled form of a kernel. It starts with a hash of the source and its content."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.origin = f"{source_digest()} {numba.__version__}".encode()

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            seal, _, content = self._path(key).read_bytes().partition(b"\n")
            if seal == self._seal(content):
                stored_key, data = pickle.loads(content)
                return data if stored_key == key else None
        return None

    def save(self, key: Any, data: Any) -> None:
        content = dumps((key, data))
        self._path(key).write_bytes(self._seal(content) + b"\n" + content)

    def flush(self) -> None:
        """numba calls this to forget stale files, but their seals see to that."""

    def _path(self, key: Any) -> Path:
        return self.folder / f"{self.name}.{sha256(repr(key).encode()).hexdigest()[:16]}.nbc"

    def _seal(self, content: bytes) -> bytes:
        return sha256(self.origin + content).hexdigest().encode()
