"""Which package's command a name means."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.engine.tools import ResolvedArgument
from orkas_skills.skill import SkillSource, Tier

MAX_SUGGESTED = 20


@dataclass(frozen=True)
class PackageCommand:
    shelf: SkillSource[Tier]
    name: str
    shim: str | None
    launcher: Path

    @property
    def qualified_id(self) -> str:
        return f"{self.shelf.label}:{self.name}"

    @property
    def meaning(self) -> ResolvedArgument:
        shim = [self.shim] if self.shim else []
        return ResolvedArgument((self.qualified_id, *shim), (self.name, self.shelf.label))


def commands_on(shelves: Sequence[SkillSource[Tier]]) -> list[PackageCommand]:
    """The oldest package's first."""
    packages = {shelf.label: shelf for shelf in reversed(shelves)}
    return [
        PackageCommand(shelf, name, shim, shelf.runtime.launchers / name)
        for shelf in reversed(packages.values())
        if shelf.runtime
        for name, shim in shelf.runtime.commands.items()
    ]


def command_ids(shelves: Sequence[SkillSource[Tier]]) -> list[str]:
    return [each.shim or each.qualified_id for each in commands_on(shelves) if each.shelf.enabled]


def find_command(shelves: Sequence[SkillSource[Tier]], name: str) -> PackageCommand:
    """A shim's name means here what it means in a shell."""
    commands = commands_on(shelves)
    matches = [each for each in commands if name in (each.shim, each.qualified_id)]
    matches += [each for each in commands if name == each.name]
    if not matches:
        raise OrkasError("unknown_command", f"No package has the command {name!r}. {_offer(shelves, name)}")
    found, package = matches[0], matches[0].shelf.label
    if not found.shelf.enabled:
        raise OrkasError(
            "disabled", f"{name} is in a disabled package. Enable it: orkas pkg enable {package}"
        )
    if not found.launcher.exists():
        is_pending = found.shelf.runtime and found.shelf.runtime.is_pending
        next_step = f"orkas pkg deps {package}" if is_pending else "orkas doctor --repair"
        raise OrkasError("not_built", f"{name} is not ready to run. Next: {next_step}")
    return found


def _offer(shelves: Sequence[SkillSource[Tier]], name: str) -> str:
    if " " in name:
        return "Give the command's name alone, and its arguments apart."
    closest = difflib.get_close_matches(name[:200], command_ids(shelves), MAX_SUGGESTED, cutoff=0)
    return f"Installed commands: {', '.join(closest) or 'none'}."
