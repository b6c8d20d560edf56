"""The tools `edit_file` and `write_file`. Neither changes a version of a file that the model has not seen."""

import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from anyio.to_thread import run_sync

from orkas_host.base.decoding import MIXED
from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.conversations.checkpoints.versions import digest_of
from orkas_host.engine.events import Touched
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.safety.sandbox.paths import PATH_ONLY, Access, open_without_links
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.files.edits import edited, replaced
from orkas_host.tools.files.paths import SandboxedPath, text_in

Change = Callable[[str | None], tuple[str, str]]
"""The callback takes a file's text, or None if it is new, and returns the new text and a report."""

_OWN_TEMP = "Your /tmp is that folder, and not the user's. What they should keep belongs in the workspace."
_write_lock = threading.Lock()
"""Of two agents who have read the same version, this makes the second find it changed."""


class FileWriteTools:
    def __init__(self, sandbox: AgentSandbox, journal: Journal) -> None:
        self._sandbox = sandbox
        self._journal = journal

    async def plan_edit(self, path: str, old: str, new: str, all: bool = False) -> Plan:
        return await self._plan(path, partial(edited, old, new, all), is_whole=False)

    async def plan_write(self, path: str, content: str) -> Plan:
        return await self._plan(path, partial(replaced, content), is_whole=True)

    async def _plan(self, path: str, change: Change, *, is_whole: bool) -> Plan:
        target = SandboxedPath.of(path, await run_sync(self._sandbox.build), Access.WRITE)

        async def write(_progress: ProgressCallback) -> ToolResult:
            known = self._journal.state.baselines.get(target.real)
            digest, report = await run_sync(_change, target, known, change, is_whole)
            is_known = is_whole or (known and known.unseen is None)
            self._journal.add(Touched(target.real, digest, "wrote", None if is_known else 0))
            return ToolResult(report)

        return Plan(write, {"path": target.resolved})


def _change(target: SandboxedPath, known: Touched | None, change: Change, is_whole: bool) -> tuple[str, str]:
    with _write_lock:
        before = target.read() if os.path.lexists(target.real) else None
        old, encoding = (None, "utf-8") if before is None else text_in(before, target.typed)
        if before and (problem := _why_stale(target.typed, digest_of(before), known, is_whole)):
            raise OrkasError("stale", f"{problem} Nothing was changed.")
        if encoding == MIXED:
            message = f"{target.typed} is not all in one encoding. Use the shell on it. Nothing was changed."
            raise OrkasError("bad_text", message)
        text, report = change(old)
        data = _encoded(text, encoding)
        _store(target, data)
    remarks = [_OWN_TEMP] if is_within(target.real, target.spec.temp) else []
    return digest_of(data), "\n".join([f"{report} {target.shown}.", *remarks])


def _encoded(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        message = f"The file is saved as {encoding}, which cannot hold {text[error.start]!a}."
        raise OrkasError("bad_text", f"{message} Nothing was changed.") from error


def _why_stale(name: str, digest: str, known: Touched | None, is_whole: bool) -> str | None:
    if known is None:
        return f"Read {name} first, and change it once you have seen the result."
    if known.digest != digest:
        return f"Stale: {name} has changed since you read it. Read it again, and look before you change it."
    if is_whole and known.unseen is not None:
        return f"You have seen only part of {name}. Use edit_file, or read on from start={known.unseen}."
    return None


def _store(target: SandboxedPath, data: bytes) -> None:
    """Replace the file through descriptors, so that a link that a job swaps in meanwhile leads nowhere."""
    folder, name = os.path.split(target.real)
    parent, temp_name = _open_or_make_folder(folder, target.spec.run.umask), f".orkas-{os.urandom(6).hex()}"
    try:
        with open(
            os.open(temp_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb"
        ) as file:
            file.write(data)
            file.flush()
            _copy_owner_and_mode(file.fileno(), name, parent, target)
            os.fsync(file.fileno())
        os.replace(temp_name, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temp_name, dir_fd=parent)
        os.close(parent)


def _copy_owner_and_mode(file: int, name: str, parent: int, target: SandboxedPath) -> None:
    """Give a new file the owner and mode of the one that it will replace."""
    try:
        old = os.lstat(name, dir_fd=parent)
    except FileNotFoundError:
        os.fchmod(file, 0o666 & ~target.spec.run.umask)
        return
    if not old.st_mode & stat.S_IWUSR:
        raise OrkasError("read_only", f"{target.typed} is read-only. Nothing was changed.")
    with suppress(PermissionError):
        os.fchown(file, old.st_uid, old.st_gid)
    os.fchmod(file, old.st_mode & 0o777)


def _open_or_make_folder(real: str, umask: int) -> int:
    with suppress(FileNotFoundError):
        return open_without_links(real, PATH_ONLY | os.O_DIRECTORY)
    above, name = os.path.split(real)
    parent = _open_or_make_folder(above, umask)
    try:
        os.mkdir(name, 0o700, dir_fd=parent)
        made = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    finally:
        os.close(parent)
    os.fchmod(made, (0o777 & ~umask) | (os.fstat(made).st_mode & stat.S_ISGID))
    return made
