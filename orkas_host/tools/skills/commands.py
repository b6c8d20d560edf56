"""Which package's command a name means."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.engine.tools import ResolvedArgument
from orkas_host.tools.skills.permissions import resolved_in
from orkas_skills.resolver import SkillSet, withdrawn_error
from orkas_skills.skill import SkillSource, Tier

MAX_SUGGESTED = 20


@dataclass(frozen=True)
class PackageCommand:
    source: SkillSource[Tier]
    name: str
    shim: str | None
    launcher: Path

    @property
    def qualified_id(self) -> str:
        return f"{self.source.label}:{self.name}"

    @property
    def resolved(self) -> ResolvedArgument:
        shim = [self.shim] if self.shim else []
        return resolved_in(self.source, (self.qualified_id, *shim), (self.name, self.source.label))


def commands_on(sources: Sequence[SkillSource[Tier]]) -> list[PackageCommand]:
    """Return the sources' commands: a project's first, and then the oldest package's."""
    packages = {source.label: source for source in reversed(sources)}
    return [
        PackageCommand(source, name, shim, source.runtime.launchers / name)
        for source in reversed(packages.values())
        if source.runtime
        for name, shim in source.runtime.commands.items()
    ]


def usable_sources(skills: SkillSet[Tier]) -> list[SkillSource[Tier]]:
    with_skills = {skill.source.label for skill in skills.listed}
    return [
        source
        for source in skills.sources
        if source.enabled and (source.label in with_skills or (source.runtime and source.runtime.commands))
    ]


def command_ids(sources: Sequence[SkillSource[Tier]]) -> list[str]:
    return [*{each.shim or each.qualified_id: None for each in commands_on(sources) if each.source.enabled}]


def find_command(skills: SkillSet[Tier], name: str) -> PackageCommand:
    """Return the command that a name means. A shim's name means what it does in a shell."""
    commands = commands_on(skills.sources)
    matches = [
        each for each in commands if name in (each.shim, each.qualified_id, f"{each.source.name}:{each.name}")
    ]
    matches += [each for each in commands if name == each.name]
    if not matches:
        suggestion = _suggestion(skills.sources, name)
        raise OrkasError("unknown_command", f"No package has the command {name!r}. {suggestion}")
    found, package = matches[0], matches[0].source.label
    if ("command", name) in skills.withdrawn and not found.source.project:
        raise withdrawn_error("command", name, found.qualified_id)
    if not found.source.enabled:
        message = f"{name} is in a disabled package. Enable it: orkas pkg enable {package}"
        raise OrkasError("disabled", message)
    if not found.launcher.exists():
        is_pending = found.source.runtime and found.source.runtime.is_pending
        next_step = f"orkas pkg deps {package}" if is_pending else "orkas doctor --repair"
        raise OrkasError("not_built", f"{name} is not ready to run. Next: {next_step}")
    return found


def _suggestion(sources: Sequence[SkillSource[Tier]], name: str) -> str:
    if " " in name:
        return "Give the command's name alone, and its arguments apart."
    closest = difflib.get_close_matches(name[:200], command_ids(sources), MAX_SUGGESTED, cutoff=0)
    return f"Installed commands: {', '.join(closest) or 'none'}."
