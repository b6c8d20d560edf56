"""Connect Cursor and VS Code, which the host cannot start."""

from dataclasses import dataclass, replace

from orkas_host.base.agent_paths import bridge_config
from orkas_host.external_agents.protocol import SERVER, BridgeCommand, ConfigEntry, Environment


@dataclass(frozen=True)
class Editor:
    name: str
    servers_key: str
    workspace_option: tuple[str, ...] = ()
    """An editor starts a user's server outside the project. Without this, the bridge asks for its roots."""

    def config_entries(self, bridge: BridgeCommand, environment: Environment) -> list[ConfigEntry]:
        in_project = replace(bridge, arguments=(*bridge.arguments, *self.workspace_option))
        entry = {"type": "stdio", **in_project.entry}
        return [ConfigEntry(bridge_config(self.name, environment), (self.servers_key, SERVER), entry)]
