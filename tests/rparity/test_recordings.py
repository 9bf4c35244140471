"""Cases and their recordings."""

import io
import json
import zipfile
from dataclasses import dataclass, replace
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest

from cytepool.errors import InputError
from rparity import bridge, check_study, record
from rparity.analyses.designs.cases import ModelMatrix
from rparity.analyses.dream.cases import DreamVoom
from rparity.analyses.study.checking import study_case
from rparity.catalogue import CASES, read_recording
from rparity.engine import Case, Recording, RecordingError, load_recording, open_recording
from rparity.tolerances import TOLERANCES
from tests.fixtures import FIXTURES, recorded

NAME = "dream_observation_weights"
PATH = FIXTURES / "cases" / f"{NAME}.npz"


def rewritten(tmp_path, member, change):
    with zipfile.ZipFile(PATH) as source, zipfile.ZipFile(tmp_path / "changed.npz", "w") as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name == member else source.read(name))
    return tmp_path / "changed.npz"


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def test_a_recording_holds_the_call_and_the_versions_and_saves_to_the_same_bytes(tmp_path):
    recording = recorded(NAME)
    assert "variancePartition::voomWithDreamWeights" in recording.call
    assert "~group + visit + (1 | donor)" in recording.call
    assert recording.versions["lme4"] == bridge.PINNED["lme4"]
    recording.save(tmp_path / "new" / "first.npz")
    read_recording(tmp_path / "new" / "first.npz").save(tmp_path / "second.npz")
    assert (tmp_path / "new" / "first.npz").read_bytes() == (tmp_path / "second.npz").read_bytes()


def test_every_type_of_column_survives_with_its_gaps(tmp_path):
    columns = {
        "text": ["NA", None, "1e5"],
        "flag": [True, None, False],
        "count": pd.array([1, None, 3], dtype="Int64"),
        "number": [0.1, np.nan, 1e-300],
        "factor": pd.Categorical([2, 1, None], [2, 9, 1]),
        "ordered": pd.Categorical(["b", "a", "b"], ["b", "a"], ordered=True),
    }
    samples = pd.DataFrame(columns, index=["001", "é", "<b>"])
    case = ModelMatrix("types", pd.DataFrame(), samples.assign(private="x"), "~ " + " + ".join(columns))
    Recording(case, {}, "", {}).save(tmp_path / "types.npz")
    loaded = read_recording(tmp_path / "types.npz").case.samples
    assert list(loaded) == list(columns)
    assert loaded.astype(object).fillna("gap").equals(samples.astype(object).fillna("gap"))
    assert loaded["ordered"].dtype == samples["ordered"].dtype
    assert list(loaded["factor"].cat.categories) == [2, 9, 1]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda case: replace(case, formula="~ group + (1|donor)"), "formula"),
        (lambda case: replace(case, data=case.data + np.eye(*case.data.shape)), "data"),
        (lambda case: replace(case, data=case.data.rename(index=str.upper)), "features"),
        (lambda case: replace(case, weights=None), "weights"),
        (lambda case: replace(case, samples=case.samples.astype({"group": "category"})), "samples"),
        (lambda case: case.with_options(span=0.5), "options"),
    ],
)
def test_a_changed_case_is_an_error_that_says_what_changed(change, named):
    with pytest.raises(RecordingError, match=f"another case.* {named}"):
        load_recording(PATH, change(CASES[NAME]()))


def test_the_name_the_dtype_and_unused_columns_are_no_change():
    case = CASES[NAME]()
    same = replace(case, name="other", data=case.data.astype("int32"), samples=case.samples.assign(extra=1))
    assert same.to_parts().fingerprint() == case.to_parts().fingerprint()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("header.json", lambda text: json.dumps(json.loads(text) | {"format": 99}), "has format 99"),
        ("header.json", lambda text: text[:50], "cannot be read"),
        ("inputs/weights.npy", lambda old: npy(np.load(io.BytesIO(old)) * 2), "not those that R was given"),
        ("outputs/dream/sigma.npy", lambda _: npy(np.array([{}], dtype=object)), "allow_pickle"),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, member, change, message):
    with pytest.raises(RecordingError, match=message):
        read_recording(rewritten(tmp_path, member, change))


def test_other_files_are_refused(tmp_path):
    (tmp_path / "text.npz").write_text("gene\tt\n")
    for name in ("text.npz", "absent.npz"):
        with pytest.raises(RecordingError, match=name):
            read_recording(tmp_path / name)


def test_a_study_becomes_the_same_case_however_it_is_laid_out():
    case = CASES["dream_sample_weights"]()
    samples = case.samples.assign(quality=case.weights)
    cells = anndata.AnnData(case.data.T.to_numpy(), obs=samples, var=case.data[[]])
    for data, table in ((case.data, samples.iloc[::-1]), (case.data.T, samples), (cells, None)):
        built = study_case(
            DreamVoom, "study", data, case.formula, table, {"weights": "quality", "n_threads": 1}
        )
        assert built.to_parts().fingerprint() == case.to_parts().fingerprint()


def test_a_study_keeps_its_references_contrasts_and_repeated_names_apart():
    case = CASES["dream_20_samples"]()
    data = case.data.rename(index={"gene002": "gene001"})
    options = {"reference": {"group": "Treated"}, "contrasts": {"gap": "groupcontrol - visitv2"}}
    built = study_case(DreamVoom, "study", data, case.formula, case.samples, options)
    assert built.contrasts.loc["gap"].to_dict() == {"(Intercept)": 0, "groupcontrol": 1, "visitv2": -1}
    assert list(built.data.index[:3]) == ["gene001 (row 1)", "gene001 (row 2)", "gene003"]


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Case):
    """An analysis whose inputs are not a study."""

    analysis, stages, r_call, compare = "pooled", ("pool",), None, None

    tables: dict
    statistics: pd.Series
    options: dict


def test_any_inputs_are_stored_and_a_change_in_them_is_noticed(tmp_path):
    numbers, mixed = (
        pd.DataFrame({"t": [1.5, np.nan]}, ["a", "b"]),
        pd.DataFrame({"n": [1], "x": ["y"]}, ["a"]),
    )
    case = Pooled(
        "case", {"first": numbers, "second": mixed}, numbers["t"], {"sets": {"s": ["a"]}, "w": np.ones(2)}
    )
    Recording(case, {}, "", {}).save(tmp_path / "case.npz")
    assert open_recording(tmp_path / "case.npz", [Pooled]).case.changes(case.to_parts()) == []
    with pytest.raises(RecordingError, match="matrix 1 changed"):
        load_recording(tmp_path / "case.npz", replace(case, tables={"first": numbers * 2, "second": mixed}))
    with pytest.raises(RecordingError, match="unknown analysis"):
        read_recording(tmp_path / "case.npz")


def test_a_subset_is_seeded_and_passes_the_filter():
    case = CASES["tutorial_voom"]()
    chosen = case.subset(400, seed=1).options.features
    assert len(set(chosen)) == 400
    assert set(chosen) <= set(recorded("tutorial_voom").outputs["genes"])
    assert case.subset(400, seed=1).options.features == chosen != case.subset(400, seed=2).options.features
    assert set(case.subset(400, seed=1).subset(5).options.features) < set(chosen)
    assert case.subset(10_000) is case


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda case: replace(case, samples=case.samples.iloc[::-1]), "in the same order"),
        (lambda case: replace(case, weights=np.ones(3)), "weights must have shape"),
        (lambda case: replace(case, formula="~ system('id')"), "system"),
        (lambda case: case.with_options(coef="nothing").contrasts, "no coefficient"),
        (lambda case: case.with_options(ddf="residual"), "ddf"),
    ],
)
def test_bad_cases_are_refused_before_they_reach_r(build, message):
    with pytest.raises(InputError, match=message):
        build(CASES[NAME]())


def test_recording_refuses_other_versions(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(bridge, "installed", lambda: bridge.PINNED | {"lme4": "1.1.31", "fANCOVA": None})
    assert record.main(["--fixtures", str(tmp_path)]) == 2
    assert "lme4 1.1.38 (found 1.1.31), fANCOVA 0.6.1 (found none)" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_manual_has_the_tolerances_and_the_pinned_versions():
    page = (FIXTURES.parent / "docs" / "parity.md").read_text(encoding="utf-8")
    for each in TOLERANCES.values():
        assert f"| {each.quantities} | {each.against} | {each} | {each.reason} |" in page
    assert " | ".join(bridge.PINNED.values()) in page.replace("-", ".")


def test_a_recording_keeps_its_genes_when_others_have_become_telling(tmp_path):
    recording = recorded("tutorial_voom")
    case, genes = recording.case, recording.case.fitted_genes()
    replace(recording, case=case.subset(20)).save(path := tmp_path / "recording.npz")
    asked = case.subset(20, telling=genes[::-1])
    assert asked.options.features != case.subset(20).options.features
    assert load_recording(path, asked).case.options.features == case.subset(20).options.features
    for other in (case.subset(21), case.subset(20, seed=1)):
        with pytest.raises(RecordingError, match="options changed"):
            load_recording(path, other)


def test_a_recording_of_duplicate_correlation_still_guards_a_call_with_a_block(tmp_path):
    recording = recorded("limma_block")
    recording.save(path := tmp_path / "recording.npz")
    data, options = recording.case.arguments()
    options |= {"like_r": False, "analysis": recording.case.analysis, "run": partial(load_recording, path)}
    verdict = check_study(data, recording.case.formula, **options)
    assert verdict.passed, verdict.summary()
    assert "duplicateCorrelation's" in verdict.not_checked[0]
