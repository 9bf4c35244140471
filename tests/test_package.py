import subprocess
import sys

import pytest

import cytepool


def test_every_listed_name_exists():
    assert all(hasattr(cytepool, name) for name in dir(cytepool))
    assert set(cytepool.__all__) <= set(dir(cytepool))
    with pytest.raises(AttributeError, match="lmFit"):
        _ = cytepool.lmFit


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import cytepool.cli", {"numpy", "pandas", "numba"}),
        (
            "from cytepool import dream_voom, simulate; s = simulate.simulate_study('small', n_features=50); "
            "dream_voom(s.counts, s.formula, samples=s.samples).top_table(s.coef)",
            {"anndata", "matplotlib", "dask", "scipy.stats", "scipy.optimize", "rpy2", "rparity"},
        ),
    ],
)
def test_only_what_is_needed_is_imported(code, absent):
    script = f"{code}; import sys; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not absent & set(modules.split())
