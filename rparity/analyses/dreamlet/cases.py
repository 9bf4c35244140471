"""`dreamlet`, against dreamlet itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

import cytepool
from cytepool.formula import Design, parse_formula
from rparity import bridge
from rparity.analyses.dream.cases import DreamVoom
from rparity.analyses.dreamlet.whole_table import check_whole_table
from rparity.analyses.limma.result_tables import R_TABLE_OPTIONS
from rparity.analyses.study.cases import is_same_choice, r_model
from rparity.analyses.study.checking import check_users_result, users_result
from rparity.analyses.study.options import Options
from rparity.engine import Call, Case, Ledger, NothingLeft
from rparity.engine.cases import Parts

THRESHOLDS = {"min_cells": 5, "min_samples": 4, "min_count": 5, "min_prop": 0.4}
"""dreamlet's, stated apart from cytepool's so that they check them."""

N_CELLS = "n_cells"


@dataclass(frozen=True, eq=False, repr=False)
class Dreamlet(Case):
    """`aggregateToPseudoBulk`, `processAssays`, `dreamlet` and `topTable`, with cytepool under `like_r`.

    Attributes:
        counts: Genes by profiles.
        profiles: Their labels, numbers of cells and the columns of the formula.
        labels: The columns that name the sample and the cell type.
        options: Those that were given, of the analysis and of its tables.
        features: The genes of the smaller cube that both sides fit. The filter is compared on all.
    """

    analysis, needs, stages = "dreamlet", ("dreamlet",), DreamVoom.stages

    counts: pd.DataFrame
    profiles: pd.DataFrame
    labels: Sequence[str]
    formula: str
    options: Mapping[str, Any]
    features: Sequence[str] | None = None

    @classmethod
    def of(
        cls,
        name: str,
        cube: "cytepool.Cube",
        formula: str,
        features: Sequence[str] | None = None,
        **options: Any,
    ) -> "Dreamlet":
        """The case of a cube whose genes have distinct names."""
        labels = [cube.sample_column, cube.cell_type_column]
        columns = dict.fromkeys([*labels, N_CELLS, *parse_formula(formula).variables])
        profiles = cube.profiles[list(columns)].reset_index(drop=True).rename(index=str)
        counts = pd.DataFrame(cube.counts.T.astype(float), cube.features.index, profiles.index)
        return cls(name, counts, profiles, labels, formula, dict(sorted(options.items())), features)

    def as_recorded(self, recorded: Parts) -> Self:
        features = recorded.description.get("features")
        features = features.get("value") if isinstance(features, Mapping) else None
        return replace(self, features=features) if is_same_choice(self.features, features) else self

    def cube(self, genes: Sequence[str] | None = None) -> "cytepool.Cube":
        """Of these genes, or of all."""
        counts = self.counts if genes is None else self.counts.loc[list(genes)]
        sample, cell_type = self.labels
        return cytepool.Cube(
            counts.to_numpy().T.astype(np.int64), self.profiles, counts[[]], sample, cell_type
        )

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        """The data and the options of the call that a user would make."""
        return self.cube(), {"like_r": True, **self.options}

    @cached_property
    def tested(self) -> dict[str, Any]:
        """Each tabulated or jointly tested column, as text or as weights."""
        options = Options(**self.options)
        return {name: options.contrasts.get(name, name) for name in (*self.tabulated, *options.f_test)}

    @cached_property
    def tabulated(self) -> list[str]:
        """By default the contrasts, or else the coefficients after the first, which is a level."""
        options, fixed = Options(**self.options), parse_formula(self.formula).fixed_only()
        return list(
            options.coef
            or options.contrasts
            or Design.from_formula(fixed, self.profiles).coefficient_names[1:]
        )

    def cube_for_r(self) -> dict[str, Any]:
        """What R's `as_pseudobulk` takes."""
        labels = self.profiles[list(self.labels)].astype(str).set_axis(["sample", "cell_type"], axis=1)
        return {
            "counts": bridge.Matrix(self.counts),
            "profiles": self.profiles[[*dict.fromkeys([N_CELLS, *parse_formula(self.formula).variables])]],
            "labels": labels.assign(n_cells=self.profiles[N_CELLS]),
        }

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        options = Options(**{"span": "auto", **THRESHOLDS, **self.options}).for_r() | R_TABLE_OPTIONS
        return "run_dreamlet", {
            **self.cube_for_r(),
            "features": self.features,
            "model": r_model(self.formula),
            "options": options | {"coef": self.tabulated, "tested": self.tested},
        }

    def compare(self, ledger: "Ledger[Dreamlet]") -> None:
        self._check_filter(ledger)
        if ledger.has_failed():
            raise NothingLeft(
                "R and cytepool keep different genes or samples, so later stages cannot be compared"
            )
        ledger.stage, options = "end to end", {**self.options, "coef": self.tabulated}
        call = Call(self.cube(self.features), self.formula, None, options | {"like_r": True})
        result = users_result(cytepool.dreamlet, call)
        for number, name in enumerate(ledger["fitted/names"], 1):
            if name in result.cell_types:
                self._check_cell_type(ledger, f"fitted/{number}/", call, result, name)
        if lost := sorted(set(result.cell_types) ^ set(ledger["fitted/names"])):
            ledger.not_checked["fit"] = f"only one side can fit the chosen genes of {lost[0]!r}"
        check_whole_table(ledger, result)

    def _check_filter(self, ledger: "Ledger[Dreamlet]") -> None:
        """The cell types, samples, genes and libraries of the whole cube."""
        chosen = {
            name: value for name, value in self.options.items() if name in (*THRESHOLDS, "normalization")
        }
        result, ledger.stage = (
            cytepool.dreamlet(self.cube(), "~ 1", like_r=True, span=0.5, **chosen),
            "filter",
        )
        if not ledger.compare_names(
            "cell types", sorted(result.cell_types), sorted(ledger["filtered/names"])
        ):
            raise NothingLeft("the cell types differ")
        for number, name in enumerate(ledger["filtered/names"], 1):
            data, genes, ledger.stage = result.parts[name].data, self.counts.index, "filter"
            samples = ledger[f"filtered/{number}/samples"]
            kept = genes.isin(data.features), genes.isin(ledger[f"filtered/{number}/genes"])
            ledger.compare(f"genes of {name}", "identical", *kept, genes=name + ": " + genes)
            if ledger.compare_names(f"samples of {name}", sorted(data.samples.index), sorted(samples)):
                ledger.stage, order = "normalisation", data.samples.index.get_indexer(samples)
                ours = np.array([data.library_sizes, data.norm_factors]).T[order]
                theirs = np.column_stack(
                    [ledger[f"filtered/{number}/{each}"] for each in ("library_sizes", "factors")]
                )
                ledger.compare(f"libraries of {name}", "closed form", ours, theirs, labels=samples)

    def _check_cell_type(
        self, ledger: "Ledger[Dreamlet]", folder: str, call: Call, result: Any, name: str
    ) -> None:
        """Stage by stage as a study of its own, and then the result of `cytepool.dreamlet` against those."""
        outputs = {
            key.removeprefix(folder): each
            for key, each in ledger.recording.outputs.items()
            if key.startswith(folder)
        }
        part = result.parts[name]
        formula, is_whole = str(part.design.formula), part.design.formula == parse_formula(self.formula)
        own = Design.from_formula(formula, part.data.samples).coefficient_names
        if "genes" not in outputs or (is_whole and own != tuple(outputs["design/coefficients"])):
            ledger.not_checked["fit"] = f"dreamlet fits {name!r} without some of the terms or tests"
            return
        columns, samples = list(outputs["columns"]), outputs["design/samples"]
        weights = dict(zip(columns, outputs["design/contrasts"].tolist(), strict=True))
        given = Options(**self.options)
        case = DreamVoom.of(
            name,
            call.data[name].loc[outputs["genes"], samples],
            call.data.profiles.iloc[call.data.rows(name)].set_axis(call.data[name].columns).loc[samples],
            formula,
            **{key: value for key, value in self.options.items() if key not in THRESHOLDS}
            | {
                "contrasts": {
                    each: self.tested[each] if isinstance(self.tested[each], str) else weights[each]
                    for each in columns
                },
                "coef": [each for each in self.tabulated if each in columns],
                "f_test": given.f_test if set(given.f_test) <= set(columns) else (),
                "span": self.options.get("span", "auto"),
                "exact_contrasts": self.options.get("exact_contrasts", False),
                "library_sizes": outputs["normalisation/library_sizes"],
                "norm_factors": outputs["normalisation/factors"],
                "filter_features": False,
                "min_residual_df": 1,
                "normalization": "none" if (outputs["normalisation/factors"] == 1).all() else "TMM",
            },
        )
        inner = ledger.include(replace(ledger.recording, case=case, outputs=outputs))
        inner.run(partial(check_users_result, case, call, result, name, stage="end to end"))
