import json
from itertools import pairwise

import anyio
import pytest

from orkas_host.base.errors import OrkasError
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import (
    Asked,
    Finished,
    Launched,
    Replied,
    Returned,
    Running,
    Said,
    Stepped,
    Told,
    ToolCall,
    Usage,
)
from orkas_host.engine.model import ProviderError
from orkas_host.engine.tools import Signature
from orkas_host.safety.permissions.approvals import Approvals
from support.calls import pending, write_rules
from support.machine import wait_until
from support.scripted import bash, scripted_agent, use

ONE_TOKEN = Usage(1)

pytestmark = pytest.mark.anyio

NAME = {"name": {"type": "string"}}


async def with_tools(agent, look, change=None):
    def plugin(scope, _config):
        scope.tool(Signature("look", "", NAME, (), read_only=True), look)
        scope.tool(Signature("change", "", NAME, (), read_only=False), change or look)

    write_rules(agent.machine, '[[rules]]\naction = "allow"\ntool = "t__change"')
    await agent.host.use(plugin, name="t")


async def test_a_turn_streams_and_each_request_extends_the_last(agent):
    since = await agent.send("Hi", use("stat_file", path="."), "Hello there")
    assert await agent.until(Said, since) == Said("Hello there")
    assert await agent.until(Finished, since) == Finished("done", "Hello there")
    await agent.turn(use("stat_file", path="."))
    requests = agent.model.requests
    assert [len(each.messages) for each in requests] == [1, 3, 5, 7]
    for earlier, later in pairwise(requests):
        assert (later.briefing, later.messages[: len(earlier.messages)]) == (
            earlier.briefing,
            earlier.messages,
        )
        assert later.cap is None


async def test_reads_run_together_a_write_is_a_barrier_and_results_keep_their_order(agent):
    seen, second_has_ended = [], anyio.Event()

    async def look(name):
        seen.append(f"+{name}")
        if name == "a":
            await second_has_ended.wait()
        seen.append(f"-{name}")
        if name == "b":
            second_has_ended.set()
        return name

    await with_tools(agent, look)
    steps = [("look", "a"), ("look", "b"), ("change", "c"), ("change", "d"), ("look", "e")]
    await agent.turn([use(f"t__{tool}", name=name) for tool, name in steps])
    assert seen[2:] == ["-b", "-a", "+c", "-c", "+d", "-d", "+e", "-e"]
    assert [result.text for result in agent.last_input.results] == list("abcde")


async def test_a_message_typed_mid_turn_is_folded_in_at_the_next_step(agent):
    async def look():
        await agent.send("Use tabs.")
        return "seen"

    async def answer(_request, _hear):
        await agent.send("And one more thing.")
        return "First."

    await with_tools(agent, look)
    assert await agent.turn(use("t__look"), answer, "Second.") == Finished("done", "Second.")
    folded = agent.model.requests[1].messages[-1].body
    assert ([result.text for result in folded.results], folded.texts) == (["seen"], ("Use tabs.",))
    assert agent.last_input.texts == ("And one more thing.",)


async def test_a_repeated_call_is_nudged_at_the_third_time_and_stopped_at_the_fifth(agent):
    ending = await agent.turn(*(bash("echo x >> ran") for _ in range(5)))
    assert (ending.status, "5 times" in ending.text) == ("failed", True)
    nudged = ["in a row" in "".join(each.messages[-1].body.texts) for each in agent.model.requests]
    assert nudged == [False, False, False, True, True]
    assert (agent.machine.workspace / "ran").read_text() == "x\n" * 4
    await agent.does(bash("echo x >> ran"))
    assert agent.last_input.texts == ()


@pytest.mark.parametrize(("is_the_same", "jobs"), [(True, 4), (False, 7)])
async def test_the_turns_that_jobs_start_come_to_an_end(agent, machine, is_the_same, jobs):
    def again(request, _hear):
        if request.messages[-1].body.results:
            (machine.workspace / "go").touch()
            return "It runs."
        (machine.workspace / "go").unlink(missing_ok=True)
        mark = "" if is_the_same else len(request.messages)
        return bash(f"until [ -e go ]; do sleep 0.01; done #{mark}", background=True)

    agent.options = {"rows": {"repeats": {"turns": 6}}}
    since = await agent.send("Go", *[again] * 20)
    with agent.host.conversations.following(agent.id, since) as events, anyio.fail_after(60):
        while not (isinstance(event := await anext(events), Finished) and event.status == "failed"):
            pass
    assert len(agent.events(Launched)) == jobs


def looks(times, usage=ONE_TOKEN):
    return [Replied("", (use("stat_file", path="./" * (at + 1)),), usage=usage) for at in range(times)]


async def test_a_long_turn_asks_to_go_on_each_time_that_it_has_used_its_steps(agent):
    agent.options = {"rows": {"budget": {"steps": 3}}}
    finished = await agent.turn(*looks(6), answers=["once", "deny"])
    assert (finished.status, "at its budget" in finished.text) == ("failed", True)
    assert [(each.kind, each.can_be_remembered) for each in agent.asked] == [("budget", False)] * 2
    assert [each.is_error for each in agent.events(Returned)] == [False] * 5 + [True]
    assert (await agent.turn(*looks(2), text="Go on.")).status == "done"


@pytest.mark.parametrize(("cached", "questions"), [(0, 1), (400, 0)])
async def test_spending_is_bounded_and_cached_tokens_count_a_tenth(agent, cached, questions):
    agent.options = {"rows": {"budget": {"tokens": 1000}}}
    assert (
        await agent.turn(*looks(5, Usage(400, cached, 10)), answers=["once"] * questions)
    ).status == "done"


async def test_a_job_that_ends_after_a_refusal_starts_no_more_spending(agent, machine):
    agent.options = {"rows": {"budget": {"steps": 2}}}
    job = bash("until [ -e go ]; do sleep 0.01; done", background=True)
    assert (await agent.turn(job, *looks(1), answers=["deny"])).status == "failed"
    (machine.workspace / "go").touch()
    await anyio.to_thread.run_sync(wait_until, lambda: len(agent.events(Finished)) == 2)
    assert (len(agent.model.requests), agent.events(Finished)[1].status) == (2, "failed")


async def test_going_on_allows_no_call(agent, machine):
    (machine.workspace / "old").touch()
    agent.options = {"rows": {"budget": {"steps": 1}}}
    await agent.turn([bash("rm old"), bash("true")], answers=["once", "deny"])
    assert ([each.kind for each in agent.asked], (machine.workspace / "old").exists()) == (
        ["budget", "shell"],
        True,
    )


async def test_any_different_call_resets_the_count(agent):
    await agent.results(*(use("stat_file", path=path) for path in [".", ".", "./", ".", ".", "./", ".", "."]))
    assert agent.events(Told) == [Told("Go.")]


async def test_bad_calls_are_results_that_the_model_can_act_on(agent):
    torn = ToolCall("torn", "bash", {}, '{"command": "rm')
    results = await agent.results(use("absent"), use("read_file", path=[3]), torn)
    assert all(each.is_error for each in results)
    assert ["no tool" in results[0].text, "path" in results[1].text, "cut off" in results[2].text] == [
        True
    ] * 3


async def test_calls_without_ids_of_their_own_are_told_apart(agent):
    def looks(*ids):
        return [ToolCall(id, "stat_file", {"path": "." + "/" * at}) for at, id in enumerate(ids)]

    await agent.turn(looks("", "0", "0"), looks("0"))
    assert len({each.id for each in agent.events(Returned)} - {""}) == 4


async def test_stopping_ends_the_process_and_keeps_the_log_usable(agent, machine):
    since = await agent.send("Go", [bash("touch started; sleep 300"), bash("touch never")])
    await anyio.to_thread.run_sync(wait_until, machine.family)
    assert await agent.host.conversations.stop(agent.id)
    assert (await agent.until(Finished, since)).status == "aborted"
    assert (machine.family(), (machine.workspace / "never").exists()) == ([], False)
    await agent.turn()
    assert ["may or may not" in each.text for each in agent.last_input.results] == [True, False]
    assert not await agent.host.conversations.stop(agent.id)


async def test_what_was_said_before_a_failure_stays_and_the_turn_can_be_tried_again(agent):
    def half(_request, hear):
        hear("Half a")
        return ProviderError("network", "cut")

    assert await agent.turn(half) == Finished("failed", "scripted: cut")
    assert (await agent.turn("thought.", text="")).status == "done"
    *_, said, note = agent.model.requests[-1].messages
    assert (said.body.text, "cut off" in note.body.texts[0]) == ("Half a", True)
    assert [each.text for each in agent.events(Told)] == ["Go."]


async def test_a_reply_at_the_output_limit_is_not_called_done(agent):
    assert "limit on output" in (await agent.turn(Replied("Long", ending="too long"))).text


async def test_a_follower_that_comes_late_gets_the_log_and_the_reply_so_far(agent):
    may_end = anyio.Event()

    async def slow(_request, hear):
        hear("One ")
        hear("two ")
        await may_end.wait()
        return "three"

    await agent.until(Said, await agent.send("Count", slow))
    with agent.host.conversations.following(agent.id) as events:
        may_end.set()
        seen = [await anext(events) for _ in range(9)]
    assert [each.type for each in seen[:5]] == ["opened", "told", "began", "briefed", "stepped"]
    assert [each.text for each in seen[5:]] == ["One two ", "three", "three", "three"]


async def test_a_torn_last_record_is_dropped_and_damage_before_it_is_reported(agent):
    await agent.turn()
    log = ConversationStore(agent.machine.folders).log_path(agent.id)
    log.write_bytes((whole := log.read_bytes()) + b'{"type": "told", "text": "lo')
    assert (await agent.turn()).status == "done"
    assert log.read_bytes().startswith(whole + b'{"type": "told", "actor": "", "text": "Go."')

    log.write_bytes(damaged := whole.replace(b'"stepped"', b'"stopped"'))
    with pytest.raises(OrkasError, match="damaged at line 5"):
        await agent.send("Go")
    assert log.read_bytes() == damaged


async def test_a_log_from_a_newer_version_is_left_alone(agent):
    await agent.turn()
    log = ConversationStore(agent.machine.folders).log_path(agent.id)
    assert (json.loads(log.read_text().partition("\n")[0])["format"], log.stat().st_mode & 0o777) == (
        1,
        0o600,
    )
    log.write_text(log.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(OrkasError, match="newer"):
        await agent.send("Go")


async def test_a_fork_goes_its_own_way_from_a_turns_end(agent):
    await agent.turn("One.", text="First")
    await agent.turn("Two.", text="Second")
    original, before = agent.id, agent.events()
    agent.id = ConversationStore(agent.machine.folders).fork(original, 1)
    await agent.turn(text="Other")
    bodies = [each.body for each in agent.model.requests[-1].messages]
    assert [bodies[0].texts, bodies[1].text, bodies[2].texts] == [("First",), "One.", ("Other",)]
    agent.id = original
    assert agent.events() == before


async def test_a_request_outlasts_its_host_and_lapses_if_the_call_changes(machine):
    (machine.workspace / "go.sh").write_text("echo one")
    saving = use("save_skill", name="go", description="Goes", instructions="Go.", scripts=["go.sh"])
    async with scripted_agent(machine) as first:
        asked = await first.until(Asked, await first.send("Go", saving))
    for text, is_same in (("echo one", True), ("echo two", False)):
        (machine.workspace / "go.sh").write_text(text)
        async with scripted_agent(machine) as again:
            again.id = first.id
            await again.send("")
            [request] = pending(machine)
            assert (request.id == asked.request, Approvals(machine.folders).has_caller(request.id)) == (
                is_same,
                True,
            )
    async with scripted_agent(machine) as last:
        assert await last.host.conversations.stop(first.id)
    assert (pending(machine), first.events(Running), first.events()[-1]) == ([], [], Finished("aborted"))


async def test_one_host_at_a_time_writes_a_conversation(agent, machine):
    await agent.until(Stepped, await agent.send("Go", lambda *_: anyio.sleep_forever()))
    async with scripted_agent(machine) as other:
        other.id = agent.id
        with pytest.raises(OrkasError, match="Another process"):
            await other.send("Me too")


async def test_a_damaged_request_of_another_run_fails_a_turn_and_does_not_hang_it(agent, machine):
    machine.folders.approvals.mkdir(parents=True)
    (damaged := machine.folders.approvals / "other.json").write_text("{")
    assert "other.json" in (await agent.turn()).text
    damaged.unlink()
    assert (await agent.turn(text="")).status == "done"


async def test_options_last_for_the_conversation_and_cannot_change_within_a_turn(agent):
    agent.options = {"rows": {"files": {"enabled": False}}}
    await agent.turn()
    agent.options = {}
    await agent.until(Asked, await agent.send("Go", bash("rm a")))
    assert "read_file" not in [each.name for each in agent.model.requests[-1].briefing.tools]
    agent.options = {"rows": {"shell": {"enabled": False}}}
    with pytest.raises(OrkasError, match="nothing was sent"):
        await agent.send("PRIVATE")
    assert [each.text for each in agent.events(Told)] == ["Go.", "Go"]
