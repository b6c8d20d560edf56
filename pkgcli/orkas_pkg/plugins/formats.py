"""Say where each format of plugin has its manifest, and each format of marketplace its list."""

from collections.abc import Mapping
from typing import Any

CLAUDE, CODEX, GEMINI = ".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "gemini-extension.json"
STANDARD = "plugin.json"
MANIFESTS = (CLAUDE, CODEX, GEMINI, STANDARD)
MARKETPLACES = (".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json")

_PARTS = ("hooks", "mcpServers", "lspServers", "commands", "agents", "userConfig")


def declared_in(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parts of a plugin that a marketplace's entry declares."""
    return {key: entry[key] for key in _PARTS if key in entry}
