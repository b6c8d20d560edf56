"""The names that a shell completes. Each imports what it needs, so that no command starts slower for it."""

import os

from orkas_host.base.completion import name_completer
from orkas_host.base.folders import Folders


@name_completer
def skills(folders: Folders) -> list[str]:
    from orkas_host.projects.current import library_at

    return [skill.id for skill in library_at(folders, os.environ).for_caller().listed]


def _connector_ids(folders: Folders) -> list[str]:
    from orkas_host.connectors.store import Connectors
    from orkas_host.projects.current import current_folder
    from orkas_host.safety.permissions.callers import caller
    from orkas_host.safety.vault.store import Vault

    return [
        summary.id
        for summary in Connectors(
            folders, Vault(folders, {}), caller(folders), workspace=current_folder()
        ).all()
    ]


connectors = name_completer(_connector_ids)


@name_completer
def secret_owners(folders: Folders) -> list[str]:
    from orkas_host.packages.registry import Registry

    return [*Registry(folders).names(), *_connector_ids(folders)]


@name_completer
def members(folders: Folders) -> list[str]:
    from orkas_host.groupchat.members import Members

    return [member.name for member in Members(folders).all()]


@name_completer
def conversations(folders: Folders) -> list[str]:
    from orkas_host.conversations.store import ConversationStore

    return ConversationStore(folders).ids()


@name_completer
def requests(folders: Folders) -> list[str]:
    from orkas_host.safety.permissions.approvals import Approvals

    return [request.id for request in Approvals(folders).waiting()]
