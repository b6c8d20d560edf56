"""Connect, start and follow OpenCode."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orkas_host.base.agent_paths import bridge_config
from orkas_host.base.untyped_json import dict_at
from orkas_host.engine.events import Called, ExternalEvent, Finished, Returned, Said, Spent, Started
from orkas_host.external_agents.config_files import parse_json
from orkas_host.external_agents.protocol import (
    SERVER,
    BridgeCommand,
    ConfigEntry,
    Environment,
    Fields,
    Injection,
)

_CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"


def config_entries(bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
    return [ConfigEntry(bridge_config("opencode", environment), ("mcp", SERVER), _entry(bridge))]


@contextmanager
def injected(bridge: BridgeCommand, environment: Environment, run_folder: Path) -> Iterator[Injection]:
    config = parse_json(environment.get(_CONFIG_VARIABLE, ""), _CONFIG_VARIABLE)
    permissions = config.get("permission") or {}
    # Allow each tool by name, since `orkas_*` would cover another server's whose name starts like ours.
    ours = {f"{SERVER}_{tool}": "allow" for tool in bridge.tools}
    config["permission"] = (permissions if isinstance(permissions, dict) else {"*": permissions}) | ours
    config["mcp"] = dict_at(config, "mcp") | {SERVER: _entry(bridge) | {"enabled": True}}
    yield Injection(variables={_CONFIG_VARIABLE: json.dumps(config)})


def headless(options: Sequence[str], session: str | None) -> list[str]:
    return ["run", "--format=json", *options, *([f"--session={session}"] if session else ())]


def events(line: Fields) -> Iterator[ExternalEvent]:
    yield Started(line["sessionID"])  # It has no first line of its own. The dispatch drops a repeat.
    match line:
        case {"type": "text", "part": part}:
            yield Said(part["text"])
        case {"type": "tool_use", "part": {"callID": id, "tool": tool, "state": state}}:
            yield Called(id, tool.removeprefix(f"{SERVER}_"), state["input"])
            yield Returned(id, state.get("output") or state.get("error", ""), state["status"] == "error")
        case {"type": "step_finish", "part": {"tokens": tokens, "reason": reason}}:
            yield Spent(tokens["input"] + sum(tokens.get("cache", {}).values()), tokens["output"])
            if reason == "stop":
                yield Finished("done")
        case {"type": "error", "error": error}:
            yield Finished("failed", error.get("data", {}).get("message") or error["name"])


def _entry(bridge: BridgeCommand) -> dict[str, Any]:
    variables = {"environment": dict(bridge.variables)} if bridge.variables else {}
    command = [bridge.program, *bridge.arguments]
    return {"type": "local", "command": command, **variables, "timeout": bridge.timeout_seconds * 1000}
