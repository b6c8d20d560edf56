"""Make a child's changes to files on its behalf, if the guard allows them.

The keeper is in the same sandbox, so it can do nothing that the child could not. It cannot just let the
child's own call go on, since another of its threads could change the path after the check.
"""

import errno

from orkas_host.safety.guard import rule
from orkas_host.safety.guard.rule import RefusedError, WriteRule
from orkas_host.safety.process.keeper import TYPE_CHECKING, lockdown, os, reviewed_files, stat
from orkas_host.safety.process.keeper.calling_thread import AT_FDCWD, CallingThread, ResolvedPath, os_error
from orkas_host.safety.process.keeper.change_log import ChangeLog
from orkas_host.safety.process.keeper.notifications import OpenedFile

if TYPE_CHECKING:
    from collections.abc import Callable

    from orkas_host.safety.guard.write_guard import WriteGuard

AT_REMOVEDIR, _FOLLOW, _EMPTY_PATH = 0x200, 0x400, 0x1000
_NO_REPLACE, _EXCHANGE = 1, 2
_REPEATABLE = (rule.CHMOD, rule.CREATE, rule.MAKE_FOLDER)
_FILE, _FOLDER = stat.S_IFREG, stat.S_IFDIR


class WouldBlockError(Exception):
    """Opening a FIFO waits for its reader, which must not hold up other calls."""

    def __init__(self, entry: ResolvedPath, flags: int) -> None:
        self.handle = os.open(entry.name, os.O_PATH | _nofollow(entry), dir_fd=entry.folder)
        self.flags = flags


class _OutdatedError(Exception):
    """The user has created or removed the file since it was checked."""


class FileCalls:
    """A method that has a system call's name takes that call's arguments."""

    def __init__(
        self, load_guard: "Callable[[], WriteGuard]", single_files: list[str], temp: str, log: ChangeLog
    ) -> None:
        self.pending_writes = reviewed_files.PendingWrites()
        self._load_guard = load_guard
        self._loaded_guard: WriteGuard | None = None
        self._single_files = single_files
        self._temp = temp
        self._log = log
        self.has_altered = False
        """This is true once the child has done more to the user's folders than create files."""

    @property
    def _guard(self) -> "WriteGuard":
        """Load the guard on first use, since many scripts write to nothing but devices."""
        self._loaded_guard = self._loaded_guard or self._load_guard()
        return self._loaded_guard

    @property
    def held_skills(self) -> list[str]:
        return [*self._loaded_guard.new_skills.held] if self._loaded_guard else []

    def hold_back_skills(self, older_than: float, *, has_ended: bool) -> None:
        if self._loaded_guard:
            for path, new_path in self._loaded_guard.new_skills.hold_back(older_than, has_ended=has_ended):
                self._log.add_move(path, new_path)

    def remove_locks(self) -> None:
        if self._loaded_guard:
            self._loaded_guard.ownership.remove_locks()

    def openat(
        self, caller: CallingThread, base: int, address: int, flags: int, mode: int
    ) -> OpenedFile | None:
        if flags & os.O_PATH:  # O_PATH ignores the other flags.
            return None
        while True:
            try:
                return self._open_path(caller, base, address, flags, mode)
            except _OutdatedError:
                continue

    def _open_path(self, caller: CallingThread, base: int, address: int, flags: int, mode: int) -> OpenedFile:
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        entry = self._locate(caller, base, address, follow=not (is_exclusive or flags & os.O_NOFOLLOW))
        if entry.path == "/dev/tty":
            entry = caller.resolve(AT_FDCWD, caller.terminal(), follow=False)
        if entry.wants_folder and entry.kind != _FOLDER:
            raise os_error(errno.EISDIR if flags & os.O_CREAT else errno.ENOTDIR)
        if entry.kind and is_exclusive:
            raise os_error(errno.EEXIST)
        if not entry.kind and not flags & os.O_CREAT:
            raise os_error(errno.ENOENT)
        if entry.kind not in (0, _FILE) or entry.path.startswith("/proc/"):
            return _open(caller, entry, flags, mode)
        return self._open_file(caller, entry, flags, mode)

    def close(self, caller: CallingThread, number: int) -> None:
        if (pending := self.pending_writes.take(caller, number)) is None:
            return
        try:
            change = _change_by_open(entry := ResolvedPath(pending.folder, pending.name), pending.flags)
            content = reviewed_files.review(self._check(entry.path, change), change, pending.file)
            if change == rule.APPEND:
                reviewed_files.append(entry.folder, entry.name, content)
            else:
                reviewed_files.store(entry.folder, entry.name, content, os.fstat(pending.file).st_mode)
        finally:
            pending.close()

    def truncate(self, caller: CallingThread, address: int, length: int) -> int:
        entry = _require_existing(self._locate(caller, AT_FDCWD, address, follow=True))
        self._check_outright(entry, rule.WRITE)
        descriptor = os.open(entry.name, os.O_WRONLY | os.O_NONBLOCK | _nofollow(entry), dir_fd=entry.folder)
        try:
            os.ftruncate(descriptor, length)
        finally:
            os.close(descriptor)
        return 0

    def mkdirat(self, caller: CallingThread, base: int, address: int, mode: int) -> int:
        entry = _require_absent(caller.resolve_at(base, address))
        self._check_outright(entry, rule.MAKE_FOLDER)
        os.umask(caller.umask())
        os.mkdir(entry.name, mode & 0o7777, dir_fd=entry.folder)
        self._guard.ownership.add_folder(entry.path)
        return 0

    def mknodat(self, caller: CallingThread, base: int, address: int, mode: int, device: int) -> int:
        entry = _require_absent(caller.resolve_at(base, address))
        self._check_new(entry, rule.LINK)
        os.umask(caller.umask())
        os.mknod(entry.name, mode & 0o177777, device, dir_fd=entry.folder)
        return 0

    def symlinkat(self, caller: CallingThread, target: int, base: int, address: int) -> int:
        entry, text = _require_absent(caller.resolve_at(base, address)), caller.read_string(target)
        self._check_new(entry, rule.CREATE if _is_git_symlink_probe(entry.name, text) else rule.LINK)
        os.symlink(text, entry.name, dir_fd=entry.folder)
        return 0

    def linkat(
        self, caller: CallingThread, base: int, address: int, new_base: int, new_address: int, flags: int
    ) -> int:
        if (path := caller.read_string(address)) or not flags & _EMPTY_PATH:
            source = _require_existing(caller.resolve(base, path, follow=bool(flags & _FOLLOW)))
        else:
            source = caller.resolve_descriptor(base)
        target = _require_absent(caller.resolve_at(new_base, new_address))
        try:
            self._check_outright(source, rule.WRITE)
        except RefusedError:  # Programs then make a copy, as `git clone` does.
            raise os_error(errno.EXDEV) from None
        self._check_new(target, rule.CREATE if source.kind == _FILE else rule.LINK)
        follow = _FOLLOW if source.is_handle else 0
        old, new = (source.folder, _raw_name(source)), (target.folder, _raw_name(target))
        return lockdown.call("linkat", *old, *new, follow)

    def unlinkat(self, caller: CallingThread, base: int, address: int, flags: int) -> int:
        entry = _require_existing(self._locate(caller, base, address))
        if flags & AT_REMOVEDIR:
            self._check_outright(entry, rule.REMOVE_FOLDER)
            os.rmdir(entry.name, dir_fd=entry.folder)
        else:
            for each in self._check(entry.path, rule.REMOVE) if entry.kind != _FOLDER else ():
                each.before_removal()
            os.unlink(entry.name, dir_fd=entry.folder)
        self._disown(entry)
        return 0

    def renameat2(
        self, caller: CallingThread, base: int, address: int, new_base: int, new_address: int, flags: int
    ) -> int:
        source = _require_existing(self._locate(caller, base, address))
        target = self._locate(caller, new_base, new_address)
        if flags & _NO_REPLACE:
            _require_absent(target)
        if target.wants_folder and source.kind != _FOLDER:
            raise os_error(errno.ENOTDIR)
        if flags & _EXCHANGE and (
            self._check_move(_require_existing(target), source) or self._check_move(source, target)
        ):
            raise os_error(errno.EACCES)
        if not flags & _EXCHANGE and self._check_move(source, target):
            self._copy(source, target)
            os.unlink(source.name, dir_fd=source.folder)
        else:
            lockdown.rename(source.folder, _raw_name(source), target.folder, _raw_name(target), flags)
        self._disown(target)
        if self._disown(source):
            self._guard.ownership.add_folder(target.path)
        return 0

    def utimensat(self, caller: CallingThread, base: int, address: int) -> None:
        """Log the change, and let the child's own call go on, since no rule is about times."""
        path = caller.resolve_at(base, address).path if address and self._log.is_kept else None
        if path is not None and self._guard.covers(path):
            self._log.add_touch(path)

    def fchmodat(self, caller: CallingThread, base: int, address: int, mode: int) -> int:
        return self._chmod(_require_existing(self._locate(caller, base, address, follow=True)), mode)

    def fchmod(self, caller: CallingThread, number: int, mode: int) -> int:
        return self._chmod(caller.resolve_descriptor(number), mode)

    def _chmod(self, entry: ResolvedPath, mode: int) -> int:
        """Change a mode. A guarded file must stay readable, or the guard could not see where it leads."""
        mode, needed = mode & 0o7777, stat.S_IRUSR | (stat.S_IXUSR if entry.kind == _FOLDER else 0)
        if entry.status and mode != stat.S_IMODE(entry.status.st_mode):
            rules = self._check_outright(entry, rule.CHMOD)
            if rules and mode & needed != needed:
                raise rules[-1].refusal()
        os.chmod(entry.name, mode, dir_fd=entry.folder)
        return 0

    def _open_file(self, caller: CallingThread, entry: ResolvedPath, flags: int, mode: int) -> OpenedFile:
        if entry.kind and not flags & (os.O_ACCMODE | os.O_TRUNC):
            return _open(caller, entry, flags & ~os.O_CREAT, mode)
        rules = self._check(entry.path, change := _change_by_open(entry, flags))
        if any(change in each.reviewed for each in rules):
            if change == rule.WRITE and not flags & os.O_TRUNC:
                raise rules[-1].refusal()
            self._replace_activated_configs(entry)
            mode = entry.status.st_mode if entry.status else mode & ~caller.umask()
            return self.pending_writes.begin(caller, entry, flags, mode & 0o777)
        self._replace_activated_configs(entry)
        opened = _open(caller, entry, flags, mode)
        if not entry.kind and any(each.depends_on_creator for each in rules):
            self._guard.ownership.add_file(entry.path)
        return opened

    def _check_move(self, source: ResolvedPath, target: ResolvedPath) -> bool:
        """Check and log a move. Return whether the content must be copied instead of renamed."""
        if source.kind == _FOLDER:
            self._guard.check_folder_move(source.path, target.path)
            if self._guard.covers(source.path) or self._guard.covers(target.path):
                self._log.add_move(source.path, target.path)
                self.has_altered = True
            return False
        if self._guard.covers(source.path) and self._guard.covers(target.path):
            self._log.add_rename(source.path, target.path)
        removal = self._check(source.path, rule.REMOVE)
        rules = self._check(target.path, change := _change_by_move(source, target))
        self._replace_activated_configs(target)
        for each in removal:
            each.before_removal()
        return any(change in each.reviewed for each in rules) or target.path in self._single_files

    def _copy(self, source: ResolvedPath, target: ResolvedPath) -> None:
        if source.kind != _FILE:
            raise os_error(errno.EACCES)
        rules = self._check(target.path, change := _change_by_move(source, target))
        with open(os.open(source.name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=source.folder), "rb") as file:
            if target.path in self._single_files:
                reviewed_files.overwrite(target.folder, target.name, file.fileno())
            else:
                content = reviewed_files.review(rules, change, file.fileno())
                reviewed_files.store(target.folder, target.name, content, os.fstat(file.fileno()).st_mode)

    def _locate(
        self, caller: CallingThread, base: int, address: int, *, follow: bool = False
    ) -> ResolvedPath:
        """Resolve a path. A temp file beside a file granted without its folder goes to the temp folder."""
        entry = caller.resolve_at(base, address, follow=follow)
        for file in self._single_files if not entry.kind else ():
            folder, _, name = file.rpartition("/")
            if entry.path.startswith((f"{file}.", f"{folder}/.{name}.")):
                return caller.resolve(AT_FDCWD, f"{self._temp}/{entry.name}", follow=False)
        return entry

    def _check(self, path: str, change: str) -> list[WriteRule]:
        rules = self._guard.check(path, change)
        if self._guard.covers(path):
            self._log.add(path)
            self.has_altered |= change not in _REPEATABLE
        return rules

    def _check_outright(self, entry: ResolvedPath, change: str) -> list[WriteRule]:
        """Check a change that has no content to review, and so must be allowed outright."""
        rules = self._check(entry.path, change)
        for each in rules:
            if change not in each.allowed:
                raise each.refusal()
        return rules

    def _check_new(self, entry: ResolvedPath, change: str) -> None:
        self._check_outright(entry, change)
        self._replace_activated_configs(entry)

    def _replace_activated_configs(self, entry: ResolvedPath) -> None:
        """Replace the configs that a new `HEAD` activates, since the child may still have them open."""
        for config, content in self._guard.configs_activated_by(entry.path):
            name = config.path.rpartition("/")[2]
            mode = os.stat(name, dir_fd=entry.folder).st_mode
            reviewed_files.store(entry.folder, name, config.review(content, rule.CREATE), mode)

    def _disown(self, entry: ResolvedPath) -> bool:
        """Drop a removed path from what the child owns. Return whether it was a folder of its own."""
        self._guard.ownership.remove_file(entry.path)
        if entry.status is None or entry.kind != _FOLDER:
            return False
        return self._guard.ownership.remove_folder(entry.path, entry.status)


def _open(caller: CallingThread, entry: ResolvedPath, flags: int, mode: int) -> OpenedFile:
    if not entry.kind or flags & os.O_TMPFILE == os.O_TMPFILE:
        os.umask(caller.umask())
    own_flags = flags & ~os.O_CREAT if entry.kind else flags | os.O_EXCL
    own_flags |= os.O_NOCTTY | os.O_NONBLOCK | _nofollow(entry)
    try:
        descriptor = os.open(entry.name, own_flags, mode & 0o7777, dir_fd=entry.folder)
    except OSError as error:
        if error.errno == errno.ENXIO and entry.kind == stat.S_IFIFO and not flags & os.O_NONBLOCK:
            raise WouldBlockError(entry, flags) from None
        may_have_changed = error.errno in (errno.EEXIST, errno.ENOENT)
        if may_have_changed and ResolvedPath(entry.folder, entry.name).kind != entry.kind:
            raise _OutdatedError from None
        raise
    if not flags & os.O_NONBLOCK:
        os.set_blocking(descriptor, True)
    return OpenedFile(descriptor, flags)


def _is_git_symlink_probe(name: str, target: str) -> bool:
    """Return whether this is the link by which `git init` tests the disk for symlink support."""
    return target == "testing" and ((name[0], len(name)) == ("t", 7) or name.startswith("_git2_"))


def _change_by_open(entry: ResolvedPath, flags: int) -> str:
    if not entry.kind:
        return rule.CREATE
    return rule.APPEND if flags & os.O_APPEND and not flags & os.O_TRUNC else rule.WRITE


def _change_by_move(source: ResolvedPath, target: ResolvedPath) -> str:
    if source.kind != _FILE:
        return rule.LINK
    return rule.REPLACE if target.kind else rule.CREATE


def _require_existing(entry: ResolvedPath) -> ResolvedPath:
    if not entry.kind or (entry.wants_folder and entry.kind != _FOLDER):
        raise os_error(errno.ENOTDIR if entry.kind else errno.ENOENT)
    return entry


def _require_absent(entry: ResolvedPath) -> ResolvedPath:
    if entry.kind:
        raise os_error(errno.EEXIST)
    return entry


def _nofollow(entry: ResolvedPath) -> int:
    return 0 if entry.is_handle else os.O_NOFOLLOW


def _raw_name(entry: ResolvedPath) -> bytes:
    return entry.name.encode(errors="surrogateescape")
