"""A difference's case in R: its script, running it, and replaying its recording."""

import re
from pathlib import Path

import pandas as pd

from rparity import bridge
from rparity.analyses.designs.cases import ModelMatrix
from rparity.engine import Recording, RecordingError, open_recording
from rparity.knowledge.differences.declaration import Difference
from rparity.knowledge.differences.examples import Example

_DEFINITION = re.compile(r"^(\w+) <- (?:.*\{\n(?: .*\n)*\}|.*)$", re.MULTILINE)


def runnable_script(difference: Difference) -> str:
    """A script that runs the case in plain R, and prints its study and results."""
    start = f"invisible(need({', '.join(map(repr, difference.needs))}))"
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


def run_in_r(difference: Difference) -> Example:
    """Run the case on live R. The recording's case is the sample table: R itself simulates the rest."""
    bridge.require(*difference.needs)
    answer = bridge.call(_function(difference))
    outputs = dict(answer.value)
    columns = outputs.pop("samples")
    samples = pd.DataFrame(columns, index=outputs.pop("sample_names"))
    case = ModelMatrix(difference.name, pd.DataFrame(), samples, "~ " + " + ".join(columns))
    return Example(Recording(case, outputs, r_script(difference), bridge.installed(), answer.warnings))


def replay(difference: Difference, folder: Path) -> Example:
    """The case as recorded in `folder`. Raises `RecordingError` if its R code has changed since."""
    recording = open_recording(folder / f"{difference.name}.npz", [ModelMatrix])
    if recording.call != r_script(difference):
        raise RecordingError(
            f"the R code of {difference.name} changed since it was recorded: record it again"
        )
    return Example(recording)


def _function(difference: Difference) -> str:
    return f"difference_{difference.name.replace('-', '_')}"
