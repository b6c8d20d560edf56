import json
import shutil
import sys

import pytest

from support.indexes import python_project, shell_project
from support.repos import Executable, commit, make_repo, skill, write_files

FILES = {f"skills/{name}/SKILL.md": skill(name) for name in "abc"}


def move_to_another_machine(machine):
    shutil.rmtree(machine.env["ORKAS_HOME"])
    machine.env["ORKAS_HOME"] += "-elsewhere"


def write_lock(machine, *packages):
    (machine.workspace / "orkas-lock.json").write_text(json.dumps({"format": 1, "packages": packages}))


@pytest.mark.slow
def test_sync_reproduces_commits_and_selections_and_carries_no_consent(machine, server, index):
    server.login = "me:s3cr3t-marker"
    repo, _ = (
        make_repo(server.root / "zoo", FILES | shell_project()),
        make_repo(server.root / "acme/kit", FILES),
    )
    url = server.url.replace("//", f"//{server.login}@")
    machine.orkas("pkg", "install", f"{url}/zoo", "--skill", "a", "--skill", "b", "--alias", "greet=hail")
    machine.orkas("pkg", "install", f"{url}/acme/kit/tree/main/skills", "--name", "kit")
    machine.orkas("pkg", "disable", machine.install("off", {"SKILL.md": skill("d")})["name"])
    machine.orkas("skill", "disable", "zoo:b")
    machine.orkas("pkg", "deps", "kit", "--add", "leftpad", "--yes")

    def state():
        packages = [each | {"path": None} for each in machine.json("pkg", "list")["packages"]]
        return packages, {id: each["qualified_id"] for id, each in machine.skills().items()}, machine.shims()

    before = state()
    machine.orkas("pkg", "lock")
    locked = (machine.workspace / "orkas-lock.json").read_text()
    commit(repo, shell_project("two"))
    move_to_another_machine(machine)
    server.login = None

    assert "marker" not in locked
    assert [each["dependencies"] for each in machine.json("pkg", "sync", status=3)["packages"]] == [
        "none",
        "pending",
        "none",
    ]
    machine.orkas("pkg", "sync", "--yes")
    assert (state(), machine.shim("hail")) == (before, "one")
    machine.orkas("pkg", "lock", "again.json")
    assert (machine.workspace / "again.json").read_text() == locked

    machine.orkas("pkg", "update", "zoo")
    assert machine.shim("hail") == "two"
    machine.orkas("pkg", "sync")
    assert machine.shim("hail") == "one"


def test_sync_goes_on_after_a_failure_and_removes_nothing(machine):
    machine.install("mine", FILES)
    source = str(machine.source("kit", shell_project()))
    write_lock(
        machine, {"name": "lost", "source": source, "commit": "0" * 40}, {"name": "kit", "source": source}
    )

    synced = machine.json("pkg", "sync", status=1)

    assert (synced["packages"][0]["error"]["code"], synced["others"]) == ("unknown_ref", ["mine"])
    assert [each["name"] for each in machine.json("pkg", "list")["packages"]] == ["kit", "mine"]


COUNTING_OPENS = """
import atexit, sys
from orkas_pkg.cli.main import main
opened = []
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
atexit.register(lambda: print(sum("/packages/" in path for path in opened), file=sys.stderr))
main()
"""


@pytest.mark.slow
def test_a_sync_with_nothing_to_do_opens_as_many_files_for_each_package_however_many_there_are(machine):
    opened = []
    for number in range(8):
        machine.install(f"kit{number}", {f"bin/tool{number}": Executable("#!/bin/sh\n")}, "--yes")
        if number in (1, 7):
            machine.orkas("pkg", "lock")
            opened.append(
                int(machine.run(sys.executable, "-c", COUNTING_OPENS, "sync", "--yes").stderr.split()[-1])
            )
    assert 0 < opened[1] <= 4 * opened[0]


def test_another_source_under_the_same_name_needs_consent(machine, index):
    machine.install("kit", python_project(), "--yes")
    write_lock(machine, {"name": "kit", "source": str(machine.source("fork", python_project("fork")))})
    assert "no longer" in machine.orkas("pkg", "sync", "--no-deps", status=3).stderr
    machine.orkas("pkg", "sync", status=3)
    assert machine.shim("greet") == "one 1.0"
    machine.orkas("pkg", "sync", "--yes")
    assert machine.shim("greet") == "fork 1.0"


def test_a_lock_file_cannot_shadow_a_system_command(machine):
    write_lock(
        machine,
        {"name": "kit", "source": str(machine.source("kit", shell_project())), "aliases": {"greet": "git"}},
    )
    machine.orkas("pkg", "sync")
    assert machine.shims() == ["greet"]


def test_a_plain_folder_must_be_as_it_was_locked(machine):
    folder = write_files(machine.root / "kit", FILES)
    machine.orkas("pkg", "install", folder)
    assert machine.json("pkg", "lock")["local"] == ["kit"]
    move_to_another_machine(machine)
    write_files(folder, {"more": ""})
    assert "not those that were locked" in machine.orkas("pkg", "sync", status=1).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1, "packages": [}', "line 1"),
        ('{"format": 2, "packages": {}}', "orkas project install"),
        ('{"format": 3, "packages": {}}', "newer"),
        ('{"format": 1, "packages": [{"name": "a"}]}', "packages[0].source is missing"),
        ('{"format": 1, "packages": [{"name": "a", "source": "b", "comit": ""}]}', "comit is not a field"),
        ('{"format": 1, "packages": [{"name": "a", "source": "b", "commit": "main"}]}', "not a commit"),
        ('{"format": 1, "packages": [{"name": "a", "source": "b", "enabled": "no"}]}', "true or false"),
        ('{"format": 1, "packages": [{"name": "a", "source": "b"}, {"name": "a", "source": "c"}]}', "twice"),
        ("[]", "an object"),
    ],
)
def test_a_bad_lock_file_is_explained(machine, text, cause):
    (machine.workspace / "orkas-lock.json").write_text(text)
    assert cause in machine.error("pkg", "sync")["message"]


def test_lock_overwrites_no_other_file_and_leaves_out_no_package(machine):
    write_files(machine.workspace, {"package.json": '{"format": "prettier", "packages": []}'})
    assert "would be lost" in machine.error("pkg", "lock", "package.json")["message"]
    machine.install("kit", FILES)
    (machine.folders.packages / "kit/current/package.json").write_text("")
    assert machine.error("pkg", "lock")["code"] == "damaged_state"
    assert [path.name for path in machine.workspace.iterdir()] == ["package.json"]
