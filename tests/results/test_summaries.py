from cytepool.results.summaries import dropped_lines, merge_lines
from cytepool.study.dataset import Dropped


def test_cell_types_get_a_line_each_and_own_what_they_do_not_share():
    shared = [("Coefficients", "x")]
    first = [("Formula", "~ x + (1 | g)"), ("Data", "8 samples"), ("Fit", "mixed"), *shared]
    second = [("Formula", "~ x"), ("Data", "4 samples"), ("Fit", "linear"), *shared]
    assert merge_lines({"B": first, "T": second}) == [
        ("Cell type", "'B'; 8 samples"),
        ("Cell type", "'T'; 4 samples"),
        ("Formula", "~ x + (1 | g) ['B']"),
        ("Formula", "~ x ['T']"),
        *shared,
    ]
    assert merge_lines({"B": first}) == [("Cell type", "'B'"), *first]
    assert merge_lines({None: first}) == first


def test_dropped_samples_are_named_and_features_counted():
    records = [Dropped("sample", ["s1"], "no age"), Dropped("feature", range(1200), "few counts")]
    assert [text for _, text in dropped_lines(records)] == [
        "1 sample ('s1'): no age",
        "1,200 genes: few counts",
    ]
