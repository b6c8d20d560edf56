"""Making a child's changes to files on its behalf, if the guard allows them.

The keeper is in the same sandbox, so it can do nothing that the child could not. It cannot just let the
child's own call go on, since another of its threads could change the path after the check.
"""

import errno

from orkas_host.safety.guard import rule
from orkas_host.safety.guard.rule import RefusedError, WriteRule
from orkas_host.safety.process.keeper import TYPE_CHECKING, lockdown, os, reviewed_files, stat
from orkas_host.safety.process.keeper.calling_thread import AT_FDCWD, CallingThread, ResolvedPath, failure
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
    """The user has made or removed the file since it was judged."""


class FileCalls:
    """A method that has a system call's name takes that call's arguments."""

    def __init__(
        self, load_guard: "Callable[[], WriteGuard]", single_files: list[str], temp: str, log: ChangeLog
    ) -> None:
        self.drafts = reviewed_files.PendingWrites()
        self._load_guard = load_guard
        self._loaded: WriteGuard | None = None
        self._single_files = single_files
        self._temp = temp
        self._log = log
        self.has_altered = False
        """Whether the child has done more to the user's folders than make new files."""

    @property
    def _guard(self) -> "WriteGuard":
        """Many scripts write to nothing but devices, and need not wait for it."""
        self._loaded = self._loaded or self._load_guard()
        return self._loaded

    @property
    def held_skills(self) -> list[str]:
        return [*self._loaded.new_skills.held] if self._loaded else []

    def hold_back_skills(self, older_than: float) -> None:
        for path, aside in self._loaded.new_skills.hold_back(older_than) if self._loaded else ():
            self._log.add_move(path, aside)

    def remove_locks(self) -> None:
        if self._loaded:
            self._loaded.ownership.remove_locks()

    def openat(
        self, caller: CallingThread, base: int, address: int, flags: int, mode: int
    ) -> OpenedFile | None:
        if flags & os.O_PATH:  # That ignores the other flags.
            return None
        while True:
            try:
                return self._open_path(caller, base, address, flags, mode)
            except _OutdatedError:
                continue

    def _open_path(self, caller: CallingThread, base: int, address: int, flags: int, mode: int) -> OpenedFile:
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        entry = self._find(caller, base, address, follow=not (is_exclusive or flags & os.O_NOFOLLOW))
        if entry.path == "/dev/tty":
            entry = caller.find(AT_FDCWD, caller.terminal(), follow=False)
        if entry.wants_folder and entry.kind != _FOLDER:
            raise failure(errno.EISDIR if flags & os.O_CREAT else errno.ENOTDIR)
        if entry.kind and is_exclusive:
            raise failure(errno.EEXIST)
        if not entry.kind and not flags & os.O_CREAT:
            raise failure(errno.ENOENT)
        if entry.kind not in (0, _FILE) or entry.path.startswith("/proc/"):
            return _open(caller, entry, flags, mode)
        return self._open_file(caller, entry, flags, mode)

    def close(self, caller: CallingThread, number: int) -> None:
        if (draft := self.drafts.take(caller, number)) is None:
            return
        try:
            change = _change_by_open(entry := ResolvedPath(draft.folder, draft.name), draft.flags)
            content = reviewed_files.reviewed(self._check(entry.path, change), change, draft.file)
            if change == rule.APPEND:
                reviewed_files.append(entry.folder, entry.name, content)
            else:
                reviewed_files.store(entry.folder, entry.name, content, os.fstat(draft.file).st_mode)
        finally:
            draft.close()

    def truncate(self, caller: CallingThread, address: int, length: int) -> int:
        entry = _existing(self._find(caller, AT_FDCWD, address, follow=True))
        self._check_plainly(entry, rule.WRITE)
        descriptor = os.open(entry.name, os.O_WRONLY | os.O_NONBLOCK | _nofollow(entry), dir_fd=entry.folder)
        try:
            os.ftruncate(descriptor, length)
        finally:
            os.close(descriptor)
        return 0

    def mkdirat(self, caller: CallingThread, base: int, address: int, mode: int) -> int:
        entry = _absent(caller.entry(base, address))
        self._check_plainly(entry, rule.MAKE_FOLDER)
        os.umask(caller.umask())
        os.mkdir(entry.name, mode & 0o7777, dir_fd=entry.folder)
        self._guard.ownership.add_folder(entry.path)
        return 0

    def mknodat(self, caller: CallingThread, base: int, address: int, mode: int, device: int) -> int:
        entry = _absent(caller.entry(base, address))
        self._check_new(entry, rule.LINK)
        os.umask(caller.umask())
        os.mknod(entry.name, mode & 0o177777, device, dir_fd=entry.folder)
        return 0

    def symlinkat(self, caller: CallingThread, target: int, base: int, address: int) -> int:
        entry, text = _absent(caller.entry(base, address)), caller.text_at(target)
        self._check_new(entry, rule.CREATE if _is_gits_trial(entry.name, text) else rule.LINK)
        os.symlink(text, entry.name, dir_fd=entry.folder)
        return 0

    def linkat(
        self, caller: CallingThread, base: int, address: int, new_base: int, new_address: int, flags: int
    ) -> int:
        if (path := caller.text_at(address)) or not flags & _EMPTY_PATH:
            source = _existing(caller.find(base, path, follow=bool(flags & _FOLLOW)))
        else:
            source = caller.descriptor(base)
        target = _absent(caller.entry(new_base, new_address))
        try:
            self._check_plainly(source, rule.WRITE)
        except RefusedError:  # Programs then make a copy, as `git clone` does.
            raise failure(errno.EXDEV) from None
        self._check_new(target, rule.CREATE if source.kind == _FILE else rule.LINK)
        follow = _FOLLOW if source.is_handle else 0
        return lockdown.call("linkat", source.folder, _raw(source), target.folder, _raw(target), follow)

    def unlinkat(self, caller: CallingThread, base: int, address: int, flags: int) -> int:
        entry = _existing(self._find(caller, base, address))
        if flags & AT_REMOVEDIR:
            self._check_plainly(entry, rule.REMOVE_FOLDER)
            os.rmdir(entry.name, dir_fd=entry.folder)
        else:
            for each in self._check(entry.path, rule.REMOVE) if entry.kind != _FOLDER else ():
                each.before_removal()
            os.unlink(entry.name, dir_fd=entry.folder)
        self._forget(entry)
        return 0

    def renameat2(
        self, caller: CallingThread, base: int, address: int, new_base: int, new_address: int, flags: int
    ) -> int:
        source = _existing(self._find(caller, base, address))
        target = self._find(caller, new_base, new_address)
        if flags & _NO_REPLACE:
            _absent(target)
        if target.wants_folder and source.kind != _FOLDER:
            raise failure(errno.ENOTDIR)
        if flags & _EXCHANGE and (
            self._check_move(_existing(target), source) or self._check_move(source, target)
        ):
            raise failure(errno.EACCES)
        if not flags & _EXCHANGE and self._check_move(source, target):
            self._copy(source, target)
            os.unlink(source.name, dir_fd=source.folder)
        else:
            lockdown.rename(source.folder, _raw(source), target.folder, _raw(target), flags)
        self._forget(target)
        if self._forget(source):
            self._guard.ownership.add_folder(target.path)
        return 0

    def utimensat(self, caller: CallingThread, base: int, address: int) -> None:
        """No guard is about times, so the child's own call goes on. Only the log must know."""
        if address and self._log.is_kept and self._guard.covers(path := caller.entry(base, address).path):
            self._log.add(path)

    def fchmodat(self, caller: CallingThread, base: int, address: int, mode: int) -> int:
        return self._chmod(_existing(self._find(caller, base, address, follow=True)), mode)

    def fchmod(self, caller: CallingThread, number: int, mode: int) -> int:
        return self._chmod(caller.descriptor(number), mode)

    def _chmod(self, entry: ResolvedPath, mode: int) -> int:
        """A guarded file must stay readable, or the guard could not see where it leads."""
        mode, needed = mode & 0o7777, stat.S_IRUSR | (stat.S_IXUSR if entry.kind == _FOLDER else 0)
        if entry.status and mode != stat.S_IMODE(entry.status.st_mode):
            rules = self._check_plainly(entry, rule.CHMOD)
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
            self._prepare_for(entry)
            mode = entry.status.st_mode if entry.status else mode & ~caller.umask()
            return self.drafts.begin(caller, entry, flags, mode & 0o777)
        self._prepare_for(entry)
        opened = _open(caller, entry, flags, mode)
        if not entry.kind and any(each.follows_maker for each in rules):
            self._guard.ownership.add_file(entry.path)
        return opened

    def _check_move(self, source: ResolvedPath, target: ResolvedPath) -> bool:
        """Return whether the content must be copied, and the file not renamed."""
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
        self._prepare_for(target)
        for each in removal:
            each.before_removal()
        return any(change in each.reviewed for each in rules) or target.path in self._single_files

    def _copy(self, source: ResolvedPath, target: ResolvedPath) -> None:
        if source.kind != _FILE:
            raise failure(errno.EACCES)
        rules = self._check(target.path, change := _change_by_move(source, target))
        with open(os.open(source.name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=source.folder), "rb") as file:
            if target.path in self._single_files:
                reviewed_files.overwrite(target.folder, target.name, file.fileno())
            else:
                content = reviewed_files.reviewed(rules, change, file.fileno())
                reviewed_files.store(target.folder, target.name, content, os.fstat(file.fileno()).st_mode)

    def _find(self, caller: CallingThread, base: int, address: int, *, follow: bool = False) -> ResolvedPath:
        """A file that was given without its folder can still be saved by a draft beside it and a rename."""
        entry = caller.entry(base, address, follow=follow)
        for file in self._single_files if not entry.kind else ():
            folder, _, name = file.rpartition("/")
            if entry.path.startswith((f"{file}.", f"{folder}/.{name}.")):
                return caller.find(AT_FDCWD, f"{self._temp}/{entry.name}", follow=False)
        return entry

    def _check(self, path: str, change: str) -> list[WriteRule]:
        rules = self._guard.check(path, change)
        if self._guard.covers(path):
            self._log.add(path)
            self.has_altered |= change not in _REPEATABLE
        return rules

    def _check_plainly(self, entry: ResolvedPath, change: str) -> list[WriteRule]:
        """This is for a call that brings no content to review."""
        rules = self._check(entry.path, change)
        for each in rules:
            if change not in each.allowed:
                raise each.refusal()
        return rules

    def _check_new(self, entry: ResolvedPath, change: str) -> None:
        self._check_plainly(entry, change)
        self._prepare_for(entry)

    def _prepare_for(self, entry: ResolvedPath) -> None:
        """The child may still have a config open that it wrote before its folder became a repo."""
        for config, content in self._guard.configs_revived_by(entry.path):
            name = config.path.rpartition("/")[2]
            mode = os.stat(name, dir_fd=entry.folder).st_mode
            reviewed_files.store(entry.folder, name, config.review(content, rule.CREATE), mode)

    def _forget(self, entry: ResolvedPath) -> bool:
        """Return whether it was a folder of the child's own."""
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
        if (
            error.errno in (errno.EEXIST, errno.ENOENT)
            and ResolvedPath(entry.folder, entry.name).kind != entry.kind
        ):
            raise _OutdatedError from None
        raise
    if not flags & os.O_NONBLOCK:
        os.set_blocking(descriptor, True)
    return OpenedFile(descriptor, flags)


def _is_gits_trial(name: str, target: str) -> bool:
    """With a link to a neighbour, a new repo finds out whether the disk has links."""
    return target == "testing" and ((name[0], len(name)) == ("t", 7) or name.startswith("_git2_"))


def _change_by_open(entry: ResolvedPath, flags: int) -> str:
    if not entry.kind:
        return rule.CREATE
    return rule.APPEND if flags & os.O_APPEND and not flags & os.O_TRUNC else rule.WRITE


def _change_by_move(source: ResolvedPath, target: ResolvedPath) -> str:
    if source.kind != _FILE:
        return rule.LINK
    return rule.REPLACE if target.kind else rule.CREATE


def _existing(entry: ResolvedPath) -> ResolvedPath:
    if not entry.kind or (entry.wants_folder and entry.kind != _FOLDER):
        raise failure(errno.ENOTDIR if entry.kind else errno.ENOENT)
    return entry


def _absent(entry: ResolvedPath) -> ResolvedPath:
    if entry.kind:
        raise failure(errno.EEXIST)
    return entry


def _nofollow(entry: ResolvedPath) -> int:
    return 0 if entry.is_handle else os.O_NOFOLLOW


def _raw(entry: ResolvedPath) -> bytes:
    return entry.name.encode(errors="surrogateescape")
