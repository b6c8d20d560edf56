"""Manage the links on the user's PATH. Each leads through `current`, so it changes with the record."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders, ensure_private_folder
from orkas_host.base.paths import link_target
from orkas_host.packages.records import Record
from orkas_host.packages.registry import CURRENT, Registry

SHIMS = "shims"
"""This folder of a state holds a link to each launcher, under its shim's name."""

_COMMAND_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}")
_SYSTEM_FOLDERS = "/usr/local/bin /usr/bin /bin /usr/local/sbin /usr/sbin /sbin /opt/homebrew/bin"
_SHELL_WORDS = """
    alias bg bind break builtin case cd command continue declare do done echo elif else esac eval exec exit
    export fc fg fi for function hash help history if jobs kill let local logout pwd read readonly return
    select set shift source test then time times trap type ulimit umask unalias unset until wait while
"""
_HOST_COMMANDS = ("orkas", "orkas-bridge", "orkas-pkg")


def is_command_name(text: str) -> bool:
    return bool(_COMMAND_NAME.fullmatch(text))


@dataclass(frozen=True)
class Clash:
    command: str
    reason: str
    alias: str
    """This name is free, and is suggested instead."""


class Shims:
    """This chooses, checks and links the shim names of one package."""

    def __init__(self, folders: Folders, package: str) -> None:
        self._folders = folders
        self._package = package

    def assign(
        self, record: Record, unnamed: Sequence[str], aliases: Mapping[str, str], *, force: bool
    ) -> dict[str, str]:
        """Return the record's shims, with the `aliases`, and each of `unnamed` whose name is free."""
        releases = filter(None, (record.release, record.previous))
        commands = {program.name for release in releases for program in release.programs}
        shims = {command: shim for command, shim in record.shims.items() if command in commands}
        for command, alias in aliases.items():
            if shims.get(command) != alias:
                shims.pop(command, None)
                self._refuse_bad_alias(alias, shims, force=force)
                shims[command] = alias
        for command in unnamed:
            if command not in shims and not self._conflict(command, shims):
                shims[command] = command
        return shims

    def can_name(self, record: Record, shim: str) -> bool:
        return is_command_name(shim) and not self._conflict(shim, record.shims)

    def clashes(self, record: Record) -> Iterator[Clash]:
        for command in (each.name for each in record.release.programs if each.name not in record.shims):
            reason = self._conflict(command, record.shims) or "you have not agreed to it yet"
            names = (command, f"{self._package}-{command}", *(f"{command[:60]}{n}" for n in range(2, 1000)))
            free = (name for name in names if name != f"{command}-{command}" and self.can_name(record, name))
            yield Clash(command, reason, next(free))

    def system_command(self, name: str) -> str | None:
        bin = os.path.realpath(self._folders.bin)
        others = [path for path in os.get_exec_path() if path[:1] == "/" and os.path.realpath(path) != bin]
        found = shutil.which(name, path=os.pathsep.join([*others, *_SYSTEM_FOLDERS.split()]))
        is_link_to_a_shim = found and (link_target(found) or "").startswith(f"{self._folders.bin}/")
        if found and not is_link_to_a_shim:  # The user may have made one.
            return found
        return "a shell builtin or keyword" if name in _SHELL_WORDS.split() else None

    def is_linked(self, shim: str) -> bool:
        return link_target(str(self._folders.bin / shim)) == str(self._target(shim))

    def link(self, shim: str) -> None:
        """Create a shim. Until its state is current, the link dangles, and a shell skips it."""
        if not self.is_linked(shim):
            if _is_dead(link := ensure_private_folder(self._folders.bin) / shim):
                link.unlink()
            if not os.path.lexists(link):
                link.symlink_to(self._target(shim))

    def _target(self, shim: str) -> Path:
        return self._folders.packages / self._package / CURRENT / SHIMS / shim

    def _refuse_bad_alias(self, alias: str, shims: Mapping[str, str], *, force: bool) -> None:
        if not is_command_name(alias):
            message = f"{alias!r} cannot name a command. Use up to 64 letters, digits, '.', '_', '+' and '-'."
            raise OrkasError("bad_name", message)
        if holder := self._holder(alias, shims):
            raise OrkasError("name_taken", f"The name {alias} is taken: {holder}. Choose another.")
        if not force and (found := self.system_command(alias)):
            advice = "Choose another name, or use `orkas pkg alias` with --force."
            raise OrkasError("name_taken", f"{alias} is already {found}. {advice}")

    def _conflict(self, name: str, shims: Mapping[str, str]) -> str | None:
        found = self.system_command(name)
        return self._holder(name, shims) or (found and f"{name} is already {found}")

    def _holder(self, name: str, shims: Mapping[str, str]) -> str | None:
        """Say what already has this name, if anything does. Case is ignored, as it is by macOS."""
        holders = {
            **dict.fromkeys(_HOST_COMMANDS, "it is one of orkas-host's own commands"),
            **{shim.lower(): f"it stands for this package's {command}" for command, shim in shims.items()},
            **self._other_packages_shims,
        }
        link = self._folders.bin / name
        is_foreign = os.path.lexists(link) and not (self.is_linked(name) or _is_dead(link))
        return holders.get(name.lower()) or (f"{link} is already there" if is_foreign else None)

    @cached_property
    def _other_packages_shims(self) -> dict[str, str]:
        return {
            shim.lower(): f"the package {package.name} has a command {shim}"
            for package in Registry(self._folders).read_all()[0]
            if package.name != self._package
            for shim in package.record.shims.values()
        }


def remove_dead_links(folders: Folders) -> None:
    """Delete dangling shims. The caller holds the shims' lock."""
    for link in filter(_is_dead, sorted(folders.bin.glob("*"))):
        link.unlink()


def _is_dead(link: Path) -> bool:
    return (link_target(str(link)) or "").endswith(f"/{CURRENT}/{SHIMS}/{link.name}") and not link.exists()
