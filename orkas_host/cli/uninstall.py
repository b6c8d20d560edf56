"""`orkas uninstall`."""

from collections.abc import Iterator

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import Report, agree_to, prints_report, report_with_error
from orkas_host.cli.shared.vault import open_connectors
from orkas_host.operations import uninstall as operation
from orkas_host.operations.uninstall import UninstallPlan


@click.command(options_metavar="[OPTIONS]")
@click.argument("package", required=False, metavar="")
@click.option("--yes", "-y", is_flag=True, help="Do it without asking.")
@prints_report
def uninstall(package: str | None, yes: bool) -> Report:
    """Undo what orkas has changed outside its own folders: agents' configs, linked skills and your PATH.

    Moved servers go back into their agents' configs. Your packages, connectors and secrets stay here.

    \b
    Example: orkas uninstall
    """
    if package:
        raise click.UsageError(f"This takes no name. To remove a package: orkas pkg remove {package}")
    plan = operation.plan(connectors := open_connectors(with_project=False))
    fields = {
        "servers": [
            {"connector": each.connector, "path": each.file, "name": each.path[-1]} for each in plan.servers
        ],
        "agents": plan.agents,
        "links": plan.links,
        "start_up_files": plan.start_up_files,
    }
    steps = [*_steps(plan)]
    if steps and (refusal := agree_to(steps, "Do this?", yes=yes)):
        return report_with_error(Report({"proposed": fields}, steps), refusal)
    shown = steps if yes else []
    if problems := operation.apply(connectors, plan):
        return report_with_error(Report(fields, shown), OrkasError("not_undone", "\n".join(problems)))
    folders = connectors.folders
    own = ", ".join(
        dict.fromkeys(map(str, (*folders, *([folders.keys] if folders.config == folders.data else ()))))
    )
    done = (
        "Done. Restart any agent that is running."
        if steps
        else "Nothing is changed outside the host's folders."
    )
    rest = (
        f"To remove the rest, run `pipx uninstall orkas-host`, and delete your packages and secrets in {own}."
    )
    kept = (
        f"{each.path[-1]} stays here, since the folder of {each.file} is gone."
        for each in plan.without_folder
    )
    return Report(fields, [*shown, *kept, done, rest])


def _steps(plan: UninstallPlan) -> Iterator[str]:
    for each in reversed(plan.servers):
        yield f"Put the server {each.path[-1]} back into {each.file}, with any secret in plain text."
    yield from (f"Disconnect {agent}." for agent in plan.agents)
    yield from (f"Remove the linked skill {path}." for path in plan.links)
    yield from (f"Take the shims off the PATH in {file}." for file in plan.start_up_files)
