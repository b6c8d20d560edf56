"""`orkas skill`. Listing must start quickly, so each other command imports what it alone needs."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import LazyGroup, Report, can_ask, confirm, prints_report
from orkas_host.base.text import one_line
from orkas_host.cli.shared import options
from orkas_host.cli.skill import skill_reports
from orkas_host.packages.library import Library
from orkas_host.packages.readiness import readiness_for
from orkas_host.projects.current import current_folder, library_at, waiting_notice

TIMED_OUT = 124

_LAZY_COMMANDS = {
    **{name: f"orkas_host.cli.skill.authoring:{name}" for name in ("adopt", "check", "new")},
    **{name: f"orkas_host.cli.skill.links:{name}" for name in ("link", "unlink")},
}

_as_agent = click.option("--agent", help="Use only the skills that this agent sees.")


@click.group(cls=LazyGroup, lazy=_LAZY_COMMANDS, suggestions={})
def skill() -> None:
    """Find, read, run and write skills.

    \b
    Example: orkas skill search fill a PDF form
    """


@skill.command("list")
@_as_agent
@click.option("--all", "everything", is_flag=True, help="Include shadowed and disabled skills.")
@prints_report
def list_command(agent: str | None, everything: bool) -> Report:
    """List the skills, what each still needs, and the files that did not load.

    \b
    Example: orkas skill list
    """
    skills = open_library().for_caller(agent)
    shown = [*filter(skills.admits, skills.everything)] if everything else skills.listed
    unmet = readiness_for(Folders.for_user()).unmet_by_skill(shown)
    return _with_notice(skill_reports.listing(shown, skills.problems, agent, unmet))


@skill.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(min=1), default=10, show_default=True, help="The most to show.")
@_as_agent
@prints_report
def search(query: tuple[str, ...], limit: int, agent: str | None) -> Report:
    """Search the skills' whole text, best first.

    \b
    Example: orkas skill search fill in a pdf form
    """
    from orkas_host.cli.shared.search_progress import search_with_progress

    library = open_library()
    with search_with_progress(library.folders) as search_options:
        found = library.search(library.for_caller(agent), " ".join(query), limit, search_options)
        return skill_reports.ranking(found)


@skill.command()
@options.skill
@click.argument("path", required=False)
@click.option("--offset", type=click.IntRange(min=0), default=0, help="Where to start in a long file.")
@_as_agent
@prints_report
def show(name: str, path: str | None, offset: int, agent: str | None) -> Report:
    """Show a skill's instructions and files, or the file at PATH.

    \b
    Example: orkas skill show pdf
    """
    from orkas_host.dependencies.messages import describe_readiness
    from orkas_skills import reading

    skills = open_library().for_caller(agent)
    found = skills.get(name)
    fields = skill_reports.fields(found)
    if path:
        text = reading.read_path(skills, found, path, offset)
        return Report({**fields, "text": text}, text.splitlines())
    unmet = readiness_for(Folders.for_user()).unmet_by_skill([found])[found.key]
    overview = reading.overview(skills, found, describe_readiness(found, unmet))
    fields |= skill_reports.readiness(unmet)
    fields |= {"plugin_root": overview.plugin_root, "files": overview.files, "text": overview.text}
    return Report(fields, [f"Skill: {found.id} ({found.tier})", *overview.render().splitlines()])


@skill.command()
@options.skill
@prints_report
def why(name: str) -> Report:
    """Show which skill wins when several are called NAME.

    \b
    Example: orkas skill why pdf
    """
    skills = open_library().for_caller()
    skills.admitted(skills.matching(name)[0])
    return _with_notice(skill_reports.explanation(skills, name))


@skill.command(context_settings={"ignore_unknown_options": True})
@options.skill
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@options.workspace
@click.option(
    "--timeout", type=click.FloatRange(0, 1e9, min_open=True), metavar="SECONDS", help="Time limit."
)
@options.attach
@click.option("--network", is_flag=True, help="Let it reach every public host.")
@click.option("--host", "hosts", multiple=True, metavar="HOST[:PORT]", help="Let it reach this host unasked.")
@click.option("--yes", is_flag=True, help="Install what it needs, and run it even without a sandbox.")
def run(
    name: str,
    script: str,
    arguments: tuple[str, ...],
    workspace: Path,
    timeout: float | None,
    attached: tuple[Path, ...],
    network: bool,
    hosts: tuple[str, ...],
    yes: bool,
) -> None:
    """Run one of a skill's scripts, confined to the workspace. Its streams and exit status are passed on.

    \b
    Example: orkas skill run pdf scripts/check_fillable_fields.py -- form.pdf
    """
    from orkas_host.operations.scripts import SkillRunOptions, run_skill_script
    from orkas_host.safety.network.hosts import EVERY_PUBLIC_HOST

    hosts += (EVERY_PUBLIC_HOST,) if network and hosts else ()
    network, folders = network or bool(hosts), Folders.for_user()
    run_options = SkillRunOptions(name, script, arguments, workspace, attached, network, timeout, yes, hosts)
    with ExitStack() as stack:
        if network and can_ask():
            from orkas_host.cli.approvals.prompts import asking_about_own_code

            stack.enter_context(asking_about_own_code(folders))
        exit_status, notes = run_skill_script(folders, run_options, partial(confirm, yes=yes))
    for note in notes:
        click.echo(one_line(note), err=True)
    if exit_status is None:
        click.echo(f"Error: the script timed out after {timeout:g} s, and was ended.", err=True)
    sys.exit(exit_status.status if exit_status else TIMED_OUT)


@skill.command()
@options.skill
@prints_report
def enable(name: str) -> Report:
    """Enable a skill that was disabled.

    \b
    Example: orkas skill enable pdf
    """
    return _set_enabled(name, enabled=True)


@skill.command()
@options.skill
@prints_report
def disable(name: str) -> Report:
    """Hide a skill from you and from every agent.

    \b
    Example: orkas skill disable pdf
    """
    return _set_enabled(name, enabled=False)


def _set_enabled(name: str, *, enabled: bool) -> Report:
    changed, meant = open_library().set_enabled(name, enabled=enabled)
    lines = [f"{'Enabled' if enabled else 'Disabled'} {changed.qualified_id}."]
    if meant and meant.key != changed.key:
        lines.append(f"The name {meant.id} means {meant.qualified_id}.")
    if not changed.source.enabled:
        lines.append(f"Its package is disabled. Enable that: orkas pkg enable {changed.source.label}")
    return Report({"id": changed.qualified_id, "enabled": enabled}, lines)


def _with_notice(report: Report) -> Report:
    notice = waiting_notice(Folders.for_user(), current_folder())
    return replace(report, lines=[*report.lines, notice]) if notice else report


def open_library() -> Library:
    return library_at(Folders.for_user(), os.environ)
