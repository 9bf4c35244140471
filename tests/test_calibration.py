"""A few settings of validation/calibration.py: the default holds its error rate where dream does not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cytepool.simulate import simulate_study
from validation import calibration
from validation.calibration_real import REAL
from validation.calibration_simulated import RIGHT_MODELS, WRONG_MODELS

SETTINGS = {setting.name: setting for setting in (*RIGHT_MODELS, *WRONG_MODELS)}


@pytest.mark.parametrize(
    ("name", "studies"),
    [
        ("3 + 3 donors", 25),
        ("3 + 3 donors, libraries 100-fold", 25),
        ("4 + 4 donors, 3 visits, 20% missing", 8),
    ],
)
def test_the_default_holds_its_false_discovery_rate_and_ranks_better(name, studies):
    table = calibration.measure(SETTINGS[name], studies, ["default", "dream"])
    assert (table["FDR default"] <= calibration.SIMULATED_BOUND).all()
    assert (table["gain"] >= 0).all()
    assert table.loc["between", "FDR dream"] > 0.1


@pytest.mark.parametrize(
    "name",
    [
        "Slopes left out in 30% of genes",
        "Serial correlation, 6 visits as levels",
        "Smaller arm more variable, 10 + 30 donors",
    ],
)
def test_the_default_holds_where_the_model_is_wrong(name):
    table = calibration.measure(SETTINGS[name], 5, ["default", "plain"]).iloc[0]
    assert table[["FDR default", "missed default", "treat default"]].max() <= calibration.SIMULATED_BOUND
    assert table["FDR plain"] > 0.12
    assert table["power default"] > 0.2


def test_outcomes_of_a_known_table():
    table = pd.DataFrame(
        {"P.Value": [0.001, 0.002, 0.003, 0.5, np.nan], "adj.P.Val": [0.01] * 3 + [0.5, np.nan]}
    )
    outcome = calibration.outcome(table, pd.Series([True, False, True, True, True]))
    assert outcome == {"FDR": 1 / 3, "power": 1 / 2, "recall": 1 / 4}


def test_thinning_plants_the_effects_that_it_reports(tmp_path):
    study, setting = simulate_study("small", n_features=500), REAL[0]
    (tmp_path / setting.folder).mkdir()
    study.counts.to_csv(tmp_path / setting.folder / "counts.tsv.gz", sep="\t")
    study.samples.to_csv(tmp_path / setting.folder / "samples.tsv", sep="\t")
    setting = replace(setting, donor="donor", within="group", arms=(6, 6))
    trial = setting.trial(np.random.default_rng(0), tmp_path)
    result = trial.analyse()
    for label, planted in trial.effects.items():
        found = result.top_table(label)["logFC"]
        assert np.polyfit(planted[found.index], found, 1)[0] == pytest.approx(1, abs=0.1)
