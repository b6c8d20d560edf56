"""Packages. Each change is a run of `orkas-pkg`, whose questions come to the inbox."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Literal

from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import BUILD_SECONDS
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.operations.secrets import Secrets, masking_warnings
from orkas_host.packages.registry import ASK_BY_REQUEST, Package, Registry
from orkas_host.safety.process.spawn import start_pkg
from orkas_host.tools.execution.capture import capture
from orkas_host.tools.execution.outputs import SavedOutputs

Action = Literal["update", "rollback", "deps", "enable", "disable", "remove"]


def listing(desk: RequestContext) -> Fields:
    packages, problems = Registry(desk.folders).read_all()
    secrets = Secrets(desk.connectors).all()
    cards = [_card(each, secrets) for each in sorted(packages, key=lambda each: each.name)]
    return {"packages": cards, "problems": [each.reason for each in problems]}


async def install(desk: RequestContext, source: str, skills: tuple[str, ...] = (), ref: str = "") -> Fields:
    options = [*[f"--ref={ref}"] * bool(ref), *(f"--skill={each}" for each in skills)]
    return await _pkg(desk, ["install", *options, "--", source.strip()])


async def change(desk: RequestContext, name: str, action: Action) -> Fields:
    return await _pkg(desk, [action, "--", name])


def set_secret(desk: RequestContext, owner: str, name: str, value: str) -> Fields:
    secrets = Secrets(desk.connectors)
    secrets.set(owner := secrets.owner(owner, name), name, value)
    return {"said": " ".join([f"Stored {name} for {owner}.", *masking_warnings(name, value)])}


def remove_secret(desk: RequestContext, owner: str, name: str) -> Fields:
    return {"said": f"Removed {name} from {Secrets(desk.connectors).remove(name, owner)}."}


def _card(package: Package, secrets: Sequence[tuple[str, str]]) -> Fields:
    release = package.record.release
    return {
        "name": Name(package.name),
        "source": release.origin.plugin or release.origin.source,
        "commit": release.commit,
        "enabled": package.record.enabled,
        "skills": sorted(skill.name for skill in release.contents.skills if skill.name),
        "commands": sorted(package.runtime.commands),
        "is_pending": package.runtime.is_pending,
        "can_roll_back": bool(package.record.previous),
        "secrets": [name for owner, name in secrets if owner == package.name],
    }


async def _pkg(desk: RequestContext, arguments: Sequence[str]) -> Fields:
    start = partial(start_pkg, arguments, desk.workspace, os.environ | {ASK_BY_REQUEST: "1"})
    outcome = await capture(
        start, 4 * BUILD_SECONDS.read(desk.folders), SavedOutputs(desk.folders, desk.folders.outputs)
    )
    failure = _error_in(outcome.stderr.preview()) or outcome.verdict
    if not (report := outcome.stdout.preview().strip()):
        raise OrkasError("pkg_failed", failure)
    return {"report": report, "failure": failure if outcome.ending.status else None}


def _error_in(said: str) -> str:
    """It may quote a build's own errors."""
    return f"\n{said}".split("\nError: ", 1)[-1].strip()


ROUTES: Routes = {
    "GET /packages": listing,
    "POST /packages/install": install,
    "POST /packages/change": change,
    "POST /secrets/set": set_secret,
    "POST /secrets/remove": remove_secret,
}
