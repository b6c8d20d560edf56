"""`orkas skill`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from orkas_host.app.library import Library
from orkas_host.base.folders import Folders
from orkas_host.base.terminal import Report, reports, table
from orkas_host.base.text import count
from orkas_host.cli import options
from orkas_skills import manifest, reading
from orkas_skills.errors import SkillError
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import PRECEDENCE, Shelf, Skill, Tier
from orkas_skills.tiers import Stock

TIMED_OUT = 124

_as_agent = click.option("--agent", help="See what this agent sees.")


@click.group()
def skill() -> None:
    """Find, read, run and write skills."""


@skill.command("list")
@_as_agent
@click.option("--all", "everything", is_flag=True, help="Include shadowed and disabled skills.")
@reports
def list_command(agent: str | None, everything: bool) -> Report:
    """List the skills, and the files that did not load."""
    skills = _view(agent)
    shown = skills.everything if everything else skills.listed
    problems = [f"Cannot load {problem.path}: {problem.reason}" for problem in skills.problems]
    fields = {"skills": [*map(_fields, shown)], "problems": [*map(asdict, skills.problems)]}
    return Report(fields, [*_table(shown), *problems])


@skill.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(min=1), default=10, show_default=True, help="The most to show.")
@_as_agent
@reports
def search(query: tuple[str, ...], limit: int, agent: str | None) -> Report:
    """Search the skills' whole text, best first.

    \b
    Example: orkas skill search fill in a pdf form
    """
    found = _library().search(_view(agent), " ".join(query), limit)
    return Report({"skills": [*map(_fields, found)]}, _table(found) or ["No skill matches."])


@skill.command()
@click.argument("name")
@click.argument("path", required=False)
@click.option("--offset", type=click.IntRange(min=0), default=0, help="Where to go on in a long file.")
@reports
def show(name: str, path: str | None, offset: int) -> Report:
    """Show a skill's instructions and files, or the file at PATH."""
    skills = _library().for_user()
    found = skills.get(name)
    if path:
        text = reading.read_path(skills, found, path, offset)
        return Report({**_fields(found), "text": text}, text.splitlines())
    overview = reading.overview(skills, found)
    fields = {"plugin_root": overview.plugin_root, "files": overview.files, "text": overview.text}
    return Report(
        {**_fields(found), **fields}, [f"Skill: {found.id} ({found.tier})", *overview.render().splitlines()]
    )


@skill.command()
@click.argument("name")
@reports
def why(name: str) -> Report:
    """Show which skill NAME means, and what it shadows."""
    skills = _library().for_user()
    rivals = skills.rivals_of(skills.matching(name)[0])
    try:
        winner = skills.get(name)
        verdict = f"{name} is {winner.qualified_id}. Precedence: {', '.join(PRECEDENCE)}."
    except SkillError as error:
        winner, verdict = None, str(error)
    rows = [(_role(each, winner), each.qualified_id, each.tier, str(each.folder)) for each in rivals]
    others = [_fields(each) for each in rivals if each is not winner]
    return Report(
        {"winner": winner and _fields(winner), "shadows": others}, [verdict, *table(rows, cut=False)]
    )


@skill.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@options.workspace
@click.option(
    "--timeout", type=click.FloatRange(0, 1e9, min_open=True), help="End it after this many seconds."
)
def run(name: str, script: str, arguments: tuple[str, ...], workspace: Path, timeout: float | None) -> None:
    """Run one of a skill's scripts. Its streams and exit status are passed on.

    \b
    Example: orkas skill run pdf scripts/check_fillable_fields.py -- form.pdf
    """
    from orkas_host.safety.spawn import run_script
    from orkas_host.tools.scripts import script_command

    skills = _library().for_user()
    status = run_script(
        script_command(skills, skills.get(name), script, arguments, workspace, os.environ), timeout
    )
    if status is None:
        click.echo(f"Error: the script timed out after {timeout:g} s, and was ended.", err=True)
    sys.exit(TIMED_OUT if status is None else status)


@skill.command()
@click.argument("name")
@click.option(
    "--description", default="Say what this skill does, and when to use it.", help="When to use it."
)
@reports
def new(name: str, description: str) -> Report:
    """Create a custom skill."""
    folder = _library().create(name, description)
    return Report(
        {"name": folder.name, "path": folder}, [f"Created {folder.name}. Edit {folder / manifest.FILE_NAME}"]
    )


@skill.command()
@click.argument("target", default=".")
@reports
def check(target: str) -> Report:
    """Check against the Agent Skills specification, strictly.

    TARGET is a skill's folder, a folder of skills, or an installed skill's name.
    """
    from orkas_skills.check import violations

    results = {file: violations(file) for file in _manifests_in(target)}
    lines = [f"{file}: {violation}" for file, found in results.items() for violation in found]
    failed = sum(map(bool, results.values()))
    verdict = f"Checked {count(len(results), 'skill')}: {f'{failed} invalid' if failed else 'valid'}."
    fields = {
        "valid": not failed,
        "skills": [{"path": file, "violations": found} for file, found in results.items()],
        **({"error": {"code": "invalid_skill", "message": "\n".join(lines)}} if failed else {}),
    }
    return Report(fields, [*lines, verdict], status=1 if failed else 0)


@skill.command()
@click.argument("name")
@reports
def adopt(name: str) -> Report:
    """Copy a skill into the custom tier, where agents see it and you can edit it."""
    original, folder, skipped = _library().adopt(name)
    notes = (
        [f"Not copied, since they lead out of the skill or nowhere: {', '.join(skipped)}"] if skipped else []
    )
    fields = {"name": original.name, "path": folder, "from": original.folder, "skipped": skipped}
    return Report(fields, [f"Copied {original.qualified_id} to {folder}", *notes])


@skill.command()
@click.argument("name")
@reports
def enable(name: str) -> Report:
    """Bring back a disabled skill."""
    return _switch(name, enabled=True)


@skill.command()
@click.argument("name")
@reports
def disable(name: str) -> Report:
    """Hide a skill from you and from every agent."""
    return _switch(name, enabled=False)


def _switch(name: str, *, enabled: bool) -> Report:
    library = _library()
    changed = library.set_enabled(name, enabled=enabled)
    lines = [f"{'Enabled' if enabled else 'Disabled'} {changed.qualified_id}."]
    owners = [
        each for each in library.for_user().listed if each.id == changed.name and each.key != changed.key
    ]
    lines += [f"The name {owner.id} means {owner.qualified_id}." for owner in owners]
    if not changed.shelf.enabled:
        lines.append(f"Its package is disabled. Enable that: orkas pkg enable {changed.shelf.label}")
    return Report({"id": changed.qualified_id, "enabled": enabled}, lines)


def _manifests_in(target: str) -> list[Path]:
    path = Path(os.path.abspath(target))
    if path.is_file():
        return [path]
    if path.is_dir():
        if name := manifest.pick_file(os.listdir(path)):
            return [path / name]
        stock = Stock[Tier]().take([Shelf("custom", "custom", path)])
        broken = [problem.path for problem in stock.problems if manifest.pick_file([problem.path.name])]
        if found := sorted([find.file for find in stock.finds] + broken):
            return found
    elif os.sep not in target:
        skills = _library().for_user()
        broken = [problem.path for problem in skills.problems if problem.path.parent.name == target]
        return broken or [skills.matching(target)[0].file]
    raise SkillError(
        "no_skills", f"There is no {manifest.FILE_NAME} in {path}. Give a skill's folder or name."
    )


def _library() -> Library:
    return Library(Folders.of_user(), os.environ)


def _view(agent: str | None) -> SkillSet[Tier]:
    return _library().for_agents() if agent else _library().for_user()


def _fields(skill: Skill[Tier]) -> dict[str, object]:
    return {
        "id": skill.id,
        "name": skill.name,
        "description": skill.description,
        "tier": skill.tier,
        "path": skill.folder,
        "qualified_id": skill.qualified_id,
        "state": skill.state,
        "user_only": skill.manifest.user_only,
    }


def _role(skill: Skill[Tier], winner: Skill[Tier] | None) -> str:
    return "winner" if skill is winner else "also listed" if skill.state == "active" else skill.state


def _table(skills: Sequence[Skill[Tier]]) -> list[str]:
    def origin(skill: Skill[Tier]) -> str:
        notes = [skill.state] * (skill.state != "active") + ["user only"] * skill.manifest.user_only
        return f"{skill.shelf.label} ({', '.join(notes)})" if notes else skill.shelf.label

    return table([(skill.id, origin(skill), skill.description) for skill in skills])
