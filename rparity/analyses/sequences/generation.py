"""Random sequences of calls: from counts to log expression, and from there to fits and tables."""

from random import Random
from typing import Any

from rparity.analyses.sequences import fitting
from rparity.analyses.sequences.cases import CallSequence, Variable
from rparity.analyses.sequences.drawing import ANNOTATION, SAMPLES, Drawing
from rparity.analyses.sequences.studies import study_tables

_NORMALIZATIONS = ("quantile", "scale", "cyclicloess")


def random_sequence(rng: Random, n_genes: int = 40, is_new: bool = True) -> CallSequence:
    """A script such as people write, with any of the arguments that change numbers.

    With `is_new` False it keeps to what limma 3.54 and edgeR 3.40 compute as the pinned versions do.

    >>> random_sequence(Random(1)).analysis
    'call sequence'
    """
    draw, inputs = Drawing(rng, is_new), study_tables(rng.randint(0, 2**20), n_genes)
    counts = draw.add("matrix", x=Variable(("counts",)))
    if draw.chance(25):
        y, is_list = draw.through(counts, [_matrix_factors, _matrix_values, _filter_matrix], 3), False
    else:
        moves = [_filter, _normalize, _normalize, _edit_list, _drop_a_sample, _list_values]
        y, is_list = draw.through(_dge_list(draw, counts), moves, 5), True
    design = fitting.design(draw, y)
    if draw.is_new and draw.chance(20):
        fitting.test(draw, _voom_and_fit(draw, y, design))
    elif draw.chance(55):
        v = draw.one(_voom, _voom, _voom_with_quality)(draw, y, design)
        fitting.analyse(draw, draw.through(v, [_edit_weights, _average], 1), design, is_list=True)
    else:
        values = draw.add("cpm", y=y, log=True, prior_count=draw.maybe(0.5, 3))
        changes = [_between_arrays, _cyclic_loess, _quantiles, _remove_batches, _average, _shared_names]
        values = draw.through(values, changes, 2)
        is_weighted, has_gaps = draw.is_new and draw.chance(25), draw.chance(35)
        if is_weighted:
            values = _vooma(draw, values, design)
        elif has_gaps:
            values = draw.add("times", x=values, factor=draw.per_value("gaps", values)())
            values = draw.through(values, changes[:5], 1)
        fitting.analyse(draw, values, design, is_list=is_weighted, has_gaps=has_gaps and not is_weighted)
    if is_list and draw.chance(10):
        draw.add("plotMDS", x=y, plot=False, prior_count=draw.maybe(5))
    return CallSequence("sequence", inputs, list(draw.add))


def _dge_list(draw: Drawing, counts: Variable) -> Variable:
    return draw.add(
        "DGEList",
        counts=counts,
        lib_size=draw.maybe(SAMPLES / "size", percent=15),
        norm_factors=draw.maybe(SAMPLES / "factor", percent=15),
        samples=draw.maybe(SAMPLES),
        group=draw.maybe(SAMPLES / "time", SAMPLES / "arm", percent=60),
        genes=draw.maybe(ANNOTATION, percent=50),
        remove_zeros=draw.maybe(True),
    )


def _kept(draw: Drawing, y: Variable) -> Variable:
    return draw.add(
        "filterByExpr",
        y=y,
        design=draw.maybe(lambda: draw.add("model.matrix", object="~ time + rin", data=draw.samples(y))),
        group=draw.maybe(draw.per_sample("donor", y), percent=20),
        lib_size=draw.maybe(draw.per_sample("size", y), percent=15),
        min_count=draw.maybe(1, 3),
        min_total_count=draw.maybe(4, 40),
        large_n=draw.maybe(2),
        min_prop=draw.maybe(0.1),
    )


def _filter(draw: Drawing, y: Variable) -> Variable:
    return draw.add("subset", x=y, rows=_kept(draw, y), keep_lib_sizes=draw.maybe(False, percent=50))


def _filter_matrix(draw: Drawing, y: Variable) -> Variable:
    return draw.add("subset", x=y, rows=_kept(draw, y))


def _normalize(draw: Drawing, y: Variable, **arguments: Any) -> Variable:
    return draw.add(
        draw.newer("normLibSizes") or "calcNormFactors",
        object=y,
        method=draw.maybe("TMMwsp", "RLE", "upperquartile", "none", percent=50),
        refColumn=draw.maybe(2, 5),
        logratioTrim=draw.maybe(0.1, 0.4),
        sumTrim=draw.maybe(0, 0.2),
        doWeighting=draw.maybe(False),
        Acutoff=draw.maybe(-9),
        p=draw.maybe(0.5, 0.9),
        **arguments,
    )


def _matrix_factors(draw: Drawing, y: Variable) -> None:
    _normalize(draw, y, lib_size=draw.maybe(draw.per_sample("size", y)))


def _edit_list(draw: Drawing, y: Variable) -> Variable:
    if draw.chance(50):
        column, source = draw.one(("norm.factors", "factor"), ("lib.size", "size"))
        return draw.add("assign", x=y, field="samples", column=column, value=draw.per_sample(source, y)())
    field, source = draw.one(("offset", "offsets"), ("weights", "weights"))
    return draw.add("assign", x=y, field=field, value=draw.per_value(source, y)())


def _drop_a_sample(draw: Drawing, y: Variable) -> Variable:
    """The last is lost, and the others may change places."""
    names = [f"s{number}" for number in draw.one(range(1, 12), range(11, 0, -1))]
    return draw.add("subset", x=y, columns=names)


def _values(draw: Drawing, y: Variable, **arguments: Any) -> None:
    """Whatever is computed from counts, and not used further."""
    logs = {"log": draw.maybe(True, percent=50), "prior_count": draw.maybe(0.25, 5)}
    name = draw.one("cpm", "rpkm", "aveLogCPM", "sumTechReps")
    if name == "sumTechReps":
        draw.add(name, x=y, ID=draw.per_sample("run", y)())
    elif name == "aveLogCPM":
        dispersion = draw.maybe(0, 1.5, draw.per_gene("weight", y))
        draw.add(name, y=y, prior_count=logs["prior_count"], dispersion=dispersion, **arguments)
    else:
        lengths = {"gene_length": draw.per_gene("Length", y)()} if name == "rpkm" else {}
        arguments.pop("weights", None)
        draw.add(name, y=y, **lengths, **logs, **arguments)


def _list_values(draw: Drawing, y: Variable) -> None:
    _values(draw, y, normalized_lib_sizes=draw.maybe(False))


def _matrix_values(draw: Drawing, y: Variable) -> None:
    _values(
        draw,
        y,
        lib_size=draw.maybe(draw.per_sample("size", y)),
        offset=draw.maybe(draw.per_value("offsets", y), draw.per_sample("rin", y)),
        weights=draw.any_weights(y),
    )


def _trend(draw: Drawing, y: Variable, design: Variable) -> dict[str, Any]:
    """The arguments that every kind of voom has."""
    return {
        "counts": y,
        "design": design,
        "lib_size": draw.maybe(draw.per_sample("size", y), percent=15),
        "normalize_method": draw.maybe(*_NORMALIZATIONS),
        "span": draw.maybe(0.7, 0.9),
        "adaptive_span": draw.newer(True),
        "save_plot": draw.maybe(True),
    }


def _voom(draw: Drawing, y: Variable, design: Variable) -> Variable:
    return draw.add("voom", **_trend(draw, y, design), weights=draw.any_weights(y), **draw.blocks(y))


def _voom_with_quality(draw: Drawing, y: Variable, design: Variable) -> Variable:
    options = fitting.variance_model(draw, y) | fitting.iteration(draw) | draw.blocks(y)
    return draw.add("voomWithQualityWeights", **_trend(draw, y, design), **options)


def _voom_and_fit(draw: Drawing, y: Variable, design: Variable) -> Variable:
    options: dict[str, Any] = {"prior_weights": draw.any_weights(y)}
    if draw.chance(40):
        options = fitting.variance_model(draw, y) | {"sample_weights": True, "prior_n": draw.maybe(3)}
    options |= {"block": draw.maybe(draw.per_sample("donor", y)), "keep_EList": draw.maybe(False)}
    return draw.add("voomLmFit", **_trend(draw, y, design), **options)


def _vooma(draw: Drawing, values: Variable, design: Variable) -> Variable:
    return draw.add(
        "vooma",
        y=values,
        design=design,
        predictor=draw.maybe(draw.per_value("offsets", values)),
        span=draw.maybe(0.8),
        legacy_span=draw.maybe(True),
        save_plot=draw.maybe(True),
        **draw.blocks(values),
    )


def _edit_weights(draw: Drawing, v: Variable) -> Variable:
    weights = draw.add("times", x=v / "weights", factor=draw.per_value("weights", v)())
    return draw.add("assign", x=v, field="weights", value=weights)


def _average(draw: Drawing, values: Variable) -> Variable:
    return draw.add("avereps", x=values, ID=draw.per_gene("twin", values)())


def _shared_names(draw: Drawing, values: Variable) -> Variable:
    return draw.add("rename", x=values, rows=draw.per_gene("twin", values)())


def _between_arrays(draw: Drawing, values: Variable) -> Variable:
    method = draw.maybe(*_NORMALIZATIONS, "none", percent=80)
    options = (
        {"cyclic_method": draw.maybe("affy"), "span": draw.maybe(0.9)} if method == "cyclicloess" else {}
    )
    return draw.add("normalizeBetweenArrays", object=values, method=method, **options)


def _quantiles(draw: Drawing, values: Variable) -> Variable:
    return draw.add("normalizeQuantiles", A=values, ties=draw.maybe(False, percent=50))


def _cyclic_loess(draw: Drawing, values: Variable) -> Variable:
    return draw.add(
        "normalizeCyclicLoess",
        x=values,
        weights=draw.maybe(draw.per_gene("weight", values)),
        span=draw.maybe(0.9),
        adaptive_span=draw.newer(True),
        iterations=draw.maybe(1, 2),
        method=draw.maybe("pairs", "affy", percent=50),
    )


def _remove_batches(draw: Drawing, values: Variable) -> Variable:
    samples = draw.samples(values)
    return draw.add(
        "removeBatchEffect",
        x=values,
        batch=draw.maybe(samples / "batch", percent=80),
        batch2=draw.maybe(samples / "run", percent=15),
        covariates=draw.maybe(samples / "rin"),
        design=draw.maybe(lambda: draw.add("model.matrix", object="~ time", data=samples)),
        group=draw.newer(samples / "arm"),
        weights=draw.any_weights(values),
        **draw.blocks(values),
    )
