"""Packages. Each change is a run of `orkas-pkg`, whose questions come to the inbox."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import BUILD_SECONDS
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.operations.secrets import Secrets, describe_stored, masking_warnings
from orkas_host.packages.registry import ASK_BY_REQUEST, Package, Registry
from orkas_host.safety.process.spawn import start_pkg
from orkas_host.tools.execution.capture import capture
from orkas_host.tools.execution.outputs import SavedOutputs, UnmaskedOutput

Action = Literal["update", "rollback", "deps", "enable", "disable", "remove"]

_DONE = {
    "deps": "The dependencies of {} are installed.",
    "enable": "Enabled {}.",
    "disable": "Disabled {}.",
    "remove": "Removed {}.",
}


def listing(context: RequestContext) -> Fields:
    packages, problems = Registry(context.folders).read_all()
    secrets = Secrets(context.connectors).all()
    cards = [_card(each, secrets) for each in sorted(packages, key=lambda each: each.name)]
    return {"packages": cards, "problems": [problem.reason for problem in problems]}


async def install(
    context: RequestContext, source: str, skills: tuple[str, ...] = (), ref: str = ""
) -> Fields:
    options = [f"--skill={skill}" for skill in skills] + ([f"--ref={ref}"] if ref else [])
    return await _run_pkg(context, "install", *options, "--", source.strip())


async def change(context: RequestContext, name: str, action: Action) -> Fields:
    return await _run_pkg(context, action, "--", name)


def set_secret(context: RequestContext, owner: str, name: str, value: str) -> Fields:
    owner, stored = Secrets(context.connectors).set(owner, name, lambda: value)
    return {"said": " ".join([describe_stored(owner, stored), *masking_warnings(name, stored.value)])}


def remove_secret(context: RequestContext, owner: str, name: str) -> Fields:
    return {"said": f"Removed {name} from {Secrets(context.connectors).remove(name, owner)}."}


def _card(package: Package, secrets: Sequence[tuple[str, str]]) -> Fields:
    release = package.record.release
    return {
        "name": Name(package.name),
        "source": release.origin.plugin or release.origin.source,
        "commit": release.commit,
        "enabled": package.record.enabled,
        "skills": sorted(skill.name for skill in release.contents.skills if skill.name),
        "commands": sorted(package.runtime.commands),
        "is_pending": package.is_waiting,
        "can_roll_back": bool(package.record.previous),
        "secrets": [name for owner, name in secrets if owner == package.name],
    }


async def _run_pkg(context: RequestContext, action: str, *arguments: str) -> Fields:
    """Return a report on what the command has done, and its error if it has done only a part."""
    folders, environment = context.folders, os.environ | {ASK_BY_REQUEST: "1"}
    start = partial(start_pkg, [action, "--json", *arguments], context.workspace, environment)
    stdout = UnmaskedOutput(outputs := SavedOutputs(folders, folders.outputs), "stdout")
    result = await capture(start, 4 * BUILD_SECONDS.read(folders), outputs, stdout=stdout)
    try:
        fields = json.loads(stdout.data)
    except ValueError as error:
        message = f"`orkas pkg {action}` gave no readable result. {result.summary}\n{result.stderr.preview()}"
        raise OrkasError("pkg_failed", message.strip()) from error
    failure = fields.get("error", {}).get("message")
    if "name" not in fields:
        raise OrkasError("pkg_failed", failure)
    return {"report": "\n".join(_describe_result(action, fields)), "failure": failure}


def _describe_result(action: str, fields: Mapping[str, Any]) -> Iterator[str]:
    name, has_failed = fields["name"], "error" in fields
    version = (fields.get("commit") or "")[:8] or "the version from its folder"
    if fields.get("source", "").startswith(("npm:", "pypi:")):
        version = fields["version"] or "no version yet"
    if action == "install":
        yield f"{name} is installed, at {version}."
    elif fields.get("updated"):
        yield f"{'Updated' if action == 'update' else 'Rolled back'} {name} to {version}."
    elif action in ("update", "rollback"):
        yield f"{name} stays at {version}." if has_failed else f"{name} is up to date, at {version}."
    elif not has_failed:
        yield _DONE[action].format(name)
    if any(fields.get(key) for key in ("left_out", "not_fetched", "inactive", "problems", "clashes")):
        yield f"Parts of it were left out, or cannot be used. To see which: orkas pkg info {name}"
    elif fields.get("shims"):
        yield f"To see its commands, and how to put them on your PATH: orkas pkg info {name}"
    for folder in filter(None, [fields.get("kept"), *fields.get("also_kept", ())]):
        yield f"Files that may be yours are kept in {folder}"


ROUTES: Routes = {
    "GET /packages": listing,
    "POST /packages/install": install,
    "POST /packages/change": change,
    "POST /secrets/set": set_secret,
    "POST /secrets/remove": remove_secret,
}
