"""Make the Linux calls by which a process restricts itself. The host has prepared their arguments."""

import _ctypes

from orkas_host.safety.process.keeper import os, struct

KEPT_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3}
"""Root needs these in a workspace that another user owns, as in a container. None crosses a sandbox."""

_SET_DUMPABLE, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 4, 36, 38
_CAPABILITIES_VERSION = 0x20080522
_LANDLOCK_RESTRICT_SELF = 446
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32


class _Libc:
    _handle = _ctypes.dlopen(None, 0)  # type: ignore[arg-type]


class _CLong(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class _CByte(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "B"


class _CFunction(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


def call(name: str, *arguments: object) -> int:
    """Call a function of libc, and raise `OSError` if it fails."""
    c_arguments = [_CLong(value) if isinstance(value, int) else value for value in arguments]
    result: int = _CFunction((name, _Libc))(*c_arguments)  # type: ignore[arg-type]
    if result < 0:
        raise OSError(_ctypes.get_errno(), f"{name}: {os.strerror(_ctypes.get_errno())}")
    return result


def _buffer(content: bytes) -> "_ctypes.Array[_CByte]":
    return (_CByte * len(content)).from_buffer_copy(content)


def adopt_orphans() -> None:
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def refuse_inspection() -> None:
    """Keep children from tracing this process, or reaching its descriptors through /proc."""
    call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def drop_privileges() -> None:
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = _buffer(struct.pack("=Ii", _CAPABILITIES_VERSION, 0))
    sets = _buffer(bytes(24))
    call("capget", header, sets)
    kept = struct.unpack_from("=I", sets)[0] & sum(1 << bit for bit in KEPT_CAPABILITIES.values())
    call("capset", header, struct.pack("=6I", kept, kept, 0, 0, 0, 0))


def enter_landlock(ruleset: int) -> None:
    call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)


def install_seccomp(number: int, program: bytes, *, listen: bool) -> int:
    """Install a filter. With `listen`, return the descriptor on which its notifications arrive."""
    code = _buffer(program)
    header = struct.pack("HP", len(program) // 8, _ctypes.addressof(code))
    if not listen:
        return call("syscall", number, _SET_MODE_FILTER, 0, header)
    try:
        return call("syscall", number, _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
    except OSError:  # Linux before 5.19 lacks the second flag.
        return call("syscall", number, _SET_MODE_FILTER, _NEW_LISTENER, header)


def rename(folder: int, name: bytes, new_folder: int, new_name: bytes, flags: int) -> None:
    if flags:
        call("renameat2", folder, name, new_folder, new_name, flags)
    else:
        os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)
