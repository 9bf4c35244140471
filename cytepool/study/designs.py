"""From a formula and a dataset to a design."""

from dataclasses import replace

from cytepool.formula import Design, Formula, require_estimable
from cytepool.study.cell_types.coverage import Coverage
from cytepool.study.cell_types.designs import cell_type_design
from cytepool.study.dataset import Dataset


def design_for(data: Dataset, formula: Formula) -> tuple[Dataset, Design, Coverage]:
    """The data with any dropped terms on record, its design, and which contrasts that can test."""
    if data.cell_type is None:
        design = Design.from_formula(formula, data.samples)
        coverage = Coverage.complete(design)
    else:
        design, coverage, terms = cell_type_design(formula, data)
        known = {(tuple(each.names), each.rule) for each in data.dropped if each.kind == "term"}
        new = [each for each in terms if (tuple(each.names), each.rule) not in known]
        data = replace(data, dropped=(*data.dropped, *new))
    require_estimable(design)
    return data, design, coverage
