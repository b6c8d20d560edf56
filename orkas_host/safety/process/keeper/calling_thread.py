"""Read the arguments of a thread's supervised system call, and resolve its paths as the kernel would."""

import errno

from orkas_host.safety.process.keeper import os, stat

AT_FDCWD = -100
MAX_PATH = 4096
MAX_LINKS = 40

_FOLDER_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_PROC_DEVICE = os.stat("/proc").st_dev
_PTY_MAJOR = 136


class ResolvedPath:
    """This is a name in an open folder, so a change made through it hits the path that was checked."""

    def __init__(self, folder: int, name: str, wants_folder: bool = False) -> None:
        """With an empty `name`, `folder` is a handle to the file itself, which /proc has led to."""
        self.folder = folder
        self.name = name or f"/proc/self/fd/{folder}"
        self.is_handle = not name
        self.wants_folder = wants_folder
        folder_path = os.readlink(f"/proc/self/fd/{folder}")
        by_name = {"": folder_path, ".": folder_path, "..": folder_path.rpartition("/")[0] or "/"}
        self.path = by_name.get(name) or f"{folder_path.rstrip('/')}/{name}"
        try:
            self.status: os.stat_result | None = os.stat(self.name, dir_fd=folder, follow_symlinks=not name)
        except FileNotFoundError:
            self.status = None

    @property
    def kind(self) -> int:
        """Return the file type, or 0 if there is no such file."""
        return stat.S_IFMT(self.status.st_mode) if self.status else 0


class CallingThread:
    def __init__(self, thread: int) -> None:
        self.thread = thread
        self._opened: list[int] = []

    def close(self) -> None:
        while self._opened:
            os.close(self._opened.pop())

    def read_string(self, address: int) -> str:
        """Copy a string from the caller's memory, so that no other thread can change it after the check."""
        try:
            data = os.pread(self._open(f"/proc/{self.thread}/mem", os.O_RDONLY), MAX_PATH, address)
        except (OSError, OverflowError) as error:
            raise os_error(errno.EACCES if isinstance(error, PermissionError) else errno.EFAULT) from error
        if (end := data.find(0)) < 0:
            raise os_error(errno.ENAMETOOLONG if len(data) == MAX_PATH else errno.EFAULT)
        return data[:end].decode(errors="surrogateescape")

    def umask(self) -> int:
        return int(self._read_proc_file("status").partition(b"\nUmask:")[2].partition(b"\n")[0], 8)

    def terminal(self) -> str:
        """Return the path of the terminal that `/dev/tty` means to the caller."""
        session, device = map(int, self._read_proc_file("stat").rpartition(b")")[2].split()[3:5])
        if device and session == os.getsid(0):
            return "/dev/tty"
        if os.major(device) != _PTY_MAJOR:
            raise os_error(errno.ENXIO)
        return f"/dev/pts/{os.minor(device)}"

    def resolve_descriptor(self, number: int) -> ResolvedPath:
        return ResolvedPath(self._open_base(number), "")

    def resolve_at(self, base: int, address: int, *, follow: bool = False) -> ResolvedPath:
        return self.resolve(base, self.read_string(address), follow=follow)

    def resolve(self, base: int, path: str, *, follow: bool) -> ResolvedPath:
        """Resolve a path as the kernel would for the caller, whose /proc/self is not the keeper's."""
        if not path:
            raise os_error(errno.ENOENT)
        folder = self._open_root() if path[0] == "/" else self._open_base(base)
        remaining = _reversed_names(path)
        for _ in range(MAX_LINKS):
            folder = self._descend(folder, remaining)
            if remaining[1:] or (follow and _is_link(folder, remaining[0])):
                folder = self._follow(folder, remaining)
                if not remaining:
                    return ResolvedPath(folder, "")
            else:
                return _refuse_keepers_own(ResolvedPath(folder, remaining[0], path[-1] == "/"))
        raise os_error(errno.ELOOP)

    def _descend(self, folder: int, remaining: list[str]) -> int:
        """Open the folders in `remaining`, up to the last name or the first link."""
        while remaining[1:]:
            try:
                folder = self._open(remaining[-1], _FOLDER_FLAGS, folder)
            except NotADirectoryError:
                if not _is_link(folder, remaining[-1]):
                    raise
                break
            remaining.pop()
        return folder

    def _follow(self, folder: int, remaining: list[str]) -> int:
        name = remaining.pop()
        if os.fstat(folder).st_dev != _PROC_DEVICE:
            target = os.readlink(name, dir_fd=folder)
        elif name in ("self", "thread-self"):
            target = str(self.thread)
        else:  # This is a link such as `fd/1`, whose text need not be a path.
            _refuse_keepers_own(ResolvedPath(folder, name))
            return self._open(name, os.O_PATH, folder)
        remaining += _reversed_names(target)
        return self._open_root() if target[0] == "/" else folder

    def _open_root(self) -> int:
        return self._open(f"/proc/{self.thread}/root", os.O_PATH)

    def _open_base(self, number: int) -> int:
        name = "cwd" if number == AT_FDCWD else f"fd/{number}"
        try:
            return self._open(f"/proc/{self.thread}/{name}", os.O_PATH)
        except FileNotFoundError as error:
            raise os_error(errno.EBADF) from error

    def _read_proc_file(self, name: str) -> bytes:
        return os.read(self._open(f"/proc/{self.thread}/{name}", os.O_RDONLY), 512)

    def _open(self, name: str, flags: int, folder: int | None = None) -> int:
        self._opened.append(descriptor := os.open(name, flags, dir_fd=folder))
        return descriptor


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _reversed_names(path: str) -> list[str]:
    """Return a path's names in reverse order, so that the next one can be popped."""
    return [name for name in path.split("/") if name][::-1] or ["."]


def _is_link(folder: int, name: str) -> bool:
    try:
        return stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False


def _refuse_keepers_own(entry: ResolvedPath) -> ResolvedPath:
    """Refuse the keeper's own memory and descriptors, which the kernel would let it open for the caller."""
    if entry.path.startswith("/proc/"):
        process = entry.path.split("/")[2]
        if process.isdigit() and process in os.listdir("/proc/self/task"):
            raise os_error(errno.EACCES)
    return entry
