"""The items that configure the host: settings, rules, and agents with their allow-lists."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from orkas_host.base import settings
from orkas_host.base.errors import OrkasError
from orkas_host.base.typed_json import parse_as
from orkas_host.groupchat.members import Member, Members
from orkas_host.packages.disabled import edit_disabled, read_disabled
from orkas_host.safety.permissions.allow_lists import AllowList, AllowLists
from orkas_host.safety.permissions.grants import Grants
from orkas_host.safety.permissions.rules import ALLOW, parse_rules
from orkas_host.sync.items import JsonKind, encode_value
from orkas_host.tools.signatures import ALL_SIGNATURES

_OF_ONE_MACHINE = (settings.BACKEND.key, settings.NEWEST_LANDLOCK.key)
"""A back end that another system lacks would leave scripts there unconfined."""
_CUSTOM = "custom/"


class SettingItems(JsonKind):
    name = "setting"

    def read_values(self) -> Mapping[str, Any]:
        values = settings.read_settings(self.folders).items()
        return {key: value for key, value in values if key not in _OF_ONE_MACHINE}

    def write_value(self, name: str, value: Any) -> None:
        if value is None:
            settings.remove_setting(self.folders, name)
        else:
            settings.write_setting(self.folders, name, str(value))

    def why_value_needs_consent(self, name: str, old: Any, new: Any) -> str | None:
        return "That setting can widen rights." if settings.known_setting(name).can_widen_rights else None


class RuleItems(JsonKind):
    """A rule has no name, and its order does not matter. So an edit deletes one rule, and adds another."""

    name = "rule"

    def read_values(self) -> Mapping[str, Any]:
        return settings.read_rule_entries(self.folders, _rules_by_name)

    def write_value(self, name: str, value: Any) -> None:
        if value is None:
            settings.remove_rule_entries(self.folders, lambda entry: _name_of(entry) == name)
            return
        try:
            parse_rules([value], ALL_SIGNATURES)
        except ValueError as error:  # One bad rule would have every call refused.
            raise OrkasError("bad_item", f"It cannot be used here: {error}.") from error
        settings.add_rule_entries(self.folders, [value])

    def why_value_needs_consent(self, name: str, old: Any, new: Any) -> str | None:
        allows = str((new or old).get("action")).strip().lower() == ALLOW
        return "That loosens your rules." if allows == (new is not None) else None


class AgentItems(JsonKind):
    """A member travels with its allow-lists, since without them it could use everything."""

    name = "agent"

    def read_values(self) -> Mapping[str, Any]:
        members = {member.name.casefold(): asdict(member) for member in Members(self.folders).all()}
        lists = AllowLists(self.folders).all()
        return {
            name: {"member": members.get(name), "lists": asdict(lists.get(name, AllowList()))}
            for name in (*members, *lists)
        }

    def write_value(self, name: str, value: Any) -> None:
        fields = value or {"member": None, "lists": {}}
        member, lists = (
            fields["member"] and parse_as(Member, fields["member"]),
            parse_as(AllowList, fields["lists"]),
        )
        with (store := Members(self.folders)).transaction() as members:
            if old := store.find(name):
                del members[old.name]
            if member:
                AllowLists(self.folders).change(name, **vars(lists))
                members[member.name] = member
        if not member:
            AllowLists(self.folders).change(name, **vars(lists))
            if old:
                Grants(self.folders).revoke(lambda grant: (grant.agent or "").casefold() == name)

    def why_value_needs_consent(self, name: str, old: Any, new: Any) -> str | None:
        before, after = (each or {"member": None, "lists": {}} for each in (old, new))
        if _command_of(after["member"]) not in (None, _command_of(before["member"])):
            return "It starts an external agent, which is not confined."
        for kind, patterns in before["lists"].items():
            now = after["lists"].get(kind)
            if patterns is not None and (now is None or not {*now} <= {*patterns}):
                return "That widens or removes an allow-list."
        return None


class DisabledSkillItems(JsonKind):
    """These are for custom skills. A package's travel with the package."""

    name = "disabled"

    def read_values(self) -> Mapping[str, Any]:
        return {
            key.removeprefix(_CUSTOM): True for key in read_disabled(self.folders) if key.startswith(_CUSTOM)
        }

    def write_value(self, name: str, value: Any) -> None:
        with edit_disabled(self.folders) as keys:
            (keys.add if value else keys.discard)(_CUSTOM + name)


def _rules_by_name(entries: object) -> dict[str, object]:
    parse_rules(entries, None)
    return {_name_of(entry): entry for entry in (entries if isinstance(entries, list) else [entries])}


def _name_of(rule: object) -> str:
    return hashlib.sha256(encode_value(rule)).hexdigest()[:10]


def _command_of(member: Mapping[str, Any] | None) -> tuple[str, ...] | None:
    return (member["cli"], *member["options"]) if member and member["cli"] else None
