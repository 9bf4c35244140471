"""What the user's limma and edgeR do otherwise than the pinned ones, spelled out as arguments in Python."""

from typing import Any

import numpy as np
import pandas as pd

from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.values import python_name


def other_defaults(call: RCall, parameters: Any, named: dict[str, Any]) -> dict[str, Any]:
    """The arguments that give `cytepool.compat` this R's defaults, beside those that are `named`."""
    other: dict[str, Any] = {}
    for r_name, value in call.defaults.items():
        parameter = parameters.get(name := python_name(r_name))
        if parameter is None or name in named:
            continue
        if isinstance(value, bool | float) and isinstance(parameter.default, bool | int | float):
            other |= {name: value} if value != parameter.default else {}
    known = {*call.defaults, *dict(call.arguments)}
    if "legacy" in parameters and "robust" in known and "legacy" not in known and _has_unequal_df(named):
        other["legacy"] = True  # Before limma 3.62 there was no other estimator.
    is_loess = call.name == "normalizeCyclicLoess" or named.get("method") == "cyclicloess"
    if is_loess and _is_limma_since(call, 68) and named.get("adaptive_span", True):
        n_genes = next(iter(named.values())).shape[0]  # The span is now the one that voom would choose.
        other |= {"span": min(0.3 + 0.7 * (50 / n_genes) ** (1 / 3), 1), "adaptive_span": False}
    return other


def _is_limma_since(call: RCall, minor: int) -> bool:
    return call.package == "limma" and call.version >= (3, minor)


def _has_unequal_df(named: dict[str, Any]) -> bool:
    df = named["df"] if "df" in named else getattr(named.get("fit"), "df_residual", 0)
    return np.ptp(np.asarray(df)) > 0


def centres_covariates(call: RCall) -> bool:
    """Whether R takes the mean out of each covariate before it removes their effects."""
    return call.name == "removeBatchEffect" and _is_limma_since(call, 66)


def named_contrasts(call: RCall, named: dict[str, Any]) -> dict[str, str]:
    """Takes a vector of contrasts out of `named`, if this R calls the columns by its names."""
    if (
        call.name == "makeContrasts"
        and _is_limma_since(call, 66)
        and isinstance(named.get("contrasts"), pd.Series)
    ):
        return dict(named.pop("contrasts"))
    return {}


def newer_feature(call: RCall, named: dict[str, Any]) -> str:
    """What this R did that the pinned one cannot, and that no argument gives in Python."""
    if not (call.name.startswith("voom") and "offset" in call.defaults):
        return ""
    if getattr(named.get("counts"), "offset", None) is not None:
        return "your version of it uses the offsets of a DGEList, and Python's does not"
    if named.get("normalize_method") == "cyclicloess":
        return "your version of it has another span for cyclic loess than Python's"
    return ""
