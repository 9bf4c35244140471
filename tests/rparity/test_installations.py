"""The bridge on users' machines: their start-up files and locale, Ctrl-C, and an R that crashes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from cytepool.simulate import simulate_study
from rparity import bridge, check_study
from rparity.bridge import installation, session

live = pytest.mark.live

MEDDLING_PROFILE = """
cat("Welcome!\\n")
options(contrasts = c("contr.sum", "contr.poly"), OutDec = ",", warn = 2, na.action = "na.fail")
sort <- function(x, ...) "the profile's"
"""


@pytest.fixture
def new_r(monkeypatch, tmp_path):
    """The next call starts another R, in a folder that is also the user's home."""
    monkeypatch.setattr(session, "_processes", {})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("R_PROFILE_USER", "R_ENVIRON_USER"):
        monkeypatch.delenv(name, raising=False)


def r_process():
    return int(bridge.call("base::Sys.getpid").value[0])


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def behaviour():
    """Answers that each of the user's settings would change."""
    coded = bridge.call("base::getOption", "contrasts").value[0]
    order = list(bridge.call("base::sort", ["b", "A", "é", "a", "f"]).value)
    with pytest.raises(bridge.RError) as error:
        bridge.call("base::log", "text")
    name = bridge.call("base::make.names", "größe").value[0]
    workspace = list(bridge.call("base::ls", ".GlobalEnv").value)
    attached = list(bridge.call("base::search").value)
    meddled = bridge.call("base::Sys.getenv", "MEDDLED").value[0]
    return coded, order, str(error.value), name, workspace, "package:stats" in attached, meddled


USUAL = (
    "contr.treatment",
    ["a", "A", "b", "é", "f"],
    "non-numeric argument to mathematical function",
    "größe",
    [],
    True,
    "",
)


def test_r_home_is_obeyed_and_named(new_r, monkeypatch, tmp_path):
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert bridge.installed()["R"] is None
    with pytest.raises(bridge.MissingR, match=r"R does not start: .* where R_HOME leads"):
        bridge.require()


@live
def test_r_on_the_path_needs_no_variable_and_stays_out_of_this_process(tmp_path):
    # With conda's R, loading numpy's C++ library first would keep an embedded R from loading its own.
    code = (
        "import json, sys, pandas, scipy.special; from rparity import bridge; bridge.require('lme4');"
        "print(json.dumps([bridge.installed()['lme4'], 'rpy2' in sys.modules]))"
    )
    kept = {name: os.environ[name] for name in ("PYTHONPATH", "R_LIBS") if name in os.environ}
    path = os.pathsep.join([str(Path(installation.find_r()).parent), os.defpath])
    done = subprocess.run([sys.executable, "-c", code], env=kept | {"PATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [bridge.installed()["lme4"], False]


@live
def test_a_broken_rpy2_is_named(new_r, monkeypatch, tmp_path):
    (tmp_path / "rpy2.py").write_text("raise OSError('symbol not found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(bridge.MissingR, match=r"OSError: symbol not found.*rpy2==3\.5\.17"):
        bridge.require()


@live
def test_the_users_settings_change_nothing(new_r, monkeypatch, tmp_path):
    script = 'p.adjust <- function(...) 0; save.image(".RData")'
    subprocess.run([installation.find_r(), "--vanilla", "-e", script], check=True, capture_output=True)
    (tmp_path / ".Rprofile").write_text(MEDDLING_PROFILE)
    (tmp_path / ".Renviron").write_text("MEDDLED=yes\nLANGUAGE=de\nR_DEFAULT_PACKAGES=NULL\n")
    for name, value in {"LC_ALL": "C", "LANGUAGE": "fr", "R_DEFAULT_PACKAGES": "utils"}.items():
        monkeypatch.setenv(name, value)
    assert behaviour() == USUAL
    study = simulate_study("small", n_features=40)
    samples = study.samples.assign(größe=study.samples["group"].map({"control": "b", "treated": "C"}))
    assert check_study(study.counts, "~ größe", samples=samples, analysis="limma_voom").passed


@live
def test_a_profile_that_fails_changes_nothing(new_r, tmp_path):
    (tmp_path / ".Rprofile").write_text("library(noSuchPackage)\n")
    assert behaviour() == USUAL
    bridge.require("limma")


@live
@pytest.mark.parametrize(
    ("file", "line"), [(".Renviron", "R_LIBS_USER='{}'"), (".Rprofile", ".libPaths(c('{}', .libPaths()))")]
)
def test_packages_are_found_where_the_users_own_r_finds_them(file, line, monkeypatch, tmp_path, request):
    library = tmp_path / "my library"
    shutil.copytree(bridge.call("base::system.file", package="statmod").value[0], library / "statmod")
    request.getfixturevalue("new_r")
    monkeypatch.delenv("R_LIBS", raising=False)
    (tmp_path / file).write_text(line.format(library) + "\n")
    assert Path(bridge.call("base::system.file", package="statmod").value[0]).samefile(library / "statmod")


@live
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(request):
    # A job that a shell starts in the background ignores the signal.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    busy = r_process()
    threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        bridge.call("base::Sys.sleep", 60)
    assert not is_alive(busy)
    assert bridge.call("base::sum", [1, 2]).value == [3]


@live
@pytest.mark.parametrize(
    ("crash", "message"),
    [
        (lambda: bridge.call("tools::pskill", r_process(), int(signal.SIGSEGV)), "tools::pskill.*SIGSEGV"),
        (lambda: bridge.call("tools::pskill", r_process(), int(signal.SIGKILL)), "memory runs out"),
        (lambda: bridge.call("base::quit", "no", 3), "base::quit.*exit status 3"),
    ],
)
def test_a_crash_is_a_message_and_the_next_call_works(crash, message):
    with pytest.raises(bridge.RCrashed, match=message):
        crash()
    assert bridge.call("base::sum", [1, 2]).value == [3]


@live
def test_r_does_not_outlive_a_python_that_is_killed(tmp_path):
    code = (
        "from rparity import bridge; print(bridge.call('base::Sys.getpid').value[0], flush=True);"
        "bridge.call('base::Sys.sleep', 600)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, env=environment) as python:
        orphan = int(python.stdout.readline())
        time.sleep(0.2)
        assert is_alive(orphan)
        python.kill()
    wait_until(lambda: not is_alive(orphan))


@live
def test_threads_get_their_own_answers_and_r_follows_the_working_folder(monkeypatch, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: bridge.call("base::sum", [1] * n).value[0], range(1, 40))
    assert list(sums) == list(range(1, 40))
    monkeypatch.chdir(tmp_path)
    assert Path(bridge.call("base::getwd").value[0]).samefile(tmp_path)
