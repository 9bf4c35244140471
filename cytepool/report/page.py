"""One HTML page that holds everything it shows, and may load nothing else."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from cytepool.report.packing import PackedTables


@dataclass(frozen=True)
class Picture:
    """A PNG image, and what a reader should look for in it."""

    png: bytes
    caption: str


@dataclass(frozen=True, eq=False)
class Section:
    """A part of the page, in the order shown.

    Attributes:
        title: Its heading.
        paragraphs: Plain text.
        lines: Labels with their text.
        table: A small table, shown without its index.
        explorer: Large tables, to search and sort. One section at most has them.
        pictures: Figures.
        folded: Further tables by title, closed at first.
    """

    title: str
    paragraphs: Sequence[str] = ()
    lines: Sequence[tuple[str, str]] = ()
    table: pd.DataFrame | None = None
    explorer: PackedTables | None = None
    pictures: Sequence[Picture] = ()
    folded: Mapping[str, pd.DataFrame] | None = None


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    """The page. All text is escaped, and the browser is told to run no script but the page's own."""
    from jinja2 import Environment, StrictUndefined

    folder = files("cytepool.report")
    template, style, *scripts = (
        (folder / name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "charts.js", "explorer.js")
    )
    script = "\n".join(scripts)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"base64": _base64, "cell": _cell}
    return environment.from_string(template).render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        style=style,
        script=script,
        script_hash=hashlib.sha256(script.encode()).digest(),
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def _cell(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)
