"""Faults that a check of limma must find."""

from typing import Any

from rparity.engine import Fault
from rparity.engine.faults import forcing, scaling

_TABLE = "cytepool.DifferentialExpression.top_table"


def _halved_sums(true: Any, *arguments: Any) -> Any:
    names, rows = true(*arguments)
    return names, rows / (1 + ((rows != 0).sum(axis=1, keepdims=True) > 1))


def _all_but_the_last_row(true: Any, rows: Any, codes: Any, sums: Any) -> Any:
    return true(rows[:-1], codes, sums)


def _filtered_by_raw_p(true: Any, *arguments: Any, p_value: float | None = None, **options: Any) -> Any:
    table = true(*arguments, **options)
    return table if p_value is None else table[table["P.Value"] <= p_value]


FAULTS = [
    Fault("p_value filters on the raw p-value", "tutorial_voom", "end to end", _TABLE, _filtered_by_raw_p),
    Fault(
        "contrasts are misread",
        "tutorial_group_means",
        "design",
        "cytepool.formula.contrast_matrix",
        _halved_sums,
    ),
    *(
        Fault(
            name,
            "limma_fixed_donors",
            "sandwich",
            f"cytepool.stats.sandwich.{target}",
            wrapper,
            {"like_r": False},
        )
        for name, target, wrapper in (
            ("fixed donors are never the clusters", "robust_tests.fixed_clusterings", lambda *_: []),
            ("fixed donors' scores are summed wrongly", "scores._add_rows", _all_but_the_last_row),
        )
    ),
    Fault("voom has another span", "tutorial_voom", "weights", "cytepool.stats.voom", forcing(span=0.45)),
    Fault(
        "the correlation within blocks is too low",
        "tutorial_paired",
        "fit",
        "cytepool.stats.duplicate_correlation",
        scaling("consensus", 0.99),
    ),
    Fault(
        "exact_contrasts=False is ignored",
        "voom_approximate_contrasts",
        "fit",
        "cytepool.stats.linear_tests",
        forcing(exact=True),
    ),
    Fault(
        "the prior ignores robust",
        "voom_robust_treat",
        "prior",
        "cytepool.stats.squeeze_variances",
        forcing(robust=False),
    ),
    Fault(
        "rare and abundant genes share one prior",
        "voom_low_counts",
        "your result",
        "cytepool.stats.squeeze_variances",
        forcing(strata=None),
        {"like_r": False},
    ),
    Fault(
        "the prior df of low counts in uneven groups have no limit",
        "voom_low_counts",
        "your result",
        "cytepool.study.weighting.most_prior_df",
        lambda *_: float("inf"),
        {"like_r": False},
    ),
    Fault(
        "voom's trend is cut off too high",
        "voom_low_counts",
        "your result",
        "cytepool.stats.weights.precision_weights._floored",
        lambda true, curve, heights: true(curve, heights + 0.6),
        {"like_r": False},
    ),
    Fault(
        "low counts are not noticed",
        "voom_low_counts",
        "your result",
        "cytepool.study.weighting.has_low_counts",
        lambda *_: False,
        {"like_r": False},
    ),
    Fault(
        "treat has another threshold",
        "tutorial_group_means",
        "table",
        "cytepool.stats.treat_tests",
        lambda true, *arguments: true(*arguments[:3], 0.29),
    ),
    Fault(
        "the table's intervals are wrong",
        "tutorial_log_expression",
        "end to end",
        _TABLE,
        scaling("CI.R", 1.001),
    ),
    Fault(
        "moderated=False is ignored", "voom_exact_contrasts", "end to end", _TABLE, forcing(moderated=True)
    ),
    Fault("adjust is ignored", "voom_exact_contrasts", "end to end", _TABLE, forcing(adjust="BH")),
]
