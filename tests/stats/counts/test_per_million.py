import numpy as np
import pytest

from cytepool.stats import cpm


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
