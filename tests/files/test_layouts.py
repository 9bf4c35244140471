import numpy as np
import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import read_data, read_samples, split_table

SAMPLES = pd.DataFrame(index=["a", "b", "c"])
GEO = """!Series_title|"A study, of 5" ends"
!Sample_title|"one"|"two"|"three"
!Sample_geo_accession|"a"|"b"|"c"
!Sample_characteristics_ch1|"genotype: null"|"age: 41"|"genotype: wt"
!Sample_characteristics_ch1|"age: 30.5"|"genotype: wt"|""
!series_matrix_table_begin
"ID_REF"|"a"|"b"|"c"
"1_at"|1.5|null|3
"2_at"|4|5|6
!series_matrix_table_end
"""
GCT = """#1.3
2|3|2|2
id|symbol|score|a|b|c
genotype|na|na|null|wt|wt
age|na|na|30.5|41|-666.0
1_at|X|0.1|1.5|NaN|3
2_at|Y|0.2|4|5|6
"""


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "data.txt").write_text(text.replace("|", "\t"))
        return tmp_path / "data.txt"

    return save


@pytest.mark.parametrize("text", [GEO, GCT])
def test_files_that_describe_their_samples(save, text):
    expression, samples = read_data(save(text)), read_samples(save(text))
    np.testing.assert_array_equal(expression.values, [[1.5, np.nan, 3], [4, 5, 6]])
    assert samples["genotype"].to_dict() == {"a": "null", "b": "wt", "c": "wt"}
    np.testing.assert_array_equal(samples["age"], [30.5, 41, np.nan])
    pd.testing.assert_frame_equal(expression.samples, samples)


@pytest.mark.parametrize("samples", [SAMPLES, None])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GCT[: GCT.index("2_at")], "announces 2 genes"),
        (GEO[: GEO.index('"1_at')], "supplementary files"),
        ("Protein IDs|Score|LFQ intensity a|LFQ intensity b\nP1|3|0|900\n", "LFQ intensity a.*log2"),
        ("Assay|IL6|IL8\nOlinkID|OID1|OID2\na|1.5|2\nb|2|3\nLOD|1|1\n", "Olink's export"),
        ("SampleID|OlinkID|NPX\na|OID1|1.5\na|OID2|2\n", "Olink's export.*pivot"),
        ("Name|Length|TPM|NumReads\nt1|90|1.5|2\n", "NumReads.*one sample"),
        ("gene|library|count\ng|a|1\ng|b|2\nh|a|3\nh|b|4\n", "long format"),
        ("sample|group|gene|count\na|x|g|1\na|x|h|2\nb|y|g|3\nb|y|h|4\n", "long format"),
    ],
)
def test_other_layouts_are_named(save, text, message, samples):
    with pytest.raises(InputError, match=message):
        read_data(save(text), samples)


def test_a_long_dataframe_is_named():
    frame = pd.DataFrame({"gene": list("gghh"), "sample": list("abab"), "count": range(4)})
    with pytest.raises(InputError, match="long format"):
        split_table(frame, SAMPLES)


def test_an_export_that_matches_its_sample_table_is_read(save):
    values = read_data(save("id|Potential contaminant|a|b\nP1|+|20.5|21\n"), SAMPLES).values
    assert values.to_numpy().tolist() == [[20.5, 21]]


@pytest.mark.parametrize("samples", [SAMPLES, None])
def test_repeated_features_with_annotation_are_not_long(save, samples):
    text = "protein|site|a|b|c\n" + "".join(f"{name}|{site}|1|2|3\n" for name in "xy" for site in "pq")
    assert read_data(save(text), samples).values.shape == (4, 3)
