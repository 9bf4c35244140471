"""Find features by name."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Integers
from cytepool.errors import InputError, quoted, suggestion


def positions(index: pd.Index, features: Any) -> Integers:
    """Where one feature, or each of several, stands in `index`. A repeated name gives all its places.

    A number, such as an Entrez id, is the same name as its text.
    """
    names = list(features) if pd.api.types.is_list_like(features) else [features]
    if not names:
        raise InputError("Name at least one feature")
    if not all(name in index for name in names):
        index, names = index.map(str), [str(name) for name in names]
    for name in names:
        if name not in index:
            raise InputError(
                f"{quoted(name)} is not among the features analysed: see result.dropped."
                + suggestion(name, index.unique())
            )
    return index.get_indexer_for(names).astype(np.int64)


def position(index: pd.Index, feature: Hashable) -> int:
    """Where the only feature of this name stands in `index`."""
    found = positions(index, [feature])
    if len(found) > 1:
        raise InputError(f"{len(found)} features are named {quoted(feature)}: give them distinct names")
    return int(found[0])
