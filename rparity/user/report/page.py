"""The verdict as one HTML page, which loads nothing and runs nothing."""

from importlib import resources
from os import PathLike

from cytepool.files import atomic_path
from rparity.engine import Verdict
from rparity.knowledge.differences import DIFFERENCES
from rparity.user.report.content import content
from rparity.user.report.plots import error_plot, value_plot


def write_html(verdict: Verdict, path: str | PathLike[str]) -> None:
    """Write the page, with its plots inside it."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = _number
    template = environment.from_string(
        (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    )
    plots = [{"errors": error_plot(each), "values": value_plot(each)} for each in verdict.comparisons]
    with atomic_path(path) as temporary:
        temporary.write_text(
            template.render(content(verdict), plots=plots, known=DIFFERENCES), encoding="utf-8"
        )


def _number(value: float | str | None, digits: int) -> str:
    if value is None:
        return "\N{EN DASH}"
    return value if isinstance(value, str) else f"{value:.{digits}g}"
