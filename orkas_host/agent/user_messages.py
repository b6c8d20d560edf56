"""Turning what the user has typed into messages for the bus, after checking that a turn can start."""

import os
import re
from collections.abc import Sequence

from orkas_host.agent.actor_config import chosen_endpoints, no_provider_error, profile_rows_for, run_as
from orkas_host.agent.plugin_configs import ProvidersConfig
from orkas_host.agent.services import AgentServices
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.typed_json import parse_as
from orkas_host.engine.events import HOST, Began, Joined, Told
from orkas_host.groupchat.dispatch_tools import join_event
from orkas_host.groupchat.members import Members
from orkas_host.groupchat.mentions import parse_mentions
from orkas_host.groupchat.room import Room
from orkas_host.projects.current import library_at
from orkas_host.providers.endpoints import Endpoints
from orkas_host.safety.permissions.runs import COMMANDER, Run
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.safety.vault.store import Vault
from orkas_skills import reading
from orkas_skills.errors import SkillError

_SLASH = re.compile(r"/([\w.:-]+)(\s|$)")


def recipients_of(text: str, room: Room, members: Members) -> tuple[list[Joined], str]:
    """Return the mentioned actors, or else the one that has the floor, and the text after the mentions."""
    if room.opened.agent != COMMANDER:
        return [room.lead.joined], text
    known = {each.name: join_event(each.name) for each in members.all()}
    known |= {id: each.joined for id, each in room.actors.items() if each.joined.agent in known}
    names, rest = parse_mentions(text, [COMMANDER, *known])
    return [known.get(name, room.lead.joined) for name in names or [room.floor]], rest


def check_can_start(services: AgentServices, run: Run, began: Began, joined: Joined) -> None:
    (vault := Vault(services.folders, run.environment)).learn_secrets()
    if (member := Members(services.folders).find(joined.agent)) and member.cli:
        return
    if member and member.provider and member.provider not in Endpoints(vault).listed(run.environment):
        advice = f"To fix that: orkas agent edit {member.name} --provider ''"
        raise OrkasError(
            "unknown_provider", f"{member.name}'s provider, {member.provider}, is gone. {advice}"
        )
    rows = profile_rows_for(services.folders, began, joined, member)
    configs = [parse_as(ProvidersConfig, row.config) for row in rows if row.plugin == "providers"]
    found = [chosen_endpoints(vault, each, run.environment) for each in configs]
    if not (any(found) or services.plugins.embedded or not all(row.is_builtin for row in rows)):
        raise no_provider_error()


def message_to(recipients: Sequence[Joined], text: str) -> Told:
    first, *others = (each.actor for each in recipients)
    return Told(masked(text), actor=first, also=tuple(others))


def slash_skill_messages(text: str, services: AgentServices, run: Run, joined: Joined) -> list[Told]:
    if not (slash := _SLASH.match(text)):
        return []
    skills = services.tools.engine_skills_for(run_as(joined, run)).current()
    if os.path.lexists(f"/{slash[1]}") and all(each.name != slash[1] for each in skills.everything):
        return []  # This is a path, as in "/tmp is full".
    try:
        key = skills.find(slash[1]).key
    except SkillError:
        user_skills = library_at(services.folders, run.environment, run.workspace).for_user()
        user_skills.matching(slash[1])  # On a miss, its advice is for the user, and not for a model.
        raise
    skill = (skills := skills.with_invoked({key})).get(slash[1])
    instruction = reading.invocation(skills, skill, text[slash.end() :])
    return [Told(sanitize_text(instruction), HOST, skill=key, actor=joined.actor)]
