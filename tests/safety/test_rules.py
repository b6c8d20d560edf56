import pytest
from mcp import MCPError

from orkas_host.base.errors import OrkasError
from orkas_host.safety.permissions.rules import read_rules
from orkas_host.tools.signatures import BRIDGE_SIGNATURES
from support.calls import KIT, OFFLINE, ONLINE, REACH, asks, runs, waiting, write_rules
from support.machine import call
from support.repos import skill

pytestmark = pytest.mark.anyio

DEPLOY = {"skill": "deploy", "script": "scripts/go.sh"}


@pytest.fixture
async def agent(machine):
    machine.install("kit", KIT)
    async with machine.embedded() as agent:
        yield agent


def rule(action, *lines):
    return "\n".join(["[[rules]]", f'action = "{action}"', *lines, ""])


@pytest.mark.parametrize("order", [1, -1])
async def test_deny_beats_always_ask_which_beats_a_grant(machine, agent, order):
    machine.orkas("grants", "add", "--agent", "tester", "--network", "kit")
    rules = [rule("allow"), rule("ask", 'tool = "run_skill"'), rule("deny", 'arguments.skill = "deploy"')]
    write_rules(machine, "".join(rules[::order]))

    refusal = await call(agent, "run_skill", **DEPLOY, fails=True)
    assert f"rule {2 + order} denies" in refusal
    assert str(machine.folders.settings) in refusal
    async with waiting(machine, agent, ONLINE) as waits:
        assert machine.error("approvals", "allow", waits.id, "--always")["code"] == "once_only"
        machine.orkas("approvals", "allow", waits.id)
    assert (await asks(machine, agent, OFFLINE)).kind == "call"
    assert runs(machine) == ["fetch"]


@pytest.mark.parametrize(
    ("condition", "denied", "allowed"),
    [
        ('agent = ["codex", "Test*"]', OFFLINE, None),
        ('agent = "all"', OFFLINE, None),
        ('arguments.skill = "kit"', OFFLINE, None),
        ('arguments.args = "caf\u00e9"', OFFLINE | {"args": ["cafe\u0301"]}, OFFLINE),
        ('agent = "codex"', None, OFFLINE),
        ('tool = "read_*"', None, OFFLINE),
        (
            'arguments = { args = "--force" }',
            OFFLINE | {"args": ["x", "--force"]},
            OFFLINE | {"args": ["--forced"]},
        ),
        ('arguments = { args = "push *" }', OFFLINE | {"args": ["push", "a\nb"]}, OFFLINE),
        ('arguments = { skill = "kit:*", stdin = "*drop*" }', OFFLINE | {"stdin": "DROP x"}, OFFLINE),
        ("arguments = { network = true }", ONLINE, OFFLINE),
        ("arguments = { network = false }", OFFLINE, None),
    ],
)
async def test_a_rule_matches_by_agent_tool_and_arguments(machine, agent, condition, denied, allowed):
    write_rules(machine, rule("deny", condition))
    for arguments, fails in ((denied, True), (allowed, False)):
        if arguments:
            assert ("denies" in await call(agent, "run_skill", **arguments, fails=fails)) == fails


@pytest.mark.parametrize(
    "condition",
    [
        'skill = "deploy"',
        'skill = "kit:deploy", script = "scripts/go.sh"',
        'skill = "Deploy", script = "go.sh"',
    ],
)
async def test_no_spelling_gets_around_a_denial(machine, agent, condition):
    write_rules(machine, rule("deny", f"arguments = {{ {condition} }}"))
    for spelling in [
        {"skill": "kit:deploy"},
        {"skill": "DEPLOY"},
        {"script": "go.sh"},
        {"script": "./scripts/../scripts/GO.sh"},
        {"script": "{baseDir}/scripts/go.sh"},
        {"skill": "fetch", "script": "../deploy/scripts/go.sh"},
    ]:
        assert "denies" in await call(agent, "run_skill", **DEPLOY | spelling, fails=True)
    await call(agent, "run_skill", **OFFLINE)


async def test_an_allowing_rule_gives_the_network_to_exactly_what_it_names(machine, agent):
    machine.install("later", {"fetch/SKILL.md": skill("fetch"), "fetch/go.sh": REACH})
    write_rules(machine, rule("allow", 'arguments = { skill = "fetch", args = ["", "status"] }'))
    await call(agent, "run_skill", **ONLINE)
    await call(agent, "run_skill", **ONLINE, args=["status"])
    for other in (
        {"skill": "later:fetch"},
        {"args": ["status", "push"]},
        {"script": "../deploy/scripts/go.sh"},
    ):
        await asks(machine, agent, ONLINE | other)


async def test_a_denial_added_while_a_call_waits_beats_its_approval(machine, agent):
    async with waiting(machine, agent, ONLINE) as waits:
        write_rules(machine, rule("deny"))
        machine.orkas("approvals", "allow", waits.id)
    assert ("denies" in waits.text, runs(machine)) == (True, [])


async def test_an_approval_does_not_cover_a_need_that_has_come_up_since(machine, agent):
    machine.orkas("grants", "add", "--agent", "tester", "--shell")
    write_rules(machine, rule("ask"))
    async with waiting(machine, agent, {"command": "echo shell >> ran"}, "run_shell") as waits:
        machine.orkas("grants", "revoke", "--all")
        machine.orkas("approvals", "allow", waits.id)
    assert ("has lapsed" in waits.text, runs(machine)) == (True, [])


async def test_leaving_the_path_out_means_the_manifest(machine, agent):
    write_rules(machine, rule("deny", 'arguments.path = "SKILL.md"'))
    assert "denies" in await call(agent, "read_skill", skill="fetch", fails=True)


def test_doctor_names_a_rule_that_fits_no_skill(machine):
    machine.install("kit", KIT)
    write_rules(
        machine,
        "".join(
            rule(*each)
            for each in [("deny", 'arguments.skill = "kit"'), ("allow", 'arguments.skill = "kit"')]
        ),
    )
    [note] = (each for each in machine.json("doctor")["notes"] if each.startswith("Rule"))
    assert note.startswith("Rule 2 names no skill")


async def test_resources_are_no_way_around_a_rule_on_reading(machine, agent):
    await agent.read_resource("skill://fetch/scripts/go.sh")
    rules = [rule("deny", 'arguments.skill = "deploy"'), rule("ask", 'arguments.path = "scripts/*"')]
    write_rules(machine, "".join(rules))
    await call(agent, "read_skill", skill="fetch", path="../deploy/SKILL.md", fails=True)
    await agent.read_resource("skill://fetch/SKILL.md")
    for uri in ("skill://deploy/SKILL.md", "skill://deploy/scripts/go.sh"):
        with pytest.raises(MCPError):
            await agent.read_resource(uri)


@pytest.mark.parametrize("broken", ["rules", "grants"])
async def test_what_cannot_be_read_refuses_and_is_kept(machine, agent, broken):
    file = machine.folders.settings if broken == "rules" else machine.folders.grants
    file.parent.mkdir(exist_ok=True)
    file.write_text(text := rule("deny", 'tool = "run-skill"') if broken == "rules" else '{"format": 1')
    assert str(file) in await call(agent, "run_skill", **OFFLINE, fails=True)
    assert str(file) in machine.error("doctor")["message"]
    machine.orkas("grants", "add", "--folder", ".", status=broken == "grants")
    assert (file.read_text(), runs(machine)) == (text, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rule("forbid"), "rule 1 needs action"),
        (rule("ask") + rule("deny", 'agents = "a"'), "rule 2 has the field 'agents'"),
        (rule("deny", 'skill = "a"'), "has the field 'skill'"),
        (rule("deny", 'tool = "run"'), "the tools are search_skills"),
        (rule("deny", 'agent = "claude, codex"'), "as a list"),
        (rule("deny", "agent = []"), "a pattern or a list"),
        (rule("deny", 'arguments = "--force"'), "a table of arguments"),
        (rule("deny", 'tool = "read_skill"', 'arguments.script = "a"'), "read_skill takes skill, path"),
        (rule("deny", 'arguments.network = "yes"'), "true or false"),
        ('rules = ["deny"]', "is not a table"),
        ('[[rule]]\naction = "deny"', "try rules"),
        ('[skills]\ntimeout = 5\nrules = [{ action = "deny" }]', "no setting 'skills.rules'"),
    ],
)
def test_a_rule_that_could_never_match_is_an_error(machine, text, cause):
    write_rules(machine, text)
    with pytest.raises(OrkasError, match=cause):
        read_rules(machine.folders, BRIDGE_SIGNATURES)


def test_rules_load_as_people_type_them_and_survive_a_setting(machine):
    machine.folders.config.mkdir(parents=True)
    typed = '\ufeff# Mine\r\n[[rules]]\r\naction = "Deny "\r\nagent = " Codex"\r\n'
    typed += '[rules.arguments]\r\nskill = "a"\r\n'
    machine.folders.settings.write_bytes(typed.encode())
    machine.orkas("config", "skills.timeout", "5")
    assert "Rule 1: deny if agent is codex, and skill is a\n" in machine.orkas("config").stdout
