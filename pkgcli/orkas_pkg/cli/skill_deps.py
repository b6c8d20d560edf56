"""Install one skill's dependencies, for `pkg deps --skill` and the host's hidden `pkg build-skill`."""

from collections.abc import Sequence

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, prints_report, report_with_error
from orkas_host.dependencies.dependency import Dependency, parse
from orkas_host.dependencies.environments import EnvironmentOwner, read_environment
from orkas_host.dependencies.status import SkillStatus
from orkas_host.packages.readiness import readiness_for
from orkas_host.packages.registry import Registry
from orkas_host.projects.current import current_folder, project_skills
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.cli import options
from orkas_skills.resolver import SkillSet, skills_in
from orkas_skills.skill import PROJECT, HostedTier, Skill, SkillSource, Tier

CUSTOM = "custom"


@click.command("build-skill", hidden=True)
@click.argument("owner", nargs=3)
@click.argument("name")
@click.argument("packages", nargs=-1, required=True)
@click.option("--guess", "guesses", multiple=True)
@click.option("--if-missing", is_flag=True, help="Do nothing if another call has installed them meanwhile.")
@options.yes
@prints_report
def build_skill(
    owner: Sequence[str],
    name: str,
    packages: Sequence[str],
    guesses: Sequence[str],
    if_missing: bool,
    yes: bool,
) -> Report:
    """Add exactly these packages to a skill's environment."""
    from orkas_pkg.skill_environments import install

    marked = [each._replace(is_guess=each.name in guesses) for each in _parse_all(packages)]
    context = options.current_context(yes=yes)
    environment = install(context, EnvironmentOwner(*owner), name, marked, if_missing=if_missing)
    lines = [f"{typed} could not be installed: {why}" for typed, why in environment.failed.items()]
    return Report({"failed": environment.failed}, lines)


def skills_of(folders: Folders, label: str) -> SkillSet[HostedTier]:
    if label.startswith(f"{PROJECT}:"):
        return skills_in(
            [each for each in project_skills(folders, current_folder()).sources if each.label == label]
        )
    custom: SkillSource[HostedTier] = SkillSource("custom", CUSTOM, folders.custom_skills)
    is_custom = label == CUSTOM and label not in Registry(folders).names()
    return skills_in([custom] if is_custom else Registry(folders).get(label).skill_sources)


def prepare_skills(
    context: ChangeContext, label: str, names: Sequence[str], add: Sequence[str], *, rebuild: bool
) -> Report:
    skills, added = skills_of(context.folders, label), _parse_all(add)
    results = [_prepare(context, each, added, rebuild=rebuild) for each in [*map(skills.get, names)]]
    fields = {"name": label, "skills": [report.fields for report, _ in results]}
    lines = [line for report, _ in results for line in report.lines]
    failed = ", ".join(name for _, names in results for name in names)
    error = OrkasError("build_failed", f"Not installed: {failed}") if failed else None
    return report_with_error(Report(fields, lines), error)


def remove_from_skills(
    context: ChangeContext, label: str, names: Sequence[str], dropped: Sequence[str]
) -> Report:
    """Rebuild each skill's environment without `dropped`, so that their own dependencies go too."""
    from orkas_pkg.skill_environments import install

    skills, keys = skills_of(context.folders, label), {each.key for each in _parse_all(dropped)}
    for skill in map(skills.get, names):
        built = read_environment(context.folders, owner := EnvironmentOwner.for_skill(skill))
        installed = _parse_all(built.requirements if built else ())
        if not keys <= {package.key for package in installed}:
            has = ", ".join(package.requirement for package in installed) or "nothing"
            message = f"Not all of those were installed for {skill.name}. It has {has}."
            raise OrkasError("bad_dependency", message)
        remaining = [package for package in installed if package.key not in keys]
        install(context, owner, skill.name, remaining, replaces=True)
    return Report({"name": label, "removed": dropped}, [f"Removed {', '.join(dropped)}."])


def _prepare(
    context: ChangeContext, skill: Skill[Tier], added: list[Dependency], *, rebuild: bool
) -> tuple[Report, list[str]]:
    """Install what a skill lacks, retrying earlier failures. Return a report and what failed."""
    from orkas_host.dependencies.inference import DependencyInference
    from orkas_host.dependencies.messages import manual_setup_steps
    from orkas_pkg.skill_environments import install

    needs, status = DependencyInference(skill).all(), SkillStatus(context.folders, skill)
    retries = [dependency for dependency in needs if dependency.is_package and status.why_failed(dependency)]
    retries += _parse_all(status.environment.requirements) if rebuild and status.environment else []
    wanted = [*(addition for addition in added if not status.has(addition) or addition.suffix), *retries]
    packages = status.to_install(wanted, needs)
    errors = (
        install(context, EnvironmentOwner.for_skill(skill), skill.name, packages).failed if packages else {}
    )
    unmet = [*readiness_for(context.folders).unmet(skill, needs)]
    lines = [f"{skill.name} is ready."] if not unmet else [f"{skill.name} still needs:"]
    lines += [f"  {each}" for each in manual_setup_steps(skill, unmet)]
    failed = {
        package.requirement: errors[package.requirement]
        for package in packages
        if package.requirement in errors
    }
    needs_fields = [dependency.fields for dependency in unmet]
    fields = {"name": skill.name, "ready": not unmet, "needs": needs_fields, "failed": failed}
    return Report(fields, [*lines, *(f"  {typed}: {why}" for typed, why in failed.items())]), [*failed]


def _parse_all(typed: Sequence[str]) -> list[Dependency]:
    if bad := next((text for text in typed if not parse(text)), None):
        advice = "Give one for each --add, as in pypdf, 'pillow>=10' or npm:docx."
        raise OrkasError("bad_dependency", f"{bad!r} is not a package's name. {advice}")
    return [*filter(None, map(parse, typed))]
