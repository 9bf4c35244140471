import shutil

import matplotlib
import pytest

from tests.docs.render import write_example_files


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    write_example_files(folder)
    return folder


@pytest.fixture(autouse=True)
def _beside_the_files(example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    from matplotlib import pyplot

    pyplot.close("all")
