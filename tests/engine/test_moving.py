"""A conversation follows its workspace when the user renames that."""

import pytest

from orkas_host.base.errors import OrkasError
from orkas_host.engine.events import Asked, Finished, Returned
from orkas_host.safety.permissions.approvals import Approvals
from support.group import work
from support.providers import Say
from support.repos import git, make_repo, write_files
from support.scripted import bash, use


def rename(machine):
    old, machine.workspace = machine.workspace, machine.workspace.rename(machine.root / "renamed")
    return old


@pytest.mark.slow
def test_the_commands_follow(machine, provider):
    provider.add_to(machine, "openai")
    steps = [Say("", [("bash", {"command": ": > draft"})])]
    provider.otherwise = lambda _body: steps.pop(0) if steps else Say("Done.")
    write_files(machine.workspace, {"draft": "old"})
    id = machine.json("run", "Go")["conversation"]
    rename(machine)
    for command in (("run", "--resume", id, "More"), ("run", "-c", "More"), ("conversation", "undo", id)):
        assert f"orkas run --resume {id} --workspace ." in machine.error(*command)["message"]

    assert "The workspace is now" in machine.orkas("run", "--resume", id, "--workspace", ".").stderr

    for turns in ((), ("--turns", "0")):
        fork = machine.json("conversation", "fork", id, *turns)["conversation"]
        assert machine.json("run", "--continue", "More")["conversation"] == fork
        assert f"The workspace is {machine.workspace}," in str(provider.requests[-1].body)
    listed = machine.json("conversation", "list")["conversations"]
    assert [(each["workspace"], each["status"]) for each in listed] == [(str(machine.workspace), "done")] * 3
    machine.orkas("conversation", "undo", id)
    assert (machine.workspace / "draft").read_text() == "old"


def test_the_folders_other_conversations_follow_and_keep_their_order(machine, provider):
    provider.add_to(machine, "openai")
    id = machine.json("run", "Go")["conversation"]
    fork = machine.json("conversation", "fork", id)["conversation"]
    before = machine.json("conversation", "list")["conversations"][0]
    rename(machine)
    machine.orkas("run", "--resume", id, "--workspace", ".")
    listed = machine.json("conversation", "list")["conversations"]
    assert (listed[0]["id"], listed[1]) == (id, before | {"id": fork, "workspace": str(machine.workspace)})


def test_it_leaves_a_folder_that_is_still_there_only_for_the_one_that_was_renamed(machine, provider):
    provider.add_to(machine, "openai")
    id = machine.json("run", "Go")["conversation"]
    other = write_files(machine.root / "other", {})
    assert "stays in" in machine.error("run", "--resume", id, "--workspace", other, status=2)["message"]
    rename(machine).mkdir()
    machine.orkas("run", "--resume", id, "--workspace", other, status=2)
    machine.orkas("run", "--resume", id, "--workspace", ".", "More")


@pytest.mark.anyio
async def test_the_files_that_the_model_has_read_and_the_attachments_follow(agent, machine):
    write_files(machine.workspace, {"file": "one"})
    agent.options["attachments"] = (str(machine.workspace / "file"),)
    await agent.does(use("read_file", path="file"))
    old, agent.options = rename(machine), {}
    with pytest.raises(OrkasError, match="--workspace"):
        await agent.send("Go.")
    await agent.host.conversations.move(agent.id, machine.workspace)
    await agent.does(use("edit_file", path="file", old="one", new="two"))
    assert f"has moved from {old} to {machine.workspace}" in agent.model.heard_by("")
    assert f"attached: {machine.workspace}/file" in agent.model.briefing_of("").system


@pytest.mark.anyio
async def test_a_worktree_follows(agent, machine):
    make_repo(machine.workspace, {"file": "one", ".gitignore": "dist\n"})
    agent.scripts("worker#1", bash("mkdir dist; touch dist/out"), "Built.", bash("echo two > file"))
    assert "stays" in await agent.does(work(worktree=True))
    rename(machine)
    await agent.host.conversations.move(agent.id, machine.workspace)
    assert "git merge" in await agent.does(work(worker="worker#1"))
    assert "prunable" not in git(machine.workspace, "worktree", "list")
    assert (await agent.host.conversations.undo(agent.id, machine.env)).worktrees == [f"{agent.id}-1"]
    assert git(machine.workspace, "show", f"orkas/{agent.id}-1:file") == "two"


@pytest.mark.anyio
async def test_a_turn_that_waits_for_an_approval_goes_on_in_the_new_place(agent, machine):
    write_files(machine.workspace, {"file": "one"})
    await agent.until(Asked, await agent.send("Go.", bash("touch new"), bash("rm file")))
    rename(machine)
    await agent.host.conversations.move(agent.id, machine.workspace)
    since = await agent.send("")
    [request] = Approvals(machine.folders).pending()
    assert request.workspace == str(machine.workspace)
    Approvals(machine.folders).answer(request.id, "once")
    await agent.until(Finished, since)
    assert not any(each.is_error for each in agent.events(Returned))
    files = (await agent.host.conversations.undo(agent.id, machine.env)).files
    assert (files.restored, files.removed) == (["file"], ["new"])


@pytest.mark.anyio
async def test_it_does_not_move_while_a_job_runs(agent, machine):
    await agent.turn(bash("sleep 300", background=True))
    rename(machine)
    with pytest.raises(OrkasError, match="conversation stop"):
        await agent.host.conversations.move(agent.id, machine.workspace)
