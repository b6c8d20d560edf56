"""The options that `orkas run` and `orkas chat` share."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from orkas_host.agent.profiles import load_profile, parse_row_options
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import one_line
from orkas_host.cli.shared import completions, options
from orkas_host.conversations.store import ConversationStore, ConversationSummary
from orkas_host.conversations.workspace_moves import missing_workspace_error
from orkas_host.groupchat.members import Members
from orkas_host.operations import grant_changes
from orkas_host.operations.conversations import ConversationClient, open_store
from orkas_host.safety.permissions.runs import COMMANDER

R = TypeVar("R")


def with_conversation_options(form: str) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Add the conversation options to a command, which receives them as one `client` argument."""

    def decorate(command: Callable[..., R]) -> Callable[..., R]:
        @click.option(
            "--resume",
            metavar="ID",
            help="Continue this conversation. If its folder was renamed, add --workspace.",
            shell_complete=completions.conversations,
        )
        @click.option("--continue", "-c", "latest", is_flag=True, help="Resume the latest conversation.")
        @click.option(
            "--agent",
            help="Talk with this member alone. The default is commander.",
            shell_complete=completions.members,
        )
        @click.option(
            "--provider", "use", multiple=True, metavar="NAME", help="Use only this one. May be repeated."
        )
        @click.option("--model", help="Use this model, and not the provider's default.")
        @click.option(
            "--on", default="", metavar="ssh://HOST/PATH", help="Run the file tools and the shell there."
        )
        @options.workspace
        @options.attach
        @options.rows
        @functools.wraps(command)
        def with_client(
            resume: str | None,
            latest: bool,
            agent: str | None,
            use: tuple[str, ...],
            model: str | None,
            on: str,
            workspace: Path,
            attached: tuple[Path, ...],
            rows: tuple[str, ...],
            **others: Any,
        ) -> R:
            folders = Folders.for_user()
            client = ConversationClient(
                folders, None, workspace, agent or COMMANDER, form, parse_row_options(rows)
            )
            client.on = on = re.sub(r"(//[^/]+/.*?)/*$", r"\1", on)
            client.attachments = grant_changes.checked_attachments(folders, os.environ, attached)
            if resume is not None or latest:
                _resume(client, _find_conversation(open_store(folders), resume, workspace, on), agent)
            _check_providers(client, use)
            if use or model:
                providers = {"use": use or _providers_in_use(client), "model": model or ""}
                client.rows = {**client.rows, "providers": providers}
            return command(client=client, **others)

        return with_client

    return decorate


def _find_conversation(
    store: ConversationStore, id: str | None, workspace: Path, on: str
) -> ConversationSummary:
    if id is not None:
        return store.summary(store.find(id))
    summaries = store.summaries()[0]
    for summary in summaries:
        if summary.on == on and (on or summary.workspace == str(workspace)):
            return summary
    message = f"There is no conversation in {on or workspace} yet."
    if lost := next((summary for summary in summaries if not os.path.isdir(summary.workspace)), None):
        command = f"orkas run --resume {lost.id} --workspace ."
        message += f" If this folder used to be {lost.workspace}, run: {command}"
    raise OrkasError("unknown_conversation", message)


def _resume(client: ConversationClient, summary: ConversationSummary, agent: str | None) -> None:
    if (agent or summary.agent).casefold() != summary.agent.casefold():
        raise click.UsageError(f"That conversation stays with {summary.agent}, in {summary.workspace}.")
    if client.on not in ("", summary.on):
        raise click.UsageError(f"That conversation stays in {summary.place}.")
    client.conversation, client.agent, client.on = summary.id, summary.agent, summary.on
    is_given = click.get_current_context().get_parameter_source("workspace") != ParameterSource.DEFAULT
    if is_given and str(client.workspace) != summary.workspace:
        client.move()
        click.echo(one_line(f"(The workspace is now {client.workspace}.)"), err=True)
    elif not os.path.isdir(summary.workspace):
        raise missing_workspace_error(summary.id, summary.workspace)


def _check_providers(client: ConversationClient, use: Sequence[str]) -> None:
    member = Members(client.folders).find(client.agent) if use else None
    if member and member.provider and {*use} != {member.provider}:
        message = f"{member.name} has its own provider, {member.provider}. `orkas agent edit` changes that."
        raise click.UsageError(message)


def _providers_in_use(client: ConversationClient) -> Sequence[str]:
    """Return the providers that the conversation uses now, which --model alone must not change."""
    rows = load_profile(client.folders, client.form, client.rows_in_force())
    return next(tuple(row.config.get("use", ())) for row in rows if row.id == "providers")
