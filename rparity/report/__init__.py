"""Write the verdict of a check, for programs and for people."""

from rparity.report.content import write_json
from rparity.report.page import write_html

__all__ = ["write_html", "write_json"]
