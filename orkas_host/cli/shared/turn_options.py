"""The options that `orkas run` and `orkas chat` share."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from orkas_host.agent.profiles import profile, rows_in
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.text import one_line
from orkas_host.cli.shared import completions, options
from orkas_host.conversations.store import ConversationStore, ConversationSummary
from orkas_host.conversations.workspace_moves import workspace_gone
from orkas_host.groupchat.members import Members
from orkas_host.operations import grant_changes
from orkas_host.operations.conversation_logs import open_store
from orkas_host.operations.conversations import ConversationClient
from orkas_host.safety.permissions.runs import COMMANDER

R = TypeVar("R")


def talking(form: str) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Gives the command a `talk` in the place of these options."""

    def decorate(command: Callable[..., R]) -> Callable[..., R]:
        @click.option(
            "--resume",
            metavar="ID",
            help="Go on with that conversation. If its folder was renamed, add --workspace.",
            shell_complete=completions.conversations,
        )
        @click.option(
            "--continue", "-c", "latest", is_flag=True, help="Go on with this workspace's last one."
        )
        @click.option(
            "--agent",
            help="Talk with this member alone. The default is commander.",
            shell_complete=completions.members,
        )
        @click.option(
            "--provider", "use", multiple=True, metavar="NAME", help="Only this one. May be repeated."
        )
        @click.option("--model", help="In the place of the provider's own.")
        @options.workspace
        @options.attach
        @options.rows
        @functools.wraps(command)
        def with_talk(
            resume: str | None,
            latest: bool,
            agent: str | None,
            use: tuple[str, ...],
            model: str | None,
            workspace: Path,
            attached: tuple[Path, ...],
            rows: tuple[str, ...],
            **others: Any,
        ) -> R:
            talk = ConversationClient(
                folders := Folders.of_user(), None, workspace, agent or COMMANDER, form, rows_in(rows)
            )
            talk.attachments = grant_changes.attachments(folders, os.environ, attached)
            if resume is not None or latest:
                _take_up(talk, _meant(open_store(folders), resume, workspace), agent)
            _check_providers(talk, use)
            if use or model:
                talk.rows = {**talk.rows, "providers": {"use": use or _in_use(talk), "model": model or ""}}
            return command(talk=talk, **others)

        return with_talk

    return decorate


def _meant(store: ConversationStore, id: str | None, workspace: Path) -> ConversationSummary:
    if id is not None:
        return store.summary(store.find(id))
    summaries = store.summaries()[0]
    for summary in summaries:
        if summary.workspace == str(workspace):
            return summary
    message = f"There is no conversation in {workspace} yet."
    if lost := next((each for each in summaries if not os.path.isdir(each.workspace)), None):
        message += (
            f" If this folder used to be {lost.workspace}, run: orkas run --resume {lost.id} --workspace ."
        )
    raise OrkasError("unknown_conversation", message)


def _take_up(talk: ConversationClient, summary: ConversationSummary, agent: str | None) -> None:
    if (agent or summary.agent).casefold() != summary.agent.casefold():
        raise click.UsageError(f"That conversation stays with {summary.agent}, in {summary.workspace}.")
    talk.conversation, talk.agent = summary.id, summary.agent
    is_given = click.get_current_context().get_parameter_source("workspace") != ParameterSource.DEFAULT
    if is_given and str(talk.workspace) != summary.workspace:
        talk.move()
        click.echo(one_line(f"(The workspace is now {talk.workspace}.)"), err=True)
    elif not os.path.isdir(summary.workspace):
        raise workspace_gone(summary.id, summary.workspace)


def _check_providers(talk: ConversationClient, use: Sequence[str]) -> None:
    member = Members(talk.folders).find(talk.agent) if use else None
    if member and member.provider and {*use} != {member.provider}:
        raise click.UsageError(
            f"{member.name} has its own provider, {member.provider}. `orkas agent edit` changes that."
        )


def _in_use(talk: ConversationClient) -> Sequence[str]:
    """A choice of model must not undo one of provider."""
    rows = profile(talk.folders, talk.form, talk.rows_in_force())
    return next(tuple(row.config.get("use", ())) for row in rows if row.id == "providers")
