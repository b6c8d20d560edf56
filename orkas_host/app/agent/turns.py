"""Putting one turn's loop together from the profile, as it is at that moment."""

import os
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync

from orkas_host.app.agent import bundle
from orkas_host.app.agent.configs import CONFIGS, Providers
from orkas_host.app.agent.profiles import Row, profile
from orkas_host.base.errors import OrkasError
from orkas_host.base.shapes import shaped
from orkas_host.conversations.asking import LoggedAsker
from orkas_host.conversations.store import Store
from orkas_host.engine.events import Began, Briefed, Noted, ToolCard
from orkas_host.engine.hooks import settled
from orkas_host.engine.loop import Loop
from orkas_host.engine.model import Candidate
from orkas_host.engine.scopes import Additions, Agent, OwnScope
from orkas_host.providers.endpoints import HOW_TO_ADD
from orkas_host.providers.rotation import Rotation
from orkas_host.safety.results import cleaned_text
from orkas_host.safety.runs import Run
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.workplace import Workplace

if TYPE_CHECKING:
    from orkas_host.app.agent.conversation import Conversation
    from orkas_host.app.host import Host


async def check_can_start(host: "Host", run: Run, began: Began) -> None:
    """What the user can mend is reported before anything is logged."""
    rows, vault = _rows(host, began), Vault(host.folders, run.environment)
    await run_sync(vault.learn_secrets)
    configs = [shaped(Providers, row.config) for row in rows if row.plugin == "providers"]
    found = [await run_sync(bundle.chosen_endpoints, vault, each, run.environment) for each in configs]
    if not (any(found) or host.plugins.embedded or not all(row.is_own for row in rows)):
        raise _no_provider()


async def assemble(
    host: "Host", conversation: "Conversation", run: Run, began: Began, scopes: AsyncExitStack
) -> Loop:
    rows, state, id = _rows(host, began), conversation.state, conversation.id
    # One that lies in the workspace could have been replaced by a link to any of the user's files.
    run = replace(
        run, attachments=tuple(each for each in began.attachments if os.path.realpath(each) == each)
    )
    agent = Agent(run.agent, run.workspace, id)
    outputs = [*map(Store(host.folders).outputs_of, (*state.opened.ancestors, id))]
    workplace = Workplace(host.folders, run, host.own_skills_for(run, lambda: state.invoked), outputs)
    candidates: list[Candidate] = []
    rotation = Rotation(candidates, host.cooling, lambda text: conversation.add(Noted(text)))
    kit = bundle.Kit(host, workplace, conversation, conversation.jobs, rotation)

    own = Additions()
    for row in (each for each in rows if each.is_own):
        scopes.push_async_callback(host.plugins.close, scope := OwnScope(row.id, own, agent))
        await settled(bundle.PLUGINS[row.plugin](scope, shaped(CONFIGS[row.plugin], row.config), kit))
    others = await scopes.enter_async_context(
        host.plugins.for_turn([row for row in rows if not row.is_own], agent)
    )
    added = Additions.joined([own, *others])

    candidates += [*Additions.joined(others).candidates, *own.candidates]
    if not candidates:
        raise _no_provider()
    conversation.observers = added.observers
    _brief(conversation, added)
    approver = LoggedAsker(host.folders, run, conversation).ask
    return Loop(
        conversation, rotation, host.pipeline_for(run, added.tools, approver, added.guards), added.hooks
    )


def _rows(host: "Host", began: Began) -> list[Row]:
    return [row for row in profile(host.folders, began.form, began.rows) if row.enabled]


def _brief(conversation: "Conversation", added: Additions) -> None:
    """While nothing changes, each request extends the last, which is what providers cache."""
    signatures = [tool.signature for tool in added.tools]
    if len({each.name for each in signatures}) < len(signatures):
        raise OrkasError("bad_profile", "Two rows give the same tool. See `orkas config`.")
    briefing = Briefed(
        {name: cleaned_text(text) for name, text in added.sections if text},
        tuple(ToolCard(each.name, each.description, each.schema) for each in signatures),
    )
    if briefing != conversation.state.briefing:
        conversation.add(briefing)


def _no_provider() -> OrkasError:
    return OrkasError("no_provider", f"There is no model to use. {HOW_TO_ADD}")
