"""Read the files in one plugin's folder, and collect what is wrong with them."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from orkas_host.base import jsonc
from orkas_host.packages.records import Omission
from orkas_pkg.ecosystems.layout import Findings, Layout


@dataclass(frozen=True)
class PluginFolder:
    layout: Layout
    place: str
    findings: Findings = field(default_factory=Findings)

    def path(self, relative: str) -> str:
        """Return the path in the tree. It is "" for the tree's top."""
        path = posixpath.normpath(posixpath.join(self.place, relative.removeprefix("${CLAUDE_PLUGIN_ROOT}/")))
        return "" if path == "." else path

    def has(self, relative: str) -> bool:
        return self.path(relative) in self.layout.files

    def json(self, relative: str) -> dict[str, Any]:
        """Return a file's object. One that is missing or cannot be read counts as empty."""
        if not self.has(relative):
            return {}
        return (
            self.findings.attempt(path := self.path(relative), lambda: _object(self.layout.text(path))) or {}
        )

    def files_in(self, relative: str, suffixes: tuple[str, ...]) -> Sequence[str]:
        """Return the file at that path, or the files beneath it."""
        if self.has(relative):
            return [self.path(relative)]
        start = f"{self.path(relative)}/".lstrip("/")
        return sorted(
            path for path in self.layout.files if path.startswith(start) and path.endswith(suffixes)
        )

    def report(self, subject: str, reason: str) -> None:
        self.findings.unusable.append(Omission(subject, reason.rstrip(".")))


def _object(text: str) -> dict[str, Any]:
    if not isinstance(value := jsonc.parse(text), dict):
        raise ValueError("it is not a JSON object")
    return value
