"""Choosing a back end, and reporting on it."""

import json
import os
import re
import sys
from collections import defaultdict
from unittest import mock

import pytest

from orkas_host.operations.doctor import run_checks
from orkas_host.safety.sandbox.backends import probe, seccomp
from support.machine import program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these try the Linux back ends")

LANDLOCK = {"metadata", "command_lines", "shared_memory"}


def possible(report, *kinds):
    return {each["name"] for each in report["checks"] if each["succeeded"] and each["kind"] in kinds}


def test_doctor_names_what_remains_open(confined):
    report = confined.json("doctor")["confinement"]
    gaps = LANDLOCK if confined.backend == "landlock" else set() if confined.abi else {"workspace_socket"}
    assert (report["backend"], possible(report, "guarantee", "gap")) == (confined.backend, gaps)
    assert len(report["gaps"]) == len(gaps)
    assert ("own_socket" in possible(report, "limit")) == (
        confined.backend == "bubblewrap" or confined.abi > 8
    )


def test_without_confinement_every_attempt_succeeds_and_doctor_fails(machine):
    machine.orkas("config", "confinement.backend", "none")
    found = machine.json("doctor", status=1)
    assert [each["name"] for each in found["confinement"]["checks"] if not each["succeeded"]] == ["proxy"]
    assert "each run of one needs your approval" in found["error"]["message"]


def test_doctor_goes_by_what_happens_and_not_by_the_back_ends_name(machine):
    machine.orkas("config", "confinement.backend", "landlock")
    allow_all = (6).to_bytes(4, "little") + (0x7FFF0000).to_bytes(4, "little")
    with mock.patch.object(seccomp, "program", return_value=allow_all):
        assert (
            "A script can send over UDP, even with the network."
            in run_checks(machine.folders, machine.workspace).problems
        )


@pytest.mark.parametrize("fault", ["none", "no namespaces", "not installed"])
def test_bubblewrap_is_used_where_it_works_and_else_landlock(machine, fault):
    bwrap = program("bwrap")
    faults = {
        "no namespaces": ["--unshare-user", "--disable-userns", "--cap-drop", "ALL"],
        "not installed": ["--ro-bind", os.devnull, os.path.realpath(bwrap)],
    }
    around = [bwrap, "--dev-bind", "/", "/", *faults[fault]] if fault in faults else []
    said = machine.run(*around, "orkas", "doctor").stdout
    assert said.startswith("Confinement: Landlock" if around else "Confinement: bubblewrap")
    assert bool(re.search(f"Not bubblewrap: .*{fault.split()[-1][:-1]}", said)) == bool(around)


def test_windows_users_are_pointed_to_wsl(machine):
    for module in ("orkas_host.cli.main", "orkas_host.cli.bridge", "orkas_pkg.cli.main"):
        code = f"import click, sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; import {module}"
        assert "wsl --install" in machine.run(sys.executable, "-c", code, status=1).stderr


def test_an_action_that_fails_even_unconfined_is_reported_as_not_tried(machine):
    without_shared_memory = [program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/dev/shm"]
    doctor = [*without_shared_memory, "--remount-ro", "/dev/shm", "orkas", "doctor"]
    report = json.loads(machine.run(*doctor, "--json").stdout)["confinement"]
    assert [each["name"] for each in report["checks"] if not each["tried"]] == ["shared_memory"]
    assert (len(report["not_tried"]), "/dev/shm" in str(report["gaps"])) == (1, False)
    tried, _, not_tried = machine.run(*doctor).stdout.partition("Not tried")
    assert ("/dev/shm" in tried, "/dev/shm" in not_tried) == (False, True)


def test_on_a_mac_the_probe_asks_for_an_environment_by_sysctl_since_there_is_no_proc():
    library = mock.Mock(**{"sysctl.return_value": -1})
    decoys = defaultdict(lambda: "/none", parent=42)
    with mock.patch("ctypes.CDLL", return_value=library), mock.patch("sys.platform", "darwin"):
        with pytest.raises(OSError, match="sysctl"):
            probe.attempts(decoys)["environment"]()
        library.sysctl.return_value = 0
        probe.attempts(decoys)["environment"]()
    assert [*library.sysctl.call_args.args[0]] == [1, 49, 42]
