"""Packages and secrets. Each change of a package is a run of `orkas-pkg`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from orkas_host.console.api.operations import start_pkg_command
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.operations.secrets import Secrets, describe_stored, masking_warnings
from orkas_host.packages.readiness import readiness_for
from orkas_host.packages.registry import Package, Registry
from orkas_host.safety.network.hosts import parse_host_pattern
from orkas_host.safety.network.secrets import SecretHosts, describe_hosts

Action = Literal["update", "rollback", "deps", "enable", "disable", "remove"]


def listing(context: RequestContext) -> Fields:
    packages, problems = Registry(context.folders).read_all()
    secrets, skills = Secrets(context.connectors).hosts(), _skills_by_package(context)
    packages.sort(key=lambda each: each.name)
    cards = [_card(each, skills[each.name], secrets_of(each.name, secrets)) for each in packages]
    return {"packages": cards, "problems": [problem.reason for problem in problems]}


async def install(context: RequestContext, source: str, skills: tuple[str, ...] = ()) -> Fields:
    options = (f"--skill={skill}" for skill in skills)
    return start_pkg_command(context, "install", *options, "--", source.strip())


async def change(context: RequestContext, name: str, action: Action) -> Fields:
    return start_pkg_command(context, action, "--", name)


def set_secret(
    context: RequestContext, owner: str, name: str, value: str, hosts: tuple[str, ...] = ()
) -> Fields:
    chosen = tuple(map(parse_host_pattern, hosts))
    owner, stored = Secrets(context.connectors).set(owner, name, lambda: value, lambda usual: chosen or usual)
    return {"said": " ".join([describe_stored(owner, stored), *masking_warnings(name, stored.value)])}


def remove_secret(context: RequestContext, owner: str, name: str) -> Fields:
    return {"said": f"Removed {name} from {Secrets(context.connectors).remove(name, owner)}."}


def secrets_of(owner: str, secrets: Mapping[tuple[str, str], SecretHosts]) -> list[Fields]:
    own = ((name, hosts) for (each, name), hosts in secrets.items() if each == owner)
    return [{"name": Name(name), "hosts": describe_hosts(hosts)} for name, hosts in own]


def _skills_by_package(context: RequestContext) -> Mapping[str, list[Fields]]:
    skills = [each for each in context.skills.current().everything if each.source.origin]
    unmet, found = readiness_for(context.folders).unmet_by_skill(skills), defaultdict[str, list[Fields]](list)
    for skill in skills:
        fields = {"id": Name(skill.qualified_id), "name": skill.name, "kind": skill.kind}
        found[skill.source.label].append({**fields, "needs": [need.name for need in unmet[skill.key]]})
    return found


def _card(package: Package, skills: Sequence[Fields], secrets: Sequence[Fields]) -> Fields:
    record, release = package.record, package.record.release
    direction = "forward" if record.is_rolled_back else "back"
    return {
        "name": Name(package.name),
        "source": release.origin.plugin or release.origin.source,
        "version": release.pinned and release.shown(),
        "enabled": record.enabled,
        "skills": skills,
        "commands": sorted(package.runtime.commands),
        "connectors": [*map(Name, package.connectors)],
        "is_pending": package.is_waiting,
        "rollback": record.previous and f"Roll {direction} to {record.previous.shown()}",
        "secrets": secrets,
    }


ROUTES: Routes = {
    "GET /packages": listing,
    "POST /packages/install": install,
    "POST /packages/change": change,
    "POST /secrets/set": set_secret,
    "POST /secrets/remove": remove_secret,
}
