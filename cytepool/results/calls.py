"""Call each feature up, down or neither in several tests, and count the calls."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError
from cytepool.options import DecisionOptions
from cytepool.results.tables import Tests
from cytepool.results.tested_part import TestedPart

NEED_F_TESTS = ("hierarchical", "nestedF")


def calls(
    parts: Mapping[str | None, TestedPart],
    tests: list[dict[str | None, Tests]],
    joint: stats.FTests | None,
    options: DecisionOptions,
) -> Floats:
    """The calls of every part's features, one part after another, with a column for each of `tests`."""
    threshold = options["treat_lfc"]
    if threshold is not None and joint is not None:
        raise InputError(f"method={options['method']!r} starts from F-tests, which take no treat_lfc")
    arrays = {key: np.full((2, len(part.data.features), len(tests)), np.nan) for key, part in parts.items()}
    for column, by_part in enumerate(tests):
        for key, plain in by_part.items():
            found = stats.moderated_t_tests(
                plain, parts[key].prior, n_threads=parts[key].options["n_threads"]
            )
            p_value = found.p_value
            if threshold is not None:
                p_value = stats.treat_tests(
                    found.estimate, found.standard_error, found.df_total, threshold
                ).p_value
            arrays[key][:, :, column] = p_value[:, 0], found.estimate[:, 0]
    return stats.decide_tests(
        *np.concatenate(list(arrays.values()), axis=1),
        method=options["method"],
        adjust_method=options["adjust"],
        level=options["p_value"],
        lfc=options["lfc"],
        f_tests=joint,
    )


def counted(table: pd.DataFrame) -> pd.DataFrame:
    """For each column of calls, how many are of each kind, as in the `summary` of R's `decideTests`."""
    kinds = {"Down": table == -1, "NotSig": table == 0, "Up": table == 1, "NotTested": table.isna()}
    return pd.DataFrame({name: flags.sum() for name, flags in kinds.items()}).rename_axis("coef")
