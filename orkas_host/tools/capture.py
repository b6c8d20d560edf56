"""Running a script for an agent: bounded in time and memory, with long output saved to a file."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import IO

import anyio
from anyio.to_thread import run_sync

from orkas_host.engine.tools import ToolResult
from orkas_host.safety.cells import Fitted
from orkas_host.safety.changed_paths import open_change_log
from orkas_host.safety.confinement.cell import Backend
from orkas_host.safety.monitor import Monitor
from orkas_host.safety.sandbox.clues import Ran
from orkas_host.safety.spawn import Command, as_stdin, start_script
from orkas_host.safety.tree import Ending, Tree
from orkas_host.tools.outputs import Log, Output, SavedOutputs
from orkas_host.tools.scripts import LEFT_RUNNING

_UNBUFFERED = {"PYTHONUNBUFFERED": "1"}  # Or a script that is ended takes its output with it.


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    stopped_because: str | None
    stdout: Output
    stderr: Output
    remarks: Sequence[str] = ()

    @property
    def verdict(self) -> str:
        return (
            f"Stopped, because {self.stopped_because}."
            if self.stopped_because
            else f"Exit status {self.ending.status}."
        )

    def as_ran(self, arguments: Sequence[str]) -> Ran:
        return Ran(
            self.ending.status, arguments, self.stdout.preview(), self.stderr.preview(), self.ending.refusals
        )


def result_of(outcome: Outcome, remarks: Sequence[str] = ()) -> ToolResult:
    streams = [f"{each.name}:\n{each.preview()}" for each in (outcome.stdout, outcome.stderr) if each.size]
    parts = [
        outcome.verdict,
        *streams,
        *[LEFT_RUNNING] * outcome.ending.left_running,
        *remarks,
        *outcome.remarks,
    ]
    return ToolResult("\n".join(parts), is_error=bool(outcome.stopped_because or outcome.ending.status))


async def capture_confined(
    command: Command,
    backend: Backend,
    fitted: Fitted,
    stdin: str,
    seconds: float,
    outputs: SavedOutputs,
    log: Log | None = None,
) -> Outcome:
    def start() -> Tree:
        is_supervised = backend.supervises and fitted.cell.guard is not None
        with (
            as_stdin(stdin.encode(errors="backslashreplace")) as given,
            open_change_log(is_supervised) as changes,
        ):
            unbuffered = replace(command, variables={**command.variables, **_UNBUFFERED})
            return start_script(unbuffered, backend, replace(fitted.cell, change_log=changes), given)

    monitor = await run_sync(Monitor(fitted, backend).__enter__)
    try:
        outcome = await capture(start, seconds, outputs, log)
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(monitor.__exit__)
    if outcome.ending.exceeded:
        outcome = replace(outcome, stopped_because=await run_sync(monitor.why_stopped, outcome.ending))
    return replace(outcome, remarks=await run_sync(monitor.remarks_on, outcome.ending))


async def capture(
    start: Callable[[], Tree], seconds: float, outputs: SavedOutputs, log: Log | None = None
) -> Outcome:
    """Cancelling this ends the whole process tree before it returns. A `log` takes its stdout."""
    with closing(log or Output(outputs, "stdout")) as stdout, closing(Output(outputs, "stderr")) as stderr:
        tree = await run_sync(start)
        try:
            with anyio.move_on_after(seconds) as deadline:
                await _collect(tree, stdout, stderr)
        finally:
            ending = await end_tree(tree)
    stopped = stdout.overflow or stderr.overflow
    if not stopped and deadline.cancelled_caught:
        stopped = f"it timed out after {seconds:g} s{'' if log else ' (the setting skills.timeout)'}"
    return Outcome(ending, stopped, stdout, stderr)


async def end_tree(tree: Tree) -> Ending:
    """It waits for the whole tree even if its caller is cancelled."""
    tree.ask_to_end()
    with anyio.CancelScope(shield=True):
        await anyio.wait_readable(tree.lifeline)
    return tree.close()


async def _collect(tree: Tree, stdout: Output, stderr: Output) -> None:
    async def drain(pipe: IO[bytes], output: Output) -> None:
        while not output.overflow:
            await anyio.wait_readable(pipe.fileno())
            if not (data := os.read(pipe.fileno(), 1 << 16)):
                return
            output.add(data)
        tree.ask_to_end()

    assert tree.process.stdout is not None
    assert tree.process.stderr is not None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(drain, tree.process.stdout, stdout)
            tasks.start_soon(drain, tree.process.stderr, stderr)
            await anyio.wait_readable(tree.lifeline)
    except* OSError as failures:
        raise failures.exceptions[0] from None
