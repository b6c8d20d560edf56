import re
import sys

import pytest

from orkas_host.agent.builtin_plugins import PLUGINS
from orkas_host.agent.plugin_configs import CONFIGS
from orkas_host.api import HaltError, Signature, ToolResult
from orkas_host.base.errors import OrkasError
from orkas_host.engine.events import Finished
from support.calls import write_rules
from support.machine import REPO
from support.providers import Say
from support.repos import write_files
from support.scripted import bash, use

pytestmark = pytest.mark.anyio

PLUGIN = """
from orkas_host.api import Signature

LIFE = ["imported"]

def plugin(scope, config):
    LIFE.append(f"opened {config.get('word')} for {scope.agent and scope.agent.name}")
    scope.on_close(lambda: LIFE.append(f"closed {config.get('word')}"))
    scope.tool(Signature("say", "Says a word.", {}, (), read_only=True), lambda: config["word"])
    scope.section("Say it.")
    if config.get("fail"):
        raise RuntimeError("on purpose")
"""


@pytest.fixture
def installed(machine, monkeypatch):
    """A distribution with an entry point. Gives what has happened to its plugin."""
    site = machine.root / "site"
    entry = "[orkas_host.plugins]\nparrot = parrot:plugin\n"
    write_files(
        site,
        {
            "parrot.py": PLUGIN,
            "parrot-1.dist-info/entry_points.txt": entry,
            "parrot-1.dist-info/METADATA": "Name: parrot",
        },
    )
    monkeypatch.syspath_prepend(site)
    yield lambda: getattr(sys.modules.get("parrot"), "LIFE", [])
    sys.modules.pop("parrot", None)


def write_profile(machine, text):
    write_files(machine.folders.config, {"profile.toml": text})


def tools(agent):
    return [each.name for each in agent.model.requests[-1].briefing.tools]


async def test_a_plugin_loads_only_when_named_and_its_scope_is_the_turn(agent, machine, installed):
    await agent.turn()
    assert installed() == []
    write_profile(machine, '[parrot]\nword = "one"')
    assert await agent.does(use("parrot__say")) == "one"
    write_profile(machine, "")
    await agent.turn()
    assert installed() == ["imported", "opened one for commander", "closed one"]
    assert ("parrot__say" in tools(agent), "Say it" in agent.model.requests[-1].briefing.system) == (
        False,
        False,
    )


async def test_a_plugin_of_the_hosts_scope_lasts_until_its_row_changes_between_turns(
    agent, machine, installed
):
    def change(_request, _hear):
        write_profile(machine, '[parrot]\nscope = "host"\nword = "two"')
        return use("parrot__say")

    write_profile(machine, '[parrot]\nscope = "host"\nword = "one"')
    await agent.turn()
    await agent.turn(change)
    assert agent.last_input.results[0].text == "one"
    assert await agent.does(use("parrot__say")) == "two"
    assert installed() == ["imported", "opened one for None", "closed one", "opened two for None"]


async def test_a_plugin_that_fails_is_undone_and_no_turn_runs_without_it(agent, machine, installed):
    write_profile(machine, "[parrot]\nfail = true")
    assert re.search(r"plugin parrot has failed at .*parrot.py:\d+: RuntimeError", (await agent.turn()).text)
    assert (installed()[-1], agent.model.requests) == ("closed None", [])
    write_profile(machine, "[absent]")
    assert "Installed: parrot" in (await agent.turn()).text


async def test_closing_a_scope_undoes_all_that_it_has_added(agent):
    seen = []

    def plugin(scope, _config):
        scope.tool(Signature("t", "", {}, (), read_only=True), str)
        scope.section("MINE")
        scope.before_request(lambda _: seen.append("request"))
        scope.before_call(lambda call: seen.append(call.tool))
        scope.after_call(lambda *_: ToolResult("REVISED"))
        scope.on_event(lambda event: seen.append(event.type) if event.type == "finished" else None)

    await agent.turn()
    before = agent.model.requests[-1].briefing
    scope = await agent.host.use(plugin)
    assert await agent.does(bash("true")) == "REVISED"
    await scope.aclose()
    assert await agent.does(bash("true")) != "REVISED"
    assert (seen, agent.model.requests[-1].briefing) == (["request", "bash", "request", "finished"], before)


async def test_a_plugin_can_tighten_policy_and_cannot_loosen_it(agent, machine):
    ran = []

    def plugin(scope, _config):
        scope.guard(lambda call: "Not that." if "secret" in str(call.arguments) else None)
        scope.guard(lambda call: None)
        scope.tool(Signature("bash", "", {}, (), read_only=False), lambda: ran.append(1))

    await agent.host.use(plugin, name="p")
    assert await agent.fails(bash("rm secret"), "once") == "Not that."
    write_rules(machine, '[[rules]]\naction = "allow"')
    await agent.fails(bash("rm a"), "deny")
    await agent.fails(use("p__bash"), "deny")
    await agent.does(use("p__bash"), "always")
    await agent.does(use("p__bash"))
    write_rules(machine, '[[rules]]\naction = "deny"\ntool = "p__*"')
    assert "rule 1" in await agent.fails(use("p__bash"))
    assert (ran, "rule" in machine.orkas("config").stdout.lower()) == ([1, 1], True)


async def test_a_hook_can_end_the_turn_and_a_tool_that_raises_gives_a_result(agent):
    def halt(call):
        if call.tool == "bash":
            raise HaltError("No shell today.")

    def plugin(scope, _config):
        scope.before_call(halt)
        scope.tool(Signature("t", "", {}, (), read_only=True), lambda: 1 / 0)

    await agent.host.use(plugin, name="p")
    assert "ZeroDivisionError" in await agent.fails(use("p__t"))
    assert await agent.turn(bash("true")) == Finished("failed", "No shell today.")


async def test_a_guard_or_a_hook_that_raises_is_named(agent):
    scope = await agent.host.use(lambda scope, config: scope.guard(lambda _: config["keep"]), name="p")
    assert "The plugin p has failed at" in await agent.fails(bash("touch ran"))
    scope.before_request(lambda _: 1 / 0)
    assert "The plugin p has failed at" in (await agent.turn()).text
    assert not (agent.machine.workspace / "ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[shell", "profile.toml"),
        ("[absent]", "not installed"),
        ('[providers]\nuse = ["nope"]', "no provider 'nope'"),
    ],
)
def test_doctor_finds_a_profile_that_would_fail_each_turn(machine, text, cause):
    write_profile(machine, text)
    assert cause in machine.error("doctor")["message"]


async def test_a_row_that_is_off_takes_its_tools_and_a_bad_profile_logs_nothing(agent, machine):
    agent.options["rows"] = {"shell": {"enabled": False}}
    assert "no tool" in await agent.fails(bash("true"))
    write_profile(machine, "[files")
    with pytest.raises(OrkasError, match=r"profile\.toml"):
        await agent.send("Again")
    assert isinstance(agent.events()[-1], Finished)


def test_layers_replace_whole_rows_and_config_says_where_each_is_from(machine):
    def rows(*options):
        return {
            row["id"]: (row["origin"], row["config"]) for row in machine.json("config", *options)["profile"]
        }

    write_profile(machine, '\ufeff[Repeats]\r\nnudge = 2\r\nstop = 9\r\n[parrot]\r\nkey = "PRIVATE"\r\n')
    file = str(machine.folders.profile)
    assert [rows()[id][0] for id in ("shell", "manner", "repeats")] == ["bundle", "form run", file]
    given = rows("--form", "chat", "--row", "repeats.stop=7")
    assert (given["manner"][0], given["repeats"]) == (
        "form chat",
        ("command line", {"nudge": 3, "stop": 7, "turns": 25}),
    )
    assert list(given) == list(rows())
    assert "PRIVATE" not in machine.orkas("config").stdout + str(given)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[shel]\nenabled = false", "did you mean shell"),
        ("[shell]\nenable = false", "did you mean enabled"),
        ('[shell]\nenabled = "no"', "true or false"),
        ("shell = false", "should be a [table]"),
        ("[compaction]\nat = 80", "from 0.4 to 0.95"),
        ("format = 2", "newer"),
    ],
)
def test_a_bad_profile_names_the_cause(machine, text, cause):
    write_profile(machine, text)
    assert cause in machine.error("config")["message"]


def test_the_manuals_example_embeds_the_host_and_adds_a_plugin(machine, provider):
    machine.env |= {"ANTHROPIC_API_KEY": "dummy-key-0123456789", "ANTHROPIC_BASE_URL": provider.url}
    calls = [("words__count", {"text": "a b c"}), ("write_file", {"path": "./manuscript.md", "content": ""})]
    provider.steps += [Say(calls=calls), "Three."]
    assert machine.run(sys.executable, REPO / "docs/embedding.py", "Count").stdout.endswith(
        "is done: Three.\n"
    )
    results = [each["content"][0]["text"] for each in provider.requests[1].body["messages"][-1]["content"]]
    assert results == ["3", "That file is finished."]
    assert (REPO / "docs/embedding.py").read_text().split('"""\n\n', 1)[1] in (
        REPO / "docs/plugins.md"
    ).read_text()


def test_each_of_the_hosts_own_plugins_has_a_config():
    assert PLUGINS.keys() == CONFIGS.keys()
