"""Finding the toolchains and the protected paths, which takes most of the time of building a sandbox."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from orkas_host.base.folders import Folders
from orkas_host.base.paths import path_and_parents
from orkas_host.safety.sandbox import toolchains
from orkas_host.safety.sandbox.paths import caching_follow, exists
from orkas_host.safety.sandbox.protected import ProtectedPaths

_INTERPRETERS = ("python3", "node")


class ToolchainPath(NamedTuple):
    real: str
    links: Mapping[str, str]
    """These links lie on the way to the real path."""
    leading_links: Mapping[str, str] = {}
    """These links lead from a program to the installation that it is part of."""


class ToolchainScan:
    def __init__(self, folders: Folders, workspace: str, environment: Mapping[str, str]) -> None:
        self.protected = ProtectedPaths(folders, environment)
        home = environment.get("HOME", "")
        self.in_home = self.find(toolchains.in_home(home) if os.path.isabs(home) else ())
        versions = (
            path for folder in path_and_parents(workspace) for path in toolchains.version_files(folder)
        )
        paths = [*toolchains.system_paths(), *toolchains.in_environment(environment)]
        paths += [*toolchains.settings_without_secrets(home), *filter(os.path.isfile, versions)]
        programs = [sys.executable, *toolchains.programs(_INTERPRETERS, environment)]
        self.toolchains = self.find(paths)
        self.toolchains += [found for program in programs for found in self.installation_of(program)]

    def find(self, paths: Iterable[str]) -> list[ToolchainPath]:
        """Return those of `paths` that exist and would expose no more than a toolchain."""
        found, follow = [], caching_follow()
        for path in filter(exists, dict.fromkeys(paths)):
            real, links = follow(path)
            # A link in some other workspace is believed only if it leads to a namesake, as a dotfile's does.
            is_trusted = _stem(path) == _stem(real) or all(
                map(self.protected.is_unwritable_by_scripts, links)
            )
            if is_trusted and not (self.protected.is_too_wide(real) or self.protected.why_hidden(real)):
                found.append(ToolchainPath(real, links))
        return found

    def installation_of(self, program: str) -> Iterator[ToolchainPath]:
        """Yield the installation that an interpreter links to, as one in a virtualenv does."""
        real, links = caching_follow()(program)
        folder, name = os.path.split(real)
        if links and name.startswith(("python", "pypy", "node")) and folder.endswith("/bin"):
            for found in self.find(toolchains.around_programs(folder)):
                yield found._replace(leading_links=links)


def _stem(path: str) -> str:
    return os.path.basename(path.rstrip("/")).lstrip(".")
