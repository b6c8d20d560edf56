"""Turn a plugin's entry for an MCP server into a connector's config."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.untyped_json import dict_at
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.importing.config_files import ServerEntry
from orkas_host.connectors.importing.entries import config_of, is_enabled
from orkas_host.connectors.placeholders import INPUT, all_placeholders, escape_placeholders
from orkas_host.connectors.plugin_servers import DATA, ROOT
from orkas_host.packages.records import PluginSetting
from orkas_pkg.plugins.folder import PluginFolder

_SPELLINGS = {
    r"\$\{(?:(?:CLAUDE_|CODEX_|CURSOR_)?PLUGIN_ROOT|extensionPath)(?::-[^{}]*)?\}": ROOT,
    r"\$\{(?:CLAUDE_)?PLUGIN_DATA(?::-[^{}]*)?\}": DATA,
    r"\$\{workspacePath\}": "${workspaceFolder}",
    r"\$\{(?:/|pathSeparator)\}": "/",
}
_READS_A_FILE = "It would read a file of yours."
_SETTING = re.compile(r"\$\{user_config\.(\w+)\}")


def server_config(folder: PluginFolder, fields: Any, settings: Sequence[PluginSetting]) -> ConnectorConfig:
    """Read an entry in any agent's dialect. Settings that a local server does not name become variables."""
    if "envFile" in {*dict_at(fields), *dict_at(fields, "transport")}:
        raise OrkasError("bad_connector", _READS_A_FILE)
    text = json.dumps(fields)
    for pattern, placeholder in _SPELLINGS.items():
        text = re.sub(pattern, placeholder, text)
    placeholders = {setting.name: json.dumps(_placeholder_for(setting))[1:-1] for setting in settings}
    fields = json.loads(
        _SETTING.sub(lambda match: placeholders.get(match[1], f"${{{INPUT}{match[1]}}}"), text)
    )
    if (
        isinstance(fields, dict)
        and fields.get("command")
        and isinstance(env := fields.get("env") or {}, dict)
    ):
        fields["env"] = _with_settings(
            env, [each for each in settings if each.name not in _SETTING.findall(text)]
        )
    root = folder.layout.tree / folder.place
    if not is_enabled(entry := ServerEntry(root / ".mcp.json", "", fields, root, {})):
        raise OrkasError("bad_connector", "Its plugin has switched it off.")
    if isinstance(fields, dict) and fields.get("url") == "":
        raise OrkasError("bad_connector", "It has no address.")
    config = config_of(entry)
    if any(name.startswith("file:") for name in all_placeholders(config)):
        raise OrkasError("bad_connector", _READS_A_FILE)
    return replace(config, folder=config.folder.replace(str(root), ROOT))


def scripts_of(folder: PluginFolder, config: ConnectorConfig) -> tuple[str, ...]:
    """Return the paths in the tree that a server's command names."""
    words = [*config.command]
    if config.folder.startswith(ROOT):
        words += [f"{config.folder}/{word}" for word in words[1:] if re.fullmatch(r"[\w./-]+\.\w+", word)]
    paths = (folder.path(f".{word.removeprefix(ROOT)}") for word in words if word.startswith(f"{ROOT}/"))
    return tuple(path for path in paths if path and not path.startswith(os.pardir))


def _placeholder_for(setting: PluginSetting) -> str:
    """The value of a setting that is named like its variable may also come from that, as in Gemini CLI."""
    default = f"${{{setting.variable}:-}}" if setting.name == setting.variable else ""
    if re.fullmatch(r"([^{}]|\{[^{}]*\})+", setting.default):
        default = escape_placeholders(setting.default)
    return f"${{{INPUT}{setting.key}{'' if setting.is_required and not default else f':-{default}'}}}"


def _with_settings(env: Mapping[str, Any], settings: Sequence[PluginSetting]) -> dict[str, Any]:
    given = {each.variable: _placeholder_for(replace(each, is_required=False)) for each in settings}
    passed_on = {name for name in given if env.get(name) in (f"${name}", f"${{{name}}}")}
    return given | {name: value for name, value in env.items() if name not in passed_on}
