"""Bring a project to what a draft says. Every command that changes a project ends here."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.project_root import LOCK
from orkas_host.base.stored import write_stored
from orkas_host.dependencies import environments
from orkas_host.projects.loading import consent_digest, project_from, with_states
from orkas_host.projects.lock import ProjectLock
from orkas_host.projects.project import Part, Project
from orkas_host.safety.permissions.project_trust import Checkout, Trust, read_trust, write_trust
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.locks import projects_lock
from orkas_pkg.projects.draft import Draft

MAX_REMEMBERED = 5000


@dataclass(frozen=True)
class InstallResult:
    project: Project
    draft: Draft
    installed: Sequence[Part] = ()
    written: Sequence[str] = ()
    failures: Mapping[str, OrkasError] = field(default_factory=dict)
    kept: Sequence[Path] = ()


def install_project(
    context: ChangeContext, draft: Draft, *, frozen: bool = False, required: Collection[str] = ()
) -> InstallResult:
    """Install all that waits. If one of the `required` parts fails, nothing is changed."""
    folders = context.folders
    project = project_from(folders, draft.root, draft.manifest, draft.lock, draft.nested)
    for part in (part for part in project.parts if part.title in required and part.problem):
        raise OrkasError("bad_source", part.problem)
    if draft.data is not None and not draft.has_skill_pins:
        project = replace(project, parts=tuple(map(_to_be_pinned, project.parts)))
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
            _refuse_outdated([*plan.outdated_pins()])
        ask_consent(context, plan)
        with projects_lock(folders):
            project = apply_plan(context, plan, required)
            return replace(
                record_project(folders, plan.draft, project, plan.parts, frozen=frozen),
                failures=plan.failures,
            )


def record_project(
    folders: Folders, draft: Draft, project: Project, agreed: Sequence[Part], *, frozen: bool = False
) -> InstallResult:
    """Write the files, remember the consent to the `agreed` parts, and prune, under the projects' lock."""
    project = replace(project, lock=_without_leftovers(project))
    written = [] if frozen else draft.write(project.lock)
    if (stored := read_trust(folders, str(project.root))) is None and not agreed:
        return InstallResult(project, draft, written=written)
    trust = _with_consent(stored or replace(project.trust, id=os.urandom(4).hex()), project, agreed)
    project = with_states(folders, replace(project, trust=trust))
    for owner, locked in project.environments():
        if locked and not (file := owner.folder(folders) / environments.LOCKED).exists():
            write_stored(file, environments.FORMAT, asdict(locked))
    if (trust := _with_checkout(folders, project)) == stored:
        return InstallResult(project, draft, agreed, written)
    from orkas_pkg.projects.removal import prune_unused  # Slow to import.

    write_trust(folders, trust)
    return InstallResult(replace(project, trust=trust), draft, agreed, written, kept=prune_unused(folders))


def _with_consent(trust: Trust, project: Project, parts: Sequence[Part]) -> Trust:
    root, kinds = str(project.root), {part.kind for part in parts}
    new = {consent_digest(project, part): part.title for part in parts}
    agreed = [*((digest, title) for digest, title in trust.agreed.items() if digest not in new), *new.items()]
    rules = project.manifest.rules if "rules" in kinds else trust.rules_in(root)
    uses = trust.checkouts[root].uses if root in trust.checkouts else ()
    return replace(
        trust,
        agreed=dict(agreed[-max(MAX_REMEMBERED, len(project.parts)) :]),
        checkouts=trust.checkouts | {root: Checkout(uses, rules)},
        search_path=os.environ.get("PATH", "") if kinds & {"connector", "package"} else trust.search_path,
    )


def _with_checkout(folders: Folders, project: Project) -> Trust:
    """Record what this checkout uses, and the names under which its parts may have secrets and grants."""
    trust, root = project.trust, str(project.root)
    checkout = replace(
        trust.checkouts[root], uses=project.uses(folders), nested=tuple(sorted(project.nested))
    )
    return replace(
        trust, checkouts=trust.checkouts | {root: checkout}, owners=trust.owners | project.owners()
    )


def _to_be_pinned(part: Part) -> Part:
    return replace(part, state="not installed") if (part.kind, part.state) == ("skill", "ready") else part


def _without_leftovers(project: Project) -> ProjectLock:
    lock, paths = (
        project.lock,
        {path for path in project.lock.skill_dependencies if os.path.isdir(project.root / path)},
    )
    return ProjectLock(
        packages={name: pin for name, pin in lock.packages.items() if name in project.manifest.packages},
        skill_dependencies={path: each for path, each in lock.skill_dependencies.items() if path in paths},
    )


def _unpinned(draft: Draft, project: Project) -> list[str]:
    entries, pins = project.manifest.packages, project.lock.packages
    changed = [name for name, entry in entries.items() if not (name in pins and pins[name].matches(entry))]
    return [*draft.taken_from, *changed, *sorted(pins.keys() - entries.keys())]


def _refuse_outdated(names: Sequence[str]) -> None:
    if names:
        advice = "Run `orkas project install` without --frozen, and commit the result."
        raise OrkasError("outdated_lock", f"{LOCK} is out of date, for: {', '.join(names)}. {advice}")
