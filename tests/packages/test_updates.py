import shutil
from pathlib import Path

import pytest

from support.indexes import python_project, shell_project
from support.machine import call, program
from support.repos import Executable, commit, git, make_repo, replace_all, skill, write_files

FILES = {f"skills/{name}/SKILL.md": skill(name) for name in "abc"} | {"skills/a/notes.txt": "theirs"}


def statuses(machine, status=0):
    return {
        each["name"]: each["status"] for each in machine.json("pkg", "outdated", status=status)["packages"]
    }


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()
    }


def versions(machine):
    return len(list((machine.folders.packages / "kit" / "versions").iterdir()))


def environments(machine):
    return sum(not each.is_symlink() for each in (machine.folders.environments / "kit").iterdir())


@pytest.mark.parametrize("transport", ["http", "http v0", "local"])
def test_outdated_compares_commits(machine, server, transport):
    repo = make_repo(server.root / "kit", FILES)
    server.version = 0 if transport == "http v0" else 2
    source = repo if transport == "local" else f"{server.url}/kit"
    git(repo, "tag", "--annotate", "--message", "One", "v1")
    git(repo, "branch", "side")
    refs = {
        "tag": "v1",
        "branch": "side",
        "commit": git(repo, "rev-parse", "--short", "HEAD"),
        "main": "main",
    }
    for name, ref in refs.items():
        machine.orkas("pkg", "install", source, "--name", name, "--ref", ref)
    machine.orkas("pkg", "install", source, "--name", "default")
    assert set(statuses(machine).values()) == {"current", "pinned"}

    latest = commit(repo, {"new": ""})
    git(repo, "branch", "--delete", "side")
    expected = {
        "tag": "current",
        "branch": "failed",
        "commit": "pinned",
        "main": "outdated",
        "default": "outdated",
    }
    assert statuses(machine, status=1) == expected
    assert machine.json("pkg", "outdated", "main")["packages"][0]["latest"] == latest


def test_a_failed_check_is_a_failure(machine, server):
    make_repo(server.root / "kit", FILES)
    machine.orkas("pkg", "install", f"{server.url}/kit")
    shutil.rmtree(machine.install("gone", FILES)["source"])
    server.login = "me:secret"

    for command in ("outdated", "update"):
        said = machine.orkas("pkg", command, status=1).stdout
        assert "up to date" not in said
        assert "Failed: gone, kit" in said


def test_a_plain_folder_is_compared_by_its_files(machine):
    folder = write_files(machine.root / "kit", FILES)
    machine.orkas("pkg", "install", folder)
    assert statuses(machine) == {"kit": "current"}
    write_files(folder, {"skills/a/notes.txt": "newer"})
    assert statuses(machine) == {"kit": "outdated"}
    assert machine.json("pkg", "update", "kit")["changes"]["skills"]["changed"] == ["a"]
    assert statuses(machine) == {"kit": "current"}


def test_update_shows_what_changes_and_rollback_goes_back(machine, index):
    index.add_wheel("extra")
    first = machine.install("kit", FILES | python_project(commands=["greet", "old"]), "--yes")
    files = {f"skills/{name}/SKILL.md": skill(name) for name in "acd"} | {"skills/a/notes.txt": "newer"}
    replace_all(Path(first["source"]), files | python_project("two", ["leftpad", "extra"], ["greet", "new"]))
    changes = [
        "  Skills added: d",
        "  Skills removed: b",
        "  Skills changed: a",
        "  Commands added: new",
        "  Commands removed: old",
        "  Dependencies added: extra",
    ]

    assert machine.orkas("pkg", "update", "kit", "--dry-run").stdout.splitlines()[1:] == changes
    assert machine.shim("greet") == "one 1.0"
    assert machine.orkas("pkg", "update", "kit", "--yes").stdout.splitlines()[1:7] == changes
    assert (machine.shim("greet"), machine.shims(), list(machine.skills())) == (
        "two 1.0",
        ["greet", "new"],
        [*"acd"],
    )

    shutil.rmtree(first["source"])
    index.server.requests.clear()
    assert machine.json("pkg", "rollback", "kit")["commit"] == first["commit"]
    assert (machine.shim("greet"), machine.shims(), list(machine.skills())) == (
        "one 1.0",
        ["greet", "old"],
        [*"abc"],
    )
    machine.orkas("pkg", "rollback", "kit")
    assert (machine.shim("greet"), index.server.requests) == ("two 1.0", [])


def test_a_force_push_and_a_new_ref(machine, server):
    repo = make_repo(server.root / "kit", shell_project())
    git(repo, "tag", "v1")
    machine.orkas("pkg", "install", f"{server.url}/kit")
    assert machine.error("pkg", "rollback", "kit")["code"] == "no_previous"
    git(write_files(repo, shell_project("two")), "commit", "--all", "--amend", "--message", "Rewritten")

    for options, said in [((), "two"), (("--ref", "v1"), "one"), ((), "one"), (("--ref", "HEAD"), "two")]:
        machine.orkas("pkg", "update", "kit", *options)
        assert machine.shim("greet") == said


def test_an_update_keeps_the_users_choices(machine, index):
    source = Path(machine.install("kit", FILES | shell_project(), "--skill", "a", "--skill", "b")["source"])
    machine.orkas("skill", "disable", "b")
    machine.orkas("pkg", "alias", "kit", "greet", "hail")
    environment = machine.json("pkg", "deps", "kit", "--add", "leftpad", "--yes")["environment"]
    git(source, "mv", "skills/a", "moved")
    commit(source, {"skills/d/SKILL.md": skill("d")})

    updated = machine.json("pkg", "update", "kit")

    assert (updated["skills"], list(machine.skills()), machine.shims()) == (["a", "b"], ["a"], ["hail"])
    assert updated["environment"] == environment


@pytest.mark.parametrize(
    "fault",
    [{"on-build.sh": "exit 1"}, python_project("two", ["absent"]), {"skills/a/requirements.txt": "absent"}],
)
def test_a_failed_update_leaves_the_old_version_working(machine, index, fault):
    before = machine.install("kit", FILES | python_project(), "--yes")
    commit(Path(before["source"]), python_project("two") | fault)

    assert "stays as it was" in machine.error("pkg", "update", "kit", "--yes")["message"]
    assert machine.json("pkg", "info", "kit").items() <= before.items()
    assert (machine.shim("greet"), versions(machine)) == ("one 1.0", 1)
    assert environments(machine) == 1


@pytest.mark.slow
@pytest.mark.parametrize("argv", [["sh", "-c", '"$0"/greet'], ["sh", "-c", "orkas skill run a go.py"]])
def test_what_is_running_is_undisturbed_and_is_pruned_later(machine, index, argv):
    def release(word):
        code = "def main():\n print('started', flush=True); input(); import late, beside; print(late.WORD)\n"
        files = {"src/greeter.py": code, "src/late.py": f"WORD = {word!r}", "src/beside.py": ""}
        script = {"a/SKILL.md": skill("a"), "a/go.py": f"{code}main()\nopen(__file__)"}
        return python_project() | files | script

    source = Path(machine.install("kit", release("one"), "--yes")["source"])
    with machine.start(*argv, machine.folders.bin) as running:
        assert running.stdout.readline() == "started\n"
        for word in ("two", "three"):
            commit(source, release(word))
            machine.orkas("pkg", "update", "kit")
        assert (running.communicate("\n"), running.returncode) == (("one\n", ""), 0)

    machine.orkas("pkg", "update", "kit")
    assert versions(machine) == environments(machine) == 2


@pytest.mark.anyio
async def test_a_connected_agent_gets_the_new_version_at_once(machine):
    source = Path(machine.install("kit", shell_project())["source"])
    async with machine.embedded() as agent:
        assert "one" in await call(agent, "run_command", command="greet")
        commit(source, shell_project("two"))
        machine.orkas("pkg", "update", "kit")
        assert "two" in await call(agent, "run_command", command="greet")


def test_the_users_files_survive_update_pruning_and_removal(machine):
    first = machine.install("kit", FILES)

    def update(mark):
        commit(Path(first["source"]), {"mark": mark})
        return machine.json("pkg", "update", "kit")

    write_files(Path(first["path"]), {"skills/a/notes.txt": "mine", "new/.env": "also mine"})
    second = update("2")
    assert contents(second["kept"]) == {"skills/a/notes.txt": "mine", "new/.env": "also mine"}

    write_files(Path(first["path"]), {"new/.env": "edited after the update"})
    third = update("3")
    assert contents(third["kept"])["new/.env"] == "edited after the update"
    assert not Path(first["path"]).exists()

    write_files(Path(second["path"]), {"old": "in the previous version"})
    write_files(Path(third["path"]), {"now": "in the current one"})
    removed = machine.json("pkg", "remove", "kit", "--yes")
    assert [list(contents(each)) for each in (removed["kept"], *removed["also_kept"])] == [["now"], ["old"]]


def test_changes_that_are_already_kept_are_not_kept_again(machine):
    first = machine.install("kit", FILES)
    write_files(Path(first["path"]), {"mine": "mine"})
    for mark in "23":
        commit(Path(first["source"]), {"mark": mark})
        said = machine.orkas("pkg", "update", "kit").stdout
        assert (str(machine.folders.kept) in said) == (mark == "2")
    assert len(list(machine.folders.kept.iterdir())) == 1


@pytest.mark.parametrize(
    "place", ["notes", "versions/*/notes", "current/companion/SKILL.md", "current/shims/greet"]
)
def test_the_users_files_beside_the_tree_survive_too(machine, place):
    machine.install("kit", shell_project())
    [folder] = machine.folders.packages.glob(str(Path("kit", place).parent))
    write_files(folder, {Path(place).name: "mine"})
    assert "mine" in contents(machine.json("pkg", "remove", "kit", "--yes")["kept"]).values()


@pytest.mark.parametrize("ecosystem", ["node", "python"])
def test_what_a_command_saves_beside_its_code_is_kept(machine, index, ecosystem):
    files = python_project() | {"src/greeter.py": "def main(): open(__file__ + '.saved', 'w').write('mine')"}
    if ecosystem == "node":
        program("npm")
        files = {
            "package.json": '{"bin": {"greet": "cli.js"}, "dependencies": {"leftpad": "1"}}',
            "cli.js": "require('fs').writeFileSync(__filename + '.saved', 'mine')",
        }
    machine.install("kit", files, "--yes")
    machine.shim("greet")
    assert machine.json("pkg", "verify", status=1)["packages"][0]["added"][0].endswith(".saved")
    assert list(contents(machine.json("pkg", "deps", "kit", "--rebuild")["kept"]).values()) == ["mine"]


def test_rollback_reaches_the_last_version_that_worked_and_none_that_is_gone(machine, index):
    first = machine.install("kit", python_project(), "--yes")
    for word in ("two", "three"):
        commit(Path(first["source"]), python_project(word))
        assert "so greet cannot run" in machine.orkas("pkg", "update", "kit", "--no-deps").stdout
    shutil.rmtree(third := Path(machine.json("pkg", "info", "kit")["path"]))
    machine.orkas("pkg", "rollback", "kit")
    assert (machine.error("pkg", "rollback", "kit")["code"], third.exists()) == ("no_previous", False)
    assert machine.shim("greet") == "one 1.0"


def test_verify_reports_drift_and_a_forced_update_ends_it(machine):
    tree = Path(machine.install("kit", FILES | {"run": Executable(""), "x/__pycache__/old.pyc": ""})["path"])
    write_files(tree, {"skills/a/__pycache__/a.pyc": ""})
    assert machine.orkas("pkg", "verify").stdout == "kit: as installed\n"

    write_files(tree, {"skills/a/notes.txt": "THEIRS", "skills/a/__pycache__/mine.txt": ""})
    (tree / "skills/b/SKILL.md").unlink()
    (tree / "run").chmod(0o644)
    [found] = machine.json("pkg", "verify", "kit", status=1)["packages"]
    assert [found[kind] for kind in ("changed", "added", "missing")] == [
        ["run", "skills/a/notes.txt"],
        ["skills/a/__pycache__/mine.txt"],
        ["skills/b/SKILL.md"],
    ]
    assert len(contents(machine.json("pkg", "update", "kit", "--force")["kept"])) == 3
    machine.orkas("pkg", "verify")


def test_a_path_that_a_command_has_recorded_follows_updates(machine, index):
    first = machine.install("kit", python_project(), "--yes")
    for word in ("two", "three"):
        commit(Path(first["source"]), python_project(word))
        machine.orkas("pkg", "update", "kit")
    recorded = f"{first['environment']}/python/bin/python"
    assert machine.run(recorded, "-c", "import greeter; greeter.main()").stdout == "three 1.0\n"
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert list(machine.folders.environments.iterdir()) == []


@pytest.mark.parametrize("more", [{}, python_project()], ids=["shared", "rebuilt"])
def test_a_rollback_keeps_what_was_added_since(machine, index, more):
    index.add_wheel("extra")
    source = Path(
        machine.install("kit", FILES | more | {"skills/a/go.py": "import extra"}, "--yes")["source"]
    )
    commit(source, {"new": ""})
    machine.orkas("pkg", "update", "kit")
    machine.orkas("pkg", "deps", "kit", "--add", "extra", "--yes")
    machine.orkas("pkg", "rollback", "kit")
    machine.orkas("skill", "run", "a", "go.py")


@pytest.mark.parametrize("state", ["in use", "unlisted"])
def test_a_removal_keeps_what_is_in_an_environment_in_any_state(machine, index, state):
    built = write_files(
        Path(machine.install("kit", python_project(), "--yes")["environment"]), {"mine": "mine"}
    )
    with machine.start("sh", "-c", "read line", built if state == "in use" else "sh"):
        if state == "unlisted":
            built.with_name("files.json").unlink()
        kept = machine.json("pkg", "remove", "kit", "--yes")["kept"]
    assert (Path(kept, "mine").read_text(), built.exists()) == ("mine", False)


def test_installing_again_at_a_ref_pins_the_package(machine):
    first = machine.install("kit", FILES)
    assert "Ref: " in machine.orkas("pkg", "install", first["source"], "--ref", first["commit"]).stdout
    commit(Path(first["source"]), {"new": ""})
    assert statuses(machine) == {"kit": "pinned"}
