"""R reads the user's own formula and contrasts, and runs nothing else that they hold."""

import numpy as np
import pytest

from cytepool.formula import Design, contrast_matrix, parse_formula
from rparity import bridge
from rparity.analyses.designs.catalogue import awkward_table

pytestmark = [pytest.mark.live, pytest.mark.filterwarnings("ignore::cytepool.errors.ContrastWarning")]

DESIGN = Design.from_formula("~ strain + group * visit + scale(age) + `cell count`", awkward_table())


@pytest.mark.parametrize(
    "text",
    [
        "(visitv2 + visitv3)/2 - 1e-1 * groupTreated",
        "groupTreated:visitv3-groupTreated:visitv2",
        "-(Intercept) + `(Intercept)` * 2",
        "strainCD4+/CD8- - strainwild type",
        "`strainÉmigré` - strain10",
        "scale( age ) - `cell count`",
        "`cell count`",
    ],
)
def test_r_finds_the_same_weights_by_itself(text):
    found = bridge.call("text_contrast", text, DESIGN.coefficient_names).value
    np.testing.assert_array_equal(found, contrast_matrix(DESIGN, text)[1][0])


def test_a_call_in_either_is_not_run(tmp_path):
    text = f"file.create('{tmp_path / 'made'}')"
    with pytest.raises(bridge.RError, match="no coefficient"):
        bridge.call("text_contrast", text, DESIGN.coefficient_names)
    with pytest.raises(bridge.RError, match="other functions"):
        bridge.call("users_formula", {"text": f"~ group + {text}", "checked": parse_formula("~ group")})
    assert not list(tmp_path.iterdir())
