"""The rules of the Seatbelt profile. What macOS makes of them is tried by `make test-platform`."""

import re
import shutil
from pathlib import Path

import pytest

from orkas_host.safety.guard import agent_files
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.sandbox.backends.seatbelt import Seatbelt
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.sandbox.spec import Egress, PathDescriptors, SandboxSpec
from support.repos import make_repo
from support.seatbelt import Profile

pytestmark = pytest.mark.cheap


@pytest.fixture
def work(tmp_path):
    return str(make_repo(tmp_path / 'w") (allow default) ("', {"README": ""}))


@pytest.fixture
def user_temp(tmp_path):
    (folder := tmp_path / "T").mkdir()
    return str(folder)


@pytest.fixture
def profile(machine, work, user_temp):
    rules = {f"{work}/a/host": Access.NONE, work: Access.WRITE, "/usr": Access.READ, "/t": Access.WRITE}
    run, protected = Run(USER, Path(work), {}), ProtectedPaths(machine.folders, machine.env)

    def profile(temp="/t", **fields):
        guard = GuardSpec.of([work], [work], ["/t"], "/none")
        spec = SandboxSpec(machine.folders, run, protected, PathRules(rules), temp, guard=guard, **fields)
        return Profile(Seatbelt((user_temp,)).prepare(spec, PathDescriptors()))

    return profile


def test_files_are_as_open_as_the_sandbox_says(profile, work):
    allows = profile().allows
    expected = {
        Access.NONE: [f"{work}/a/host/key", "/x"],
        Access.READ: [f"{work}/.git/hooks/h", f"{work}/.envrc", f"{work}/.claude/commands/new.md", "/usr/x"],
        Access.WRITE: [f"{work}/x", f"{work}/.git/index", f"{work}/.git/objects/ab/tmp_obj_1"],
    }
    expected[Access.READ].append(str(next(Path(work).glob(".git/objects/??/*"))))
    for access, paths in expected.items():
        for path in paths:
            assert allows("file-read-data", path) + allows("file-write-data", path) == access, path
    assert [name for name in ("a", ".git", "b") if allows("file-write-unlink", f"{work}/{name}")] == ["b"]


def test_hundreds_of_repos_fit_in_a_macs_arguments_and_each_is_guarded(profile, work):
    few = profile().size
    for number in range(300):
        shutil.copytree(f"{work}/.git", f"{work}/all/{number}/.git", ignore=shutil.ignore_patterns("hooks"))
    many, repo = profile(), f"{work}/all/299"
    assert (many.size - few) / 300 < 2 * len(repo) + 350
    assert max(map(len, re.findall(r'#"([^"]*)"', many.text))) < 1000, "Seatbelt's limit on a string"
    closed = [*agent_files.ALL, ".ENVRC", ".Claude/Hooks/a", ".git/config", ".git/Hooks/a"]
    opened = ["a", ".envrc2", ".claude/notes", ".git/index", "node_modules/a/.vscode/settings.json"]
    assert [name for name in (*closed, *opened) if many.allows("file-write-data", f"{repo}/{name}")] == opened
    assert many.allows("file-write-create", f"{work}/all/new/.git/config"), "A new repo can be cloned."
    kept = ["", "/.claude", "/.git", "/.git/refs/heads", "/.git/logs/HEAD", "/.git/objects"]
    assert [name for name in (*kept, "/a") if many.allows("file-write-unlink", repo + name)] == ["/a"]


def test_only_the_proxy_and_granted_ports_are_reached(profile):
    offline, online = profile(), profile(egress=Egress(0, 50000, [5432]))
    ports = [f"localhost:{port}" for port in (50000, 5432, 22)]
    assert [port for port in ports if online.allows("network-outbound", port)] == ports[:2]
    assert not any(offline.allows("network-outbound", port) for port in ports)
    assert not online.allows("mach-lookup", "com.apple.mDNSResponder")


def test_typing_into_the_terminal_is_denied_by_its_number(profile):
    assert "(ioctl-command TIOCSTI)" not in profile().text
    assert profile().text.rindex(f"(deny file-ioctl (ioctl-command {0x80017472}))") > profile().text.rindex(
        "(allow file-ioctl"
    )


def test_other_processes_environments_are_closed_by_both_routes(profile):
    allows = profile().allows
    assert "(deny process-info*)" in profile().text, "`deny default` does not cover it"
    assert [allows("process-info-pidinfo", target) for target in ("same-sandbox", "others")] == [True, False]
    names = ("hw.ncpu", "kern.osrelease", "kern.procargs2", "kern.proc.all", "")
    assert allows("sysctl-read", "sysctl.oidfmt.6.3"), "The program sysctl asks for each value's format."
    assert [name for name in names if allows("sysctl-read", name)] == ["hw.ncpu", "kern.osrelease"]


def test_apples_tools_get_a_temp_folder_that_is_this_childs_alone(profile, user_temp):
    one, other = profile(cache="/cache"), profile(temp="/u")
    own, others = (f"{user_temp}/{each.variables['DIRHELPER_USER_DIR_SUFFIX']}" for each in (one, other))
    assert Path(own).is_dir()
    for operation in ("file-read-data", "file-write-create", "network-bind"):
        assert [one.allows(operation, f"{each}/x") for each in (own, others, user_temp)] == [
            True,
            False,
            False,
        ]
    assert (one.variables["TMPDIR"], one.variables["xcrun_db"]) == ("/t", "/cache/xcrun_db")


def test_chromium_gets_its_own_services_and_not_the_users(profile):
    allows = profile().allows
    assert allows("mach-register", "org.chromium.Chromium.MachPortRendezvousServer.123")
    assert allows("iokit-open", "RootDomainUserClient")
    for name in (
        "com.apple.SecurityServer",
        "com.apple.pasteboard.1",
        "com.apple.coreservices.launchservicesd",
    ):
        assert (allows("mach-lookup", name), allows("mach-register", name)) == (False, False)


def test_a_child_has_unix_sockets_of_its_own_and_those_that_it_is_given(profile):
    given = "/Users/a/.docker/run/docker.sock"
    allows = profile(connectable=(given,)).allows
    assert [allows("system-socket", domain) for domain in ("AF_UNIX", "AF_SYSTEM")] == [True, False]
    sockets = ("/t/own", given, "/private/tmp/com.apple.launchd.x/Listeners")
    assert [allows("network-outbound", each) for each in sockets] == [True, True, False]
