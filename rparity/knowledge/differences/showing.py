"""A difference's case: run it in R, keep it as a recording, and give the same study to cytepool."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import cytepool
from cytepool.errors import InputError
from rparity import bridge
from rparity.cases import Case
from rparity.knowledge.differences.model import PAIRED, Difference
from rparity.recordings import Recording, RecordingError, load_recording
from rparity.tolerances import TOLERANCES

_DEFINITION = re.compile(r"^(\w+) <- (?:.*\{\n(?: .*\n)*\}|.*)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Shown:
    """The study of a case, and R's results for it, which `shown["name"]` gives.

    The study has `counts`, log `values` and `weights`, each features by samples.
    """

    recording: Recording

    def __getitem__(self, name: str) -> Any:
        return self.recording.outputs[name]

    @property
    def samples(self) -> pd.DataFrame:
        """The sample table."""
        return self.recording.case.samples

    def table(self, name: str) -> pd.DataFrame:
        """One of the study's matrices, with the names that R gave its genes."""
        genes = [f"g{row + 1:03d}" for row in range(len(self[name]))]
        return pd.DataFrame(self[name].copy(), index=genes, columns=self.samples.index)

    def voom(self, formula: str = PAIRED, data: Any = None, **options: Any) -> Any:
        """cytepool's weights for the counts as they are: no filter and no normalisation."""
        data = self.table("counts") if data is None else data
        return cytepool.voom(
            data, formula, samples=self.samples, filter_features=False, normalization="none", **options
        )

    def dream(
        self, formula: str = PAIRED, data: Any = None, *, weighted: bool = False, **options: Any
    ) -> Any:
        """cytepool's fit of the log values."""
        data = self.table("values") if data is None else data
        options = {"samples": self.samples, "check_scale": False} | options
        return cytepool.dream(data, formula, weights=self.table("weights") if weighted else None, **options)

    def fractions(self, formula: str, data: Any = None, **options: Any) -> pd.DataFrame:
        """cytepool's variance partition of the log values."""
        data = self.table("values") if data is None else data
        return cytepool.variance_partitioning(data, formula, **{"samples": self.samples} | options).fractions

    @staticmethod
    def rows(result: Any, coef: Any = "groupb", **options: Any) -> pd.DataFrame:
        """A table of results in the order of the genes."""
        return result.top_table(coef, sort_by="none", **options)

    @staticmethod
    def gaps(ours: ArrayLike, r: ArrayLike) -> dict[str, float]:
        """The `median` and `largest` relative difference, which must be more than the loosest tolerance."""
        gap = np.abs(np.asarray(r, dtype=float) / np.asarray(ours, dtype=float) - 1)
        Shown.require(gap.max() > TOLERANCES["statistic"].limit, "the two sides differ")
        return {"median": float(np.median(gap)), "largest": float(gap.max())}

    @staticmethod
    def agree(ours: ArrayLike, r: ArrayLike, tolerance: str = "statistic") -> None:
        """Require that cytepool's values are R's, within the named tolerance."""
        limit = TOLERANCES[tolerance]
        error = limit.errors(np.asarray(ours, dtype=float), np.asarray(r, dtype=float)).max()
        Shown.require(error <= limit.limit, f"the values agree within {limit}, as they are {error:.2g} apart")

    @staticmethod
    def refuses(analyse: Callable[[], object]) -> None:
        """Require that cytepool refuses an input."""
        try:
            analyse()
        except InputError:
            return
        raise AssertionError("the case does not show that cytepool refuses the input")

    @staticmethod
    def require(holds: Any, what: str) -> None:
        """Require something that the text of the difference says."""
        if not holds:
            raise AssertionError(f"the case does not show that {what}")


def runnable_script(difference: Difference) -> str:
    """A script that runs the case in plain R, and prints its study and results."""
    start = 'invisible(need("edgeR", "variancePartition"))'
    return f"{_definitions('need')}\n\n{r_script(difference)}\n\n{start}\nstr({_function(difference)}())"


def r_script(difference: Difference) -> str:
    """The R function of the case, after every helper that it uses."""
    return _definitions(_function(difference))


def _definitions(function: str) -> str:
    sources = (file.read_text(encoding="utf-8") for file in Path(__file__).parents[2].rglob("*.R"))
    definitions = {match[1]: match[0] for source in sources for match in _DEFINITION.finditer(source)}
    names = [function]
    for name in names:
        names += sorted(set(re.findall(r"\btoy_\w+", definitions[name])).difference(names))
    return "\n\n".join(definitions[name] for name in reversed(names))


def run_in_r(difference: Difference) -> Shown:
    """Run the case on live R. The recording's case is the sample table: R itself simulates the rest."""
    bridge.require("edgeR", "variancePartition")
    answer = bridge.call(_function(difference))
    outputs = dict(answer.value)
    columns = outputs.pop("samples")
    samples = pd.DataFrame(columns, index=outputs.pop("sample_names"))
    case = Case(difference.name, "model_matrix", None, samples, "~ " + " + ".join(columns))
    return Shown(Recording(case, outputs, r_script(difference), bridge.installed(), answer.warnings))


def replay(difference: Difference, folder: Path) -> Shown:
    """The case as recorded in `folder`. Raises `RecordingError` if its R code has changed since."""
    recording = load_recording(folder / f"{difference.name}.npz")
    if recording.call != r_script(difference):
        raise RecordingError(
            f"the R code of {difference.name} changed since it was recorded: record it again"
        )
    return Shown(recording)


def _function(difference: Difference) -> str:
    return f"difference_{difference.name.replace('-', '_')}"
