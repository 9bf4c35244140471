"""On a copy of the package that has one kernel, whose step is in another file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cytepool
from cytepool.runtime import kernel_cache

STEP = """from cytepool import (
    constants,
)
from cytepool.runtime.compiled import step
@step
def number():
    return constants.TENS + {}
"""
KERNEL = """import numpy as np
from cytepool.runtime.compiled import kernel
from cytepool.steps import number
@kernel
def answer():
    return number() + int(np.zeros(3)[0])
"""
RUN = "from cytepool.kernels import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
NO_COMPILER = "import sys; sys.modules['numba.np.arrayobj'] = None; "
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "


def test_no_stale_or_damaged_code_runs(tmp_path):
    (package := tmp_path / "cytepool").mkdir()
    shutil.copytree(Path(cytepool.__file__).parent / "runtime", package / "runtime")
    (package / "constants.py").write_text("TENS = 0")
    (package / "__init__.py").touch()
    (package / "kernels.py").write_text(KERNEL)

    def answer_and_hits(setup=""):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", setup + RUN]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (package / "steps.py").write_text(STEP.format(1))
    assert [answer_and_hits(), answer_and_hits(NO_COMPILER)] == [["1", "0"], ["1", "1"]]
    (package / "steps.py").write_text(STEP.format(2))
    assert answer_and_hits() == ["2", "0"]
    (stored,) = tmp_path.rglob("*.nbc")
    stored.write_bytes(stored.read_bytes().replace(b"ELF", b"\0\0\0")[:-1])
    assert answer_and_hits(FULL_DISK) == ["2", "0"]
    assert answer_and_hits() == ["2", "0"]
    (package / "plots.py").write_text("# No kernel imports this.")
    assert answer_and_hits() == ["2", "1"]
    (package / "constants.py").write_text("TENS = 10")
    assert answer_and_hits() == ["12", "0"]


def test_files_with_kernels_import_in_the_one_way_that_the_cache_follows():
    sources = [path.read_text(encoding="utf-8") for path in Path(cytepool.__file__).parent.rglob("*.py")]
    with_kernels = [source for source in sources if "from cytepool.runtime.compiled import" in source]
    assert with_kernels
    assert not any("\nimport cytepool" in source for source in with_kernels)


def test_the_source_of_every_file_can_be_hashed():
    """An error here would be taken for a folder that is not writable, and every process would compile."""
    files = list(Path(cytepool.__file__).parent.glob("stats/**/*.py"))
    assert len({kernel_cache._source_digest(str(file)) for file in files}) > len(files) / 2
