"""Running a script for an agent: bounded in time and memory, with long output saved to a file."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import IO

import anyio
from anyio.to_thread import run_sync

from orkas_host.engine.tools import ProgressCallback, ToolResult
from orkas_host.safety.process.changed_paths import open_change_log
from orkas_host.safety.process.monitor import Monitor
from orkas_host.safety.process.spawn import Command, as_stdin, start_script
from orkas_host.safety.process.tree import ExitStatus, ProcessTree, readable
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.spec import Backend, SandboxSpec
from orkas_host.safety.sanitize import cleaned_text
from orkas_host.tools.execution.outputs import JobLog, Output, SavedOutputs

_UNBUFFERED = {"PYTHONUNBUFFERED": "1"}  # Or a script that is ended takes its output with it.


@dataclass(frozen=True)
class CapturedResult:
    ending: ExitStatus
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

    def as_ran(self, arguments: Sequence[str]) -> CompletedCommand:
        return CompletedCommand(
            self.ending.status, arguments, self.stdout.preview(), self.stderr.preview(), self.ending.refusals
        )


def result_of(outcome: CapturedResult, remarks: Sequence[str] = ()) -> ToolResult:
    streams = [f"{each.name}:\n{each.preview()}" for each in (outcome.stdout, outcome.stderr) if each.size]
    parts = [
        outcome.verdict,
        *streams,
        *remarks,
        *outcome.remarks,
    ]
    return ToolResult("\n".join(parts), is_error=bool(outcome.stopped_because or outcome.ending.status))


class ConfinedChild:
    """A command with what it starts. `capture` ends them all, unless the cell lets them stay."""

    def __init__(self, tree: ProcessTree, monitor: Monitor, outputs: SavedOutputs) -> None:
        self.tree = tree
        self.is_running = True
        self._monitor = monitor
        self._outputs = outputs

    @classmethod
    async def start(
        cls, command: Command, backend: Backend, spec: SandboxSpec, stdin: str, outputs: SavedOutputs
    ) -> "ConfinedChild":
        def start() -> "ConfinedChild":
            is_supervised = backend.supervises and spec.guard is not None
            with (
                ExitStack() as stack,
                as_stdin(stdin.encode(errors="backslashreplace")) as given,
                open_change_log(is_supervised) as changes,
            ):
                monitor = stack.enter_context(Monitor(spec, backend))
                unbuffered = replace(command, variables={**command.variables, **_UNBUFFERED})
                tree = start_script(unbuffered, backend, replace(spec, change_log=changes), given)
                stack.pop_all()
            return cls(tree, monitor, outputs)

        return await run_sync(start)

    async def capture(self, seconds: float, log: JobLog | None = None) -> CapturedResult:
        """It returns when the command exits. If `is_running` then, call it again for the rest."""
        self.is_running = False
        try:
            outcome = await _capture(self.tree, seconds, self._outputs, log)
            self.is_running = self.tree.process.returncode is None
        finally:
            if not self.is_running:
                with anyio.CancelScope(shield=True):
                    await run_sync(self._monitor.__exit__)
        with anyio.CancelScope(shield=True):  # What stays must reach the caller, who has to end it.
            if outcome.ending.exceeded:
                reason = await run_sync(self._monitor.why_stopped, outcome.ending)
                outcome = replace(outcome, stopped_because=reason)
            remarks = await run_sync(self._monitor.remarks_on, outcome.ending)
        return replace(outcome, remarks=remarks)


async def capture_confined(
    command: Command, backend: Backend, spec: SandboxSpec, stdin: str, seconds: float, outputs: SavedOutputs
) -> CapturedResult:
    return await (await ConfinedChild.start(command, backend, spec, stdin, outputs)).capture(seconds)


async def capture(
    start: Callable[[], ProcessTree],
    seconds: float,
    outputs: SavedOutputs,
    tell: ProgressCallback | None = None,
) -> CapturedResult:
    """Cancelling this ends the whole process tree before it returns. `tell` hears its stderr's last lines."""
    return await _capture(await run_sync(start), seconds, outputs, None, tell)


async def end_tree(tree: ProcessTree) -> ExitStatus:
    """It waits for the whole tree even if its caller is cancelled."""
    tree.ask_to_end()
    with anyio.CancelScope(shield=True):
        await anyio.wait_readable(tree.lifeline)
        if tree.early_ending():
            await anyio.wait_readable(tree.lifeline)
    return tree.close()


async def _capture(
    tree: ProcessTree,
    seconds: float,
    outputs: SavedOutputs,
    log: JobLog | None,
    tell: ProgressCallback | None = None,
) -> CapturedResult:
    early = None
    stdout, stderr = (
        (log, log.second_stream()) if log else (Output(outputs, "stdout"), Output(outputs, "stderr"))
    )
    with closing(stdout), closing(stderr):
        try:
            with anyio.move_on_after(seconds) as deadline:
                early = await _collect(tree, stdout, stderr, tell)
        finally:
            ending = early or await end_tree(tree)
    stopped = stdout.overflow or stderr.overflow
    if not stopped and deadline.cancelled_caught:
        stopped = f"it timed out after {seconds:g} s{'' if log else ' (the setting skills.timeout)'}"
    return CapturedResult(ending, stopped, stdout, stderr)


async def _collect(
    tree: ProcessTree, stdout: Output, stderr: Output, tell: ProgressCallback | None
) -> ExitStatus | None:
    """Return how the command has ended, if what it has left running goes on."""

    async def drain(pipe: IO[bytes], output: Output) -> None:
        while not output.overflow:
            await anyio.wait_readable(pipe.fileno())
            if not (data := os.read(pipe.fileno(), 1 << 16)):
                return
            output.add(data)
            if tell and output is stderr and data.strip():
                await tell(cleaned_text(data.strip().rpartition(b"\n")[2].decode(errors="replace")))
        tree.ask_to_end()

    assert tree.process.stdout is not None
    assert tree.process.stderr is not None
    outputs = {tree.process.stdout: stdout, tree.process.stderr: stderr}
    try:
        async with anyio.create_task_group() as tasks:
            for each in outputs.items():
                tasks.start_soon(drain, *each)
            await anyio.wait_readable(tree.lifeline)
            if early := tree.early_ending():
                tasks.cancel_scope.cancel()
    except* OSError as failures:
        raise failures.exceptions[0] from None
    for pipe in readable([*outputs], 0) if early else ():
        outputs[pipe].add(os.read(pipe.fileno(), 1 << 20))
    return early
