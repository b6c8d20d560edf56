from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import is_name

_RESERVED = ("commander", "user")


@dataclass(frozen=True)
class Run:
    """One dispatch of one agent. Its workspace and environment are the caller's, never the service's."""

    agent: str
    workspace: Path
    environment: Mapping[str, str] = field(repr=False)
    umask: int = 0o022

    def __post_init__(self) -> None:
        if not is_name(self.agent) or self.agent.lower() in _RESERVED:
            raise OrkasError(
                "bad_agent",
                f"{self.agent!r} cannot name an agent. Give --agent a name of letters, digits, '.', '_' "
                f"and '-', other than {' or '.join(_RESERVED)}.",
            )
        if not (self.workspace.is_absolute() and self.workspace.is_dir()):
            raise OrkasError("bad_workspace", f"The workspace {self.workspace} is not a folder.")
