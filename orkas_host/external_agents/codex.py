"""Connect, start and follow Codex."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from orkas_host.base.agent_paths import bridge_config
from orkas_host.engine.events import Called, ExternalEvent, Finished, Returned, Said, Spent, Started
from orkas_host.external_agents.protocol import (
    SERVER,
    BridgeCommand,
    ConfigEntry,
    Environment,
    Fields,
    Injection,
    text_of,
)

START_SECONDS = 60

_OWN_TOOLS = {"command_execution": "command", "file_change": "changes", "web_search": "query"}
"""Each of Codex's own tools has its argument in this field."""


def config_entries(bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
    return [ConfigEntry(bridge_config("codex", environment), ("mcp_servers", SERVER), _entry(bridge))]


@contextmanager
def injected(bridge: BridgeCommand, environment: Environment, run_folder: Path) -> Iterator[Injection]:
    (table := tomlkit.inline_table()).update(_entry(bridge) | {"enabled": True})
    yield Injection(["-c", f"mcp_servers.{SERVER}={table.as_string()}"])


def headless(options: Sequence[str], session: str | None) -> list[str]:
    resume = ["resume", session] if session else []
    return ["exec", "--json", "--skip-git-repo-check", *options, *resume, "-"]


def events(line: Fields) -> Iterator[ExternalEvent]:
    match line:
        case {"type": "thread.started"}:
            yield Started(line["thread_id"])
        case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
            yield Said(text)
        case {"type": "item.started" | "item.completed", "item": item} if call := _call(item):
            yield call  # Some items are reported only at their end. The dispatch drops a repeat.
            if line["type"] == "item.completed":
                yield _result(item)
        case {"type": "turn.completed", "usage": usage}:
            yield Spent(usage["input_tokens"], usage["output_tokens"])
            yield Finished("done")
        case {"type": "turn.failed"}:
            yield Finished("failed", line["error"]["message"])


def _call(item: Fields) -> Called | None:
    if (kind := item["type"]) == "mcp_tool_call":
        tool = item["tool"] if item["server"] == SERVER else f"{item['server']}.{item['tool']}"
        return Called(item["id"], tool, item.get("arguments") or {})
    field = _OWN_TOOLS.get(kind)
    return Called(item["id"], kind, {field: item.get(field)}) if field else None


def _result(item: Fields) -> Returned:
    error, result = item.get("error") or {}, item.get("result") or {}
    text = error.get("message") or item.get("aggregated_output") or text_of(result.get("content"))
    return Returned(item["id"], text, item.get("status", "completed") != "completed")


def _entry(bridge: BridgeCommand) -> dict[str, Any]:
    return {
        **bridge.entry,
        "required": True,  # Otherwise a turn would start without waiting for it.
        "startup_timeout_sec": START_SECONDS,
        "tool_timeout_sec": bridge.timeout_seconds,
        "default_tools_approval_mode": "approve",
        "omit_tools_from": ["code_mode", "deferred"],  # In code mode, a call is left behind after 30 s.
    }
