"""limma's single-channel workflow, under R's names. Tables have a row for each gene."""

from cytepool.compat.limma.fitting import (
    contrasts_fit,
    duplicateCorrelation,
    fitted,
    lmFit,
    makeContrasts,
    residuals,
)
from cytepool.compat.limma.gene_sets import camera, cameraPR, fry, ids2indices
from cytepool.compat.limma.moderation import decideTests, eBayes, squeezeVar, treat
from cytepool.compat.limma.normalizing import (
    avereps,
    normalizeBetweenArrays,
    normalizeCyclicLoess,
    normalizeQuantiles,
    removeBatchEffect,
)
from cytepool.compat.limma.scaling import plotMDS
from cytepool.compat.limma.tables import topTable, topTreat
from cytepool.compat.limma.weights import arrayWeights, voom, vooma, voomWithQualityWeights
from cytepool.compat.objects import EList, MArrayLM

__all__ = [
    "EList",
    "MArrayLM",
    "arrayWeights",
    "avereps",
    "camera",
    "cameraPR",
    "contrasts_fit",
    "decideTests",
    "duplicateCorrelation",
    "eBayes",
    "fitted",
    "fry",
    "ids2indices",
    "lmFit",
    "makeContrasts",
    "normalizeBetweenArrays",
    "normalizeCyclicLoess",
    "normalizeQuantiles",
    "plotMDS",
    "removeBatchEffect",
    "residuals",
    "squeezeVar",
    "topTable",
    "topTreat",
    "treat",
    "voom",
    "voomWithQualityWeights",
    "vooma",
]
