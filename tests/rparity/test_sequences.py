"""The recorded sequences of calls stand in for R. test_recorded_cases.py replays them."""

import inspect
from dataclasses import replace
from functools import cache

import pytest

from cytepool.compat import edgeR, limma
from rparity.analyses.sequences.cases import PACKAGES
from rparity.catalogue import read_recording
from rparity.engine import compare
from tests.fixtures import FIXTURES, recorded

WITHOUT_EFFECT = {"plot", "trace", "col", "labels", "pch", "cex", "xlab", "ylab", "var_explained"}
NOT_RECORDED = {
    "DGEList": {"annotation_columns"},  # Too new for the older edgeR, and tested below.
    "normalizeBetweenArrays": {"targets", "adaptive_span"},  # The first is refused, and the second too new.
    "decideTests": {"cor_matrix", "df"},  # R does not use them.
    "plotMDS": {"method"},  # It has one value.
    "fry": {"array_weights", "trend_var"},  # Other names for `weights` and `trend`.
}


@cache
def arguments_that_r_ran():
    found = {}
    for recording in map(read_recording, FIXTURES.glob("*/sequence_*.npz")):
        for step in recording.case.steps[: len(recording.outputs["results"])]:
            name = step["name"].removesuffix(".MArrayLM").replace(".", "_")
            found.setdefault(name, set()).update(each.replace(".", "_") for each in step["arguments"])
    return found


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (module, name)
        for module in (edgeR, limma)
        for name in module.__all__
        if name not in ("EList", "MArrayLM", "readDGE")
    ],
)
def test_every_argument_is_in_some_recording(module, name):
    parameters = inspect.signature(getattr(module, name)).parameters.values()
    names = {each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    assert names - arguments_that_r_ran()[name] - WITHOUT_EFFECT == NOT_RECORDED.get(name, set())


def test_columns_of_annotation_are_found_or_named():
    tables = recorded("sequence_of_a_tutorial").case.inputs
    table = tables["annotation"][["symbol", "Length"]].join(tables["counts"])
    assert list(edgeR.DGEList(table).genes) == ["symbol"]
    assert edgeR.DGEList(table, annotation_columns=["symbol", "Length"]).counts.equals(tables["counts"])


@pytest.mark.parametrize("name", ["sequence_of_a_tutorial", "sequence_of_odd_designs", "sequence_of_codings"])
def test_r_ran_a_written_sequence_to_its_end(name):
    assert len(recorded(name).outputs["results"]) == len(recorded(name).case.steps)


def test_a_recording_cannot_name_another_function():
    recording = recorded("sequence_of_a_tutorial")
    case = replace(recording.case, steps=[recording.case.steps[0] | {"name": "system"}])
    assert "system" not in PACKAGES
    for run in (lambda: case.r_call({}), lambda: compare(replace(recording, case=case))):
        with pytest.raises(KeyError):
            run()
