"""A case: the inputs of one analysis, as both R and cytepool are to run it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from rparity.engine.stored_tables import table_from_json, table_to_json


class Parts(NamedTuple):
    """A case as it is stored: JSON, and arrays by name."""

    description: dict[str, Any]
    arrays: dict[str, Floats]

    @classmethod
    def of(cls, description: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Parts":
        """The parts as they will be once they have been saved and read."""
        text = json.dumps(description, default=lambda value: value.tolist())
        return cls(json.loads(text), {name: np.asarray(each, dtype="<f8") for name, each in arrays.items()})

    def fingerprint(self) -> str:
        """A hash that is the same on every machine."""
        digest = hashlib.sha256(json.dumps(self.description, sort_keys=True).encode())
        for name, array in self.arrays.items():
            digest.update(f"{name}{array.shape}".encode())
            digest.update(np.where(np.isnan(array), np.nan, array + 0.0).tobytes())  # One NaN, one zero.
        return digest.hexdigest()


@dataclass(frozen=True, eq=False, repr=False)
class Case(ABC):
    """An analysis is a frozen dataclass of this kind, whose fields are its inputs and options.

    A field may hold a DataFrame, a Series, a numeric array, anything that JSON can, or a mapping of these.

    Attributes:
        name: A name for reports and files. It is no part of the fingerprint.
        analysis: What recordings call the analysis. It never changes.
        stages: The steps that are compared, in order.
        needs: The R packages without which nothing of it can be recorded.
    """

    analysis: ClassVar[str]
    stages: ClassVar[tuple[str, ...]]
    needs: ClassVar[tuple[str, ...]] = ()

    name: str

    @abstractmethod
    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        """The R function that answers the case with a nested list, and its arguments for `bridge.call`."""

    @abstractmethod
    def compare(self, ledger: Any) -> None:
        """Run cytepool, and enter in the `Ledger` how each stage compares with R's answers."""

    def to_parts(self) -> Parts:
        """Everything but the name."""
        arrays: dict[str, Any] = {}
        stored = {each.name: _stored(getattr(self, each.name), arrays) for each in fields(self)[1:]}
        return Parts.of({"analysis": self.analysis} | stored, arrays)

    @classmethod
    def from_parts(cls, name: str, parts: Parts) -> Self:
        """The inverse of `to_parts`."""
        stored = {key: value for key, value in parts.description.items() if key != "analysis"}
        return cls(name, **{key: _restored(value, parts.arrays) for key, value in stored.items()})

    def as_recorded(self, recorded: Parts) -> Self:
        """The case with a recording's choice of genes in place of its own, if either would have done."""
        return self

    def changes(self, recorded: Parts) -> list[str]:
        """What differs from the case that was recorded."""
        ours = self.to_parts()
        changed = [
            name for name, value in ours.description.items() if recorded.description.get(name) != value
        ]
        for name in ours.arrays | recorded.arrays:
            pair = ours.arrays.get(name, np.nan), recorded.arrays.get(name, np.nan)
            changed += [] if np.array_equal(*pair, equal_nan=True) else [name]
        return changed

    def __repr__(self) -> str:
        return f"<Case {self.name}: {self.analysis}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # Hypothesis would otherwise print every field.


def _stored(value: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    """`value` as JSON under its kind. Matrices of numbers go into `arrays`."""
    if isinstance(value, pd.Series):
        return {"series": table_to_json(value.to_frame("value"))}
    if isinstance(value, np.ndarray):
        arrays[f"matrix {len(arrays) + 1}"] = value
        return {"array": f"matrix {len(arrays)}"}
    if isinstance(value, pd.DataFrame) and value.size and (value.dtypes == "float64").all():
        labels = [[str(label) for label in axis] for axis in value.axes]
        return {"matrix": [_stored(value.to_numpy(), arrays), *labels]}
    if isinstance(value, pd.DataFrame):
        return {"table": table_to_json(value)}
    if isinstance(value, Mapping):
        return {"mapping": [[key, _stored(item, arrays)] for key, item in value.items()]}
    return {"value": value}


def _restored(stored: Mapping[str, Any], arrays: Mapping[str, Floats]) -> Any:
    ((kind, content),) = stored.items()
    match kind:
        case "series":
            return table_from_json(content)["value"]
        case "array":
            return arrays[content]
        case "matrix":
            return pd.DataFrame(_restored(content[0], arrays), *content[1:])
        case "table":
            return table_from_json(content)
        case "mapping":
            return {key: _restored(item, arrays) for key, item in content}
    return content
