"""R's functions by R's names, to port a script line by line. Every calculation is `cytepool.stats`'s."""

from cytepool.compat import edgeR, limma, variancePartition
from cytepool.compat.base import model_matrix, p_adjust
from cytepool.compat.fields import Fields
from cytepool.compat.mixed_fits import MArrayLM2
from cytepool.compat.objects import DGEList, EList, MArrayLM

__all__ = [
    "DGEList",
    "EList",
    "Fields",
    "MArrayLM",
    "MArrayLM2",
    "edgeR",
    "limma",
    "model_matrix",
    "p_adjust",
    "variancePartition",
]
