"""`orkas`."""

from importlib import import_module

import click

from orkas_bridge.errors import BridgeError
from orkas_host import __version__
from orkas_host.base.terminal import CONTEXT, run_command
from orkas_skills.errors import SkillError

# Mounted by name, so that a command imports only what it needs.
_COMMANDS = {
    "approvals": "orkas_host.cli.approvals:approvals",
    "audit": "orkas_host.cli.audit:audit",
    "config": "orkas_host.cli.config:config",
    "doctor": "orkas_host.cli.doctor:doctor",
    "exec": "orkas_host.cli.runs:exec_command",
    "grants": "orkas_host.cli.grants:grants",
    "pkg": "orkas_pkg.cli:pkg",
    "service": "orkas_host.cli.runs:service",
    "skill": "orkas_host.cli.skill:skill",
}


class _Mounts(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            raise click.NoSuchCommand(cmd_name, possibilities=list(_COMMANDS), ctx=ctx)
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(module), name)
        return command


@click.group(cls=_Mounts, context_settings=CONTEXT)
@click.version_option(__version__, prog_name="orkas")
def orkas() -> None:
    """Install a skill once, and every agent on this machine can use it.

    \b
    Start with:  orkas pkg install anthropics/skills
    Then give an agent this MCP server:  orkas-bridge --agent NAME
    """


def main() -> None:
    run_command(orkas, SkillError, BridgeError)
