"""`rparity check`. Without R, a recording's answers stand in for R's, so a mangled option still fails."""

import io
import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool.cube.simulation import simulate_cells
from cytepool.simulate import simulate_study
from rparity import bridge, check_study, engine
from rparity.user.cli import main
from rparity.user.report import plots, write_html, write_json
from tests.fixtures import recorded
from tests.rparity.commands import answering, run, without_r

STUDY = ["check", "counts.csv", "--samples", "samples.csv", "--formula"]
TUTORIAL = [
    *STUDY,
    "~ group + batch + sex",
    "--analysis",
    "limma-voom",
    "--coef",
    "grouppatient",
    "--all-genes",
]
HOSTILE = '<script>alert("gene")</script>'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = recorded("tutorial_voom").case
    case.data.to_csv("counts.csv")
    case.samples.to_csv("samples.csv")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"), parse_constant=pytest.fail)


def test_a_pass_accounts_for_every_gene(monkeypatch, capsys):
    recording = recorded("tutorial_voom")
    answering(monkeypatch, recording)
    assert "PASS" in run(*TUTORIAL, "--span", "0.5", "--json", "out/r.json", capsys=capsys).out
    report = read_json("out/r.json")
    (study,) = report["comparisons"]
    assert (report["passed"], study["first_divergence"], study["r"]["versions"]["limma"]) == (
        True,
        None,
        "3.62.1",
    )
    assert [gene["gene"] for gene in study["genes"]] == list(recording.outputs["genes"])
    assert study["tally"] == {
        "agreeing": len(study["genes"]),
        "explained": 0,
        "unchecked": 0,
        "unexplained": 0,
    }


def test_a_failure_names_the_stage_and_exits_with_1(monkeypatch, capsys):
    answering(monkeypatch, recorded("tutorial_voom"))
    printed = run(*TUTORIAL, "--span", "0.9", "--json", "r.json", status=1, capsys=capsys)
    assert "FAIL: cytepool and R first diverge at the stage 'weights'" in printed.out
    failed = next(each for each in read_json("r.json")["comparisons"][0]["checks"] if each["unexplained"])
    worst = failed["unexplained"][0]
    assert worst["error"] == pytest.approx(abs(worst["ours"] / worst["reference"] - 1))
    assert repr(worst["name"]) in printed.out


def test_the_page_is_self_contained_and_names_stay_text():
    recording = recorded("tutorial_voom")
    case, outputs = recording.case, dict(recording.outputs)
    data = case.data.rename({outputs["genes"][0]: HOSTILE})
    outputs["genes"] = np.array([HOSTILE, *outputs["genes"][1:]], dtype=object)
    outputs["table/t/t"] = outputs["table/t/t"] * np.where(outputs["genes"] == HOSTILE, np.nan, 1)[:, None]
    verdict = check_study(
        data, case.formula, samples=case.samples, analysis="limma_voom", genes=None, name="<b>study</b>",
        run=lambda asked: replace(recording, case=asked, outputs=outputs, warnings=("<i>careful</i>",)),
        **case.options.changed(),
    )  # fmt: skip
    write_html(verdict, "r.html")
    write_json(verdict, "r.json")
    page = Page("r.html")
    assert {HOSTILE, "<b>study</b>", "<i>careful</i>", verdict.headline} <= set(page.text)
    assert not page.tags & {"script", "b", "i", "link"}
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 2
    assert read_json("r.json")["comparisons"][0]["tally"]["unexplained"] == 1


def test_the_page_describes_the_differences_at_work():
    comparison = engine.compare(recorded("voom_exact_contrasts"))
    write_html(engine.Verdict((comparison, comparison)), "r.html")
    page = Page("r.html")
    assert "exact-contrasts" in page.text
    assert comparison.genes.query("verdict == 'explained'")["evidence"].iloc[0] in page.text
    assert "#part2" in page.links


class Asked(Exception):
    """Carries the first case that R was to run."""


def first_case(monkeypatch, capsys, *arguments):
    def stop(case):
        raise Asked(case)

    monkeypatch.setattr(engine, "run_reference", stop)
    with pytest.raises(Asked) as asked:
        run(*arguments, capsys=capsys)
    return asked.value.args[0]


def test_the_subset_is_seeded_and_passes_the_filter(monkeypatch, capsys):
    one, again, other = (
        first_case(monkeypatch, capsys, *STUDY, "~ group", "--seed", seed) for seed in (1, 1, 2)
    )
    assert one.options.features == again.options.features != other.options.features
    assert (len(one.options.features), len(one.data)) == (200, 600)
    assert set(one.options.features) <= set(one.data.index[one.passing_filter()])


def test_cytepools_options_reach_the_case(monkeypatch, capsys):
    options = "--reference group=patient --contrast up=groupcontrol --coef up --coef sexM --robust --confint"
    more = (
        "--treat-lfc 0.5 --normalization rle --ddf satterthwaite --voom-formula ~group --number 5 --all-genes"
    )
    case = first_case(
        monkeypatch, capsys, *STUDY, "~ group + sex + (1|batch)", *options.split(), *more.split()
    )
    assert case.design.coefficient_names[1] == "groupcontrol"
    assert case.options.changed() == {
        "contrasts": {"up": "groupcontrol", "sexM": "sexM"},
        "coef": ("up", "sexM"),
        "f_test": ("up", "sexM"),
        "confint": True,
        "treat_lfc": 0.5,
        "normalization": "RLE",
        "voom_formula": "~group",
        "ddf": "satterthwaite",
        "robust": True,
    }


def test_counts_are_weighted_before_a_partition(monkeypatch, capsys):
    case = first_case(monkeypatch, capsys, *STUDY, "~ (1|batch)", "--analysis", "variance-partitioning")
    assert case.analysis == "variance_partitioning_voom"


def saved_cube():
    cells = simulate_cells(n_features=60, n_cell_types=2)
    cells.X = cells.X.multiply(np.arange(60) >= 10).tocsr()
    cells = cells[(cells.obs["cell_type"] == "type1") | (cells.obs["sex"] == cells.obs["sex"].iloc[0])].copy()
    cube = cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type")
    cube.save("cube.h5ad")
    return cube


def test_a_cell_type_is_checked_with_the_terms_and_genes_that_cytepool_keeps(monkeypatch, capsys):
    result = cytepool.dreamlet(saved_cube(), "~ group + sex + (1|donor)", like_r=True)["type2"]
    arguments = "check cube.h5ad --formula ~group+sex+(1|donor) --analysis dreamlet --only type2 --genes 45"
    arguments += " --weights n_cells"  # Which dreamlet itself does not have.
    case = first_case(monkeypatch, capsys, *arguments.split())
    assert (case.name, case.model.variables, case.options.span) == ("type2", ("group", "donor"), "auto")
    assert list(case.samples.index) == list(result.samples.index)
    assert set(case.options.features) <= set(result.part.data.features) < set(case.data.index)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["~ Group"], "'group'"),
        (["~ system('ls')"], "system"),
        (["~ group", "--coef", "grouppatiant"], "grouppatient"),
        (["~ group + (1|batch)", "--analysis", "limma-voom"], "dream"),
        (["~ group", "--analysis", "dream", "--span", "0.5"], "takes no option --span"),
        (["~ group", "--analysis", "dream"], "counts"),
        (["~ group", "--span", "7"], "span"),
        (["~ group", "--min-cells", "3"], "takes no option --min-cells"),
        (["~ group", "--analysis", "dreamlet"], "need a cube"),
        (["~ group", "--json", "counts.csv"], "would replace the input"),
        (["~ group", "--html", "."], "not an ordinary file"),
        (["~ group", "--json", "a", "--html", "./a"], "a file each"),
    ],
)
def test_bad_input_never_reaches_r(monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(engine, "run_reference", lambda _: pytest.fail("R was called"))
    assert message in run(*STUDY, *arguments, status=2, capsys=capsys).err
    assert sorted(path.name for path in Path().iterdir()) == ["counts.csv", "samples.csv"]


def test_without_r_check_cannot_run_and_doctor_says_why(monkeypatch, capsys):
    without_r(monkeypatch)
    assert "rparity doctor" in run(*STUDY, "~ group", status=2, capsys=capsys).err
    assert "check and probe cannot run. R does not start" in run("doctor", status=1, capsys=capsys).out


def test_doctor_names_what_is_missing(monkeypatch, capsys):
    found = bridge.PINNED | {"variancePartition": None, "limma": "3.54.1"}
    monkeypatch.setattr(bridge, "installed", lambda: found)
    monkeypatch.setattr(bridge, "require", lambda: None)
    out = run("doctor", capsys=capsys).out
    assert "variance partitions: install variancePartition" in out
    assert "Can check limma and limma-voom" in out
    assert "which cytepool follows: limma." in out


def test_help_look_up_and_the_plugin_import_nothing_heavy():
    code = "import sys, rparity.user.cli, rparity.user.plugin;"
    code += "print({'pandas', 'numba', 'rpy2'} & set(sys.modules))"
    root = Path(engine.__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).strip() == "set()"


def simulated_files():
    study = simulate_study("paired", n_features=60)
    study.counts.to_csv("counts.csv")
    np.log2(study.counts + 1).to_csv("logs.csv")
    study.samples.to_csv("samples.csv")


@pytest.mark.live
@pytest.mark.parametrize(
    "arguments",
    [
        "counts.csv --analysis limma-voom --formula ~group+sex --block donor --span 0.5",
        "logs.csv --analysis limma --formula ~0+group --contrast up=grouptreated-groupcontrol --trend",
        "counts.csv --formula ~group+(1|donor) --genes 10",
        "logs.csv --analysis dream --formula ~group+(1|donor) --ddf satterthwaite --genes 10",
        "counts.csv --analysis variance-partitioning --formula ~(1|group)+(1|donor) --genes 10",
    ],
)
def test_each_analysis_against_live_r(capsys, arguments):
    simulated_files()
    run("check", "--samples", "samples.csv", *arguments.split(), "--html", "r.html", capsys=capsys)
    assert any(text.startswith("PASS") for text in Page("r.html").text)


@pytest.mark.parametrize(
    "analysis",
    [
        pytest.param("dream-voom", marks=pytest.mark.live),
        pytest.param(
            "dreamlet",
            marks=pytest.mark.live(needs=["dreamlet"], recording="cases/dreamlet_*.npz"),
        ),
    ],
)
def test_a_cube_against_live_r(capsys, analysis):
    saved_cube()
    arguments = "cube.h5ad --formula ~group+sex+(1|donor) --coef grouptreated --genes 25 --json r.json"
    run("check", *arguments.split(), "--analysis", analysis, capsys=capsys)
    assert [each["name"] for each in read_json("r.json")["comparisons"]][:2] == ["type1", "type2"]


@pytest.mark.live
def test_a_sample_without_values_may_be_left_out():
    study = simulate_study("small", n_features=30)
    values = np.log2(study.counts + 0.5).assign(**{study.samples.index[0]: np.nan})
    assert check_study(values, "~ group", samples=study.samples, analysis="limma").passed


def test_a_reader_that_matches_samples_by_position_fails_the_check(capsys):
    def by_position(true, labels, names):
        return np.arange(len(true(labels, names)))

    with engine.Fault("", "", "", "cytepool.files.match_samples", by_position).planted():
        assert "by their order" in run(*TUTORIAL, status=1, capsys=capsys).out


def test_a_name_that_the_outputs_encoding_lacks_is_escaped(monkeypatch):
    table = pd.DataFrame({"logFC": [1.5], "P.Value": [0.01]}, ["IFN\N{GREEK SMALL LETTER BETA}"])
    table.to_csv("table.csv")
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252", write_through=True)
    )
    monkeypatch.setattr(sys, "argv", ["rparity", "diff", "table.csv", "table.csv"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert rb"IFN\u03b2" in printed.getvalue()


def test_the_page_plots_what_users_know(monkeypatch):
    figures = []
    monkeypatch.setattr(plots, "_png", figures.append)
    recording = recorded("dream_20_samples")
    plots.value_plot(engine.compare(recording))
    assert [axes.get_title() for axes in figures[0].axes] == ["logFC", "t", "P.Value"]
    drawn = np.concatenate([line.get_xdata() for line in figures[0].axes[2].lines[:-1]])
    assert np.isclose(drawn[:, None], recording.outputs["table/t/P.Value"].ravel()).any(axis=1).all()
