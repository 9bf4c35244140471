"""Run the manual's examples. `python -m tests.docs.render` brings their output and pictures up to date.

A `text` block straight after a Python or shell block holds what that block prints. A picture in `pictures/`
straight after either holds the figure that the block draws.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from typer.testing import CliRunner

from cytepool.cli import app
from cytepool.cube.simulation import simulate_cells
from cytepool.simulate import simulate_counts, simulate_measurements
from tests.docs.pages import PAGES, ROOT, commands, read

PICTURES = ROOT / "docs" / "pictures"
EXAMPLE = re.compile(
    r"^```(?P<language>python|py|sh)\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n```text\n(?P<output>(?:(?!```).*\n)*)```\n)?"
    r"(?:\n!\[.*\]\(\S*pictures/(?P<picture>\S+)\)\n)?",
    re.MULTILINE,
)


def write_example_files(folder):
    """The files that the pages name, small enough for R to analyse in seconds."""
    rng = np.random.default_rng(0)
    donor, visit = np.divmod(np.arange(24), 3)
    columns = {
        "donor": [f"donor{index + 1}" for index in donor],
        "group": np.array(["healthy", "sick"])[donor % 2],
        "time": [f"T{index + 1}" for index in visit],
        "age": rng.integers(20, 80, 8)[donor],
        "rin": rng.uniform(6, 10, 24).round(1),
        "batch": rng.permutation(list("abc") * 8),
    }
    samples = pd.DataFrame(columns, index=pd.Index([f"s{index + 1}" for index in range(24)], name="sample"))
    counts, _ = simulate_counts(samples, "~ group + time + (1|donor)", n_features=60, changed=0.3)
    counts.iloc[:4] = rng.poisson(0.5, (4, 24)).astype(np.int32)  # For the filter to remove.
    samples.to_csv(folder / "samples.tsv", sep="\t")
    counts.to_csv(folder / "counts.tsv", sep="\t")
    simulate_measurements().to_csv(folder / "il6.csv", index=False)

    cells = simulate_cells(n_features=60)
    cells.layers["counts"] = cells.X.copy()
    cells.write_h5ad(folder / "atlas.h5ad")
    profile = (cells.obs["sample"].astype(str) + "_" + cells.obs["cell_type"].astype(str)).rename("profile")
    cells.to_df().groupby(profile).sum().T.to_csv(folder / "sums.tsv", sep="\t")
    labels = cells.obs[["sample", "cell_type", "donor", "group"]]
    labels.groupby(profile).first().to_csv(folder / "profiles.tsv", sep="\t")
    sets = ([f"set{start}", "", *cells.var_names[start::4], *counts.index[start::4]] for start in range(3))
    (folder / "sets.gmt").write_text("".join("\t".join(each) + "\n" for each in sets))


def examples(text):
    """The Python blocks, and the shell blocks that hold a `cytepool` command."""
    return [each for each in EXAMPLE.finditer(text) if each["language"] != "sh" or commands(each[0])]


def run_examples(text):
    """Run a page's examples in turn, as one session would. Yields each with what it printed and drew."""
    matplotlib.use("agg")
    from matplotlib import pyplot

    names = {}
    for example in examples(text):
        printed = io.StringIO()
        with (
            contextlib.redirect_stdout(printed),
            pd.option_context("display.width", 110, "display.max_columns", 20),
        ):
            if example["language"] != "sh":
                exec(example["code"], names)
            for arguments in commands(example[0]):
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                print(result.output, end="")
        output = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
        yield example, output, [pyplot.figure(number) for number in pyplot.get_fignums()]
        pyplot.close("all")


def rendered(text):
    """The page with today's output. Its pictures are saved on the way."""
    from PIL import Image

    pieces, end = [], 0
    for example, output, figures in run_examples(text):
        if example["output"] is not None:
            pieces += [text[end : example.start("output")], output]
            end = example.end("output")
        if example["picture"]:
            (figure,), whole = figures, io.BytesIO()
            figure.savefig(whole, dpi=100)
            small = Image.open(whole).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            small.save(PICTURES / example["picture"], optimize=True)
    return "".join([*pieces, text[end:]])


if __name__ == "__main__":
    for page in sys.argv[1:] or PAGES:
        if any(each["output"] is not None or each["picture"] for each in examples(read(page))):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                write_example_files(Path(folder))
                (ROOT / page).write_text(rendered(read(page)), encoding="utf-8")
