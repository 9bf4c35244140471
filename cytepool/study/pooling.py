"""Whether tables may be pooled: they must be whole, of one comparison, and from different samples.

A table from `top_table` records its origin in `attrs`. One from a file does not, so its numbers are searched
for the same faults.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import InputError, listing, quoted
from cytepool.formula import Design
from cytepool.study.cohorts import Cohorts
from cytepool.study.comparisons import LevelWeights, level_weights
from cytepool.study.dataset import Dataset
from cytepool.study.shared_samples import count_shared, sample_record

P_VALUE_COLUMNS = (("P.Value", "adj.P.Val.within"), ("P.Value", "adj.P.Val"), ("pvalue", "padj"))
"""A p-value and its adjustment, as a cube's table, limma and DESeq2 name them."""

_FEWEST_ROWS = 20
"""The numbers of fewer rows than this are not taken for evidence."""

_CLEAR_Z, _OPPOSED = 4.0, 0.9
"""Two tables are mirror images if this share of the rows that pass this z in both go opposite ways."""

_TOO_CLOSE, _TOO_ALIKE = 0.3, 0.8
"""Independent estimates differ by 0.67 standard errors or more in the median. Two tables share their samples
if theirs differ by less than this, and their z-scores have more than this correlation."""

_SIGNIFICANT, _CHANCE = 0.05, 1e-6
"""How unlikely it must be that rows chosen without a look at their results are all so significant."""

_EDGE_ROWS, _EDGE_WIDTH = 25, 0.3
"""Noise blurs where results end. They were cut if this many lie within so many standard errors of it."""

_TOP_WIDTH = 0.2
"""The largest t-statistics were cut off if as many lie within this, times their median if that is below 1."""

_WEAK_ROWS = 100
"""Two tables were cut to the rows on which they agree, if this many have a small z and none disagrees."""

_FEWEST_RANKS, _RANK_ROUNDING = 5, 0.05
"""Ranks are consecutive if at least this many can be worked out, and all are right to within this."""

_OVERRIDE = "If they may be pooled nonetheless, pass check_tests=False (--no-check-tests)"


def origin(design: Design, contrasts: Mapping[str, Floats], studies: Sequence[Dataset]) -> str:
    """What a table's tests compare, and in which samples. It is text, which pandas copies at no cost."""
    compared = {name: level_weights(design, weights) for name, weights in contrasts.items()}
    return json.dumps({"compared": compared, **sample_record(studies)})


def require_poolable(tables: Mapping[Any, pd.DataFrame], cohorts: Cohorts) -> None:
    """Refuse tables that would give a wrong meta-analysis."""
    origins = {
        name: json.loads(table.attrs["origin"]) for name, table in tables.items() if "origin" in table.attrs
    }
    _require_one_comparison(tables, origins)
    _require_whole_tables(tables, cohorts)
    for (first, a), (second, b) in combinations(origins.items(), 2):
        if shared := count_shared(a, b):
            raise InputError(
                f"{quoted(first)} and {quoted(second)} have the very same values in {shared:,} of their "
                f"samples. A sample must be counted once: analyse them as one study. {_OVERRIDE}"
            )
    _require_separate_and_alike(cohorts)


def _require_one_comparison(tables: Mapping[Any, pd.DataFrame], origins: Mapping[Any, Any]) -> None:
    """Go by the levels that the tests compare where those are known, and else by their names."""
    tests, compared = {}, {}
    for name, table in tables.items():
        if coef := table["coef"].iloc[0] if "coef" in table else table.attrs.get("test", {}).get("coef"):
            tests["".join(str(coef).split())] = f"{quoted(name)} tests {quoted(coef)}"
            if name in origins and coef in origins[name]["compared"]:
                compared[name] = origins[name]["compared"][coef]
    in_words = {
        _spelt(each, sorted({name for cell, _ in each for name in cell})) for each in compared.values()
    }
    if len(tests) > 1 and (len(compared) < len(tables) or len(in_words) > 1):
        raise InputError(f"The tables' tests differ: {', and '.join(tests.values())}. {_OVERRIDE}")
    for (first, a), (second, b) in combinations(compared.items(), 2):
        shared = sorted({name for cell, _ in a for name in cell} & {name for cell, _ in b for name in cell})
        if shared and (ours := _spelt(a, shared)) != (theirs := _spelt(b, shared)):
            raise InputError(
                f"The tables' comparisons differ: {quoted(first)} tests {ours}, and {quoted(second)} tests "
                f"{theirs}. Give the studies the same reference=, or the same contrast. {_OVERRIDE}"
            )


def _spelt(weights: LevelWeights, variables: list[str]) -> str:
    """A comparison in these variables alone, such as "group severe - group mild"."""
    sums: dict[str, float] = {}
    for cell, weight in weights:
        name = " at ".join(f"{variable} {cell[variable]}" for variable in variables if variable in cell)
        sums[name] = sums.get(name, 0) + weight
    kept = sorted((-round(weight, 6), name) for name, weight in sums.items() if round(weight, 6))
    terms = (
        f"{'+' if minus < 0 else '-'} {'' if abs(minus) == 1 else f'{abs(minus):g} '}{name}"
        for minus, name in kept
    )
    return repr(" ".join(terms).removeprefix("+ ")) if kept else "an interaction"


def _require_whole_tables(tables: Mapping[Any, pd.DataFrame], cohorts: Cohorts) -> None:
    t = cohorts.estimates / cohorts.standard_errors
    df = np.clip(cohorts.df, 1, 1e9)
    z = np.sign(t) * np.sqrt((df - 0.5) * np.log1p(t**2 / df))  # Nearly the z with the same p-value.
    numbers = np.array([z, cohorts.estimates, cohorts.standard_errors])
    for study, own in enumerate(cohorts.estimates):  # A table may be cut by setting its other rows to zero.
        steps = np.diff(np.unique(np.abs(own[~np.isnan(own)])))
        if len(steps) and steps[0] > 1.5 * steps.min():  # Rounding makes zeros too, but leaves no wider gap.
            numbers[:, study, own == 0] = np.nan
    has_types = "cell_type" in cohorts.rows
    by_type = (
        [numbers[:, :, rows] for rows in cohorts.rows.groupby("cell_type").indices.values()]
        if has_types
        else [numbers]
    )
    for study, (name, table) in enumerate(tables.items()):
        is_cut = _is_cut_by_record(table) or _is_cut_by_p_values(table) or _lacks_the_top(t[study])
        if is_cut or any(_is_cut(*each[:, [study]]) for each in by_type):
            raise _cut_down(f"{quoted(name)} seems to be")
    if any(_is_cut(*each) for each in by_type):  # To the rows that some study found.
        raise _cut_down(f"{listing(tables)} seem to be")


def _cut_down(which: str) -> InputError:
    return InputError(
        f"{which} cut down by p-value, fold change or direction. Genes that were chosen by their results "
        f"bias a meta-analysis, so pass whole tables, and filter the pooled table instead. {_OVERRIDE}"
    )


def _is_cut_by_record(table: pd.DataFrame) -> bool:
    """Whether `top_table` left rows out, or many are left of more, and all go one way or are significant."""
    record, t = table.attrs.get("test", {}), (table["logFC"] / table["SE"]).dropna()
    is_part = len(t) >= _FEWEST_ROWS and len(table) < record.get("rows", 0)
    return bool(record.get("filtered") or (is_part and (np.sign(t).nunique() == 1 or t.abs().min() > 2)))


def _is_cut_by_p_values(table: pd.DataFrame) -> bool:
    """Whether the rows are a run of ranks from a larger table, or are all among its most significant.

    Benjamini and Hochberg's p / adjusted p is at least the share of all tests that were as significant.
    """
    numeric = set(table.select_dtypes("float"))
    if not (columns := next((pair for pair in P_VALUE_COLUMNS if numeric.issuperset(pair)), None)):
        return False
    for _, own in table.groupby("cell_type", observed=True) if "cell_type" in table else [(None, table)]:
        p, adjusted = own[list(columns)].dropna().sort_values(columns[0]).to_numpy(np.float64).T
        if not adjusted.any():
            continue
        share = p[-1] / adjusted[-1] if 0 < p[-1] < adjusted[-1] < 1 else 1.0
        if (p[-1] < _SIGNIFICANT and share ** len(p) < _CHANCE) or _are_consecutive(p, adjusted, share):
            return True
    return False


def _are_consecutive(p: Floats, adjusted: Floats, last_share: float) -> bool:
    """Whether sorted rows lack others above or below them and none between, as no choice by name would.

    Where the adjusted p-value is about to rise, p / adjusted p is the row's rank over the number of tests.
    """
    rows = np.flatnonzero((np.diff(adjusted) > 0) & (adjusted[:-1] > 0))
    if len(rows) < _FEWEST_RANKS or not (np.diff(shares := p[rows] / adjusted[rows]) > 0).all():
        return False
    run = rows[-1] - rows[0]
    n_tests = run / (shares[-1] - shares[0])
    above = shares * n_tests - rows - 1
    kept = last_share - above[0] / n_tests
    return bool(np.ptp(above) < _RANK_ROUNDING and 0 < kept < 1 and kept**run < _CHANCE)


def _lacks_the_top(t: Floats) -> bool:
    """Whether the largest statistics crowd against an edge, where a whole table has a thin tail."""
    sizes = np.unique(np.abs(t[~np.isnan(t)]))
    return len(sizes) > 4 * _EDGE_ROWS and sizes[-1] - sizes[-_EDGE_ROWS] < _TOP_WIDTH * min(
        1, np.median(sizes)
    )


def _is_cut(z: Floats, estimates: Floats, errors: Floats) -> bool:
    """Whether (n_studies, n_rows) results end sharply: short of zero, or at zero on one side."""
    tested = ~np.isnan(z).all(axis=0)
    if tested.sum() < _EDGE_ROWS:
        return False
    z, n_studies = z[:, tested], len(z)
    has_one_sign = n_studies == 1 and not z.min() < 0 < z.max()
    for values, noise in ((z, 1), (estimates[:, tested], np.nanquantile(errors[:, tested], 0.1))):
        sizes = np.fmax.reduce(np.abs(values), axis=0)
        width = _EDGE_WIDTH * noise / np.sqrt(n_studies)
        width = width if has_one_sign else min(width, sizes.min() / (2 * n_studies))
        if np.unique(np.nansum(z[:, sizes < sizes.min() + width], axis=0)).size >= _EDGE_ROWS:
            return True
    return False


def _require_separate_and_alike(cohorts: Cohorts) -> None:
    z = cohorts.estimates / cohorts.standard_errors
    signs = np.where(np.abs(z) > _CLEAR_Z, np.sign(z), 0).astype(np.float32)
    clear, agreement = np.abs(signs) @ np.abs(signs).T, signs @ signs.T
    some = slice(None, None, 1 + z.shape[1] // 2000)
    for a, b in combinations(range(len(z)), 2):
        pair = f"{quoted(cohorts.names[a])} and {quoted(cohorts.names[b])}"
        if _are_too_close(cohorts.estimates[[a, b], some], cohorts.standard_errors[[a, b], some]):
            raise InputError(
                f"{pair} agree far better than independent studies can, so they seem to come from the same "
                f"samples. A study must be counted once. {_OVERRIDE}"
            )
        weak = z[a] * z[b] * (np.abs(z[[a, b]]) < 1).any(axis=0)  # Noise gives many of these opposite signs.
        if (weak > 0).sum() >= _WEAK_ROWS and not (weak < 0).any():
            raise _cut_down(f"{pair} seem to be")
        opposed = (clear[a, b] - agreement[a, b]) / 2
        if clear[a, b] >= _FEWEST_ROWS and opposed >= _OPPOSED * clear[a, b]:
            raise InputError(
                f"{pair} go opposite ways in {opposed:,.0f} of the {clear[a, b]:,.0f} rows that change "
                f"clearly in both. Is a reference level or a contrast reversed? {_OVERRIDE}"
            )


def _are_too_close(estimates: Floats, errors: Floats) -> bool:
    """Whether two studies' (2, n_rows) estimates share their noise, even if one is rounded or reversed."""
    both = ~np.isnan(estimates + errors).any(axis=0)
    estimates, errors = estimates[:, both], errors[:, both]
    if both.sum() < _FEWEST_ROWS or not np.ptp(z := estimates / errors, axis=1).all():
        return False
    correlation = np.ravel(np.corrcoef(z))[1]
    gaps = (estimates[0] - np.sign(correlation) * estimates[1]) / np.hypot(*errors)
    return bool(abs(correlation) > _TOO_ALIKE and np.median(np.abs(gaps)) < _TOO_CLOSE)
