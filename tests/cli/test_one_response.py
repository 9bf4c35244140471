from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import cytepool
from cytepool.simulate import simulate_measurements
from tests.cli import test_commands
from tests.cli.test_commands import read

run = test_commands.run

DATA, FORMULA = simulate_measurements(), "log(il6) ~ group * time + (1|donor)"
COMMAND = ["lmer", "il6.csv", "--formula", FORMULA]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("il6.csv", index=False)


def test_it_prints_the_summary_and_the_anova_table(run):
    text = run(*COMMAND, "--type", "2", "--like-r", "--ml").out
    model = cytepool.lmer(FORMULA, DATA, like_r=True, reml=False)
    assert text.startswith(f"{model}\n\nType II Analysis of Variance Table:")
    assert float(text.splitlines()[-1].split()[-2]) == pytest.approx(
        model.anova(2)["F value"].iloc[-1], rel=1e-4
    )


def test_a_factor_takes_another_coding(run):
    model = cytepool.lmer(FORMULA, DATA, contrasts={"time": "contr.sum"})
    assert run(*COMMAND, "--contrasts", "time=contr.sum").out.startswith(str(model))


def test_a_table_as_it_was_typed_gives_the_same_model(run):
    typed = DATA.assign(il6=[f"{value}".replace(".", ",") for value in DATA["il6"]])
    typed.loc[[0, 1, 2], "il6"] = ["7,5", "7,50", ""]
    typed.to_csv("il6.csv", sep=";", index=False)
    clean = DATA.assign(il6=[7.5, 7.5, None, *DATA["il6"][3:]]).rename(lambda row: f"line {row + 2}")
    assert run(*COMMAND).out.startswith(str(cytepool.lmer(FORMULA, clean)))


def test_a_folder_gets_every_table_and_loses_those_of_an_earlier_run(run):
    run(*COMMAND, "--pairs", "time", "--by", "group", "--confint", "profile", "--out", "out")
    model = cytepool.lmer(FORMULA, DATA)
    for name, column, expected in [
        ("results", "df", model.coefficients),
        ("pairs", "p.value", model.pairs("time", by="group")),
        ("confint", "2.5 %", model.confint()),
        ("random_effects", "condsd", model.random_effects),
    ]:
        assert_allclose(read(Path(f"out/{name}.tsv").read_text())[column], expected[column], rtol=1e-9)
    assert len(list(Path("out").glob("*.png"))) == 4
    run(*COMMAND, "--out", "out", "--no-plots")
    assert not {"pairs.tsv", "residuals.png"} & {path.name for path in Path("out").iterdir()}


def test_refusals(run):
    assert "no glmer" in run("glmer", "il6.csv", "--family", "binomial", status=2).err
    assert "needs --pairs" in run(*COMMAND, "--by", "group", status=2).err
    assert "must be numeric" in run(*COMMAND[:3], "time ~ (1|donor)", status=2).err
