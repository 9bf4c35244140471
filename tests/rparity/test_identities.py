"""Identities of whole analyses of generated studies, which need no reference."""

from dataclasses import replace
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import cytepool
from rparity.catalogue import SERIES
from rparity.dense import DenseModel, z_matrix
from tests.rparity.generated import cases

TABLE_OPTIONS = ("coef", "f_test", "confint", "treat_lfc")

few = settings(max_examples=15, phases=[Phase.generate])


def has_one_minimum(case):
    """Rounding ends the search if the effects fill every dimension, or a variance is undetermined."""
    design = case.design
    effects = np.hstack([design.matrix, *map(z_matrix, design.random_terms)])
    for seen in case.data.loc[:, case.complete].notna().drop_duplicates().to_numpy():
        model = DenseModel(design, np.where(seen, 1, np.nan), np.ones(len(seen)))
        if np.linalg.matrix_rank(effects[seen]) == seen.sum() or model.spare_parameters():
            return False
    return True


mixed = cases("dream", 30).filter(has_one_minimum)
linear = cases("limma", 30)
whole_studies = st.one_of(mixed, linear)


def table(case, **extra):
    options = {name: value for name, value in case.options.changed().items() if name not in TABLE_OPTIONS}
    weights = case.weights
    if weights is not None:
        weights = pd.DataFrame(np.broadcast_to(weights, case.data.shape), case.data.index, case.data.columns)
    analyse = getattr(cytepool, case.analysis)
    try:
        result = analyse(
            case.data,
            case.formula,
            samples=case.samples,
            weights=weights,
            check_scale=False,
            **options | extra,
        )
    except cytepool.InputError:
        assume(extra)  # A study may be refused, but not a variant of one that was accepted.
        raise
    return result.top_table(case.tabulated[0], sort_by="none")


def variant(case, **changes):
    return table(replace(case, **changes), n_threads=1)


def assert_same(first, second, columns=("logFC", "SE", "t", "df")):
    second = second.loc[first.index]
    if "df_method" in first:
        assume((first["df_method"] == second["df_method"]).all())
    for column in columns:
        np.testing.assert_allclose(second[column], first[column], rtol=1e-4, atol=1e-6, err_msg=column)


def reordered(case, rows, columns):
    weights = (
        None if case.weights is None else np.broadcast_to(case.weights, case.data.shape)[rows][:, columns]
    )
    return variant(
        case, data=case.data.iloc[rows, columns], samples=case.samples.iloc[columns], weights=weights
    )


@few
@given(whole_studies, st.randoms(use_true_random=True))
def test_order_of_samples_and_genes(case, rng):
    assume(not case.options.quality_weights)  # limma updates them gene by gene, in the order given.
    assume(not case.options.quantile_normalize)
    rows, columns = (rng.sample(range(size), size) for size in case.data.shape)
    if case.from_counts:  # TMM takes the first of two equally good reference samples.
        case = case.with_options(normalization="none")
    assert_same(table(case), reordered(case, rows, columns))


@few
@given(whole_studies)
def test_thread_count(case):
    pd.testing.assert_frame_equal(table(case), table(case, n_threads=3), check_exact=True)


@few
@given(mixed, st.sampled_from([1e-3, 7.0, 1e4]))
def test_scale_of_weights(case, factor):
    weights = np.ones(len(case.samples)) if case.weights is None else case.weights
    assert_same(table(case), variant(case, weights=weights * factor))


@few
@given(whole_studies.filter(lambda case: not case.from_counts), st.sampled_from([1e-3, 7.0, 1e4]))
def test_scale_of_responses(case, factor):
    assume(case.options.block is None and not case.options.quality_weights)  # R's stopping rules have units.
    first, second = table(case), variant(case, data=case.data * factor)
    assert_same(first, second.assign(logFC=second["logFC"] / factor, SE=second["SE"] / factor))


@few
@given(whole_studies)
def test_reference_level_of_another_term(case):
    formula = "~ rin + group" + "".join(f" + {term.name}" for term in case.design.random_terms)
    case = replace(case, formula=formula).with_options(coef="rin", contrasts={})
    first = table(case)
    other = next(variable.levels[1] for variable in case.design.variables if variable.name == "group")
    assert_same(first, table(case, reference={"group": other}))


@pytest.mark.parametrize("kind", ["limma", "dream", "partition"])
def test_generated_studies_cover_what_they_promise(kind):
    drawn = [SERIES[kind].draw(Random(seed), 20) for seed in range(60)]
    sizes = [len(case.samples) for case in drawn]
    assert 4 <= min(sizes) <= 6
    assert 40 <= max(sizes) <= 60
    assert {np.ndim(case.weights) for case in drawn} == {0, 1, 2}
    assert any(case.data.isna().any(axis=None) for case in drawn)
    assert {case.from_counts for case in drawn} == {False, True}
    for shape in ("site/donor", "time|donor", "time||donor", "(1|batch)"):
        assert any(shape in case.formula for case in drawn) == (kind != "limma")
