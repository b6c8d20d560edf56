"""Running a script for an agent: bounded in time and memory, with long output saved to a file."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import IO

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.excerpts import Excerpt, join_masked
from orkas_host.engine.tools import ProgressCallback, ToolResult
from orkas_host.safety.key_files.workspace import find_new_key_files
from orkas_host.safety.process.changed_paths import open_change_log
from orkas_host.safety.process.monitor import Monitor
from orkas_host.safety.process.spawn import Command, as_stdin, start_script
from orkas_host.safety.process.tree import ExitStatus, ProcessTree, readable
from orkas_host.safety.sandbox.failure_diagnosis import CompletedCommand
from orkas_host.safety.sandbox.spec import Backend, SandboxSpec
from orkas_host.safety.sanitize import sanitize_text
from orkas_host.tools.execution.outputs import JobLog, Output, SavedOutputs

_UNBUFFERED = {"PYTHONUNBUFFERED": "1"}  # Or a script that is ended takes its output with it.


@dataclass(frozen=True)
class CapturedResult:
    exit_status: ExitStatus
    stopped_because: str | None
    stdout: Output
    stderr: Output
    remarks: Sequence[str] = ()

    @property
    def summary(self) -> str:
        if self.stopped_because:
            return f"Stopped, because {self.stopped_because}."
        return f"Exit status {self.exit_status.status}."

    def as_completed(self, arguments: Sequence[str]) -> CompletedCommand:
        stdout, stderr = self.stdout.preview(), self.stderr.preview()
        return CompletedCommand(self.exit_status.status, arguments, stdout, stderr, self.exit_status.refusals)


@dataclass(frozen=True)
class CommandResult(ToolResult):
    excerpts: Sequence[Excerpt] = ()
    """The text is made of these. With them, another machine can mask its own secrets at the cuts."""


def result_of(captured: CapturedResult, remarks: Sequence[str] = ()) -> ToolResult:
    parts = [Excerpt(captured.summary)]
    for stream in (captured.stdout, captured.stderr):
        if stream.size:
            parts += [Excerpt(f"{stream.name}:"), *stream.excerpts()]
    parts += map(Excerpt, (*remarks, *captured.remarks))
    is_error = bool(captured.stopped_because or captured.exit_status.status)
    return CommandResult(join_masked(parts), is_error, excerpts=parts)


class ConfinedChild:
    """A command with all that it starts. `capture` ends them all, unless the spec keeps leftovers."""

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
                as_stdin(stdin.encode(errors="backslashreplace")) as stdin_file,
                open_change_log(is_supervised) as changes,
            ):
                monitor = stack.enter_context(Monitor(spec, backend))
                unbuffered = replace(command, variables={**command.variables, **_UNBUFFERED})
                tree = start_script(
                    unbuffered, backend, replace(monitor.spec, change_log=changes), stdin_file
                )
                stack.pop_all()
            return cls(tree, monitor, outputs)

        return await run_sync(start)

    async def capture(self, seconds: float, log: JobLog | None = None) -> CapturedResult:
        """Collect output until the command exits. If `is_running` is then true, call again for the rest."""
        self.is_running = False
        try:
            captured = await _capture(self.tree, seconds, self._outputs, log)
            self.is_running = self.tree.process.returncode is None
        finally:
            if not self.is_running:
                with anyio.CancelScope(shield=True):
                    await run_sync(self._monitor.__exit__)
        with anyio.CancelScope(shield=True):  # What stays must reach the caller, who has to end it.
            if captured.exit_status.exceeded:
                reason = await run_sync(self._monitor.why_stopped, captured.exit_status)
                captured = replace(captured, stopped_because=reason)
            remarks = await run_sync(self._monitor.remarks_after, captured.exit_status)
        return replace(captured, remarks=remarks)


async def capture(
    start: Callable[[], ProcessTree],
    seconds: float,
    outputs: SavedOutputs,
    progress: ProgressCallback | None = None,
    stdout: Output | None = None,
) -> CapturedResult:
    """Collect a command's output, with its stderr as progress. Cancelling this ends the whole tree."""
    return await _capture(await run_sync(start), seconds, outputs, stdout, progress)


async def end_tree(tree: ProcessTree) -> ExitStatus:
    """End the whole tree, and wait for it even if the caller is cancelled."""
    tree.ask_to_end()
    with anyio.CancelScope(shield=True):
        await anyio.wait_readable(tree.control_socket)
        if tree.early_exit():
            await anyio.wait_readable(tree.control_socket)
    return tree.close()


async def _capture(
    tree: ProcessTree,
    seconds: float,
    outputs: SavedOutputs,
    stdout: Output | None,
    progress: ProgressCallback | None = None,
) -> CapturedResult:
    early = None
    stdout = stdout or Output(outputs, "stdout")
    log = stdout if isinstance(stdout, JobLog) else None
    stderr = log.second_stream() if log else Output(outputs, "stderr")
    with closing(stdout), closing(stderr):
        try:
            with anyio.move_on_after(seconds) as deadline:
                early = await _collect(tree, stdout, stderr, progress)
        finally:
            exit_status = early or await end_tree(tree)
    stopped = stdout.overflow or stderr.overflow
    if not stopped and deadline.cancelled_caught:
        stopped = f"it timed out after {seconds:g} s{'' if log else ' (the setting skills.timeout)'}"
    return CapturedResult(exit_status, stopped, stdout, stderr)


async def _collect(
    tree: ProcessTree, stdout: Output, stderr: Output, progress: ProgressCallback | None
) -> ExitStatus | None:
    """Return how the command has ended, if what it has left running goes on."""

    async def drain(pipe: IO[bytes], output: Output) -> None:
        while not output.overflow:
            await anyio.wait_readable(pipe.fileno())
            if not (data := os.read(pipe.fileno(), 1 << 16)):
                return
            await _add_masked(output, data)
            if progress and output is stderr and data.strip():
                await progress(sanitize_text(data.strip().rpartition(b"\n")[2].decode(errors="replace")))
        tree.ask_to_end()

    assert tree.process.stdout is not None
    assert tree.process.stderr is not None
    outputs = {tree.process.stdout: stdout, tree.process.stderr: stderr}
    try:
        async with anyio.create_task_group() as tasks:
            for each in outputs.items():
                tasks.start_soon(drain, *each)
            await anyio.wait_readable(tree.control_socket)
            if early := tree.early_exit():
                tasks.cancel_scope.cancel()
    except* OSError as failures:
        raise failures.exceptions[0] from None
    for pipe in readable([*outputs], 0) if early else ():
        await _add_masked(outputs[pipe], os.read(pipe.fileno(), 1 << 20))
    return early


async def _add_masked(output: Output, data: bytes) -> None:
    """The data has left its pipe, so it is added even if the wait is cancelled."""
    try:
        await find_new_key_files()
    finally:
        output.add(data)
