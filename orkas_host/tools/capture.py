"""Running a script for an agent: bounded in time and memory, with long output saved to a file."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.folders import private
from orkas_host.base.masking import MaskedStream
from orkas_host.engine.tools import ToolResult
from orkas_host.safety.cells import Fitted
from orkas_host.safety.confinement.cell import Backend
from orkas_host.safety.spawn import Command, as_stdin, start_script
from orkas_host.safety.tree import Ending, Tree
from orkas_host.tools.clues import Ran
from orkas_host.tools.scripts import LEFT_RUNNING

PREVIEW_BYTES = 8_000
"""Shown from each end of a long stream."""
MAX_STREAM_BYTES = 256 << 20

_UNBUFFERED = {"PYTHONUNBUFFERED": "1"}  # Or a script that is ended takes its output with it.
_COLOURS = re.compile(rb"\x1b\[[0-9;]*m")


class Output:
    """One stream. It stays in memory while it is short enough to show whole."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.size = 0
        self.saved: Path | None = None
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._head = self._tail = b""
        self._masked = MaskedStream()

    def add(self, data: bytes) -> None:
        data = self._masked.feed(data)
        self.size += len(data)
        if self.size <= 2 * PREVIEW_BYTES:
            self._head = self._tail = self._head + data
            return
        if self._file is None:
            self._file = self._open()
            self._file.write(self._head)
            self._head = (self._head + data)[:PREVIEW_BYTES]
        self._file.write(data)
        self._tail = (self._tail + data)[-PREVIEW_BYTES:]

    def close(self) -> None:
        self.add(b"")
        if self._file:
            self._file.close()

    def preview(self) -> str:
        head, tail = (_COLOURS.sub(b"", part).decode(errors="replace") for part in (self._head, self._tail))
        if self.saved is None:
            return head
        return f"{head}\n[... all {self.size:,} bytes are saved in {self.saved} ...]\n{tail}"

    def _open(self) -> IO[bytes]:
        descriptor, path = tempfile.mkstemp(dir=private(self._folder), prefix=f"{self.name}-", suffix=".txt")
        self.saved = Path(path)
        return os.fdopen(descriptor, "wb")


class Log(Output):
    """A stream that can be read in its file while it is being written."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.parent, "output")
        self.saved = path
        self._file = open(path, "xb", buffering=0)  # noqa: SIM115

    def add(self, data: bytes) -> None:
        assert self._file
        if data := self._masked.feed(data):
            self.size += self._file.write(data)


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    stopped_because: str | None
    stdout: Output
    stderr: Output

    @property
    def verdict(self) -> str:
        return (
            f"Stopped, because {self.stopped_because}."
            if self.stopped_because
            else f"Exit status {self.ending.status}."
        )

    def as_ran(self, arguments: Sequence[str]) -> Ran:
        return Ran(self.ending.status, arguments, self.stdout.preview(), self.stderr.preview())


def result_of(outcome: Outcome, remarks: Sequence[str] = ()) -> ToolResult:
    streams = [f"{each.name}:\n{each.preview()}" for each in (outcome.stdout, outcome.stderr) if each.size]
    parts = [outcome.verdict, *streams, *[LEFT_RUNNING] * outcome.ending.left_running, *remarks]
    return ToolResult("\n".join(parts), is_error=bool(outcome.stopped_because or outcome.ending.status))


async def capture_confined(
    command: Command,
    backend: Backend,
    fitted: Fitted,
    stdin: str,
    seconds: float,
    outputs: Path,
    log: Log | None = None,
) -> Outcome:
    """It springs the tripwire, however it ends."""

    def start() -> Tree:
        with as_stdin(stdin.encode(errors="backslashreplace")) as given:
            unbuffered = replace(command, variables={**command.variables, **_UNBUFFERED})
            return start_script(unbuffered, backend, fitted.cell, given)

    try:
        return await capture(start, seconds, outputs, log)
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(fitted.tripwire.spring, backend.holds_guarded_files)


async def capture(
    start: Callable[[], Tree], seconds: float, outputs: Path, log: Log | None = None
) -> Outcome:
    """Cancelling this ends the whole process tree before it returns. A `log` takes its stdout."""
    with closing(log or Output(outputs, "stdout")) as stdout, closing(Output(outputs, "stderr")) as stderr:
        tree = await run_sync(start)
        try:
            with anyio.move_on_after(seconds) as deadline:
                await _collect(tree, stdout, stderr)
        finally:
            ending = await end_tree(tree)
    stopped = None
    if max(stdout.size, stderr.size) > MAX_STREAM_BYTES:
        stopped = f"it printed over {MAX_STREAM_BYTES >> 20} MiB"
    elif deadline.cancelled_caught:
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
        while output.size <= MAX_STREAM_BYTES:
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
