"""Read the `AGENTS.md` files that apply to a workspace."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orkas_host.base.excerpts import Excerpt
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.paths import is_within, path_and_parents
from orkas_host.base.secret_table import CUT_MARGIN
from orkas_host.safety.guard.repos import find_checkout
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.sandbox.protected import ProtectedPaths

_HEADING = (
    "Follow these instructions. Where they differ, a later file wins, and the user's own words win over all."
)


@dataclass(frozen=True)
class InstructionFile:
    path: str
    excerpt: Excerpt


def instructions_for(
    folders: Folders, names: Sequence[str], limit: int, of_project: Sequence[InstructionFile]
) -> str:
    """Return the user's own instructions, and then the project's."""
    files = [*_read_all((str(folders.config / name) for name in names), limit), *of_project]
    texts = [_section(file) for file in files if file.excerpt.text.strip()]
    return "\n\n".join([_HEADING, *dict.fromkeys(texts)]) if texts else ""


def project_instructions(
    folders: Folders, run: Run, names: Sequence[str], limit: int
) -> list[InstructionFile]:
    """Return those from the repo's top down to the workspace."""
    return _read_all(_project_files(folders, run, names), limit)


def _section(file: InstructionFile) -> str:
    ending = "\n(It goes on. Read the rest in the file.)" if file.excerpt.after else ""
    return f"## {file.path}\n\n{file.excerpt.text.strip()}{ending}"


def _read_all(paths: Iterable[str], limit: int) -> list[InstructionFile]:
    return [InstructionFile(masked(path), _read(path, limit)) for path in paths if os.path.isfile(path)]


def _project_files(folders: Folders, run: Run, names: Sequence[str]) -> Iterator[str]:
    """Yield the project's files. Links are checked, or a repo could send any file to the provider."""
    top = find_checkout(str(run.workspace)) or str(run.workspace)
    for folder in reversed([path for path in path_and_parents(str(run.workspace)) if is_within(path, top)]):
        for real in (os.path.realpath(f"{folder}/{name}") for name in names):
            is_text = real.lower().endswith(".md") or os.path.basename(real) in names
            is_readable = is_within(real, top) and is_text and os.path.isfile(real)
            if is_readable and not ProtectedPaths(folders, run.environment).why_hidden(real):
                yield real


def _read(path: str, limit: int) -> Excerpt:
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as lines:
        text = lines.read(limit + CUT_MARGIN)
        if "\0" in text:
            return Excerpt("(This file is not saved as UTF-8, so it could not be read. Tell the user.)")
        line_end = text.rfind("\n", limit // 2, limit) if len(text) > limit else -1
        return Excerpt.of(text, 0, limit if line_end < 0 else line_end).masked()
    return Excerpt("(This file could not be opened. Tell the user.)")
