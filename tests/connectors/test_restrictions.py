"""An import never widens what an agent may do."""

import json

import pytest

from orkas_host.connectors.access import connector_argument
from orkas_host.engine.tools import Call, ResolvedArgument
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import Run
from orkas_host.tools.signatures import ALL_SIGNATURES
from support.calls import write_rules
from support.connectors import CALL, SERVER, allow, define, diary, found, using
from support.repos import write_files

pytestmark = pytest.mark.anyio

ENTRY = {"command": SERVER[0], "args": SERVER[1:]}
SERVERS = {"mcpServers": {"fs": ENTRY}}
CODEX = f"[mcp_servers.fs]\ncommand = {json.dumps(SERVER[0])}\nargs = {json.dumps(SERVER[1:])}\n"
OPENCODE = {"mcp": {"fs": {"type": "local", "command": SERVER}}}
TOOLS = ("read", "write", "write_all")


def importing(machine, files, *options):
    write_files(
        machine.home, {name: each if type(each) is str else json.dumps(each) for name, each in files.items()}
    )
    return machine.json("mcp", "import", "--yes", *options)


def rulings(machine, agent, workspace=None):
    """Return a letter for each tool: d if it is denied, a if it always asks, and a dot otherwise."""
    policy = Policy(machine.folders, Run(agent, workspace or machine.workspace, {}), ALL_SIGNATURES)
    resolved = (
        {"connector": connector_argument("custom-fs"), "tool": ResolvedArgument((tool,))} for tool in TOOLS
    )
    decisions = (policy.decide(Call("", CALL, {}, each)) for each in resolved)
    return "".join({True: ".", False: "d", None: "a"}[getattr(each, "allowed", None)] for each in decisions)


def claude(**permissions):
    return {".claude.json": SERVERS, ".claude/settings.json": {"permissions": permissions}}


def gemini(*rules):
    return {
        ".gemini/settings.json": SERVERS,
        ".gemini/policies/a.toml": "".join(f"[[rule]]\n{x}\n" for x in rules),
    }


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (claude(deny=["mcp__fs__write", "Bash(rm *)", "mcp__fs2__read"], allow=["mcp__fs"]), ".d."),
        (claude(deny=["mcp__fs"]), "ddd"),
        (claude(deny=["mcp__*__write*"], ask=["mcp__fs__read", "mcp__*"]), "add"),
        ({".gemini/settings.json": SERVERS | {"tools": {"exclude": ["mcp_fs_write"]}}}, ".d."),
        (
            gemini('mcpName="fs"\ndecision="deny"', 'toolName="mcp_fs_read"\ndecision="allow"\npriority=5'),
            ".dd",
        ),
        (gemini('mcpName="*"\ntoolName=["write"]\ndecision="deny"\nargsPattern="x"'), ".a."),
        (
            {".config/opencode/opencode.json": OPENCODE | {"permission": {"*": "deny", "fs_read": "allow"}}},
            ".dd",
        ),
        (
            {
                ".config/opencode/opencode.json": OPENCODE
                | {"tools": {"fs_write*": False}, "permission": "ask"}
            },
            ".dd",
        ),
        (
            {
                ".cursor/mcp.json": SERVERS,
                ".cursor/cli-config.json": {"permissions": {"deny": ["Mcp(fs:write)"]}},
            },
            ".d.",
        ),
    ],
)
def test_what_the_only_agent_denies_is_denied_to_every_agent(machine, files, expected):
    importing(machine, files)
    assert rulings(machine, "claude") == rulings(machine, "another") == expected
    assert importing(machine, files)["rules"] == []


def test_each_agent_keeps_its_own_limits_on_one_connector(machine):
    write_rules(machine, "# mine\n[connectors]\nidle = 9\n")
    result = importing(
        machine, claude(deny=["mcp__fs__read"]) | {".codex/config.toml": f"{CODEX}enabled_tools=['read']"}
    )
    assert [each["id"] for each in result["imported"]] == ["custom-fs"]
    assert [rulings(machine, agent) for agent in ("claude", "codex")] == ["d..", ".dd"]
    assert machine.folders.settings.read_text().startswith("# mine\n[connectors]\nidle = 9\n")


def test_a_projects_own_rules_hold_in_that_project(machine):
    projects = {
        str(machine.workspace): {},
        str(other := machine.root / "other"): {"disabledMcpServers": ["fs"]},
    }
    write_files(
        machine.workspace, {".claude/settings.local.json": '{"permissions": {"deny": ["mcp__fs__write"]}}'}
    )
    (other / "inner").mkdir(parents=True)
    importing(machine, {".claude.json": SERVERS | {"projects": projects}})
    places = (machine.workspace, other / "inner", machine.root)
    assert [rulings(machine, "claude", place) for place in places] == [".d.", "ddd", "..."]


def test_a_rule_for_a_workspace_holds_in_its_worktrees(machine):
    repo = machine.source("project", {"src/a": ""})
    machine.run("git", "-C", repo, "worktree", "add", "--detach", tree := machine.root / "tree")
    write_rules(machine, f'[[rules]]\naction = "deny"\nworkspace = "{repo}/src"\nunless.tool = "read"')
    assert [rulings(machine, "claude", place) for place in (tree / "src", tree)] == [".dd", "..."]


@pytest.mark.parametrize(
    ("there", "elsewhere"),
    [
        (SERVERS | {"disabledMcpServers": ["fs"]}, {"projects": {"/other": SERVERS}}),
        ({"mcpServers": {"fs": ENTRY | {"disabled": True}}}, SERVERS),
        ({"mcpServers": {"fs": {"command": "its-own"}}}, SERVERS),
    ],
)
def test_a_server_that_a_project_switches_off_or_replaces_is_denied_there(machine, there, elsewhere):
    projects = {str(machine.workspace): there, **elsewhere.get("projects", {})}
    importing(machine, {".claude.json": elsewhere | {"projects": projects}})
    assert [
        rulings(machine, "claude"),
        rulings(machine, "codex"),
        rulings(machine, "claude", machine.root),
    ] == ["ddd", "ddd", "..."]


def test_a_server_that_the_user_has_rejected_is_not_started(machine):
    rejected = {"projects": {str(machine.workspace): {"disabledMcpjsonServers": ["fs"]}}}
    write_files(machine.workspace, {".mcp.json": json.dumps(SERVERS)})
    assert importing(machine, {".claude.json": rejected}, ".mcp.json", "--move")["moved"] == []
    assert (rulings(machine, "claude"), diary(machine)) == ("ddd", [])


def test_the_home_folder_as_a_project_does_not_stand_for_those_below_it(machine):
    (below := machine.home / "below").mkdir()
    importing(
        machine, {".claude.json": SERVERS | {"projects": {str(machine.home): {"disabledMcpServers": ["fs"]}}}}
    )
    assert [rulings(machine, "claude", place) for place in (machine.home, below)] == ["ddd", "..."]


def test_a_rule_follows_the_name_that_an_agents_bridge_has(machine):
    bridge = {"orkas": {"command": "orkas-bridge", "args": ["--agent", "work"]}}
    files = {".claude.json": {"mcpServers": {"fs": ENTRY, **bridge}}, ".codex/config.toml": CODEX}
    importing(machine, claude(deny=["mcp__fs__write"]) | files)
    assert [rulings(machine, agent) for agent in ("work", "codex")] == [".d.", "..."]


def test_a_server_whose_rules_cannot_be_read_is_not_imported(machine):
    write_files(
        machine.home, {".claude.json": json.dumps(SERVERS), ".claude/settings.json": '{"permissions": '}
    )
    assert "settings.json cannot be read" in machine.error("mcp", "import", "--yes")["message"]


async def test_a_denial_beats_a_grant_under_the_name_that_the_agent_gives_the_tool(machine):
    define(machine, {"name": "files.write"})
    importing(machine, claude(deny=["mcp__fs__files_write"]))
    allow(machine, "fs", "--all-tools")
    async with machine.bridge() as agent:
        assert "rule 1 denies" in await using(agent, "files.write", "fs", fails=True)
        await using(agent, "echo", "fs")


async def test_a_projects_server_is_offered_in_its_projects_alone(machine):
    (other := machine.root / "other").mkdir()
    importing(machine, {".claude.json": {"projects": {str(other): SERVERS}}})
    allow(machine, "fs")
    async with machine.bridge() as agent:
        assert ("custom-fs" in agent.instructions, (await found(agent))["tools"]) == (False, [])
        assert "--project" in await using(agent, "echo", "fs", fails=True)
        write_files(machine.workspace, {".mcp.json": json.dumps(SERVERS)})
        machine.orkas("mcp", "import", ".mcp.json", "--yes")
        allow(machine, "fs")
        await using(agent, "echo", "fs")
    assert machine.json("mcp", "show", "fs")["projects"] == [str(other), str(machine.workspace)]


def test_a_server_is_the_same_with_and_without_latest(machine):
    def entry(*arguments):
        return {"mcpServers": {"web": {"command": "npx", "args": arguments}}}

    files = {".claude.json": entry("-y", "@a/web@latest"), ".cursor/mcp.json": entry("@a/web")}
    imported = importing(machine, files | {".gemini/settings.json": entry("@a/web@1")})["imported"]
    assert [(each["id"], each["path"][-11:]) for each in imported] == [
        ("custom-web", "claude.json"),
        ("custom-web-2", "ttings.json"),
    ]
