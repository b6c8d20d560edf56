"""The Linux calls by which a process restricts itself. The host has prepared their arguments."""

import ctypes
import os
import struct

KEPT_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3}
"""Root needs these in a workspace that another user owns, as in a container. Neither crosses a sandbox."""

_SET_DUMPABLE, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 4, 36, 38
_CAPABILITIES_VERSION = 0x20080522
_LANDLOCK_RESTRICT_SELF = 446
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def adopt_orphans() -> None:
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def refuse_inspection() -> None:
    """No child can trace this process, or reach its descriptors through /proc."""
    call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def drop_privileges() -> None:
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITIES_VERSION, 0))
    sets = ctypes.create_string_buffer(24)
    call("capget", header, sets)
    kept = struct.unpack_from("=I", sets)[0] & sum(1 << bit for bit in KEPT_CAPABILITIES.values())
    call("capset", header, struct.pack("=6I", kept, kept, 0, 0, 0, 0))


def enter_landlock(ruleset: int) -> None:
    call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)


def install_seccomp(number: int, program: bytes, *, listen: bool) -> int:
    """With `listen`, returns the descriptor on which the filter's questions arrive."""
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    return call("syscall", number, _SET_MODE_FILTER, _NEW_LISTENER if listen else 0, header)
