"""Sequences that are written out, for what the generator does not draw."""

from rparity.analyses.sequences.cases import CallSequence, DreamSequence, Script, Variable
from rparity.analyses.sequences.drawing import ANNOTATION, SAMPLES
from rparity.analyses.sequences.studies import study_tables
from rparity.engine import Shelf

CASES = Shelf()

_COUNTS = Variable(("counts",))


@CASES
def sequence_of_a_tutorial(name: str) -> CallSequence:
    """TMM before the filter, renamed columns, a correlation from `v$E`, and a subset between two steps."""
    add = Script()
    y = add(
        "calcNormFactors", object=add("DGEList", counts=_COUNTS, group=SAMPLES / "time", genes=ANNOTATION)
    )
    y = add("subset", x=y, rows=add("filterByExpr", y=y))
    design = add(
        "rename", x=add("model.matrix", object="~ 0 + time", data=SAMPLES), columns=["T1", "T2", "T3"]
    )
    v = add("voom", counts=y)
    blocks = add("duplicateCorrelation", object=v / "E", design=design, block=SAMPLES / "donor")
    fit = add("lmFit", object=v, design=design, block=SAMPLES / "donor", correlation=blocks / "cor")
    contrasts = add("makeContrasts", contrasts=["T3 - T2", "(T2 + T3)/2 - T1"], levels=design)
    fit = add("eBayes", fit=add("contrasts.fit", fit=add("subset", x=fit, first=25), contrasts=contrasts))
    add("topTable", fit=fit, coef=2, number=float("inf"))
    add("topTable", fit=fit)
    add("rpkm", y=y)
    add("normalizeBetweenArrays", object=v / "E", ties=True)
    loess = {"cyclic_method": "pairs", "span": 0.9, "iterations": 1, "weights": v / "genes" / "weight"}
    add("normalizeBetweenArrays", object=v / "E", method="cyclicloess", **loess)
    return CallSequence(name, study_tables(1, 40), list(add))


@CASES
def sequence_of_odd_designs(name: str) -> CallSequence:
    """Confounded columns, a level and a value that samples lack, no replicates, and no design at all."""
    tables, add = study_tables(2, 20), Script()
    samples = tables["samples"]
    samples["stage"] = samples["time"].astype("category").cat.set_categories(["T3", "T0", "T1", "T2"])
    samples["age"] = samples["rin"].where(samples.index != "s2")
    add("model.matrix", object="~ stage * age", data=SAMPLES)
    values = add("cpm", y=add("times", x=add("matrix", x=_COUNTS), factor=1.5), log=True, prior_count=0.3)
    values = add("subset", x=values, first=15)
    design = add("model.matrix", object="~ stage + arm + donor", data=SAMPLES)
    fit = add("lmFit", object=values, design=design)
    add("topTable", fit=add("eBayes", fit=fit), coef="stageT2")
    add("contrasts.fit", fit=fit, contrasts=[0, 0, 1, -1, 0, 1, 0, 0])
    add(
        "removeBatchEffect",
        x=values,
        batch=SAMPLES / "donor",
        design=add("model.matrix", object="~ arm", data=SAMPLES),
    )
    add("topTable", fit=add("eBayes", fit=add("lmFit", object=values)))
    single = add(
        "subset", x=add("DGEList", counts=_COUNTS, group=SAMPLES / "time"), columns=["s1", "s2", "s3"]
    )
    add("lmFit", object=add("voom", counts=single))
    return CallSequence(name, tables, list(add))


@CASES
def sequence_of_codings(name: str) -> CallSequence:
    """Each of R's codings of a factor, and a scale from before rows are left out."""
    tables, add = study_tables(5, 20), Script()
    samples = tables["samples"]
    samples["age"] = (samples["rin"] ** 2).where(samples.index != "s2")
    add("model.matrix", object="~ factor(rin) + age", data=SAMPLES)
    for coding in ("contr.sum", "contr.helmert", "contr.SAS", "contr.poly", "contr.treatment"):
        for formula in (
            "~ time * arm + donor",
            "~ 0 + time + donor + scale(age)",
            "~ ordered(arm) + time:donor",
        ):
            add("model.matrix", object=formula, data=SAMPLES, contrasts_arg={"time": coding, "donor": coding})
    return CallSequence(name, tables, list(add))


@CASES
def sequence_of_dream(name: str) -> CallSequence:
    """Each of variancePartition's functions that takes a mixed model's fit, and the partition."""
    add = Script()
    call = add.of_variance_partition
    model = {"formula": "~ time + rin + (1|donor) + (1|batch)", "data": SAMPLES}
    y = add("calcNormFactors", object=add("DGEList", counts=_COUNTS, genes=ANNOTATION))
    v = call(
        "voomWithDreamWeights", counts=add("subset", x=y, first=14), **model, prior_count=2, scaledByLib=True
    )
    contrasts = call("makeContrastsDream", **model, contrasts="timeT3 - timeT2")
    fit = call("eBayes", fit=call("dream", exprObj=v, **model, L=contrasts), trend=True)
    call("topTable", fit=fit, coef=1, number=100, confint=True)
    call("topTable", fit=fit, coef=["rin", "timeT3"], number=100)
    call("getTreat", fit=fit, lfc=0.1, coef="timeT3")
    call("residuals", object=fit, y=v, type="pearson")
    call("vcov", object=add("subset", x=fit, first=3), vobj=add("subset", x=v, first=3), coef="rin")
    call("diffVar", fit=fit)
    for method in ("FE.empirical", "FE", "tstat", "hotelling", "sidak", "fisher"):
        call(
            "mvTest", fit=fit, vobj=v, features={"one": [2], "some": [1, 3, 4]}, coef="timeT2", method=method
        )
    partition = {"formula": "~ rin + (1|donor) + (1|time)", "data": SAMPLES}
    call("sortCols", x=call("fitExtractVarPartModel", exprObj=v, **partition))
    call("varPartConfInf", exprObj=add("subset", x=v, first=2), **partition, nsim=60)
    return DreamSequence(name, study_tables(3, 20, 7), list(add))


@CASES
def sequence_of_dream_without_random_terms(name: str) -> CallSequence:
    """The same functions on linear models, with prior weights."""
    add = Script()
    call = add.of_variance_partition
    model = {"formula": "~ time + rin", "data": SAMPLES}
    counts = add("subset", x=add("matrix", x=_COUNTS), first=14)
    v = call(
        "voomWithDreamWeights", counts=counts, **model, priorWeightsAsCounts=True, rescaleWeightsAfter=True
    )
    contrast = call("getContrast", exprObj=v, **model, coefficient=["timeT3", "timeT2"])
    fit = call("eBayes", fit=call("dream", exprObj=v, **model, L=contrast))
    call("getTreat", fit=fit, coef=1)
    call("vcov", object=add("subset", x=fit, first=3), vobj=add("subset", x=v, first=3))
    call("diffVar", fit=fit, method="SQ")
    call("mvTest", fit=fit, vobj=v, features=[1, 3, 4], coef="rin", method="FE")
    call("fitExtractVarPartModel", exprObj=v, **model)
    call("canCorPairs", formula="~ donor + time + rin", data=SAMPLES)
    return DreamSequence(name, study_tables(4, 20), list(add))
