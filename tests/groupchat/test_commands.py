"""The installed commands, with the service and a provider on loopback."""

import json
import threading
from subprocess import DEVNULL

import psutil
import pytest

from orkas_host.client import requests
from orkas_host.conversations.store import ConversationStore
from orkas_host.operations.conversations import ConversationClient
from support.calls import KIT, pending
from support.group import by_role, make
from support.machine import call as call_over_bridge
from support.machine import wait_until
from support.providers import Fail, Say, call
from support.window import chatting


@pytest.fixture
def model(machine, provider):
    provider.add_to(machine, "openai")
    make(machine, "coder", "tutor")
    return provider


def kill_service(machine):
    (service := psutil.Process(requests.status(machine.folders)["pid"])).kill()
    wait_until(lambda: not requests.status(machine.folders) or not service.is_running())


def shown(machine, *options):
    return machine.json("conversation", "show", ConversationStore(machine.folders).ids()[0], *options)


def test_a_member_is_made_shown_changed_and_removed_with_its_rights(machine):
    machine.install("kit", KIT)
    options = ("--instructions", "-", "--tool", "read_file,bsah", "--no-connectors", "--model", "small")
    made = machine.orkas("agent", "new", "Coder", *options, stdin="\ufeffWrite code.\r\nTest it.\r\n").stdout
    assert "bsah matches nothing" in made
    machine.orkas("agent", "edit", "coder", "--model", "", "--description", "Codes")
    machine.orkas("grants", "add", "--agent", "coder", "--network", "kit")
    member = machine.json("agent", "show", "CODER")
    assert [
        member[name] for name in ("name", "instructions", "model", "description", "tools", "connectors")
    ] == [*("Coder", "Write code.\nTest it.", "", "Codes", ["read_file", "bsah"], [])]
    assert [(each["name"], each["member"]) for each in machine.json("agent", "list")["agents"]] == [
        ("Coder", "engine")
    ]
    machine.orkas("agent", "remove", "coder")
    assert (machine.json("agent", "list")["agents"], machine.json("grants", "list")["grants"]) == ([], [])
    assert machine.error("agent", "show", "coder")["code"] == "unknown_agent"


def test_removing_a_member_does_not_lift_the_lists_of_the_agent_that_has_its_name(machine):
    machine.orkas("agent", "new", "codex", "--cli", "Codex", "--no-skills", "--", "--sandbox", "read-only")
    assert machine.json("agent", "show", "codex")["options"] == ["--sandbox", "read-only"]
    assert "runs as codex, which is not on the PATH" in machine.orkas("doctor", status=1).stdout
    machine.orkas("agent", "remove", "codex")
    assert machine.json("agent", "list")["agents"][0]["skills"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("commander", "--instructions", "x"), "cannot name"),
        (("Host", "--instructions", "x"), "another name"),
        (("a#1", "--instructions", "x"), "cannot name"),
        (("CODER", "--instructions", "x"), "agent edit"),
        (("new",), "--instructions"),
        (("new", "--instructions", "x" * 100_001), "up to 100,000"),
        (("new", "--instructions", "Use dummy-key-0123456789"), "secrets"),
        (("new", "--instructions", "x", "--provider", "fkae"), "fake"),
        (("new", "--cli", "cursor"), "claude, codex"),
        (("new", "--instructions", "x", "--", "--yolo"), "--cli"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_member_is_refused(machine, model, arguments, cause):
    assert cause in machine.orkas("agent", "new", *arguments, status=1).stderr
    assert len(machine.json("agent", "list")["agents"]) == 2


@pytest.mark.slow
def test_only_the_user_makes_or_changes_members(machine, model):
    for command in ("new other --cli claude", "edit coder --cli claude", "remove coder", "show coder"):
        assert (
            "Only the user"
            in machine.orkas("exec", "--", "orkas", "agent", *command.split(), status=1).stderr
        )


@pytest.mark.anyio
async def test_a_list_of_tools_holds_over_the_bridge_too(machine):
    machine.install("kit", KIT)
    machine.orkas("agent", "limit", "tester", "--tool", "search_*")
    async with machine.bridge() as agent:
        assert [each.name for each in (await agent.list_tools()).tools] == [
            "search_skills",
            "search_connector_tools",
            "search_knowledge",
        ]
        assert "allow-list" in await call_over_bridge(agent, "read_skill", skill="fetch", fails=True)
        assert "no tool" in await call_over_bridge(agent, "hand_back", summary="x", fails=True)


@pytest.mark.slow
def test_a_member_has_its_own_provider_and_model(machine, model):
    model.add_to(machine, "openai", name="other", key="other-key-0123456789", model="usual")
    machine.orkas("agent", "edit", "coder", "--provider", "other")
    machine.orkas("agent", "edit", "tutor", "--model", "small")
    model.check = lambda *_: None
    calls = [call("dispatch_to", agent=name, task="Go") for name in ("coder", "tutor")]
    by_role(model, commander=calls)
    machine.orkas("run", "Go", "--model", "big")
    used = [(each.key[:5], each.body["model"]) for each in model.requests]
    assert used == [
        ("dummy", "big"),
        ("other", "usual"),
        ("dummy", "big"),
        ("dummy", "small"),
        ("dummy", "big"),
    ]
    machine.orkas("run", "--agent", "coder", "--model", "big", "Go")
    assert (model.requests[-1].key[:5], model.requests[-1].body["model"]) == ("other", "big")
    assert "its own provider" in machine.orkas("run", "-c", "--provider", "fake", "Go", status=2).stderr


@pytest.mark.slow
def test_run_shows_the_members_hides_an_anonymous_worker_and_a_replay_has_the_same_order(machine, model):
    by_role(
        model,
        commander=[
            Say("Looking.", [("run_worker", {"task": "Scout"})]),
            Say("Building.", [("dispatch_to", {"agent": "coder", "task": "Build it"})]),
            "All done.",
        ],
        worker=[Say("HIDDEN", [("bash", {"command": "echo HIDDEN"})]), "HIDDEN"],
        coder=[call("bash", command="echo made"), "Built.\n[commander] Not I."],
    )
    result = machine.orkas("run", "Go")
    lines = [
        *("Looking.", "* run_worker Scout", "Building.", "-> commander asks coder: Build it"),
        *(
            "[coder] * bash echo made",
            "    made",
            "[coder] Built.",
            "  [commander] Not I.",
        ),
    ]
    assert (result.stdout, result.stderr.splitlines()) == ("All done.\n", lines)
    replay = machine.orkas(
        "conversation", "show", id := ConversationStore(machine.folders).ids()[0]
    ).stdout.splitlines()
    assert [each for each in replay if "(From" not in each][4:] == [*lines, "All done."]
    assert ["HIDDEN" in json.dumps(shown(machine, *options)["messages"]) for options in ([], ["--all"])] == [
        False,
        True,
    ]
    assert {each["actor"] for each in shown(machine)["events"]} == {"", "coder"}
    assert "[worker#1] HIDDEN" in machine.orkas("conversation", "show", id, "--all").stdout


def test_what_is_piped_in_mentions_nobody(machine, model):
    by_role(model, commander=["Mine."], coder=["Coder's."])
    assert machine.orkas("run", "Review", stdin="+ Ask @coder").stdout == "Mine.\n"
    assert machine.orkas("run", "@coder Review", stdin="@commander").stdout == "Coder's.\n"


@pytest.mark.slow
def test_the_floor_outlasts_the_service_and_is_shown(machine, model):
    by_role(
        model,
        commander=[call("hand_off_to", agent="tutor"), "Back."],
        tutor=["Hello.", "More.", "Bye. <handback />"],
    )
    first = machine.orkas("run", "Teach me")
    assert (first.stdout, "tutor has the floor" in first.stderr) == ("Hello.\n", True)
    kill_service(machine)
    assert (shown(machine)["floor"], shown(machine)["ledger"][0]["status"]) == ("tutor", "has the floor")
    assert [machine.json("run", "--continue", *text)["text"] for text in ([], ["Go on"])] == [
        "Hello.",
        "More.",
    ]
    last = machine.orkas("run", "--continue", "Thanks")
    assert (last.stdout, "[tutor] Bye.\n" in last.stderr, shown(machine)["floor"]) == (
        "Back.\n",
        True,
        "commander",
    )


@pytest.mark.slow
@pytest.mark.parametrize("restart", [kill_service, lambda machine: machine.orkas("service", "stop")])
@pytest.mark.parametrize("background", [False, True])
def test_a_restart_while_a_worker_waits_for_approval_resumes_it_and_the_commander(
    machine, model, restart, background
):
    (machine.workspace / "old").touch()
    order = call("run_worker", task="Tidy", background=background)
    steps = Say(calls=[("bash", {"command": each}) for each in ("echo 1 >>ran", "rm old", "echo 2 >>ran")])
    by_role(model, commander=[order, *["Under way."] * background, "All tidy."], worker=[steps, "TIDIED"])
    [request] = machine.json("run", "Tidy up", status=3)["pending"]
    assert (request["agent"], request["actor"]) == ("commander", "worker#1")
    wait_until(lambda: not requests.status(machine.folders)["conversations"])
    restart(machine)

    assert machine.json("conversation", "list")["conversations"][0]["status"] == "waiting"
    assert "commander (as worker#1) calls bash" in machine.orkas("approvals", "list").stdout
    machine.orkas("approvals", "allow", request["id"])

    assert machine.json("run", "--continue")["text"] == "All tidy."
    assert ((machine.workspace / "ran").read_text(), (machine.workspace / "old").exists()) == (
        "1\n2\n",
        False,
    )
    assert "TIDIED" in model.requests[-1].body["messages"][-1]["content"]
    assert [each["actor"] for each in shown(machine, "--all")["members"]] == ["worker#1"]


@pytest.mark.slow
@pytest.mark.parametrize("after_a_kill", [False, True])
def test_one_stop_ends_every_actor_and_withdraws_their_requests(machine, model, after_a_kill):
    machine.orkas("config", "group.parallel", "2")
    orders = [
        ("run_worker", {"task": "Wait"}),
        *(("dispatch_to", {"agent": name, "task": "Go"}) for name in ("coder", "tutor")),
    ]
    scripts = by_role(
        model,
        commander=[Say(calls=orders), "I see."],
        worker=[
            call("bash", command="sleep 300", background=True),
            call("bash", command="touch started; sleep 300"),
        ],
        coder=[call("bash", command="rm old")],
        tutor=["Too late."],
    )
    id = machine.json("run", "Go", status=3)["conversation"]
    wait_until(machine.family)
    if after_a_kill:
        kill_service(machine)
        wait_until(lambda: not machine.family())

    assert machine.json("conversation", "stop", id)["stopped"]

    state = shown(machine, "--all")
    assert (machine.family(), pending(machine), scripts["tutor"]) == ([], [], ["Too late."])
    assert (state["status"], [each["busy"] for each in state["members"]]) == ("aborted", [False] * 3)
    assert not machine.json("conversation", "stop", id)["stopped"]
    assert machine.json("run", "--continue", "What happened?")["text"] == "I see."
    results = [each["content"] for each in model.requests[-1].body["messages"] if each["role"] == "tool"]
    assert ["the user stopped it" in each for each in results] == [True] * 3


def test_ctrl_c_in_run_stops_a_background_worker_and_the_commander_is_told_later(machine, model):
    by_role(
        model,
        commander=[call("run_worker", task="Wait", background=True), "Under way."],
        worker=[call("bash", command="touch started; sleep 300")],
    )
    with machine.start("orkas", "run", "Go", stdin=DEVNULL) as run:
        wait_until(machine.family)
        wait_until(lambda: len(model.requests) == 3)
        run.send_signal(2)
        assert (run.wait(), machine.family(), len(model.requests)) == (130, [], 3)
    machine.orkas("run", "--continue", "And?")
    assert "the user stopped it" in json.dumps(model.requests[-1].body)


@pytest.mark.slow
def test_the_chat_shows_who_speaks_and_who_has_the_floor_and_reloads_alike(machine, model):
    orders = [("dispatch_to", {"agent": name, "task": f"Task of {name}"}) for name in ("coder", "tutor")]
    by_role(
        model,
        commander=[
            Say("First segment.", orders),
            Say("Second segment.", [("hand_off_to", {"agent": "tutor"})]),
            "Back.",
        ],
        coder=[Say("One\n\nand two", gate=(gate := threading.Event()))],
        tutor=[Fail(400, "Broken"), call("bash", command="rm x"), "Hello **there**.", "Bye. <handback />"],
    )
    order = [
        "First segment.",
        "→ commander asks coder",
        "coder\nOne\n\nand two",
        "commander\nSecond segment.",
        "→ commander gives the floor to tutor",
        "✗ [tutor] bash rm x",
        "tutor\nBye.\n",
        "tutor hands back",
    ]
    with chatting(machine) as window:
        window.says("Go")
        window.shows("○ coder is at work", "[tutor] The turn has failed")
        gate.set()
        window.shows("tutor calls bash", then="[d]eny?")
        window.type("d\r")
        window.shows(then="tutor\nHello there.\n\ntutor>")
        window.type("@co")
        window.shows("@coder", "@commander")
        window.type("\x15Thanks\r")
        live = window.shows(*order, "commander\nBack.", then="\n>")
    with chatting(machine, "--continue") as window:
        reloaded = window.shows(*order, "Back.", then="\n>")
    for text in (live, reloaded):
        assert sorted(order, key=text.index) == order


def test_run_prints_a_reply_that_a_later_one_has_followed(machine, model):
    by_role(model, commander=[Say("THE MAIN ANSWER", gate=(gate := threading.Event())), "And so."])
    with machine.start("orkas", "run", "Go", stdin=DEVNULL) as run:
        wait_until(lambda: model.requests)
        ConversationClient(machine.folders, ConversationStore(machine.folders).ids()[0]).send(
            "One more thing"
        )
        gate.set()
        assert run.communicate() == ("And so.\n", "THE MAIN ANSWER\n")


def test_run_gives_each_addressees_reply_and_says_where_a_message_has_gone(machine, model):
    by_role(model, coder=["One."], tutor=["Two."])
    both = machine.orkas("run", "@coder @tutor Hello")
    assert (sorted(both.stdout.strip().split("\n\n")), both.stderr) == (["[coder] One.", "[tutor] Two."], "")
    assert machine.orkas("run", "Have @tutor check it").stderr == "(That goes to tutor, whom it mentions.)\n"
    assert "No member is called nobody" in machine.orkas("run", "@nobody Hello").stderr


def test_a_member_answers_while_another_waits_for_approval(machine, model):
    by_role(model, coder=[call("bash", command="rm x")], tutor=["I am free."])
    machine.orkas("run", "@coder Tidy up", status=3)
    assert machine.orkas("run", "--continue", "@tutor Hello", status=3).stderr.startswith(
        "[tutor] I am free."
    )


def test_run_shows_one_addressees_reply_while_another_waits(machine, model):
    by_role(model, coder=[call("bash", command="rm x")], tutor=["I am free."])
    assert "[tutor] I am free." in machine.orkas("run", "@coder @tutor Tidy up", status=3).stderr


@pytest.mark.slow
def test_a_member_that_waits_is_removed_only_once_it_is_stopped(machine, model):
    model.otherwise = lambda _body: call("bash", command="rm x")
    id = machine.json("run", "--agent", "coder", "Tidy up", status=3)["conversation"]
    machine.orkas("service", "stop")
    assert f"orkas conversation stop {id}" in machine.error("agent", "remove", "coder")["message"]
    machine.orkas("agent", "remove", "tutor")
    machine.orkas("conversation", "stop", id)
    machine.orkas("agent", "remove", "coder")
    assert (pending(machine), machine.error("run", "--resume", id, "More")["code"]) == ([], "unknown_agent")


@pytest.mark.anyio
async def test_an_agent_that_has_made_a_call_can_be_limited_though_its_name_is_near_a_members(machine):
    make(machine, "testers")
    assert "Did you mean" in machine.error("agent", "limit", "tester", "--no-skills")["message"]
    async with machine.bridge() as agent:
        await call_over_bridge(agent, "search_skills", query="any")
    assert machine.json("agent", "limit", "tester", "--no-skills")["skills"] == []


@pytest.mark.slow
def test_a_slip_in_a_command_changes_no_member(machine, model):
    machine.orkas("agent", "new", "outsider", "--cli", "codex", "--", "--sandbox", "read-only")
    assert (
        "in quotes"
        in machine.orkas("agent", "edit", "outsider", "--instructions", "be", "terse", status=2).stderr
    )
    assert "Did you mean coder?" in machine.error("agent", "limit", "codre", "--no-tools")["message"]
    assert machine.json("agent", "show", "outsider")["options"] == ["--sandbox", "read-only"]
    assert machine.json("agent", "edit", "outsider", "--cli", "Codex")["options"] == [
        "--sandbox",
        "read-only",
    ]
    for nothing in ([], [""]):
        machine.orkas("agent", "edit", "outsider", "--", "--search")
        machine.orkas("agent", "edit", "outsider", "--", *nothing)
        assert machine.json("agent", "show", "outsider")["options"] == []
