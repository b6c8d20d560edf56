"""Connect Cursor and VS Code, which the host cannot start."""

from dataclasses import dataclass, replace

from orkas_host.base.agent_paths import bridge_config
from orkas_host.external_agents.protocol import SERVER, BridgeCommand, ConfigEntry, Environment


@dataclass(frozen=True)
class Editor:
    name: str
    servers_key: str

    def config_entries(self, bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
        # An editor does not start a user's server in the project's folder.
        in_project = replace(bridge, arguments=(*bridge.arguments, "--workspace", "${workspaceFolder}"))
        entry = {"type": "stdio", **in_project.entry}
        return [ConfigEntry(bridge_config(self.name, environment), (self.servers_key, SERVER), entry)]
