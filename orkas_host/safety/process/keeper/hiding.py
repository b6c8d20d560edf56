"""Covering folders in a mount namespace, and restricting nothing else, so that a sandbox can nest in it."""

from orkas_host.safety.process.keeper import os
from orkas_host.safety.process.keeper.lockdown import call

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _FOLLOWER = 1, 32, 0x1000, 0x4000, 0x80000
_LOCKED_FLAGS = 2 | 4 | 8  # nosuid, nodev and noexec.

Shown = tuple[bytes, bytes, bool]
"""A source, where it shows, and whether it is writable."""


def hide(folders: list[bytes], shown: list[Shown]) -> None:
    if os.getuid() == 0:
        try:
            call("unshare", _NEW_MOUNTS)
        except PermissionError:  # As in a container.
            _enter_user_namespace()
        _cover(folders, shown)
        _enter_user_namespace()  # Root keeps its rights over files there, and cannot undo these mounts.
    else:
        _enter_user_namespace()
        _cover(folders, shown)


def _cover(folders: list[bytes], shown: list[Shown]) -> None:
    call("mount", None, b"/", None, _RECURSIVE | _FOLLOWER, None)
    sources = [os.open(source, os.O_PATH) for source, _, _ in shown]
    for folder in folders:
        call("mount", b"tmpfs", folder, b"tmpfs", 0, b"mode=0700")
    for source, (_, place, is_writable) in zip(sources, shown, strict=True):
        _make(place, is_folder=os.fstat(source).st_mode >> 12 == 4)
        call("mount", b"/proc/self/fd/%d" % source, place, None, _BIND | _RECURSIVE, None)
        if not is_writable:
            _freeze(place)
    for folder in folders:  # Or what is written there would vanish, and nobody be told.
        _freeze(folder)


def _make(place: bytes, *, is_folder: bool) -> None:
    if os.access(place, os.F_OK):
        return
    _make(place.rpartition(b"/")[0], is_folder=True)
    if is_folder:
        os.mkdir(place, 0o700)
    else:
        os.close(os.open(place, os.O_CREAT, 0o600))


def _freeze(place: bytes) -> None:
    call(
        "mount",
        None,
        place,
        None,
        _REMOUNT | _BIND | _READ_ONLY | os.statvfs(place).f_flag & _LOCKED_FLAGS,
        None,
    )


def _enter_user_namespace() -> None:
    """With the same ids. Only a process that has stayed outside may map more than its own, as root needs."""
    user, group, entering = os.getuid(), os.getgid(), os.getpid()
    entered, has_entered = os.pipe()
    if (mapper := os.fork()) == 0:
        status = 1
        try:
            os.close(has_entered)
            os.read(entered, 1)
            _map_ids(entering, user, group)
            status = 0
        finally:
            os._exit(status)
    try:
        call("unshare", _NEW_USERS | _NEW_MOUNTS)
    finally:
        os.close(has_entered)
        status = os.waitpid(mapper, 0)[1]
    if status:
        raise OSError(1, "ids cannot be mapped in a user namespace")


def _map_ids(pid: int, user: int, group: int) -> None:
    if user:
        _write(f"/proc/{pid}/setgroups", "deny")
    for name, own in (("uid_map", user), ("gid_map", group)):
        with open(f"/proc/self/{name}") as known:
            ranges = [(own, 1)] if user else [line.split()[::2] for line in known]
        _write(f"/proc/{pid}/{name}", "".join(f"{first} {first} {count}\n" for first, count in ranges))


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
