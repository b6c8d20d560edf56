"""`orkas`."""

import click

from orkas_bridge.errors import BridgeError
from orkas_host import __version__
from orkas_host.base.terminal import CONTEXT, Mounts, run_command
from orkas_skills.errors import SkillError

_COMMANDS = {
    "approvals": "orkas_host.cli.approvals:approvals",
    "audit": "orkas_host.cli.audit:audit",
    "config": "orkas_host.cli.config:config",
    "doctor": "orkas_host.cli.doctor:doctor",
    "exec": "orkas_host.cli.runs:exec_command",
    "grants": "orkas_host.cli.grants:grants",
    "market": "orkas_pkg.cli.market:market",
    "mcp": "orkas_host.cli.mcp:mcp",
    "pkg": "orkas_pkg.cli.main:pkg",
    "secret": "orkas_host.cli.secret:secret",
    "service": "orkas_host.cli.runs:service",
    "skill": "orkas_host.cli.skill:skill",
}
_MEANT = {name: f"pkg {name}" for name in ("install", "list", "remove", "update")} | {
    "uninstall": "pkg remove"
}


@click.group(cls=Mounts, mounted=_COMMANDS, meant=_MEANT, context_settings=CONTEXT)
@click.version_option(__version__, prog_name="orkas")
def orkas() -> None:
    """Install a skill, a command or an MCP server once, and every agent on this machine can use it.

    \b
    Start with:  orkas pkg install anthropics/skills
    or with:     orkas mcp import
    Then give an agent this MCP server:  orkas-bridge --agent NAME
    """


def main() -> None:
    run_command(orkas, SkillError, BridgeError)
