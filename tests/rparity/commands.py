"""Run the rparity command in this process, with or without R."""

import sys
from dataclasses import replace
from unittest import mock

import pytest

from rparity import bridge, engine
from rparity.bridge import session
from rparity.user import cli


def run(*arguments, status=0, capsys):
    with (
        mock.patch.object(sys, "argv", ["rparity", *map(str, arguments)]),
        pytest.raises(SystemExit) as stopped,
    ):
        cli.main()
    printed = capsys.readouterr()
    assert stopped.value.code == status, printed.out + printed.err
    return printed


def without_r(monkeypatch):
    def no_session():
        raise bridge.MissingR("R does not start")

    monkeypatch.setattr(session, "_session", no_session)


def answering(monkeypatch, recording):
    """Make R give a recording's answers to whichever case it is asked. Returns the cases asked."""
    asked = []

    def answer(case):
        asked.append(case)
        return replace(recording, case=case)

    monkeypatch.setattr(engine, "run_reference", answer)
    return asked
