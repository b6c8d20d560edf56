import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.calls import pending
from support.indexes import python_project, shell_project
from support.machine import read_until, wait_until
from support.repos import Link, commit, skill

KIT = python_project() | {"a/SKILL.md": skill("a")}


def listing_in(file):
    project = '[project]\nname = "x"\nversion = "1"\ndynamic = ["dependencies"]\n'
    return {
        "pyproject.toml": f'{project}[tool.setuptools]\npackages = []\ndynamic.dependencies.file = "{file}"'
    }


def npm_scripts(**scripts):
    manifest = {"dependencies": {"leftpad": "1"}, "scripts": {"postinstall": "npm run setup", **scripts}}
    return {"a/package.json": json.dumps(manifest)}


def within(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


@contextmanager
def requested(machine, *arguments):
    """An agent's command, and its request."""
    with machine.start(
        "orkas", "exec", "--agent", "bot", "--", "orkas", "pkg", *arguments, "--yes"
    ) as process:
        yield process, wait_until(lambda: pending(machine))[0]


def test_without_consent_the_skills_are_installed_and_nothing_else_happens(machine, index):
    result = machine.orkas("pkg", "install", machine.source("kit", KIT), status=3)

    assert "pyproject.toml (Python): leftpad\n    runs its build" in result.stderr
    assert "orkas pkg deps kit" in result.stdout
    assert machine.error("pkg", "deps", "kit", status=3)["code"] == "consent_needed"
    assert (list(machine.skills()), machine.shims(), index.server.requests) == (["a"], [], [])
    assert not machine.folders.environments.exists()

    assert machine.json("pkg", "deps", "kit", "--yes")["dependencies"] == "installed"
    assert machine.shim("greet") == "one 1.0"
    assert "already installed" in machine.orkas("pkg", "deps", "kit").stdout


def test_no_deps_asks_nothing_and_installs_none(machine, index):
    said = machine.orkas("pkg", "install", machine.source("kit", KIT), "--no-deps", "--yes").stdout
    assert "so greet cannot run" in said
    assert index.server.requests == []


@pytest.mark.parametrize(("answer", "status", "shims"), [(b"y\n", 0, ["greet"]), (b"\n", 3, [])])
def test_a_terminal_shows_the_plan_and_asks(machine, index, answer, status, shims):
    source = machine.source(
        "kit", KIT | {"a/requirements.txt": "leftpad  #\nleftpad; 'x' != '\x1b[2K\u200b'"}
    )
    with machine.in_terminal("orkas", "pkg", "install", source) as (process, terminal):
        shown = read_until(terminal, "leftpad", "Install the dependencies of kit?")
        assert index.server.requests == []
        terminal.write(answer)
        assert process.wait() == status
    assert r"\x1b[2K\u200b" in shown
    assert (list(machine.skills()), machine.shims()) == (["a"], shims)


@pytest.mark.slow
def test_consent_is_remembered_until_the_dependencies_change(machine, index):
    index.add_wheel("extra")
    source = Path(machine.install("kit", KIT, "--yes")["source"])
    commit(source, python_project("two"))
    machine.orkas("pkg", "update", "kit")
    machine.orkas("pkg", "deps", "kit", "--rebuild")
    assert machine.shim("greet") == "two 1.0"

    commit(source, python_project("three", ["leftpad", "extra"]))
    refused = machine.json("pkg", "update", "kit", status=3)
    assert (refused["updated"], refused["changes"]["dependencies"]["added"]) == (False, ["extra"])
    assert machine.shim("greet") == "two 1.0"
    assert not any("extra" in path for path in index.server.requests)
    machine.orkas("pkg", "update", "kit", "--yes")
    assert machine.shim("greet") == "three 1.0"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"a/requirements.txt": "-r more.txt", "a/more.txt": "leftpad"}, {"a/more.txt": "leftpad==1.0"}),
        (listing_in("deps/base.txt") | {"deps/base.txt": "leftpad"}, {"deps/base.txt": "leftpad==1.0"}),
        (python_project(), python_project(extra='[[tool.uv.index]]\nurl = "https://other.invalid"')),
        (
            {"a/requirements.txt": "./lib", **within("a/lib", python_project())},
            within("a/lib", python_project(dependencies=["other"])),
        ),
        (
            {"a/package.json": '{"dependencies": {"leftpad": "1"}}'},
            {"a/package.json": '{"dependencies": {"leftpad": "1"}, "peerDependencies": {"x": "1"}}'},
        ),
        (
            {"a/requirements.txt": "-r x/more.txt", "a/x": Link("../y"), "y/more.txt": "leftpad"},
            {"y/more.txt": "x"},
        ),
        (
            {
                "setup.py": "import setuptools\nsetuptools.setup(name='x')\nopen('deps.txt')",
                "deps.txt": "",
            },
            {"deps.txt": "leftpad"},
        ),
        (npm_scripts(setup="true"), npm_scripts(setup="npm install leftpad")),
        ({"a/requirements.txt": "leftpad"}, {"a/requirements.txt": "--pre\nleftpad"}),
        ({"a/package.json": '{"dependencies": {"leftpad": "1"}}'}, {"a/package-lock.json": "{}"}),
        ({"a/package.json": '{"dependencies": {"leftpad": "1"}}'}, {"a/.npmrc": "registry=x"}),
        (
            {"setup.py": "from setuptools import setup\nsetup()"},
            {"setup.py": "import setuptools\nsetuptools.setup()"},
        ),
    ],
)
def test_a_change_that_is_out_of_sight_asks_again(machine, index, before, after):
    index.add_installed("setuptools")
    source = Path(machine.install("kit", {"a/SKILL.md": skill("a")} | before, "--yes")["source"])
    commit(source, after)
    assert machine.json("pkg", "update", "kit", status=3)["updated"] is False


def test_an_edit_in_the_hosted_tree_asks_again(machine, index):
    tree = Path(
        machine.install("kit", {"a/SKILL.md": skill("a"), "a/requirements.txt": "leftpad"}, "--yes")["path"]
    )
    (tree / "a/requirements.txt").write_text("other")
    assert "other" in machine.orkas("pkg", "deps", "kit", "--rebuild", status=3).stderr


@pytest.mark.slow
def test_a_build_that_nothing_confines_asks_every_time(machine, index):
    machine.install("kit", KIT, "--yes")
    machine.orkas("config", "confinement.backend", "none")
    for _ in range(2):
        assert "all your rights" in machine.orkas("pkg", "deps", "kit", "--rebuild", status=3).stderr
        machine.orkas("pkg", "deps", "kit", "--rebuild", "--yes")


@pytest.mark.parametrize(("answer", "status", "shims"), [("allow", 0, ["greet"]), ("deny", 3, [])])
def test_an_agents_yes_is_a_request(machine, index, answer, status, shims):
    with requested(machine, "install", machine.source("kit", KIT)) as (process, request):
        shown = machine.orkas("approvals", "list").stdout
        assert index.server.requests == []
        assert machine.error("approvals", "allow", request.id, "--always")["code"] == "once_only"
        machine.orkas("approvals", answer, request.id)
        assert process.wait() == status

    assert all(text in shown for text in ("bot calls pkg install kit", "leftpad", "on your PATH: greet"))
    assert (list(machine.skills()), machine.shims()) == (["a"], shims)
    [entry] = (each for each in machine.json("audit")["entries"] if each["tool"] != "connect")
    assert (entry["agent"], entry["tool"], entry["allowed"]) == ("bot", "pkg install", answer == "allow")


@pytest.mark.slow
def test_the_user_is_not_kept_waiting_by_an_agents_request(machine, index):
    machine.install("kit", KIT, "--no-deps")
    with requested(machine, "deps", "kit"):
        machine.orkas("pkg", "deps", "kit", "--yes")
    assert machine.shims() == ["greet"]


@pytest.mark.slow
def test_an_agent_alone_changes_nothing_on_the_path(machine):
    machine.orkas("config", "approvals.timeout", "0.1")
    agent = ("exec", "--agent", "bot", "--", "orkas", "pkg")
    source = machine.source("kit", shell_project())
    machine.orkas(*agent, "install", source, status=3)
    machine.orkas(*agent, "install", source, "--yes", "--no-deps")
    machine.orkas(*agent, "disable", "kit")
    machine.orkas(*agent, "enable", "kit")
    machine.orkas(*agent, "alias", "kit", "greet", "hail", status=1)
    machine.orkas(*agent, "deps", "kit", "--yes", status=3)
    commit(source, shell_project(command="newer"))
    for command in (["update", "kit"], ["disable", "kit"], ["enable", "kit"], ["lock"], ["sync"]):
        machine.orkas("pkg", *command)
    assert machine.shims() == []

    machine.orkas("pkg", "deps", "kit")
    machine.orkas(*agent, "disable", "kit")
    machine.orkas(*agent, "enable", "kit", "--yes", status=3)
    assert machine.shims() == []
    machine.orkas("pkg", "enable", "kit")
    commit(source, shell_project("two"))
    for command in ("update", "remove"):
        machine.orkas(*agent, command, "kit", "--yes", status=3)
    assert machine.shim("greet") == "one"
    machine.orkas("pkg", "update", "kit")
    machine.orkas(*agent, "rollback", "kit", "--yes", status=3)
    assert machine.shim("greet") == "two"


@pytest.mark.slow
def test_an_agent_alone_changes_no_marketplace_and_no_added_dependency(machine, index):
    machine.orkas("config", "approvals.timeout", "0.1")
    source = machine.source("market", {".claude-plugin/marketplace.json": '{"name": "acme", "plugins": []}'})
    agent = ("exec", "--agent", "bot", "--", "orkas")
    machine.orkas(*agent, "market", "add", source, "--yes", status=3)
    machine.orkas("market", "add", source)
    machine.orkas(*agent, "market", "update")
    machine.orkas(*agent, "market", "add", source, "--ref", "main", "--yes", status=3)
    machine.orkas(*agent, "market", "remove", "acme", "--yes", status=3)
    assert [each["ref"] for each in machine.json("market", "list")["markets"]] == [None]

    machine.install("kit", shell_project())
    machine.orkas("pkg", "deps", "kit", "--add", "leftpad", "--yes")
    machine.orkas(*agent, "pkg", "deps", "kit", "--remove", "leftpad", "--yes", status=3)
    assert machine.json("pkg", "info", "kit")["dependencies"] == "installed"


@pytest.mark.slow
def test_an_extra_that_was_added_is_shown_and_asks_again(machine, index):
    def files(*needed):
        return python_project(extra=f"optional-dependencies = {{All = {list(needed)}, dev = ['unseen']}}")

    source = Path(machine.install("kit", files("leftpad>0"), "--yes")["source"])
    shown = machine.orkas("pkg", "deps", "kit", "--add", "greeter[all]", "--yes").stderr
    assert ("leftpad>0" in shown, "unseen" in shown) == (True, False)
    commit(source, files("leftpad>0", "more"))
    assert machine.json("pkg", "update", "kit", status=3)["changes"]["dependencies"]["added"] == ["more"]


@pytest.mark.slow
def test_an_answer_that_comes_late_undoes_no_newer_change(machine, index):
    source = Path(machine.install("kit", python_project(), "--yes")["source"])
    commit(source, python_project("two", ["leftpad>0"]))
    with machine.in_terminal("orkas", "pkg", "update", "kit") as (process, terminal):
        read_until(terminal, "Install the dependencies")
        machine.orkas(
            "pkg", "update", "kit", "--yes", "--ref", commit(source, python_project("three", ["leftpad>0"]))
        )
        terminal.write(b"y\n")
        read_until(terminal, "Another command has changed kit")
        assert process.wait() == 1
    assert machine.shim("greet") == "three 1.0"
