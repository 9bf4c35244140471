"""The data of a page as one run of compressed bytes, which web/data.js reads.

The description is JSON. In place of each long array it has the array's place among the bytes.
"""

import json
import zlib
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats

Json = dict[str, Any]

_LARGEST = 2**30


class Packer:
    """Collects arrays. Each method returns what stands for its array in the description."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    @property
    def size(self) -> int:
        """The bytes so far, as the page spells them."""
        return len(self._bytes) * 4 // 3

    def codes(self, codes: Any, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> Json:
        """Whole numbers from zero up. Bytes of one rank go together, as the high ones are much alike."""
        codes, start = np.ravel(codes), len(self._bytes)
        width = max(1, (int(codes.max(initial=0)).bit_length() + 7) // 8)
        ranks = codes.astype("u1" if width == 1 else "<u4").reshape(-1, 1).view(np.uint8)
        stream = zlib.compressobj(4, strategy=strategy)
        for rank in range(width):
            self._bytes += stream.compress(ranks[:, rank].tobytes())
        self._bytes += stream.flush()
        return {"packed": [start, len(self._bytes)], "width": width}

    def numbers(self, values: Any, decimals: int | None = None) -> Json:
        """Real numbers, cut off towards zero so that they pass just the thresholds that they did."""
        values = np.asarray(values, dtype=np.float64).ravel()
        decimals = decimals_for(values) if decimals is None else decimals
        whole = cut_off(values, decimals)
        offset = int(np.fmin.reduce(whole, initial=0)) - 1
        codes = np.nan_to_num(whole - offset, copy=False)
        return self.codes(codes, zlib.Z_RLE) | {"offset": offset, "decimals": decimals}

    def reals(self, values: Any) -> Json:
        """Numbers with every digit, for the few that a reader may compare with the study's own files."""
        return self._compressed(np.asarray(values, dtype="<f8").tobytes()) | {"width": 8}

    def probabilities(self, values: Any) -> Json:
        """P-values, as minus their log10."""
        return self.numbers(-np.log10(np.maximum(np.asarray(values, dtype=np.float64), 1e-301)), 3)

    def labels(self, values: Any) -> Json:
        """Texts that repeat."""
        codes, labels = pd.factorize(np.asarray(values, dtype=object), use_na_sentinel=False)
        return {"labels": texts(labels), "codes": self.codes(codes)}

    def described(self, description: Json) -> Json:
        """A long part of the description, such as the genes' names, so that it counts towards the `size`."""
        return self._compressed(json.dumps(description).encode())

    def _compressed(self, content: bytes) -> Json:
        start = len(self._bytes)
        self._bytes += zlib.compress(content, 4)
        return {"packed": [start, len(self._bytes)]}

    def finished(self, description: Json) -> tuple[bytes, int]:
        """All the bytes, and where the description starts. It gets an `id` that tells it from other pages."""
        identity = zlib.crc32(json.dumps(description).encode(), zlib.crc32(self._bytes))
        text = json.dumps(description | {"id": identity}, allow_nan=False).encode()
        return bytes(self._bytes) + zlib.compress(text, 4), len(self._bytes)


def cut_off(values: Floats, decimals: int) -> Floats:
    """The values in whole units of their last decimal. A hair short, as 0.29 is, counts in full."""
    return np.trunc(np.clip(values * (10.0**decimals * (1 + 1e-14)), -_LARGEST, _LARGEST))


def texts(values: Any) -> list[str]:
    """Values as text, with missing ones empty, and whole numbers as such even beside those."""
    values = np.asarray(values, dtype=object)
    present = np.where(pd.isna(values), "", values)
    return [str(each).removesuffix(".0") if isinstance(each, float) else str(each) for each in present]


def decimals_for(values: Floats) -> int:
    """Three for ordinary log values. Else enough for four digits in the larger ones, if the largest fits."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes):
        return 3
    large, largest = np.floor(np.log10([np.quantile(sizes[:: 1 + len(sizes) // 10_000], 0.99), sizes.max()]))
    return int(min(3 if abs(large) <= 1 else max(0, 3 - large), 8 - largest, 30))


def short_list(values: Any) -> list[Any]:
    """A few numbers for the description itself, in which NaN is null."""
    return [None if np.isnan(value) else float(f"{value:.4g}") for value in np.ravel(values)]
