"""Running reflections: when the user asks, and in the service's background."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent.reflection_providers import candidates_for, reflection_provider_for
from orkas_host.agent.services import AgentServices
from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.settings import EVOLUTION
from orkas_host.conversations.log import encode_event
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Briefed, Logged, Opened, Stepped, Told
from orkas_host.engine.model import Provider, Request
from orkas_host.engine.scopes import AgentInfo
from orkas_host.evolution import prompt
from orkas_host.evolution.competence import Competence
from orkas_host.evolution.history import LearnedChange
from orkas_host.evolution.lessons import FileSnapshot, bad_reply, learn, private_skills, snapshot_files
from orkas_host.evolution.pending_turns import PendingTurns, bound_conversations, read_pending_turns
from orkas_host.evolution.schedule import (
    CYCLE,
    FALLBACK,
    LOOK_BACK,
    edit_schedule,
    read_schedule,
    reason_to_wait,
    require_evolution,
)
from orkas_host.evolution.signals import weight_of
from orkas_host.groupchat.members import resolve_agent_name
from orkas_host.groupchat.room import Room
from orkas_host.memory.notes import memory_lock
from orkas_host.memory.paths import MemoryPaths
from orkas_host.packages.library import Library
from orkas_host.providers.endpoints import Endpoints
from orkas_host.providers.fallback import FallbackProvider
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.safety.vault.store import Vault

CHECK_SECONDS = 60
SECONDS_PER_AGENT = 300

Environment = Mapping[str, str]

_NO_ENDPOINT = (
    "its new turns go only to the provider that answered them, and that is gone, has another address, "
    "or was an outside agent. To choose one for all: orkas reflect enable --provider NAME"
)


@dataclass
class ReflectionResult:
    agent: str
    status: str
    """`reflected`, `skipped` or `failed`."""
    reason: str = ""
    signals: list[str] = field(default_factory=list)
    changes: list[LearnedChange] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


class Reflector:
    def __init__(self, services: AgentServices) -> None:
        self.now: Callable[[], float] = time.time
        self.environment: Environment | None = None
        """This is from the user's last message, since a provider's key may be there alone."""
        self.lock = anyio.Lock()
        self._services = services
        self._folders = services.folders
        self._store = ConversationStore(services.folders)

    async def in_background(self) -> None:
        while True:
            try:
                await self.cycle()
            except Exception as error:
                self._services.tools.describe_failure(error)
            await anyio.sleep(CHECK_SECONDS)

    async def cycle(self) -> list[ReflectionResult]:
        """Reflect if that is due, which it first is a whole cycle after evolution was turned on."""
        if not EVOLUTION.read(self._folders):
            return []
        last = read_schedule(self._folders).cycle_at
        if last and not (abs(self.now() - last) >= CYCLE and await run_sync(self._has_keys)):
            return []
        with edit_schedule(self._folders) as schedule:
            schedule.cycle_at = self.now()
        return await self.reflect(self.environment or os.environ, is_asked=False) if last else []

    async def reflect(
        self, environment: Environment, agent: str = "", *, is_asked: bool = True, force: bool = False
    ) -> list[ReflectionResult]:
        """A reflection that `is_asked` for has no cooldown, and with `force` needs no signal."""
        require_evolution(self._folders)
        async with self.lock:
            conversations = await run_sync(bound_conversations, self._store, self.now() - LOOK_BACK)
            names = [agent.casefold()] if agent else sorted(conversations)
            return [
                await self._reflect_for(name, conversations.get(name, ()), environment, is_asked, force)
                for name in names
            ]

    def _has_keys(self) -> bool:
        with suppress(OrkasError):
            usable = () if self.environment else Endpoints(Vault(self._folders, os.environ)).usable({})
            return bool(self.environment or (usable and all(each.key or not each.key_env for each in usable)))
        return False

    async def _reflect_for(
        self, agent: str, ids: Sequence[str], environment: Environment, is_asked: bool, force: bool
    ) -> ReflectionResult:
        try:
            pending = await run_sync(self._pending_turns, agent, ids)
            if reason := self._reason_to_skip(agent, pending, is_asked, force):
                return ReflectionResult(agent, "skipped", reason, _signals_in(pending))
            with anyio.move_on_after(SECONDS_PER_AGENT):
                return await self._with_first_reachable_provider(agent, pending, environment, force)
            raise OrkasError("timed_out", f"The model has not answered within {SECONDS_PER_AGENT} seconds.")
        except Exception as error:
            reason = masked(self._services.tools.describe_failure(error))
            with edit_schedule(self._folders) as schedule:
                # Further lines quote the reply, which `memory erase` would not reach there.
                schedule.progress_of(agent).failure = reason.partition("\n")[0]
            return ReflectionResult(agent, "failed", reason)

    def _pending_turns(self, agent: str, ids: Sequence[str]) -> list[PendingTurns]:
        """Return each conversation's new turns, those with the strongest signals first."""
        seen, oldest = read_schedule(self._folders).progress_of(agent).seen, self.now() - LOOK_BACK
        weaknesses = Competence.read(MemoryPaths(self._folders, agent)).weaknesses
        found = (read_pending_turns(self._store, id, max(seen.get(id, 0), oldest), weaknesses) for id in ids)
        usable = found if read_schedule(self._folders).provider else (each.answered for each in found)
        return sorted((each for each in usable if each.turns), key=lambda each: -each.weight)

    def _reason_to_skip(
        self, agent: str, pending: Sequence[PendingTurns], is_asked: bool, force: bool
    ) -> str | None:
        try:
            resolve_agent_name(self._folders, agent)
        except OrkasError:
            return "it has been removed"
        if not pending:
            return "it has no new turn"
        waited = FALLBACK if force else self.now() - min(each.turns[0][0].ended_at for each in pending)
        last = -math.inf if is_asked else read_schedule(self._folders).progress_of(agent).reflected_at
        return reason_to_wait(weight_of(_signals_in(pending)), waited, self.now() - last)

    async def _with_first_reachable_provider(
        self, agent: str, pending: Sequence[PendingTurns], environment: Environment, force: bool
    ) -> ReflectionResult:
        """One request goes to one endpoint, so the turns of others wait."""
        await run_sync(Vault(self._folders, environment).learn_secrets)
        remaining = [(each, reflection_provider_for(self._folders, agent, each)) for each in pending]
        while not self._reason_to_skip(agent, [each for each, _ in remaining], True, force):
            first, choice = remaining[0]
            batch = [each for each, other in remaining if other == choice][: prompt.MAX_CONVERSATIONS]
            async with AsyncExitStack() as stack:
                info = AgentInfo(agent, Path.home(), first.conversation)
                if candidates := await candidates_for(self._services, info, choice, environment, stack):
                    provider = FallbackProvider(candidates, self._services.cooldowns, lambda _note: None)
                    learned = await self._learn(agent, batch, provider, environment)
                    return ReflectionResult(agent, "reflected", "", _signals_in(batch), *learned)
            remaining = [(each, other) for each, other in remaining if other != choice]
        return ReflectionResult(agent, "skipped", _NO_ENDPOINT, _signals_in(pending))

    async def _learn(
        self, agent: str, batch: Sequence[PendingTurns], provider: Provider, environment: Environment
    ) -> tuple[list[LearnedChange], list[str]]:
        paths = MemoryPaths(self._folders, agent)
        request, basis = await run_sync(_request_for, paths, batch, await provider.window())
        reply = await provider.reply(request, lambda _piece: None)
        if reply.ending != "whole":
            raise bad_reply("was cut off", reply.text)
        if not EVOLUTION.read(self._folders):
            raise OrkasError("disabled", "Self-evolution was turned off meanwhile, so nothing was kept.")
        shared = await run_sync(Library(self._folders, environment).for_user)
        learned = await run_sync(learn, paths, basis, reply.text, {skill.name for skill in shared.everything})
        with edit_schedule(self._folders) as schedule:
            progress = schedule.progress_of(agent)
            seen = progress.seen | {each.conversation: each.turns[-1][0].ended_at for each in batch}
            progress.seen = {id: at for id, at in seen.items() if at > self.now() - LOOK_BACK}
            progress.reflected_at, progress.failure = self.now(), ""
        return learned


def _request_for(
    paths: MemoryPaths, pending: Sequence[PendingTurns], window: int
) -> tuple[Request, FileSnapshot]:
    """Build the request from a log, like every other."""
    tokens = min(prompt.INPUT_TOKENS, window // 2)
    with memory_lock(paths.folders):
        material = prompt.build_request(
            paths.agent, Competence.read(paths), private_skills(paths), pending, tokens
        )
        events: list[Logged] = [Opened(paths.agent, ""), Briefed({"reflection": prompt.INSTRUCTIONS}, ())]
        events += [Told(sanitize_text(material)), Stepped()]
        write_atomically(paths.last_reflection, b"".join(map(encode_event, events)).decode())
        basis = snapshot_files(paths)
    return replace(Room(events).lead.state.request(), cap=min(prompt.OUTPUT_TOKENS, window // 4)), basis


def _signals_in(pending: Sequence[PendingTurns]) -> list[str]:
    return [signal for each in pending for signal in each.signals]
