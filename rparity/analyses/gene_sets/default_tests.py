"""What the default tests of sets take from the residuals, which R lacks, worked out gene by gene."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import orth
from scipy.stats import gmean, trim_mean

from cytepool.arrays import Floats, Integers
from rparity.analyses.gene_sets.tables import comparable
from rparity.analyses.limma.sandwich import DENSE_OPERATIONS, dense_sandwich
from rparity.engine import Ledger, own_size

_TRIM, _MOST_GENES = 0.3, 2_000


def _scores(tests: Any, group: str | None, gene: int) -> Floats:
    found = dense_sandwich(tests, group, gene)
    return np.asarray(np.sign(found["scores"]) * np.sqrt(found["parts"][1]))


def _linear_residuals(fit: Any, is_weighted: bool) -> Callable[[int], Floats]:
    """Gives a gene's residuals, with zero for a missing value.

    Weighted ones are brought into the space that the samples' typical weights leave, which all genes share.
    """
    x = fit.design.matrix / np.linalg.norm(fit.design.matrix, axis=0)
    roots = np.sqrt(np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape))
    taken = orth(gmean(roots, axis=1)[:, None] * x)

    def residuals(gene: int) -> Floats:
        seen, y = ~np.isnan(fit.values[:, gene]), np.nan_to_num(fit.values[:, gene])
        root = roots[:, gene] * seen
        plain = y - x @ np.linalg.lstsq(root[:, None] * x, root * y, rcond=None)[0]
        if is_weighted:
            return np.asarray(root * plain - taken @ (taken.T @ (root * plain)))
        return np.asarray(seen * (plain - plain[seen].mean()))

    return residuals


class DefaultTests:
    """One contrast of a result, whose own tests of the genes are taken as right.

    Attributes:
        residuals: Gives those of a gene. None if the contrast's residuals are not worked out here.
        df: The dimensions that they are worth.
    """

    def __init__(self, part: Any, tests: Any, is_weighted: bool) -> None:
        self.part, self.tests, self.moderated = part, tests, part.moderated(tests)
        self.tested, design = np.isfinite(self.moderated.t[:, 0]), part.design
        correction = part.sandwich and part.sandwich.corrections(tests, part.prior)[0]
        self.residuals: Callable[[int], Floats] | None = None
        self.df, self.most_genes = design.n_samples - np.linalg.matrix_rank(design.matrix), _MOST_GENES
        if correction:
            self.residuals = cache(partial(_scores, tests, correction.group))
            clusters = len(self.residuals(int(self.tested.argmax())))
            self.df = np.clip(round(np.median(self.moderated.prior.df[self.tested])), 1, clusters)
            self.most_genes = min(_MOST_GENES, int(DENSE_OPERATIONS / design.n_samples**3))
        elif not design.random_terms and part.correlation is None and tests.exact:
            self.residuals = cache(_linear_residuals(part.fit, is_weighted))

    def affordable(self, rows: pd.DataFrame, sets: Mapping[str, Integers]) -> dict[Any, Integers]:
        """The tested members of the sets, from the top of the table, as far as time allows."""
        chosen, genes = {}, set[int]()
        for name in rows.index if self.residuals else ():
            members = sets[str(name)][self.tested[sets[str(name)]]]
            if len(genes.union(members)) <= self.most_genes:
                chosen[name] = members
                genes.update(members)
        return chosen

    def _directions(self, members: Integers) -> Floats:
        assert self.residuals is not None
        rows = np.array([self.residuals(gene) for gene in members])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    def correlation(self, members: Integers) -> float:
        """The mean cosine between two members' residuals."""
        rows = self._directions(members)
        return float((rows @ rows.T)[np.triu_indices(len(rows), 1)].mean()) if len(rows) > 1 else np.nan

    def fry_p_value(self, members: Integers) -> float:
        """After centring it is the larger of two: about zero, and about the estimates' trimmed mean."""
        estimates = self.moderated.estimate[:, 0]
        centres = [0, trim_mean(estimates[self.tested], _TRIM)] if self.part.data.shifts else [0]
        t = np.array([self._fry_t(members, estimates[members] - centre) for centre in centres])
        return 1.0 if t.min() < 0 < t.max() else float(2 * special.stdtr(self.df, -np.abs(t).min()))

    def _fry_t(self, members: Integers, estimates: Floats) -> float:
        """Each gene is scaled by a moderated variance that counts its estimate as one more residual."""
        prior, df = self.moderated.prior, self.moderated.df_total[members, 0]
        t = estimates / self.moderated.standard_error[members, 0]
        scale = np.sqrt((df + 1) / (df + t**2))
        own = np.sqrt(prior.variance / prior.posterior_variance)[members]
        return float(scale @ t / np.linalg.norm((scale * own) @ self._directions(members)))

    def compare(
        self, ledger: Ledger[Any], rows: pd.DataFrame, sets: Mapping[str, Integers], column: str
    ) -> list[str]:
        """Check a column, `Correlation` or fry's `PValue`, and say what of it could not be checked."""
        chosen = self.affordable(rows, sets)
        if chosen:
            work_out = self.correlation if column == "Correlation" else self.fry_p_value
            found = rows.loc[list(chosen), column], np.array([work_out(each) for each in chosen.values()])
            ours, expected = (comparable(column, each) for each in found)
            scale, labels = 1.0 if column == "Correlation" else own_size(expected), list(map(str, chosen))
            ledger.compare(
                f"{column}, from the residuals", "mixed fit", ours, expected, scale=scale, labels=labels
            )
        if chosen and column == "Correlation":
            df = min(self.df, self.tests.df[self.tested].mean(), self.tested.sum() - 2)
            ledger.compare("df", "closed form", rows["df"].iloc[:1], [df], labels=["all sets"])
        left = len(rows) - len(chosen)
        return [f"the {column} of {left:,} of your {len(rows):,} sets was taken as it stands"] * bool(left)
