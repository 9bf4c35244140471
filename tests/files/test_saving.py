import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cytepool.errors import InputError
from cytepool.files import atomic_path, write_files


@pytest.fixture(params=["unnamed drafts", "hidden drafts"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "hidden drafts":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    write_files({tmp_path / "table": b"old table", tmp_path / "record": b"old record"})
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_full_disk_leaves_the_earlier_files(folder):
    def fill(stream):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    with pytest.raises(InputError, match="record: No space left"):
        write_files({folder / "table": b"new table", folder / "record": fill})
    assert contents(folder) == {"table": b"old table", "record": b"old record"}


def test_a_record_never_stands_beside_another_runs_table(folder, monkeypatch):
    states, replace = [], Path.replace

    def watched(source, target):
        replace(source, target)
        states.append({name: text for name, text in contents(folder).items() if name[0] != "."})

    monkeypatch.setattr(Path, "replace", watched)
    write_files({folder / "table": b"new table", folder / "record": b"new record"}, meanwhile=b"unfinished")
    assert [(state["table"], state["record"]) for state in states] == [
        (b"old table", b"unfinished"),
        (b"new table", b"unfinished"),
        (b"new table", b"new record"),
    ]


@pytest.mark.parametrize("mode", [0o600, 0o660])
def test_a_replaced_file_keeps_its_permissions(folder, mode):
    (folder / "table").chmod(mode)
    with atomic_path(folder / "table") as temporary:
        temporary.write_text("new")
    (folder / "plain").touch()
    assert (folder / "table").stat().st_mode & 0o777 == mode
    assert (folder / "record").stat().st_mode == (folder / "plain").stat().st_mode


def test_a_killed_write_leaves_nothing_or_the_next_clears_it(folder):
    has_unnamed = hasattr(os, "O_TMPFILE")
    script = f"""
import os, pathlib, sys
from cytepool.files import write_files
if not {has_unnamed}: vars(os).pop("O_TMPFILE", None)
write_files({{pathlib.Path(sys.argv[1]): lambda stream: os.kill(os.getpid(), {signal.SIGKILL:d})}})
"""
    assert subprocess.run([sys.executable, "-c", script, folder / "table"]).returncode == -signal.SIGKILL
    assert has_unnamed or len(contents(folder)) == 3
    assert (folder / "table").read_bytes() == b"old table"
    write_files({folder / "table": b"new table"})
    assert contents(folder) == {"table": b"new table", "record": b"old record"}
