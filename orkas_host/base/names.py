"""Names for packages and agents: safe as a folder's name, and as a word in a command."""

import re

CUSTOM = "custom-"
"""Starts the id of each connector that is not the catalogue's."""

_NAME = re.compile(r"[^\W_][\w.-]{0,63}")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def name_from(text: str) -> str:
    """Empty if `text` has no letter or digit."""
    return re.sub(r"[^\w.-]+", "-", text).strip("._-")[:64]


def plain_name(actor: str) -> str:
    """For a folder. No name holds a `+`, so no two actors get the same."""
    return actor.replace("#", "+")
