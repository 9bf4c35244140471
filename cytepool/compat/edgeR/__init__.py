"""edgeR's preparation of counts, under R's names. Tables have a row for each gene."""

from cytepool.compat.edgeR.counts import aveLogCPM, calcNormFactors, cpm, filterByExpr, normLibSizes, rpkm
from cytepool.compat.edgeR.fitting import voomLmFit
from cytepool.compat.edgeR.merging import readDGE, sumTechReps
from cytepool.compat.objects import DGEList

__all__ = [
    "DGEList",
    "aveLogCPM",
    "calcNormFactors",
    "cpm",
    "filterByExpr",
    "normLibSizes",
    "readDGE",
    "rpkm",
    "sumTechReps",
    "voomLmFit",
]
