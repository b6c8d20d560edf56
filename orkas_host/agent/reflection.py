"""Running reflections: when the user asks, and in the service's background."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from orkas_host.agent.reflection_providers import candidates_on, route_of
from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.settings import EVOLUTION
from orkas_host.conversations.log import line_of
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Briefed, Logged, Opened, Stepped, Told
from orkas_host.engine.model import Provider, Request
from orkas_host.engine.scopes import AgentInfo
from orkas_host.evolution import prompt
from orkas_host.evolution.competence import Competence
from orkas_host.evolution.history import LearnedChange
from orkas_host.evolution.lessons import Basis, bad_reply, basis_of, learn, private_skills
from orkas_host.evolution.pending_turns import PendingTurns, bound_conversations, stretch_of
from orkas_host.evolution.schedule import (
    CYCLE,
    FALLBACK,
    LOOK_BACK,
    read_schedule,
    require_evolution,
    rescheduling,
    why_not,
)
from orkas_host.evolution.signals import weight_of
from orkas_host.groupchat.members import known_name
from orkas_host.groupchat.room import Room
from orkas_host.memory.notes import changing
from orkas_host.memory.paths import MemoryPaths
from orkas_host.packages.library import Library
from orkas_host.providers.endpoints import Endpoints
from orkas_host.providers.fallback import FallbackProvider
from orkas_host.safety.sanitize import cleaned_text
from orkas_host.safety.vault.store import Vault

if TYPE_CHECKING:
    from orkas_host.app.host import Host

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
    def __init__(self, host: "Host") -> None:
        self.now: Callable[[], float] = time.time
        self.environment: Environment | None = None
        """That of the user's last message, since a provider's key may be in it alone."""
        self.at_work = anyio.Lock()
        self._host = host
        self._folders = host.folders
        self._store = ConversationStore(host.folders)

    async def in_background(self) -> None:
        while True:
            try:
                await self.cycle()
            except Exception as error:
                self._host.explain(error)
            await anyio.sleep(CHECK_SECONDS)

    async def cycle(self) -> list[ReflectionResult]:
        """If it is due. The first is due a whole cycle after evolution was turned on."""
        if not EVOLUTION.read(self._folders):
            return []
        last = read_schedule(self._folders).cycle_at
        if last and not (abs(self.now() - last) >= CYCLE and await run_sync(self._has_keys)):
            return []
        with rescheduling(self._folders) as schedule:
            schedule.cycle_at = self.now()
        return await self.reflect(self.environment or os.environ, is_asked=False) if last else []

    async def reflect(
        self, environment: Environment, agent: str = "", *, is_asked: bool = True, force: bool = False
    ) -> list[ReflectionResult]:
        """One that `is_asked` for has no cooldown, and with `force` needs no signal."""
        require_evolution(self._folders)
        async with self.at_work:
            bound = await run_sync(bound_conversations, self._store, self.now() - LOOK_BACK)
            names = [agent.casefold()] if agent else sorted(bound)
            return [
                await self._attempt(name, bound.get(name, ()), environment, is_asked, force) for name in names
            ]

    def _has_keys(self) -> bool:
        with suppress(OrkasError):
            usable = () if self.environment else Endpoints(Vault(self._folders, os.environ)).usable({})
            return bool(self.environment or (usable and all(each.key or not each.key_env for each in usable)))
        return False

    async def _attempt(
        self, agent: str, ids: Sequence[str], environment: Environment, is_asked: bool, force: bool
    ) -> ReflectionResult:
        try:
            stretches = await run_sync(self._stretches, agent, ids)
            if reason := self._why_not(agent, stretches, is_asked, force):
                return ReflectionResult(agent, "skipped", reason, _signals_in(stretches))
            with anyio.move_on_after(SECONDS_PER_AGENT):
                return await self._first_reachable(agent, stretches, environment, force)
            raise OrkasError("timed_out", f"The model has not answered within {SECONDS_PER_AGENT} seconds.")
        except Exception as error:
            reason = masked(self._host.explain(error))
            with rescheduling(self._folders) as schedule:
                # Further lines quote the reply, which `memory erase` would not reach there.
                schedule.of(agent).failure = reason.partition("\n")[0]
            return ReflectionResult(agent, "failed", reason)

    def _stretches(self, agent: str, ids: Sequence[str]) -> list[PendingTurns]:
        """The weightiest first."""
        seen, oldest = read_schedule(self._folders).of(agent).seen, self.now() - LOOK_BACK
        weaknesses = Competence.of(MemoryPaths(self._folders, agent)).weaknesses
        found = (stretch_of(self._store, id, max(seen.get(id, 0), oldest), weaknesses) for id in ids)
        usable = found if read_schedule(self._folders).provider else (each.answered for each in found)
        return sorted((each for each in usable if each.turns), key=lambda each: -each.weight)

    def _why_not(
        self, agent: str, stretches: Sequence[PendingTurns], is_asked: bool, force: bool
    ) -> str | None:
        try:
            known_name(self._folders, agent)
        except OrkasError:
            return "it has been removed"
        if not stretches:
            return "it has no new turn"
        waited = FALLBACK if force else self.now() - min(each.turns[0][0].ended_at for each in stretches)
        rested = math.inf if is_asked else self.now() - read_schedule(self._folders).of(agent).reflected_at
        return why_not(weight_of(_signals_in(stretches)), waited, rested)

    async def _first_reachable(
        self, agent: str, stretches: Sequence[PendingTurns], environment: Environment, force: bool
    ) -> ReflectionResult:
        """One request goes to one endpoint, so the turns of others wait."""
        await run_sync(Vault(self._folders, environment).learn_secrets)
        left = [(each, route_of(self._folders, agent, each)) for each in stretches]
        while not self._why_not(agent, [each for each, _ in left], True, force):
            first, route = left[0]
            taken = [each for each, its in left if its == route][: prompt.MAX_CONVERSATIONS]
            async with AsyncExitStack() as stack:
                who = AgentInfo(agent, Path.home(), first.conversation)
                if candidates := await candidates_on(self._host, who, route, environment, stack):
                    provider = FallbackProvider(candidates, self._host.cooling, lambda _note: None)
                    learned = await self._learn(agent, taken, provider, environment)
                    return ReflectionResult(agent, "reflected", "", _signals_in(taken), *learned)
            left = [(each, its) for each, its in left if its != route]
        return ReflectionResult(agent, "skipped", _NO_ENDPOINT, _signals_in(stretches))

    async def _learn(
        self, agent: str, taken: Sequence[PendingTurns], provider: Provider, environment: Environment
    ) -> tuple[list[LearnedChange], list[str]]:
        mind = MemoryPaths(self._folders, agent)
        request, basis = await run_sync(_request_for, mind, taken, await provider.window())
        reply = await provider.reply(request, lambda _piece: None)
        if reply.ending != "whole":
            raise bad_reply("was cut off", reply.text)
        if not EVOLUTION.read(self._folders):
            raise OrkasError("disabled", "Self-evolution was turned off meanwhile, so nothing was kept.")
        shared = await run_sync(Library(self._folders, environment).for_user)
        learned = await run_sync(learn, mind, basis, reply.text, {skill.name for skill in shared.everything})
        with rescheduling(self._folders) as schedule:
            progress = schedule.of(agent)
            seen = progress.seen | {each.conversation: each.turns[-1][0].ended_at for each in taken}
            progress.seen = {id: at for id, at in seen.items() if at > self.now() - LOOK_BACK}
            progress.reflected_at, progress.failure = self.now(), ""
        return learned


def _request_for(mind: MemoryPaths, stretches: Sequence[PendingTurns], window: int) -> tuple[Request, Basis]:
    """Like every request, it is made from a log."""
    tokens = min(prompt.INPUT_TOKENS, window // 2)
    with changing(mind.folders):
        material = prompt.material_for(
            mind.agent, Competence.of(mind), private_skills(mind), stretches, tokens
        )
        events: list[Logged] = [Opened(mind.agent, ""), Briefed({"reflection": prompt.INSTRUCTIONS}, ())]
        events += [Told(cleaned_text(material)), Stepped()]
        write_atomically(mind.last_reflection, b"".join(map(line_of, events)).decode())
        basis = basis_of(mind)
    return replace(Room(events).lead.state.request(), cap=min(prompt.OUTPUT_TOKENS, window // 4)), basis


def _signals_in(stretches: Sequence[PendingTurns]) -> list[str]:
    return [signal for each in stretches for signal in each.signals]
