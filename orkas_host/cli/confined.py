"""The command that a shim or `pkg exec` becomes when an agent's shell starts it."""

import sys

import click

from orkas_host.base.folders import Folders


@click.command(hidden=True)
@click.option("--any-program", is_flag=True)
@click.argument("package")
@click.argument("words", nargs=-1, required=True)
def confined(package: str, words: tuple[str, ...], any_program: bool) -> None:
    """Run one of a package's commands, or any program with its dependencies, as `run_command` would."""
    from orkas_host.operations.scripts import run_package_command

    sys.exit(run_package_command(Folders.for_user(), package, words, is_any_program=any_program))
