"""Which code is running: for the record of an analysis, and so that Dask's workers run the same."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from cytepool.errors import InputError, listing, quoted

__version__ = "0.3.0"


@cache
def installed_versions() -> dict[str, str]:
    """For the record of an analysis."""
    import platform
    from importlib.metadata import version

    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "numba")}
    return {"cytepool": __version__, "python": platform.python_version(), **libraries}


@cache
def _source_digest() -> str:
    root, digest = Path(__file__).parent, sha256()
    for path in sorted(root.rglob("[!.]*.py")):
        digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def release() -> str:
    """The version, and enough of the source's hash to tell two builds of it apart."""
    return f"{__version__} ({_source_digest()[:8]})"


def require_release(wanted: str, workers: dict[str, str]) -> None:
    """Refuse Dask workers, given by address, whose release is not the one `wanted`."""
    if others := {address: found for address, found in workers.items() if found != wanted}:
        raise InputError(
            f"This is cytepool {wanted}, but the Dask workers {listing(others, 3)} have "
            f"{quoted(next(iter(others.values())))}. Install the same release on them, and restart them"
        )


def require_same_release(client: Any) -> None:
    """Refuse a Dask client if any of its workers has another release."""

    def ask() -> str:  # A nested function is sent whole, so it also runs where cytepool is absent.
        from importlib import import_module

        try:
            return import_module("cytepool.release").release()
        except ImportError:
            return "an older release, or none"

    require_release(release(), client.run(ask))
