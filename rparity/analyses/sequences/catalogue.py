"""Sequences that are written out, for what the generator does not draw. Any supported R can run them."""

from rparity.analyses.sequences.cases import CallSequence, Script, Variable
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
