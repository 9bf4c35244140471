"""limma's single-channel workflow, under R's names. Tables have a row for each gene."""

from cytepool.compat.limma.fitting import contrasts_fit, duplicateCorrelation, lmFit, makeContrasts
from cytepool.compat.limma.moderation import decideTests, eBayes, squeezeVar, treat
from cytepool.compat.limma.tables import topTable, topTreat
from cytepool.compat.limma.weights import voom
from cytepool.compat.objects import EList, MArrayLM

__all__ = [
    "EList",
    "MArrayLM",
    "contrasts_fit",
    "decideTests",
    "duplicateCorrelation",
    "eBayes",
    "lmFit",
    "makeContrasts",
    "squeezeVar",
    "topTable",
    "topTreat",
    "treat",
    "voom",
]
