"""A Categorical is the factor that it is, whatever its labels look like."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cytepool import InputError
from cytepool.compat import model_matrix, variancePartition

VALUES = pd.DataFrame(np.random.default_rng(1).normal(size=(5, 24)), list("abcde"))
FORMULA = "~ line + (1|day)"
RESULTS = {
    "model_matrix": lambda samples: model_matrix("~ line", samples),
    "canCorPairs": lambda samples: variancePartition.canCorPairs("~ line + day", samples),
    "dream": lambda samples: variancePartition.dream(VALUES, FORMULA, samples).coefficients,
    "voom": lambda samples: (
        variancePartition.voomWithDreamWeights((50 * 2**VALUES).round(), FORMULA, samples).weights
    ),
    "partition": lambda samples: variancePartition.fitExtractVarPartModel(VALUES, "~ line + day", samples),
}


def samples_with(labels):
    line = pd.Categorical.from_codes(np.arange(24) % 6, labels)
    return pd.DataFrame({"line": line, "day": np.repeat(list("wxyz"), 6)})


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("labels", ["110 148 158 183 198 H510", "1.1 1.10 2 3 4 5"])
def test_labels_change_nothing_but_text_is_doubted(name, labels):
    samples = samples_with(labels.split())
    assert_allclose(RESULTS[name](samples), RESULTS[name](samples_with(list("uvwxyz"))))
    with pytest.raises(InputError, match="column 'line'"):
        RESULTS[name](samples.astype(str))
