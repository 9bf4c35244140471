"""Tests of gene sets. `zenith` and `camera` compare a set with the other genes, and `fry` with no change."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.set_tables import Columns, Ranking, competitive_keywords, result_set_table, set_table
from cytepool.errors import InputError, listing
from cytepool.options import CompetitiveSetOptions, RotationSetOptions, takes_options
from cytepool.results import DifferentialExpression, ModeratedFit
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
        gene_sets: Each set's genes by its name, or a file for `files.read_gene_sets`.
        coef: One coefficient, contrast or expression, as in `top_table`.

    Returns:
        A row for each set, the most significant first. It has the number of the set's genes that were
        tested `NGenes`, their `Correlation`, and `delta`, which is their mean z-score minus that of the other
        genes. The test of `delta` has the standard error `se`, the degrees of freedom `df`, the one-sided
        p-values `p.less` and `p.greater`, the two-sided `PValue`, and the `FDR` over the sets. `Genes` names
        up to ten genes that go furthest in the set's `Direction`.
        For a cube, each `cell_type` has its own rows. `FDR` is then across all cell types, `FDR.within` is
        within each, and `attrs["skipped"]` lists the cell types that were left out.

    >>> from cytepool import dream_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=400)
    >>> result = dream_voom(study.counts, study.formula, samples=study.samples)
    >>> sets = {"raised": study.effects.query("grouptreated > 0").index, "first": study.counts.index[:20]}
    >>> zenith(result, sets, "grouptreated").query("FDR < 0.05")["Direction"].to_dict()
    {'raised': 'Up'}
    """
    return result_set_table(_zenith_columns, result, gene_sets, coef, options)


def _zenith_columns(*tests_and_sets: Any, part: ModeratedFit, options: CompetitiveSetOptions) -> Columns:
    found = stats.zenith_tests(*tests_and_sets, sandwich=part.sandwich, **competitive_keywords(options))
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


@takes_options
def camera(
    result: DifferentialExpression | pd.Series,
    gene_sets: GeneSets,
    coef: str | None = None,
    **options: Unpack[CompetitiveSetOptions],
) -> pd.DataFrame:
    """Compare each set with the other genes, as limma's `camera` and `cameraPR` (Wu and Smyth 2012).

    It differs from `zenith` in that it estimates a correlation from weighted residuals, and takes a given
    one as known, at no cost in degrees of freedom.

    Args:
        result: Of any test of expression. Or a Series with a statistic for every gene tested, which
            needs `correlation`. Real sets are often far more correlated than R's 0.01, which then finds
            false ones: give the result if you have it.
        gene_sets: Each set's genes by its name, or a file for `files.read_gene_sets`.
        coef: One coefficient, contrast or expression, as in `top_table`.

    Returns:
        A row for each set, with `NGenes`, `Correlation`, `Direction`, `df`, `PValue`, `FDR` and `Genes` as in
        `zenith`. For a cube it also has `cell_type` and `FDR.within`.

    >>> z = pd.Series([3.0, 2.5, 0.1, -0.4, 0.3, -1.0], index=list("abcdef"))
    >>> camera(z, {"top": ["b", "a"]}, correlation=0.1, min_size=2)[["Direction", "Genes"]].to_numpy()
    array([['Up', 'a, b']], dtype=object)
    """
    if not isinstance(result, pd.Series):
        return result_set_table(_camera_columns, result, gene_sets, coef, options)
    correlation = competitive_keywords(options)["correlation"]
    if correlation is None:
        raise InputError(
            "Statistics alone do not show how a set's genes are correlated, and ignoring that finds false "
            "sets. Pass the result of the fit instead or, if you know it, a number as correlation"
        )
    if coef is not None or options["feature_column"] is not None:
        raise InputError("Leave out coef and feature_column: a Series is matched to the sets by its index")
    values = _statistics(result)

    def test(sets: Any) -> Columns:
        return _competitive_columns(
            stats.competitive_tests(values, sets, correlation, ranks=options["ranks"])
        )

    ranking = Ranking(np.asarray(result.index, dtype=object), pd.DataFrame(), values - result.mean(), test)
    return set_table({None: ranking}, gene_sets, options)


def _statistics(series: pd.Series) -> Any:
    if series.dtype.kind not in "iuf":
        raise TypeError(f"The Series must hold a number for each gene, got {series.dtype}")
    if series.index.has_duplicates:
        repeated = listing(series.index[series.index.duplicated()].unique(), 4)
        raise InputError(f"The Series names {repeated} more than once. Of a cube's table, take one cell type")
    values = series.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(f"The statistics of {listing(series.index[np.isinf(values)], 4)} are infinite")
    return values


def _camera_columns(*tests_and_sets: Any, part: ModeratedFit, options: CompetitiveSetOptions) -> Columns:
    return _competitive_columns(
        stats.camera_tests(*tests_and_sets, sandwich=part.sandwich, **competitive_keywords(options))
    )


def _competitive_columns(found: stats.CompetitiveTests) -> Columns:
    return {
        "NGenes": found.size,
        "Correlation": found.correlation,
        "Direction": found.delta,
        "PValue": found.p_value,
        "FDR": None,
        "df": found.df,
    }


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
        gene_sets: Each set's genes by its name, or a file for `files.read_gene_sets`.
        coef: One coefficient, contrast or expression, as in `top_table`.

    Returns:
        A row for each set, with `NGenes`, `Direction` and `Genes` as in `zenith`. `PValue` and its `FDR` are
        for a change in one direction, and `PValue.Mixed` and `FDR.Mixed` for changes in either. For a cube
        it also has `cell_type` and `FDR.within`.

    >>> from cytepool import limma_voom, simulate
    >>> study = simulate.simulate_study("small", n_features=400)
    >>> result = limma_voom(study.counts, "~ donor + group", samples=study.samples)
    >>> sets = {"changed": study.effects.query("grouptreated != 0").index}
    >>> (fry(result, sets, "grouptreated")["PValue.Mixed"] < 0.001).to_dict()
    {'changed': True}
    """
    return result_set_table(_fry_columns, result, gene_sets, coef, options)


def _fry_columns(*tests_and_sets: Any, part: ModeratedFit, options: RotationSetOptions) -> Columns:
    found = stats.fry_tests(
        *tests_and_sets,
        sandwich=part.sandwich,
        centered=bool(part.data.shifts),
        like_r=options["like_r"],
        n_threads=options["n_threads"],
    )
    return {
        "NGenes": found.size,
        "Direction": found.t,
        "PValue": found.p_value,
        "FDR": None,
        "PValue.Mixed": found.p_mixed,
        "FDR.Mixed": None,
    }
