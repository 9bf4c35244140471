"""Random sequences of variancePartition's calls: weights, mixed models, tables and partitions."""

from random import Random
from typing import Any

from rparity.analyses.sequences.cases import DreamSequence, Variable
from rparity.analyses.sequences.drawing import ANNOTATION, Drawing
from rparity.analyses.sequences.studies import study_tables

_FORMULAS = {
    "~ time + (1|donor)": ["timeT2", "timeT3"],
    "~ 0 + time + arm + (1|donor)": ["timeT1", "timeT2", "timeT3", "armsick"],
    "~ time + rin + (1|donor) + (1|batch)": ["timeT2", "timeT3", "rin"],
    "~ time + arm + rin": ["timeT2", "timeT3", "armsick", "rin"],
}
_PARTITIONS = ("~ (1|donor) + (1|time)", "~ rin + (1|donor) + (1|batch)", "~ time + rin", "~ (rin|donor)")


def random_dream_sequence(rng: Random, n_genes: int = 24) -> DreamSequence:
    """A script for variancePartition, with any of the arguments that change numbers.

    Four donors give dream's Kenward-Roger tests, and seven Satterthwaite's.

    >>> random_dream_sequence(Random(1)).analysis
    'dream sequence'
    """
    draw = Drawing(rng, True)
    inputs, formula = study_tables(rng.randint(0, 2**20), n_genes, draw.one(7, 4)), draw.one(*_FORMULAS)
    y = draw.add("matrix", x=Variable(("counts",)))
    if draw.chance(70):
        y = draw.add("calcNormFactors", object=draw.add("DGEList", counts=y, genes=draw.maybe(ANNOTATION)))
    y = draw.add("subset", x=y, rows=draw.add("filterByExpr", y=y, min_count=2))
    v = _weights(draw, y, formula)
    if draw.chance(25):
        v = draw.add(
            "subset", x=v, **draw.one(draw.some_genes(), {"columns": [f"s{j}" for j in range(11, 0, -1)]})
        )
    if draw.chance(20):
        v = draw.add("times", x=v / "E", factor=draw.per_value("gaps", v)() if draw.chance(50) else 2)
    if draw.chance(25):
        _partition(draw, v)
    else:
        _tests(draw, v, formula)
    return DreamSequence("sequence", inputs, list(draw.add))


def _weights(draw: Drawing, y: Variable, formula: str) -> Variable:
    return draw.add.of_variance_partition(
        "voomWithDreamWeights",
        counts=y,
        formula=formula,
        data=draw.samples(y),
        lib_size=draw.maybe(draw.per_sample("size", y), percent=15),
        normalize_method=draw.maybe("quantile", "scale", percent=15),
        span=draw.maybe(0.8, "auto"),
        weights=draw.any_weights(y),
        prior_count=draw.maybe(0.25, 2),
        prior_count_for_weights=draw.maybe(3),
        rescaleWeightsAfter=draw.maybe(True),
        scaledByLib=draw.maybe(True),
        priorWeightsAsCounts=draw.maybe(True),
        useInitialFit=draw.maybe(False, percent=50) if "|" in formula else None,
    )


def _partition(draw: Drawing, v: Variable) -> None:
    formula = draw.one(*_PARTITIONS)
    model = {"exprObj": v, "formula": formula, "data": draw.samples(v), "useWeights": draw.maybe(False)}
    fractions = draw.add.of_variance_partition("fitExtractVarPartModel", **model, REML=draw.maybe(True))
    draw.add.of_variance_partition("sortCols", x=fractions, decreasing=draw.maybe(False))
    draw.add.of_variance_partition("canCorPairs", formula="~ donor + time + batch + rin", data=model["data"])
    if formula in _PARTITIONS[:2] and draw.chance(30):
        draw.add.of_variance_partition(
            "varPartConfInf", **model | {"exprObj": draw.add("subset", x=v, first=2)}, nsim=60
        )


def _tests(draw: Drawing, v: Variable, formula: str) -> None:
    model, names, contrasts = {"formula": formula, "data": draw.samples(v)}, _FORMULAS[formula], None
    if draw.chance(40):
        contrasts = draw.add.of_variance_partition("makeContrastsDream", **model, contrasts="timeT3 - timeT2")
        names = ["timeT3 - timeT2", *names]
    elif draw.chance(20):
        contrasts = draw.add.of_variance_partition(
            "getContrast", exprObj=v, **model, coefficient=["timeT3", "timeT2"]
        )
    options: Any = draw.one(
        {}, {"ddf": "Satterthwaite"}, {"ddf": "Kenward-Roger"}, {"ddf": "Satt", "REML": False}
    )
    fit = draw.add.of_variance_partition(
        "dream", exprObj=v, **model, L=contrasts, useWeights=draw.maybe(False), **options
    )
    if "|" in formula and draw.chance(20):
        draw.add.of_variance_partition(
            "topTable", fit=fit, coef=draw.one(names[0], names[-2:]), sort_by="none"
        )
    fit = draw.add.of_variance_partition(
        "eBayes",
        fit=fit,
        proportion=draw.maybe(0.2),
        trend=draw.maybe(True),
        robust=draw.maybe(True),
        legacy=draw.maybe(True, False, percent=15),
    )
    if draw.chance(25):
        fit, v = _first_genes(draw, fit, v, 12)
    for _ in range(draw.rng.randint(1, 3)):
        draw.one(_table, _joint_table, _threshold, _from_residuals, _several_genes)(draw, fit, v, names)


def _first_genes(draw: Drawing, fit: Variable, v: Variable, count: int) -> tuple[Variable, Variable]:
    """The data follow the fit by name, because R's fit may have lost a gene."""
    few = draw.add("subset", x=fit, first=count)
    return few, draw.add("of_genes", x=v, other=few)


def _listing(draw: Drawing) -> dict[str, Any]:
    return {
        "number": draw.maybe(100, 3, percent=70),
        "adjust_method": draw.maybe("holm"),
        "p_value": draw.maybe(0.5),
        "lfc": draw.maybe(0.2),
    }


def _table(draw: Drawing, fit: Variable, v: Variable, names: list[str]) -> None:
    order = {"sort_by": draw.maybe("B", "t", "logFC", "none"), "resort_by": draw.maybe("logFC")}
    draw.add.of_variance_partition(
        "topTable",
        fit=fit,
        coef=draw.one(*names),
        confint=draw.maybe(True, 0.9),
        **order,
        **_listing(draw),
    )


def _joint_table(draw: Drawing, fit: Variable, v: Variable, names: list[str]) -> None:
    coef = draw.one(names[-2:], names[::-1], None)
    draw.add.of_variance_partition(
        "topTable", fit=fit, coef=coef, sort_by=draw.one("F", "none"), **_listing(draw)
    )


def _threshold(draw: Drawing, fit: Variable, v: Variable, names: list[str]) -> None:
    draw.add.of_variance_partition(
        "getTreat", fit=fit, lfc=draw.maybe(0.05), coef=draw.one(*names), sort_by=draw.maybe("none")
    )


def _from_residuals(draw: Drawing, fit: Variable, v: Variable, names: list[str]) -> None:
    name = draw.one("residuals", "vcov", "diffVar")
    if name == "residuals":
        draw.add.of_variance_partition(name, object=fit, **draw.one({}, {"y": v, "type": "pearson"}))
    elif name == "vcov":
        few, data = _first_genes(draw, fit, v, 3)
        draw.add.of_variance_partition(
            name, object=few, vobj=data, coef=draw.maybe(names[0], names[::-1], percent=60)
        )
    else:
        draw.add.of_variance_partition(name, fit=fit, method=draw.maybe("SQ"), scale=draw.maybe("none"))


def _several_genes(draw: Drawing, fit: Variable, v: Variable, names: list[str]) -> None:
    draw.add.of_variance_partition(
        "mvTest",
        fit=fit,
        vobj=v,
        features=draw.one({"one": [2], "some": [1, 3, 4], "two": [7, 5]}, [1, 2, 6]),
        coef=draw.one(*names),
        method=draw.maybe("FE", "tstat", "hotelling", "sidak", "fisher", percent=80),
        shrink_cov=draw.maybe(False),
    )
