"""A small study, taken through the usual chain."""

from types import SimpleNamespace

from cytepool.compat import edgeR, limma, model_matrix
from rparity.analyses.sequences.studies import study_tables


def analysed():
    tables = study_tables(3, 60)
    counts, samples, genes = tables["counts"].iloc[:45], tables["samples"], tables["annotation"].iloc[:45]
    y = edgeR.calcNormFactors(edgeR.DGEList(counts, group=samples["time"], genes=genes))
    X = model_matrix("~ time + arm", samples)
    v = limma.voom(y, X)
    fit = limma.eBayes(limma.lmFit(v, X))
    return SimpleNamespace(counts=counts, samples=samples, genes=genes, y=y, X=X, v=v, fit=fit)
