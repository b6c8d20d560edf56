"""Find a tree's commands and dependencies, by asking each ecosystem."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from orkas_host.packages.records import Contents, Omission, Program
from orkas_pkg.commands.shims import is_command_name
from orkas_pkg.ecosystems import compiled, executables, node, python, requirements
from orkas_pkg.ecosystems.layout import Findings, Layout

MAX_COMMANDS = 500

# Each may look at what those before it have found.
_ECOSYSTEMS = (python, node, executables, requirements, compiled)


def layout_of(tree: Path, files: Iterable[str], root: str, contents: Contents) -> Layout:
    skills = {skill.place for skill in contents.skills}
    scripts = {script for server in contents.servers for script in server.scripts}
    return Layout(tree, set(files), root, skills, {omission.path for omission in contents.left_out}, scripts)


def discover(layout: Layout, contents: Contents) -> Contents:
    findings = Findings()
    for ecosystem in _ECOSYSTEMS:
        ecosystem.find(layout, findings)
    programs: dict[str, Program] = {}
    for program in findings.programs:
        if not is_command_name(program.name):
            findings.unusable.append(Omission(program.name, "not a name for a command"))
        elif len(programs) >= MAX_COMMANDS:
            findings.unusable.append(Omission(program.name, f"over the limit of {MAX_COMMANDS} commands"))
        else:
            programs.setdefault(program.name.lower(), program)
    files = {program.file for program in programs.values() if program.file}
    return replace(
        contents,
        description=findings.description,
        programs=tuple(programs.values()),
        declarations=tuple(
            replace(each, is_essential=True) if files and each.scope in ("", *files) else each
            for each in findings.declarations
        ),
        unusable=tuple(findings.unusable),
    )
