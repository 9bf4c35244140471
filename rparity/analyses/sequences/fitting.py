"""The second half of a random sequence: the design, the fit, its tests and its tables."""

from typing import Any

from rparity.analyses.sequences.cases import Variable
from rparity.analyses.sequences.drawing import Drawing

_DESIGNS = {
    "~ time": ["(Intercept)", "timeT2", "timeT3"],
    "~ 0 + time": ["timeT1", "timeT2", "timeT3"],
    "~ time + arm + rin": ["(Intercept)", "timeT2", "timeT3", "armsick", "rin"],
    "~ 0 + time + donor": ["timeT1", "timeT2", "timeT3", "donord2", "donord3", "donord4"],
    "~ time * arm": ["(Intercept)", "timeT2", "timeT3", "armsick", "timeT2:armsick", "timeT3:armsick"],
}
_ADJUSTMENTS = ("none", "bonferroni", "holm", "BY", "fdr")


def design(draw: Drawing, y: Variable) -> Variable:
    """A design matrix, whose columns may be renamed. Contrasts need that of an interaction's."""
    formula = draw.one(*_DESIGNS)
    matrix = draw.add("model.matrix", object=formula, data=draw.samples(y))
    draw.coefficients = _DESIGNS[formula]
    if "*" in formula or draw.chance(30):
        draw.coefficients = list("ABCDEF"[: len(draw.coefficients)])
        matrix = draw.add("rename", x=matrix, columns=draw.coefficients)
    return matrix


def variance_model(draw: Drawing, x: Variable) -> dict[str, Any]:
    """What the quality weights depend on."""
    return {
        "var_design": draw.maybe(
            lambda: draw.add("model.matrix", object="~ batch + rin", data=draw.samples(x))
        ),
        "var_group": draw.maybe(draw.per_sample("time", x), percent=20),
    }


def iteration(draw: Drawing) -> dict[str, Any]:
    """How they are estimated."""
    return {
        "method": draw.maybe("reml", "genebygene", percent=50),
        "maxiter": draw.maybe(2),
        "tol": draw.maybe(1e-9),
    }


def analyse(draw: Drawing, x: Variable, design: Variable, *, is_list: bool, has_gaps: bool = False) -> None:
    """Look at log expression, fit it, and test the fit."""
    if draw.chance(20):
        x = draw.add("subset", x=x, **draw.some_genes())
    own = None if is_list and draw.chance(50) else design
    for _ in range(draw.rng.randint(0, 2)):
        draw.one(_quality, _scaling, *(() if has_gaps else (_camera, _fry, _fry)))(draw, x, own)
    weights = draw.maybe(
        draw.per_value("flags", x), draw.per_gene("weight", x), percent=15
    ) or draw.any_weights(x, 15)
    options = draw.one(_plain, _plain, _with_correlation, _robust)(draw, x, own)
    fit = draw.add("lmFit", object=x, design=own, weights=weights, **options)
    if draw.chance(15) and "ndups" not in options:
        draw.add("residuals.MArrayLM", object=fit, y=x)
        draw.add("fitted.MArrayLM", object=fit)
    test(draw, fit)


def _plain(draw: Drawing, x: Variable, design: Variable | None) -> dict[str, Any]:
    return draw.blocks(x)


def _robust(draw: Drawing, x: Variable, design: Variable | None) -> dict[str, Any]:
    return {"method": "robust", "maxit": draw.maybe(3, 100), "acc": draw.maybe(1e-2), "k": draw.maybe(2.5)}


def _with_correlation(draw: Drawing, x: Variable, design: Variable | None) -> dict[str, Any]:
    block = draw.samples(x) / "donor"
    weights, trim = draw.maybe(draw.per_value("weights", x)), draw.maybe(0, 0.3)
    found = draw.add("duplicateCorrelation", object=x, design=design, block=block, trim=trim, weights=weights)
    if draw.chance(40):
        spots, rows = {"ndups": draw.one(2, 3), "spacing": draw.one(1, 2)}, draw.add("subset", x=x, first=12)
        each = draw.add("duplicateCorrelation", object=rows, design=design, **spots)
        draw.add("lmFit", object=rows, design=design, correlation=each / "consensus.correlation", **spots)
    return {"block": block, "correlation": found / "consensus.correlation"}


def _quality(draw: Drawing, x: Variable, design: Variable | None) -> None:
    options = variance_model(draw, x) | iteration(draw) | {"prior_n": draw.maybe(2, 50)}
    draw.add(
        "arrayWeights", object=x, design=design, weights=draw.maybe(draw.per_value("weights", x)), **options
    )


def _scaling(draw: Drawing, x: Variable, design: Variable | None) -> None:
    options = {
        "top": draw.maybe(10, percent=70),
        "dim_plot": draw.maybe([3, 2]),
        "gene_selection": draw.maybe("common"),
    }
    draw.add("plotMDS", x=x, plot=False, **options)


def _sets(draw: Drawing, names: Any) -> Any:
    """Sets by name or by position. `names` makes an identifier for each gene."""
    named = {
        "up": [f"g{k}" for k in (1, 3, 6, 11, 99)],
        "wide": [f"g{k}" for k in range(2, 15)],
        "one": ["g1"],
    }
    if names is not None and draw.chance(30):
        sets = named | {"none": ["g98", "g99"]}
        return draw.add("ids2indices", gene_sets=sets, identifiers=names(), remove_empty=draw.maybe(True))
    return draw.one(named, {"low": [1, 2, 5], "all": list(range(1, 13))}, [2, 4, 9])


def _set_test(draw: Drawing, x: Variable, design: Variable | None) -> dict[str, Any]:
    vector = [0, 1, -0.5] + [0] * (len(draw.coefficients) - 3)
    return {
        "y": x,
        "index": _sets(draw, draw.per_gene("twin", x)),
        "design": design,
        "contrast": draw.maybe(2, draw.coefficients[1], vector, percent=60 if design else 100),
        "weights": draw.any_weights(x),
    }


def _camera(draw: Drawing, x: Variable, design: Variable | None) -> None:
    draw.add(
        "camera",
        **_set_test(draw, x, design),
        use_ranks=draw.maybe(True),
        allow_neg_cor=draw.maybe(True),
        inter_gene_cor=draw.maybe(float("nan"), 0.1, -0.02, percent=60),
        trend_var=draw.maybe(True),
        sort=draw.maybe(False),
    )


def _fry(draw: Drawing, x: Variable, design: Variable | None) -> None:
    draw.add(
        "fry",
        **_set_test(draw, x, design),
        geneid=draw.maybe(draw.per_gene("twin", x), percent=15),
        gene_weights=draw.maybe(draw.per_gene("sign", x)),
        standardize=draw.maybe("none", "residual.sd", "p2"),
        sort=draw.maybe("mixed", "none"),
        trend=draw.maybe(True),
        robust=draw.maybe(True),
        winsor_tail_p=draw.maybe([0.1, 0.2]),
        **draw.blocks(x),
    )


def test(draw: Drawing, fit: Variable) -> None:
    """Contrasts and subsets of a fit, its moderation, and what is read from the result."""
    fit = draw.through(fit, [_contrasts, _contrasts, _subset, _squeeze], 2)
    prior = _prior(draw) | {"trend": draw.maybe(True, percent=40)}
    if draw.chance(25):
        fit = draw.add("treat", fit=fit, fc=draw.maybe(1.5), lfc=draw.maybe(0, 1), **prior)
        for _ in range(draw.rng.randint(1, 2)):
            draw.add(
                "topTreat", fit=fit, coef=draw.maybe(*draw.coefficients, percent=70), **_listing(draw, "p")
            )
        draw.add("decideTests", object=fit, method=draw.maybe("global"))
        return
    odds = {"proportion": draw.maybe(0.2), "stdev_coef_lim": draw.maybe([0.5, 1])}
    prior["trend"] = prior["trend"] or draw.maybe(fit / "sigma", percent=10)
    fit = draw.through(draw.add("eBayes", fit=fit, **odds, **prior), [_subset, _annotate], 1)
    _table(draw, fit)
    draw.through(fit, [_table, _joint_table, _decide, _decide_from_p_values, _adjust, _ranked_sets], 4)


def _prior(draw: Drawing) -> dict[str, Any]:
    return {
        "robust": draw.maybe(True, percent=40),
        "winsor_tail_p": draw.maybe([0.1, 0.2], 0.15),
        "legacy": draw.newer(True, False),
    }


def _contrasts(draw: Drawing, fit: Variable) -> Variable:
    names = draw.coefficients
    if len(names) < 2:
        return fit
    first, second = names[1:3] if len(names) > 2 else names
    if "(Intercept)" in (first, second) or draw.chance(20):
        draw.coefficients = [second, first]
        return draw.add("contrasts.fit", fit=fit, coefficients=draw.coefficients)
    draw.coefficients = ["late", "both", "again"][: draw.one(2, 3, 1)]
    texts = (f"{second} - {first}", f"({first} + {second})/2", f"2 * {second}")
    contrasts = draw.add("makeContrasts", **dict(zip(draw.coefficients, texts, strict=False)), levels=names)
    return draw.add("contrasts.fit", fit=fit, contrasts=contrasts)


def _subset(draw: Drawing, fit: Variable) -> Variable:
    if draw.chance(50):
        return draw.add("subset", x=fit, **draw.some_genes())
    draw.coefficients = draw.coefficients[::-1][: draw.one(2, 1)]
    return draw.add("subset", x=fit, columns=draw.coefficients)


def _annotate(draw: Drawing, fit: Variable) -> Variable:
    genes = draw.maybe(lambda: draw.add("like", x=Variable(("annotation",)), other=fit), percent=70)
    return draw.add("assign", x=fit, field="genes", value=genes)


def _squeeze(draw: Drawing, fit: Variable) -> None:
    variances = draw.add("times", x=fit / "sigma", factor=fit / "sigma")
    draw.add(
        "squeezeVar",
        var=variances,
        df=fit / "df.residual",
        covariate=draw.maybe(fit / "Amean"),
        **_prior(draw),
    )


def _filters(draw: Drawing) -> dict[str, Any]:
    return {
        "number": draw.maybe(float("inf"), 3, percent=70),
        "adjust_method": draw.maybe(*_ADJUSTMENTS, "hommel"),
        "p_value": draw.maybe(0.3),
        "fc": draw.newer(1.3, percent=15),
        "lfc": draw.maybe(0.2, percent=20),
    }


def _listing(draw: Drawing, first: str) -> dict[str, Any]:
    orders = (first, "logFC", "AveExpr", "t", "P", "none")
    return _filters(draw) | {
        "sort_by": draw.maybe(*orders, percent=50),
        "resort_by": draw.maybe(*orders[:-1]),
        "confint": draw.maybe(True, 0.8),
    }


def _table(draw: Drawing, fit: Variable) -> None:
    coef = draw.one(*draw.coefficients, len(draw.coefficients))
    draw.add(
        "topTable",
        fit=fit,
        coef=coef,
        genelist=draw.maybe(draw.per_gene("symbol", fit), percent=15),
        **_listing(draw, "B"),
    )


def _joint_table(draw: Drawing, fit: Variable) -> None:
    coef = draw.maybe(draw.coefficients[-2:], draw.coefficients[::-1], percent=60)
    draw.add("topTable", fit=fit, coef=coef, sort_by=draw.maybe("none"), **_filters(draw))


def _levels(draw: Drawing) -> dict[str, Any]:
    return {
        "adjust_method": draw.maybe(*_ADJUSTMENTS, percent=50),
        "p_value": draw.maybe(0.3, percent=50),
        "lfc": draw.maybe(0.5),
    }


def _decide(draw: Drawing, fit: Variable) -> None:
    draw.add(
        "decideTests",
        object=fit,
        method=draw.maybe("global", "hierarchical", "nestedF", percent=75),
        **_levels(draw),
    )


def _decide_from_p_values(draw: Drawing, fit: Variable) -> None:
    draw.add(
        "decideTests",
        object=fit / "p.value",
        method=draw.maybe("global", "hierarchical", percent=70),
        coefficients=draw.maybe(fit / "coefficients"),
        tstat=draw.maybe(fit / "t"),
        genewise_p_value=draw.maybe(fit / "F.p.value"),
        **_levels(draw),
    )


def _adjust(draw: Drawing, fit: Variable) -> None:
    method = draw.maybe(*_ADJUSTMENTS, "hochberg", "hommel", percent=90)
    draw.add("p.adjust", p=fit / "F.p.value", method=method, n=draw.maybe(100))


def _ranked_sets(draw: Drawing, fit: Variable) -> None:
    options = {
        "use_ranks": draw.maybe(True),
        "inter_gene_cor": draw.maybe(0.1, -0.02),
        "sort": draw.maybe(False),
    }
    draw.add("cameraPR", statistic=draw.per_gene("sign", fit)(), index=_sets(draw, None), **options)
