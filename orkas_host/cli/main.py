"""`orkas`."""

import sys

import click

from orkas_bridge.errors import BridgeError
from orkas_host import __version__
from orkas_host.base.command_forwarding import exit_if_forwarded
from orkas_host.base.terminal import CONTEXT_SETTINGS, LazyGroup, run_command
from orkas_skills.errors import SkillError

_COMMANDS = {
    "agent": "orkas_host.cli.agent.command:agent",
    "approvals": "orkas_host.cli.approvals.command:approvals",
    "audit": "orkas_host.cli.audit:audit",
    "chat": "orkas_host.cli.chat.command:chat",
    "config": "orkas_host.cli.config:config",
    "confined": "orkas_host.cli.confined:confined",
    "connect": "orkas_host.cli.connect:connect",
    "console": "orkas_host.console.command:console",
    "conversation": "orkas_host.cli.conversation.command:conversation",
    "disconnect": "orkas_host.cli.connect:disconnect",
    "dispatch": "orkas_host.cli.exec:dispatch",
    "doctor": "orkas_host.cli.doctor:doctor",
    "embeddings": "orkas_host.cli.embeddings:embeddings",
    "exec": "orkas_host.cli.exec:exec_command",
    "grants": "orkas_host.cli.grants:grants",
    "kb": "orkas_host.cli.kb:kb",
    "market": "orkas_pkg.cli.market:market",
    "mcp": "orkas_host.cli.mcp.command:mcp",
    "memory": "orkas_host.cli.memory:memory",
    "pkg": "orkas_pkg.cli.main:pkg",
    "project": "orkas_pkg.cli.project:project",
    "provider": "orkas_host.cli.provider:provider",
    "reflect": "orkas_host.cli.reflect:reflect",
    "run": "orkas_host.cli.run.command:run",
    "secret": "orkas_host.cli.secret:secret",
    "service": "orkas_host.cli.service:service",
    "setup": "orkas_host.cli.setup:setup",
    "skill": "orkas_host.cli.skill.command:skill",
    "sync": "orkas_pkg.cli.sync:sync",
    "uninstall": "orkas_host.cli.uninstall:uninstall",
}
_SUMMARIES = {
    "agent": "Create agents of your own, and limit what any agent may use.",
    "approvals": "Allow or deny the tool calls that wait for you.",
    "audit": "Show which agent made each call, and who allowed it.",
    "chat": "Chat with the built-in agent, in this terminal.",
    "config": "Show or change the settings.",
    "connect": "Give an agent your skills and connectors.",
    "console": "Open a web page for approvals, packages and the rest.",
    "conversation": "Manage the built-in agent's conversations.",
    "disconnect": "Undo `orkas connect` for an agent.",
    "dispatch": "Give one task to claude, codex, gemini or opencode.",
    "doctor": "Test the sandbox, and check your setup.",
    "embeddings": "Choose a model, so that searches match by meaning.",
    "exec": "Run an agent once with your skills and connectors.",
    "grants": "Manage what agents may do without asking you.",
    "kb": "Manage the documents that your agents can search.",
    "market": "Find and install plugins from marketplaces.",
    "mcp": "Manage connectors: MCP servers for every agent.",
    "memory": "Manage what agents remember between conversations.",
    "pkg": "Install and manage repos that hold skills or commands.",
    "project": "Give a repo's team the same skills, commands and servers.",
    "provider": "Manage the built-in agent's model providers.",
    "reflect": "Have agents learn from their own conversations.",
    "run": "Give the built-in agent a task.",
    "secret": "Manage secrets for packages and connectors.",
    "service": "Check or stop the background service.",
    "setup": "Connect your agents, and move their MCP servers here.",
    "skill": "Find, read, run and write skills.",
    "sync": "Keep your machines alike, encrypted, through a git remote.",
    "uninstall": "Undo what orkas has changed outside its own folders.",
}
_HINTS = {name: f"pkg {name}" for name in ("install", "list", "remove", "update")}


@click.group(
    cls=LazyGroup, lazy=_COMMANDS, suggestions=_HINTS, summaries=_SUMMARIES, context_settings=CONTEXT_SETTINGS
)
@click.version_option(__version__, prog_name="orkas")
def orkas() -> None:
    """Install a skill, a command or an MCP server once, and every agent on this machine can use it.

    \b
    Start with:  orkas setup
    And then:    orkas pkg install anthropics/skills
    or:          orkas chat
    """


def main() -> None:
    exit_if_forwarded(sys.argv[1:])
    run_command(orkas, SkillError, BridgeError, advise=_advice)


def _advice(code: str) -> str:
    from orkas_host.base.folders import Folders
    from orkas_host.projects.current import advice_on, current_folder

    return advice_on(code, Folders.for_user(), current_folder())
