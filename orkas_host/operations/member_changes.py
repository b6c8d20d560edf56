"""Making, changing and removing members. Only the user can."""

import os
from dataclasses import replace
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.external_agents.registry import AGENTS, COMMAND_LINE_AGENTS, canonical_name, find_agent
from orkas_host.groupchat.members import MAX_DESCRIPTION, MAX_INSTRUCTIONS, Member, Members
from orkas_host.groupchat.subagents import member_from
from orkas_host.operations import agent_connections
from orkas_host.packages.library import Library
from orkas_host.providers.endpoints import Endpoints, check_known
from orkas_host.safety.permissions.allow_lists import AllowLists, Patterns
from orkas_host.safety.permissions.callers import require_user
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.runs import parse_agent_name
from orkas_host.safety.vault.store import Vault
from orkas_skills.resolver import choose

_RESERVED = ("host", "worker")


def get(folders: Folders, name: str) -> Member:
    require_user(folders, "see a member's instructions")
    return Members(folders).get(name)


def create(folders: Folders, member: Member, **lists: Patterns) -> Member:
    """Create a member. Its allow-lists are stored first, so that it is never unlimited."""
    require_user(folders, "make an agent")
    if parse_agent_name(member.name).casefold() in _RESERVED or member.name.endswith((".", "-")):
        raise OrkasError("bad_agent", f"{member.name} could not be told apart in a chat. Give another name.")
    member = _checked(folders, member)
    with (store := Members(folders)).transaction() as members:
        if old := store.find(member.name):
            raise OrkasError("name_taken", f"There is a member {old.name}. `orkas agent edit` changes it.")
        AllowLists(folders).change(member.name, **lists)
        members[member.name] = member
    return member


def from_subagent(folders: Folders, name: str, reference: str) -> tuple[Member, Patterns]:
    """Return a member that is not stored yet, with its tools. A subagent comes before a skill of its name."""
    skills = Library(folders, os.environ).for_caller()
    subagents = [skill for skill in skills.matching(reference) if skill.kind == "subagent"]
    return member_from(name, choose(subagents, reference) if subagents else skills.get(reference))


def edit(folders: Folders, name: str, **changes: Any) -> Member:
    require_user(folders, "change an agent")
    with (store := Members(folders)).transaction() as members:
        old = store.get(name)
        if canonical_name(changes.get("cli", old.cli)) != old.cli:  # These settings were for the old CLI.
            changes = {"options": (), "provider": "", "model": ""} | changes
        members[old.name] = new = _checked(folders, replace(old, **changes))
    return new


def remove(folders: Folders, name: str) -> tuple[Member, bool]:
    """Return the member, and whether its allow-lists and grants went too. An outside namesake keeps them."""
    require_user(folders, "remove an agent")
    with (store := Members(folders)).transaction() as members:
        member = members.pop(store.get(name).name)
        _check_is_idle(folders, member)
    folded = member.name.casefold()
    if folded in (*AGENTS, *(each.runs_as.casefold() for each in agent_connections.connections(folders))):
        return member, False
    Grants(folders).revoke(lambda grant: (grant.agent or "").casefold() == folded)
    AllowLists(folders).change(member.name, skills=None, connectors=None, tools=None)
    return member, True


def _check_is_idle(folders: Folders, member: Member) -> None:
    """Refuse to remove a busy member, whose turn would go on without its allow-lists."""
    from orkas_host.conversations.store import ConversationStore
    from orkas_host.groupchat.room import Room  # Slow to import.

    store = ConversationStore(folders)
    for id in store.active_ids():
        busy = (actor for actor in Room(store.events(id)).actors.values() if actor.can_be_stopped)
        if any(actor.joined.agent.casefold() == member.name.casefold() for actor in busy):
            advice = f"First run: orkas conversation stop {id}"
            raise OrkasError("at_work", f"{member.name} is at work, so it was not removed. {advice}")


def _checked(folders: Folders, member: Member) -> Member:
    vault = Vault(folders, os.environ)
    if member.provider and not member.cli:
        check_known([member.provider], Endpoints(vault).listed(os.environ))
    vault.learn_secrets()
    text = "\n".join([member.instructions, member.description, *member.options])
    length = len(member.instructions)
    faults = {
        "A member on the engine needs --instructions that are not empty.": not (length or member.cli),
        f"Instructions have up to {MAX_INSTRUCTIONS:,} characters.": length > MAX_INSTRUCTIONS,
        f"A description has up to {MAX_DESCRIPTION} characters.": len(member.description) > MAX_DESCRIPTION,
        "That text is not UTF-8.": "\0" in text or "\N{REPLACEMENT CHARACTER}" in text,
        "That holds one of your secrets, which would be stored in the clear.": masked(text) != text,
        "An external agent has its own provider, so leave out --provider.": member.cli and member.provider,
        "Options after -- are for an external agent. Give --cli.": member.options and not member.cli,
    }
    for fault in (fault for fault, holds in faults.items() if holds):
        raise OrkasError("bad_agent", fault)
    return replace(member, cli=find_agent(member.cli, COMMAND_LINE_AGENTS)[0]) if member.cli else member
