"""Where no supervisor can run, mounts guard what exists, and the user is asked about the rest."""

import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from support.attempts import check, write
from support.repos import git, make_repo, skill, write_files

COMMIT = "git -c user.name=a -c user.email=a@b commit --quiet --allow-empty --message Work"


@pytest.fixture(autouse=True)
def repo(machine):
    machine.launcher = [sys.executable, "-I", Path(__file__).parents[1] / "support/with_listener.py"]
    shutil.rmtree(machine.workspace)
    return make_repo(machine.workspace, {".vscode/tasks.json": "old\n"})


def run(machine, script, *options, status=0):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": script})
    return machine.orkas("skill", "run", *options, "a", "it.sh", status=status).stderr


def test_what_exists_is_read_only_and_doctor_says_what_is_missing(machine, repo):
    deep = make_repo(repo / "a/b/deep", {".envrc": ""})
    files = [".vscode/tasks.json", deep / ".envrc", deep / ".git/config", ".git/refs/heads/main"]
    check(machine, allowed=[write("new")], refused=[*map(write, files), "shutil.rmtree('.git/objects')"])
    confinement = machine.json("doctor")["confinement"]
    assert confinement["description"].endswith("without a supervisor")
    assert any(".mcp.json" in gap for gap in confinement["gaps"])


def test_a_commit_needs_the_grant_that_the_failure_names(machine, repo):
    command = run(machine, COMMIT, status=128).rpartition("allow that: ")[2]
    machine.run("sh", "-c", command)
    assert run(machine, COMMIT) == ""
    assert git(repo, "log", "-1", "--format=%s") == "Work"
    check(machine, refused=[write(".git/config")])


@pytest.mark.parametrize(("answer", "left"), [("allow", ".mcp.json"), ("deny", ".mcp.json.untrusted")])
def test_a_new_file_stays_until_the_user_has_seen_the_difference(machine, repo, answer, left):
    assert "the user is asked" in run(machine, "echo planted > .mcp.json; git init -q fresh")
    [request] = machine.json("approvals", "list")["pending"]
    assert (request["kind"], (repo / ".mcp.json").exists()) == ("file", True)
    assert "+ planted" in machine.orkas("approvals", "list").stdout
    machine.orkas("approvals", answer, request["id"])
    assert ([each.name for each in repo.glob(".mcp*")], machine.json("approvals", "list")["pending"]) == (
        [left],
        [],
    )


def test_the_users_own_change_stays_and_only_they_can_have_it_put_back(machine, repo):
    file = repo / ".vscode/tasks.json"
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": "echo; read"})
    with machine.start("orkas", "skill", "run", "a", "it.sh") as process:
        process.stdout.readline()
        (write_files(repo, {"saved": "new\n"}) / "saved").replace(file)
        process.communicate("\n")
    [request] = machine.json("approvals", "list")["pending"]
    machine.run("env", "ORKAS_RUN=1", "orkas", "approvals", "deny", request["id"], status=1)
    assert file.read_text() == "new\n"
    machine.orkas("approvals", "deny", request["id"])
    assert (file.read_text(), file.with_name("tasks.json.untrusted").read_text()) == ("old\n", "new\n")


def test_a_denial_leaves_a_file_that_has_changed_again(machine, repo):
    run(machine, "echo planted > .envrc")
    [request] = machine.json("approvals", "list")["pending"]
    (repo / ".envrc").write_text("mine")
    assert machine.error("approvals", "deny", request["id"])["code"] == "not_waiting"
    assert (repo / ".envrc").read_text() == "mine"


def test_an_unconfined_run_is_compared_too(machine, repo):
    machine.orkas("config", "confinement.backend", "none")
    git(repo, "branch", "topic")
    run(machine, "rm .git/refs/heads/topic", "--yes")
    [request] = machine.json("approvals", "list")["pending"]
    machine.orkas("approvals", "deny", request["id"])
    assert git(repo, "rev-parse", "topic") == git(repo, "rev-parse", "main")


def test_the_user_is_asked_even_if_the_host_was_killed(machine, repo):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": "echo planted > .mcp.json; echo; read"})
    with machine.start("orkas", "skill", "run", "a", "it.sh") as process:
        process.stdout.readline()
        assert machine.json("approvals", "list")["pending"] == []
        psutil.Process(process.pid).children()[0].kill()
        process.wait()
    [request] = machine.json("approvals", "list")["pending"]
    machine.orkas("approvals", "deny", request["id"])
    assert [each.name for each in repo.glob(".mcp*")] == [".mcp.json.untrusted"]
    assert (machine.json("approvals", "list")["pending"], os.listdir(machine.folders.approvals)) == ([], [])


def test_a_new_folders_skill_is_asked_about_if_it_can_run_code(machine):
    run(
        machine,
        "mkdir -p a/.claude/skills/{b,c}; cd a/.claude/skills; echo '!`id`' > b/SKILL.md; : > c/SKILL.md",
    )
    [request] = machine.json("approvals", "list")["pending"]
    assert "skills/b/SKILL.md" in str(request["needs"])
