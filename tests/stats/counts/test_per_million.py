import numpy as np
import pytest

from cytepool.errors import InputError
from cytepool.stats import average_log_cpm, cpm, total_counts


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 125000, 1125000, 0, 240000, 560000]),
        ({"log": True}, [11.54570617, 16.95721716, 20.09669338, 11.54570617, 17.88198956, 19.09414279]),
        (
            {"log": True, "prior_count": 0.5},
            [9.55219020, 16.93805260, 20.10028962, 9.55219020, 17.87501970, 19.09483519],
        ),
    ],
)
def test_cpm_is_edgers(options, expected):
    # edgeR 4.4.1: cpm(DGEList(matrix(c(0, 10, 90, 0, 300, 700), 3), norm.factors = c(0.8, 1.25)), ...)
    found = cpm([[0, 10, 90], [0, 300, 700]], norm_factors=[0.8, 1.25], **options)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize("function", [cpm, average_log_cpm])
@pytest.mark.parametrize("sizes", [{}, {"library_sizes": [9, 9]}, {"offsets": [2, 2]}])
@pytest.mark.parametrize("wrong", [-1, -0.5, np.nan, np.inf])
def test_a_value_that_is_no_count_is_refused_whatever_gives_the_library_sizes(function, sizes, wrong):
    with pytest.raises(InputError, match=f"got {wrong}"):
        function([[1] * 70, [5] * 37 + [wrong] + [5] * 32], **sizes)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.float16, np.float32, ">i4"])
def test_the_type_and_layout_of_the_counts_change_nothing(dtype):
    counts = np.random.default_rng(0).integers(0, 255, (3, 70)).astype(np.float64)
    for function in (cpm, total_counts):
        np.testing.assert_array_equal(function(np.asfortranarray(counts, dtype)), function(counts))
