import numpy as np
import pandas as pd
import pytest
from scipy import special

import cytepool
from cytepool import InputError, meta_analysis, stats
from cytepool.simulate import simulate_study

GENES = [f"g{index}" for index in range(100)]


def table(seed, **columns):
    effects = np.r_[np.full(30, 2.0), np.zeros(70)] + np.random.default_rng(seed).normal(0, 0.2, 100)
    return pd.DataFrame({"logFC": effects, "SE": 0.2, **columns}, index=GENES).sample(
        frac=1, random_state=seed
    )


@pytest.mark.parametrize("method", ["fixed", "random"])
def test_rows_are_matched_by_feature_and_cell_type(method):
    first = pd.concat([table(1, cell_type="B"), table(2, cell_type="T")])
    second = pd.concat([table(3, cell_type="T").drop("g5"), table(4, cell_type="NK")])
    pooled = meta_analysis({"a": first, "b": second}, method=method)
    of_t = pooled[pooled["cell_type"] == "T"]
    np.testing.assert_allclose(of_t["estimate"][GENES[:5]], (table(2) + table(3))["logFC"][GENES[:5]] / 2)
    assert (len(pooled), (pooled["n.studies"] == 2).sum(), of_t.loc["g5", "n.studies"]) == (300, 99, 1)
    assert pooled["p.value"].is_monotonic_increasing
    np.testing.assert_allclose(pooled["FDR"], stats.adjust_p_values(pooled["p.value"]))
    assert (pooled["tau2"] > 0).any() == (method == "random")


def test_names_in_a_feature_column_are_used_and_row_numbers_are_not():
    tables = {seed: table(seed).reset_index(names="feature") for seed in (1, 2)}
    pd.testing.assert_frame_equal(meta_analysis(tables), meta_analysis({1: table(1), 2: table(2)}))
    with pytest.raises(InputError, match="indexed by gene"):
        meta_analysis(
            {
                name: each.rename(columns={"feature": "ID"}).sort_values("logFC")
                for name, each in tables.items()
            }
        )


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (table(2, coef="age"), "'a' tests 'group', and 'b' tests 'age'"),
        (table(2, coef=["age", "group"] * 50), "keep the rows of one"),
        (table(2).eval("logFC = -logFC"), "opposite ways in 30 of the 30"),
        (table(1).iloc[::-1], "counted once"),
        (table(2).rename(str.upper), "shares only 0 genes .*'g.*'G"),
        (table(2, cell_type="B"), "'b' has cell types and 'a' has none"),
        (table(2).rename({"g1": "g2"}), "'b' has several rows for 'g2'"),
        (table(2).rename(columns={"logFC": "F"}), "F-tests"),
        (table(1).round(2), "counted once"),
        (table(1).eval("logFC = -logFC"), "counted once"),
        (table(2, t=1.0).drop(columns="SE"), "logFC / t"),
        (table(2).set_axis(["log2FoldChange", "lfcSE"], axis=1), "log2FoldChange to logFC and lfcSE to SE"),
        (table(2).assign(SE=0.0), "positive SE"),
    ],
)
def test_tables_that_differ_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        meta_analysis({"a": table(1, coef="group"), "b": other})


def test_top_tables_record_their_test():
    studies = [simulate_study("small", n_features=100, seed=seed) for seed in (1, 2)]
    a, b = (cytepool.limma_voom(each.counts, "~ group + sex", samples=each.samples) for each in studies)
    first = a.top_table("grouptreated")
    assert meta_analysis({"a": first, "b": b.top_table("grouptreated")})["n.studies"].max() == 2
    with pytest.raises(InputError, match="cut down"):
        meta_analysis({"a": first, "b": b.top_table("grouptreated", number=50)})
    with pytest.raises(InputError, match="tests differ"):
        meta_analysis({"a": first, "b": b.top_table("sexmale")})
    assert len(meta_analysis({"a": first, "b": b.top_table("sexmale")}, check_tests=False)) >= len(first)


def test_one_study_keeps_its_own_t_test_and_like_r_ignores_the_df():
    tables = {"a": table(1, df=6.0), "b": table(2, df=12.0).drop("g50")}
    pooled, in_r = (meta_analysis(tables, like_r=each) for each in (False, True))
    alone = pooled.loc["g50"]
    assert (alone["df"], pooled.loc["g51", "df"]) == pytest.approx((6, 8))
    assert alone["p.value"] == pytest.approx(2 * special.stdtr(6, -abs(alone["statistic"])))
    np.testing.assert_allclose(in_r["p.value"], 2 * special.ndtr(-pooled["statistic"][in_r.index].abs()))


def test_small_studies_of_unchanged_features_give_no_more_than_the_nominal_rate():
    """Given a moderated standard error, the estimate's error is that times a t."""
    random, tables = np.random.default_rng(0), {}
    for name in "abc":
        errors = random.lognormal(0, 0.3, 20_000)
        columns = {"logFC": errors * random.standard_t(8, 20_000), "SE": errors, "df": 8.0}
        tables[name] = pd.DataFrame(columns).rename(index=str)
    ours, in_r = ((meta_analysis(tables, like_r=each)["p.value"] < 0.01).mean() for each in (False, True))
    assert ours < 0.01 < in_r / 2


def cohort(seed, formula="~ group", levels=("healthy", "severe"), rows=slice(None), **options):
    """In a tenth of the genes, every level but the first is raised."""
    samples = pd.DataFrame({"group": np.repeat(levels, 8), "time": ["early", "late"] * 4 * len(levels)})
    values = np.random.default_rng(seed).normal(8, 0.5, (2000, len(samples)))
    values[:200] += 0.8 * (samples["group"] != levels[0]).to_numpy()
    values = pd.DataFrame(values).rename(index="g{}".format, columns="s{}".format).iloc[:, rows]
    return cytepool.limma(values, formula, samples=samples.rename("s{}".format), **options)


def from_file(table):
    """A table without its record."""
    return pd.DataFrame(table.to_dict("list"), index=table.index)


CUTS = {
    "p-value": lambda each, _: each[each["P.Value"] < 0.1],
    "weak p-value": lambda each, _: each[each["P.Value"] < 0.7][["logFC", "SE"]],
    "first five": lambda each, _: each.head(5),
    "significant removed": lambda each, _: each[each["adj.P.Val"] > 0.05],
    "top twenty removed": lambda each, _: each.iloc[20:],
    "significant removed, bare": lambda each, _: each[each["P.Value"] > 0.1][["logFC", "SE"]],
    "fold change": lambda each, _: each[each["logFC"].abs() > 0.4],
    "direction": lambda each, _: each[each["logFC"] > 0],
    "blanked": lambda each, _: each.assign(logFC=each["logFC"].where(each["P.Value"] < 0.05)),
    "zeroed": lambda each, _: each.assign(logFC=each["logFC"].where(each["P.Value"] < 0.05, 0)),
    "found in either": lambda each, least: each[least[each.index] < 0.05],
}


@pytest.mark.parametrize("cut", CUTS)
def test_tables_cut_down_by_their_results_are_refused_without_a_record(cut):
    tables = {seed: from_file(cohort(seed).top_table()) for seed in (1, 2)}
    least = np.minimum(*(each["P.Value"].sort_index() for each in tables.values()))
    tables = {name: CUTS[cut](each, least) for name, each in tables.items()}
    tables = {name: each.reindex(least.index) for name, each in tables.items()}
    with pytest.raises(InputError, match="cut down"):
        meta_analysis(tables)


@pytest.mark.parametrize(
    "genes", [slice(0, 200), slice(0, 30), slice(150, 400), slice(200, None), slice(0, None, 7)]
)
def test_genes_chosen_beforehand_are_pooled_even_if_all_of_them_changed(genes):
    tables = {seed: cohort(seed).top_table(sort_by="none").iloc[genes] for seed in (1, 2, 3)}
    tables = {seed: from_file(each[["logFC", "SE", "df"]]) for seed, each in tables.items()}
    assert (meta_analysis(tables)["n.studies"] == 3).all()


@pytest.mark.parametrize("adjust", ["BH", "BY", "holm", "bonferroni", "none"])
def test_whole_tables_and_genes_chosen_by_name_are_pooled_with_their_p_values(adjust):
    whole = {seed: from_file(cohort(seed).top_table(sort_by="none", adjust=adjust)) for seed in (1, 2)}
    for genes in (
        slice(None),
        slice(0, 200),
        slice(200, None),
        slice(3, None),
        slice(0, None, 7),
        slice(190, 210),
    ):
        tables = {seed: each.iloc[genes] for seed, each in whole.items()}
        assert (meta_analysis(tables)["n.studies"] == 2).all()


def test_tables_cut_down_to_the_genes_on_which_they_agree_are_refused():
    a, b = (from_file(cohort(seed).top_table(sort_by="none")) for seed in (1, 2))
    agree = a["logFC"] * b["logFC"] > 0
    with pytest.raises(InputError, match="cut down"):
        meta_analysis({"a": a[agree], "b": b[agree]})


def test_the_top_rows_are_refused_by_their_record_and_zeros_from_rounding_are_no_cut():
    a, b = (cohort(seed).top_table()[["logFC", "SE"]] for seed in (1, 2))
    assert len(meta_analysis({"a": a.round({"logFC": 1}), "b": b})) == 2000
    top = a[(a["logFC"] / a["SE"]).abs() > 2]
    with pytest.raises(InputError, match="cut down"):
        meta_analysis({"a": pd.concat([top.nsmallest(3, "logFC"), top.head(30)]), "b": b})


def test_one_comparison_is_pooled_under_two_names():
    means = cohort(2, "~ 0 + group").top_table("groupsevere - grouphealthy")
    assert (meta_analysis({"a": cohort(1).top_table(), "b": means})["n.studies"] == 2).all()


def test_a_few_rows_of_one_direction_are_refused_by_their_record():
    tables = {seed: cohort(seed).top_table(sort_by="none").tail(60) for seed in (1, 2)}
    assert len(meta_analysis(tables)) == 60
    with pytest.raises(InputError, match="cut down"):
        meta_analysis({seed: each.query("logFC > 0") for seed, each in tables.items()})


def test_tables_must_compare_the_same_levels_under_any_coding():
    three = ("healthy", "mild", "severe")
    first = cohort(1, levels=three)
    with pytest.raises(InputError, match=r"'group severe - group healthy'.*'group severe - group mild'"):
        meta_analysis(
            {
                "a": first.all_tables().query("coef == 'groupsevere'"),
                "b": cohort(2, levels=three[1:]).top_table(),
            }
        )
    same = {
        "a": first.with_contrasts({"effect": "groupsevere - groupmild"}),
        "b": cohort(2, "~ 0 + group", three, contrasts={"effect": "groupsevere - groupmild"}),
        "c": cohort(
            3, "~ group * time", three, contrasts={"effect": "groupsevere"}, reference={"group": "mild"}
        ),
    }
    tables = {name: each.top_table("effect") for name, each in same.items()}
    assert (meta_analysis(tables)["n.studies"] == 3).all()
    late = cohort(
        4,
        "~ group * time",
        three,
        contrasts={"effect": "groupsevere"},
        reference={"group": "mild", "time": "late"},
    )
    with pytest.raises(InputError, match=r"at time early.*at time late"):
        meta_analysis({"c": tables["c"], "d": late.top_table("effect")})


def test_studies_that_share_samples_are_refused():
    first, second = (
        cohort(1, rows=rows).top_table() for rows in (slice(0, None, 2), [0, 1, 3, 5, 9, 11, 13])
    )
    with pytest.raises(InputError, match="very same values in 1 of their samples"):
        meta_analysis({"a": first, "b": second})
    refitted = {
        formula: from_file(cohort(1, formula).top_table("groupsevere"))
        for formula in ("~ group", "~ group + time")
    }
    with pytest.raises(InputError, match="counted once"):
        meta_analysis(refitted)


@pytest.mark.parametrize("analysis", [cytepool.limma_voom, cytepool.limma])
def test_shared_controls_are_refused_although_the_gene_lists_differ(analysis, tmp_path):
    study = simulate_study("small", n_features=400)
    means = study.counts.mean(axis=1).to_numpy()[:, None]
    counts = pd.DataFrame(np.random.default_rng(0).negative_binomial(8, 8 / (8 + means), (400, 16)))
    counts = counts.rename(index="g{}".format, columns="s{}".format)
    table = pd.DataFrame({"group": np.repeat(["control", "treated"], 8)}, index=counts.columns)

    def result(genes, columns):
        values = counts.iloc[genes, columns]
        values = np.log2((values + 0.5) / values.sum() * 1e6) if analysis is cytepool.limma else values
        return analysis(values, "~ group", samples=table)

    result(slice(0, 350), [0, 1, 2, 3, 8, 9, 10, 11]).save(tmp_path / "a.h5ad")
    first = cytepool.load(tmp_path / "a.h5ad").top_table()
    shared, apart = (
        result(slice(None, 60, -1), [*rows, 12, 13, 14, 15]) for rows in ([1, 2, 3, 4], [4, 5, 6, 7])
    )
    with pytest.raises(InputError, match="same values in 3 of their samples"):
        meta_analysis({"a": first, "b": shared.top_table()})
    assert meta_analysis({"a": first, "b": apart.top_table()})["n.studies"].max() == 2
