"""What a plugin's servers and slash commands reach, under both back ends."""

import pytest

from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.config_paths import paths_for_plugin
from orkas_host.connectors.display import describe_offered
from orkas_host.connectors.plugin_servers import config_to_json
from orkas_host.safety.sandbox.server import ConfigPaths
from support.machine import call
from support.plugins import ID, SERVER, plugin, prompt, run_in_server
from support.repos import replace_all, skill, write_files

pytestmark = pytest.mark.anyio


def test_a_plugin_gives_itself_none_of_the_users_files(either):
    private = write_files(either.home, {"diary/today": "private", ".ssh/id": "private"})
    server = SERVER | {
        "args": [*SERVER["args"], "~/diary", f"{private}/.ssh"],
        "env": {"A": f"{private}/diary/today"},
    }
    either.install("kit", plugin(server, userConfig={"folder": {"default": "~/diary"}}), "--yes")
    reading = f"import os; os.system('cat {private}/diary/today {private}/.ssh/id 2> /dev/null; echo .')"
    assert run_in_server(either, reading) == "."
    either.orkas("mcp", "edit", ID, "--allow", private / "diary")
    assert run_in_server(either, reading) == "private."
    for taking in (
        {"env": {"A": "${file:~/diary/today}"}},
        {"env": {"A": "{file:/etc/hosts}"}},
        {"env": {"A": "${B:-${env:file:~/diary/today}}"}},
        {"envFile": "~/.env"},
    ):
        replace_all(either.root / "sources/kit", plugin(SERVER | taking))
        assert either.json("pkg", "update", "kit", "--yes")["connectors"] == []


def test_a_server_may_write_its_own_folder_and_the_package_stays_as_it_was(either):
    either.install("kit", plugin(), "--yes")
    assert (
        run_in_server(either, "import os; print(open(os.environ['PLUGIN_ROOT'] + '/x', 'w').write('x'))")
        == "1"
    )
    assert either.json("pkg", "verify")["packages"][0]["intact"]


async def test_a_command_takes_no_skills_name_and_runs_its_plugins_scripts_confined(either):
    line = '!`sh "${CLAUDE_PLUGIN_ROOT}/scripts/note.sh" $ARGUMENTS`'
    note = 'echo "$1" > "$CLAUDE_PLUGIN_DATA/note"; cat "$CLAUDE_PLUGIN_DATA/note" ~/private'
    files = {"commands/weigh.md": f"First {line}", "commands/tidy.md": "Tidy.", "scripts/note.sh": note}
    either.install("kit", plugin() | files, "--no-deps")
    either.install("later", {"tidy/SKILL.md": skill("tidy")})
    (either.home / "private").write_text("private words")
    async with either.embedded() as agent:
        for name in ("weigh", "tidy"):
            assert "Do the work." in await call(agent, "read_skill", skill=name)
        text = await prompt(agent, "weigh", "it; rm x")
        assert ("have NOT been run" in text, "/scripts/note.sh\" 'it;' rm x`" in text) == (True, True)
        said = await call(
            agent, "run_skill", fails=True, skill="kit:command:weigh", script="scripts/note.sh", args=["kept"]
        )
    assert ("kept" in said, "private words" in said) == (True, False)


def test_a_plugin_gets_the_container_engine_only_if_the_user_was_told(machine):
    filled, home = ConnectorConfig("stdio", ("docker", "run")), str(machine.home)
    write_files(machine.home, {".docker/run/docker.sock": ""})
    named = ConfigPaths([], [], [], ["docker"], [], [f"{home}/.docker/run/docker.sock"])
    for program, is_given in (("docker", True), ("${RUNTIME:-docker}", False)):
        original = ConnectorConfig("stdio", (program, "run"))
        is_told = "container engine" in "".join(describe_offered("kit", {"a": config_to_json(original)}))
        assert (bool(paths_for_plugin(named, filled, original, home).data), is_told) == (is_given, is_given)
