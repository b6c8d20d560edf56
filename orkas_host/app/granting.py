"""Widening rights before anyone has asked. Only the user can."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from orkas_host.app.library import Library
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.safety.approvals import Approvals
from orkas_host.safety.callers import require_user
from orkas_host.safety.grants import FOLDER, Grant, Grants
from orkas_host.safety.runs import USER, agent_name
from orkas_host.safety.sandbox.protected import Protected
from orkas_host.tools.rights import network_need
from orkas_skills.errors import SkillError


def grant_folder(
    folders: Folders, environment: Mapping[str, str], folder: Path, agent: str | None, *, writable: bool
) -> Grant:
    require_user(folders, "grant a folder")
    real = os.path.realpath(os.path.expanduser(folder))
    if reason := Protected(folders, environment).why_closed(real):
        raise OrkasError("protected", f"{folder} can never be granted: {reason}.")
    if not os.path.isdir(real):
        advice = "Grant the folder that holds it." if os.path.exists(real) else "Create it first."
        raise OrkasError("no_such_folder", f"{folder} is not a folder. {advice}")
    who = agent if agent in (None, USER) else agent_name(agent or "")
    return Grants(folders).add(Grant(FOLDER, real, who, writable=writable))


def grant_network(folders: Folders, name: str, agent: str) -> Grant:
    """`name` is a package's, or a skill's."""
    require_user(folders, "grant the network")
    skills = Library(folders, {}).for_agents()
    meant = [skill for skill in skills.everything if skill.shelf.origin and skill.shelf.label == name]
    with suppress(*([SkillError] if meant else [])):
        meant.append(skills.meant_by(name))
    need, *others = dict.fromkeys(map(network_need, meant))
    if others:
        ids = f"{meant[0].qualified_id} or {meant[-1].qualified_id}"
        raise OrkasError("ambiguous", f"{name} names a package, and a skill outside it. Give {ids}.")
    grant = Grants(folders).add(Grant(need.kind, need.subject, agent_name(agent), need.origin))
    Approvals(folders).release_granted()
    return grant


def attachments(folders: Folders, environment: Mapping[str, str], paths: Iterable[Path]) -> tuple[str, ...]:
    """The real paths, which one run's scripts may read."""
    reals = tuple(map(os.path.realpath, paths))
    for real in reals:
        require_user(folders, "attach files")
        if reason := Protected(folders, environment).why_closed(real):
            raise OrkasError("protected", f"{real} can never be attached: {reason}.")
    return reals
