"""Preparing single skills: `pkg deps --skill`, and the command by which the host does that for a call."""

from collections.abc import Sequence

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, failing, reports
from orkas_host.dependencies.dependency import Dependency, parse
from orkas_host.dependencies.environments import EnvironmentOwner, SkillEnvironment, read_environment
from orkas_host.dependencies.status import SkillStatus
from orkas_host.packages.readiness import readiness_for
from orkas_host.packages.registry import Registry
from orkas_pkg.changes.apply import ChangeContext
from orkas_pkg.cli import options
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import HostedTier, Skill, SkillSource, Tier
from orkas_skills.tiers import SkillScan

CUSTOM = "custom"


@click.command("build-skill", hidden=True)
@click.argument("owner", nargs=3)
@click.argument("name")
@click.argument("packages", nargs=-1, required=True)
@click.option("--guess", "guesses", multiple=True)
@options.yes
@reports
def build_skill(
    owner: tuple[str, str, str], name: str, packages: tuple[str, ...], guesses: tuple[str, ...], yes: bool
) -> Report:
    """Add exactly these packages to a skill's environment."""
    from orkas_pkg.skill_environments import install

    marked = [each._replace(is_guess=each.name in guesses) for each in _parsed(packages)]
    environment = install(options.job(yes=yes), EnvironmentOwner(*owner), name, marked)
    return Report({"failed": environment.failed}, _on_failures(environment))


def skills_of(folders: Folders, label: str) -> SkillSet[HostedTier]:
    custom: SkillSource[HostedTier] = SkillSource("custom", CUSTOM, folders.custom_skills)
    is_custom = label == CUSTOM and label not in Registry(folders).names()
    shelves = [custom] if is_custom else Registry(folders).get(label).shelves
    return SkillSet(SkillScan[HostedTier]().take(shelves), frozenset(), "user")


def prepare_skills(
    job: ChangeContext, label: str, names: Sequence[str], add: Sequence[str], *, rebuild: bool
) -> Report:
    skills, added = skills_of(job.folders, label), _parsed(add)
    results = [_prepare(job, each, added, rebuild=rebuild) for each in [*map(skills.get, names)]]
    report = Report(
        {"name": label, "skills": [each.fields for each, _ in results]},
        [line for each, _ in results for line in each.lines],
    )
    failed = [name for _, names in results for name in names]
    return failing(
        report, OrkasError("build_failed", f"Not installed: {', '.join(failed)}") if failed else None
    )


def remove_from_skills(
    job: ChangeContext, label: str, names: Sequence[str], dropped: Sequence[str]
) -> Report:
    """The rest is built again, so that nothing that came with those packages stays."""
    from orkas_pkg.skill_environments import install

    skills, keys = skills_of(job.folders, label), {each.key for each in _parsed(dropped)}
    for skill in map(skills.get, names):
        built = read_environment(job.folders, EnvironmentOwner.of(skill))
        held = _parsed(built.requirements if built else ())
        if not keys <= {each.key for each in held}:
            has = ", ".join(each.typed for each in held) or "nothing"
            raise OrkasError(
                "bad_dependency", f"Not all of those were installed for {skill.name}. It has {has}."
            )
        install(
            job,
            EnvironmentOwner.of(skill),
            skill.name,
            [each for each in held if each.key not in keys],
            replaces=True,
        )
    return Report({"name": label, "removed": dropped}, [f"Removed {', '.join(dropped)}."])


def _prepare(
    job: ChangeContext, skill: Skill[Tier], added: list[Dependency], *, rebuild: bool
) -> tuple[Report, list[str]]:
    """Return the packages that have failed too. One that has failed before is tried again."""
    from orkas_host.dependencies.inference import SkillNeeds
    from orkas_host.dependencies.messages import on_the_users_part
    from orkas_pkg.skill_environments import install

    needs, status = SkillNeeds(skill).all(), SkillStatus(job.folders, skill)
    again = [each for each in needs if each.is_package and status.why_failed(each)]
    again += _parsed(status.environment.requirements) if rebuild and status.environment else []
    wanted = [*(each for each in added if not status.has(each) or each.suffix), *again]
    packages = status.to_install(wanted, needs)
    built = install(job, EnvironmentOwner.of(skill), skill.name, packages) if packages else None
    unmet = readiness_for(job.folders).unmet(skill, needs)
    lines = [f"{skill.name} is ready."] if not unmet else [f"{skill.name} still needs:"]
    lines += [f"  {each}" for each in on_the_users_part(skill, unmet)]
    failed = {
        each.typed: built.failed[each.typed] for each in packages if built and each.typed in built.failed
    }
    fields = {
        "name": skill.name,
        "ready": not unmet,
        "needs": [each.fields for each in unmet],
        "failed": failed,
    }
    return Report(fields, [*lines, *(f"  {typed}: {why}" for typed, why in failed.items())]), [*failed]


def _on_failures(environment: SkillEnvironment) -> list[str]:
    return [f"{typed} could not be installed: {why}" for typed, why in environment.failed.items()]


def _parsed(typed: Sequence[str]) -> list[Dependency]:
    if bad := next((each for each in typed if not parse(each)), None):
        advice = "Give one for each --add, as in pypdf, 'pillow>=10' or npm:docx."
        raise OrkasError("bad_dependency", f"{bad!r} is not a package's name. {advice}")
    return [*filter(None, map(parse, typed))]
