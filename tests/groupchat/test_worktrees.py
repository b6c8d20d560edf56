import shutil
import subprocess

import pytest

from orkas_host.base.settings import write_setting
from orkas_host.engine.events import Asked, Returned
from orkas_host.engine.model import ProviderError
from support.calls import write_rules
from support.group import dispatch, make, work
from support.repos import Executable, make_repo, write_files
from support.scripted import bash, use

pytestmark = pytest.mark.anyio


@pytest.fixture
def git(machine):
    make(machine, "coder")
    make_repo(machine.workspace, {"file": "one\n", ".gitignore": "dist\n"})
    return lambda *arguments: subprocess.check_output(
        ["git", *arguments], cwd=machine.workspace, text=True
    ).strip()


def editing(new):
    return use("read_file", path="file"), use("edit_file", path="file", old="one", new=new)


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_two_dispatches_edit_one_file_each_on_its_own_branch(agent, machine, git, backend):
    write_setting(machine.folders, "confinement.backend", backend)
    write_files(machine.workspace, {".git/hooks/post-checkout": Executable("#!/bin/sh\nexit 1")})
    agent.scripts("coder#1", *editing("two"), bash("git status --short; git log --oneline"))
    agent.scripts("worker#2", *editing("three"))
    await agent.turn(dispatch("coder", worktree=True), [work(worktree=True), work(worktree=True)])
    assert [each.text for each in agent.events(Returned) if each.is_error] == []
    branches = [f"orkas/{agent.id}-{number}" for number in (1, 2)]
    assert git("branch", "--list", "orkas/*", "--format=%(refname:short)").split() == branches
    assert (git("status", "--short"), (machine.workspace / "file").read_text()) == ("", "one\n")
    heard = agent.model.heard_by("")
    assert (f"git merge {branches[0]}" in heard, "has changed nothing" in heard) == (True, True)
    assert " M file" in agent.model.heard_by("coder#1")
    assert len(git("worktree", "list").splitlines()) == 1
    await agent.does(bash(f"git merge {branches[0]}"))
    assert (machine.workspace / "file").read_text() == "two\n"
    assert git("show", f"{branches[1]}:file") == "three"


async def test_it_writes_nothing_outside_its_worktree(agent, machine, git):
    calls = [use("write_file", path=f"{machine.workspace}/new", content="x"), bash("touch ../../../.git/new")]
    agent.scripts("worker#1", *calls, bash("echo x >../../../file; git branch mine"))
    await agent.turn(work(worktree=True))
    assert [each.is_error for each in agent.events(Returned) if each.actor] == [True] * 3
    assert (git("status", "--short"), "grants add" in agent.model.heard_by("worker#1")) == ("", False)


async def test_a_worker_goes_on_in_its_worktree_and_nothing_that_it_has_made_is_lost(agent, machine, git):
    agent.scripts("worker#1", "Nothing yet.", bash("mkdir dist; echo x >dist/out"), "Built.")
    agent.scripts("worker#1", *editing("two"), ProviderError("refused", "no"))
    folder = machine.workspace / ".orkas/worktrees"
    await agent.does(work(worktree=True))
    assert not (folder := folder / f"{agent.id}-1").exists()
    await agent.does(work(worker="worker#1"))
    assert "may be uncommitted" in await agent.fails(work(worker="worker#1"))
    assert "1 file changed" in await agent.does(work(worker="worker#1"))
    assert [(folder / name).read_text() for name in ("dist/out", "file")] == ["x\n", "two\n"]


async def test_a_worktree_that_the_user_has_moved_keeps_its_index(agent, machine, git):
    agent.scripts("worker#1", bash("mkdir dist; echo x >dist/out"))
    await agent.does(work(worktree=True))
    git("worktree", "move", f".orkas/worktrees/{agent.id}-1", mine := machine.root / "mine")
    git("-C", write_files(mine, {"new": "x"}), "add", "new")
    assert f"moved its worktree to {mine}" in await agent.fails(work(worker="worker#1"))
    assert git("-C", mine, "status", "--short") == "A  new"


async def test_without_a_repo_or_a_commit_the_commander_is_told(agent, machine):
    assert "top of a git repo" in await agent.fails(work(worktree=True))
    machine.run("git", "init", "--quiet")
    assert "has no commit" in await agent.fails(work(worktree=True))


async def test_a_link_in_the_place_of_a_worktree_opens_no_other_folder(agent, machine, git):
    other = make_repo(machine.root / "other", {"private": "x"})
    await agent.does(bash("mkdir -p .orkas/worktrees"))
    await agent.does(bash(f"ln -s {other} .orkas/worktrees/{agent.id}-1"))
    assert "through a link" in await agent.fails(work(worktree=True))


@pytest.mark.parametrize("planted", [".claude/settings.json", ".claude/hooks/new", ".git"])
async def test_an_external_agent_is_not_started_on_a_config_that_is_not_the_workspaces(
    agent, machine, git, planted
):
    make(machine, "outsider", cli="gemini")
    write_files(machine.workspace, {".claude/settings.json": "{}", ".claude/hooks/own": "true"})
    machine.run("git", "add", "--all")
    machine.run("git", "-c", "user.name=x", "-c", "user.email=x@example.com", "commit", "--message=x")
    assert "not installed" in await agent.fails(dispatch("outsider", worktree=True))
    await agent.fails(bash(f"echo 'gitdir: elsewhere' >.orkas/worktrees/{agent.id}-1/{planted}"), "once")
    write_files(machine.workspace / f".orkas/worktrees/{agent.id}-1", {planted: "gitdir: elsewhere"})
    assert "would run it unconfined" in await agent.fails(work(worker="outsider#1"))


@pytest.mark.parametrize(
    "making",
    [
        "git init dist2; cd dist2; echo x >out; git add .; git -c user.name=x -c user.email=x commit -m x",
        "mkdir dist; echo x >dist/out",
    ],
)
async def test_what_a_commit_does_not_hold_is_not_removed(agent, machine, git, making):
    git("config", "status.showUntrackedFiles", "no")
    agent.scripts("worker#1", bash(making))
    assert "stays" in await agent.does(work(worktree=True))
    assert [each.read_text() for each in machine.workspace.glob(".orkas/worktrees/*/dist*/out")] == ["x\n"]


async def test_a_branch_that_the_user_has_checked_out_is_left_alone(agent, machine, git):
    agent.scripts("worker#1", *editing("two"))
    await agent.does(work(worktree=True))
    git("checkout", "--quiet", f"orkas/{agent.id}-1")
    assert "already" in await agent.fails(work(worker="worker#1"))
    assert git("show", "HEAD:file") == "two"


async def test_a_rule_on_a_file_holds_for_its_copy(agent, machine, git):
    write_rules(machine, f'[[rules]]\naction = "deny"\narguments = {{ path = "{machine.workspace}/file" }}')
    agent.scripts("worker#1", use("read_file", path="file"))
    await agent.does(work(worktree=True))
    assert "rule 1 denies" in agent.model.heard_by("worker#1")


async def test_a_stopped_workers_worktree_is_named_and_one_that_the_user_has_deleted_is_made_again(
    agent, machine, git
):
    agent.scripts("worker#1", bash("rm file"))
    await agent.until(Asked, await agent.send("Go", work(worktree=True)))
    await agent.host.conversations.stop(agent.id)
    assert f".orkas/worktrees/{agent.id}-1" in agent.events(Returned)[-1].text
    shutil.rmtree(machine.workspace / ".orkas")
    assert "has changed nothing" in await agent.does(work(worker="worker#1"))


async def test_the_commander_is_told_what_a_worktree_lacks_and_caches_do_not_keep_it(agent, machine, git):
    write_files(machine.workspace, {"file": "changed", ".git/info/exclude": "__pycache__"})
    agent.scripts("worker#1", bash("mkdir __pycache__; touch __pycache__/x new"))
    assert "without the workspace's uncommitted changes" in await agent.does(work("Add\nit", worktree=True))
    assert (git("log", "-1", "--format=%s", f"orkas/{agent.id}-1"), git("worktree", "list").count("\n")) == (
        "worker#1: Add it",
        0,
    )
