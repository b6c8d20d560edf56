import json
from pathlib import Path

import pytest

from support.machine import read_until
from support.repos import commit, make_repo, skill, write_files

FILES = {"skills/a/SKILL.md": skill("a"), "skills/a/notes.txt": "theirs"}


def test_list_gives_the_documented_fields_from_both_commands(machine):
    installed = machine.install("kit", FILES, "--yes", "--no-deps")
    listing = machine.json("pkg", "list")

    assert json.loads(machine.run("orkas-pkg", "list", "--json").stdout) == listing
    assert listing["bin"] == str(machine.folders.bin)
    assert listing["packages"] == [
        {
            "name": "kit",
            "source": str(machine.root / "sources" / "kit"),
            "commit": installed["commit"],
            "version": installed["commit"],
            "kind": "skills",
            "enabled": True,
            "path": installed["path"],
            "skills": ["a"],
            "commands": [],
            "prompts": [],
            "subagents": [],
            "connectors": [],
            "dependencies": "none",
        }
    ]
    assert machine.json("service", "status")["running"] is False


def test_disable_and_enable(machine):
    machine.install("kit", FILES)
    assert machine.json("pkg", "disable", "kit")["enabled"] is False
    assert machine.skills() == {}
    assert "orkas pkg enable kit" in machine.error("skill", "show", "a")["message"]
    machine.orkas("pkg", "enable", "kit")
    assert list(machine.skills()) == ["a"]


def test_remove_needs_consent(machine):
    machine.install("kit", FILES)
    assert machine.error("pkg", "remove", "kit", status=3)["code"] == "consent_needed"
    assert list(machine.skills()) == ["a"]

    assert machine.json("pkg", "remove", "kit", "--yes") == {"name": "kit", "kept": None, "also_kept": []}
    assert [path for path in machine.folders.data.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(("answer", "status", "left"), [(b"y\n", 0, []), (b"\n", 1, ["a"])])
def test_remove_asks_in_a_terminal(machine, answer, status, left):
    machine.install("kit", FILES)
    with machine.in_terminal("orkas", "pkg", "remove", "kit") as (process, terminal):
        read_until(terminal, "Remove kit")
        terminal.write(answer)
        assert process.wait() == status
    assert list(machine.skills()) == left


def test_remove_keeps_what_the_user_changed(machine):
    tree = Path(machine.install("kit", FILES)["path"])
    write_files(tree, {"skills/a/notes.txt": "mine", "added/new.txt": "also mine"})

    kept = Path(machine.json("pkg", "remove", "kit", "--yes")["kept"])

    found = {str(path.relative_to(kept)): path.read_text() for path in kept.rglob("*") if path.is_file()}
    assert found == {"skills/a/notes.txt": "mine", "added/new.txt": "also mine"}
    assert not tree.exists()


def test_installing_again_never_replaces(machine):
    repo = make_repo(machine.root / "kit", FILES)
    first = machine.json("pkg", "install", repo)
    assert "already installed" in machine.orkas("pkg", "install", repo.as_uri()).stdout

    commit(repo, {"skills/b/SKILL.md": skill("b")})
    error = machine.error("pkg", "install", repo)
    assert (error["code"], error["message"].rpartition(": ")[2]) == (
        "already_installed",
        "orkas pkg update kit",
    )
    other = make_repo(machine.root / "other", FILES)
    assert machine.error("pkg", "install", other, "--name", "KIT")["code"] == "name_taken"
    assert machine.json("pkg", "info", "kit") | {"kept": None, "also_kept": []} == first


@pytest.mark.parametrize("name", ["../up", ".hidden", "a b", "custom", "a:b", "", "x" * 65])
def test_bad_names(machine, name):
    repo = write_files(machine.root / "kit", FILES)
    assert machine.error("pkg", "install", repo, "--name", name)["code"] == "bad_name"


def test_a_mistyped_package_gets_a_suggestion(machine):
    machine.install("toolkit", FILES)
    for command in ("info", "enable", "disable", "remove"):
        assert "Did you mean toolkit?" in machine.error("pkg", command, "tolkit")["message"]
    assert machine.error("pkg", "remove", "..", "--yes")["code"] == "unknown_package"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 2}', "newer")],
)
def test_an_unreadable_record_is_reported_and_kept(machine, damage, reason):
    machine.install("kit", FILES)
    machine.install("other", {"b/SKILL.md": skill("b")})
    record = machine.folders.packages / "kit" / "current" / "package.json"
    record.write_text(damage)

    for command in ("pkg", "skill"):
        [problem] = machine.json(command, "list")["problems"]
        assert reason in problem["reason"]
    assert list(machine.skills()) == ["b"]
    machine.error("pkg", "install", machine.root / "sources" / "kit")
    machine.error("pkg", "disable", "kit")
    assert record.read_text() == damage

    kept = Path(machine.json("pkg", "remove", "kit", "--yes")["kept"])
    assert (kept / "current" / "package.json").read_text() == damage


def test_what_a_killed_install_left_is_swept(machine):
    write_files(machine.folders.staging, {"dead/lock": "", "dead/work/tree/half": ""})
    machine.install("kit", FILES)
    assert list(machine.folders.staging.iterdir()) == []


def test_a_package_installed_anew_has_no_disabled_skills(machine):
    source = machine.install("kit", FILES)["source"]
    machine.orkas("skill", "disable", "a")
    machine.orkas("pkg", "remove", "kit", "--yes")
    machine.orkas("pkg", "install", source)
    assert list(machine.skills()) == ["a"]


def test_other_tools_words_lead_to_the_right_command(machine):
    assert "Use: orkas pkg remove" in machine.orkas("pkg", "uninstall", "x", status=2).stderr
    assert "Use: orkas pkg install" in machine.orkas("install", "x", status=2).stderr
