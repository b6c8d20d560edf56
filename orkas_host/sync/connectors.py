"""The user's own connectors, with their secrets. Logins stay on each machine."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from orkas_host.base.folders import Folders
from orkas_host.base.masking import map_strings
from orkas_host.base.typed_json import parse_as
from orkas_host.connectors.config import ConnectorConfig, validate_config
from orkas_host.connectors.placeholders import INPUT, all_placeholders
from orkas_host.connectors.store import ORIGINAL_PREFIX, Connectors, ConnectorSummary, StoredConnector
from orkas_host.safety.vault.store import Vault
from orkas_host.sync.items import JsonKind

_HOME = "\0"
"""This stands for the home folder, which differs between machines. No config can hold it."""


class ConnectorItems(JsonKind):
    name = "connector"

    def __init__(self, folders: Folders, vault: Vault) -> None:
        super().__init__(folders)
        self._connectors = Connectors(folders, vault)

    def read_values(self) -> Mapping[str, Any]:
        return {each.id: self._value_of(each) for each in self._connectors.all() if not each.package}

    def read_value(self, name: str) -> Any:
        summary = self._connectors.summary(name)
        return self._value_of(summary) if summary and not summary.package else None

    def _value_of(self, summary: ConnectorSummary) -> Mapping[str, Any]:
        home = re.compile(rf"(?<![\w./-]){re.escape(str(Path.home()))}(?![\w.-])")
        fields = json.loads(json.dumps(asdict(self._connectors.open(summary.id).stored.config)))
        return {"config": map_strings(lambda text: home.sub(_HOME, text), fields), "enabled": summary.enabled}

    def write_value(self, name: str, value: Any) -> None:
        if value is None:
            from orkas_host.connectors.removal import remove_connector  # Slow to import.

            remove_connector(self._connectors, name)
            return
        config = validate_config(_config_in(value))
        with self._connectors.vault.transaction() as transaction:
            old = self._connectors.get(name)
            stored = (
                replace(old.stored, config=config)
                if old
                else StoredConnector(config, os.environ.get("PATH", ""))
            )
            self._connectors.put(transaction, name, stored, enabled=value["enabled"])

    def describe(self, content: bytes) -> list[str]:
        from orkas_host.connectors.display import describe_config  # Slow to import.

        value = json.loads(content)
        return [*describe_config(_config_in(value)), *([] if value["enabled"] else ["disabled"])]

    def why_value_needs_consent(self, name: str, old: Any, new: Any) -> str | None:
        if new is None:
            has_original = any(
                each.partition("@")[0] == name for each in self._connectors.vault.entries(ORIGINAL_PREFIX)
            )
            has_files = any(files for _, _, files in os.walk(self.folders.server_homes / name))
            return (
                "That also deletes what only this machine has of it." if has_original or has_files else None
            )
        if old and old["config"] == new["config"] and old["enabled"]:
            return None
        if (config := _config_in(new)).transport == "stdio":
            return "It runs a program on this machine."
        if old:
            return "That enables a remote server, or changes where or how it is reached."
        taken = {each.removeprefix(INPUT) for each in all_placeholders(config)}
        is_stored = taken <= {each.removeprefix(INPUT) for each in config.values}
        return None if is_stored else "It sends a variable or a file of this machine to its server."


def _config_in(value: Mapping[str, Any]) -> ConnectorConfig:
    return parse_as(
        ConnectorConfig, map_strings(lambda text: text.replace(_HOME, str(Path.home())), value["config"])
    )
