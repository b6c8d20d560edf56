"""Write the skill that tells agents about a package that has only commands."""

import json
from pathlib import Path

from orkas_host.base.text import shorten
from orkas_host.packages.records import Release
from orkas_host.packages.registry import Package

MAX_README = 20_000
MAX_DESCRIPTION = 600
MAX_NAMED = 10


def companion_of(package: Package, tree: Path) -> str:
    name, record, release = package.short_name, package.record, package.record.release
    prefix = f"{name}:" if name == package.name else ""  # In a project, each command has its own name.
    names = [record.shims.get(program.name, prefix + program.name) for program in release.programs]
    summary = shorten(" ".join(release.contents.description.split()), MAX_DESCRIPTION)
    listed = ", ".join(names[:MAX_NAMED]) + (" and more" if len(names) > MAX_NAMED else "")
    description = f"Run the command-line tool {listed}. {summary}".strip()
    call = json.dumps({"command": names[0], "args": ["--help"]})
    parts = [
        f"---\nname: {json.dumps(name)}\ndescription: {json.dumps(description)}\n---",
        f"The package {name} has these commands: {', '.join(names)}.",
        f"Run one with the tool run_command, as in {call}. It works on the files in the workspace. "
        'If it needs the network, add "network": true.',
    ]
    if readme := _shortened(_readme(release, tree)):
        parts += ["It is installed already. The rest is its README, in its authors' words.", readme]
    return "\n\n".join(parts) + "\n"


def _readme(release: Release, tree: Path) -> str:
    if release.origin.is_registry:
        from orkas_pkg.ecosystems.registries import readme_of  # Slow to import.

        return readme_of(release) if release.environment else ""
    folder = tree / release.origin.subfolder
    files = (path for path in sorted(folder.iterdir()) if path.stem.lower() == "readme" and path.is_file())
    if (file := next(files, None)) is None:
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(MAX_README + 1)


def _shortened(readme: str) -> str:
    text = readme[:MAX_README].replace("\0", "")
    return f"{text}\n[The README is cut here.]" if len(readme) > MAX_README else text
