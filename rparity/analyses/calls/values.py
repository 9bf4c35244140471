"""R's recorded objects as the objects that `cytepool.compat` takes."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from cytepool import compat
from rparity.bridge.scripts import RValue

_LISTS_OF_FIELDS = ("MArrayLM2", "MArrayLM", "DGEList", "EList")
_OF_ONE_SPEC = {"emmeans": "emmeans", "lsmeans": "emmeans", "pairwise differences": "contrasts"}
"""With `list(pairwise ~ x)`, emmeans gives the parts of `pairwise ~ x` under longer names."""


@dataclass(frozen=True, eq=False)
class Opaque:
    """An object of R's that has no equal in Python, such as a function."""

    r_class: str


class Described(dict[str, Any]):
    """The items of a list of R's that has a class, or of the recorder's description of an object."""

    r_class = ""
    source: Any = None
    """For a list of models, the replay of the call that made it."""
    place: "tuple[Described, str] | None" = None
    """For a model that was taken out of such a list, the list and the gene."""


_converted: "WeakKeyDictionary[RValue, Any]" = WeakKeyDictionary()
_factors: "WeakKeyDictionary[RValue, Any]" = WeakKeyDictionary()
_indexes: "WeakKeyDictionary[RValue, pd.Index]" = WeakKeyDictionary()


def python_name(r_name: str) -> str:
    """The name of a function, an argument or a field in `cytepool.compat`."""
    return r_name.replace(".", "_")


def to_python(value: RValue | None) -> Any:
    """The same Python object for the same value, so nothing may change it.

    A matrix or data frame becomes a DataFrame, a vector with names a Series, a factor a Categorical, a
    single value a scalar, and any other vector an array. A list becomes a dict if it has names.
    """
    if value is None:
        return None
    if value not in _converted:
        _converted[value] = _convert(value)
    return _converted[value]


def _convert(value: RValue) -> Any:
    classes = value.attribute("class")
    if value.type == "other" or "error" in classes:
        return Opaque((classes or value.content)[0])
    if value.type == "list":
        return _table(value) if "data.frame" in classes else _list(value, classes)
    values, shape = _vector(value), value.attribute("dim")
    labels = value.attribute("dimnames") or [value.attributes.get("names"), None]
    if len(shape) == 2:
        return pd.DataFrame(np.reshape(values, shape, order="F"), *map(_index, labels), copy=False)
    if len(shape) > 2:
        return np.reshape(values, shape, order="F")
    if labels[0] is not None:
        return pd.Series(values, _index(labels[0]), copy=False)
    return np.asarray(values).item() if len(values) == 1 else values


def _vector(value: RValue) -> Any:
    if "factor" not in value.attribute("class"):
        is_gappy = value.type == "logical" and value.content.dtype != bool and "dim" not in value.attributes
        return pd.array(value.content, dtype="boolean") if is_gappy else value.content
    if value not in _factors:
        levels = ["NA" if level is None else level for level in value.attribute("levels")]
        codes, is_ordered = (
            np.nan_to_num(value.content).astype(int) - 1,
            "ordered" in value.attribute("class"),
        )
        _factors[value] = pd.Categorical.from_codes(codes, levels, ordered=is_ordered)
    return _factors[value]


def _index(labels: RValue | None) -> pd.Index | None:
    if labels is not None and labels not in _indexes:
        texts = labels.content
        if isinstance(labels.stored, list) or labels.type != "character":  # Stored text has no NA.
            texts = ["NA" if label is None else str(label) for label in texts.tolist()]
        _indexes[labels] = pd.Index(texts, dtype=object)
    return None if labels is None else _indexes[labels]


def _table(value: RValue) -> pd.DataFrame:
    """A column that is a matrix of one column, as from scale(), is a vector. Lists are left out."""
    names, columns = [], []
    for name, column in value.items():
        if (
            column is not None
            and column.type not in ("list", "other")
            and column.attribute("dim")[1:] in ([], [1])
        ):
            names.append(name)
            columns.append(_vector(column))
    rows = _index(value.attributes.get("row.names"))
    table = pd.DataFrame(dict(enumerate(columns)), rows, copy=False)
    table.columns = pd.Index(names, dtype=object)
    return table


def _list(value: RValue, classes: list[str]) -> Any:
    items = [(name, to_python(item)) for name, item in value.items()]
    if kind := next((name for name in _LISTS_OF_FIELDS if name in classes and hasattr(compat, name)), None):
        fields = {python_name(name): as_fields(item) for name, item in items}
        if (covariances := dict(items).get("cov.coefficients.list")) is not None:
            listed = covariances.values() if isinstance(covariances, dict) else covariances
            fields["cov_coefficients_list"] = np.array([np.atleast_2d(each) for each in listed])
        if "hatvalues" in fields:
            _finish_subset(fields)
        return getattr(compat, kind).from_fields(**fields)
    if {getattr(item, "r_class", "") for _, item in items} == {"summary_emm"}:
        classes = ["summary_eml"]  # emmeans 1 gives a plain list.
    if {"emm_list", "summary_eml"} & set(classes) and len(items) == 2:
        items = [(_OF_ONE_SPEC.get(name.partition(" of ")[0], name), item) for name, item in items]
    if classes:
        described = Described(items)
        described.r_class = classes[0]
        return described
    return dict(items) if items and all(name for name, _ in items) else [item for _, item in items]


def _finish_subset(fields: dict[str, Any]) -> None:
    """A subset of a fit from dream keeps some fields for every gene. R's functions look those up by name."""
    genes = fields["coefficients"].index
    for name in ("residuals", "hatvalues", "logLik", "BIC", "s2_prior", "df_prior"):
        value: Any = fields.get(name)
        if np.ndim(value) and len(value) != len(genes):
            fields[name] = value.loc[genes] if isinstance(value, pd.DataFrame | pd.Series) else None
        if name.endswith("_prior") and isinstance(fields.get(name), pd.Series):
            fields[name] = fields[name].to_numpy()  # Only a subset gives them names.


def as_fields(value: Any) -> Any:
    """A list that a function of R's returned, as `cytepool.compat` returns it."""
    if not isinstance(value, dict):
        return value
    return compat.Fields(**{python_name(name): item for name, item in value.items()})


def fields_of(value: Any) -> dict[str, Any] | None:
    """The named parts of an object of `cytepool.compat` or of a dict. Anything else has none."""
    if isinstance(value, compat.Fields):
        return value.fields()
    return value if isinstance(value, dict) else None


def is_labelled(labels: pd.Index) -> bool:
    """Whether an axis has names."""
    return not isinstance(labels, pd.RangeIndex)


def r_labels(labels: pd.Index) -> pd.Index:
    """The names on an axis. R's names are text, so numbers are positions, which R counts from 1."""
    if labels.dtype == object:
        return labels
    return (labels + 1 if labels.dtype.kind == "i" else labels).map(str)
