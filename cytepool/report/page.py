"""One HTML page that holds everything it shows, and may load nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

_SCRIPTS = ("data", "charts", "tables", "export", "search", "explorer", "gene", "sections", "main")


def stylesheet() -> str:
    """The style that the report and rparity's pages share, for light and dark screens, phones and print.

    Returns:
        The text of a CSS file.

    >>> "prefers-color-scheme: dark" in stylesheet()
    True
    """
    return _read("style.css")


def render(payload: bytes, **values: Any) -> bytes:
    """The page. All text is escaped, and the browser is told to run no script but the page's own."""
    script = '"use strict";\n' + "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    page = _template().render(
        values,
        payload=base64.b64encode(payload).decode(),
        style=stylesheet() + _read("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")


@cache
def _template() -> Any:
    from jinja2 import Environment, StrictUndefined

    return Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
        _read("page.html")
    )


def _read(name: str) -> str:
    return (files("cytepool.report") / "web" / name).read_text(encoding="utf-8")
