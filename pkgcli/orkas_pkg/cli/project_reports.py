"""How a project's state and an install's result are shown."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.project_root import LOCK
from orkas_host.base.terminal import Report, format_table, report_with_error
from orkas_host.base.text import pluralize
from orkas_host.projects.project import Project
from orkas_pkg.backup import backup_message
from orkas_pkg.projects.install import InstallResult


def status(folders: Folders, project: Project) -> Report:
    rows = [(part.state, part.title, part.problem or project.describe(part)) for part in project.parts]
    secrets = _secrets(folders, project, None)
    lines = [f"Project: {project.root}", *format_table(rows, cut=False), *secrets.lines]
    if waiting := sum(part.is_waiting for part in project.parts):
        lines.append(f"Agents do not get {pluralize(waiting, 'part')} until you run: orkas project install")
    return Report({**_fields(project), **secrets.fields}, lines)


def installed(folders: Folders, result: InstallResult) -> Report:
    project, unusable = result.project, [part for part in result.project.parts if part.problem]
    secrets = _secrets(folders, project, result.draft.values)
    others = [file for file in result.draft.taken_from if file != LOCK]
    ready = sum(part.state == "ready" for part in project.parts)
    done = f"Installed {pluralize(len(result.installed), 'part')}." if result.installed else "Nothing new."
    lines = [
        *result.draft.notes,
        *(f"Left out the {part.title}: {part.problem}" for part in unusable if part.kind == "skill"),
        f"{done} Agents that work in {project.root} have {pluralize(ready, 'part')} of it.",
        *([f"Wrote {' and '.join(result.written)}, for you to commit."] if result.written else []),
        *(f"{file} stays as it is, so whatever reads it goes on doing so." for file in others),
        *secrets.lines,
        *map(backup_message, result.kept),
    ]
    failures = {
        part.title: OrkasError("bad_source", part.problem) for part in unusable if part.kind != "skill"
    }
    failures |= result.failures
    fields = {
        **_fields(project),
        **secrets.fields,
        "installed": [part.title for part in result.installed],
        "written": result.written,
        "notes": result.draft.notes,
        "failed": {title: str(error) for title, error in failures.items()},
    }
    message = "\n".join(f"Cannot install the {title}: {error}" for title, error in failures.items())
    error = OrkasError(next(iter(failures.values())).code, message) if failures else None
    return report_with_error(Report(fields, lines), error)


def _fields(project: Project) -> dict[str, object]:
    parts = [{**asdict(part), "detail": project.describe(part)} for part in project.parts]
    shown = [
        {key: value for key, value in part.items() if key not in ("content", "imports")} for part in parts
    ]
    return {
        "root": project.root,
        "parts": shown,
        "waiting": [each.title for each in project.parts if each.is_waiting],
    }


def _secrets(folders: Folders, project: Project, known: Mapping[str, Mapping[str, str]] | None) -> Report:
    """Say which secrets are missing. With `known`, first store those, and ask for the others."""
    manifest = project.manifest
    has_servers = manifest.connectors or any(package.connectors for package in project.packages.values())
    if not (has_servers or any(each.secrets for each in (manifest.skills, *manifest.packages.values()))):
        return Report({"missing_secrets": []}, [])
    from orkas_pkg.projects.secrets import ProjectSecrets  # Slow to import.

    secrets = ProjectSecrets(folders, project)
    lines = [] if known is None else [*secrets.provide(known)]
    missing = [secret for secret in secrets.missing() if not secrets.is_in_environment(secret)]
    for each in missing:
        command = shlex.join(["orkas", "secret", "set", each.name, "--for", each.owner])
        lines.append(f"{each.part} needs {each.name}: {command}")
    return Report({"missing_secrets": [{"name": each.name, "for": each.owner} for each in missing]}, lines)
