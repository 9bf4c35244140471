"""`zenith`: which gene sets change more than the other genes."""

from typing import Any, Unpack

import pandas as pd

from cytepool import stats
from cytepool.analyses.set_tables import Columns, competitive_keywords, result_set_table
from cytepool.options import CompetitiveSetOptions, takes_options
from cytepool.results import DifferentialExpression
from cytepool.study.gene_sets import GeneSets


@takes_options
def zenith(
    result: DifferentialExpression,
    gene_sets: GeneSets,
    coef: str | None = None,
    **options: Unpack[CompetitiveSetOptions],
) -> pd.DataFrame:
    """Compare each set's z-scores with those of the other genes, allowing for their correlation.

    This is R's `zenith_gsa`. By default each set's correlation is estimated from the fit's residuals, at the
    level of the comparison, and widens the noise alone.

    Args:
        result: Of any test of expression, for a bulk study or a cube.
        gene_sets: Each set's features by its name, or a file for `files.read_gene_sets`.
        coef: One coefficient, contrast or expression, as in `top_table`.

    Returns:
        A row for each set, and cell type, the most significant first. `delta` is the set's mean z less the
        other genes', and `Genes` names up to ten that go furthest in its `Direction`. For a cube, `FDR` is
        across all cell types, `FDR.within` within each, and `attrs["skipped"]` has any that were left out.

    >>> from cytepool import dream_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=400)
    >>> result = dream_voom(study.counts, study.formula, samples=study.samples)
    >>> sets = {"raised": study.effects.query("grouptreated > 0").index, "first": study.counts.index[:20]}
    >>> zenith(result, sets, "grouptreated").query("FDR < 0.05")["Direction"].to_dict()
    {'raised': 'Up'}
    """
    return result_set_table(_test, result, gene_sets, coef, options)


def _test(*tests_and_sets: Any, options: CompetitiveSetOptions) -> Columns:
    found = stats.zenith_tests(*tests_and_sets, **competitive_keywords(options))
    return {
        "NGenes": found.size,
        "Correlation": found.correlation,
        "delta": found.delta,
        "se": found.standard_error,
        "p.less": found.p_less,
        "p.greater": found.p_greater,
        "PValue": found.p_value,
        "Direction": found.delta,
        "FDR": None,
        "df": found.df,
    }
