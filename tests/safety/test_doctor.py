"""Choosing a back end, and reporting on it."""

import os
import re
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from orkas_host.operations.doctor import run_checks
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.sandbox.backends import seccomp
from orkas_host.safety.sandbox.backends.seatbelt import Seatbelt
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.spec import Egress, PathDescriptors, SandboxSpec
from support.machine import program
from support.repos import make_repo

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


def test_the_seatbelt_profile_says_what_the_sandbox_does(machine, tmp_path):
    """Read as Seatbelt reads it: of the rules that match, the last decides."""
    work = str(make_repo(tmp_path / 'w") (allow default) ("', {"README": ""}))
    rules = {f"{work}/a/host": Access.NONE, work: Access.WRITE, "/usr": Access.READ, "/t": Access.WRITE}
    sandbox, guard = PathRules(rules), GuardSpec.of([work], [work], ["/t"], "/none")
    protected = ProtectedPaths(machine.folders, machine.env)
    spec = partial(SandboxSpec, machine.folders, Run(USER, Path(work), {}), protected, sandbox, "/t")
    guarded = (f"{work}/.git/hooks/h", f"{work}/.envrc", f"{work}/.claude/commands/new.md")
    _, _, profile, *parameters, _ = Seatbelt().prepare(spec(guard=guard), PathDescriptors()).before_command
    paths = dict(each.removeprefix("-D").split("=", 1) for each in parameters)

    def allows(operation, path):
        verdicts = [
            verdict
            for verdict, operations, reach, name in re.findall(
                r'\((\w+) ([^()]+) \((\w+) \(param "(\w+)"', profile
            )
            if any(operation.startswith(each.rstrip("*")) for each in operations.split())
            and (path == paths[name] or (reach == "subpath" and path.startswith(f"{paths[name]}/")))
        ]
        return verdicts[-1:] == ["allow"]

    for path in (
        f"{work}/x",
        f"{work}/a/host/key",
        *guarded,
        f"{work}/.git/index",
        "/usr/x",
        "/x",
    ):
        access = Access.READ if path in guarded else sandbox.access_to(path)
        assert allows("file-read-data", path) + allows("file-write-data", path) == access
    [(name, stored)] = re.findall(r'require-all \(subpath \(param "(\w+)"\)\) \(regex #"(.*)"', profile)
    objects = [str(each) for each in Path(paths[name]).glob("??/*")]
    assert objects
    assert [each for each in (*objects, f"{paths[name]}/ab/tmp_obj_1") if re.search(stored, each)] == objects
    assert [allows("file-write-unlink", f"{work}/{name}") for name in ("a", ".git", "b")] == [
        False,
        False,
        True,
    ]
    assert ("allow default" in profile, "(deny default)" in profile, "(remote" in profile) == (
        False,
        True,
        False,
    )
    online = Seatbelt().prepare(spec(egress=Egress(0, 50000, [5432])), PathDescriptors()).before_command[2]
    assert re.findall(r"\(remote (.*?)\)", online) == ['tcp "localhost:50000"', 'tcp "localhost:5432"']
    assert "mDNSResponder" not in online
