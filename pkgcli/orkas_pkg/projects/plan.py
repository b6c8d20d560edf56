"""Plan a project's install: fetch what waits, and check it. Nothing of the project's runs here."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from orkas_host.base.errors import OrkasError, code_of, describe_error
from orkas_host.dependencies.dependency import Dependency
from orkas_host.projects.loading import with_imports
from orkas_host.projects.manifest import PackageEntry, bad_manifest
from orkas_host.projects.project import Project, ProjectPart
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.projects import needs
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.fetching import FetchedPackage, fetch_package
from orkas_skills.skill import HostedTier, Skill

PARALLEL_FETCHES = 6


@dataclass
class InstallPlan:
    draft: ProjectDraft
    project: Project
    parts: list[ProjectPart]
    """These wait, and nothing has gone wrong with them so far."""
    packages: dict[str, FetchedPackage] = field(default_factory=dict)
    inferred: dict[str, needs.Needs] = field(default_factory=dict)
    """These are the needs of each package's skills."""
    skills: dict[str, Skill[HostedTier]] = field(default_factory=dict)
    skill_needs: needs.Needs = field(default_factory=dict)
    failures: dict[str, OrkasError] = field(default_factory=dict)

    def of_kind(self, kind: str) -> list[ProjectPart]:
        return [part for part in self.parts if part.kind == kind]

    @contextmanager
    def attempt(self, part: ProjectPart) -> Iterator[None]:
        """Record a part's failure, which stops no other."""
        try:
            yield
        except (OrkasError, OSError) as error:
            self.failures[part.title] = OrkasError(code_of(error), describe_error(error))
            self.parts.remove(part)

    @property
    def server_packages(self) -> dict[str, Dependency]:
        """Return the packages that connectors fetch, as far as those are still to be pinned."""
        found = {part.name: self.project.unpinned_package(part.name) for part in self.of_kind("connector")}
        return {name: package for name, package in found.items() if package}

    @property
    def builds(self) -> bool:
        is_built = (each.declarations and not each.is_stored for each in self.packages.values())
        return any(is_built) or any(self.inferred.values()) or bool(self.skill_needs or self.server_packages)

    @cached_property
    def outdated_pins(self) -> list[str]:
        """Return the parts for which the lock file would have to change."""
        return [*self._outdated_pins()]

    def _outdated_pins(self) -> Iterator[str]:
        lock = self.project.lock
        yield from self.server_packages
        for name, fetched in self.packages.items():
            pin = lock.packages.get(name)
            is_same = pin == fetched.pin and pin.dependencies.requires == needs.declared_requirements(fetched)
            if not (pin and is_same and needs.are_locked(self.inferred[name], pin.skill_dependencies)):
                yield name
        for path, packages in self.skill_needs.items():
            yield from () if needs.are_locked({path: packages}, lock.skill_dependencies) else [path]


def plan_install(
    context: ChangeContext, draft: ProjectDraft, project: Project, required: Collection[str], stack: ExitStack
) -> InstallPlan:
    """A failure of one of the `required` parts is raised, so that nothing is written for it."""
    plan = InstallPlan(
        draft, project, [with_imports(project, part) for part in project.parts if part.is_waiting]
    )
    _check_rules(plan)
    _check_connectors(plan)
    _fetch_packages(context, plan, stack)
    _drop_empty_packages(plan)
    plan.skills = needs.own_skills_at(project, {part.name for part in plan.of_kind("skill")})
    plan.skill_needs = {} if draft.data is None else needs.needs_of_skills(plan.skills)
    for name, fetched in plan.packages.items():
        if fetched.missing_skills:
            note = f"{name} has no skill {', '.join(fetched.missing_skills)}."
            if f"package {name}" in required:
                raise OrkasError("unknown_skill", note)
            plan.draft = plan.draft.with_note(note)
    refuse_failures(plan, required)
    return plan


def refuse_failures(plan: InstallPlan, required: Collection[str]) -> None:
    for title in (title for title in required if title in plan.failures):
        raise plan.failures[title]


def _check_rules(plan: InstallPlan) -> None:
    if plan.of_kind("rules"):
        from orkas_host.safety.permissions.rules import parse_project_rules
        from orkas_host.tools.signatures import ALL_SIGNATURES

        try:
            parse_project_rules(plan.project.manifest.rules, ALL_SIGNATURES)
        except ValueError as error:
            raise bad_manifest(plan.project.root, str(error)) from error


def _check_connectors(plan: InstallPlan) -> None:
    for part in plan.of_kind("connector"):
        from orkas_pkg.projects.servers import checked_config  # Slow to import.

        with plan.attempt(part):
            checked_config(plan.project.manifest.connectors[part.name])


def _fetch_packages(context: ChangeContext, plan: InstallPlan, stack: ExitStack) -> None:
    """Fetch side by side, unless ssh may have to ask in the terminal."""
    parts = plan.of_kind("package")
    sources = (plan.project.manifest.packages[part.name].source for part in parts)
    workers = (
        1 if any(source.startswith(("ssh:", "git@", "git+ssh:")) for source in sources) else PARALLEL_FETCHES
    )
    with ThreadPoolExecutor(workers) as pool:
        futures = {part: pool.submit(fetch_package, context, plan.project, part, stack) for part in parts}
    for part, future in futures.items():
        with plan.attempt(part):
            _check_settings(plan.project.manifest.packages[part.name], fetched := future.result())
            plan.inferred[part.name] = needs.needs_of_package(part.name, fetched)
            plan.packages[part.name] = fetched


def _check_settings(entry: PackageEntry, fetched: FetchedPackage) -> None:
    known = fetched.record.release.contents.settings
    for key in entry.settings:
        if key not in known:
            raise OrkasError("bad_setting", f"It has no setting {key}. It has: {', '.join(known) or 'none'}.")
        if known[key].is_sensitive:
            raise OrkasError(
                "bad_setting", f"Its setting {key} is a secret. Leave it out, and it is asked for."
            )


def _drop_empty_packages(plan: InstallPlan) -> None:
    """Leave out what was taken over and cannot be installed, such as a language server's plugin."""
    for name in sorted(plan.draft.optional):
        error = plan.failures.get(title := f"package {name}")
        if error and error.code in ("bad_source", "no_skills", "unknown_plugin", "unknown_skill"):
            del plan.failures[title]
            plan.draft = plan.draft.without_entry("package", name).with_note(f"Left out {name}: {error}")
            parts = tuple(part for part in plan.project.parts if part.title != title)
            plan.project = replace(plan.project, manifest=plan.draft.manifest, parts=parts)
