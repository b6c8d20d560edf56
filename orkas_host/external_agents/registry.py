"""Look up agents by the names that users give them."""

from collections.abc import Mapping
from typing import TypeVar

from orkas_host.base.errors import OrkasError
from orkas_host.base.text import did_you_mean
from orkas_host.external_agents import claude, codex, gemini, opencode
from orkas_host.external_agents.editors import Editor
from orkas_host.external_agents.protocol import WORKSPACE_OPTION, CommandLineAgent, ExternalAgent

A = TypeVar("A")

COMMAND_LINE_AGENTS: dict[str, CommandLineAgent] = {
    "claude": claude,
    "codex": codex,
    "gemini": gemini,
    "opencode": opencode,
}
AGENTS: dict[str, ExternalAgent] = {
    **COMMAND_LINE_AGENTS,
    "cursor": Editor("cursor", "mcpServers", WORKSPACE_OPTION),
    "vscode": Editor("vscode", "servers"),
}

_ALIASES = {"claudecode": "claude", "geminicli": "gemini", "code": "vscode"}


def canonical_name(given: str) -> str:
    """Return the canonical name, such as `claude` for `Claude Code`. An unknown name stays as it is."""
    name = "".join(filter(str.isalnum, given.lower()))
    return name if (name := _ALIASES.get(name, name)) in AGENTS else given


def find_agent(given: str, among: Mapping[str, A]) -> tuple[str, A]:
    if (name := canonical_name(given)) not in among:
        others = "Any other agent can be given the MCP server `orkas-bridge --agent NAME`."
        hint = did_you_mean(name, among, others)
        raise OrkasError("unknown_agent", f"This works for {', '.join(among)}, and not for {given!r}. {hint}")
    return name, among[name]
