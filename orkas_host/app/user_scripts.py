"""Running a script from the command line, confined like an agent's."""

import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orkas_host.app.granting import attachments
from orkas_host.app.library import Library
from orkas_host.base.folders import Folders
from orkas_host.engine.tools import Call, Decision
from orkas_host.safety.audit import Audit
from orkas_host.safety.callers import caller, require_user
from orkas_host.safety.cells import Cells
from orkas_host.safety.confinement.choice import choose_backend
from orkas_host.safety.grants import Grants
from orkas_host.safety.runs import USER, Run
from orkas_host.safety.spawn import Ending, run_script
from orkas_host.tools.hints import Hints, Ran
from orkas_host.tools.rights import UNCONFINED
from orkas_host.tools.script_plan import ScriptPlan, plan_script
from orkas_host.tools.scripts import LEFT_RUNNING

OVERHEARD_BYTES = 16_000

_FOR_NETWORK = "To allow it, add --network before the script's arguments."
_UNHEARD = (
    "The script ran confined, which may be why it failed. --network gives it the network, and "
    "`orkas grants add --folder PATH [--write]` a folder outside the workspace."
)


@dataclass(frozen=True)
class Order:
    skill: str
    script: str
    arguments: Sequence[str]
    workspace: Path
    attached: Sequence[Path]
    network: bool
    seconds: float | None


def run_for_user(
    folders: Folders, order: Order, confirm: Callable[[str], None]
) -> tuple[Ending | None, list[str]]:
    """Returns how it ended, or None if it timed out, and what the user should know.

    If an agent has typed the command, that agent's grants count.
    """
    attached = attachments(folders, os.environ, order.attached)
    run = Run(caller(folders), order.workspace, os.environ, attachments=attached)
    skills = Library(folders, os.environ).for_user()
    plan = plan_script(skills, order.skill, order.script, order.arguments, run, network=order.network)
    choice, grants = choose_backend(folders), Grants(folders).of(run.agent, run.id)
    if not choice.confines:
        require_user(folders, "run a script unconfined")
        confirm(f"{UNCONFINED.question} Run it?")
    elif order.network and not any(grant.covers(plan.network) for grant in grants):
        require_user(folders, "give a script the network")

    command, fitted = plan.fit_out(Cells(folders, run), grants)
    record = _recorder(folders, run, plan, confined=choice.confines)
    heard, ending = bytearray(), None

    def overhear(data: bytes) -> None:
        heard[:] = (heard + data)[-OVERHEARD_BYTES:]

    record("started")
    try:
        ending = run_script(command, choice.backend, fitted.cell, order.seconds, overhear)
    finally:
        planted = fitted.tripwire.spring(choice.backend.holds_guarded_files)
        record("done" if ending and not ending.status else "failed")
    if ending is None:
        return None, planted
    ran = Ran(ending.status, order.arguments, "", heard.decode(errors="replace"))
    hints = Hints(fitted, choice.backend, run, _FOR_NETWORK).after(ran)
    has_failed_unheard = os.isatty(2) and choice.confines and 0 < ending.status < 128 + signal.SIGHUP
    hints = hints or [_UNHEARD] * has_failed_unheard
    return ending, [*[LEFT_RUNNING] * ending.left_running, *hints, *planted]


def _recorder(folders: Folders, run: Run, plan: ScriptPlan, *, confined: bool) -> Callable[[str], None]:
    call = Call(run.id, "skill run", {"args": plan.arguments}, plan.meanings, plan.needs(confined=confined))
    decision = Decision(True, USER if run.agent == USER else "grant" if call.needs else "default")
    return lambda outcome: Audit(folders).record(run, call, decision, outcome)
