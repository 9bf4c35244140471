"""`fry`: which gene sets change at all."""

from typing import Any, Unpack

import pandas as pd

from cytepool import stats
from cytepool.analyses.set_tables import Columns, result_set_table
from cytepool.options import RotationSetOptions, takes_options
from cytepool.results import DifferentialExpression
from cytepool.study.gene_sets import GeneSets


@takes_options
def fry(
    result: DifferentialExpression,
    gene_sets: GeneSets,
    coef: str | None = None,
    **options: Unpack[RotationSetOptions],
) -> pd.DataFrame:
    """Test that no gene of a set changes, as limma's `fry` (Wu et al. 2010). Mixed models are taken too.

    The other genes play no part, so a strong treatment makes most sets significant. To rank pathways, use
    `zenith` or `camera`.

    Args:
        result: Of any test of expression, for a bulk study or a cube.
        gene_sets: Each set's features by its name, or a file for `files.read_gene_sets`.
        coef: One coefficient, contrast or expression, as in `top_table`.

    Returns:
        A table as from `zenith`, with limma's columns. `PValue` is for a change in one `Direction`, and
        `PValue.Mixed` for changes in any.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=400)
    >>> result = limma_voom(study.counts, "~ donor + group", samples=study.samples)
    >>> sets = {"changed": study.effects.query("grouptreated != 0").index}
    >>> (fry(result, sets, "grouptreated")["PValue.Mixed"] < 0.001).to_dict()
    {'changed': True}
    """
    return result_set_table(_test, result, gene_sets, coef, options)


def _test(*tests_and_sets: Any, options: RotationSetOptions) -> Columns:
    found = stats.fry_tests(*tests_and_sets, like_r=options["like_r"], n_threads=options["n_threads"])
    return {
        "NGenes": found.size,
        "Direction": found.t,
        "PValue": found.p_value,
        "FDR": None,
        "PValue.Mixed": found.p_mixed,
        "FDR.Mixed": None,
    }
