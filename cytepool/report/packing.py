"""The report's table of features, with headings for a reader who does not code.

It is packed as compressed whole numbers, which explorer.js unpacks when the table is first opened.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.plots import canvas
from cytepool.plots.significance import minus_log10_p
from cytepool.results import DifferentialExpression, Result, VariancePartition
from cytepool.results.calls import is_joint, verdicts
from cytepool.study import Dataset

_MISSING = -(2**31)
_DIGITS = 4


@dataclass(frozen=True)
class Column:
    """A column of a table.

    Attributes:
        title: Its heading.
        values: Numbers or labels. For the kind "p", -log10 of the probabilities.
        kind: "number", "p" or "text".
        role: What the charts take it for: "effect", "mean", "p" or "call".
    """

    title: str
    values: Any
    kind: str = "number"
    role: str | None = None


@dataclass(frozen=True)
class PackedTables:
    """A description that can be written as JSON, and the blocks of numbers that it describes."""

    description: dict[str, Any]
    blocks: list[bytes]


def pack(
    features: Mapping[str | None, pd.DataFrame],
    tables: Mapping[str, tuple[Sequence[str | None], Sequence[Column]]],
) -> PackedTables:
    """Tables that share their features. The names of a feature are stored once.

    Args:
        features: For each cell type, or under None, the text that identifies each of its features.
        tables: By title, the cell types whose rows a table stacks, and its columns.
    """
    stacked = pd.concat(features.values(), ignore_index=True)
    codes = [pd.factorize(column)[0] for _, column in stacked.items()]
    rows = pd.DataFrame(np.column_stack(codes)).groupby(list(range(len(codes))), sort=False).ngroup()
    distinct = stacked[~rows.duplicated()]
    description: dict[str, Any] = {
        "missing": _MISSING,
        "names": [{"title": str(title), "labels": _labels(column)} for title, column in distinct.items()],
        "parts": [{"name": name, "size": len(table)} for name, table in features.items()],
        "tables": [],
    }
    blocks = [_compressed([rows.to_numpy()])]
    for title, (parts, columns) in tables.items():
        described, numbers = zip(*map(_encoded, columns), strict=True)
        places = [list(features).index(part) for part in parts]
        description["tables"].append({"title": title, "parts": places, "columns": described})
        blocks.append(_compressed(numbers))
    return PackedTables(description, blocks)


def _labels(values: Any) -> list[str]:
    return ["" if missing else str(value) for value, missing in zip(values, pd.isna(values), strict=True)]


def _encoded(column: Column) -> tuple[dict[str, Any], Any]:
    described = {"title": column.title, "kind": column.kind, "role": column.role}
    if column.kind == "text":
        codes, labels = pd.factorize(column.values, use_na_sentinel=False)
        return described | {"labels": _labels(labels)}, codes
    values = np.asarray(column.values, dtype=np.float64)
    decimals = 3 if column.kind == "p" else _decimals(values)
    whole = np.clip(np.rint(values * 10.0**decimals), _MISSING + 1, -_MISSING - 1)
    return described | {"decimals": decimals}, np.where(np.isnan(values), _MISSING, whole)


def _decimals(values: Floats) -> int:
    """As many as give the larger values four digits, and let the largest fit in 32 bits."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes):
        return 0
    large, largest = np.floor(np.log10(np.quantile(sizes, [0.99, 1])))
    return int(min(max(0, _DIGITS - 1 - large), 8 - largest, 99))


def _compressed(columns: Sequence[Any]) -> bytes:
    """32-bit numbers, with the bytes of one rank together: the high ones are nearly all alike."""
    numbers = np.concatenate(columns).astype("<i4")
    return zlib.compress(numbers.view(np.uint8).reshape(-1, 4).T.tobytes(), level=1)


_MOST_ANNOTATIONS = 5


def packed_tests(result: DifferentialExpression, tables: Mapping[str, pd.DataFrame]) -> PackedTables:
    """From unsorted `top_table`s."""
    data = next(iter(result.parts.values())).data
    described = {
        title: (
            list(table["cell_type"].unique()) if result.cell_types else [None],
            _test_columns(table, data),
        )
        for title, table in tables.items()
    }
    return pack(_names(result), described)


def packed_fractions(result: VariancePartition) -> PackedTables:
    """Each term's percentage."""
    table = result.table().iloc[:, 1 if result.cell_types else 0 :]
    columns = [Column(f"{name} (%)", 100 * shares) for name, shares in table.iloc[:, :-1].items()]
    columns.append(Column("status", table.iloc[:, -1], "text"))
    return pack(_names(result), {"Variance explained": (list(result.parts), columns)})


def _test_columns(table: pd.DataFrame, data: Dataset) -> list[Column]:
    log_p, adjusted = minus_log10_p(table), table["adj.P.Val"].to_numpy()
    with np.errstate(divide="ignore"):
        log_adjusted = -np.log10(adjusted)
    size = (
        Column("F", table["F"])
        if is_joint(table)
        else Column(canvas.change_of(data), table["logFC"], role="effect")
    )
    return [
        size,
        Column(f"mean {canvas.unit_of(data)}", table["AveExpr"], role="mean"),
        Column("p-value", log_p, "p", "p"),
        Column("adjusted p", log_adjusted, "p"),
        Column("significant", verdicts(table), "text", "call"),
        Column("status", table["status"], "text"),
    ]


def _names(result: Result[Any]) -> dict[str | None, pd.DataFrame]:
    """Each feature's name, and the first annotations that are text."""
    names = {}
    for key, part in result.parts.items():
        text = part.data.annotation.select_dtypes(exclude=["number", "bool"]).iloc[:, :_MOST_ANNOTATIONS]
        names[key] = text.rename_axis("feature").reset_index(allow_duplicates=True)
    return names
