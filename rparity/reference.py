"""Run a case on live R."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from cytepool.formula import require_estimable
from rparity import bridge
from rparity.cases import Case
from rparity.recordings import Recording

ADJUSTMENTS = ("BH", "BY", "holm", "bonferroni")
"""The methods of `p.adjust` that every table is adjusted by."""

DECISION_LFC = 0.25
"""The fold-change threshold of the recorded `decideTests`."""

_R_SPELLING = {
    "satterthwaite": "Satterthwaite",
    "kenward-roger": "Kenward-Roger",
    "tmm": "TMM",
    "tmmwsp": "TMMwsp",
    "rle": "RLE",
}


def run_reference(case: Case, *, variance_partition: bool | None = None) -> Recording:
    """R's answers to `case`, stage by stage.

    Args:
        case: What to run.
        variance_partition: Whether to use variancePartition; by default, if it is installed. Without it,
            mixed models are still fitted and tested by lme4, lmerTest and pbkrtest, with limma's weights.

    Raises:
        BridgeError: If R or a package is missing, or R stops with an error.
    """
    versions = bridge.installed()
    if variance_partition is None:
        variance_partition = versions["variancePartition"] is not None
    if case.data is not None:
        require_estimable(case.design)
    mixed = case.data is not None and (case.mixed or case.voom_model.has_random_terms)
    variance_partition = _only_in_variance_partition(case) or (variance_partition and mixed)
    answer = bridge.call(
        "run_case",
        analysis=case.analysis,
        values=None if case.data is None else bridge.Matrix(case.data),
        weights=_observation_weights(case),
        samples=case.samples[case.columns],
        formula=case.model,
        contrasts=None if case.data is None else bridge.Matrix(case.contrasts.T),
        options=_r_options(case),
        variance_partition=variance_partition,
    )
    outputs = dict(_flatten(answer.value["outputs"]))
    if case.data is not None:
        outputs["design/contrasts"] = case.contrasts.to_numpy()
    if not variance_partition:
        versions["variancePartition"] = None
    call = "\n".join([f"# study$formula is {case.model}", *answer.value["calls"]])
    return Recording(case, outputs, call, versions, tuple(dict.fromkeys(answer.warnings)))


def _only_in_variance_partition(case: Case) -> bool:
    """Whether no other package has anything to say of the case."""
    fixed_partition = case.analysis.startswith("variance") and not case.mixed
    return fixed_partition or case.analysis == "canonical_correlations" or case.options.span == "auto"


def _observation_weights(case: Case) -> bridge.Matrix | None:
    if case.weights is None or case.data is None:
        return None
    weights = np.broadcast_to(case.weights, case.data.shape)
    return bridge.Matrix(pd.DataFrame(weights, index=case.data.index, columns=case.data.columns))


def _r_options(case: Case) -> dict[str, Any]:
    options = asdict(case.options)
    del options["contrasts"]
    for name in ("ddf", "normalization"):
        spelling = options[name].lower()
        options[name] = _R_SPELLING.get(spelling, spelling)
    options["coef"] = None if case.data is None else case.tabulated
    options["voom_formula"] = case.voom_model
    return options | {"adjustments": ADJUSTMENTS, "decision_lfc": DECISION_LFC}


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray):
            yield prefix + name, value
