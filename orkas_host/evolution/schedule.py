"""Store when to reflect, with which model, and how far each agent has got."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.settings import EVOLUTION
from orkas_host.base.stored import read_stored, write_stored
from orkas_host.base.typed_json import parse_as

FORMAT = 1
HOUR = 3600
CYCLE = 12 * HOUR
COOLDOWN = 4 * HOUR
FALLBACK = 5 * 24 * HOUR
"""After this long, turns are reflected on however weak their signals."""
LOOK_BACK = 30 * 24 * HOUR


@dataclass
class ReflectionProgress:
    reflected_at: float = 0.0
    seen: dict[str, float] = field(default_factory=dict)
    """This maps each conversation to the end time of the last turn that was reflected on."""
    failure: str = ""


@dataclass
class Schedule:
    cycle_at: float = 0.0
    provider: str = ""
    model: str = ""
    agents: dict[str, ReflectionProgress] = field(default_factory=dict)

    def progress_of(self, agent: str) -> ReflectionProgress:
        return self.agents.setdefault(agent.casefold(), ReflectionProgress())


def require_evolution(folders: Folders) -> None:
    if not EVOLUTION.read(folders):
        raise OrkasError("disabled", "Self-evolution is off. To turn it on: orkas reflect enable")


def read_schedule(folders: Folders) -> Schedule:
    try:
        return read_stored(folders.reflections, FORMAT, partial(parse_as, Schedule))
    except FileNotFoundError:
        return Schedule()


@contextmanager
def edit_schedule(folders: Folders) -> Iterator[Schedule]:
    with locked(folders.locks / "reflections"):
        yield (schedule := read_schedule(folders))
        write_stored(folders.reflections, FORMAT, asdict(schedule))


def reason_to_wait(weight: float, waited: float, since_last: float) -> str | None:
    """Say why not to reflect, given the ages of the oldest new turn and of the last reflection."""
    from orkas_host.evolution.signals import THRESHOLD  # Slow to import.

    if since_last < COOLDOWN:
        return "it has reflected a short while ago"
    if weight < THRESHOLD and waited < FALLBACK:
        return f"its signals weigh {weight:g}, and it takes {THRESHOLD:g} or --force"
    return None
