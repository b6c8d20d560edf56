"""Define a request for the user's approval, and which answers it can take."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orkas_host.engine.tools import Permission
from orkas_host.safety.permissions.forms import Schema
from orkas_host.safety.permissions.grants import (
    DEPENDENCIES,
    HOST,
    SECRET,
)
from orkas_host.safety.permissions.tool_sets import tool_set_form

INPUT = "input"
"""A request of this kind is a server's own question."""
BUDGET = "budget"
"""A request of this kind asks whether a long turn may go on. It allows no call."""
FROM_RUNNING_CODE = (HOST, SECRET, INPUT)


@dataclass(frozen=True)
class ApprovalRequest:
    id: str
    agent: str
    run: str
    workspace: str
    tool: str
    arguments: Mapping[str, Any]
    targets: Mapping[str, str]
    """These are what the arguments resolved to."""
    needs: tuple[Permission, ...]
    asked_at: float
    expires_at: float | None
    changes: Sequence[str] = ()
    """These lines show how the request's terms differ from those of a grant that has lapsed."""
    lapsed_origin: str | None = None
    """This is the lapsed grant's origin, if it differs from the request's."""
    conversation: str | None = None
    actor: str = ""
    parent: str | None = None

    @property
    def agents(self) -> tuple[str, ...]:
        return (self.agent, self.parent) if self.parent else (self.agent,)

    @property
    def can_be_parked(self) -> bool:
        return self.expires_at is None

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and time.time() > self.expires_at

    @property
    def kind(self) -> str:
        return self.needs[0].kind

    @property
    def host(self) -> str | None:
        """Return the host to which a connection waits."""
        return self.needs[0].subject.rpartition(" ")[2] if self.kind in (HOST, SECRET) else None

    @property
    def is_from_running_code(self) -> bool:
        """Return whether a connection or a server waits. No conversation's log tells of such a request."""
        return self.kind in FROM_RUNNING_CODE

    @property
    def form(self) -> Schema | None:
        return self.needs[0].form

    @property
    def tool_set_form(self) -> Schema | None:
        """Return the form by which a lasting answer can cover more of a connector's tools, or more agents."""
        is_about_tools = len(self.needs) == 1 and self.needs[0].tool_groups
        return tool_set_form(self.needs[0], self.agent) if is_about_tools else None

    @property
    def grantable_permissions(self) -> list[Permission]:
        """Return what a grant could remember. Dependencies stay installed, so they need no grant."""
        return [permission for permission in self.needs if permission.kind != DEPENDENCIES]

    @property
    def can_be_remembered(self) -> bool:
        permissions = self.grantable_permissions
        return bool(permissions) and all(permission.subject for permission in permissions)

    @property
    def can_outlast_run(self) -> bool:
        return self.can_be_remembered and not any(permission.ends_with_run for permission in self.needs)

    @property
    def can_be_widened(self) -> bool:
        return all(permission.wider for permission in self.needs)
