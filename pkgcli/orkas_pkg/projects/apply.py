"""Carry out a project's install: ask once, pin the versions, and put the packages in the store."""

from collections.abc import Collection
from dataclasses import replace

from orkas_host.base.errors import OrkasError
from orkas_host.projects.loading import is_agreed, stored_package
from orkas_host.projects.project import Project, ProjectPart
from orkas_host.safety.sandbox.spec import UNCONFINED
from orkas_pkg.changes import consent, prune
from orkas_pkg.changes.activate import activate
from orkas_pkg.changes.consent_policy import build_backend
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.changes.locks import package_lock
from orkas_pkg.projects.plan import InstallPlan, refuse_failures
from orkas_pkg.projects.removal import delete_package
from orkas_pkg.projects.summary import describe_omissions, describe_plan


def ask_consent(context: ChangeContext, plan: InstallPlan) -> None:
    """What the user has agreed to before is not asked about again, unless its build would be unconfined."""
    backend, outdated = build_backend(context.folders) if plan.builds else None, {*plan.outdated_pins}
    parts = [part for part in plan.parts if backend is UNCONFINED or not _is_agreed(plan, part, outdated)]
    if parts or plan.draft.taken_from:
        details = [
            *describe_plan(context.folders, plan, parts, backend),
            *(() if context.yes else describe_omissions(plan)),
        ]
        consent.ask(context, plan.project.root.name, "Install these for this project?", details)


def _is_agreed(plan: InstallPlan, part: ProjectPart, outdated: Collection[str]) -> bool:
    """A package is judged as it was fetched, so an update that finds nothing new asks nothing."""
    project, pins = plan.project, {name: fetched.pin for name, fetched in plan.packages.items()}
    if part.kind == "rules" or (part.kind == "skill" and part.name in outdated):
        return False
    return is_agreed(replace(project, lock=replace(project.lock, packages=pins)), part)


def apply_plan(context: ChangeContext, plan: InstallPlan, required: Collection[str]) -> Project:
    """Return the project with its new lock. The caller holds the projects' lock."""
    project = _with_pins(context, plan) if plan.outdated_pins else plan.project
    for part in plan.of_kind("package"):
        with plan.attempt(part):
            _store(context, plan, project, part)
    refuse_failures(plan, required)
    installed, old = {part.name for part in plan.of_kind("package")}, plan.project.lock.packages
    pins = old | {name: pin for name, pin in project.lock.packages.items() if name in installed}
    unneeded = {part.name for part in plan.of_kind("skill")} - plan.skill_needs.keys()
    own = {path: each for path, each in project.lock.skill_dependencies.items() if path not in unneeded}
    return replace(project, lock=replace(project.lock, packages=pins, skill_dependencies=own))


def _with_pins(context: ChangeContext, plan: InstallPlan) -> Project:
    from orkas_pkg.projects.pinning import Pinner  # Slow to import.

    lock, pinner = plan.project.lock, Pinner(context)
    pins, own = dict(lock.packages), dict(lock.skill_dependencies)
    servers = dict(lock.connectors)
    for part in [*plan.parts]:
        with plan.attempt(part):
            if part.kind == "package":
                pins[part.name] = pinner.pin_package(
                    part.name, plan.packages[part.name], plan.inferred[part.name]
                )
            elif part.kind == "skill" and part.name in plan.skill_needs:
                own |= pinner.pin_skills({part.name: plan.skill_needs[part.name]}, own)
            elif part.kind == "connector" and (package := plan.project.unpinned_package(part.name)):
                cwd = plan.project.manifest.connectors[part.name].cwd
                servers |= pinner.pin_server(part.name, package, plan.project.root, cwd)
    plan.draft = replace(plan.draft, notes=(*plan.draft.notes, *pinner.notes))
    return replace(
        plan.project, lock=replace(lock, packages=pins, skill_dependencies=own, connectors=servers)
    )


def _store(context: ChangeContext, plan: InstallPlan, project: Project, part: ProjectPart) -> None:
    folders, fetched, pin = context.folders, plan.packages[part.name], project.lock.packages[part.name]
    if stored_package(folders, project, part):
        return
    if fetched.is_stored:
        raise OrkasError("conflict", "Another command has just removed it. Run the command again.")
    name, record = pin.stored_name(part.name, part.content), fetched.record
    with package_lock(folders, name, context.progress.step):
        if (folders.packages / name).exists():  # It is damaged, or its Python is gone.
            for kept in delete_package(folders, folders.packages / name):
                plan.draft = plan.draft.with_note(f"Your edits to {part.name} are kept in {kept}")
        prune.prune_environments(folders, name)
        if fetched.declarations:
            from orkas_pkg.ecosystems.build import build  # Slow to import.

            record = replace(
                record, release=replace(record.release, version=pin.version or record.release.version)
            )
            release = build(folders, name, record, fetched.tree, build_backend(folders), pin.dependencies)
            for omission in release.environment.unmet if release.environment else ():
                plan.draft = plan.draft.with_note(
                    f"Not installed, for {part.name} {omission.path}: {omission.reason}"
                )
            record = replace(record, release=release)
        activate(folders, name, record, fetched.tree.parent)
