import os
import re
from pathlib import Path

import pytest
from anyio.to_thread import run_sync

from orkas_host.base import masking
from orkas_host.base.errors import OrkasError
from orkas_host.engine.events import Asked, Finished, Launched, Told
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.audit import Audit
from support.calls import HOST, write_rules
from support.machine import wait_until
from support.repos import skill, write_files
from support.scripted import bash, scripted_agent, use

pytestmark = pytest.mark.anyio


@pytest.fixture
def agent(agent_anywhere):
    return agent_anywhere


TOOL = {
    "bin/greet": "#!/bin/sh\necho hello $1",
    "a/SKILL.md": skill("a"),
    "package.json": '{"name": "kit", "bin": {"greet": "bin/greet"}}',
}


async def test_the_shell_is_confined_and_has_none_of_the_users_keys(agent, machine):
    write_files(machine.home, {"notes.txt": "PRIVATE"})
    machine.env["SOME_TOKEN"] = "PRIVATE"
    said = await agent.fails(bash(f"env; pwd > here; cat {machine.home}/notes.txt"))
    assert ("PRIVATE" in said, "Confinement:" in said) == (False, True)
    assert (machine.workspace / "here").read_text() == f"{machine.workspace}\n"


async def test_the_network_needs_an_approval(agent, provider):
    connecting = (
        f"python3 -c \"import socket; socket.create_connection(('127.0.0.1', {provider.server_port}))\""
    )
    assert '"network": true' in await agent.fails(bash(connecting))
    await agent.does(bash(connecting, network=True), "once")


@pytest.mark.parametrize("agent_anywhere", ["local"], indirect=True)
async def test_shims_are_on_the_path_as_far_as_the_allow_list_goes(agent, machine):
    machine.install("kit", TOOL, "--yes")
    assert "hello you" in await agent.does(bash("greet you"))
    folder = machine.skills()["a"]["path"]
    assert "name: a" in await agent.does(bash(f"cat {folder}/SKILL.md"))
    assert "hello" in await agent.does(bash("greet", package="kit"))
    machine.orkas("agent", "limit", "commander", "--skill", "orkas-write-skill")
    assert "not found" in await agent.fails(bash("greet you"))
    assert "name: a" not in await agent.fails(use("read_file", path=f"{folder}/SKILL.md"))


async def test_this_run_covers_the_same_command_and_not_its_class(agent):
    calls = [bash('eval "echo 1$X"'), bash("true"), bash('eval "echo 1$X"'), bash('eval "echo 2$X"')]
    results = await agent.results(*calls, answers=["run", "deny"])
    assert [each.is_error for each in results] == [False, False, False, True]
    await agent.does(bash('eval "echo 1$X"'), "once")


async def test_what_cannot_be_undone_asks_every_time_whatever_the_rules(agent, machine):
    write_rules(machine, '[[rules]]\naction = "allow"\ntool = "bash"')
    write_files(machine.workspace, {"build/a": ""})
    assert "denied" in await agent.fails(bash("rm -rf build"), "deny")
    assert (machine.workspace / "build/a").exists()
    await agent.results(bash("rm -rf build"), bash("rm -rf build"), answers=["once", "once"])
    assert not agent.asked[0].can_be_remembered
    await agent.does(bash('eval "echo $X"'))


@pytest.mark.parametrize("addresses", [("[::1]", "127.0.0.1"), ("127.0.0.1", "[::1]")])
async def test_a_port_that_answers_at_one_local_address_is_not_reported_as_unreachable(
    agent, machine, provider, addresses
):
    write_rules(machine, f'[[rules]]\naction = "allow"\narguments.host = "localhost:{provider.server_port}"')
    fetches = "".join(f"curl -s http://{each}:{provider.server_port}; " for each in addresses)
    shown = await agent.does(bash(f"{fetches}true", network=True))
    assert ("{}" in shown, "could not be reached" in shown) == (True, False)


async def test_always_is_no_answer_for_a_command(agent, machine):
    asked = await agent.until(Asked, await agent.send("Go", bash('eval "$X"')))
    with pytest.raises(OrkasError, match="this run at most"):
        Approvals(machine.folders).answer(asked.request, "always")


async def test_rules_see_each_command_and_allow_only_a_plain_one(agent, machine):
    rules = [("allow", "*", "*"), ("deny", "bash", "git commit*"), ("allow", "bash", "curl *")]
    text = '[[rules]]\naction = "{}"\ntool = "{}"\narguments = {{ command = "{}" }}\n'
    write_rules(machine, "".join(text.format(*each) for each in rules))
    assert "rule 2" in await agent.fails(bash("cd . && env A=1 /usr/bin/git commit -m x"))
    online = f"curl -sS https://{HOST}"
    assert "could not be reached" in await agent.fails(bash(online, network=True))
    assert "was refused" in await agent.fails(bash(f"id; {online}", network=True), "deny")
    assert "was refused" in await agent.fails(bash(f"env {online}", network=True), "deny")


async def test_only_the_conversation_keeps_a_commands_text(agent, machine):
    await agent.does(bash('eval "echo TELLTALE$X"'), "run")
    holders = [
        each.name for each in machine.root.rglob("*") if each.is_file() and b"TELLTALE" in each.read_bytes()
    ]
    assert holders == ["events.jsonl"]
    [entry] = Audit(machine.folders).entries(0, 1e11)
    assert (entry.targets.keys() - {"on"}, entry.argument_characters) == ({"class"}, 39)


async def test_without_confinement_each_command_asks(agent, machine):
    machine.orkas("config", "confinement.backend", "none")
    await agent.fails(bash("true"), "deny")
    assert agent.asked[0].kind == "unconfined"


async def test_a_job_logs_to_a_file_and_its_end_starts_a_turn(agent, machine):
    job = bash("echo first; until [ -e go ]; do sleep 0.01; done; echo last >&2; exit 3", background=True)
    log = (await agent.does(job)).rpartition(" ")[2]
    await run_sync(wait_until, lambda: Path(log).read_text())
    assert await agent.does(use("read_file", path=log)) == "first\n"
    assert agent.host.conversations.working == [agent.id]
    since = len(agent.events())
    agent.model.steps += [bash(f"tail -1 {log}"), "It has failed."]
    (machine.workspace / "go").touch()
    assert await agent.until(Finished, since) == Finished("done", "It has failed.")
    assert re.search(r"Job \w+ has ended. Exit status 3", agent.model.requests[-2].messages[-1].body.texts[0])
    assert agent.last_input.results[0].text.endswith("last\n")


@pytest.mark.parametrize("guess", ["marker-ri", "marker-wr"])
async def test_a_running_jobs_log_neither_shows_nor_confirms_a_secrets_start(agent, guess):
    masking.register_secrets(["marker-right-secret"])
    job = bash(f"printf 'first\\nt={guess}'; sleep 300", background=True)
    log = Path((await agent.does(job)).rpartition(" ")[2])
    await run_sync(wait_until, log.read_text)
    assert await agent.does(use("read_file", path=str(log))) == "first\n"
    await agent.does(use("stop_job", job=agent.events(Launched)[0].job))
    await run_sync(wait_until, lambda: log.read_text() == f"first\nt={guess}")


async def test_a_running_jobs_log_shows_no_first_lines_of_a_secret(agent):
    masking.register_secrets(["marker-1\nmarker-2\nmarker-3"])
    job = bash("printf 'first\\nmarker-1\\nmarker-2\\n'; sleep 300", background=True)
    log = (await agent.does(job)).rpartition(" ")[2]
    await run_sync(wait_until, Path(log).read_text)
    calls = use("read_file", path=log), bash(f"tail {log}"), use("grep_files", pattern=".", path=log)
    results = await agent.results(*calls)
    assert [("first" in each.text, "marker" in each.text) for each in results] == [(True, False)] * 3


async def test_a_jobs_report_says_what_the_sandbox_has_refused(agent, machine):
    await agent.does(bash("until [ -e go ]; do sleep 0.01; done; sh fail.sh", background=True))
    since = len(agent.events())
    agent.model.steps += ["It has failed."]
    write_files(machine.workspace, {"fail.sh": "touch /usr/refused", "go": ""})
    await agent.until(Finished, since)
    assert "Confinement: scripts cannot write /usr/refused" in agent.model.heard_by("")


async def test_a_hint_shows_no_secret_that_was_taken_for_a_path(agent, machine):
    masking.register_secrets([secret := "https://example.com/marker"])
    complaint = 'echo "error: GET /v1/keys/$(cat $1) permission denied" >&2'
    script = f"until [ -e go ]; do sleep 0.01; done; {complaint}; exit 1"
    write_files(machine.workspace, {"fail.sh": script, "secret": secret, "plain": "plain"})
    await agent.does(bash("sh fail.sh secret", background=True))
    since = len(agent.events())
    agent.model.steps += [bash("sh fail.sh secret"), bash("sh fail.sh plain"), "It has failed."]
    (machine.workspace / "go").touch()
    await agent.until(Finished, since)
    heard = agent.model.heard_by("")
    assert ("cannot write /v1/keys/plain" in heard, "marker" in heard) == (True, False)


@pytest.mark.parametrize("by", ["the model", "the user", "the host's end"])
async def test_a_job_that_is_stopped_leaves_no_process_and_is_reported(machine, by):
    async with scripted_agent(machine) as agent:
        await agent.does(bash("touch started; sleep 300", background=True))
        assert await run_sync(machine.family)
        if by == "the model":
            await agent.does(use("stop_job", job=agent.events(Launched)[0].job))
        if by == "the user":
            assert await agent.host.conversations.stop(agent.id)
    assert machine.family() == []
    async with scripted_agent(machine) as later:
        later.id = agent.id
        await later.turn()
    [report] = [each.text for each in later.events(Told) if each.job]
    assert ("host stopped" if by == "the host's end" else "was stopped") in report


async def test_a_file_that_the_user_writes_during_a_job_stays(agent, machine):
    await agent.does(bash("touch started; sleep 300", background=True))
    assert await run_sync(machine.family)
    (guarded := machine.workspace / ".mcp.json").write_text("{}")
    await agent.does(use("write_file", path="a", content=""))
    await agent.host.conversations.stop(agent.id)
    assert guarded.read_text() == "{}"
    requests = len(agent.model.requests)
    assert (await agent.turn(text=""), len(agent.model.requests)) == (Finished("done", "Done."), requests)


async def test_a_conversation_keeps_its_outputs_however_old(agent):
    saved = re.search(r"saved in (.*) \.\.\.\]", await agent.does(bash("seq 9999")))[1]
    os.utime(saved, (0, 0))
    await agent.does(bash("seq 9998"))
    assert os.path.exists(saved)
