"""Match named gene sets to the features of a study, by name or through a column of their annotation."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from cytepool.arrays import Integers, Labels
from cytepool.errors import InputError, listing, quoted
from cytepool.files.gene_sets import GmtSets, read_gene_sets
from cytepool.files.labels import position_of
from cytepool.formula import level_label
from cytepool.stats.gene_sets.membership import Membership, from_runs
from cytepool.study.dataset import Dataset

GeneSets: TypeAlias = Mapping[Any, Iterable[Any]] | str | os.PathLike[str]
"""Each set's features by the set's name, or a file of them."""

_FEW = 0.1
"""With a smaller share of the sets' genes matched, and of the features too, the names are of two kinds."""
_SUFFIXED = re.compile(r"^(?:(ENS[A-Z]*\d{6,}|[NX][MRP]_\d+)\.\d+|(\d+)\.0)$")


def as_text(values: Any) -> tuple[Integers, pd.Index]:
    """Codes into distinct names, -1 for a missing one. 7157.0 is "7157", and an accession has no version."""
    codes, distinct = pd.factorize(np.asarray(values, dtype=object))
    texts = (each if isinstance(each, str) else level_label(each) for each in distinct)
    names = [_SUFFIXED.sub(r"\1\2", text) if "." in text else text for text in texts]
    merged, distinct = pd.factorize(np.array(names, dtype=object))
    return np.append(merged, -1)[codes].astype(np.int64), pd.Index(distinct, dtype=object)


def feature_labels(data: Dataset, column: str | None) -> Labels:
    """What the sets call each feature: its name, or its value in a column of the annotation."""
    table = data.annotation
    labels = data.features if column is None else table.iloc[:, position_of(column, list(table))]
    return np.asarray(labels, dtype=object)


@dataclass(frozen=True, eq=False)
class Collection:
    """Gene sets, ready to be matched to any features.

    Attributes:
        names: The sets' names.
        genes: The distinct names of their members.
        members: Sets by `genes`, with a last column of zeros for the features that are in no set.
        source: The sets as they were given.
    """

    names: pd.Index
    genes: pd.Index
    members: Membership
    source: Mapping[Any, Any]

    @classmethod
    def of(cls, gene_sets: GeneSets) -> Self:
        """The sets of a mapping or a file."""
        sets = read_gene_sets(gene_sets) if isinstance(gene_sets, str | os.PathLike) else gene_sets
        if not isinstance(sets, Mapping):
            raise TypeError(
                "gene_sets must map each set's name to its genes, or name a file of them, got "
                f"{type(sets).__name__}. For one set, write {{'name': genes}}"
            )
        runs = []
        for name, features in sets.items():
            is_listed = pd.api.types.is_list_like(features) and not isinstance(features, pd.DataFrame)
            if not is_listed or any(map(pd.api.types.is_list_like, (run := list(features))[:1])):
                raise TypeError(f"The set {quoted(name)} must be a list of genes, got {features!r:.60}")
            runs.append(run)
        sizes = [len(run) for run in runs]
        codes, genes = as_text(np.fromiter(chain.from_iterable(runs), dtype=object, count=sum(sizes)))
        if genes.empty:
            raise InputError("gene_sets holds no set with a gene")
        ends = np.append(0, np.cumsum(codes >= 0))[np.cumsum(sizes)]
        members = from_runs(codes[codes >= 0], np.diff(ends, prepend=0), len(genes) + 1)
        return cls(pd.Index(list(sets), name="Geneset", tupleize_cols=False), genes, members, sets)

    def positions(self, labels: Any) -> Integers:
        """Where each label is among `genes`, or else the last column of `members`."""
        codes, distinct = as_text(labels)
        found = np.append(self.genes.get_indexer(distinct), -1)[codes]
        return np.where(found < 0, len(self.genes), found)

    def require_matches(self, labels: Sequence[Labels], annotations: Sequence[pd.DataFrame]) -> None:
        """Refuse features of which few are in the sets, and say what would match if anything does."""
        features = as_text(np.concatenate(labels))[1]
        if isinstance(self.source, GmtSets):
            self.source.require_descriptions({*features, *chain.from_iterable(labels)})
        n_genes, matched = len(self.genes), features.isin(self.genes).sum()
        if matched >= max(1, _FEW * min(len(features), n_genes)):
            return
        better = [
            name
            for table in annotations
            for name, column in table.items()
            if as_text(column)[1].isin(self.genes).sum() > max(2 * matched, _FEW * min(len(table), n_genes))
        ]
        parts = [set(re.split(r"[^A-Za-z0-9-]+", " ".join(names))) for names in (self.genes, features)]
        if better:
            advice = f"The annotation's column {quoted(better[0])} matches: pass it as feature_column"
        elif self.genes.str.upper().isin(features.str.upper()).sum() > 2 * matched + 1:
            advice = "They differ in letter case, as human and mouse symbols do: check the sets' species"
        elif len(parts[0] & parts[1]) > max(2 * matched, _FEW * n_genes):
            advice = "Parts of the names match: take off the rest, such as a version or a second name"
        else:
            advice = "Use sets with the same kind of name, or name an annotation column as feature_column"
        raise InputError(
            f"Only {matched:,} of the sets' {n_genes:,} genes are among the {len(features):,} genes "
            f"analysed. The sets have {listing(self.genes.difference(features, sort=False)[:4])}, and the "
            f"data have {listing(features.difference(self.genes, sort=False)[:4])}. {advice}"
        )
