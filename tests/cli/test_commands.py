import io
import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

import cytepool
from cytepool import cli
from cytepool.cli.application import COMPILING
from tests.analyses.studies import COEF, FIXED, MIXED, counts, log_values, samples

COUNTS = ["counts.tsv", "--samples", "samples.csv", "--formula"]
LOGS = ["logs.tsv", "--samples", "samples.csv", "--formula"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts().to_csv("counts.tsv", sep="\t")
    log_values().to_csv("logs.tsv", sep="\t")
    samples().to_csv("samples.csv")
    return tmp_path


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["cytepool", *arguments])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed

    return run


def read(text):
    return pd.read_csv(io.StringIO(text), sep="\t", index_col=0)


def assert_prints(printed, table):
    pd.testing.assert_frame_equal(read(printed.out), table, check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize(
    ("command", "formula", "flags", "options"),
    [
        (
            "dream-voom",
            MIXED,
            "--ddf Kenward-Roger --span 0.5 --weights rin",
            {"ddf": "kenward-roger", "span": 0.5, "weights": "rin"},
        ),
        (
            "dream-voom",
            MIXED,
            "--voom-formula ~group --span auto --threads 1",
            {"voom_formula": "~group", "span": "auto"},
        ),
        (
            "limma-voom",
            FIXED,
            "--block donor --normalization rle",
            {"block": "donor", "normalization": "RLE"},
        ),
        (
            "limma-voom",
            FIXED,
            "--quality-weights --quantile-normalize",
            {"quality_weights": True, "quantile_normalize": True},
        ),
        ("dream", MIXED, "--like-r --trend", {"like_r": True, "trend": True}),
        ("dream", MIXED, "--no-robust --moderation residual", {"robust": False, "moderation": "residual"}),
        (
            "dream-voom",
            MIXED,
            "--like-r --span none --min-count 99",
            {"like_r": True, "span": None, "min_count": 99},
        ),
        ("limma", FIXED, "--block donor --correlation 0.4", {"block": "donor", "correlation": 0.4}),
    ],
)
def test_a_command_prints_its_functions_table(run, command, formula, flags, options):
    arguments, data = (COUNTS, counts()) if "voom" in command else (LOGS, log_values())
    printed = run(command, *arguments, formula, "--coef", COEF, *flags.split())
    result = getattr(cytepool, command.replace("-", "_"))(data, formula, samples=samples(), **options)
    assert_prints(printed, result.top_table(COEF))
    assert result.summary() in printed.err


def test_contrasts_references_and_table_options(run):
    flags = "--reference sex=male --approximate-contrasts "
    flags += "--confint --treat-lfc 0.2 --adjust by --sort-by logfc --number 9"
    printed = run(
        "limma-voom", *COUNTS, FIXED, "--contrast", "gap = grouptreated - sexfemale", *flags.split()
    )
    result = cytepool.limma_voom(
        counts(), FIXED, samples=samples(), reference={"sex": "male"}, exact_contrasts=False
    )
    options = {"confint": True, "treat_lfc": 0.2, "adjust": "BY", "sort_by": "logFC", "number": 9}
    assert_prints(printed, result.top_table("grouptreated - sexfemale", **options))


def test_several_coefs_give_the_f_test_and_none_gives_each_in_turn(run):
    result, both = cytepool.limma_voom(counts(), FIXED, samples=samples()), [COEF, "sexmale"]
    assert_prints(
        run("limma-voom", *COUNTS, FIXED, "--coef", both[0], "--coef", both[1]), result.top_table(both)
    )
    printed = run("limma-voom", *COUNTS, FIXED, "--quiet")
    each = pd.concat({coef: result.top_table(coef) for coef in both}, names=["coef"])
    assert_prints(printed, each.reset_index("coef"))
    assert printed.err == ""


def test_variance_partitioning_weights_counts_and_takes_log_values_as_they_are(run):
    formula = "~ (1|donor) + (1|group)"
    weighted = cytepool.voom(counts(), formula, samples=samples())
    for arguments, data in [(COUNTS, weighted), (LOGS, log_values())]:
        expected = cytepool.variance_partitioning(data, formula, samples=samples())
        assert_prints(run("variance-partitioning", *arguments, formula), expected.table())


def test_another_column_may_name_the_samples(run):
    expected = run("limma-voom", *COUNTS, FIXED).out
    samples().reset_index().rename_axis("row").to_csv("samples.csv")
    assert run("limma-voom", *COUNTS, FIXED, "--sample-column", "sample").out == expected


def test_the_output_folder_has_the_table_plots_and_a_record(run, folder):
    arguments = ["dream-voom", *COUNTS, MIXED, "--coef", COEF]
    assert run(*arguments, "--out", "new/out").out == ""
    out = folder / "new/out"
    assert (out / "results.tsv").read_text() == run(*arguments).out
    record = json.loads((out / "run.json").read_text())
    assert sorted(record["files"]) == sorted(os.listdir(out))
    assert any(name.endswith(".png") for name in record["files"])
    assert record["versions"]["cytepool"] == cytepool.__version__
    assert record["resolved"]["voom"]["span"] == pytest.approx(0.3 + 0.7 * (50 / 120) ** (1 / 3))
    assert record["resolved"]["reference_levels"] == {"group": "control", "sex": "female"}


def test_a_failed_run_leaves_the_earlier_results_whole(run, folder, monkeypatch):
    run("limma-voom", *COUNTS, FIXED, "--out", "out", "--no-plots")
    before = {path.name: path.read_bytes() for path in (folder / "out").iterdir()}
    written, fsync = [], os.fsync

    def fill_the_disk(descriptor):
        written.append(fsync(descriptor))
        if len(written) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    assert "No space left" in run("limma-voom", *COUNTS, "~ group", "--out", "out", status=2).err
    assert {path.name: path.read_bytes() for path in (folder / "out").iterdir()} == before


def test_an_input_is_never_replaced(run, folder):
    os.rename("counts.tsv", "results.tsv")
    before = (folder / "results.tsv").read_bytes()
    printed = run("limma-voom", "results.tsv", *COUNTS[1:], FIXED, "--out", ".", status=2)
    assert "replace the input" in printed.err
    assert (folder / "results.tsv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tsv", *COUNTS[1:], FIXED], "absent.tsv"),
        (["counts.tsv", "--formula", FIXED], "--samples"),
        ([*COUNTS, "~ group +"], "formula"),
        ([*COUNTS, FIXED, "--coef", "[/bold]"], "[/bold]"),
        ([*COUNTS, FIXED, "--ddf", "[/bold]"], "[/bold]"),
        ([*COUNTS, "~ 0 + group"], "Give a contrast"),
        ([*COUNTS, FIXED, "--reference", "group"], "COLUMN=LEVEL"),
        ([*COUNTS, FIXED, "--contrast", "a=sexmale", "--contrast", "a=grouptreated"], "'a' twice"),
        ([*COUNTS, FIXED, "--span", "wide"], "--span"),
        ([*COUNTS, FIXED, "--out", "samples.csv/out"], "is a file"),
        ([*COUNTS, FIXED, "--weigths", "rin"], "--weigths"),
        ([*LOGS, FIXED], "use limma or dream"),
    ],
)
def test_bad_input_exits_2_with_a_message(run, arguments, message):
    printed = run("dream-voom", *arguments, status=2)
    assert message in printed.err
    assert printed.out == ""


def test_a_warning_is_one_plain_line(run):
    with pytest.warns(cytepool.errors.ContrastWarning):
        cytepool.limma(log_values(), FIXED, samples=samples(), contrasts="grouptreated + sexmale")
    command = [sys.executable, "-m", "cytepool", "limma", *LOGS, FIXED, "--quiet"]
    printed = subprocess.run(
        [*command, "--contrast", "grouptreated + sexmale"], capture_output=True, text=True
    )
    assert printed.stderr.startswith("Warning: The weights of the contrast")
    assert printed.stderr.count("\n") == 1


def test_the_demo_and_the_version(run):
    assert len(run("demo", "--features", "200").out.splitlines()) == 11
    assert run("--version").out == f"cytepool {cytepool.__version__}\n"


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "cytepool", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_a_closed_pipe_is_quiet():
    with start("limma", *LOGS, FIXED, "--quiet") as process:
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 0


def test_results_are_written_though_nobody_reads_the_messages(folder):
    with start("limma", *LOGS, FIXED, "--out", "out", "--no-plots") as process:
        process.stderr.close()
        assert process.wait() == 0
    assert (folder / "out/results.tsv").exists()


def test_a_first_run_says_why_it_waits_and_ctrl_c_ends_it_there(folder):
    with start(
        "dream-voom", *COUNTS, MIXED, "--out", "out", NUMBA_CACHE_DIR=str(folder / "cache")
    ) as process:
        assert process.stderr.readline().strip() == COMPILING
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == ""
    assert process.returncode == -signal.SIGINT
    assert not (folder / "out").exists()


def test_a_rerun_removes_the_plots_of_the_earlier_run_and_no_others(run, folder):
    run("limma", *LOGS, FIXED, "--coef", COEF, "--out", "out")
    assert (folder / "out" / "volcano.png").exists()
    (folder / "out" / "mine.png").write_bytes(b"mine")
    run("limma", *LOGS, "~ sex", "--out", "out", "--no-plots", "--n-threads", "1")
    assert [path.name for path in folder.glob("out/*.png")] == ["mine.png"]


@pytest.mark.parametrize("record", ["", "[1]", '{"files": 3}'])
def test_a_record_of_another_kind_removes_nothing(run, folder, record):
    (folder / "run.json").write_text(record)
    (folder / "volcano.png").write_bytes(b"mine")
    run("limma", *LOGS, FIXED, "--out", ".", "--no-plots", status=2 if record else 0)
    assert (folder / "volcano.png").exists()


def test_options_of_voom_are_refused_where_it_does_not_run(run):
    printed = run("variance-partitioning", *LOGS, "~ (1|donor)", "--normalization", "RLE", status=2)
    assert "would have no effect" in printed.err


def test_two_formulas_are_compared_after_voom(run):
    printed = run("compare-formulas", *COUNTS, FIXED, "--alternative", MIXED, "--weights", "rin")
    weighted = cytepool.voom(counts(), FIXED, samples=samples(), weights="rin")
    assert_prints(printed, cytepool.compare_formulas(weighted, FIXED, MIXED).table())


def test_the_options_that_settle_how_files_are_read(run, folder):
    counts, samples = (
        pd.read_csv("counts.tsv", sep="\t", index_col=0),
        pd.read_csv("samples.csv", index_col=0),
    )
    counts.iloc[:, :16].rename_axis("gene").to_csv("some.csv")
    with pd.ExcelWriter("study.xlsx") as book:
        counts.assign(gene=counts.index).to_excel(book, sheet_name="Counts", index=False)
        samples.loc[counts.columns[:16]].to_excel(book, sheet_name="Samples")
    model = ["--formula", "~ group", "--samples", "study.xlsx", "--samples-sheet", "Samples"]
    whole = ["limma-voom", "study.xlsx", "--sheet", "Counts", "--feature-column", "gene", *model]
    assert "--only-listed" in run(*whole, status=2).err
    assert run(*whole, "--only-listed").out == run("limma-voom", "some.csv", *model).out


@pytest.mark.parametrize(("name", "scale"), [("lengths", 100), ("offsets", 1)])
def test_lengths_and_offsets_are_read_from_a_file_and_matched_by_name(run, name, scale):
    table = scale * (13 + counts() % 7 / 8)
    table.iloc[::-1, ::-1].to_csv("table.csv")
    printed = run("limma-voom", *COUNTS, FIXED, "--coef", COEF, f"--{name}", "table.csv")
    result = cytepool.limma_voom(counts(), FIXED, samples=samples(), **{name: table})
    assert_prints(printed, result.top_table(COEF).rename_axis("feature"))
