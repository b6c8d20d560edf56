"""An actor's run, its rows of the profile, and their endpoints."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from orkas_host.agent.plugin_configs import ProvidersConfig
from orkas_host.agent.profiles import ProfileRow, load_profile
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.engine.events import Began, Joined
from orkas_host.groupchat.actors import Actor
from orkas_host.groupchat.members import Member
from orkas_host.providers.endpoints import HOW_TO_ADD, Endpoint, Endpoints, check_known
from orkas_host.safety.permissions.runs import Run
from orkas_host.safety.vault.store import Vault


def run_as(joined: Joined, lead_run: Run) -> Run:
    parent = lead_run.agent if joined.role == "worker" else None
    return replace(lead_run, agent=joined.agent, actor=joined.actor, parent=parent)


def run_for(actor: Actor, lead_run: Run, began: Began, worktree: Path | None) -> Run:
    return replace(
        run_as(actor.joined, lead_run),
        workspace=worktree or lead_run.workspace,
        git_folder=str(lead_run.workspace / ".git") if worktree else "",
        # An attachment in the workspace could have been replaced by a link to any of the user's files.
        attachments=tuple(each for each in began.attachments if os.path.realpath(each) == each),
    )


def profile_rows_for(
    folders: Folders, began: Began, joined: Joined, member: Member | None
) -> list[ProfileRow]:
    """Return the conversation's rows, with the member's provider and model. `--model` sets the lead's."""
    rows = [row for row in load_profile(folders, began.form, began.rows) if row.enabled]
    if joined.actor:  # Its role says whom it talks to.
        rows = [row for row in rows if row.id != "manner"]
    if "providers" in began.rows or (member and member.provider):  # No other row may add a fallback.
        rows = [row for row in rows if row.id == "providers" or row.plugin != "providers"]
    given = {} if joined.actor else began.rows.get("providers", {})
    if not member or (given and not member.provider):
        return rows
    overrides = {"use": [member.provider], "model": ""} if member.provider else {}
    overrides |= {"model": model} if (model := given.get("model") or member.model) else {}
    return [replace(row, config=row.config | overrides) if row.id == "providers" else row for row in rows]


def chosen_endpoints(vault: Vault, config: ProvidersConfig, environment: Mapping[str, str]) -> list[Endpoint]:
    usable = {each.name: each for each in Endpoints(vault).usable(environment)}
    check_known(config.use, usable)
    return [replace(usable[name], model=config.model or usable[name].model) for name in config.use or usable]


def no_provider_error() -> OrkasError:
    return OrkasError("no_provider", f"There is no model to use. {HOW_TO_ADD}")
