"""A result as one HTML page, as a workbook, and as a paragraph of methods."""

from cytepool.report.page import stylesheet

__all__ = ["stylesheet"]
