"""The options of a case. They are cytepool's, and a few that say what to tabulate and which genes to fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cytepool.options import DataOptions, DreamletOptions, DreamVoomOptions, PartitionOptions, declared

NOT_OF_THE_MODEL = tuple(declared(DataOptions))
"""Options that are spent once the study is read, or that change no number."""

R_TEST = {"ddf": "adaptive", "moderation": "residual", "trend": False, "robust": False}
OWN_TEST = {"ddf": "kenward-roger-weighted", "moderation": "contrast", "trend": True, "robust": True}
"""A mixed model's test with `like_r` and without. They are stated here so that they check cytepool's."""

R_PREPARATION = {"span": 0.5, "exact_contrasts": False}
"""What else `like_r` changes."""

FOR_TABLES = {"coef": (), "f_test": (), "confint": False, "treat_lfc": None}
"""The tests that get a table (by default the contrasts, or else every coefficient), and a joint test."""

_OF_A_CASE: dict[str, Any] = dict.fromkeys(("library_sizes", "norm_factors", "features", "most_prior_df"))
_OF_A_CASE |= {"min_residual_df": 0, "low_counts": False, "keep_library_sizes": False}
"""Libraries that came with the counts, the features to fit, a limit on the prior df, dreamlet's least
residual df, whether the filter also keeps low counts, and whether library sizes without factors outlast
the filter."""

_THRESHOLDS = ("min_count", "min_prop")
"""R gets its own unless the user sets them. If the user sets neither, cytepool keeps low counts too."""

_DECLARED = declared(DreamletOptions) | declared(DreamVoomOptions) | declared(PartitionOptions)
_DEFAULTS = {name: each.default_for(True) for name, each in _DECLARED.items() if name not in NOT_OF_THE_MODEL}
_DEFAULTS |= R_TEST | FOR_TABLES | _OF_A_CASE | {"contrasts": {}, "span": None, "exact_contrasts": True}
"""What a case means by an option that it leaves out. Recordings rely on it."""

_NOT_IN_R = [
    name
    for name, each in _DECLARED.items()
    if each.default != each.default_for(True) and name not in (*R_TEST, *R_PREPARATION, *_THRESHOLDS)
]
"""cytepool's other departures from R. R never hears of them, and the user's result is checked with them."""

_R_SPELLING = {"satterthwaite": "Satterthwaite", "kenward-roger": "Kenward-Roger"}


class Options:
    """Every option as an attribute.

    >>> Options(normalization="rle", trend=False).changed()
    {'normalization': 'RLE'}
    """

    def __init__(self, **options: Any) -> None:
        vars(self).update(_DEFAULTS | {name: _spelt(name, value) for name, value in options.items()})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no option {name!r}")

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}

    def for_r(self) -> dict[str, Any]:
        """All of them, so that no default of R's decides anything."""
        plain = {name: value for name, value in vars(self).items() if name != "contrasts"}
        return plain | {"ddf": _R_SPELLING.get(self.ddf, self.ddf)}


def _spelt(name: str, value: Any) -> Any:
    if name not in _DEFAULTS:
        raise TypeError(f"there is no option {name!r}")
    if value is None and name == "low_count_moderation":  # The counts decide.
        return None
    if value is None or name == "contrasts":
        return value or _DEFAULTS[name]
    if name in ("coef", "f_test", "features", "library_sizes", "norm_factors"):
        numeric = name in ("library_sizes", "norm_factors")
        return tuple(np.atleast_1d(np.asarray(value, dtype=float if numeric else object)).tolist())
    if name == "voom_formula":
        return str(value)
    return _DECLARED[name].checked(value) if name in _DECLARED else value


def r_methods(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a user's call, with R's test in place of one that R does not have."""
    options = (R_PREPARATION if given.get("like_r") else {}) | dict(given)
    unknown_to_r = [name for name in ("ddf", "moderation") if _spelt(name, given.get(name)) == OWN_TEST[name]]
    left_out = (*NOT_OF_THE_MODEL, *unknown_to_r, *_NOT_IN_R)
    return {name: value for name, value in options.items() if name not in left_out}


def own_methods(given: Mapping[str, Any], mixed: bool) -> dict[str, Any]:
    """The options of a user's call that `r_methods` may have replaced."""
    like_r = bool(given.get("like_r"))
    defaults = {name: _DECLARED[name].default_for(like_r) for name in _NOT_IN_R}
    defaults |= OWN_TEST if mixed and not like_r else R_TEST
    options = {name: value if given.get(name) is None else given[name] for name, value in defaults.items()}
    thresholds = (given.get(name, _DECLARED[name].default_for(like_r)) for name in _THRESHOLDS)
    return options | {"low_counts": all(each is None for each in thresholds)}
