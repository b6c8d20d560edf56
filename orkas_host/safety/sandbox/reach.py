"""Working out a script's sandbox from what is open to it, what it needs, and what is protected."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orkas_host.safety.sandbox import toolchains
from orkas_host.safety.sandbox.paths import Access, Sandbox, exists, follower, lineage
from orkas_host.safety.sandbox.protected import Protected, host_code, keepers_code, secrets_in_temp
from orkas_host.safety.sandbox.repos import checkout_of

_PRIVATE_IN_HOME = (".", "AppData")
_INTERPRETERS = ("python3", "node")


@dataclass(frozen=True)
class OwnFiles:
    """What the host itself gives a script, or keeps from it."""

    paths: Mapping[str, Access] = field(default_factory=dict)
    never_writable: Sequence[str] = ()
    """Real paths that are read-only, if the user's folders hold them."""
    listable: Sequence[str] = ()
    interpreter: str = ""
    toolchain: Sequence[str] = ()
    """Files of the user's, which are given only as far as a toolchain's would be."""


class Reach:
    def __init__(
        self,
        protected: Protected,
        workspace: str,
        opened: Sequence[tuple[str, Access]],
        environment: Mapping[str, str],
        own: OwnFiles,
    ) -> None:
        """`opened` is the workspace, attachments and granted folders, by the real paths that they had."""
        self.links: dict[str, str] = {}
        """Those that lead to the sandbox's files, for a back end that builds a file tree of its own."""
        self.frozen: dict[str, str] = {}
        """What is read-only inside a writable folder, and why."""
        self._protected = protected
        self._follow = follower()
        opened = [(path, access) for path, access in opened if self._can_be_opened(path)]
        self._opened = {path for path, access in opened if access == Access.WRITE}
        self._rules: dict[str, Access] = {}
        self.sandbox = Sandbox(self._rules)
        # Writable ones first, and of those the outermost: none may take away from a later one.
        for path, access in sorted(opened, key=lambda each: (-each[1], each[0])):
            self._add(path, access)
            self._close_homes(path)
        self.roots = sorted(
            path for path in {*self._rules, *self._opened} if self.sandbox.by_rules(path) == Access.WRITE
        )
        """The user's folders that the script can write."""
        self._add_toolchains(workspace, environment)
        self._read_around(own.interpreter)
        for path in own.toolchain:
            self._read(path)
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

    def _add_toolchains(self, workspace: str, environment: Mapping[str, str]) -> None:
        for path in toolchains.of_system():
            self._read(path)
        for code in filter(exists, sorted(host_code())):
            self._freeze(code, "it is part of orkas-host's installation")
        for code in filter(exists, keepers_code()):
            self._add(code, Access.READ)
        self._read_around(sys.executable)
        home = environment.get("HOME", "")
        for path in toolchains.in_home(home) if os.path.isabs(home) else ():
            if (real := self._read(path)) and real not in self._opened:
                self._freeze(real, "it is part of a toolchain")
        for path in (*toolchains.in_environment(environment), *toolchains.settings_without_secrets(home)):
            self._read(path)
        for program in toolchains.programs(_INTERPRETERS, environment):
            self._read_around(program)
        for folder in lineage(workspace):
            for path in filter(os.path.isfile, filter(exists, toolchains.version_files(folder))):
                self._read(path)

    def _read(self, path: str) -> str | None:
        """Give a toolchain's `path`, unless that would give more than a toolchain. Returns its real path."""
        if not exists(path):
            return None
        real, links = self._follow(path)
        is_suspect = any(self._could_be_planted(link, path, real) for link in links)
        if is_suspect or self._protected.is_too_wide(real) or self._protected.why_hidden(real):
            return None
        self.links |= links
        self._add(real, Access.READ)
        return real

    def _could_be_planted(self, link: str, path: str, real: str) -> bool:
        """A link in some other workspace is believed only if it leads to a namesake, as a dotfile's does."""
        if self.sandbox.by_rules(link) == Access.WRITE:
            return True
        is_namesake = os.path.basename(path.rstrip("/")).lstrip(".") == os.path.basename(real).lstrip(".")
        return not (is_namesake or self._protected.is_beyond_scripts(link))

    def _read_around(self, program: str) -> None:
        """The installation that a link leads to, as from a virtualenv."""
        real, links = self._follow(program)
        name = os.path.basename(real)
        if links and name.startswith(("python", "pypy", "node")) and os.path.dirname(real).endswith("/bin"):
            self.links |= links
            for path in toolchains.around_programs(os.path.dirname(real)):
                self._read(path)

    def _freeze(self, real: str, reason: str) -> None:
        if self.sandbox.by_rules(real) == Access.WRITE:
            self._rules[real] = Access.READ
            self.frozen[real] = reason

    def _add_own(self, own: OwnFiles) -> None:
        before = Sandbox(dict(self._rules))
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
