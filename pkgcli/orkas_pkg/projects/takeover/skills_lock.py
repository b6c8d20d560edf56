"""Read npm `skills`' `skills-lock.json`, which has an entry for each skill."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from orkas_host.base import jsonc
from orkas_host.base.project_root import SKILL_FOLDERS
from orkas_host.base.untyped_json import dict_at
from orkas_host.projects.manifest import PackageEntry
from orkas_host.safety.guard.repos import find_checkout, git_folders
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.takeover.steps import Step, add_package, refuse, text_of

_OWN_FOLDER = re.compile(r"(\./)?\.\w+/skills")


def steps(draft: ProjectDraft, file: str) -> Iterator[Step]:
    by_source: dict[tuple[str, str], list[str]] = {}
    entries, committed = dict_at(jsonc.parse(text_of(draft, file)), "skills"), _committed_skills(draft)
    for name, fields in ((name, dict_at(value)) for name, value in entries.items() if name not in committed):
        kind, source = (
            fields.get("sourceType") or "github",
            str(fields.get("sourceUrl") or fields.get("source")),
        )
        if kind not in ("git", "github", "gitlab", "local"):
            yield name, partial(refuse, f"Its source is of the type {kind}, and not a repo.")
        elif not _OWN_FOLDER.match(source):
            source = f"./{source}" if kind == "local" and not source.startswith((".", "/")) else source
            by_source.setdefault((source, str(fields.get("ref") or "")), []).append(name)
    for (source, ref), names in by_source.items():
        entry = PackageEntry(source, ref or None, skills=tuple(names), skills_only=True)
        yield ", ".join(names), partial(add_package, entry)


def _committed_skills(draft: ProjectDraft) -> set[str]:
    """Many repos commit what they have installed. Those skills come with a clone already."""
    from dulwich.index import Index

    if (checkout := find_checkout(str(draft.root))) is None:
        return set()
    folders = {os.path.relpath(draft.root / folder, checkout) for folder in SKILL_FOLDERS}
    with suppress(Exception):  # The parser raises many kinds of errors.
        files = (path for path in Index(f"{git_folders(checkout)[0]}/index") if path.endswith(b"/SKILL.md"))
        places = (os.path.split(os.path.dirname(os.fsdecode(file))) for file in files)
        return {name for folder, name in places if folder in folders}
    return set()
