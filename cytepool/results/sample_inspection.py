"""What the samples look like before any model: libraries, components, outliers and what they follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Integers
from cytepool.errors import listing, quoted
from cytepool.results.model_frames import ModelFrame
from cytepool.results.result import Result, stacked
from cytepool.results.summaries import Line, size_line
from cytepool.study import Dataset

_OUTLIER_COMPONENTS, _OUTLIER_LEVEL = 2, 0.05
_COMPONENTS_DESCRIBED, _FOLLOWS_FROM = 3, 0.5
_PAIRWISE_SAMPLES = 100


@dataclass(frozen=True, eq=False, repr=False)
class SampleOrdination(ModelFrame):
    """The samples of a bulk study or one cell type.

    Attributes:
        components: Those of its log expression.
        detected: (n_samples,) the numbers of features with a count, before any filter, if they are known.
    """

    components: stats.Ordination
    detected: Integers | None = None

    @cached_property
    def libraries(self) -> pd.DataFrame:
        """Each sample's size and level."""
        data = self.data
        columns: dict[str, Any] = {"detected": self.detected}
        if data.library_sizes is None:
            columns["missing"] = np.isnan(data.values).sum(axis=1)
            columns["median"] = pd.DataFrame(data.values, copy=False).median(axis=1).to_numpy()
        else:
            columns = {"library_size": data.library_sizes, **columns, "norm_factor": data.norm_factors}
            columns["small_library"] = stats.small_libraries(data.library_sizes)
        return _by_sample(data, {name: values for name, values in columns.items() if values is not None})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Samples by components."""
        return _coordinates(self.data, self.components, "PC")

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """dreamlet's scores, and which samples they mark after Bonferroni's correction."""
        found = stats.outlier_scores(self.components.scores[:, :_OUTLIER_COMPONENTS])
        marked = found.p_value * len(found.p_value) < _OUTLIER_LEVEL
        columns = {"chisq": found.chisq, "z": found.z, "pValue": found.p_value, "outlier": marked}
        return _by_sample(self.data, columns)

    @cached_property
    def associations(self) -> pd.DataFrame:
        """Columns of the sample table by components."""
        samples, sizes = self.data.samples, self.data.library_sizes
        if sizes is not None:
            samples = samples.assign(**{"log library size": np.log(sizes)})
        names, shares = stats.component_associations(self.components.scores, samples)
        return pd.DataFrame(shares, pd.Index(names, name="column"), self.scores.columns)

    @property
    def flagged(self) -> Flags:
        """The outliers and the small libraries."""
        return (self.outliers["outlier"] | self.libraries.get("small_library", False)).to_numpy()

    def lines(self) -> Iterator[Line]:
        data = self.data
        yield size_line(data)
        yield from self.sample_lines()
        shares = self.components.variance_explained[:_COMPONENTS_DESCRIBED]
        yield "Components", "; ".join(map(self._described, self.scores, shares))
        yield from (("Note", note) for note in data.notes)

    def sample_lines(self) -> Iterator[Line]:
        """The lines of the summary that tell of single samples."""
        data = self.data
        if (sizes := data.library_sizes) is not None:
            yield "Libraries", f"{sizes.min():,.0f} to {sizes.max():,.0f} counts"
            if len(small := data.samples.index[self.libraries["small_library"]]):
                yield "Small library", f"{listing(small)}: far below the median of {np.median(sizes):,.0f}"
        if len(outliers := data.samples.index[self.outliers["outlier"]]):
            yield "Outliers", listing(outliers)

    def _described(self, component: str, share: float) -> str:
        best = self.associations[component].nlargest(2)
        followed = " and ".join(quoted(column) for column in best.index[best >= _FOLLOWS_FROM])
        return f"{component} ({share:.0%}) follows {followed or 'no column'}"


@dataclass(frozen=True, eq=False, repr=False)
class SampleInspection(Result[SampleOrdination]):
    """The result of `inspect_samples`. The tables of a cube have a `cell_type` column first.

    >>> from cytepool import inspect_samples, simulate
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> list(inspect_samples(study.counts, samples=study.samples).libraries)
    ['library_size', 'detected', 'norm_factor', 'small_library']
    """

    _title = "Samples"

    @classmethod
    def of(cls, result: Result[Any]) -> Self:
        """The samples of another result, on the values that it analysed.

        Args:
            result: The result of any analysis of a study.

        Returns:
            What `inspect_samples(result)` gives.

        >>> from cytepool import simulate, voom
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> len(SampleInspection.of(voom(study.counts, "~ group", samples=study.samples)).components)
        24
        """
        parts = {
            key: SampleOrdination(
                part.data,
                part.formula,
                part.design,
                part.options,
                stats.principal_components(part.data.values),
            )
            for key, part in result.parts.items()
        }
        return cls("inspect_samples", {}, parts, result._left_out, _sources=result._sources)

    @property
    def libraries(self) -> pd.DataFrame:
        """Each sample's `library_size`, number of `detected` genes and `norm_factor`.

        `small_library` marks one far smaller than the rest. For log expression, the table instead has each
        sample's number of `missing` values and its `median`.
        """
        return stacked({key: part.libraries.copy() for key, part in self.parts.items()})

    @property
    def components(self) -> pd.DataFrame:
        """Each sample's first ten principal components of the standardised log expression."""
        return stacked({key: part.scores.copy() for key, part in self.parts.items()})

    @property
    def variance_explained(self) -> pd.DataFrame:
        """Each component's `share` of the variance."""
        return stacked(
            {
                key: pd.DataFrame({"share": part.components.variance_explained}, part.scores.columns)
                for key, part in self.parts.items()
            }
        )

    @property
    def outliers(self) -> pd.DataFrame:
        """Each sample's `chisq`, `z` and `pValue` on two components, as from dreamlet's `outlierByAssay`.

        `outlier` marks a p-value below 0.05 after Bonferroni's correction, which no sample can reach in a
        study of fewer than 14.
        """
        return stacked({key: part.outliers.copy() for key, part in self.parts.items()})

    @property
    def associations(self) -> pd.DataFrame:
        """The share of each component that each column explains alone, as an adjusted R-squared."""
        return stacked({key: part.associations.copy() for key, part in self.parts.items()})

    def table(self) -> pd.DataFrame:
        """`libraries`, `outliers` and `components`, side by side.

        Returns:
            A row for each sample. It has `library_size`, `detected`, `norm_factor` and `small_library` if the
            data are counts, the scores `chisq`, `z`, `pValue` and `outlier`, and `PC1`, `PC2` and so on.

        >>> from cytepool import inspect_samples, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> inspect_samples(study.counts, samples=study.samples).table()["outlier"].shape
        (24,)
        """
        return stacked(
            {
                key: pd.concat([part.libraries, part.outliers, part.scores], axis=1)
                for key, part in self.parts.items()
            }
        )

    def mds(self, *, top: int = 500, selection: str | None = None) -> pd.DataFrame:
        """Each sample's coordinates in limma's `plotMDS`, a map in which similar samples lie close together.

        The distance of two samples is the typical log2 fold change of the genes that differ most between
        them. For a single study, `attrs["variance_explained"]` has each dimension's share.

        Args:
            top: How many genes each distance is computed from.
            selection: "pairwise" chooses those genes for each pair of samples, and "common" once for all, as
                limma's `gene.selection` does. By default it is "pairwise" up to 100 samples, and "common"
                above that, where "pairwise" is slow.

        Returns:
            A row for each sample, with the columns `MDS1`, `MDS2` and so on, after a cube's `cell_type`.

        >>> from cytepool import inspect_samples, simulate
        >>> study = simulate.simulate_study("small", n_features=100)
        >>> list(inspect_samples(study.counts, samples=study.samples).mds())[:2]
        ['MDS1', 'MDS2']
        """
        tables = {}
        for key, part in self.parts.items():
            usual = "pairwise" if len(part.data.samples) <= _PAIRWISE_SAMPLES else "common"
            found = stats.multidimensional_scaling(
                part.data.values, top=top, selection=selection or usual, n_threads=part.options["n_threads"]
            )
            tables[key] = _coordinates(part.data, found, "MDS")
            tables[key].attrs["variance_explained"] = found.variance_explained.tolist()
        return stacked(tables)


def leading_column(parts: Sequence[SampleOrdination], samples: pd.DataFrame, most_levels: int) -> str | None:
    """The column of `samples` that the first two components follow most, of those with few levels."""
    shares = pd.concat([part.associations.iloc[:, :2].sum(axis=1) for part in parts])
    for name in shares.groupby(level=0).mean().sort_values(ascending=False).index:
        if list(samples).count(name) == 1 and samples[name].nunique() <= most_levels:
            return str(name)
    return None


def _by_sample(data: Dataset, columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns, index=data.samples.index)


def _coordinates(data: Dataset, found: stats.Ordination, prefix: str) -> pd.DataFrame:
    return _by_sample(data, {f"{prefix}{place + 1}": scores for place, scores in enumerate(found.scores.T)})
