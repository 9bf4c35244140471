"""R itself wrote the tables in fixtures/tables, each with one known departure from `result`'s options."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import files
from cytepool.cube.simulation import simulate_cells
from cytepool.errors import InputError
from rparity import diff_tables
from rparity.user.tables.pairs import rounding
from tests.fixtures import FIXTURES
from tests.rparity.commands import run, without_r

TABLES = FIXTURES / "tables"
FORMULAS = {"limma": "~ group", "dream": "~ group + (1|donor)"}


@cache
def result(formula, **options):
    samples = files.read_samples(TABLES / "samples.csv")
    options = {"like_r": True, "span": None, "exact_contrasts": True} | options
    return cytepool.dream_voom(
        files.read_data(TABLES / "counts.csv", samples), formula, samples=samples, **options
    )


def ours(kind="limma", **options):
    return result(FORMULAS[kind]).top_table("groupb", **options)


def from_r(name):
    return pd.read_csv(TABLES / f"{name}.csv", index_col=0)


@pytest.fixture
def diff(tmp_path):
    def diff(r_table, our_table, **options):
        if isinstance(r_table, pd.DataFrame):
            r_table.to_csv(tmp_path / "r.csv")
            r_table = tmp_path / "r.csv"
        files.write_table(our_table.rename_axis("feature"), tmp_path / "ours.tsv")
        return diff_tables(TABLES / r_table, tmp_path / "ours.tsv", **options)

    return diff


def causes(outcome):
    assert not outcome.matches
    assert all(cause.advice.split()[0] in outcome.summary() for cause in outcome.causes)
    assert "rparity port" in " ".join(outcome.summary().split())
    return [cause.name for cause in outcome.causes]


@pytest.mark.parametrize("kind", FORMULAS)
def test_the_same_analysis_matches(diff, kind):
    outcome = diff(f"{kind}.csv", ours(kind))
    assert (outcome.matches, outcome.n_shared, outcome.causes) == (True, 128, ())
    assert set(outcome.columns.index) == set(from_r(kind)) - {"B"}


@pytest.mark.parametrize("form", sorted(path.name for path in TABLES.glob("form_*")))
def test_however_r_saved_it(diff, form):
    outcome = diff(form, ours())
    assert outcome.matches, outcome.summary()
    assert outcome.excerpt == (form in ("form_top_ten.csv", "form_significant.csv"))
    assert not diff(form, result("~ group", span=0.3).top_table("groupb")).matches


def test_a_spreadsheet_with_cleaned_column_names(diff, tmp_path):
    from_r("limma").rename(columns=lambda name: name.lower().replace(".", "_")).to_excel(tmp_path / "r.xlsx")
    assert diff(tmp_path / "r.xlsx", ours()).matches


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("limma_library_sizes", ["library sizes"]),
        ("limma_no_filter", ["library sizes"]),
        ("limma_reference", ["reference level"]),
        ("limma_fewer_samples", ["data"]),
        ("limma_holm", ["adjustment"]),
        ("limma_treat", ["treat"]),
        *((f"limma_{name}", []) for name in ("span", "no_normalisation", "trend")),
        *((f"dream_{name}", []) for name in ("span", "no_ebayes", "trend", "satterthwaite", "lost_genes")),
    ],
)
def test_only_a_proven_cause_is_named(diff, name, expected):
    assert causes(diff(f"{name}.csv", ours(name.partition("_")[0]))) == expected


@pytest.mark.parametrize("saved", ["ten rows", "four digits"])
def test_a_cause_shows_in_less_of_a_table(diff, saved):
    table = from_r("limma_reference")
    table = table.head(10) if saved == "ten rows" else table.map(lambda x: float(f"{x:.4g}"))
    assert causes(diff(table, ours())) == ["reference level"]


def test_the_default_test_is_recognised(diff):
    outcome = diff("dream.csv", result(FORMULAS["dream"], like_r=False).top_table("groupb"))
    assert causes(outcome)[-1] == "default test"
    assert "--like-r" in outcome.causes[-1].advice


def test_like_r_alone_matches_rs_defaults(diff):
    samples = files.read_samples(TABLES / "samples.csv")
    counts = files.read_data(TABLES / "counts.csv", samples)
    like_r = cytepool.dream_voom(counts, FORMULAS["dream"], samples=samples, like_r=True)
    assert diff("dream_span.csv", like_r.top_table("groupb")).matches


def test_another_model_gets_no_cause(diff):
    assert causes(diff("limma.csv", ours("dream"))) == []


@pytest.mark.parametrize(
    ("name", "options", "table"),
    [
        ("dream_span", {"span": 0.5}, {}),
        ("limma_no_filter", {"filter_features": False}, {}),
        ("dream_no_ebayes", {}, {"moderated": False}),
        ("limma_treat", {}, {"treat_lfc": 0.5}),
    ],
)
def test_rs_option_gives_a_match(diff, name, options, table):
    mended = result(FORMULAS[name.partition("_")[0]], **options).top_table("groupb", **table)
    assert diff(f"{name}.csv", mended).matches


@pytest.mark.parametrize("column", ["t", "logFC", "P.Value", "z.std"])
def test_not_even_one_gene_may_be_far_off(diff, column):
    table = from_r("dream")
    table.loc[table.index[0], column] = 0.5 if column == "P.Value" else -table[column].iloc[0]
    outcome = diff(table, ours("dream"))
    assert (outcome.matches, outcome.allowance, len(outcome.differing)) == (False, 1, 1)


@pytest.mark.parametrize("name", ["adj.P.Val", "FDR", "padj"])
def test_adjusted_p_values_are_compared_under_their_usual_names(diff, name):
    table = from_r("dream").rename(columns={"adj.P.Val": name})
    assert diff(table, ours("dream"))
    assert not diff(table.assign(**{name: 1}), ours("dream"))


def test_every_column_is_compared_or_listed(diff):
    table = from_r("dream").rename(columns={"adj.P.Val": "corrected"}).drop(columns="t")
    outcome = diff(table, ours("dream"))
    assert {*outcome.columns.index, *outcome.not_compared} == {*table, *ours("dream")}
    ending = outcome.summary().rpartition("Not compared: ")[2]
    assert all(repr(column) in ending for column in ("corrected", "adj.P.Val", "t", "B"))


def test_tables_in_memory():
    assert diff_tables(from_r("dream"), ours("dream"))
    assert diff_tables(from_r("limma").rename_axis("gene").reset_index(), ours())
    assert not diff_tables(TABLES / "limma_span.csv", ours())
    with pytest.raises(InputError, match="not a number"):
        diff_tables(from_r("limma").assign(t="large"), ours())


@cache
def partition(formula="~ age + (1|donor)"):
    values, samples = np.log2(from_r("counts").iloc[45:65] + 0.5), from_r("samples")
    return cytepool.variance_partitioning(values, formula, samples=samples, like_r=True).table()


def test_variance_fractions(diff):
    outcome = diff("fractions.csv", partition())
    assert outcome, outcome.summary()
    assert set(outcome.columns.index) == {"age", "donor", "Residuals"}
    assert not diff("fractions.csv", partition().rename(columns={"age": "donor", "donor": "age"}))
    assert not diff("fractions.csv", partition().assign(batch=0.0))
    with pytest.raises(InputError, match=r"variance fractions, and .* is a topTable"):
        diff("fractions.csv", ours())


MODEL_TABLES = {
    "coefficients": lambda fit: fit().coefficients,
    "anova": lambda fit: fit().anova(),
    "variances": lambda fit: fit().variance_components,
    "random_effects": lambda fit: fit().random_effects,
    "intervals": lambda fit: fit().confint(method="Wald"),
    "means": lambda fit: fit().marginal_means("group"),
    "pairs": lambda fit: fit().pairs("group"),
    "models": lambda fit: fit().compare(fit("y ~ age + (1|donor)")),
}


@pytest.mark.parametrize("name", MODEL_TABLES)
def test_the_tables_of_one_model_in_small_units(name, tmp_path):
    def table(change):
        y = from_r("counts").iloc[49] / 1e6 * np.append(change, np.ones(11))
        data = from_r("samples").assign(y=y)
        return MODEL_TABLES[name](
            lambda formula="y ~ group + age + (1|donor)": cytepool.lmer(
                formula, data, like_r=True, ddf="satterthwaite"
            )
        )

    table(1).to_csv(tmp_path / "ours.csv")
    for our_table in (table(1), tmp_path / "ours.csv"):
        outcome = diff_tables(TABLES / f"lmer_{name}.csv", our_table)
        assert outcome, outcome.summary()
    assert not diff_tables(TABLES / f"lmer_{name}.csv", table(1.05))


def test_one_wrong_gene_fails_a_linear_model_but_not_one_in_a_hundred_of_a_mixed_model(diff):
    for kind, n_wrong, matches in [("limma", 1, False), ("dream", 1, True), ("dream", 2, False)]:
        table = from_r(kind)
        table.loc[table.index[:n_wrong], "t"] *= 1.01
        outcome = diff(table, ours(kind))
        assert (outcome.matches, list(outcome.differing)) == (matches, list(table.index[:n_wrong]))


def test_awkward_and_repeated_gene_names(diff):
    names = dict(zip(ours().index, ["=A1", "NA", "001", "1e5", "<script>", "twice", "twice"], strict=False))
    outcome = diff(from_r("limma").rename(names).iloc[::-1], ours().rename(names))
    assert (outcome.matches, outcome.n_shared) == (True, 128)


def test_numeric_gene_names_are_not_taken_for_row_numbers(diff):
    numbers = {name: str(number + 1) for number, name in enumerate(sorted(ours().index))}
    table = from_r("limma").rename(numbers).rename_axis("entrez").reset_index()
    assert diff(table.set_axis(range(1, 129)), ours().rename(numbers)).matches


def test_a_table_of_several_tests_needs_coef(diff):
    both = pd.concat([ours().assign(coef="groupb"), ours(moderated=False).assign(coef="other")])
    assert diff("limma.csv", both, coef="groupb").matches
    with pytest.raises(InputError, match="'groupb', 'other': name one"):
        diff("limma.csv", both)


def test_cell_types_are_matched_to_dreamlets_assays(diff):
    cube = cytepool.pseudobulk(simulate_cells(n_features=40), sample="sample", cell_type="cell_type")
    table = cytepool.limma_voom(cube, "~ group").top_table("grouptreated")
    as_dreamlet = table.rename(columns={"cell_type": "assay"}).rename_axis("ID").reset_index()
    assert diff(as_dreamlet.iloc[::-1], table).n_shared == len(table)
    assert not diff(as_dreamlet.replace({"type1": "type2", "type2": "type1"}), table).matches
    with pytest.raises(InputError, match="several cell types"):
        diff(as_dreamlet.drop(columns="assay"), table)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="P.Value"), "no P.Value"),
        (lambda table: table.rename(str.upper), "too few gene names"),
        (lambda table: table.set_axis(range(1, 129)), "too few gene names"),
        (lambda table: table.rename(columns={"t": "F"}), "F-test of several"),
        (lambda table: table.assign(**{"P.Value": -np.log10(table["P.Value"])}), "no p-value"),
        (lambda table: table.assign(**{"P.Value": np.nan}), "no gene has a p-value"),
        (lambda table: table.assign(t="large"), "not a number"),
    ],
)
def test_what_cannot_be_compared_is_refused(diff, spoil, message):
    with pytest.raises(InputError, match=message):
        diff(spoil(from_r("limma")), ours())


def test_rounding_is_found_from_the_whole_column():
    assert rounding(np.array([0.5, 1.234, 0.0])) == pytest.approx([5e-4, 5e-4, 5e-4])
    assert rounding(np.array([1.23e-20, 4.5e-3])) == pytest.approx([5e-23, 5e-6], rel=1e-6, abs=0)
    assert not rounding(np.array([0.5, np.pi])).any()


def test_the_command_needs_no_r(tmp_path, monkeypatch, capsys):
    without_r(monkeypatch)
    files.write_table(ours("dream"), tmp_path / "ours.tsv")
    assert "The tables match" in run("diff", TABLES / "dream.csv", tmp_path / "ours.tsv", capsys=capsys).out
    printed = run("diff", TABLES / "dream_span.csv", tmp_path / "ours.tsv", status=1, capsys=capsys)
    assert "The tables differ" in printed.out
    assert "absent.csv" in run("diff", "absent.csv", tmp_path / "ours.tsv", status=2, capsys=capsys).err
