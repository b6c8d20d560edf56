"""Working out a script's sandbox from what is open to it, what it needs, and what is protected."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orkas_host.base.paths import lineage
from orkas_host.safety.guard.repos import checkout_of
from orkas_host.safety.sandbox.paths import Access, PathRules, exists, follower
from orkas_host.safety.sandbox.protected import host_code, keepers_code, secrets_in_temp
from orkas_host.safety.sandbox.surroundings import Found, Surroundings

_PRIVATE_IN_HOME = (".", "AppData")


@dataclass(frozen=True)
class OwnFiles:
    """What the host itself gives a script, or keeps from it."""

    paths: Mapping[str, Access] = field(default_factory=dict)
    never_writable: Sequence[str] = ()
    """Real paths that are read-only, if the user's folders hold them."""
    listable: Sequence[str] = ()
    interpreters: Sequence[str] = ()
    toolchain: Sequence[str] = ()
    """Files of the user's, which are given only as far as a toolchain's would be."""


class Reach:
    def __init__(self, around: Surroundings, opened: Sequence[tuple[str, Access]], own: OwnFiles) -> None:
        """`opened` is the workspace, attachments and granted folders, by the real paths that they had."""
        self.links: dict[str, str] = {}
        """Those that lead to the sandbox's files, for a back end that builds a file tree of its own."""
        self.frozen: dict[str, str] = {}
        """What is read-only inside a writable folder, and why."""
        self._protected = around.protected
        self._follow = follower()
        opened = [(path, access) for path, access in opened if self._can_be_opened(path)]
        self.opened = {path for path, access in opened if access == Access.WRITE}
        self._rules: dict[str, Access] = {}
        self.sandbox = PathRules(self._rules)
        # Writable ones first, and of those the outermost: none may take away from a later one.
        for path, access in sorted(opened, key=lambda each: (-each[1], each[0])):
            self._add(path, access)
            self._close_homes(path)
        self.roots = sorted(
            path for path in {*self._rules, *self.opened} if self.sandbox.by_rules(path) == Access.WRITE
        )
        """The user's folders that the script can write."""
        self._add_toolchains(around)
        installations = [found for each in own.interpreters for found in around.installation_of(each)]
        for found in (*installations, *around.find(own.toolchain)):
            self._read(found)
        self._add_own(own)
        self._hide_protected()

    def add_alias(self, path: str, *wanted: str) -> None:
        """Let a script use the name by which the user knows a place that it has, or one of `wanted`."""
        real, links = self._follow(path)
        if real in wanted or self.sandbox.by_rules(real):
            self.links |= links

    def _can_be_opened(self, path: str) -> bool:
        return self._follow(path)[0] == path and exists(path) and not self._protected.why_closed(path)

    def _add(self, real: str, access: Access) -> None:
        if self.sandbox.by_rules(real) < access:
            self._rules[real] = access

    def _close_homes(self, opened: str) -> None:
        """A home's hidden files hold keys and run at login, whether or not they exist yet."""
        others = [opened] if os.path.isdir(f"{opened}/.ssh") else []
        for home in sorted({*self._protected.homes, *others}):
            if self.sandbox.by_rules(home):
                self._split(home, _PRIVATE_IN_HOME)
                self._rules.pop(f"{home}/Library", None)

    def _split(self, folder: str, but: tuple[str, ...] = ()) -> None:
        self._rules |= self.sandbox.split(folder, but).rules

    def _add_toolchains(self, around: Surroundings) -> None:
        for found in around.toolchains:
            self._read(found)
        for code in sorted(host_code()):
            self._freeze(code, "it is part of orkas-host's installation")
        for code in keepers_code():
            self._add(code, Access.READ)
        for found in around.in_home:
            if self._read(found) and found.real not in self.opened:
                self._freeze(found.real, "it is part of a toolchain")

    def _read(self, found: Found) -> bool:
        """Not through a link that a script could have made."""
        if any(self.sandbox.by_rules(link) == Access.WRITE for link in found.links):
            return False
        self.links |= {**found.leading_links, **found.links}
        self._add(found.real, Access.READ)
        return True

    def _freeze(self, real: str, reason: str) -> None:
        if self.sandbox.by_rules(real) == Access.WRITE:
            self._rules[real] = Access.READ
            self.frozen[real] = reason

    def _add_own(self, own: OwnFiles) -> None:
        before = PathRules(dict(self._rules))
        reached = [(*self._follow(path), access) for path, access in own.paths.items() if exists(path)]
        for real, links, access in sorted(reached, key=lambda each: each[0]):
            self.links |= links
            # What the user has opened stays open, unless it is about to be hidden.
            if self._protected.why_hidden(real) or not before.by_rules(real):
                self._rules[real] = access
        for real in own.never_writable:
            self._freeze(real, "it is part of an installed skill")

    def _hide_protected(self) -> None:
        in_temp = secrets_in_temp() if self.sandbox.by_rules("/tmp") else ()
        for path in sorted({*self._protected.hidden, *in_temp}):
            access = self.sandbox.by_rules(path)
            if access and os.path.lexists(path):
                self._rules[path] = Access.NONE
                if access == Access.WRITE and (checkout := checkout_of(os.path.dirname(path))):
                    self._freeze(
                        self._follow(f"{checkout}/.git")[0], f"git would take the hidden {path} for deleted"
                    )
            elif access == Access.WRITE:  # The script must not be the one to create it.
                self._split(next(filter(os.path.lexists, lineage(path))))
