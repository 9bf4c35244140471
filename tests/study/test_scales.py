"""Values on the wrong scale are refused with the cure, and their legitimate neighbours are not."""

import re

import numpy as np
import pandas as pd
import pytest

from cytepool import InputError, dream, dream_voom, limma, limma_voom, pseudobulk, voom
from cytepool.cube.simulation import simulate_cells


def study(n_samples=12, n_features=1500, depth=3e7, seed=0):
    """Counts as they come from a sequencer: unfiltered, from libraries of unequal size."""
    rng = np.random.default_rng(seed)
    shares = np.exp(rng.normal(0, 3, (n_features, 1)))
    means = shares / shares.sum() * depth * rng.uniform(0.5, 1.5, n_samples)
    counts = pd.DataFrame(rng.negative_binomial(20, 20 / (20 + means))).rename(columns="s{}".format)
    return counts.rename("g{}".format), pd.DataFrame({"group": list("ab" * (n_samples // 2))}, counts.columns)


COUNTS, SAMPLES = study()
RNG = np.random.default_rng(1)
LENGTHS = RNG.lognormal(0.7, 0.7, (len(COUNTS), 1))
CPM = COUNTS / COUNTS.sum() * 1e6
TPM = CPM / LENGTHS / (CPM / LENGTHS).sum() * 1e6
INTENSITIES = pd.DataFrame(RNG.normal(24, 2.5, (400, 1)) + RNG.normal(0, 0.4, (400, 12)), columns=CPM.columns)
GAPS = RNG.random(INTENSITIES.shape) < 0.05

WIDE = study(n_features=4000)[0].pipe(lambda counts: counts * RNG.lognormal(0, 1, counts.shape) + 2000)
WIDE = WIDE / WIDE.sum() * 1e6

NORMALISED = {
    "filtered, variable and rounded": WIDE.round().astype(int),
    "filtered, variable and scaled": (WIDE * RNG.uniform(0.5, 1.5, 12)).round(2),
    "CPM": CPM,
    "TPM to two decimals": TPM.round(2),
    "TPM in whole numbers": TPM.round().astype(int),
    "TPM of some genes": TPM.iloc[::2],
    "FPKM of a panel": pd.DataFrame(RNG.gamma(5, 60, (500, 12)), columns=COUNTS.columns),
    "FPKM": CPM / LENGTHS,
    "size factors": (COUNTS / (COUNTS.sum() / COUNTS.sum().mean())).round(3),
    "per ten thousand": CPM / 100,
}
ESTIMATED = {
    "every value fractional": (COUNTS * RNG.uniform(0.9, 1.1, COUNTS.shape)).round(3),
    "some features fractional": COUNTS + (RNG.random((len(COUNTS), 1)) < 0.3) * RNG.random(COUNTS.shape),
    "scaled by length": COUNTS * LENGTHS / LENGTHS.mean(),
    "halves": COUNTS / 2,
    "rarefied": COUNTS.apply(lambda column: RNG.multivariate_hypergeometric(column.to_numpy(), 10**6)),
    "shallow": study(depth=2e5)[0],
}


@pytest.mark.parametrize("values", NORMALISED.values(), ids=NORMALISED)
def test_normalised_values_are_not_counts(values):
    with pytest.raises(InputError, match=r"normalised.*log2\(value \+ 1\)"):
        voom(values, "~ group", samples=SAMPLES)
    assert len(voom(values, "~ group", samples=SAMPLES, check_scale=False, min_count=0).log_cpm) > 100
    assert len(limma(np.log2(values + 1), "~ group", samples=SAMPLES, trend=True).top_table()) == len(values)


@pytest.mark.parametrize("values", ESTIMATED.values(), ids=ESTIMATED)
def test_estimates_of_counts_are_counts(values):
    checked, unchecked = (
        voom(values, "~ group", samples=SAMPLES, check_scale=flag) for flag in (True, False)
    )
    assert checked.weights.equals(unchecked.weights)


UNLOGGED = {
    "raw": 2**INTENSITIES,
    "whole, with zeros": (2**INTENSITIES).round().mask(GAPS, 0),
    "less a background": 2**INTENSITIES - 1e6,
    "with gaps": (2**INTENSITIES).mask(GAPS),
    "TPM": TPM,
}


@pytest.mark.parametrize("values", UNLOGGED.values(), ids=UNLOGGED)
def test_unlogged_values_are_refused_with_log2(values):
    with pytest.raises(InputError, match="take log2"):
        limma(values, "~ group", samples=SAMPLES)
    assert limma(values, "~ group", samples=SAMPLES, check_scale=False).top_table()["t"].notna().any()


def test_intensities_are_not_counts():
    with pytest.raises(InputError, match=r"intensities.*log2"):
        voom((2**INTENSITIES * 10).round(), "~ group", samples=SAMPLES)


@pytest.mark.parametrize("base", [2, np.e, 10])
def test_zeros_among_log_intensities_are_refused_and_gaps_are_not(base):
    values = INTENSITIES / np.log2(base)
    with pytest.raises(InputError, match=r"exactly zero.*missing"):
        limma(values.mask(GAPS, 0), "~ group", samples=SAMPLES)
    assert limma(values.mask(GAPS), "~ group", samples=SAMPLES).top_table()["logFC"].abs().max() < 1.5


def test_zero_counts_are_measured_zeros_even_in_tiny_libraries():
    counts, samples = study(depth=2e4)
    values = np.log2(counts / counts.sum() * 1e6 + 1)
    assert values[values > 0].min().min() > 3
    assert limma(values, "~ group", samples=samples).top_table()["t"].notna().sum() > 100


def test_single_cells_are_refused_on_any_scale_and_their_sums_are_not():
    cells = simulate_cells(n_features=400)
    table = cells.to_df()
    logs = np.log1p(table.div(table.sum(axis=1), axis=0) * 1e4)
    barcodes = ["".join(RNG.choice(list("ACGT"), 16)) + "-1" for _ in table.index]
    scaled = (logs - logs.mean()).set_axis(barcodes)
    for analysis, data, samples in [
        (dream_voom, cells, None),
        (limma_voom, logs, cells.obs),
        (dream, logs, cells.obs),
        (limma, scaled, cells.obs.set_axis(barcodes)),
    ]:
        with pytest.raises(InputError, match=r"single cells.*pseudobulk"):
            analysis(data, "~ group", samples=samples)
    summed = pseudobulk(cells, sample="sample", cell_type="cell_type").stack()
    assert len(voom(summed, "~ group").samples) == summed.n_obs


def test_a_large_unfiltered_bulk_study_is_not_taken_for_cells():
    counts, samples = study(n_samples=120, depth=2e5)
    assert (counts == 0).mean().mean() > 0.3
    assert len(voom(counts, "~ group", samples=samples).samples) == 120
    assert len(limma(np.log2(counts + 1), "~ group", samples=samples).samples) == 120


def microbiome(n_taxa=600, depth=4000):
    """Each of 120 people has a few abundant taxa of their own. Taxon 0 is four times as common in group b."""
    rng = np.random.default_rng(2)
    amounts = rng.lognormal(rng.normal(0, 1.5, n_taxa), 2, (120, n_taxa)) * (rng.random((120, n_taxa)) < 0.3)
    amounts[:, 0] = amounts.sum(axis=1) * np.tile([0.005, 0.02], 60) * rng.lognormal(0, 0.2, 120)
    counts = pd.DataFrame(rng.multinomial(depth, amounts / amounts.sum(axis=1, keepdims=True)))
    counts = counts.rename("p{}".format).add_prefix("f").T
    return counts, pd.DataFrame({"group": list("ab" * 60)}, counts.columns)


@pytest.mark.parametrize(("n_taxa", "depth"), [(600, 4000), (3000, 1500), (600, 100_000)])
def test_a_microbiome_is_not_taken_for_cells(n_taxa, depth):
    counts, samples = microbiome(n_taxa, depth)
    assert len(voom(counts, "~ group", samples=samples, filter_features=False).samples) == 120
    assert len(limma(np.log2(counts + 1), "~ group", samples=samples).samples) == 120


def test_cells_with_dropouts_are_refused():
    counts, samples = study(n_samples=120, n_features=6000, depth=1e6)
    with pytest.raises(InputError, match="single cells"):
        voom(counts.mask(RNG.random(counts.shape) < 0.5, 0), "~ group", samples=samples)


@pytest.mark.parametrize("analysis", [limma, limma_voom])
@pytest.mark.parametrize(("whole", "kept"), [(1, 600), (100, 600), (1, 30), (100, 550)])
def test_the_advice_for_proportions_gives_the_true_fold_change(analysis, whole, kept):
    counts, samples = microbiome()
    shares = (whole * counts / counts.sum())[:kept]
    with pytest.raises(InputError, match="look like proportions") as refusal:
        analysis(shares, "~ group", samples=samples)
    offset = float(re.search(r"log2\(value \+ (\S+)\)", str(refusal.value))[1])
    table = limma(np.log2(shares + offset), "~ group", samples=samples).top_table("groupb")
    assert table.loc["f0", "logFC"] == pytest.approx(2, abs=0.2)
