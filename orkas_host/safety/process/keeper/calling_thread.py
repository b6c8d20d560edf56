"""The thread that has made a supervised system call: its arguments, and where its paths lead."""

import errno

from orkas_host.safety.process.keeper import os, stat

AT_FDCWD = -100
MAX_PATH = 4096
MAX_LINKS = 40

_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_PROC_DEVICE = os.stat("/proc").st_dev
_PSEUDO_TERMINALS = 136


class ResolvedPath:
    """A name in an open folder. Whatever is done through it happens at the place that was judged."""

    def __init__(self, folder: int, name: str, wants_folder: bool = False) -> None:
        """With an empty `name`, `folder` is a handle to the file itself, which /proc has led to."""
        self.folder = folder
        self.name = name or f"/proc/self/fd/{folder}"
        self.is_handle = not name
        self.wants_folder = wants_folder
        above = os.readlink(f"/proc/self/fd/{folder}")
        by_name = {"": above, ".": above, "..": above.rpartition("/")[0] or "/"}
        self.path = by_name.get(name) or f"{above.rstrip('/')}/{name}"
        try:
            self.status: os.stat_result | None = os.stat(self.name, dir_fd=folder, follow_symlinks=not name)
        except FileNotFoundError:
            self.status = None

    @property
    def kind(self) -> int:
        """The file type, or 0 if there is no such file."""
        return stat.S_IFMT(self.status.st_mode) if self.status else 0


class CallingThread:
    def __init__(self, thread: int) -> None:
        self.thread = thread
        self._opened: list[int] = []

    def close(self) -> None:
        while self._opened:
            os.close(self._opened.pop())

    def text_at(self, address: int) -> str:
        """It is copied once, so that another thread cannot change it after it has been judged."""
        try:
            data = os.pread(self._open(f"/proc/{self.thread}/mem", os.O_RDONLY), MAX_PATH, address)
        except (OSError, OverflowError) as error:
            raise failure(errno.EACCES if isinstance(error, PermissionError) else errno.EFAULT) from error
        if (end := data.find(0)) < 0:
            raise failure(errno.ENAMETOOLONG if len(data) == MAX_PATH else errno.EFAULT)
        return data[:end].decode(errors="surrogateescape")

    def umask(self) -> int:
        return int(self._read("status").partition(b"\nUmask:")[2].partition(b"\n")[0], 8)

    def terminal(self) -> str:
        """Return the path of what `/dev/tty` is to the caller."""
        session, device = map(int, self._read("stat").rpartition(b")")[2].split()[3:5])
        if device and session == os.getsid(0):
            return "/dev/tty"
        if os.major(device) != _PSEUDO_TERMINALS:
            raise failure(errno.ENXIO)
        return f"/dev/pts/{os.minor(device)}"

    def descriptor(self, number: int) -> ResolvedPath:
        return ResolvedPath(self._base(number), "")

    def entry(self, base: int, address: int, *, follow: bool = False) -> ResolvedPath:
        return self.find(base, self.text_at(address), follow=follow)

    def find(self, base: int, path: str, *, follow: bool) -> ResolvedPath:
        """Walk a path as the kernel would for the caller, for whom /proc/self is another process."""
        if not path:
            raise failure(errno.ENOENT)
        folder, ahead = self._root() if path[0] == "/" else self._base(base), _parts(path)
        for _ in range(MAX_LINKS):
            folder = self._descend(folder, ahead)
            if ahead[1:] or (follow and _is_link(folder, ahead[0])):
                folder = self._follow(folder, ahead)
                if not ahead:
                    return ResolvedPath(folder, "")
            else:
                return _outside_keeper(ResolvedPath(folder, ahead[0], path[-1] == "/"))
        raise failure(errno.ELOOP)

    def _descend(self, folder: int, ahead: list[str]) -> int:
        """Go down as far as the last name, or the first link."""
        while ahead[1:]:
            try:
                folder = self._open(ahead[-1], _FOLDER, folder)
            except NotADirectoryError:
                if not _is_link(folder, ahead[-1]):
                    raise
                break
            ahead.pop()
        return folder

    def _follow(self, folder: int, ahead: list[str]) -> int:
        name = ahead.pop()
        if os.fstat(folder).st_dev != _PROC_DEVICE:
            target = os.readlink(name, dir_fd=folder)
        elif name in ("self", "thread-self"):
            target = str(self.thread)
        else:  # Such as `fd/1`, whose text need not be a path.
            _outside_keeper(ResolvedPath(folder, name))
            return self._open(name, os.O_PATH, folder)
        ahead += _parts(target)
        return self._root() if target[0] == "/" else folder

    def _root(self) -> int:
        return self._open(f"/proc/{self.thread}/root", os.O_PATH)

    def _base(self, number: int) -> int:
        try:
            return self._open(
                f"/proc/{self.thread}/{'cwd' if number == AT_FDCWD else f'fd/{number}'}", os.O_PATH
            )
        except FileNotFoundError as error:
            raise failure(errno.EBADF) from error

    def _read(self, name: str) -> bytes:
        return os.read(self._open(f"/proc/{self.thread}/{name}", os.O_RDONLY), 512)

    def _open(self, name: str, flags: int, folder: int | None = None) -> int:
        self._opened.append(descriptor := os.open(name, flags, dir_fd=folder))
        return descriptor


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _parts(path: str) -> list[str]:
    """Return the names in reverse, so that the next can be popped."""
    return [name for name in path.split("/") if name][::-1] or ["."]


def _is_link(folder: int, name: str) -> bool:
    try:
        return stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False


def _outside_keeper(entry: ResolvedPath) -> ResolvedPath:
    """The kernel would let the keeper open its own memory and descriptors for the caller."""
    if entry.path.startswith("/proc/"):
        process = entry.path.split("/")[2]
        if process.isdigit() and process in os.listdir("/proc/self/task"):
            raise failure(errno.EACCES)
    return entry
