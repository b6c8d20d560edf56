"""`orkas sync` between machines that have homes of their own."""

import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from orkas_host.base.errors import OrkasError
from orkas_host.memory.notes import NoteStore
from orkas_host.sync.encryption import SyncKey
from support.calls import write_rules
from support.connectors import about, add
from support.machine import read_until
from support.repos import Executable, commit, git, make_repo, skill, write_files
from support.servers import ssh_command

DENY = '[[rules]]\naction = "deny"\ntool = "run_command"\n'
ALLOW = '[[rules]]\naction = "allow"\ntool = "run_skill"\n'


def now(*machines, status=0, options=()):
    return [each.json("sync", "now", *options, status=status) for each in machines][-1]


def notes(text):
    return {"notes/SKILL.md": skill("notes", text)}


def described(machine):
    return machine.skills()["notes"]["description"]


def test_a_new_machine_gets_all_that_is_carried_and_the_remote_learns_none_of_it(
    machine, others, remote, server
):
    other, plugins = others[0], {"name": "walrus-market", "plugins": []}
    machine.add_custom(
        {"walrus/SKILL.md": skill("walrus"), "walrus/go": Executable("#!/bin/sh\necho walrus")}
    )
    machine.add_custom(notes("Off") | {"walrus/node_modules/a": "", "walrus/周.bin": "\0"})
    machine.orkas("skill", "disable", "notes")
    write_rules(machine, f'skills.timeout = 77\nconfinement.backend = "landlock"\n{DENY}')
    write_files(machine.folders.config, {"AGENTS.md": "Mind the walrus."})
    machine.orkas("agent", "new", "walrus", "--instructions", "Be a walrus.", "--tool", "read_file")
    NoteStore(machine.folders, None).add("Likes the walrus")
    machine.orkas(
        "mcp", "add", "walrus", "--url", "https://walrus.invalid/mcp", "--header", "X-Key: walrus-tusk"
    )
    make_repo(server.root / "walrus-kit", {"pad/SKILL.md": skill("pad")})
    make_repo(server.root / "market", {".claude-plugin/marketplace.json": json.dumps(plugins)})
    machine.orkas("pkg", "install", f"{server.url}/walrus-kit")
    machine.orkas("market", "add", f"{server.url}/market")
    machine.install("local", {"own/SKILL.md": skill("own")})
    machine.orkas("grants", "add", "--folder", machine.workspace)

    first = machine.json("sync", "init", remote)
    other.orkas("sync", "join", remote, stdin=f" {first['key'].lower()}\r\n")

    assert ([*first["left_out"]], sorted(other.skills())) == (["package/local"], ["pad", "walrus"])
    assert other.orkas("skill", "run", "walrus", "go").stdout == "walrus\n"
    assert sorted(each.name for each in (other.folders.custom_skills / "walrus").iterdir()) == [
        "SKILL.md",
        "go",
        "周.bin",
    ]
    config = other.json("config")
    assert [config["settings"][key] for key in ("skills.timeout", "confinement.backend")] == [77, "auto"]
    assert (config["rules"], other.json("grants", "list")["grants"]) == (machine.json("config")["rules"], [])
    for command in (["agent", "show", "walrus"], ["market", "list"]):
        assert other.json(*command) == machine.json(*command)
    assert (other.folders.config / "AGENTS.md").read_text() == "Mind the walrus."
    assert NoteStore(other.folders, None).entries() == ["Likes the walrus"]
    assert (
        "walrus-tusk"
        in other.orkas("mcp", "export", "--to", "claude", "--yes").stdout
        + (other.home / ".claude.json").read_text()
    )
    everything = subprocess.run(
        ["git", "cat-file", "--batch-all-objects", "--batch"], cwd=remote, capture_output=True, check=True
    )
    assert (b"manifest" in everything.stdout, b"walrus" in everything.stdout) == (True, False)
    git(remote, "fsck", "--strict")
    tip = git(remote, "rev-parse", "orkas-sync")
    assert (now(machine, other)["sent"], git(remote, "rev-parse", "orkas-sync")) == ([], tip)
    assert not any(
        first["key"].encode() in each.read_bytes() for each in machine.root.rglob("*") if each.is_file()
    )


def test_what_runs_code_or_widens_rights_waits_for_consent_there(pair):
    one, other = pair
    write_rules(one, DENY)
    one.orkas("agent", "limit", "claude", "--tool", "read_skill")
    now(one, other)
    write_files(one.home, {"notes/a": ""})
    add(one, "quirky", str(one.home / "notes"), options=["--env", "API_KEY=walrus-tusk"], grant=False)
    write_rules(one, f"confinement.agents = false\n{ALLOW}")
    write_files(one.folders.config, {"profile.toml": "format = 1\n"})
    one.orkas("agent", "unlimit", "claude")
    one.orkas("agent", "new", "coder", "--cli", "codex")
    sent, rules = now(one)["sent"], other.json("config")["rules"]

    for _ in range(2):
        result = now(other, status=3)
        assert (sorted(result["waiting"]), result["received"], result["sent"]) == (sorted(sent), [], [])
    assert ("mcp_server.py" in str(result), "walrus" in str(result)) == (True, False)
    assert sorted(other.json("sync", "status")["waiting"]) == sorted(sent)
    assert (other.json("config")["rules"], other.json("mcp", "list")["connectors"]) == (rules, [])
    assert sorted(now(other, options=["--yes"])["received"]) == sorted(sent)
    assert about(other)["argv"] == [str(other.home / "notes")]
    assert other.json("config")["rules"] == one.json("config")["rules"]
    assert now(other, one)["received"] == []


def test_a_package_follows_its_commit_and_its_build_waits(pair, server, index):
    one, other = pair
    shutil.copytree(one.home / ".config", other.home / ".config")
    repo = make_repo(server.root / "kit", {"pad/SKILL.md": skill("pad"), "pad/requirements.txt": "leftpad"})
    one.orkas("pkg", "install", f"{server.url}/kit", "--yes")
    now(one)
    assert "orkas pkg deps kit" in other.orkas("sync", "now", status=3).stdout
    assert ["orkas pkg deps kit" in each.orkas("sync", "status").stdout for each in pair] == [False, True]
    assert not other.folders.environments.exists()
    commit(repo, {"new/SKILL.md": skill("new")})
    one.orkas("pkg", "update", "kit", "--yes")
    other.orkas("grants", "add", "--agent", "claude", "--network", "kit")
    now(one)
    assert "secrets or hosts" in now(other, status=3)["waiting"]["package/kit"][0]
    now(other, options=["--yes"])
    assert sorted(other.skills()) == ["new", "pad"]
    other.orkas("pkg", "remove", "kit", "--yes")
    assert (now(other, one)["received"], one.skills()) == (["package/kit"], {})


def test_both_versions_of_an_item_are_kept_and_notes_merge(pair):
    one, other = pair
    one.add_custom(notes("First"))
    NoteStore(one.folders, None).add("Old")
    now(one, other)
    for each, word in ((one, "One"), (other, "Two")):
        each.add_custom(notes(word))
        NoteStore(each.folders, None).add(word, ["Old"] * (word == "One"))
    assert now(one, other)["conflicts"] == now(one)["conflicts"] == ["skill/notes"]
    assert [sorted(NoteStore(each.folders, None).entries()) for each in pair] == [["One", "Two"]] * 2
    assert (described(one), "One" in one.orkas("sync", "show", "skill/notes").stdout) == ("Two", True)
    one.orkas("sync", "restore", "skill/notes")
    other.orkas("sync", "resolve", "skill/notes")
    assert ([*map(described, pair)], now(one)["conflicts"]) == (["One", "One"], [])


def test_a_deletion_travels_and_is_undone_and_what_is_left_out_stays(pair):
    one, other = pair
    one.add_custom(notes("First"))
    now(one, other)
    other.add_custom({"notes/.git/HEAD": "Mine"})
    one.add_custom(notes("Second"))
    now(one, other)
    assert (other.folders.custom_skills / "notes/.git/HEAD").read_text() == "Mine"
    shutil.rmtree(one.folders.custom_skills / "notes")
    now(one, other)
    assert (other.skills(), other.json("sync", "status")["deleted"]) == ({}, ["skill/notes"])
    assert [each.read_text() for each in other.folders.kept.glob("*/.git/HEAD")] == ["Mine"]
    other.orkas("sync", "restore", "skill/notes")
    now(one)
    assert [*map(described, pair)] == ["Second"] * 2
    assert one.error("sync", "restore", "skill/notes")["code"] == "unknown_item"


def test_what_cannot_be_read_is_not_taken_for_deleted(pair):
    one, other = pair
    write_rules(one, f"skills.timeout = 77\n{DENY}")
    one.add_custom(notes("First"))
    now(one, other)
    write_rules(one, "[[rules")
    (folder := one.folders.custom_skills / "notes").rename(one.home / "notes")
    folder.symlink_to(one.home / "notes")
    result = now(one, status=1)
    assert (result["sent"], sorted(result["problems"]), [*result["left_out"]]) == (
        [],
        ["rule", "setting"],
        ["skill/notes"],
    )


@pytest.mark.parametrize("fault", ["rollback", "fork", "no branch", "item", "swapped", "missing", "manifest"])
def test_a_remote_that_was_rolled_back_or_tampered_with_is_refused(pair, remote, others, fault):
    one, other = pair
    one.add_custom(notes("First"))
    now(one, other)
    one.add_custom(notes("Second") | {"more/SKILL.md": skill("more")})
    now(one)
    if fault in ("rollback", "fork"):
        git(remote, "update-ref", "refs/heads/orkas-sync", "orkas-sync~2")
        if fault == "fork":
            others[1].add_custom({"third/SKILL.md": skill("third")})
            others[1].orkas("sync", "join", remote, stdin=other.key)
    elif fault == "no branch":
        git(remote, "update-ref", "-d", "refs/heads/orkas-sync")
    else:
        git(one.root, "clone", "-q", "-b", "orkas-sync", remote, clone := one.root / "clone")
        first, second = sorted(clone.glob("[0-9a-f]*"))
        target = clone / "manifest" if fault == "manifest" else first
        target.write_bytes(second.read_bytes() if fault == "swapped" else target.read_bytes()[:-1] + b"..")
        if fault == "missing":
            target.unlink()
        commit(clone, {})
        git(clone, "push", "-q")
    code = other.error("sync", "now")["code"]
    assert code == ("rolled_back" if fault in ("rollback", "fork", "no branch") else "tampered")
    assert (described(other), "more" in other.skills()) == ("First", False)
    if fault == "rollback":
        other.orkas("sync", "join", remote, stdin=other.key)
        assert described(other) == "First"


@pytest.mark.parametrize("transport", ["http", "ssh"])
def test_it_uses_gits_logins_and_machines_that_race_lose_nothing(machine, others, server, transport):
    git(machine.root, "init", "-q", "--bare", remote := server.root / "sync.git")
    machines, url = (
        [machine, *others],
        f"{server.url}/sync.git" if transport == "http" else f"ssh://box{remote}",
    )
    server.login, command = "me:sesame", ssh_command(machine.root / "ssh")
    for each in machines:
        write_files(each.home, {".netrc": "machine 127.0.0.1 login me password sesame"})
        each.env["GIT_SSH_COMMAND"] = command
    key = machine.json("sync", "init", url)["key"]
    for number, each in enumerate(machines):
        each.orkas("sync", "join", url, stdin=key)
        each.add_custom({f"s{number}/SKILL.md": skill(f"s{number}")})
    with ExitStack() as stack:
        racing = [stack.enter_context(each.start("orkas", "sync", "now")) for each in machines]
        assert [(each.wait(), each.stderr.read()) for each in racing] == [(0, "")] * 3
    now(*machines)
    assert [sorted(each.skills()) for each in machines] == [["s0", "s1", "s2"]] * 3


def test_a_wrong_key_or_remote_is_named_and_changes_nothing(pair, remote, others):
    one, third = pair[0], others[1]
    assert third.error("sync", "init", remote)["code"] == "already_synced"
    assert (
        "another key" in third.orkas("sync", "join", remote, stdin=SyncKey.generate().text, status=1).stderr
    )
    assert third.error("sync", "init", third.workspace)["code"] == "repo_not_found"
    assert third.error("sync", "now")["code"] == "not_synced"
    assert one.error("sync", "init", remote, status=3)["code"] == "consent_needed"
    one.orkas("sync", "leave")
    assert one.error("sync", "status")["code"] == "not_synced"


def test_a_declined_change_shows_no_secret_and_is_not_asked_again_or_resolved_away(pair):
    one, other = pair
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    for each, text in ((other, "# Mine"), (one, f"# {token}")):
        write_files(each.folders.config, {"profile.toml": text})
        now(each)
    with other.in_terminal("orkas", "sync", "now") as (process, terminal):
        assert token not in read_until(terminal, "[secret]", "[y/N]")
        terminal.write(b"n\n")
        assert process.wait() == 0
    assert now(other, options=["--yes"])["declined"] == ["file/profile.toml"]
    assert other.error("sync", "resolve", "file/profile.toml")["code"] == "not_applied"
    assert now(other, options=["--ask-again", "--yes"])["received"] == ["file/profile.toml"]


def test_a_refused_push_says_why_and_what_has_arrived_and_a_failed_init_changes_nothing(pair, remote):
    one, other = pair
    one.add_custom(notes("First"))
    now(one, other)
    one.add_custom(notes("Second"))
    now(one)
    other.add_custom({"more/SKILL.md": skill("more")})
    git(one.root, "init", "-q", "--bare", "second.git")
    locks = [
        write_files(each, {"refs/heads/orkas-sync.lock": ""}) for each in (remote, one.root / "second.git")
    ]
    assert "orkas-sync.lock" in other.error("sync", "init", locks[1], "--yes")["message"]
    result = now(other, status=1)
    assert (result["received"], result["conflicts"], result["error"]["code"]) == (
        ["skill/notes"],
        [],
        "push_failed",
    )
    (remote / "refs/heads/orkas-sync.lock").unlink()
    for pack in other.folders.sync_repos.glob("*/objects/pack/*.pack"):
        pack.chmod(0o600)
        pack.write_bytes(pack.read_bytes()[:50])
    assert now(other)["sent"] == ["skill/more"]


@pytest.mark.parametrize(
    "written",
    ['[rules]\raction = "deny"\rtool = "run_command"\r', 'rules = [{action = "deny", tool = "run_command"}]'],
)
def test_rules_arrive_in_a_file_of_any_style(pair, written):
    one, other = pair
    write_rules(one, DENY)
    write_rules(other, written)
    now(one, other)
    write_rules(one, DENY.replace("deny", "ask"))
    now(one, other, options=["--yes"])
    assert other.json("config")["rules"] == one.json("config")["rules"]


def test_a_skills_folder_that_is_not_mounted_is_no_deletion(pair):
    one, _ = pair
    one.add_custom(notes("First") | {".trash/sync-draft/SKILL.md": skill("draft")})
    assert (now(one)["sent"], [*one.skills()]) == (["skill/notes"], ["notes"])
    shutil.rmtree(one.folders.custom_skills)
    one.folders.custom_skills.symlink_to(one.root / "gone")
    assert now(one, status=1)["sent"] == []


def test_a_typo_in_a_key_is_noticed():
    text = SyncKey.generate().text
    assert SyncKey.parse(f'"{text.replace("-", " ").replace("O", "0")}"').text == text
    for wrong in ("", text[:-1], ("B" if text[0] == "A" else "A") + text[1:], "周"):
        with pytest.raises(OrkasError, match="typo"):
            SyncKey.parse(wrong)
