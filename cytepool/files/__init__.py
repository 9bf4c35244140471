"""Read expression data and sample tables as users have them, and write results safely."""

from cytepool.files.expression import Expression, split_table
from cytepool.files.gene_sets import read_gene_sets
from cytepool.files.labels import MISSING, tidy_labels
from cytepool.files.matching import match_samples
from cytepool.files.readers import read_data, read_measurements, read_samples, read_table
from cytepool.files.saving import atomic_path, require_writable, write_files
from cytepool.files.writers import sheet_names, write_h5ad, write_table, write_workbook

__all__ = [
    "MISSING",
    "Expression",
    "atomic_path",
    "match_samples",
    "read_data",
    "read_gene_sets",
    "read_measurements",
    "read_samples",
    "read_table",
    "require_writable",
    "sheet_names",
    "split_table",
    "tidy_labels",
    "write_files",
    "write_h5ad",
    "write_table",
    "write_workbook",
]
