"""The exact versions that a lock file gives to a package's or a skill's dependencies."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from orkas_host.base.untyped_json import dict_at

_REPO = r"git\+\w+://(?:git@)?[\w.:/~-]+"
GIT_REQUIREMENT = re.compile(rf"([\w.,\[\]-]+ *@ *)?{_REPO}(@[\w.+-]+)?(#[\w=&./-]+)?( *;.*)?")
"""This has no login, so a lock file can hold it."""
_PYTHON_PIN = re.compile(
    rf"[A-Za-z0-9][\w.-]*(==[\w.+!-]+| @ (?P<repo>{_REPO})@[0-9a-f]{{40}}(#subdirectory=[\w./-]+)?)"
    r"( ; [\w .'\"<>=!~()*+-]+)?"
)
_NPM_PATH = re.compile(r"(/?node_modules/(@\w[\w.-]*/)?\w[\w.-]*)+")
_NPM_FIELDS = """
    name version integrity dependencies optionalDependencies peerDependencies peerDependenciesMeta
    bundleDependencies bin cpu os libc engines dev optional devOptional peer inBundle hasInstallScript
    hasShrinkwrap
"""


@dataclass(frozen=True)
class LockedDependencies:
    """The keys are the files that declare dependencies. An empty one stands for all the others."""

    requires: tuple[str, ...] = ()
    """These were asked for, and are spelled as `pkg deps --add` takes them."""
    python: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """These are constraints, whose markers make them hold on every platform and Python."""
    npm: dict[str, dict[str, Any]] = field(default_factory=dict)
    """These are the `packages` of a package-lock.json."""

    def __post_init__(self) -> None:
        """Refuse options and addresses, which would install something other than what the user was shown."""
        for lines in self.python.values():
            if python_pins(lines) != lines:
                raise ValueError("a Python dependency is not pinned as NAME==VERSION, nor by a commit")
        for packages in self.npm.values():
            if npm_pins(packages) != packages:
                raise ValueError("an npm dependency has more than its version, its digest and its needs")

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(
            json.dumps([self.requires, self.python, self.npm], sort_keys=True).encode()
        ).hexdigest()[:12]

    def constraints_for(self, file: str) -> list[str]:
        return [pin for pin in self._pins_for(file) if " @ " not in pin]

    def overrides_for(self, file: str, requirements: Sequence[str]) -> Iterator[str]:
        """Yield the commits of the repos that the `requirements` name, since the user was shown those."""
        text = "\n".join(requirements)
        for pin in filter(None, map(_PYTHON_PIN.fullmatch, self._pins_for(file))):
            if pin["repo"] in re.findall(_REPO, text):
                extras = re.search(rf"(\[[\w, .-]+\]) *@ *{re.escape(pin['repo'])}", text)
                yield pin[0].replace(" @ ", f"{extras[1] if extras else ''} @ ", 1)

    def _pins_for(self, file: str) -> tuple[str, ...]:
        return self.python.get(file, self.python.get("", ()))

    def npm_version(self, name: str) -> str:
        return str(self.npm.get("", {}).get(f"node_modules/{name}", {}).get("version", ""))


NOT_LOCKED = LockedDependencies()


def python_pins(lines: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(_PYTHON_PIN.fullmatch, lines))


def npm_pins(packages: dict[str, Any]) -> dict[str, Any]:
    """Keep the packages that come from a registry, without their addresses."""
    kept = set(_NPM_FIELDS.split())
    return {
        path: {name: value for name, value in fields.items() if name in kept}
        for path, fields in packages.items()
        if _NPM_PATH.fullmatch(path) and re.fullmatch(r"\d[\w.+-]*", str(dict_at(fields).get("version")))
        if "resolved" not in fields
    }
