"""Running a script for an agent: bounded in time and memory, with long output saved to a file."""

import os
import re
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import anyio
from anyio.to_thread import run_sync

from orkas_host.base.atomic import sweep
from orkas_host.base.masking import MaskedStream
from orkas_host.safety.confinement.cell import Backend, Cell
from orkas_host.safety.spawn import Command, start_script
from orkas_host.safety.tree import Ending, Tree

PREVIEW_BYTES = 8_000
"""Shown from each end of a long stream."""
MAX_STREAM_BYTES = 256 << 20
KEEP_DAYS = 7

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
        sweep(self._folder, KEEP_DAYS)
        descriptor, path = tempfile.mkstemp(dir=self._folder, prefix=f"{self.name}-", suffix=".txt")
        self.saved = Path(path)
        return os.fdopen(descriptor, "wb")


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    stopped_because: str | None
    stdout: Output
    stderr: Output


async def capture(
    command: Command, backend: Backend, cell: Cell, stdin: str, seconds: float, outputs: Path
) -> Outcome:
    """Cancelling this ends the script's whole process tree before it returns."""
    with ExitStack() as stack:
        stdout, stderr = (
            stack.enter_context(closing(Output(outputs, name))) for name in ("stdout", "stderr")
        )
        with tempfile.TemporaryFile() as given:
            given.write(stdin.encode())
            given.seek(0)
            unbuffered = replace(command, variables={**command.variables, **_UNBUFFERED})
            tree = await run_sync(start_script, unbuffered, backend, cell, given)
        try:
            with anyio.move_on_after(seconds) as deadline:
                await _collect(tree, stdout, stderr)
        finally:
            tree.ask_to_end()
            with anyio.CancelScope(shield=True):
                await anyio.wait_readable(tree.lifeline)
            ending = tree.close()
    stopped = None
    if max(stdout.size, stderr.size) > MAX_STREAM_BYTES:
        stopped = f"it printed over {MAX_STREAM_BYTES >> 20} MiB"
    elif deadline.cancelled_caught:
        stopped = f"it timed out after {seconds:g} s (the setting skills.timeout)"
    return Outcome(ending, stopped, stdout, stderr)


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
