import errno
import subprocess
import sys

import psutil
import pytest

from orkas_host.base.errors import OrkasError
from orkas_host.client import requests
from orkas_host.safety.process.spawn import Command, run_agent


def failing_with(error):
    def fail(_process):
        raise error

    return fail


def test_a_failed_start_is_worded_and_leaks_nothing(machine):
    before = psutil.Process().num_fds()
    with pytest.raises(OrkasError, match=r"Cannot start sh: its folder .* is gone"):
        run_agent(Command(["sh"], machine.root / "deleted", machine.env))
    assert psutil.Process().num_fds() == before


def test_a_killed_keeper_is_a_failure(machine, fp):
    fp.register([fp.any()], returncode=-9)
    assert run_agent(Command(["sh"], machine.workspace, machine.env)) == 137


def test_a_missing_program_starts_nothing(machine, fp):
    with pytest.raises(OrkasError, match="not on the PATH"):
        run_agent(Command(["absent-program"], machine.workspace, machine.env))
    assert list(fp.calls) == []


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ({"stderr": b"Traceback:\nImportError: no mcp\n"}, "ImportError: no mcp"),
        ({}, "it exited"),
        ({"callback": failing_with(subprocess.TimeoutExpired("sh", 60))}, "not ready after"),
        ({"callback": failing_with(OSError(errno.EAGAIN, "Too many processes"))}, "Too many processes"),
    ],
)
def test_a_service_that_does_not_start_is_explained(machine, fp, behaviour, cause):
    fp.register([fp.any()], **behaviour)
    with pytest.raises(OrkasError, match=cause), requests.open_run(machine.folders, "a", machine.workspace):
        pytest.fail("a run was opened")


def test_the_workspace_cannot_supply_a_program(machine):
    (machine.workspace / "true").write_text("#!/bin/sh\nexit 9")
    (machine.workspace / "true").chmod(0o755)
    machine.env["PATH"] = f".::{machine.env['PATH']}"
    machine.orkas("exec", "--", "true")


def test_the_audit_hook_that_guards_every_test_catches_a_stray(machine):
    (machine.workspace / "orkas_stray.py").write_text("import os; os.system('true')")
    machine.run(sys.executable, "-c", "import orkas_stray")
    with pytest.raises(AssertionError, match=r"os\.system"):
        machine.shut_down()
    (machine.home / "strays.log").unlink()
