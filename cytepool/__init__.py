"""Differential expression with repeated measures: R's dream, limma and variancePartition in Python.

The analyses here take labelled data and return tables. `cytepool.stats` has the same methods for
arrays. Everything is imported on first use, so that `import cytepool` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cytepool.analyses.cell_types.defaults import dreamlet
    from cytepool.analyses.covariates import can_cor_pairs
    from cytepool.analyses.differential import DifferentialExpression
    from cytepool.analyses.functions import dream, dream_voom, limma, limma_voom, voom
    from cytepool.analyses.partition import VariancePartition, variance_partitioning
    from cytepool.analyses.weighting import WeightedExpression
    from cytepool.cube import Cube, pseudobulk
    from cytepool.errors import DesignError, FormulaError, InputError, LimitError

__version__ = "0.1.0"

__all__ = [
    "Cube",
    "DesignError",
    "DifferentialExpression",
    "FormulaError",
    "InputError",
    "LimitError",
    "VariancePartition",
    "WeightedExpression",
    "can_cor_pairs",
    "dream",
    "dream_voom",
    "dreamlet",
    "limma",
    "limma_voom",
    "pseudobulk",
    "variance_partitioning",
    "voom",
]

_NAMES_BY_MODULE = {
    "analyses.cell_types.defaults": ("dreamlet",),
    "analyses.covariates": ("can_cor_pairs",),
    "analyses.differential": ("DifferentialExpression",),
    "analyses.functions": ("dream", "dream_voom", "limma", "limma_voom", "voom"),
    "analyses.partition": ("VariancePartition", "variance_partitioning"),
    "analyses.weighting": ("WeightedExpression",),
    "cube": ("Cube", "pseudobulk"),
    "errors": ("DesignError", "FormulaError", "InputError", "LimitError"),
}
_MODULES = ("cube", "errors", "files", "formula", "limits", "plots", "progress", "simulate", "stats")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, "__version__"])
