"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy until a test uses it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from rparity.engine import Case, Recording, Verdict

_RECORDED = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("rparity").addoption(
        "--rparity",
        choices=("once", "record", "replay"),
        default="once",
        help=(
            "When the r_parity fixture runs R. With 'once', the default, it does so only if R's answers "
            "have not been recorded yet. With 'record' it always does, and with 'replay' never."
        ),
    )


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    for path in config.stash.get(_RECORDED, []):
        terminalreporter.write_line(f"rparity recorded {path}")


@pytest.fixture
def r_parity(request: pytest.FixtureRequest) -> Callable[..., "Verdict"]:
    """Call it as you call cytepool.dream_voom, or name another function with `analysis=`.

    It fails the test unless cytepool matches R. R's answers are recorded beside the test file the first
    time, and replayed after that. It takes the arguments of `rparity.check_study`.
    """
    from rparity.user.checking import check_study

    recorder = _Recorder(request)

    def check(data: Any, formula: str = "", **options: Any) -> "Verdict":
        __tracebackhide__ = True
        from rparity.bridge import MissingPackage, MissingR
        from rparity.engine import RecordingError

        try:
            verdict = check_study(data, formula, **{"name": request.node.name} | options, run=recorder)
        except RecordingError as error:
            problem = f"{error}: pytest --rparity=record"
        except (MissingR, MissingPackage) as error:
            problem = f"{recorder.path} cannot be recorded: {error}. Run pytest where R is installed"
        else:
            if verdict.passed:
                return verdict
            problem = verdict.summary()
        pytest.fail(problem, pytrace=False)

    return check


class _Recorder:
    """Gives R's answers to one test's cases, in turn, from their files or else from R."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._config = request.config
        self._folder = request.path.parent / "rparity_recordings" / request.path.stem
        self._stem = _file_name(request.node.nodeid.partition("::")[2])
        self._count = 0

    @property
    def path(self) -> Path:
        """The file of the next case."""
        return self._folder / f"{self._stem}.{self._count + 1}.npz"

    def __call__(self, case: "Case") -> "Recording":
        from rparity.engine import RecordingError, load_recording, run_reference

        path, mode = self.path, self._config.getoption("rparity")
        if mode != "record" and path.exists():
            recording = load_recording(path, case)
        elif mode == "replay":
            raise RecordingError(f"There is no recording {path}. Record it with R")
        else:
            recording = run_reference(case)
            recording.save(path)
            self._config.stash.setdefault(_RECORDED, []).append(path)
        self._count += 1
        return recording


def _file_name(test: str) -> str:
    """The test's name, made safe for any file system, with a checksum if it had to change."""
    import zlib

    safe = re.sub(r"[^a-z0-9_]+", "-", test.lower()).strip("-")[:80]
    return safe if safe == test else f"{safe}-{zlib.crc32(test.encode()):08x}"
