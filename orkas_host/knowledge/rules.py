"""Apply the user's permission rules to documents."""

import os
from collections.abc import Callable

from orkas_host.engine.tools import Call, ResolvedArgument
from orkas_host.safety.permissions.policy import Policy
from orkas_host.tools.signatures import READ_KNOWLEDGE


def readable_under(policy: Policy | None) -> Callable[[str], bool]:
    """Return a test for paths, so that a search is no way around a rule on `read_knowledge`."""
    if policy is None or not (rules := policy.rules()):
        return lambda _path: True

    def is_readable(path: str) -> bool:
        return policy.allows_without_asking(
            rules, Call("", READ_KNOWLEDGE.name, {"path": path}, resolve_path(path))
        )

    return is_readable


def resolve_path(path: str) -> dict[str, ResolvedArgument]:
    return {"path": ResolvedArgument((path,), (os.path.basename(path),))}
