"""Check a user's own call: compare its cases with R, and its result with the stages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.analyses import has_cell_types, single_dataset
from cytepool.errors import InputError, listing
from cytepool.formula import INTERCEPT, Design, contrast_matrix, parse_formula
from cytepool.study import for_models, model_formulas, usable_samples
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.choice import genes_of_each_kind
from rparity.analyses.study.inputs import as_text, check_inputs
from rparity.analyses.study.options import FOR_TABLES, own_methods, r_methods
from rparity.analyses.study.results import distinct_names
from rparity.engine import Call, RecordingError, Verdict, compare

RESULT = "your result"
"""The last stage of a check: the result of the user's very call, on every gene."""

_OF_FIXED_EFFECTS = ("quality_weights", "quantile_normalize")


def users_result(function: Any, call: Call, **changes: Any) -> Any:
    """What the call returns."""
    options = {name: value for name, value in call.options.items() if name not in FOR_TABLES}
    return function(call.data, call.formula, samples=call.samples, **options | changes)


def check_call(
    analysis: type[StudyCase], on_counts: type[StudyCase], call: Call, mixed: type[StudyCase] | None = None
) -> Verdict:
    """The verdict on a call of `analysis`. A cube's cell types are cases of `on_counts`.

    Blocks that are fitted as a random intercept make a case of `mixed`, or of its `on_values`.
    """
    if not isinstance(call.data, cytepool.Cube) and (call.cell_types or has_cell_types(call.data)):
        raise InputError("cell types are checked from a cube, which pseudobulk makes")
    # cytepool goes first, so that what it refuses never costs a run of R.
    result = users_result(analysis.function(), call)
    remarks, given, linear = (
        analysis.remarks(call, result),
        call,
        on_counts if result.cell_types else analysis,
    )
    call = _without_random_block(call, result)
    if mixed is not None and parse_formula(call.formula).has_random_terms:
        on_counts, analysis = mixed, mixed if analysis.on_values else mixed.on_values or mixed
    cases: dict[Any, StudyCase]
    if result.cell_types:
        cases = {name: cell_type_case(on_counts, call, result, name) for name in chosen_types(call, result)}
    else:
        carried = {name: result.part.options.get(name) for name in ("block", "correlation")}  # From voom.
        options = {**call.options, **carried}
        cases = {None: study_case(analysis, call.name, call.data, call.formula, call.samples, options)}
    comparisons, reasons = [], {}
    for name, case in cases.items():
        try:
            recording = call.run(chosen_genes(case, call, result, name))
        except RecordingError:
            if call.formula == given.formula:
                raise
            # A recording of this call may hold R's answers for duplicateCorrelation.
            recording = call.run(chosen_genes(_with_block(linear, case, given, name), call, result, name))
            reasons = {"fit": "R's recorded answers are duplicateCorrelation's, and not a mixed model's"}
        comparison = compare(recording, partial(_last_stage, case, call, result, name))
        comparisons.append(replace(comparison, not_checked=reasons | dict(comparison.not_checked)))
    return Verdict(tuple(comparisons), (*remarks, *notes(call, result)), limits(call, result, list(cases)))


def chosen_genes(case: StudyCase, call: Call, result: Any, cell_type: str | None) -> StudyCase:
    """The case with the genes that R is to fit."""
    if call.genes is None:
        return case
    tests = asked_tests(call, result) if isinstance(result, cytepool.DifferentialExpression) else []
    return case.subset(call.genes, call.seed, genes_of_each_kind(result, tests, [cell_type]))


def _without_random_block(call: Call, result: Any) -> Call:
    """The same call with a random intercept in place of a block that is fitted as one."""
    block, formula = result.options.get("block"), parse_formula(call.formula)
    if block is None or any(part.options["block"] for part in result.parts.values()):
        return call
    options = {**call.options, "block": None}
    if not any(part.formula.has_random_terms for part in result.parts.values()):
        return replace(call, options=options)
    if result.analysis.endswith("voom") and any(map(options.get, _OF_FIXED_EFFECTS)):
        options["voom_formula"] = options.get("voom_formula") or str(formula)
    return replace(call, formula=f"{formula} + (1 | `{block}`)", options=options)


def _with_block(linear: type[StudyCase], case: StudyCase, call: Call, cell_type: str | None) -> StudyCase:
    """The case of a call's linear model with its block, from that with a random intercept for the block."""
    options = case.options.changed() | {name: call.options.get(name) for name in ("block", "voom_formula")}
    formula = call.formula if cell_type is None else case.model.fixed_only()
    return linear.of(case.name, case.data, case.samples, str(formula), case.weights, **options)


def _last_stage(case: StudyCase, call: Call, result: Any, cell_type: str | None, ledger: StudyLedger) -> None:
    check_inputs(ledger, case, call, result, cell_type)
    if case.model != parse_formula(call.formula):
        ledger.not_checked["design"] = f"R was given the formula that cytepool kept here, {case.formula}"
    weights_twice = any(map(call.options.get, _OF_FIXED_EFFECTS))
    if weights_twice and case.from_counts and not result.analysis.endswith("voom"):
        ledger.not_checked[RESULT] = (
            "it applies weights to a cube that already has some. Check the analysis that starts from counts"
        )
    else:
        check_users_result(case, call, result, cell_type, ledger)


def check_users_result(
    case: StudyCase, call: Call, result: Any, cell_type: str | None, ledger: StudyLedger, stage: str = RESULT
) -> None:
    """Compare the result of a call with the stages, with the test that the call makes."""
    ledger.stage = stage
    case = case.with_options(**own_methods(call.options, case.mixed))
    if isinstance(result, cytepool.DifferentialExpression):
        if case.mixed and not case.options.test_unreliable:
            case = case.with_options(min_residual_df=1)
        if not (tests := asked_tests(call, result)):
            ledger.not_checked[stage] = "it has no test that is a comparison: name a contrast"
            return
        joint = case.options.f_test if _makes(result, list(case.options.f_test)) else ()
        case = case.with_options(coef=tests, f_test=joint)
    if coded := case if cell_type is None else _as_coded_in_cube(ledger, case, call, result, cell_type):
        coded.check_result(ledger, result, cell_type)


def asked_tests(call: Call, result: Any) -> list[str]:
    """The tests that the call names, or else all, but for those that cytepool refuses."""
    names = call.options.get("coef") or list(result.contrasts.index) or result.coefficient_names
    return [name for name in np.atleast_1d(names).tolist() if _makes(result, name)]


def _makes(result: Any, coef: Any) -> bool:
    try:
        return bool(coef and result.tests_of(coef))
    except InputError:
        return False


def notes(call: Call, result: Any) -> tuple[str, ...]:
    """What cytepool left out."""
    failed = result.dropped.query("kind == 'cell type'")
    return tuple(f"cytepool leaves out {row.name!r}: {row.rule}" for row in failed.itertuples())


def limits(call: Call, result: Any, cell_types: Sequence[str | None]) -> tuple[str, ...]:
    """What a check of these cell types leaves out, whatever R answers."""
    found = []
    if call.genes and any(len(part.data.features) > call.genes for part in result.parts.values()):
        found.append(
            f"R's fits of more than {call.genes:,} genes. Those include top hits, outliers, genes with "
            f"zeros and genes whose fit had trouble, and the rest were chosen with seed {call.seed}. On the "
            "other genes, your result was compared with cytepool's own functions, which were checked "
            "against R"
        )
    if others := [name for name in result.cell_types if name not in cell_types]:
        found.append(f"the cell types {listing(others)}")
    if isinstance(result, cytepool.DifferentialExpression):
        tests = asked_tests(call, result)
        if others := [name for name in result.coefficient_names if name not in (*tests, INTERCEPT)]:
            found.append(f"the tests of {listing(others)}")
    if isinstance(call.data, cytepool.WeightedExpression):
        found.append("voom's steps, which made your data. Check the analysis 'voom' for those")
    return tuple(found)


def study_case(
    analysis: type[StudyCase], name: str, data: Any, formula: str, samples: Any, given: Mapping[str, Any]
) -> StudyCase:
    """The case of a call on one study. Samples are matched, and weights read, as cytepool does it."""
    dataset = single_dataset(data, samples, given.get("layer"))
    choices: Any = dict.fromkeys(("reference", "weights")) | dict(given)
    if analysis.on_values is not None:
        choices = {"library_sizes": None, "normalization": "TMM"} | choices
    model = parse_formula(formula)
    dataset = for_models({None: dataset}, model_formulas(model, choices), choices)[None]
    dataset, options = usable_samples(dataset, model, choices), r_methods(given)
    if dataset.offsets is not None:
        raise InputError("R's voom takes no offsets or lengths, so this analysis has no equal in R")
    if analysis.on_values is not None:
        options |= {
            "library_sizes": dataset.library_sizes,
            "norm_factors": dataset.norm_factors,
            "offsets": None,
        }
        options["keep_library_sizes"] = dataset.keeps_library_sizes and dataset.norm_factors is None
    table = with_references(dataset.samples.rename(index=str), given.get("reference"))
    values = pd.DataFrame(dataset.values.T, index=distinct_names(dataset.features), columns=table.index)
    weights = None if dataset.weights is None else dataset.weights.T
    contrasts = options.pop("contrasts", None)
    case = analysis.of(name, values, table, str(formula), weights, **options)
    return case.with_options(contrasts=as_written(case.design, contrasts))


def with_references(samples: pd.DataFrame, reference: Mapping[str, Any] | None) -> pd.DataFrame:
    """The table with each of these levels first, whether or not cytepool has put it there."""
    for column, level in (reference or {}).items():
        values = samples[column].astype("category")
        levels = sorted(
            values.cat.categories, key=lambda each: (each != level, as_text(each) != as_text(level))
        )
        samples = samples.assign(**{column: values.cat.reorder_categories(levels)})
    return samples


def as_written(design: Design, contrasts: Any) -> dict[str, Any]:
    """Each contrast by name: the user's text, for R to read, or else its weights."""
    if contrasts is None or len(contrasts) == 0:
        return {}
    names, rows = contrast_matrix(design, contrasts)
    written = list(contrasts.values()) if isinstance(contrasts, Mapping) else contrasts
    if not (isinstance(written, list | tuple) and len(written) == len(names)):
        written = [written] * len(names)
    entries = zip(names, written, rows.tolist(), strict=True)
    return {name: text if isinstance(text, str) else weights for name, text, weights in entries}


def chosen_types(call: Call, result: Any) -> list[str]:
    """The cell types to check."""
    if unknown := [name for name in call.cell_types or () if name not in result.cell_types]:
        raise InputError(
            f"{listing(unknown)} is not among the cell types analysed: {listing(result.cell_types, 50)}"
        )
    return list(dict.fromkeys(call.cell_types or result.cell_types))


def cell_type_case(
    analysis: type[StudyCase], call: Call, result: Any, name: str, **changes: Any
) -> StudyCase:
    """A cell type as a study of its own, with the samples and the terms that `result` kept there."""
    part, options = result.parts[name], {**call.options, "reference": None, **changes}
    formula, samples = str(part.design.formula), part.data.samples
    if hasattr(part, "coverage") and not _has_every_coefficient(part):
        options |= {"contrasts": None, "coef": (), "f_test": ()}
    if options.get("voom_formula") is not None:
        options["voom_formula"] = str(part.data.weighting.design.formula)
    return study_case(analysis, name, call.data[name][samples.index], formula, samples, options)


def _has_every_coefficient(part: Any) -> bool:
    alone = Design.from_formula(part.design.formula, part.data.samples)
    return alone.coefficient_names == part.coverage.whole.coefficient_names and not part.coverage.causes


def _as_coded_in_cube(
    ledger: StudyLedger, case: StudyCase, call: Call, result: Any, name: str
) -> StudyCase | None:
    """cytepool codes a design once for the whole cube, and R codes it for each cell type."""
    part = result.parts[name]
    own, coded = case.design.matrix, part.design.matrix
    is_tested = hasattr(part, "coverage")
    if (
        own.shape == coded.shape
        and np.allclose(own, coded)
        and (not is_tested or _has_every_coefficient(part))
    ):
        return case
    ledger.not_checked["design"] = (
        "R would code its factors by this cell type's levels, where cytepool uses those of the whole cube"
    )
    spans = [matrix @ np.linalg.pinv(matrix) for matrix in (coded, own)]
    ledger.compare("span of the design", "closed form", *spans, scale=1, labels=case.design.sample_names)
    if is_tested:
        whole, names = part.coverage.whole, case.options.coef
        named = as_written(whole, call.options.get("contrasts"))
        _, weights = contrast_matrix(whole, {each: named.get(each, each) for each in names})
        rows, reasons = part.coverage.restrict(weights)
        tested = {name: row for name, row, why in zip(names, rows.tolist(), reasons, strict=True) if not why}
        if not tested:
            return None
        case = case.with_options(contrasts=tested, coef=(), f_test=())
    case = replace(case)
    designs = {
        "design": part.design,
        "voom_design": part.data.weighting.design,
    }  # With the whole cube's table.
    vars(case).update({name: replace(each, samples=part.data.samples) for name, each in designs.items()})
    return case
