"""Describe an installed package, as text and as JSON."""

import shlex
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, format_table
from orkas_host.base.text import pluralize
from orkas_host.packages.messages import describe_declarations
from orkas_host.packages.records import Omission, Release
from orkas_host.packages.registry import Package
from orkas_host.packages.shell_path import path_advice
from orkas_pkg.commands.shims import Shims
from orkas_pkg.sources.source import is_archive_name
from orkas_skills.names import normalise
from orkas_skills.resolver import skills_in

MAX_NAMED = 12

_FILE_NOUNS = {"command": "slash command", "subagent": "subagent", "context": "context file"}


def summary(package: Package) -> dict[str, object]:
    record, release = package.record, package.record.release
    skills, commands = skill_names(package), sorted(package.runtime.commands)
    return {
        "name": package.name,
        "source": release.origin.source,
        "commit": release.commit,
        "version": release.version,
        "kind": "both"
        if skills and commands
        else "skills"
        if skills
        else "cli"
        if commands or not release.contents.plugins
        else "plugin",
        "enabled": record.enabled,
        "path": package.tree,
        "skills": skills,
        "commands": commands,
        "prompts": sorted(file.name for file in release.contents.files_of("command")),
        "subagents": sorted(file.name for file in release.contents.files_of("subagent")),
        "connectors": [*package.connectors],
        "dependencies": record.dependencies,
    }


def skill_names(package: Package) -> list[str]:
    return sorted(skill.name for skill in package.record.release.contents.skills if skill.name)


def contents_summary(package: Package) -> str:
    contents = package.record.release.contents
    numbers = {"skill": len(skill_names(package)), "command": len(package.runtime.commands)}
    numbers |= {noun: len(contents.files_of(kind)) for kind, noun in _FILE_NOUNS.items()}
    numbers["MCP server"] = len(contents.servers)
    *others, last = [pluralize(number, noun) for noun, number in numbers.items() if number] or [""]
    return f"{', '.join(others)} and {last}" if others else last or "commands that its build will name"


def details(folders: Folders, package: Package, headline: Sequence[str]) -> Report:
    record, release = package.record, package.record.release
    contents = release.contents
    skills = skills_in([package.skill_source])
    names: dict[str, list[str]] = defaultdict(list)
    for skill in skills.everything:
        names[skill.kind].append(skill.qualified_id.removeprefix(f"{package.name}:"))
    lines = [
        *headline,
        *_wrapped(names["skill"]),
        *commands(package),
        *(line for kind, noun in _FILE_NOUNS.items() for line in _labelled(noun.capitalize(), names[kind])),
        *connectors(package),
        *omissions("Left out", (*contents.left_out, *contents.unusable)),
        *omissions("Not fetched", release.not_fetched),
        *omissions("Not activated", contents.inactive, most=len(contents.inactive)),
        *(
            ()
            if contents.plugins or not contents.inactive
            else [
                f"To have its servers, slash commands and subagents: orkas pkg update {package.name} --force"
            ]
        ),
        *(f"Cannot load {each.path.relative_to(package.tree)}: {each.reason}" for each in skills.problems),
        *command_notes(folders, package),
    ]
    fields = {
        **summary(package),
        "ref": release.origin.ref,
        "subfolder": release.origin.subfolder,
        "plugin": release.origin.plugin,
        "shims": {command: shim for command, shim in package.runtime.commands.items() if shim},
        "clashes": [*map(asdict, Shims(folders, package.name).clashes(record))],
        "companion": normalise(package.name) if package.has_companion else None,
        "declared": [
            {"file": d.file, "ecosystem": d.ecosystem, "requirements": d.requirements, "runs": d.steps}
            for d in record.declarations
        ],
        "environment": package.runtime.environment,
        "unmet": [*map(asdict, release.environment.unmet if release.environment else ())],
        "left_out": [*map(asdict, (*contents.left_out, *contents.unusable))],
        "not_fetched": [*map(asdict, release.not_fetched)],
        "inactive": [{"name": omission.path, "kind": omission.reason} for omission in contents.inactive],
        "waiting_servers": [server.name for server in record.waiting_servers],
        "problems": [*map(asdict, skills.problems)],
    }
    return Report(fields, lines)


def readiness(folders: Folders, package: Package) -> list[str]:
    from orkas_host.packages.readiness import readiness_for  # Slow to import.

    skills = [skill for skill in skills_in([package.skill_source]).everything if skill.kind == "skill"]
    ready = sum(map(readiness_for(folders).is_ready, skills))
    line = f"Ready to run: {ready} of {pluralize(len(skills), 'skill')}."
    rest = " `orkas skill list` shows what the others need. Packages are asked for at a skill's first use."
    return [line + (rest if ready < len(skills) else "")] if skills else []


def commands(package: Package) -> list[str]:
    named = package.runtime.commands.items()
    names = [name if shim in (name, None) else f"{name} (as {shim})" for name, shim in named]
    return _labelled("Command", names)


def connectors(package: Package) -> list[str]:
    return _labelled("Connector", [*package.connectors])


def command_notes(folders: Folders, package: Package) -> Iterator[str]:
    from orkas_pkg.commands.launchers import ready_programs  # Slow to import.

    for clash in Shims(folders, package.name).clashes(package.record):
        fix = shlex.join(["orkas", "pkg", "alias", package.name, clash.command, clash.alias])
        yield f"No shim for {clash.command}: {clash.reason}. To have one, run: {fix}"
    if not package.record.shims.keys().isdisjoint(ready_programs(package)):
        yield from path_advice(folders)


def dependency_notes(package: Package) -> list[str]:
    from orkas_pkg.commands.launchers import ready_programs  # Slow to import.

    if not package.runtime.is_pending:
        servers = ", ".join(server.name for server in package.record.waiting_servers)
        return (
            [f"Its servers wait for your consent: {servers}. To see them: orkas pkg deps {package.name}"]
            if servers
            else []
        )
    idle = sorted(package.runtime.commands.keys() - ready_programs(package)) if package.record.enabled else []
    effect = f", so {', '.join(idle)} cannot run" if idle else ""
    return [f"Its dependencies are not all installed{effect}. To install them: orkas pkg deps {package.name}"]


def facts(package: Package) -> list[str]:
    record, release = package.record, package.record.release
    rows = {
        "Package": package.name if record.enabled else f"{package.name} (disabled)",
        "Plugin": release.origin.plugin,
        "Source": release.origin.source,
        "Subfolder": release.origin.subfolder,
        "Ref": release.origin.ref,
        "Commit": release.commit,
        "Version": release.origin.is_registry and release.version,
        "Before": record.previous and record.previous.shown(),
        "Path": str(package.tree),
        "Has": contents_summary(package),
    }
    return [f"{label + ':':<11}{value}" for label, value in rows.items() if value]


def declarations(package: Package) -> list[str]:
    record = package.record
    heading = [f"Dependencies ({record.dependencies}):"] if record.declarations else []
    unmet = record.release.environment.unmet if record.release.environment else ()
    failed = [f"Could not be installed: {', '.join(omission.path for omission in unmet)}"] if unmet else []
    return [*heading, *describe_declarations(record.declarations), *failed, *dependency_notes(package)]


def overview(packages: Sequence[Package]) -> list[str]:
    rows = [
        (
            package.name,
            contents_summary(package) if package.record.enabled else "disabled",
            _version_or_kind(package.record.release),
            package.record.release.origin.plugin or package.record.release.origin.source,
        )
        for package in packages
    ]
    waiting = [package.name for package in packages if package.is_waiting]
    note = [f"Waiting for `orkas pkg deps NAME`: {', '.join(waiting)}"] if waiting else []
    return [*format_table(rows, cut=False), *note] or [
        "No packages yet. Add one: orkas pkg install owner/repo"
    ]


def omissions(title: str, found: Sequence[Omission], most: int = MAX_NAMED) -> Iterator[str]:
    paths: dict[str, list[str]] = defaultdict(list)
    for omission in found:
        paths[omission.reason].append(omission.path or ".")
    for reason, group in paths.items():
        more = f", and {len(group) - most:,} more (see --json)" if len(group) > most else ""
        yield f"{title} ({reason}): {', '.join(group[:most])}{more}"


def _version_or_kind(release: Release) -> str:
    if release.commit or release.origin.is_registry:
        return release.shown()
    return "archive" if is_archive_name(release.origin.source) else "folder"


def _labelled(noun: str, names: Sequence[str]) -> list[str]:
    return _wrapped(names, f"{noun}s: " if len(names) > 1 else f"{noun}: ")


def _wrapped(names: Sequence[str], label: str = "") -> list[str]:
    width = min(shutil.get_terminal_size().columns, 100) - 2
    text = label + ", ".join(names) if names else ""
    lines = textwrap.wrap(text, max(width, 20), break_on_hyphens=False, break_long_words=False)
    return [f"  {line}" for line in lines]
