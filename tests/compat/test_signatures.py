"""Each function has R's arguments, order and defaults. formals.json is what formals.R prints."""

import inspect
import json
import subprocess
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from cytepool import compat
from rparity.bridge.installation import find_r

HERE = Path(__file__).parent
PACKAGES = ("edgeR", "limma", "variancePartition")
FUNCTIONS = {
    f"{package}::{name.replace('_', '.')}": each
    for package in PACKAGES
    for name in getattr(compat, package).__all__
    if inspect.isfunction(each := getattr(getattr(compat, package), name)) or name == "DGEList"
} | {"stats::model.matrix": compat.model_matrix, "stats::p.adjust": compat.p_adjust}

OTHER_DEFAULTS = {
    ("limma::topTreat", "coef"): None,  # R's 1 is a position, and None means the same column.
    ("variancePartition::getTreat", "coef"): None,
    ("stats::p.adjust", "method"): "holm",  # The first of p.adjust.methods.
    ("stats::model.matrix", "data"): inspect.Parameter.empty,  # R can look among the user's variables.
}


def recorded():
    return json.loads((HERE / "formals.json").read_text(encoding="utf-8"))


def has_default(ours, theirs):
    if theirs == "required":  # R's functions may test for a missing argument.
        return ours in (inspect.Parameter.empty, None)
    if theirs == "computed":
        return ours is None or isinstance(ours, Enum) or callable(ours)
    if theirs is None or ours is None or ours is inspect.Parameter.empty:
        return ours is theirs
    if isinstance(ours, str):  # The first of several texts is the default of `match.arg`.
        return ours == theirs[0]
    values = np.atleast_1d(ours).tolist()
    return values == pytest.approx(theirs) and isinstance(values[0], bool) == isinstance(theirs[0], bool)


def mismatches(name, function, methods):
    """The first method gives the order. R's dots may hand any further arguments on."""
    parameters = inspect.signature(function).parameters
    named = [each for each in parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    expected = [key.replace(".", "_") for key in methods[0] if key != "..."]
    if [each.name for each in named[: len(expected)]] != expected and list(methods[0]) != ["object", "..."]:
        yield f"its arguments are not {expected}"
    if len(named) > len(expected) and "..." not in methods[0]:
        yield f"R has no {named[-1].name}"
    for place, method in enumerate(methods):
        for key, default in method.items():
            ours = parameters.get(key.replace(".", "_"))
            if key == "..." or (place and key == next(iter(method))):
                continue
            if ours is None:
                yield f"it lacks {key}"
            elif (name, key) in OTHER_DEFAULTS:
                assert ours.default == OTHER_DEFAULTS[name, key]
            elif not (has_default(ours.default, default) or (place and key in methods[0])):
                yield f"{key} is {ours.default!r}, not {default}"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_signature_is_rs(name):
    assert list(mismatches(name, FUNCTIONS[name], recorded()[name])) == []


@pytest.mark.parametrize(
    "function",
    [
        lambda A, ties=False: None,
        lambda A, ties=1: None,
        lambda A: None,
        lambda ties=True, A=None: None,
        lambda A, ties=True, extra=None: None,
    ],
)
def test_a_wrong_signature_is_found(function):
    assert list(mismatches("planted", function, recorded()["limma::normalizeQuantiles"]))


def test_every_recorded_function_exists():
    assert set(recorded()) == set(FUNCTIONS)


@pytest.mark.live(needs=PACKAGES, pinned=True, recording="../tests/compat/formals.json")
def test_the_pinned_r_has_the_recorded_arguments(tmp_path):
    command = [Path(find_r()).with_name("Rscript"), HERE / "formals.R", *FUNCTIONS]
    (fresh := tmp_path / "formals.json").write_bytes(subprocess.check_output(command))
    assert json.loads(fresh.read_text(encoding="utf-8")) == recorded(), f"R's are in {fresh}"
