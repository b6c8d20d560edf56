"""Names of packages and agents must be safe as a folder's name, and as a word in a command."""

import re

CUSTOM_CONNECTOR_PREFIX = "custom-"
"""This starts the id of each connector that the user has defined."""
PLUGIN_CONNECTOR_PREFIX = "plugin-"
PROJECT_CONNECTOR_PREFIX = "project-"

_NAME = re.compile(r"[^\W_][\w.-]{0,63}")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def name_from(text: str) -> str:
    """Turn `text` into a valid name, which is empty if it has no letter or digit."""
    return re.sub(r"[^\w.-]+", "-", text).strip("._-")[:64]


def plugin_connector_id(package: str, server: str) -> str:
    return PLUGIN_CONNECTOR_PREFIX + "-".join(dict.fromkeys((package.lower(), server)))


def project_connector_id(project: str, *names: str) -> str:
    return PROJECT_CONNECTOR_PREFIX + "-".join([*dict.fromkeys(map(str.lower, names)), project])


def short_name(id: str) -> str:
    """Return a connector's id without its prefix, and without its project's id."""
    if id.startswith(PROJECT_CONNECTOR_PREFIX):
        return id.removeprefix(PROJECT_CONNECTOR_PREFIX).rpartition("-")[0]
    is_plugins = id.startswith(PLUGIN_CONNECTOR_PREFIX)
    return id.removeprefix(PLUGIN_CONNECTOR_PREFIX if is_plugins else CUSTOM_CONNECTOR_PREFIX)


def users_ids(name: str) -> tuple[str, str]:
    return CUSTOM_CONNECTOR_PREFIX + name, PLUGIN_CONNECTOR_PREFIX + name


def is_called(id: str | None, connector: str) -> bool:
    return id is not None and connector in (id, short_name(id))


def actor_folder_name(actor: str) -> str:
    """Return an actor's name for use as a folder's. No name holds a `+`, so no two get the same."""
    return actor.replace("#", "+")
