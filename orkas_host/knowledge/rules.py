"""How the user's rules name a document."""

import os
from collections.abc import Callable

from orkas_host.engine.tools import Call, ResolvedArgument
from orkas_host.safety.permissions.policy import Policy
from orkas_host.tools.signatures import READ_KNOWLEDGE


def readable_under(policy: Policy | None) -> Callable[[str], bool]:
    """A search must not be a way around a rule on `read_knowledge`."""
    if policy is None or not (rules := policy.rules()):
        return lambda _path: True

    def is_readable(path: str) -> bool:
        return policy.allows_unasked(rules, Call("", READ_KNOWLEDGE.name, {"path": path}, meanings_of(path)))

    return is_readable


def meanings_of(path: str) -> dict[str, ResolvedArgument]:
    return {"path": ResolvedArgument((path,), (os.path.basename(path),))}
