"""Differential expression with repeated measures: R's dream, limma and variancePartition in Python.

The analyses here take labelled data and return tables. `cytepool.stats` has the same methods for
arrays. Everything is imported on first use, so that `import cytepool` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cytepool.release import __version__ as __version__

if TYPE_CHECKING:
    from cytepool import compat as compat
    from cytepool import cube as cube
    from cytepool import errors as errors
    from cytepool import files as files
    from cytepool import formula as formula
    from cytepool import limits as limits
    from cytepool import options as options
    from cytepool import plots as plots
    from cytepool import progress as progress
    from cytepool import simulate as simulate
    from cytepool import stats as stats
    from cytepool.analyses.cell_types import cell_type_specificity, crumblr
    from cytepool.analyses.compare_formulas import compare_formulas
    from cytepool.analyses.differential_expression import dream, dream_voom, dreamlet, limma, limma_voom
    from cytepool.analyses.gene_sets import camera, fry, zenith
    from cytepool.analyses.inspect_samples import inspect_samples
    from cytepool.analyses.lmer import lmer
    from cytepool.analyses.load import load
    from cytepool.analyses.markers import markers
    from cytepool.analyses.meta_analysis import meta_analysis
    from cytepool.analyses.variance_partitioning import can_cor_pairs, variance_partitioning
    from cytepool.analyses.voom import voom
    from cytepool.cube import Cube, pseudobulk
    from cytepool.errors import DesignError, FormulaError, InputError, LimitError
    from cytepool.results import (
        DifferentialExpression,
        LinearMixedModel,
        SampleInspection,
        VariancePartition,
        WeightedExpression,
    )

__all__ = [
    "Cube",
    "DesignError",
    "DifferentialExpression",
    "FormulaError",
    "InputError",
    "LimitError",
    "LinearMixedModel",
    "SampleInspection",
    "VariancePartition",
    "WeightedExpression",
    "camera",
    "can_cor_pairs",
    "cell_type_specificity",
    "compare_formulas",
    "crumblr",
    "dream",
    "dream_voom",
    "dreamlet",
    "fry",
    "inspect_samples",
    "limma",
    "limma_voom",
    "lmer",
    "load",
    "markers",
    "meta_analysis",
    "pseudobulk",
    "variance_partitioning",
    "voom",
    "zenith",
]

_NAMES_BY_MODULE = {
    "cube": ("Cube", "pseudobulk"),
    "errors": ("DesignError", "FormulaError", "InputError", "LimitError"),
    "analyses.cell_types": ("cell_type_specificity", "crumblr"),
    "analyses.differential_expression": ("dream", "dream_voom", "dreamlet", "limma", "limma_voom"),
    "analyses.gene_sets": ("camera", "fry", "zenith"),
    "analyses.variance_partitioning": ("can_cor_pairs", "variance_partitioning"),
    "results": (
        "DifferentialExpression",
        "LinearMixedModel",
        "SampleInspection",
        "VariancePartition",
        "WeightedExpression",
    ),
}
"""Any other name is a function in the file of that name in `analyses`."""

_MODULES = (
    "compat",
    "cube",
    "errors",
    "files",
    "formula",
    "limits",
    "options",
    "plots",
    "progress",
    "simulate",
    "stats",
)


def _load(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name == "glmer":
        raise AttributeError(import_module(f"{__name__}.errors").NO_GLMER)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = next((module for module, names in _NAMES_BY_MODULE.items() if name in names), f"analyses.{name}")
    return getattr(import_module(f"{__name__}.{module}"), name)


if not TYPE_CHECKING:  # A type checker that saw this would accept any name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, "__version__"])
