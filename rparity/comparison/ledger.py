"""What the stages of one comparison share: R's recorded arrays, and the checks made so far."""

from collections.abc import Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats
from rparity.comparison.checks import EXPLAINED, UNEXPLAINED, Check, Explanation, Finding, judged, worst_pairs
from rparity.recordings import Recording
from rparity.tolerances import TOLERANCES


class NothingLeft(Exception):
    """The later stages cannot be compared, for a reason that the checks so far account for."""


class Ledger:
    """Collects checks under the current `stage`. Indexing gives one of R's outputs."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.case = recording.case
        self.options = recording.case.options
        self.stage = "design"
        self.checks: list[Check] = []
        self.not_checked: dict[str, str] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        return self.recording.outputs[name]

    def __contains__(self, name: str) -> bool:
        return name in self.recording.outputs

    @cached_property
    def genes(self) -> pd.Index:
        """The genes that R went on to fit."""
        return pd.Index(self.recording.outputs.get("genes", []), dtype=object)

    @cached_property
    def data(self) -> pd.DataFrame:
        """The case's data, for the complete samples."""
        assert self.case.data is not None
        return self.case.data.loc[:, self.case.complete].astype(float)

    @cached_property
    def values(self) -> Floats:
        """(n_samples, n_genes) the data of `genes`."""
        return np.ascontiguousarray(self.data.loc[self.genes].to_numpy().T)

    @cached_property
    def prior_weights(self) -> Floats | None:
        """(n_samples, n_genes) the case's weights of `genes`."""
        if self.case.weights is None or self.case.data is None:
            return None
        weights = np.broadcast_to(self.case.weights, self.case.data.shape)
        return weights[np.ix_(self.data.index.get_indexer(self.genes), self.case.complete)].T

    @cached_property
    def block(self) -> np.ndarray | None:
        """Each complete sample's block."""
        column = self.options.block
        return None if column is None else pd.factorize(self.case.samples.loc[self.case.complete, column])[0]

    def compare(
        self,
        quantity: str,
        tolerance: str,
        ours: Any,
        reference: Any,
        *,
        scale: Floats | float | None = None,
        where: Flags | None = None,
        findings: Sequence[Finding] = (),
        labels: Sequence[str] | pd.Index | None = None,
    ) -> Flags:
        """Check a quantity with a row for each of `genes`, or of `labels`, and say which rows agree.

        Only the rows in `where` are entered.
        """
        limit = TOLERANCES[tolerance]
        pairs = worst_pairs(limit, ours, reference, scale)
        table = judged(self.genes if labels is None else labels, pairs, limit.limit, findings)
        per_gene = labels is None or self.stage == "filter"
        self.checks.append(
            Check(self.stage, quantity, limit, per_gene, table if where is None else table[where])
        )
        return pairs[2] <= limit.limit

    def compare_names(
        self, quantity: str, ours: Sequence[str], reference: Sequence[str] | np.ndarray
    ) -> bool:
        """Check two lists of names, place by place, and say whether they are the same."""
        pairs = np.array(list(zip_longest(ours, reference, fillvalue="(none)")), dtype=object).reshape(-1, 2)
        errors = (pairs[:, 0] != pairs[:, 1]).astype(float)
        table = judged([str(place + 1) for place in range(len(pairs))], (pairs[:, 0], pairs[:, 1], errors), 0)
        self.checks.append(Check(self.stage, quantity, TOLERANCES["identical"], False, table))
        return not errors.any()

    def unblemished(self) -> Flags:
        """The genes with nothing unexplained so far."""
        failed = [check.unexplained.index for check in self.checks if check.per_gene]
        return ~self.genes.isin([gene for genes in failed for gene in genes])

    def has_failed(self) -> bool:
        """Whether anything is unexplained so far."""
        return any((check.table["verdict"] == UNEXPLAINED).any() for check in self.checks)

    def explained(self, *stages: str) -> list[Finding]:
        """The differences that have explained some gene in these stages, with their evidence."""
        found = []
        for check in self.checks:
            if check.per_gene and check.stage in stages:
                rows = check.table[check.table["verdict"] == EXPLAINED]
                for name, group in rows.groupby("difference", sort=False):
                    evidence = group["evidence"].reindex(self.genes)
                    holds = evidence.notna().to_numpy()
                    found.append(Finding(Explanation(str(name)), holds, evidence.to_numpy().__getitem__))
        return found


def agrees(tolerance: str, ours: Any, reference: Any, scale: Floats | float | None = None) -> Flags:
    """Which rows are within a tolerance, without entering a check."""
    limit = TOLERANCES[tolerance]
    return worst_pairs(limit, ours, reference, scale)[2] <= limit.limit


def own_size(reference: Floats) -> Floats:
    """The scale of a statistic that may be zero."""
    return 1 + np.abs(reference)
