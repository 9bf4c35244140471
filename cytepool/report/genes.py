"""The genes of a page: their names, their rows in each cell type, and their values in each sample."""

import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Floats, Integers
from cytepool.report.packing import Json, Packer, texts
from cytepool.results import Result
from cytepool.study import Dataset
from cytepool.study.dataset import symbol_column

_MOST_ANNOTATIONS = 5
_IDENTIFIERS = re.compile(r"entrez|id$", re.IGNORECASE)
_STEPS = 254
_ALWAYS_HELD = 20


class Rows(NamedTuple):
    """A row for each gene that each cell type of a result analysed, within it in the genes' order.

    Attributes:
        genes: Each row's gene.
        order: Each row's place among the features of all cell types, one cell type after another.
        starts: Where each cell type's rows start, and then their number.
        description: What the page is told of them.
    """

    genes: Integers
    order: Integers
    starts: Integers
    description: Json


class _Group(NamedTuple):
    """Features of one cell type: those that were analysed, or else those that one `rule` left out."""

    names: Any
    symbols: Any
    rule: str | None


class Genes:
    """Every gene that some results analysed or left out, each once."""

    def __init__(self, results: Sequence[Result[Any]], noun: str) -> None:
        self._results, self._noun = results, noun
        self._datasets = [part.data for result in results for part in result.parts.values()]
        self._groups = [list(_groups(data)) for data in self._datasets]
        keys = [_keys(groups) for groups in self._groups]
        codes, distinct = pd.factorize(np.concatenate(keys), use_na_sentinel=False)
        self.size = len(distinct)
        self._codes = np.split(codes, np.cumsum(list(map(len, keys)))[:-1])

    def description(self) -> Json:
        """The columns that name them, with any symbols first, and what to say of a name that is in none."""
        annotation = self._datasets[0].annotation
        symbol = symbol_column(annotation)
        is_name = [
            not pd.api.types.is_numeric_dtype(kind) or bool(_IDENTIFIERS.search(str(name)))
            for name, kind in annotation.dtypes.items()
        ]
        others = [place for place in np.flatnonzero(is_name) if place != symbol][:_MOST_ANNOTATIONS]
        names, symbols, *rest = np.full((2 + len(others), self.size), None, dtype=object)
        is_annotated = np.zeros(self.size, dtype=bool)
        for place, (data, groups, codes) in enumerate(
            zip(self._datasets, self._groups, self._codes, strict=True)
        ):
            for group, own in _split(groups, codes):
                names[own] = group.names
                if group.symbols is not None:
                    symbols[own] = group.symbols
            if (
                place < len(self._results[0].parts)
                and (new := ~is_annotated[codes[: len(data.features)]]).any()
            ):
                genes = codes[: len(new)][new]
                is_annotated[genes] = True
                for values, column in zip(rest, others, strict=True):
                    values[genes] = data.annotation.iloc[new, column]
        columns = [(self._noun, names)] if symbol is None else [(self._noun, symbols), ("id", names)]
        columns += [
            (str(annotation.columns[place]), values) for place, values in zip(others, rest, strict=True)
        ]
        unknown = "Not in the study"
        if not is_annotated.all() and (others or symbol is not None):
            has_symbols = symbol is not None and all(
                group.symbols is not None for groups in self._groups for group in groups
            )
            if others or not has_symbols:
                known_by = "symbol and id" if has_symbols else "id"
                unknown += (
                    f", unless among the {self._noun}s left out, which are known here by {known_by} only"
                )
        return {
            "columns": [{"title": title, "labels": texts(each)} for title, each in columns],
            "unknown": unknown,
        }

    def rows(self, result: Result[Any], packer: Packer) -> Rows:
        """The rows of one of the results, and why each other gene has none in each cell type."""
        place = [each is result for each in self._results].index(True)
        first = sum(len(each.parts) for each in self._results[:place])
        reasons = {"not in the data of this analysis": 0}
        left_out, genes = np.zeros((len(result.parts), self.size), dtype=np.uint16), []
        for why, groups, codes in zip(left_out, self._groups[first:], self._codes[first:], strict=False):
            for group, own in _split(groups, codes):
                if group.rule is None:
                    genes.append(own)
                else:
                    why[own] = reasons.setdefault(group.rule, len(reasons))
        starts = np.cumsum([0, *map(len, genes)])
        order = np.concatenate([start + np.argsort(own) for start, own in zip(starts, genes, strict=False)])
        stacked = np.concatenate(genes)[order]
        parts = [
            part | {"start": int(start), "size": len(own)}
            for part, start, own in zip(described_parts(result), starts, genes, strict=False)
        ]
        packed = {"gene": packer.codes(stacked), "leftOut": packer.codes(left_out), "reasons": list(reasons)}
        return Rows(stacked, order, starts, {"parts": parts, **packed})


def described_parts(result: Result[Any]) -> list[Json]:
    """Each cell type's name, and where its samples stand among those of all cell types."""
    sizes = [len(part.data.samples) for part in result.parts.values()]
    return [
        {"name": name, "samples": size, "firstSample": int(first)}
        for name, size, first in zip(result.parts, sizes, np.cumsum([0, *sizes]), strict=False)
    ]


def _groups(data: Dataset) -> Iterator[_Group]:
    column = symbol_column(data.annotation)
    symbols = None if column is None else data.annotation.iloc[:, column].to_numpy(dtype=object)
    yield _Group(data.features.to_numpy(dtype=object), symbols, None)
    for each in data.dropped:
        if each.kind == "feature":
            symbols = None if each.symbols is None else each.symbols.to_numpy(dtype=object)
            yield _Group(pd.Index(each.names).to_numpy(dtype=object), symbols, each.rule)


def _keys(groups: Sequence[_Group]) -> Any:
    """What makes features of two cell types one gene: the name and, if that repeats, the symbol."""
    keys = np.concatenate([group.names for group in groups])
    if not pd.Index(keys, dtype=object).is_unique:
        symbols = np.concatenate([each.names if each.symbols is None else each.symbols for each in groups])
        table = pd.DataFrame({"name": texts(keys), "symbol": texts(symbols)})
        repeated = table["name"].duplicated(keep=False).to_numpy()
        turns = table.groupby(["name", "symbol"]).cumcount().astype(str)
        keys[repeated] = (table["name"] + "\t" + table["symbol"] + "\t" + turns)[repeated]
    return keys


def _split(groups: Sequence[_Group], codes: Integers) -> Iterator[tuple[_Group, Integers]]:
    return zip(groups, np.split(codes, np.cumsum([len(group.names) for group in groups])[:-1]), strict=True)


def sample_values(
    result: Result[Any], rows: Rows, ranks: Floats, room: int, packer: Packer
) -> tuple[Json, int | None]:
    """The values of as many rows as fit in `room` bytes, as steps between each row's least and most.

    Args:
        result: Whose values they are.
        rows: Its rows.
        ranks: Each row's best place in any test, counted from zero.
        room: A few rows of each test are held however little there is.
        packer: Takes the arrays.

    Returns:
        The description, and how many top rows of each test it holds, or None if it holds every row.
    """
    datasets = [part.data for part in result.parts.values()]
    costs = np.repeat([(len(data.samples) + 6) * 4 / 3 for data in datasets], np.diff(rows.starts))
    order = np.argsort(ranks, kind="stable")
    beyond = ranks[order[np.cumsum(costs[order]) > room - len(ranks) / 4]]
    most = int(max(min(beyond[0], len(ranks)), _ALWAYS_HELD)) if len(beyond) else None
    is_held = np.ones(len(ranks), dtype=bool) if most is None else ranks < most
    lows, highs, steps = [], [], []
    for data, start, stop in zip(datasets, rows.starts, rows.starts[1:], strict=False):
        values = data.values[:, rows.order[start:stop][is_held[start:stop]] - start].T.astype(np.float32)
        low, high = (
            np.fmin.reduce(values, axis=1, keepdims=True),
            np.fmax.reduce(values, axis=1, keepdims=True),
        )
        scaled = (values - low) * (_STEPS / np.where(high > low, high - low, 1)) + 1.5
        steps.append(np.nan_to_num(scaled, copy=False).astype(np.uint8).ravel())
        lows.append(low)
        highs.append(high)
    return {
        "isHeld": packer.codes(is_held),
        "low": packer.numbers(np.vstack(lows)),
        "high": packer.numbers(np.vstack(highs)),
        "steps": packer.codes(np.concatenate(steps), zlib.Z_HUFFMAN_ONLY),
    }, most
