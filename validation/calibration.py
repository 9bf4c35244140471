"""False discoveries and power of the default test, for docs/calibration.md.

    python -m validation.calibration [FOLDER]

Without a FOLDER only simulated studies are run. It holds a folder for each real study, with counts.tsv.gz and
samples.tsv, and kang_8x2/pseudobulk.h5ad. The exit status is 1 if an error rate is above its bound or, where
the model is right, the corrections cost over two points of power or rank the genes worse.
"""

import argparse
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.options import among
from validation.calibration_peers import PEERS, peer_tables
from validation.calibration_real import HARD, REAL, UNCHANGED, Real
from validation.calibration_simulated import RIGHT_MODELS, WRONG_MODELS, Simulated
from validation.calibration_trials import Tests, Trial

LEVEL, TREAT_LFC = 0.05, 0.3
SIMULATED_BOUND, REAL_BOUND, MEAN_BOUND, POWER_LOSS = 0.07, 0.09, 0.055, 0.02

METHODS = ("default", "plain", "dream")
"""The second is the default without its corrections for a wrong model, and with R's filter."""

_PLAIN = {"sandwich": False, "random_block": False, "test_unreliable": True, "centering": False}
_PLAIN |= {"low_count_moderation": False}


def _options(method: str, trial: Trial) -> dict[str, Any]:
    if method != "plain":
        return {"like_r": method == "dream"}
    return among(trial.function, _PLAIN | {"min_count": 5 if trial.is_pseudobulk else 10})


def outcome(table: pd.DataFrame, changed: pd.Series) -> dict[str, float]:
    """From a table sorted by p-value: its false share, and the recall at the nominal and at a true 5%."""
    table = table[table["P.Value"].notna()]
    true, called = changed[table.index].to_numpy(), table["adj.P.Val"].to_numpy() < LEVEL
    found = np.cumsum(true)
    honest = found >= (1 - LEVEL) * np.arange(1, len(true) + 1)
    total = changed.sum() or np.nan
    return {
        "FDR": (called & ~true).sum() / max(called.sum(), 1),
        "power": (called & true).sum() / total,
        "recall": found[honest].max(initial=0) / total,
    }


def _effect_sizes(result: cytepool.DifferentialExpression, coef: str, effects: pd.Series) -> dict[str, float]:
    """The share of 95% intervals that miss the true effect, and the false share of `treat`'s calls."""
    table = result.top_table(coef, confint=True, treat_lfc=TREAT_LFC).dropna(subset="P.Value")
    missed = ~effects[table.index].between(table["CI.L"], table["CI.R"])
    return {"missed": missed.mean(), "treat": outcome(table, effects.abs() > TREAT_LFC)["FDR"]}


def _outcomes(trial: Trial, tests: Tests, methods: Sequence[str]) -> Iterator[dict[str, Any]]:
    for method in methods:
        result = trial.analyse(**_options(method, trial), n_threads=1)
        for test, coef in tests.items():
            row = {"test": test, "method": method, **outcome(result.top_table(coef), trial.changed(coef))}
            if method == "default" and isinstance(coef, str):
                row |= _effect_sizes(result, coef, trial.effects[coef])
            yield row


def measure(
    setting: Simulated | Real, repeats: int, methods: Sequence[str] = METHODS, peers: int = 0, **source: Path
) -> pd.DataFrame:
    """A row for each test, with the mean of each outcome over the repeats, and some standard errors.

    The first `peers` repeats also go through edgeR and limma-voom, if R has them.
    """
    rows, first = [], []
    for repeat in range(repeats):
        trial = setting.trial(np.random.default_rng([zlib.crc32(setting.name.encode()), repeat]), **source)
        rows += [row | {"repeat": repeat} for row in _outcomes(trial, setting.tests, methods)]
        first += [trial] * (repeat < peers)
    for repeat, test, method, table in peer_tables(first, setting.tests):
        found = outcome(table, first[repeat].changed(setting.tests[test]))
        rows.append({"test": test, "method": method, "repeat": repeat, **found})
    wide = pd.DataFrame(rows).pivot(index=["test", "repeat"], columns="method").astype(float)
    wide.columns = [" ".join(column) for column in wide.columns]
    wide["gain"] = wide["recall default"] - wide.get("recall dream", np.nan)
    wide["change"] = wide["recall default"] - wide.get("recall plain", np.nan)
    by_test = wide.groupby("test")
    errors = by_test[["FDR default", "gain", "change"]].sem().add_suffix(" SE")
    return by_test.mean().join(errors).loc[list(setting.tests)]


@dataclass(frozen=True)
class Table:
    """Some settings, and what is asked of them.

    Attributes:
        bound: The limit on the false discovery rates, and on the share of intervals that miss. None is for
            studies without any effect, which show a limit of the method and are only reported.
        is_right: Whether their models are right. Then the default stands beside dream, and else beside peers.
    """

    title: str
    settings: Sequence[Simulated | Real]
    bound: float | None
    is_right: bool

    @property
    def columns(self) -> dict[str, str]:
        """By its heading, the outcomes in a cell."""
        if self.bound is None:
            return {"Default": "{FDR default:.0f}", "Plain": "{FDR plain:.0f}", "dream": "{FDR dream:.0f}"}
        own = {"FDR": "{FDR default:.1f}±{FDR default SE:.1f}", "Power": "{power default:.2g}"}
        own |= {"Intervals miss": "{missed default:.1f}", "FDR, treat": "{treat default:.1f}"}
        others = {"Plain": "plain"} | (
            {"dream": "dream"} if self.is_right else {name: name for name in PEERS}
        )
        cells = own | {
            heading: f"{{FDR {name}:.1f}} / {{power {name}:.2g}}" for heading, name in others.items()
        }
        return cells | ({"Recall gained": "{change:+.1f} / {gain:+.1f}"} if self.is_right else {})

    def holds(self, setting: Simulated | Real, found: pd.DataFrame) -> pd.Series:
        """Whether each test is within its bounds."""
        if self.bound is None:
            return pd.Series(True, found.index)
        holds = ~(found.filter(["FDR default", "treat default", "missed default"]) > self.bound).any(axis=1)
        if self.is_right and isinstance(setting, Simulated):
            holds &= found["power default"] >= found["power plain"] - POWER_LOSS
            holds &= found["change"] >= -2 * found["change SE"] - 0.001
        return holds

    def report(self, options: argparse.Namespace) -> pd.DataFrame:
        """Print the rows as they come, and return them with whether each holds its bounds."""
        headings = ["Study (repeats)", "Test", *self.columns]
        print(f"\n{self.title}\n\n|{'|'.join(headings)}|\n{'|---' * len(headings)}|")
        tables = []
        for setting in self.settings:
            repeats = max(2, round(options.share * setting.studies))
            source = {"root": options.folder} if isinstance(setting, Real) else {}
            methods, peers = (METHODS, 0) if self.is_right else (METHODS[:2], options.peers)
            found = measure(setting, repeats, methods, peers, **source)
            name, found["holds"] = f"{setting.name} ({repeats:,})", self.holds(setting, found)
            for test, row in found.iterrows():
                percent = defaultdict(lambda: np.nan, 100 * row)
                cells = (cell.format_map(percent) for cell in self.columns.values())
                line = "|".join([name, str(test), *("" if "nan" in cell else cell for cell in cells)])
                print(f"|{line}|{'' if row['holds'] else ' MISSED'}", flush=True)
                name = ""
            tables.append(found)
        table = pd.concat(tables)
        print(f"\nMean FDR: {table['FDR default'].mean():.1%}. Plain: {table['FDR plain'].mean():.1%}")
        return table


TABLES = {
    "right": Table("Simulated, with the right model", RIGHT_MODELS, SIMULATED_BOUND, True),
    "wrong": Table("Simulated, with a wrong model", WRONG_MODELS, SIMULATED_BOUND, False),
    "real": Table("Real studies", REAL, REAL_BOUND, True),
    "hard": Table("Real studies, made hard", HARD, REAL_BOUND, False),
    "unchanged": Table("Real studies without any effect", UNCHANGED, None, True),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="where the real studies are")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES), help="by default, all")
    parser.add_argument("--only", default="", help="run the settings whose names hold this text")
    parser.add_argument("--share", type=float, default=1.0, help="multiplies the number of repeats")
    parser.add_argument("--peers", type=int, default=5, help="the repeats that edgeR and limma-voom get")
    options, holds = parser.parse_args(), True
    for table in map(TABLES.__getitem__, options.tables):
        available = [each for each in table.settings if options.folder or isinstance(each, Simulated)]
        if chosen := [each for each in available if options.only in each.name]:
            found = replace(table, settings=chosen).report(options)
            if table.bound is not None:
                holds = holds and found["holds"].all() and found["FDR default"].mean() <= MEAN_BOUND
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
