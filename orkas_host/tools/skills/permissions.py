"""What a skill is to the policy and the sandbox: its names, its owner, and the files that come with it."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from orkas_host.base.paths import is_within
from orkas_host.engine.tools import Permission, ResolvedArgument
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.permissions.grants import package_subject
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_skills import files
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, SkillSource, T, Tier

TO_RUN_UNCONFINED = Permission(
    "unconfined",
    "Nothing would confine the script (`orkas doctor` says why), so it would have all your "
    "rights: your files, your keys and the network.",
)

_requests = WeakKeyDictionary[object, dict[str, SandboxRequest]]()


def resolve_arguments(
    skills: SkillSet[T], named: Skill[T], argument: str, file: Path | None
) -> tuple[Skill[T], dict[str, ResolvedArgument]]:
    """Return the skill that holds the file, even one reached as `../other/x`, and its names for rules."""
    skill = files.owning_skill(skills, named, file) if file else named
    aliases = (skill.name, skill.path.name, named.name, named.id, named.qualified_id, skill.source.label)
    found = {"skill": resolved_in(skill.source, (skill.qualified_id, skill.id), aliases)}
    if file:
        place = os.path.relpath(file, os.path.realpath(skill.folder))
        found[argument] = ResolvedArgument((place,), (file.name, str(file)))
    return skill, found


def resolved_in(
    source: SkillSource[Tier], names: tuple[str, ...], aliases: tuple[str, ...]
) -> ResolvedArgument:
    """A rule that restricts a name holds for a project's namesake too, and one that allows it does not."""
    if not source.project:
        return ResolvedArgument(names, aliases)
    as_the_users = names[0].replace(source.label, source.name, 1)
    return ResolvedArgument(names[:1], (*names[1:], *aliases, as_the_users, source.name))


def network_owner(source: SkillSource[Tier], skill: Skill[T] | None = None) -> NetworkOwner:
    """Return whose network a script has. It is the package's, since its skills can run each other."""
    if source.origin or source.project or skill is None:
        hosts = source.project.hosts if source.project else ()
        return NetworkOwner(source.owner, package_subject(source.owner), source.origin, hosts)
    return NetworkOwner(skill.qualified_id, f"skill {source.label}:{skill.place}")


def detailed_permission(kind: str, question: str, details: Sequence[str] = ()) -> Permission:
    """Return a permission whose approval lapses if the details change while it waits."""
    digest = hashlib.sha256(ascii(details).encode()).hexdigest()
    return Permission(kind, question, origin=digest, details=tuple(details))


def sandbox_request(skills: SkillSet[T], skill: Skill[T]) -> SandboxRequest:
    """Return the request for a skill's files. It is cached, since a source may hold thousands of skills."""
    known = _requests.setdefault(skills, {})
    if skill.key not in known:
        root, folder = str(skill.source.root), str(skill.folder)
        paths = {root: Access.READ, **dict(_access_to_neighbours(skills, skill)), folder: Access.READ}
        listable = [os.path.realpath(root), os.path.realpath(folder)]
        linked = sorted(_linked_custom_skills(skills))
        known[skill.key] = SandboxRequest(paths=paths, never_writable=linked, listable=listable)
    return known[skill.key]


def _access_to_neighbours(skills: SkillSet[T], skill: Skill[T]) -> Iterator[tuple[str, Access]]:
    source = skill.source
    for other in (other for other in skills.everything if other.source is source and other is not skill):
        if not skills.may_use(other):
            yield str(other.path), Access.NONE
        elif other.may_be_linked and not source.origin and _lies_elsewhere(other.folder, source):
            yield str(other.folder), Access.READ
        if other.private_files and not source.origin:  # Unrelated skills may each keep a key.
            yield from ((f"{other.folder}/{name}", Access.NONE) for name in other.private_files)
    yield from (
        (path, Access.NONE) for path in ([] if source.origin else files.private_files_in(source.root))
    )


def _linked_custom_skills(skills: SkillSet[T]) -> Iterator[str]:
    """Yield the real paths of custom skills. Agents read them and grants cover them, wherever they lie."""
    if first := next((skill for skill in skills.everything if skill.tier == "custom"), None):
        yield os.path.realpath(first.source.root)
    for skill in (skill for skill in skills.everything if skill.may_be_linked and skill.tier == "custom"):
        if _lies_elsewhere(skill.file, skill.source):
            yield from map(os.path.realpath, (skill.folder, skill.file))


def _lies_elsewhere(path: Path, source: SkillSource[Tier]) -> bool:
    return not is_within(os.path.realpath(path), os.path.realpath(source.root))
