"""The verdict as one HTML page, which loads nothing and runs nothing."""

from os import PathLike
from typing import Any

from cytepool.files import atomic_path
from cytepool.report import stylesheet
from rparity.engine import Verdict
from rparity.knowledge.differences import DIFFERENCES
from rparity.user.report.content import content
from rparity.user.report.plots import error_plot, value_plot


def write_html(verdict: Verdict, path: str | PathLike[str]) -> None:
    """Write the page, with its plots inside it."""
    plots = [{"errors": error_plot(each), "values": value_plot(each)} for each in verdict.comparisons]
    with atomic_path(path) as temporary:
        temporary.write_text(rendered("page.html", **content(verdict), plots=plots), encoding="utf-8")


def rendered(template: str, **values: Any) -> str:
    """A page from one of this folder's templates, in which every value stays text."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rparity.user.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    return environment.get_template(template).render(values, known=DIFFERENCES, stylesheet=stylesheet())


def _number(value: float | str | None, digits: int) -> str:
    if value is None:
        return "\N{EN DASH}"
    return value if isinstance(value, str) else f"{value:.{digits}g}"
