"""Describe all that a project's install would bring, for the user to agree to."""

import os
from collections.abc import Iterator, Sequence

from orkas_host.base.folders import Folders
from orkas_host.base.installed_packages import install_folders
from orkas_host.base.project_root import MANIFEST
from orkas_host.base.text import pluralize, shorten
from orkas_host.dependencies.messages import describe_packages
from orkas_host.packages.messages import describe_declarations
from orkas_host.projects.manifest import RequestedRights
from orkas_host.projects.project import Project, ProjectPart
from orkas_host.safety.network.hosts import describe_pattern
from orkas_host.safety.permissions.rules import parse_project_rules
from orkas_host.safety.sandbox.messages import describe_build_sandbox
from orkas_host.safety.sandbox.spec import Backend
from orkas_pkg.projects.plan import InstallPlan

MAX_DESCRIPTION = 100
MAX_IMPORTS = 5


def describe_plan(
    folders: Folders, plan: InstallPlan, parts: Sequence[ProjectPart], backend: Backend | None
) -> Iterator[str]:
    if plan.draft.taken_from:
        yield f"{MANIFEST} would take over the entries of {', '.join(plan.draft.taken_from)}."
    yield f"Agents that work in {plan.project.root} would get these, ahead of yours of the same name:"
    describers = {"package": _package, "skill": _skill, "connector": _connector, "rules": _rules}
    for part in parts:
        heading, *lines = describers[part.kind](plan, part)
        is_updated = part.kind == "package" and part.name in plan.draft.updating
        why = " (update)" if is_updated else " (changed)" if part.state == "changed" else ""
        yield f"  {part.title}{why}{heading}"
        yield from (f"    {line}" for line in (*lines, *_imports(part)))
    if any(part.kind == "skill" for part in parts):
        yield from (f"  Each of its own skills {line}" for line in _rights(plan.project.manifest.skills))
    yield from _stored_rights(folders, plan.project, parts)
    if backend:
        yield describe_build_sandbox(backend)


def describe_omissions(plan: InstallPlan) -> Iterator[str]:
    yield from plan.draft.notes
    for title, error in plan.failures.items():
        yield f"Cannot install the {title}: {' '.join(str(error).split())}"


def _package(plan: InstallPlan, part: ProjectPart) -> Iterator[str]:
    entry, fetched = plan.project.manifest.packages[part.name], plan.packages[part.name]
    release, pin = fetched.record.release, fetched.pin
    version = pin.version or (pin.commit or pin.digest or "")[:8]
    yield f", from {release.origin.source} {release.origin.subfolder}".rstrip() + (
        f" at {version}" if version else ""
    )
    contents = release.contents
    lists = {
        "skills": [skill.name for skill in contents.skills if skill.name],
        "commands": [program.name for program in release.programs],
        "slash commands": [file.name for file in contents.files_of("command")],
        "subagents": [file.name for file in contents.files_of("subagent")],
        "not activated": [f"{each.path} ({each.reason})" for each in contents.inactive],
        "settings": [f"{key}={value}" for key, value in entry.settings.items()],
    }
    yield from (f"{label}: {', '.join(names)}" for label, names in lists.items() if names)
    if fetched.declarations:
        yield "needs:"
        yield from describe_declarations(fetched.declarations)
    for place, packages in plan.inferred[part.name].items():
        yield f"{place.rpartition('/')[2] or part.name} needs, at its first use:"
        yield from describe_packages(packages)
    for server in contents.servers:
        from orkas_host.connectors.display import describe_server  # Slow to import.
        from orkas_host.connectors.plugin_servers import config_from_json

        yield f"server {server.name}"
        yield from (f"  {line}" for line in describe_server(config_from_json(server.config)))
    yield from _rights(entry)


def _skill(plan: InstallPlan, part: ProjectPart) -> Iterator[str]:
    skill = plan.skills.get(part.name)
    yield (
        f": {shorten(' '.join(skill.description.split()), MAX_DESCRIPTION)}"
        if skill
        else ", which does not load"
    )
    if packages := plan.skill_needs.get(part.name):
        yield "needs, at its first use:"
        yield from describe_packages(packages)


def _connector(plan: InstallPlan, part: ProjectPart) -> Iterator[str]:
    from orkas_host.connectors.display import describe_server  # Slow to import.
    from orkas_host.connectors.project_servers import config_from

    yield ""
    yield from describe_server(config_from(entry := plan.project.connector_entry(part.name)))
    yield from _rights(RequestedRights(plain=entry.plain))


def _rules(plan: InstallPlan, _part: ProjectPart) -> Iterator[str]:
    project = plan.project
    old, new = (
        [*map(str, parse_project_rules(entries, None))]
        for entries in (project.trust.rules_in(str(project.root)), project.manifest.rules)
    )
    yield f": {pluralize(len(new), 'rule')}"
    yield from new
    yield from (f"no longer: {rule}" for rule in old if rule not in new)


def _imports(part: ProjectPart) -> Iterator[str]:
    if files := [*(path for path, _ in part.imports), *map(os.path.basename, install_folders(part.loads))]:
        more = f" and {len(files) - MAX_IMPORTS:,} more" if files[MAX_IMPORTS:] else ""
        yield f"also uses the project's {', '.join(files[:MAX_IMPORTS])}{more}"


def _rights(rights: RequestedRights) -> Iterator[str]:
    if rights.secrets:
        yield f"gets the secrets that you give for it: {', '.join(rights.secrets)}"
    if rights.plain:
        yield f"gets the values, and no stand-ins, of: {', '.join(rights.plain)}"
    if rights.hosts:
        yield f"may connect to: {', '.join(map(describe_pattern, rights.hosts))}"


def _stored_rights(folders: Folders, project: Project, parts: Sequence[ProjectPart]) -> Iterator[str]:
    """New code takes over what the user has given to its part, perhaps when this folder held another repo."""
    titles = {"skills" if part.kind == "skill" else part.title for part in parts}
    if not (owners := {owner: title for owner, title in project.trust.owners.items() if title in titles}):
        return
    from orkas_host.connectors.store import Connectors  # Slow to import.
    from orkas_host.operations.secrets import Secrets
    from orkas_host.safety.permissions.grants import Grants, package_subject
    from orkas_host.safety.vault.store import Vault

    secrets, grants = Secrets(Connectors(folders, Vault(folders, {}))).all(), Grants(folders).all()
    for owner, title in owners.items():
        given = [f"the secret {name}" for each, name in secrets if each == owner]
        given += [f"the grant for {each.host}" for each in grants if each.owner == package_subject(owner)]
        yield from (
            [f"You have given the {title} these, which it keeps: {', '.join(dict.fromkeys(given))}"]
            if given
            else ()
        )
