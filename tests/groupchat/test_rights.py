import anyio
import pytest

from orkas_host.engine.events import Returned
from orkas_host.operations import member_changes
from orkas_host.safety.permissions.allow_lists import AllowLists
from orkas_host.safety.permissions.grants import FOLDER, Grant, Grants
from support.calls import KIT, OFFLINE, ONLINE, runs, write_rules
from support.connectors import CALL, add
from support.connectors import use as of_connector
from support.group import dispatch, make, work
from support.machine import wait_until
from support.repos import skill, write_files
from support.scripted import bash, use

pytestmark = pytest.mark.anyio


async def results(agent, order, *calls, answers=()):
    """Of the calls of whoever gets `order`."""
    number = 1 + sum("#" in id for id in agent.room.actors) if agent.id else 1
    name = order.arguments.get("agent", "worker")
    agent.scripts(name if order.tool == "dispatch_to" else f"{name}#{number}", *calls)
    await agent.turn(order, answers=answers)
    found = {event.id: event for event in agent.events(Returned)}
    return [found[call.id] for call in calls]


async def works(agent, order, *calls, answers=()):
    return [not each.is_error for each in await results(agent, order, *calls, answers=answers)]


async def test_a_member_has_only_the_tools_skills_and_connectors_on_its_lists(agent, machine):
    machine.install("kit", KIT)
    add(machine, grant=False)
    write_files(machine.home / ".claude/skills", {"mine/SKILL.md": skill("mine")})
    make(machine, "coder", lists={"tools": ("*_skill", CALL), "skills": ("fetch", "mine"), "connectors": ()})
    refused = [
        bash("true"),
        use("read_skill", skill="deploy"),
        use("read_skill", skill="mine"),
        use(CALL, **of_connector("echo")),
    ]
    assert (
        await works(agent, dispatch("coder"), use("run_skill", **OFFLINE), *refused) == [True] + [False] * 4
    )
    offered = {each.name for each in agent.model.briefing_of("coder").tools}
    assert offered == {"read_skill", "run_skill", "save_skill", CALL, "hand_back"}


@pytest.mark.parametrize("change", ["limit", "remove"])
async def test_a_change_of_its_lists_or_its_removal_holds_from_a_members_next_call(agent, machine, change):
    make(machine, "coder", lists={"skills": ()})

    def change_then_call(_request, _hear):
        if change == "limit":
            AllowLists(machine.folders).change("coder", tools=("read_file",))
        else:
            member_changes.remove(machine.folders, "coder")
        return bash("touch ran")

    agent.scripts("coder", change_then_call)
    await agent.turn(dispatch("coder"))
    assert (agent.events(Returned)[0].is_error, runs(machine), [*machine.workspace.iterdir()]) == (
        True,
        [],
        [],
    )


async def test_approvals_name_the_member_and_a_grant_is_its_alone(agent, machine):
    machine.install("kit", KIT)
    make(machine, "coder", "tester")
    online = [use("run_skill", **ONLINE) for _ in range(4)]
    assert await works(agent, dispatch("coder"), *online[:2], answers=["always"]) == [True, True]
    assert [(each.agent, each.actor, each.conversation) for each in agent.asked] == [
        ("coder", "coder", agent.id)
    ]
    assert await works(agent, dispatch("tester"), online[2], answers=["deny"]) == [False]
    assert "denied" in await agent.fails(online[3], "deny")
    assert [each["agent"] for each in machine.json("audit", "--tool", "run_skill")["entries"]] == [
        *("coder", "coder", "tester", "commander")
    ]


async def test_a_grant_for_this_run_does_not_pass_from_the_commander_to_a_member(agent, machine):
    make(machine, "coder")
    agent.scripts("coder", bash("sudo true"))
    await agent.turn(bash("sudo true"), dispatch("coder"), answers=["run", "deny"])
    assert [each.agent for each in agent.asked] == ["commander", "coder"]


async def test_a_worker_has_nothing_that_its_parents_lists_leave_out(agent, machine):
    machine.install("kit", KIT)
    add(machine, grant=False)
    make(machine, "coder", lists={"skills": ("deploy",)})
    AllowLists(machine.folders).change(
        "commander", skills=("fetch",), connectors=(), tools=("run_worker", "dispatch_to", "read_skill", CALL)
    )

    def calls():
        return [use("read_skill", skill="fetch"), use("read_skill", skill="deploy"), bash("true")]

    assert await works(agent, work(), *calls()) == [True, False, False]
    assert await works(agent, work(agent="coder"), *calls(), use(CALL, **of_connector("echo"))) == [False] * 4
    assert await works(agent, dispatch("coder"), *calls()) == [False, True, True]


@pytest.mark.parametrize("denied", ["commander", "coder"])
async def test_a_rule_on_either_holds_a_named_worker(agent, machine, denied):
    make(machine, "coder")
    write_rules(machine, f'[[rules]]\naction = "deny"\nagent = "{denied}"\ntool = "bash"')
    assert await works(agent, work(agent="coder"), bash("true"), use("stat_file", path=".")) == [False, True]


@pytest.mark.parametrize("granted", ["commander", "coder"])
async def test_a_named_worker_needs_the_grants_of_both(agent, machine, granted):
    machine.install("kit", KIT)
    make(machine, "coder")
    machine.orkas("grants", "add", "--agent", granted, "--network", "kit")
    online = [use("run_skill", **ONLINE) for _ in range(2)]
    assert await works(agent, work(agent="coder"), *online, answers=["always"]) == [True, True]
    assert (agent.asked[0].agents, agent.asked[0].actor) == (("coder", "commander"), "coder#1")
    assert {each.agent for each in Grants(machine.folders).all()} == {"coder", "commander"}


async def test_a_named_worker_has_a_folder_only_as_far_as_both_have(agent, machine):
    make(machine, "coder")
    top = write_files(machine.root / "data", {"outer": "1", "inner/file": "2"})
    Grants(machine.folders).add(Grant(FOLDER, str(top), "coder", writable=True))
    Grants(machine.folders).add(Grant(FOLDER, str(top / "inner"), "commander"))

    def calls():
        reads = [use("read_file", path=f"{top}/{name}") for name in ("inner/file", "outer")]
        return [*reads, bash(f"touch {top}/inner/new")]

    assert await works(agent, work(agent="coder"), *calls()) == [True, False, False]
    assert await works(agent, dispatch("coder"), *calls()) == [True, True, True]


async def test_a_rule_can_keep_the_commander_from_a_member_however_it_is_named(agent, machine):
    make(machine, "coder")
    await agent.does(work(agent="coder"))
    write_rules(machine, '[[rules]]\naction = "deny"\narguments = { agent = "coder" }')
    for call in (
        dispatch("@CODER"),
        work(worker="coder#1"),
        dispatch("coder#1"),
        use("hand_off_to", agent="coder"),
    ):
        assert "rule 1 denies" in await agent.fails(call)


async def test_one_members_saved_results_and_temp_files_are_not_anothers(agent, machine):
    make(machine, "coder", "tester")
    [long] = await results(agent, dispatch("coder"), bash("echo x >$TMPDIR/note; seq 20000; echo $TMPDIR"))
    saved = long.text.partition("saved in ")[2].split(" ...]")[0]
    temp = long.text.partition("\n20000\n")[2].split("\n")[0]
    leads = (await agent.does(bash("seq 20000"))).partition("saved in ")[2].split(" ...]")[0]
    paths = (saved, f"{temp}/note", leads)
    assert (
        await works(agent, dispatch("tester"), *(use("read_file", path=each) for each in paths))
        == [False] * 3
    )
    assert await works(agent, dispatch("coder"), *(use("read_file", path=each) for each in paths)) == [
        True,
        True,
        False,
    ]
    await agent.does(use("read_file", path=saved))


async def test_a_running_job_plants_no_config_for_an_external_agent(agent, machine):
    make(machine, "outsider", cli="gemini")

    async def once_tried(_request, _hear):
        await anyio.to_thread.run_sync(wait_until, (machine.workspace / "tried").exists)
        return dispatch("outsider")

    await agent.turn(bash("touch .mcp.json tried; sleep 300", background=True), once_tried, answers=["once"])
    assert [each.name for each in machine.workspace.iterdir()] == ["tried"]
