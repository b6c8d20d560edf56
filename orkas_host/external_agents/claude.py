"""Connect, start and follow Claude Code."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orkas_host.base.agent_paths import AGENT_PATHS, bridge_config, expand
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

_PERMISSION = f"mcp__{SERVER}"


def config_entries(bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
    permissions = expand(AGENT_PATHS["claude"].permissions, environment)
    return [
        ConfigEntry(bridge_config("claude", environment), ("mcpServers", SERVER), _entry(bridge)),
        ConfigEntry(permissions, ("permissions", "allow"), _PERMISSION),
    ]


@contextmanager
def injected(bridge: BridgeCommand, environment: Environment, run_folder: Path) -> Iterator[Injection]:
    (config := run_folder / "claude.json").write_text(json.dumps({"mcpServers": {SERVER: _entry(bridge)}}))
    # Without the `=`, each would take the user's prompt for one more value.
    yield Injection([f"--mcp-config={config}", f"--allowedTools={_PERMISSION}"])


def headless(options: Sequence[str], session: str | None) -> list[str]:
    resume = [f"--resume={session}"] if session else []
    return [*options, "-p", "--output-format=stream-json", "--verbose", *resume]


def events(line: Fields) -> Iterator[ExternalEvent]:
    match line:
        case {"type": "system", "subtype": "init"}:
            yield Started(line["session_id"])
        case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
            if not line.get("parent_tool_use_id"):  # A subagent's messages are left out.
                yield from (event for block in blocks if (event := _block_event(block, line["type"])))
        case {"type": "result", "usage": usage}:
            inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
            yield Spent(sum(usage.get(key) or 0 for key in inputs), usage["output_tokens"])
            failure = line.get("result") or "\n".join(line.get("errors", ())) or line["subtype"]
            yield Finished("failed", failure) if line["is_error"] else Finished("done")


def _block_event(block: Fields, author: str) -> ExternalEvent | None:
    match block["type"]:
        case "text" if author == "assistant":
            return Said(block["text"])
        case "tool_use":
            return Called(block["id"], block["name"].removeprefix(f"{_PERMISSION}__"), block["input"])
        case "tool_result":
            return Returned(block["tool_use_id"], text_of(block.get("content")), bool(block.get("is_error")))
    return None


def _entry(bridge: BridgeCommand) -> dict[str, Any]:
    """Return the bridge's entry. Without `alwaysLoad`, the tools would be hidden behind a search."""
    return {"type": "stdio", **bridge.entry, "alwaysLoad": True, "timeout": bridge.timeout_seconds * 1000}
