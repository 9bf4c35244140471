"""Know a sample again in another study: under another name, and in another list of genes."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytepool.study.dataset import Dataset

_DIGEST_FEATURES, _DIGEST_VALUES = 256, 6
"""A sample is known by about this many of its values, if they have this many distinct ones."""

_TOP_GENES, _FEWEST_GENES, _STEPS = 64, 16, 1021
"""It is also known by its log expression in the highest genes, of which two studies must share so many. Each
value is kept as one byte, the remainder of a count of these steps per unit."""


def sample_digests(values: NDArray[Any]) -> NDArray[np.uint64]:
    """For each row a number by which it is known in another study, under any name. 0 if it is too plain."""
    rows = np.array(values[:, :: 1 + values.shape[1] // _DIGEST_FEATURES], dtype=np.float64, order="C")
    digests = np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows), "<u8")
    return digests * _are_varied(rows)


def _are_varied(rows: NDArray[Any]) -> Any:
    rows = np.sort(rows)
    return (rows[:, 1:] > rows[:, :-1]).sum(axis=1) + 1 >= _DIGEST_VALUES


def sample_record(studies: Sequence[Dataset]) -> dict[str, Any]:
    """What `count_shared` needs of a study, or of each cell type of a cube, in JSON's types."""
    digests = [each.digests[each.digests > 0] for each in studies if each.digests is not None]
    top_genes = {}
    for each in studies:
        levels = np.fmax.reduce(each.values[:: 1 + len(each.values) // 8], axis=0, dtype=np.float64)
        genes = np.argpartition(-levels, min(_TOP_GENES, len(levels)) - 1)[:_TOP_GENES]
        steps = (np.nan_to_num(each.values[:, genes]) * float(_STEPS) % 256).astype(np.uint8)
        top_genes[each.cell_type or ""] = [list(map(str, each.features[genes])), steps.tobytes().hex()]
    return {"samples": [digest for each in digests for digest in each.tolist()], "top_genes": top_genes}


def count_shared(first: Mapping[str, Any], second: Mapping[str, Any]) -> int:
    """How many samples two such records have in common."""
    ours, theirs = (each.get("top_genes", {}) for each in (first, second))
    return len(set(first["samples"]) & set(second["samples"])) or sum(
        _count_parallel(ours[name], theirs[name]) for name in ours.keys() & theirs.keys()
    )


def _count_parallel(first: Sequence[Any], second: Sequence[Any]) -> int:
    """The samples whose values differ by one constant, as they do under another library size."""
    names, *places = np.intersect1d(first[0], second[0], return_indices=True)
    if len(names) < _FEWEST_GENES:
        return 0
    a, b = (
        np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, len(genes))[:, own]
        for (genes, text), own in zip((first, second), places, strict=True)
    )
    a, b = a - a[:, :1], b - b[:, :1]  # Bytes wrap around, and rounding leaves them up to one step apart.
    gaps = (b[b[:, 1] - row[1] + 1 <= 2] - row + 1 for row in a[_are_varied(a)])  # One gene rules out most.
    return sum(bool((each <= 2).all(axis=1).any()) for each in gaps)
