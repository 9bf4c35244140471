import numpy as np

from cytepool.stats import expression_shares


def test_shares_ignore_depth_and_one_types_dominant_feature():
    common = np.random.default_rng(0).poisson(np.outer([1, 7], np.arange(10, 110)) * 1e4)
    result = expression_shares(np.hstack([common, [[0, 0], [10**9, 0]]]))
    np.testing.assert_allclose(result.shares[:, :100], 0.5, atol=0.005)
    np.testing.assert_allclose(result.shares[:, 100:], [[0, np.nan], [1, np.nan]])
    assert result.total_cpm[-1] == 0
