"""Handle the files whose content decides whether a child may write them. It never gets the real file.

The child writes to a file in memory. Closing that descriptor is a supervised call, which stores the content.
"""

import errno
import fcntl

from orkas_host.safety.process.keeper import TYPE_CHECKING, os, stat
from orkas_host.safety.process.keeper.calling_thread import CallingThread, ResolvedPath, os_error
from orkas_host.safety.process.keeper.notifications import REVIEWED_DESCRIPTORS, OpenedFile

if TYPE_CHECKING:
    from orkas_host.safety.guard.rule import WriteRule

MAX_BYTES = 256 << 20
MAX_OPEN = 16

_SEALED = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK


class PendingWrite:
    def __init__(self, entry: ResolvedPath, flags: int, mode: int) -> None:
        self.path = entry.path
        self.name = entry.name
        self.flags = flags
        self.folder = os.dup(entry.folder)
        self.file = os.memfd_create("reviewed", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
        os.fchmod(self.file, mode)

    def close(self) -> None:
        """Seal the file, so that a write through a copy of the descriptor fails instead of being lost."""
        try:
            fcntl.fcntl(self.file, fcntl.F_ADD_SEALS, _SEALED)
        finally:
            os.close(self.file)
            os.close(self.folder)


class PendingWrites:
    def __init__(self) -> None:
        self.open: dict[int, PendingWrite] = {}

    def begin(self, caller: CallingThread, entry: ResolvedPath, flags: int, mode: int) -> OpenedFile:
        if entry.is_handle or len(self.open) >= MAX_OPEN:
            raise os_error(errno.EACCES)
        pending = PendingWrite(entry, flags, mode)
        self.open[os.fstat(pending.file).st_ino] = pending
        folder = f"/proc/{caller.thread}/fd"
        free = [fd for fd in REVIEWED_DESCRIPTORS if not os.access(f"{folder}/{fd}", os.F_OK)]
        return OpenedFile(os.dup(pending.file), flags, free)

    def take(self, caller: CallingThread, number: int) -> PendingWrite | None:
        """Remove and return the pending write that one of the caller's descriptors belongs to."""
        if not self.open:
            return None
        closing = caller.resolve_descriptor(number)
        if closing.status and closing.path.startswith("/memfd:"):
            return self.open.pop(closing.status.st_ino, None)
        return None


def review(rules: "list[WriteRule]", change: str, file: int) -> bytes:
    """Return what is to be stored for an open file's content, or raise `RefusedError`."""
    if (size := os.fstat(file).st_size) > MAX_BYTES:
        raise rules[-1].refusal()
    content = os.pread(file, size, 0)
    for rule in rules:
        content = rule.review(content, change) if change in rule.reviewed else content
    return content


def store(folder: int, name: str, content: bytes, mode: int) -> None:
    """Replace a file with a new one, to which the child has neither a descriptor nor a hard link."""
    temporary = f".orkas-{os.urandom(6).hex()}.lock"  # Git ignores such a name among its refs.
    try:
        _write(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), content, mode)
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        if os.access(temporary, os.F_OK, dir_fd=folder):
            os.unlink(temporary, dir_fd=folder)
        raise


def append(folder: int, name: str, content: bytes) -> None:
    _write(os.open(name, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW, dir_fd=folder), content, None)


def overwrite(folder: int, name: str, source: int) -> None:
    """Overwrite a file in place. Space is claimed first, so that a full disk leaves the old content."""
    with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=folder), "wb") as file:
        if size := os.fstat(source).st_size:
            os.posix_fallocate(file.fileno(), 0, size)
        while data := os.read(source, 1 << 20):
            file.write(data)
        file.truncate()


def _write(descriptor: int, content: bytes, mode: int | None) -> None:
    with open(descriptor, "wb") as file:
        file.write(content)
        if mode is not None:
            os.fchmod(descriptor, stat.S_IMODE(mode) | stat.S_IRUSR)
            file.flush()
            os.fsync(descriptor)
