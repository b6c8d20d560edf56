"""Bring a project to what a draft says. Every command that changes a project ends here."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.installed_packages import InstalledPackages
from orkas_host.base.names import short_name
from orkas_host.base.project_root import LOCK
from orkas_host.base.stored import write_stored
from orkas_host.dependencies import environments
from orkas_host.projects.given_rights import GivenRights
from orkas_host.projects.loading import consent_digests, with_installed_packages, with_parts, with_states
from orkas_host.projects.lock import ProjectLock
from orkas_host.projects.project import Project, ProjectPart
from orkas_host.projects.server_packages import package_to_pin
from orkas_host.safety.permissions.project_trust import Checkout, Trust, main_path, read_trust, write_trust
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.locks import projects_lock
from orkas_pkg.projects.draft import ProjectDraft
from orkas_skills.resolver import skills_in
from orkas_skills.tiers import watch_nothing

MAX_REMEMBERED = 5000


@dataclass(frozen=True)
class InstallResult:
    project: Project
    draft: ProjectDraft
    installed: Sequence[ProjectPart] = ()
    written: Sequence[str] = ()
    failures: Mapping[str, OrkasError] = field(default_factory=dict)
    kept: Sequence[Path] = ()


def install_project(
    context: ChangeContext, draft: ProjectDraft, *, frozen: bool = False, required: Collection[str] = ()
) -> InstallResult:
    """Install all that waits. If one of the `required` parts fails, nothing is changed."""
    folders = context.folders
    project = with_installed_packages(folders, drafted_project(folders, draft))
    for part in (part for part in project.parts if part.title in required and part.problem):
        raise OrkasError("bad_source", part.problem)
    if draft.data is not None and not draft.has_skill_pins:
        project = replace(project, parts=tuple(map(_to_be_pinned, project.parts)))
    project = replace(project, parts=tuple(_with_retry(project, part) for part in project.parts))
    if frozen:
        _refuse_outdated(_unpinned(draft, project))
    if not (draft.taken_from or any(part.is_waiting for part in project.parts)):
        with projects_lock(folders):
            return record_project(folders, draft, project, (), frozen=frozen)
    from orkas_pkg.projects.apply import apply_plan, ask_consent  # Slow to import.
    from orkas_pkg.projects.plan import plan_install

    with ExitStack() as stack:
        plan = plan_install(context, draft, project, required, stack)
        if frozen:
            _refuse_outdated(plan.outdated_pins)
        ask_consent(context, plan)
        with projects_lock(folders):
            project = apply_plan(context, plan, required)
            return replace(
                record_project(folders, plan.draft, project, plan.parts, frozen=frozen),
                failures=plan.failures,
            )


def drafted_project(folders: Folders, draft: ProjectDraft) -> Project:
    trust = read_trust(folders, str(draft.root)) or Trust(main_path(str(draft.root)), "")
    return with_parts(folders, Project(draft.root, trust, draft.manifest, draft.lock, nested=draft.nested))


def record_project(
    folders: Folders,
    draft: ProjectDraft,
    project: Project,
    agreed: Sequence[ProjectPart],
    *,
    frozen: bool = False,
) -> InstallResult:
    """Write the files, remember the consent to the `agreed` parts, and prune, under the projects' lock."""
    project = replace(project, lock=_without_leftovers(project))
    written = [] if frozen else draft.write(project.lock)
    if (stored := read_trust(folders, str(project.root))) is None and not agreed:
        return InstallResult(project, draft, written=written)
    trust = _with_consent(stored or replace(project.trust, id=os.urandom(4).hex()), project, agreed)
    project = with_states(folders, replace(project, trust=trust))
    _accept_installed_packages(folders, project, agreed)
    for owner, locked in project.environments():
        if locked and not (file := owner.folder(folders) / environments.LOCKED).exists():
            write_stored(file, environments.FORMAT, asdict(locked))
    if (trust := _with_checkout(folders, project, agreed)) == stored:
        return InstallResult(project, draft, agreed, written)
    from orkas_pkg.projects.removal import prune_unused  # Slow to import.

    write_trust(folders, trust)
    return InstallResult(replace(project, trust=trust), draft, agreed, written, kept=prune_unused(folders))


def _accept_installed_packages(folders: Folders, project: Project, agreed: Sequence[ProjectPart]) -> None:
    given = GivenRights(folders, project, watch_nothing)
    loads = (path for part in agreed if part.loads and given.has_any(part) for path in part.loads)
    InstalledPackages(folders, loads).accept()


def _with_consent(trust: Trust, project: Project, parts: Sequence[ProjectPart]) -> Trust:
    root, kinds = str(project.root), {part.kind for part in parts}
    new = {digest: part.title for part in parts for digest in consent_digests(project, part)}
    agreed = [*((digest, title) for digest, title in trust.agreed.items() if digest not in new), *new.items()]
    rules = project.manifest.rules if "rules" in kinds else trust.rules_in(root)
    uses = trust.checkouts[root].uses if root in trust.checkouts else ()
    return replace(
        trust,
        agreed=dict(agreed[-max(MAX_REMEMBERED, len(project.parts)) :]),
        checkouts=trust.checkouts | {root: Checkout(uses, rules)},
        search_path=os.environ.get("PATH", "") if kinds & {"connector", "package"} else trust.search_path,
    )


def _with_checkout(folders: Folders, project: Project, agreed: Sequence[ProjectPart]) -> Trust:
    """Record what this checkout uses, and the names under which its parts may have secrets and grants."""
    trust, root = project.trust, str(project.root)
    checkout = replace(
        trust.checkouts[root], uses=project.stored_paths(folders), nested=tuple(sorted(project.nested))
    )
    return replace(
        trust,
        checkouts=trust.checkouts | {root: checkout},
        owners=trust.owners | project.owners(),
        names=trust.names | {part.title: tuple(_names_given_by(project, part)) for part in agreed},
    )


def _names_given_by(project: Project, part: ProjectPart) -> Iterator[str]:
    if part.kind == "connector":
        yield f"connector {part.name.lower()}"
    elif part.kind == "skill":
        yield from (f"skill {each.name}" for each in skills_in(project.own_sources({part.name})).everything)
    elif package := project.packages.get(part.name):
        contents = package.record.release.contents
        yield from (f"skill {each.name}" for each in contents.skills)
        yield from (f"skill {each.name}" for plugin in contents.plugins for each in plugin.files)
        yield from (f"command {name}" for name in package.runtime.commands)
        for id, server in package.connectors.items():
            yield from (f"connector {name.lower()}" for name in (short_name(id), server.name))


def _to_be_pinned(part: ProjectPart) -> ProjectPart:
    return replace(part, state="not installed") if (part.kind, part.state) == ("skill", "ready") else part


def _with_retry(project: Project, part: ProjectPart) -> ProjectPart:
    """A connector works though its package could not be pinned, and each install tries that again."""
    is_unpinned = (part.kind, part.state) == ("connector", "ready") and project.unpinned_package(part.name)
    return replace(part, state="not installed") if is_unpinned else part


def _without_leftovers(project: Project) -> ProjectLock:
    lock, paths = (
        project.lock,
        {path for path in project.lock.skill_dependencies if os.path.isdir(project.root / path)},
    )
    return ProjectLock(
        packages={name: pin for name, pin in lock.packages.items() if name in project.manifest.packages},
        skill_dependencies={path: each for path, each in lock.skill_dependencies.items() if path in paths},
        connectors={name: pin for name, pin in lock.connectors.items() if _needs_pin(project, name)},
    )


def _needs_pin(project: Project, connector: str) -> bool:
    entry = project.manifest.connectors.get(connector)
    return bool(entry and package_to_pin(entry.command))


def _unpinned(draft: ProjectDraft, project: Project) -> list[str]:
    entries, pins = project.manifest.packages, project.lock.packages
    changed = [name for name, entry in entries.items() if not (name in pins and pins[name].matches(entry))]
    changed += filter(project.unpinned_package, project.manifest.connectors)
    return [*draft.taken_from, *changed, *sorted(pins.keys() - entries.keys())]


def _refuse_outdated(names: Sequence[str]) -> None:
    if names:
        advice = "Run `orkas project install` without --frozen, and commit the result."
        raise OrkasError("outdated_lock", f"{LOCK} is out of date, for: {', '.join(names)}. {advice}")
