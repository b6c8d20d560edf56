"""Whose code a confined child is, which decides the grants and the hosts that it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orkas_host.base.names import PROJECT_CONNECTOR_PREFIX, short_name, users_ids
from orkas_host.engine.tools import Permission
from orkas_host.safety.permissions.grants import BUILD_OF, SERVER_PREFIX, package_subject
from orkas_host.safety.permissions.runs import USER

BUILD_PREFIX, CONNECTOR_PREFIX, REMOTE_SHELL_PREFIX = "build:", "mcp:", "shell@"


@dataclass(frozen=True)
class NetworkOwner:
    name: str
    """This is how `orkas grants add --network` and rules name it."""
    subject: str
    """This is how grants and questions name it, such as `package pdf`."""
    origin: str = ""
    """Its grants lapse when this changes: a package's source, or a connector's revision."""
    hosts: Sequence[str] = ()
    """It reaches these unasked."""
    indexes: Callable[[], Sequence[str]] = tuple
    """It reaches these unasked too, even at a private address, where a company's mirror lies."""

    @property
    def aliases(self) -> tuple[str, ...]:
        """A rule that restricts the user's package or connector holds for a project's namesake too."""
        if self.name.startswith(CONNECTOR_PREFIX + PROJECT_CONNECTOR_PREFIX):
            short = short_name(self.name.removeprefix(CONNECTOR_PREFIX))
            return tuple(CONNECTOR_PREFIX + each for each in (short, *users_ids(short)))
        return (self.name.partition("@")[0],)

    @property
    def is_server(self) -> bool:
        return self.subject.startswith(SERVER_PREFIX)

    @property
    def is_build(self) -> bool:
        return self.name.startswith(BUILD_PREFIX)

    @property
    def description(self) -> str:
        if self.is_server:
            return f"The {self.subject}, which all agents share,"
        return f"The {self.subject}, from {self.origin}," if self.origin else f"The {self.subject}"

    def grant_command(self, agent: str, host: str) -> list[str]:
        grantee = "all" if agent == USER or self.is_server or self.is_build else agent
        return ["orkas", "grants", "add", "--agent", grantee, "--network", self.name, "--host", host]

    def secret_command(self, name: str) -> list[str]:
        return ["orkas", "secret", "set", name, "--for", self.name.removeprefix(CONNECTOR_PREFIX)]

    def permission(self, kind: str, detail: str, question: str = "") -> Permission:
        return Permission(kind, question, f"{self.subject} {detail}", self.origin)


SHELL_OWNER = NetworkOwner("shell", "agent's shell")


def remote_shell_owner(machine: str) -> NetworkOwner:
    """A remote shell has grants of its own, since it reads other files and has another localhost."""
    return NetworkOwner(REMOTE_SHELL_PREFIX + machine, f"{SHELL_OWNER.subject} on {machine}")


def server_owner(id: str, revision: str) -> NetworkOwner:
    return NetworkOwner(CONNECTOR_PREFIX + id, SERVER_PREFIX + id, revision)


def build_owner(package: str) -> NetworkOwner:
    return NetworkOwner(BUILD_PREFIX + package, BUILD_OF + package_subject(package))
