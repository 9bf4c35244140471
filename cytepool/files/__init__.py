"""Read expression data and sample tables as users have them, and write results safely."""

from cytepool.files.expression import Expression, split_table
from cytepool.files.gene_sets import read_gene_sets
from cytepool.files.matching import match_samples
from cytepool.files.readers import read_data, read_samples, read_table
from cytepool.files.workbook_writer import sheet_names, write_workbook
from cytepool.files.writers import atomic_path, write_table

__all__ = [
    "Expression",
    "atomic_path",
    "match_samples",
    "read_data",
    "read_gene_sets",
    "read_samples",
    "read_table",
    "sheet_names",
    "split_table",
    "write_table",
    "write_workbook",
]
