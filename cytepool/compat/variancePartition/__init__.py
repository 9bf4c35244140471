"""variancePartition's functions: dream's mixed models and their tests, and the partition of variance."""

from cytepool.compat.variancePartition.fitting import (
    dream,
    getContrast,
    makeContrastsDream,
    voomWithDreamWeights,
)
from cytepool.compat.variancePartition.from_residuals import diffVar, mvTest, residuals, vcov
from cytepool.compat.variancePartition.partition import (
    VarParFitList,
    calcVarPart,
    canCorPairs,
    colinearityScore,
    extractVarPart,
    fitExtractVarPartModel,
    fitVarPartModel,
    sortCols,
    varPartConfInf,
)
from cytepool.compat.variancePartition.tables import eBayes, getTreat, topTable

__all__ = [
    "VarParFitList",
    "calcVarPart",
    "canCorPairs",
    "colinearityScore",
    "diffVar",
    "dream",
    "eBayes",
    "extractVarPart",
    "fitExtractVarPartModel",
    "fitVarPartModel",
    "getContrast",
    "getTreat",
    "makeContrastsDream",
    "mvTest",
    "residuals",
    "sortCols",
    "topTable",
    "varPartConfInf",
    "vcov",
    "voomWithDreamWeights",
]
