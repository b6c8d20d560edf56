"""Take over each file that a project has."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from orkas_host.base.agent_paths import AGENT_PATHS
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.project_root import LOCK
from orkas_host.connectors.importing.config_files import entries_in
from orkas_host.connectors.importing.entries import is_enabled
from orkas_host.projects.files import read_file
from orkas_host.projects.lock import FORMAT, ProjectLock
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.projects.draft import ProjectDraft
from orkas_pkg.projects.takeover import apm, claude_plugins, machine_lock, skills_lock
from orkas_pkg.projects.takeover.steps import Step, add_server
from orkas_skills.errors import ManifestError

_FAULTS = (ManifestError, OrkasError, OSError, ValueError)


def take_over(context: ChangeContext, draft: ProjectDraft) -> ProjectDraft:
    """A project that has a manifest has been set up, so only an earlier lock file is still taken over."""
    is_set_up = draft.data is not None
    if draft.lock.format < FORMAT:
        draft = machine_lock.take_over(replace(draft, lock=ProjectLock(), taken_from=(LOCK,)))
    readers: dict[str, Callable[[ProjectDraft, str], Iterator[Step]]] = {
        "skills-lock.json": skills_lock.steps,
        "apm.yml": partial(apm.steps, context),
        ".claude/settings.json": partial(claude_plugins.steps, context),
        **{file: _servers for paths in AGENT_PATHS.values() for file in paths.project_configs},
    }
    for file, read in () if is_set_up else readers.items():
        try:
            draft = _with_steps(draft, file, [*read(draft, file)] if read_file(draft.root, file) else [])
        except _FAULTS as error:
            draft = draft.with_note(f"Cannot read {file}: {describe_error(error)}")
    return draft


def _with_steps(draft: ProjectDraft, file: str, steps: list[Step]) -> ProjectDraft:
    before = draft.data
    for name, step in steps:
        try:
            draft = step(draft)
        except _FAULTS as error:
            draft = draft.with_note(f"Left out {name}, of {file}: {describe_error(error)}")
    return replace(draft, taken_from=(*draft.taken_from, file)) if draft.data != before else draft


def _servers(draft: ProjectDraft, file: str) -> Iterator[Step]:
    for entry in filter(is_enabled, entries_in(draft.root / file)):
        yield entry.name, partial(add_server, entry)
