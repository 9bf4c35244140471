"""The release, and those of what it computes with."""

from functools import cache

__version__ = "0.2.0"


@cache
def installed_versions() -> dict[str, str]:
    """For the record of an analysis."""
    import platform
    from importlib.metadata import version

    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "numba")}
    return {"cytepool": __version__, "python": platform.python_version(), **libraries}
