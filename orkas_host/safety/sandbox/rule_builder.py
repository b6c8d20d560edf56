"""Working out a child's path rules from what is opened to it, what it needs, and what is protected."""

import os
from collections.abc import Mapping, Sequence

from orkas_host.base.folders import Folders
from orkas_host.base.paths import SHARED_TEMP, as_on_disk, path_and_parents
from orkas_host.safety.guard.repos import find_checkout
from orkas_host.safety.sandbox.paths import Access, PathRules, caching_follow, exists
from orkas_host.safety.sandbox.protected import host_code, keeper_code, secrets_in_temp
from orkas_host.safety.sandbox.request import SandboxRequest
from orkas_host.safety.sandbox.toolchain_scan import ToolchainPath, ToolchainScan

_PRIVATE_IN_HOME = (".", "AppData")


def path_rules_for(
    folders: Folders, workspace: str, environment: Mapping[str, str], opened: Sequence[tuple[str, Access]]
) -> PathRules:
    """Return the rules of a child that has only `opened` and the toolchains, without making any folder."""
    return RuleBuilder(ToolchainScan(folders, workspace, environment), opened, SandboxRequest()).rules


class RuleBuilder:
    def __init__(
        self, scan: ToolchainScan, opened: Sequence[tuple[str, Access]], request: SandboxRequest
    ) -> None:
        """`opened` is the workspace, attachments and granted folders, by the real paths that they had."""
        self.links: dict[str, str] = {}
        """These links lead to the sandbox's files. A back end that builds its own file tree needs them."""
        self.read_only_reasons: dict[str, str] = {}
        self._protected = scan.protected
        self._follow = caching_follow()
        opened = [(as_on_disk(path), access) for path, access in opened if self._can_be_opened(path)]
        self.opened = {path for path, access in opened if access == Access.WRITE}
        self._by_path: dict[str, Access] = {}
        self.rules = PathRules(self._by_path)
        # Writable ones first, and of those the outermost: none may take away from a later one.
        for path, access in sorted(opened, key=lambda each: (-each[1], each[0])):
            self._add(path, access)
            self._close_homes(path)
        candidates = {*self._by_path, *self.opened}
        self.roots = sorted(path for path in candidates if self.rules.access_to(path) == Access.WRITE)
        """These are the user's folders that the child can write."""
        self._add_toolchains(scan)
        installations = [found for each in request.interpreters for found in scan.installation_of(each)]
        for found in (*installations, *scan.find(request.toolchain)):
            self._add_readable(found)
        self._add_requested(request)
        self._hide_protected()

    def add_alias(self, path: str, *wanted: str) -> None:
        """Let a script use the name by which the user knows a place that it has, or one of `wanted`."""
        real, links = self._follow(path)
        if real in wanted or self.rules.access_to(real):
            self.links |= links

    def _can_be_opened(self, path: str) -> bool:
        return self._follow(path)[0] == path and exists(path) and not self._protected.why_not_grantable(path)

    def _add(self, real: str, access: Access) -> None:
        if self.rules.access_to(real) < access:
            self._by_path[real] = access

    def _close_homes(self, opened: str) -> None:
        """Close the hidden files of each home, present or future, since they hold keys and run at login."""
        others = [opened] if os.path.isdir(f"{opened}/.ssh") else []
        for home in sorted({*self._protected.homes, *others}):
            if self.rules.access_to(home):
                self._split(home, _PRIVATE_IN_HOME)
                self._by_path.pop(f"{home}/Library", None)

    def _split(self, folder: str, but: tuple[str, ...] = ()) -> None:
        self._by_path |= self.rules.split(folder, but).by_path

    def _add_toolchains(self, scan: ToolchainScan) -> None:
        for found in scan.toolchains:
            self._add_readable(found)
        for code in sorted(host_code()):
            self._make_read_only(code, "it is part of orkas-host's installation")
        for code in keeper_code():
            self._add(code, Access.READ)
        for found in scan.in_home:
            if self._add_readable(found) and found.real not in self.opened:
                self._make_read_only(found.real, "it is part of a toolchain")

    def _add_readable(self, found: ToolchainPath) -> bool:
        """Make a path readable and return True, unless it leads through a link that a script could make."""
        if any(self.rules.access_to(link) == Access.WRITE for link in found.links):
            return False
        self.links |= {**found.leading_links, **found.links}
        self._add(found.real, Access.READ)
        return True

    def _make_read_only(self, real: str, reason: str) -> None:
        if self.rules.access_to(real) == Access.WRITE:
            self._by_path[real] = Access.READ
            self.read_only_reasons[real] = reason

    def _add_requested(self, request: SandboxRequest) -> None:
        before = PathRules(dict(self._by_path))
        reached = [(*self._follow(path), access) for path, access in request.paths.items() if exists(path)]
        for real, links, access in sorted(reached, key=lambda each: each[0]):
            self.links |= links
            # What the user has opened stays open, unless it is about to be hidden.
            if self._protected.why_hidden(real) or not before.access_to(real):
                self._by_path[real] = access
        for real in request.never_writable:
            self._make_read_only(real, "it is part of an installed skill")

    def _hide_protected(self) -> None:
        in_temp = secrets_in_temp() if self.rules.access_to(SHARED_TEMP) else ()
        for path in sorted({*self._protected.hidden, *in_temp}):
            access = self.rules.access_to(path)
            if access and os.path.lexists(path):
                self._by_path[path] = Access.NONE
                if access == Access.WRITE and (checkout := find_checkout(os.path.dirname(path))):
                    reason = f"git would take the hidden {path} for deleted"
                    self._make_read_only(self._follow(f"{checkout}/.git")[0], reason)
            elif access == Access.WRITE:  # The script must not be the one to create it.
                self._split(next(filter(os.path.lexists, path_and_parents(path))))
