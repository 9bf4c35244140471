import pytest
from matplotlib.image import imread

from cytepool.errors import InputError
from cytepool.plots import write_standard_plots

TESTS = {"voom-trend", "p-values", "volcano", "variance-shrinkage"}


@pytest.mark.parametrize(
    ("kind", "options", "names"),
    [
        ("result", {}, TESTS | {"mean-difference", "contrasts"}),
        (
            "result",
            {"coefs": [["gap", "sexmale"]], "moderated": False},
            {"voom-trend", "p-values", "contrasts"},
        ),
        ("cube_result", {"coefs": ["grouptreated"]}, TESTS),
        ("partition", {}, {"voom-trend", "variance-fractions"}),
        ("cube_partition", {}, {"voom-trend", "variance-fractions"}),
    ],
)
def test_each_result_gets_its_figures(request, tmp_path, kind, options, names):
    paths = write_standard_plots(request.getfixturevalue(kind), tmp_path, **options)
    assert {path.stem for path in paths} == names
    assert set(tmp_path.iterdir()) == set(paths)
    assert all(imread(path)[..., :3].std() > 0.02 for path in paths)


def test_an_input_is_never_replaced(weighted, tmp_path):
    source = tmp_path / "voom-trend.png"
    source.write_text("mine")
    with pytest.raises(InputError):
        write_standard_plots(weighted, tmp_path, inputs=[source])
    assert source.read_text() == "mine"


def test_a_coefficient_listed_as_a_contrast_gets_no_contrast_plot(cube_result, tmp_path):
    paths = write_standard_plots(cube_result.with_contrasts(["grouptreated"]), tmp_path, moderated=False)
    assert {path.stem for path in paths} == TESTS - {"variance-shrinkage"}
