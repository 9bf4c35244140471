import os
import signal
import subprocess
import sys

import pytest

from cytepool.errors import InputError
from cytepool.files import atomic_path, write_files


@pytest.fixture
def folder(tmp_path):
    write_files({tmp_path / "table": b"old table", tmp_path / "record": b"old record"})
    return tmp_path


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_a_full_disk_leaves_the_earlier_files(folder):
    def fill(stream):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    with pytest.raises(InputError, match="record: No space left"):
        write_files({folder / "table": b"new table", folder / "record": fill})
    assert contents(folder) == {"table": b"old table", "record": b"old record"}


def test_a_record_never_stands_beside_another_runs_table(folder, monkeypatch):
    states, replace = [], os.replace

    def watched(source, target):
        replace(source, target)
        states.append({name: text for name, text in contents(folder).items() if name[0] != "."})

    monkeypatch.setattr(os, "replace", watched)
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


def test_a_killed_write_leaves_the_old_file_and_the_next_clears_its_draft(folder):
    script = f"""
import os, pathlib, sys
from cytepool.files import write_files
write_files({{pathlib.Path(sys.argv[1]): lambda stream: os.kill(os.getpid(), {signal.SIGKILL:d})}})
"""
    assert subprocess.run([sys.executable, "-c", script, folder / "table"]).returncode == -signal.SIGKILL
    assert len(contents(folder)) == 3
    assert (folder / "table").read_bytes() == b"old table"
    write_files({folder / "table": b"new table"})
    assert contents(folder) == {"table": b"new table", "record": b"old record"}


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is a running writer told from a killed one")
def test_a_write_leaves_the_draft_of_a_running_one(folder):
    with atomic_path(folder / "table") as temporary:
        temporary.write_text("slow")
        write_files({folder / "table": b"quick"})
    assert contents(folder) == {"table": b"slow", "record": b"old record"}
