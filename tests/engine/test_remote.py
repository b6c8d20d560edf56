"""A workspace on another machine, which has a home of its own behind a real sshd."""

import re

import psutil
import pytest
from anyio.to_thread import run_sync

from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Finished, Launched, Returned, Running, Told
from orkas_host.remote.address import RemoteAddress
from orkas_host.safety.permissions.audit import Audit
from support.calls import write_rules
from support.machine import Machine, wait_until
from support.providers import call
from support.repos import Executable, skill, write_files
from support.scripted import bash, scripted_agent, use
from support.servers import reachable_by_ssh

pytestmark = pytest.mark.anyio

SLEEP = "touch started; sleep 300"


@pytest.fixture
def far(machine):
    (machine.root / "far").mkdir()
    far = Machine(machine.root / "far")
    far.env["PATH"] = far.env["PATH"].partition(":")[2]
    with reachable_by_ssh(machine, far) as far.address:
        yield far
    far.shut_down()


@pytest.fixture
async def agent(machine, far):
    async with scripted_agent(machine) as agent:
        agent.on = far.address
        yield agent


def ssh_clients():
    own = psutil.Process().children(recursive=True)
    return [each for each in psutil.process_iter(["name"]) if each.info["name"] == "ssh" and each in own]


def logins(machine):
    return (machine.root / "ssh/log").read_text().count("Accepted publickey")


async def test_tools_work_there_and_the_log_the_keys_and_the_approvals_stay_here(agent, machine, far):
    machine.env["ANTHROPIC_API_KEY"] = "a-key-of-this-machine"
    write_files(far.workspace, {"AGENTS.md": "Use tabs.", ".env": "TOKEN=a-token-of-that-machine", "old": ""})
    calls = [use("write_file", path="made", content="x"), bash("env; cat .env; pwd"), bash("rm old")]
    _, shown, _ = await agent.results(*calls, answers=["once"])
    assert sorted(each.name for each in far.workspace.iterdir()) == [".env", "AGENTS.md", "made"]
    assert (str(far.workspace) in shown.text, "-machine" in shown.text) == (True, False)
    assert (agent.asked[0].workspace, logins(machine)) == (far.address, 1)
    assert {each.targets["on"] for each in Audit(machine.folders).entries(0, 1e11)} == {far.address}
    assert not any(
        each.exists() for each in (far.folders.audit, far.folders.conversations, far.folders.vault)
    )
    briefing = agent.model.briefing_of("").system
    assert [each in briefing for each in ("Use tabs.", str(far.workspace), "user's own machine")] == [
        True
    ] * 3
    await run_sync(wait_until, lambda: not ssh_clients())


async def test_the_rules_and_grants_of_this_machine_decide_about_hosts(agent, machine, far, provider):
    host = f"localhost:{provider.server_port}"
    fetch = f"curl -s {host}"
    write_rules(far, f'[[rules]]\naction = "allow"\narguments.host = "{host}"')
    machine.orkas("grants", "add", "--agent", "commander", "--network", "shell", "--host", host)
    refusal = await agent.fails(bash(fetch, network=True), "deny")
    machine.run(*refusal.rpartition("The user can allow it: ")[2].split())
    assert "{}" in await agent.does(bash(fetch, network=True))


async def test_a_refusal_names_the_machine_and_a_fork_reads_its_parents_outputs(agent, machine, far):
    note = write_files(far.home, {"notes/a": ""}) / "notes/a"
    for refused in (use("read_file", path=str(note)), bash(f"cat {note}")):
        assert "can allow it: (on 127.0.0.1:" in await agent.fails(refused)
    await agent.does(use("write_file", path="new", content="It shows [secret]."))
    saved = re.search(r"saved in (.*) \.\.\.\]", await agent.does(bash("seq 99999")))[1]
    agent.id = ConversationStore(machine.folders).fork(agent.id, None)
    assert "bytes" in await agent.does(use("stat_file", path=saved))


async def test_a_stop_that_is_not_confirmed_has_an_unknown_outcome(agent, far, monkeypatch):
    await agent.does(bash(SLEEP, background=True))
    [job, *_] = await run_sync(far.family)
    remote = next(each for each in psutil.Process(job).parents() if "orkas-remote" in str(each.cmdline()))
    monkeypatch.setattr("orkas_host.remote.peer.CANCEL_SECONDS", 0.1)
    remote.suspend()
    try:
        await agent.host.conversations.stop(agent.id)
    finally:
        remote.resume()
    assert ["outcome is unknown" in each.text for each in agent.events(Told) if each.job] == [True]
    await run_sync(wait_until, lambda: not far.family())


async def test_a_rule_that_allows_work_in_a_folder_here_allows_none_there(agent, machine):
    write_rules(machine, f'[[rules]]\naction = "allow"\ntool = "bash"\nworkspace = "{machine.root}"')
    await agent.fails(bash('eval "$X"'), "deny")


async def test_a_dropped_connection_ends_the_processes_and_the_next_call_reconnects(agent, machine, far):
    await agent.does(bash("sleep 300", background=True))
    since = await agent.send("Go", lost := bash(SLEEP), again := bash("echo back"))
    await agent.until(Running, since)
    assert await run_sync(far.family)
    ssh_clients()[0].kill()
    await agent.until(Finished, since)
    results = {each.id: each.text for each in agent.events(Returned)}
    assert ("outcome is unknown" in results[lost.id], "back" in results[again.id]) == (True, True)
    assert ["outcome is unknown" in each.text for each in agent.events(Told) if each.job] == [True]
    await run_sync(wait_until, lambda: not far.family())
    assert logins(machine) == 2


@pytest.mark.parametrize("by", ["the model", "the user"])
async def test_a_stopped_job_has_ended_there(agent, far, by):
    await agent.does(bash(SLEEP, background=True))
    assert await run_sync(far.family)
    if by == "the model":
        await agent.does(use("stop_job", job=agent.events(Launched)[0].job))
    else:
        await agent.host.conversations.stop(agent.id)
    assert far.family() == []


async def test_skills_and_attachments_stay_here_and_a_worker_goes_there(agent, machine, far):
    machine.add_custom({"here/SKILL.md": skill("here"), "here/it.sh": "pwd"})
    attached = write_files(machine.workspace, {"notes": "From here"}) / "notes"
    agent.options = {"attachments": (str(attached),)}
    assert str(machine.root / "near") in await agent.does(use("run_skill", skill="here", script="it.sh"))
    assert "run_skill" in await agent.fails(bash("sh it.sh", skill="here"))
    assert await agent.does(use("read_file", path=str(attached))) == "From here"
    agent.scripts("worker#1", bash("touch made"))
    await agent.does(use("run_worker", task="Make it."))
    assert (far.workspace / "made").exists()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("missing", "pipx install"),
        ("version", "9.9, which does not fit"),
        ("login", "without a prompt"),
        ("folder", "not a folder"),
    ],
)
async def test_a_machine_that_cannot_serve_says_what_to_do(agent, machine, far, fault, said):
    if fault in ("missing", "version"):
        (far.home / ".local/bin/orkas-remote").unlink()
    if fault == "version":
        other = Executable("#!/bin/sh\necho orkas-remote speaks protocol 99 9.9; cat")
        write_files(far.home, {".local/bin/orkas-remote": other})
    if fault == "login":
        (machine.root / "ssh/user.pub").write_text("")
    agent.on += "/absent" * (fault == "folder")
    finished = await agent.turn()
    assert (finished.status, said in finished.text) == ("failed", True), finished.text


def test_the_command_works_past_a_talkative_login_and_resumes_there(machine, far, provider):
    write_files(far.home, {".bash_profile": "echo Welcome; printf '{'", "app/a": "There"})
    provider.add_to(machine, "openai")
    on = far.address.removesuffix(str(far.workspace)) + "/~/app"
    provider.steps += [call("read_file", path="a"), "Read.", call("bash", command="touch b")]
    id = machine.json("run", "--on", on, "Read it")["conversation"]
    assert provider.requests[-1].body["messages"][-1]["content"] == "There"
    machine.orkas("run", "--on", f"{on}/", "--continue", "More")
    assert (far.home / "app/b").exists()
    assert machine.error("conversation", "undo", id)["code"] == "not_remote"
    assert machine.error("run", "--continue", "Here")["code"] == "unknown_conversation"
    assert machine.error("run", "--on", "ssh://-oProxyCommand=x/a", "Go", status=2)["code"] == "usage"


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("text", "arguments", "path"),
    [
        ("ssh://box/srv/my%20app", ("--", "box"), "/srv/my app"),
        ("ssh://me@[::1]:2222/~/app", ("-p", "2222", "--", "me@::1"), "~/app"),
        ("ssh://box/~", ("--", "box"), "~"),
    ],
)
def test_an_address_is_read_as_git_reads_one(text, arguments, path):
    address = RemoteAddress.parse(text)
    assert (address.ssh_arguments, address.path) == (arguments, path)
