"""Type I error and false discovery rate of each df method on simulated counts, for docs/calibration.md."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import cytepool
from cytepool.formula import parse_formula
from cytepool.simulate import simulate_counts
from cytepool.stats import adjust_p_values
from rparity import bridge

FORMULA = "~ visit + arm + (1|donor)"
EFFECTS = {"within donors": "visitsecond", "between donors": "armtreated"}
METHODS = ("satterthwaite", "kenward-roger", "kenward-roger-weighted")
LIBRARIES = {"even": 1, "100-fold": 100}
LEVEL = 0.05

Study = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]


def simulate(n_samples: int, spread: float, n_genes: int, seed: int) -> Study:
    """Counts, samples, and which effects are zero. Each donor is seen twice, and is in one of two arms."""
    donor, visit = np.divmod(np.arange(n_samples), 2)
    columns = {
        "donor": [f"d{each}" for each in donor],
        "visit": np.where(visit, "second", "first"),
        "arm": np.where(donor % 2, "treated", "control"),
    }
    samples = pd.DataFrame(columns, index=[f"s{each}" for each in range(n_samples)])
    sizes = np.random.default_rng([seed, 2]).permutation(np.geomspace(1, spread, n_samples))
    counts, effects = simulate_counts(samples, FORMULA, n_features=n_genes, seed=seed, library_sizes=sizes)
    return counts, samples, effects[list(EFFECTS.values())] == 0


def our_p_values(study: Study, span: float | None = None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each method's moderated p-values, genes by effects, and then the last method's without moderation."""
    counts, samples, _ = study
    weighted = cytepool.voom(counts, FORMULA, samples=samples, span=span, n_threads=1)
    for method in METHODS:
        result = cytepool.dream(weighted, FORMULA, ddf=method, n_threads=1)
        yield method, _p_values(result, moderated=True)
    yield f"{method}, not moderated", _p_values(result, moderated=False)


def _p_values(result: cytepool.DifferentialExpression, *, moderated: bool) -> pd.DataFrame:
    tables = {coef: result.top_table(coef, moderated=moderated, sort_by="none") for coef in EFFECTS.values()}
    return pd.DataFrame({coef: table["P.Value"] for coef, table in tables.items()})


def outcomes(p: pd.DataFrame, is_null: pd.DataFrame, **labels: object) -> Iterator[dict[str, object]]:
    """For each effect: the shares of null genes called, and the shares of false and of found discoveries."""
    for effect, coef in EFFECTS.items():
        values = p[coef].dropna()
        null = is_null.loc[values.index, coef]
        called = adjust_p_values(values.to_numpy()) < LEVEL
        yield labels | {
            "Effect": effect,
            "p < 0.05": (values[null] < LEVEL).mean(),
            "p < 0.001": (values[null] < 0.001).mean(),
            "FDR": (called & null).sum() / max(called.sum(), 1),
            "Power": called[~null].mean(),
        }


def alone(n_genes: int, replicates: int) -> pd.DataFrame:
    """cytepool's rates, as means over replicate studies."""
    rows = []
    for n_samples in (12, 24):
        for libraries, spread in LIBRARIES.items():
            for seed in range(replicates):
                study = simulate(n_samples, spread, n_genes, seed)
                for method, p in our_p_values(study):
                    rows += outcomes(p, study[2], Samples=n_samples, Libraries=libraries, Method=method)
    rates = pd.DataFrame(rows).groupby(["Samples", "Libraries", "Effect", "Method"], sort=False)
    table = rates.mean().map("{:.1%}".format)
    table["p < 0.001"] = rates["p < 0.001"].mean().map("{:.2%}".format)
    table["FDR"] += (rates["FDR"].sem() * 100).map(" ± {:.1f}".format)
    return _in_order(table)


def beside_r(n_genes: int) -> pd.DataFrame:
    """The same genes through both, with R's span: null genes with p < 0.05, and false of all discoveries."""
    rows = []
    for libraries, spread in LIBRARIES.items():
        study = counts, samples, is_null = simulate(12, spread, n_genes, seed=0)
        ours = dict(our_p_values(study, span=0.5))
        genes, coefs = ours[METHODS[0]].index, list(EFFECTS.values())
        arguments = bridge.Matrix(counts.loc[genes]), samples, parse_formula(FORMULA), coefs
        for method, values in bridge.call("calibration_p_values", *arguments).value.items():
            sides = {"cytepool": ours[method], "R": pd.DataFrame(values, genes, coefs)}
            for effect, coef in EFFECTS.items():
                row = {"Libraries": libraries, "Effect": effect, "Method": method}
                for side, p in sides.items():
                    tested = p[coef].dropna()
                    null, called = is_null.loc[tested.index, coef], adjust_p_values(tested.to_numpy()) < LEVEL
                    row[f"p < 0.05, {side}"] = f"{(tested[null] < LEVEL).mean():.1%}"
                    row[f"False discoveries, {side}"] = f"{(called & null).sum()} of {called.sum()}"
                rows.append(row)
    table = _in_order(pd.DataFrame(rows).set_index(["Libraries", "Effect", "Method"]))
    return table.iloc[:, [0, 1, 2, 3, 5, 4, 6]]


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """The rows sorted by their labels, each label in the order in which it first appears."""
    rows = table.reset_index()
    return rows.sort_values(list(table.index.names), key=lambda labels: pd.Series(labels.factorize()[0]))


def markdown(table: pd.DataFrame) -> str:
    """The table, to paste into the page."""
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, default=5_000, help="genes in each of cytepool's own studies")
    parser.add_argument("--replicates", type=int, default=40, help="such studies for each setting")
    parser.add_argument("--r-genes", type=int, default=700, help="genes that R also runs; 0 needs no R")
    options = parser.parse_args()
    if options.replicates:
        print(markdown(alone(options.genes, options.replicates)), flush=True)
    if options.r_genes:
        print(markdown(beside_r(options.r_genes)))


if __name__ == "__main__":
    main()
