"""Write the verdict of a check, for programs and for people."""

from rparity.user.report.content import write_json
from rparity.user.report.page import write_html

__all__ = ["write_html", "write_json"]
