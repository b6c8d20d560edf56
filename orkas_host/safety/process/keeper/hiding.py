"""Hide folders in a mount namespace. Nothing else is restricted, so that a sandbox can nest in it."""

from orkas_host.safety.process.keeper import os
from orkas_host.safety.process.keeper.lockdown import call

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 0x1000, 0x4000, 0x80000
_LOCKED_FLAGS = 2 | 4 | 8  # These are nosuid, nodev and noexec.

BindMount = tuple[bytes, bytes, bool]
"""A bind mount has a source, a mount point, and a flag that says whether it is writable."""


def hide(folders: list[bytes], binds: list[BindMount]) -> None:
    if os.getuid() == 0:
        try:
            call("unshare", _NEW_MOUNTS)
        except PermissionError:  # Root lacks that right in a container.
            _enter_user_namespace()
        _mount_over(folders, binds)
        _enter_user_namespace()  # Root keeps its rights over files there, and cannot undo these mounts.
    else:
        _enter_user_namespace()
        _mount_over(folders, binds)


def _mount_over(folders: list[bytes], binds: list[BindMount]) -> None:
    call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
    sources = [os.open(source, os.O_PATH) for source, _, _ in binds]
    for folder in folders:
        call("mount", b"tmpfs", folder, b"tmpfs", 0, b"mode=0700")
    for source, (_, target, is_writable) in zip(sources, binds, strict=True):
        _make_mount_point(target, is_folder=os.fstat(source).st_mode >> 12 == 4)
        call("mount", b"/proc/self/fd/%d" % source, target, None, _BIND | _RECURSIVE, None)
        if not is_writable:
            _make_read_only(target)
    for folder in folders:  # Otherwise what is written there would vanish without an error.
        _make_read_only(folder)


def _make_mount_point(target: bytes, *, is_folder: bool) -> None:
    if os.access(target, os.F_OK):
        return
    _make_mount_point(target.rpartition(b"/")[0], is_folder=True)
    if is_folder:
        os.mkdir(target, 0o700)
    else:
        os.close(os.open(target, os.O_CREAT, 0o600))


def _make_read_only(target: bytes) -> None:
    locked_flags = os.statvfs(target).f_flag & _LOCKED_FLAGS
    call("mount", None, target, None, _REMOUNT | _BIND | _READ_ONLY | locked_flags, None)


def _enter_user_namespace() -> None:
    """Keep the same ids. A child that stays outside maps them, since only it may map all that root needs."""
    user, group, pid = os.getuid(), os.getgid(), os.getpid()
    read_end, write_end = os.pipe()
    if (mapper := os.fork()) == 0:
        status = 1
        try:
            os.close(write_end)
            os.read(read_end, 1)
            _map_ids(pid, user, group)
            status = 0
        finally:
            os._exit(status)
    try:
        call("unshare", _NEW_USERS | _NEW_MOUNTS)
    finally:
        os.close(write_end)
        status = os.waitpid(mapper, 0)[1]
    if status:
        raise OSError(1, "ids cannot be mapped in a user namespace")


def _map_ids(pid: int, user: int, group: int) -> None:
    if user:
        _write(f"/proc/{pid}/setgroups", "deny")
    for name, own_id in (("uid_map", user), ("gid_map", group)):
        with open(f"/proc/self/{name}") as current_map:
            ranges = [(own_id, 1)] if user else [line.split()[::2] for line in current_map]
        _write(f"/proc/{pid}/{name}", "".join(f"{first} {first} {count}\n" for first, count in ranges))


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
