"""OpenCode."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orkas_host.base.agent_paths import AGENT_PATHS, bridge_config, expand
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

_CONFIG = "OPENCODE_CONFIG_CONTENT"


def settings(bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
    return [ConfigEntry(bridge_config("opencode", environment), ("mcp", SERVER), _entry(bridge))]


def skill_folder(environment: Environment) -> Path:
    return expand(AGENT_PATHS["opencode"].skills, environment)


@contextmanager
def injected(bridge: BridgeCommand, environment: Environment, own: Path) -> Iterator[Injection]:
    config = parse_json(environment.get(_CONFIG, ""), _CONFIG)
    users = config.get("permission") or {}
    # Tool by tool, since `orkas_*` would cover another server's whose name starts like ours.
    ours = {f"{SERVER}_{tool}": "allow" for tool in bridge.tools}
    config["permission"] = (users if isinstance(users, dict) else {"*": users}) | ours
    config["mcp"] = (config["mcp"] if isinstance(config.get("mcp"), dict) else {}) | {
        SERVER: _entry(bridge) | {"enabled": True}
    }
    yield Injection(variables={_CONFIG: json.dumps(config)})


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
    return {
        "type": "local",
        "command": [bridge.program, *bridge.arguments],
        **variables,
        "timeout": bridge.seconds * 1000,
    }
