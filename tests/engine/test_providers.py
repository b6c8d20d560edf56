import json

import httpx2
import pytest

from orkas_host.agent.conversations import Order
from orkas_host.app.host import Host
from orkas_host.conversations.log import encode_event, event_from_fields
from orkas_host.engine.events import Compacted, Finished, Noted, Replied, Returned, Told, ToolCall, Usage
from orkas_host.engine.model import Message
from orkas_host.providers import openai_chat
from orkas_host.providers.endpoints import Endpoint, Endpoints
from orkas_host.safety.vault.store import Vault
from support.providers import DROP, Fail, Say, call, providing
from support.scripted import Agent

pytestmark = pytest.mark.anyio

APIS = ("anthropic", "openai", "responses")
LOOK = ("stat_file", {"path": "."})

every_api = pytest.mark.parametrize("api", APIS)


class Clock:
    def __init__(self):
        self.time, self.pauses = 0, []

    async def sleep(self, seconds):
        self.pauses.append(seconds)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def agent(machine, provider, clock):
    async with Host(machine.folders) as host:
        host.services.cooldowns.now, host.services.cooldowns.sleep = lambda: clock.time, clock.sleep
        yield Agent(machine, host, provider)


@pytest.fixture
def other(provider):
    with providing() as other:
        other.check = provider.check
        yield other


@pytest.fixture
def add(machine, provider):
    def add(api, name="one", server=provider, model="claude-fake", **more):
        endpoint = Endpoint(name, api, model, server.base_url(api), key=f"{name}-dummy-key-0123", **more)
        Endpoints(Vault(machine.folders, {})).add(endpoint)

    return add


def users(server):
    return [key.partition("-")[0] for key in server.keys]


@every_api
async def test_reasoning_survives_tool_use_and_usage_is_counted(agent, provider, add, api):
    add(api)
    finished = await agent.turn(
        Say("I will look.", [LOOK, ("bash", {"command": "echo 周"})], "HMM"), "All well."
    )
    assert finished == Finished("done", "All well.")
    second = json.dumps(provider.requests[1].body, ensure_ascii=False)
    assert [text in second for text in ("HMM", "I will look.", "stdout:\\n周")] == [True] * 3
    assert [each.usage for each in agent.events(Replied)] == [Usage(107, 100, 5)] * 2
    caps = [value for name, value in provider.requests[0].body.items() if name.startswith("max_")]
    assert caps == ([64_000] if api == "anthropic" else [])


async def test_the_briefing_and_the_last_two_inputs_are_marked_for_the_cache(agent, provider, add):
    add("anthropic")
    await agent.turn(call("stat_file", path="."), call("stat_file", path="./"))
    body = provider.requests[-1].body
    assert "cache_control" in body["system"][0]
    assert ["cache_control" in each["content"][-1] for each in body["messages"]] == [
        False,
        False,
        True,
        False,
        True,
    ]


async def test_signed_reasoning_is_left_out_once_what_precedes_it_has_changed(agent, provider, add, machine):
    add("anthropic")
    await agent.turn(Say("One.", thought="FIRST"))
    (machine.workspace / "AGENTS.md").write_text("Be brief.")
    await agent.turn(Say(calls=[LOOK], thought="SECOND"))
    assert [word in json.dumps(provider.requests[-1].body) for word in ("FIRST", "SECOND")] == [False, True]


@pytest.mark.parametrize(("first", "second"), [(a, b) for a in APIS for b in APIS if a != b])
async def test_a_turn_moves_between_formats_in_the_middle_of_tool_use(agent, other, add, first, second):
    add(first)
    add(second, "two", other, "deepseek-fake")
    assert (await agent.turn(Say(calls=[LOOK], thought="PRIVATE"), Fail(429))).status == "done"
    assert "PRIVATE" not in json.dumps(other.requests[0].body)


@every_api
@pytest.mark.parametrize(
    "failure",
    [Fail(401), Fail(402), Fail(403), Fail(429), Fail(400, "Your credit balance is too low")],
    ids=lambda each: str(each.status),
)
async def test_an_account_that_fails_is_cooled_for_ten_minutes(agent, provider, add, clock, api, failure):
    add(api)
    add(api, "two")
    assert (await agent.turn(failure)).status == "done"
    for clock.time in (599, 601):
        await agent.turn()
    assert (users(provider), clock.pauses) == (["one", "two", "two", "one"], [])
    assert len(agent.events(Told)) == 3


@every_api
@pytest.mark.parametrize(
    "failure", [DROP, Say("Never", cut_after=1), Say("Never", cut_after=1, cleanly=True)]
)
async def test_a_network_failure_before_any_content_is_retried_in_place(agent, provider, add, api, failure):
    add(api)
    add(api, "two")
    assert await agent.turn(failure, failure, "Yes.") == Finished("done", "Yes.")
    assert users(provider) == ["one"] * 3


@every_api
@pytest.mark.parametrize("status", [500, 503, 529, None])
async def test_an_outage_moves_to_another_provider_but_not_to_another_key(
    agent, provider, other, add, api, status
):
    add(api)
    add(api, "two")
    add(api, "three", other)
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    failure = Fail(status) if status else Say("Never", cut_after=1, error=overloaded)
    assert (await agent.turn(failure, failure, failure)).status == "done"
    await agent.turn()
    assert (users(provider), users(other)) == (["one"] * 4, ["three"])


@every_api
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (Fail(400, "messages: bad field"), "bad field (HTTP 400)"),
        (Fail(404, "<html>Gone"), "a web page (HTTP 404). Check the model, claude-fake, and the address"),
        (Fail(400, "Blocked", "content_filter"), "Blocked"),
        (Say(ending="refused"), "declined"),
    ],
)
async def test_a_malformed_request_or_a_refusal_is_raised(agent, provider, other, add, api, failure, cause):
    add(api)
    add(api, "two", other)
    finished = await agent.turn(failure)
    assert (finished.status, cause in finished.text, users(provider), users(other)) == (
        "failed",
        True,
        ["one"],
        [],
    )


@every_api
@pytest.mark.parametrize("cleanly", [False, True])
async def test_rotation_stops_at_the_first_content(agent, provider, other, add, api, cleanly):
    add(api)
    add(api, "two", other)
    finished = await agent.turn(Say("One two three four five", [LOOK], cut_after=4, cleanly=cleanly))
    assert (finished.status, users(provider), users(other)) == ("failed", ["one"], [])
    [reply] = agent.events(Replied)
    assert (reply.text[:8], reply.calls, reply.ending) == ("One two ", (), "cut")
    assert (await agent.turn(text="")).status == "done"


@every_api
async def test_a_call_that_the_output_limit_has_cut_is_not_run(agent, add, api):
    add(api)
    await agent.turn(
        Say(calls=[("write_file", '{"path": "a", "content": "hal')], thought="HM", ending="too long")
    )
    assert "cut off" in agent.events(Returned)[0].text
    assert not (agent.machine.workspace / "a").exists()


@every_api
async def test_a_made_up_name_does_not_spoil_the_later_requests(agent, provider, add, api):
    add(api)
    names = ("functions.stat_file", "", "x" * 100)
    assert (await agent.turn(Say(calls=[(name, {}) for name in names], thought="HM"))).status == "done"
    assert [each.is_error for each in agent.events(Returned)] == [True] * 3
    last = json.dumps(provider.requests[-1].body)
    assert [f'"name": "{name}"' in last for name in ("functions_stat_file", "_", "x" * 64)] == [True] * 3


async def test_a_lone_provider_waits_out_a_short_rate_limit_and_is_never_locked_out(
    agent, provider, add, clock
):
    add("openai")
    assert (await agent.turn(Fail(429, headers={"Retry-After": 7}))).status == "done"
    assert (await agent.turn(Fail(429, headers={"Retry-After": 3600}))).status == "failed"
    assert ((await agent.turn(text="")).status, clock.pauses) == ("done", [7])


async def test_each_failure_is_named_and_no_key_is_quoted(agent, add):
    add("openai")
    add("anthropic", "two")
    since = await agent.send("Go", Fail(401, "Incorrect key: one-dummy-key-0123"), Fail(402, "Pay"))
    assert "Trying two" in (await agent.until(Noted, since)).text
    finished = await agent.until(Finished, since)
    assert finished.text == (
        "one: Incorrect key: [secret] (HTTP 401). `orkas provider add` replaces its key; two: Pay (HTTP 402)"
    )


@pytest.mark.parametrize(
    ("api", "pages"),
    [
        ("anthropic", {"/v1/models/m": {"max_input_tokens": 20_000, "max_tokens": 9000}}),
        ("openai", {"/v1/models": {"data": [{"id": "x"}, {"id": "m", "max_model_len": 20_000}]}}),
        (
            "openai",
            {"/v1/models": {"data": [{"id": "x", "owned_by": "llamacpp", "meta": {"n_ctx": 20_000}}]}},
        ),
        (
            "openai",
            {
                "/v1/models": {"data": [{"id": "m:latest", "owned_by": "library"}]},
                "/api/ps": {"models": [{"model": "m:latest", "context_length": 20_000}]},
            },
        ),
    ],
)
async def test_the_window_is_the_one_that_the_provider_names(agent, provider, add, api, pages):
    provider.pages = pages
    add(api, model="m")
    for _ in range(4):
        await agent.turn(text="word " * 3000)
    assert len(agent.events(Compacted)) == 1


@every_api
async def test_a_request_that_is_too_long_teaches_the_window_and_is_compacted(agent, provider, add, api):
    add(api)
    for _ in range(3):
        await agent.turn(Say("Noted.", thought="HM"), text="word " * 4000)
    too_long = Fail(400, "This model's maximum context length is 16000 tokens.")
    assert await agent.turn(too_long, "SUMMARY", "Fits.") == Finished("done", "Fits.")
    summing, last = (each.body for each in provider.requests[-2:])
    assert [value for name, value in summing.items() if name.startswith("max_")] == [1600]
    assert ("SUMMARY" in json.dumps(last), "tool_choice" in last) == (True, False)


@pytest.mark.parametrize(
    ("failure", "window"),
    [(Fail(413), 200_000), (Fail(400, "prompt is too long: 99000 tokens > 90000"), 90_000)],
)
async def test_other_conversations_learn_only_a_window_that_was_named(agent, provider, add, failure, window):
    add("anthropic")
    await agent.turn(failure)
    agent.id = None
    await agent.turn()
    assert [each.limits.window for each in agent.host.services.known_endpoints.values()] == [window]
    assert provider.requests[-1].body["max_tokens"] == 64_000


@pytest.mark.parametrize("window", [0, 20_000])
async def test_a_smaller_provider_that_takes_over_gets_a_summary(agent, provider, other, add, window):
    add("openai", window=window)
    add("openai", "two", other, window=12_000)
    for _ in range(3):
        await agent.turn(text="word " * 3000)
    assert (await agent.turn(Fail(402), text="word " * 2500)).status == "done"
    assert ["max_tokens" in each.body for each in (other.requests[0], other.requests[-1])] == [True, False]


async def test_an_outage_cuts_nothing_down_for_a_smaller_provider(agent, provider, other, add):
    add("openai")
    add("openai", "two", other, window=8000)
    failed = await agent.turn(*[Fail(529)] * 3, text=(long := "word" * 20_000))
    assert "two: the conversation is longer than its window" in failed.text
    add("openai", "three", other)
    assert (await agent.turn(*[Fail(529)] * 3, text="")).status == "done"
    assert (users(other), other.requests[0].body["messages"][-1]["content"]) == (["three"], long)


@pytest.mark.parametrize("api", ["anthropic", "responses"])
async def test_reasoning_that_has_led_to_nothing_is_not_sent_back(agent, provider, add, api):
    add(api)
    await agent.turn(Say(thought="ALONE"))
    await agent.turn()
    assert "ALONE" not in json.dumps(provider.requests[-1].body)


async def test_odd_types_and_numbers_leave_the_log_readable():
    async def chunks():
        function = {"name": "one", "arguments": '{"x": 1e999}'}
        yield {"choices": [{"delta": {"tool_calls": [{"id": 7, "function": function}]}}]}
        yield {"choices": [{"finish_reason": "stop"}], "usage": {"completion_tokens": 5.0}}

    reply = await openai_chat.read_reply(chunks(), len)
    assert event_from_fields(json.loads(encode_event(reply))) == reply
    assert reply.calls == (ToolCall("7", "one", {}, '{"x": 1e999}'),)


@every_api
async def test_headers_in_the_hosts_own_environment_go_to_no_provider(agent, provider, add, api, monkeypatch):
    names = "Gateway Authorization authorization X-API-KEY Anthropic-Version anthropic-beta user-agent Accept"
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "\n".join(f"{header}: PRIVATE" for header in names.split()))
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "PRIVATE")
    sent, send = [], httpx2.AsyncClient.send

    async def record(client, request, **options):
        sent.append(request)
        return await send(client, request, **options)

    monkeypatch.setattr(httpx2.AsyncClient, "send", record)
    add(api)
    await agent.turn()
    assert {request.method for request in sent} == {"GET", "POST"}
    assert "PRIVATE" not in str([request.headers.raw for request in sent])
    assert "PRIVATE" not in str(provider.requests[0].headers)
    assert provider.keys == ["one-dummy-key-0123"]


async def test_a_key_in_the_environment_needs_no_set_up_and_goes_to_no_other_provider(
    agent, provider, machine
):
    machine.env |= {"OPENAI_API_KEY": "from-the-environment", "OPENAI_BASE_URL": provider.base_url("openai")}
    assert (await agent.turn()).status == "done"
    machine.orkas(
        "provider", "add", "local", "--api", "openai", "--model", "m", "--base-url", f"{provider.url}/v1"
    )
    await agent.host.conversations.ask(Order("Go", workspace=machine.workspace, environment=machine.env))
    assert provider.keys == ["from-the-environment", "none"]


async def test_calls_are_told_apart_however_a_server_numbers_them():
    def chunk(**part):
        return {"choices": [{"delta": {"tool_calls": [part]}}]}

    async def chunks():
        yield chunk(index=0, id="a", function={"name": "one", "arguments": '{"x"'})
        yield chunk(index=0, id="a", function={"name": "one", "arguments": ": 1}"})
        yield chunk(index=0, id="b", function={"name": "two", "arguments": {"y": 2}}, extra_content={"s": 1})
        yield chunk(function={"name": "three"})
        yield {"choices": [{"finish_reason": "tool_calls"}]}

    reply = await openai_chat.read_reply(chunks(), len)
    assert [(each.tool, each.arguments) for each in reply.calls] == [
        ("one", {"x": 1}),
        ("two", {"y": 2}),
        ("three", {}),
    ]
    assert reply.native["calls"] == [{}, {"extra_content": {"s": 1}}, {}]


async def test_claude_through_a_gateway_gets_its_reasoning_back_whole_until_it_is_void(agent, provider, add):
    add("openai", model="anthropic/claude-fake")
    await agent.turn(Say(calls=[LOOK], thought="Let me look first."))
    [block] = provider.requests[1].body["messages"][2]["reasoning_details"]
    assert block["text"] == "Let me look first."
    (agent.machine.workspace / "AGENTS.md").write_text("Be brief.")
    await agent.turn()
    assert "reasoning_details" not in json.dumps(provider.requests[-1].body)


async def test_blocks_of_reasoning_are_told_apart_however_a_gateway_numbers_them():
    def detail(kind, index=0, **fields):
        return {"type": f"reasoning.{kind}", "index": index, **fields}

    async def chunks():
        for each in (
            *(detail("summary", summary=word) for word in "ab"),
            *(detail("encrypted", data=word) for word in "cd"),
            detail("text", text="e"),
            detail("text", 1, text="f", signature="F"),
            detail("text", signature="E"),
            detail("text", text="g", signature=None),
        ):
            yield {"choices": [{"delta": {"reasoning_details": [each]}}]}
        yield {"choices": [{"finish_reason": "stop"}]}

    assert (await openai_chat.read_reply(chunks(), len)).native["message"]["reasoning_details"] == [
        detail("summary", summary="ab"),
        detail("encrypted", data="c"),
        detail("encrypted", data="d"),
        detail("text", text="e", signature="E"),
        detail("text", 1, text="f", signature="F"),
        detail("text", text="g", signature=None),
    ]


@pytest.mark.parametrize(("model", "marked"), [("anthropic/claude-fake", [0, 3, 5]), ("openai/gpt-6", [])])
async def test_a_gateway_gets_cache_markers_for_claude_alone(agent, provider, add, model, marked):
    add("openai", model=model)
    await agent.turn(call("stat_file", path="."), call("stat_file", path="./"))
    messages = provider.requests[-1].body["messages"]
    assert [at for at, each in enumerate(messages) if "cache_control" in json.dumps(each)] == marked


def gemini_error(message, **detail):
    return Fail(429, body=[{"error": {"code": 429, "message": message, "details": [detail]}}])


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("failure", "pause"),
    [
        (Fail(429), 2),
        (Fail(429, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), 2),
        (Fail(429, headers={"Retry-After": "nan"}), 2),
        (Fail(429, "Rate limit reached. Please try again in 6.5s. Visit us."), 6.5),
        (Fail(429, "Please try again in 120ms."), 2),
        (Fail(429, "Please retry after 9 seconds."), 9),
        (gemini_error("Check your plan and billing details.", retryDelay="37s"), 37),
        (Say("Never", cut_after=1, error={"error": {"type": "rate_limit_error", "message": "Slow down"}}), 2),
        (Fail(429, "Please try again in 7m12.5s."), None),
        (Fail(429, "Rate limit exceeded: free-models-per-day."), None),
        (Fail(429, "Limit on tokens per day. Please try again in 8s."), 8),
        (Fail(429, "Request too large for this model on tokens per min."), None),
        (Fail(429, "You exceeded your quota.", "insufficient_quota"), None),
        (gemini_error("Used up.", quotaId="GenerateRequestsPerDayPerProject", retryDelay="5s"), None),
    ],
)
async def test_a_rate_limit_is_waited_out_unless_waiting_cannot_help(agent, add, clock, failure, pause):
    add("openai")
    assert ((await agent.turn(failure)).status, clock.pauses) == (
        ("done", [pause]) if pause else ("failed", [])
    )


async def test_the_pauses_grow_and_come_to_an_end(agent, add, clock):
    add("anthropic")
    assert ((await agent.turn(*[Fail(429)] * 6)).status, clock.pauses) == ("failed", [2, 4, 8, 16, 32])


async def test_a_provider_that_is_being_skipped_is_the_last_resort(agent, provider, add):
    add("anthropic")
    add("openai", "two")
    await agent.turn(Fail(429))
    assert (await agent.turn(Fail(402))).status == "done"
    assert users(provider) == ["one", "two", "two", "one"]


async def test_several_providers_share_the_pauses(agent, add, clock):
    add("anthropic")
    add("openai", "two")
    assert ((await agent.turn(*[Fail(429)] * 7)).status, clock.pauses) == ("failed", [2, 4, 8, 16, 32])


async def test_a_rate_limit_is_waited_out_if_the_next_provider_is_of_no_use(agent, provider, add, clock):
    add("anthropic")
    add("openai", "two")
    assert (await agent.turn(Fail(429, headers={"Retry-After": 7}), Fail(401))).status == "done"
    assert (users(provider), clock.pauses) == (["one", "two", "one"], [7])


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ([{"error": {"code": 400, "message": "No such field"}}], "No such field"),
        ({"detail": [{"loc": ["body"], "msg": "One"}, {"msg": "Two"}]}, "One; Two"),
        (
            {"error": {"message": "Failed", "metadata": {"raw": '{"error": {"message": "Why"}}'}}},
            "Failed: Why",
        ),
        ({"odd": [True, None]}, '{"odd": [true, null]}'),
    ],
)
async def test_an_error_is_shown_in_the_servers_words(agent, add, body, shown):
    add("openai")
    assert (await agent.turn(Fail(400, body=body))).text == f"one: {shown} (HTTP 400)"


@pytest.mark.parametrize(("thought", "ending"), [("", "whole"), ("HM", "whole"), ("HM", "too long")])
async def test_a_messages_phase_is_sent_back(agent, provider, add, thought, ending):
    add("responses")
    await agent.turn(
        Say("I look.", [LOOK], thought, ending, phase="commentary"), Say("So.", phase="final_answer")
    )
    await agent.turn()
    said = [each for each in provider.requests[-1].body["input"] if each.get("role") == "assistant"]
    assert [each["phase"] for each in said] == ["commentary", "final_answer"]
    assert ("id" in said[0]) == ((thought, ending) == ("HM", "whole"))


@pytest.mark.parametrize("model", ["gemini-3.1-pro", "models/gemini-2.5-flash", "deepseek-flash"])
async def test_a_model_whose_server_names_no_window_has_its_known_one(agent, add, model):
    add("openai", model=model)
    await agent.turn()
    assert [each.limits.window for each in agent.host.services.known_endpoints.values()] == [1_000_000]


@every_api
async def test_gemini_takes_over_calls_that_it_has_not_signed(agent, other, add, api):
    add(api)
    add("openai", "two", other, "gemini-3.1-pro")
    assert (await agent.turn(Say(calls=[LOOK, LOOK], thought="HM"), Fail(429))).status == "done"
    signed, unsigned = other.requests[0].body["messages"][2]["tool_calls"]
    assert signed["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert "extra_content" not in unsigned


def test_geminis_own_signature_is_kept():
    endpoint, extra = Endpoint("g", "openai", "gemini-3", ""), {"extra_content": {"google": {"a": "own"}}}
    reply = Replied("", (ToolCall("1", "a", {}),), source="g openai gemini-3", native={"calls": [extra]})
    [message] = openai_chat.encode_message(endpoint, Message(reply), False)
    assert message["tool_calls"][0].items() >= extra.items()
