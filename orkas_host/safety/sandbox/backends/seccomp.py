"""The system calls that neither a namespace nor Landlock covers, as a seccomp filter."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from orkas_host.base.errors import OrkasError
from orkas_host.safety.process.keeper.notifications import REVIEWED_RANGES

_ARCHITECTURES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1), "riscv64": (0xC00000F3, 1)}
# Each call's number on x86-64, and on the newer architectures.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "bind": (49, 200),
    "bpf": (321, 280),
    "chmod": (90, None),
    "close": (3, 57),
    "connect": (42, 203),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fcntl": (72, 25),
    "fsetxattr": (190, 7),
    "fsopen": (430, 430),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "link": (86, None),
    "linkat": (265, 37),
    "listen": (50, 201),
    "lsetxattr": (189, 6),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "mount": (165, 40),
    "move_mount": (429, 429),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "open_tree": (428, 428),
    "open_tree_attr": (467, 467),
    "openat": (257, 56),
    "openat2": (437, 437),
    "perf_event_open": (298, 241),
    "pidfd_send_signal": (424, 424),
    "pivot_root": (155, 41),
    "prctl": (157, 167),
    "prlimit64": (302, 261),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rmdir": (84, None),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "syslog": (103, 116),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "utimensat": (280, 88),
}

_ALLOW, _ASK_KEEPER, _FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_X32_CALLS = 0x40000000
_AF_NETLINK, _NETLINK_ROUTE = 16, 0
_TIOCSTI, _TIOCLINUX, _FIOSETOWN, _SIOCSPGRP = 0x5412, 0x541C, 0x8901, 0x8902
_F_SETOWN, _F_SETOWN_EX = 8, 15
_SET_DUMPABLE = 4
_MSG_FASTOPEN = 0x20000000
_CHANGES = """
    chmod creat fchmod fchmodat link linkat mkdir mkdirat mknod mknodat rename renameat renameat2 rmdir
    symlink symlinkat truncate unlink unlinkat utimensat
"""


class _Argument(NamedTuple):
    position: int
    value: int
    mask: int = 0xFFFFFFFF


class _Rule(NamedTuple):
    call: str
    action: int
    arguments: tuple[_Argument, ...] = ()


@dataclass(frozen=True)
class SeccompRules:
    """What the filter must stop, because nothing else does."""

    internet: bool
    unix_sockets: bool
    unsupervised_connections: bool = False
    """The child gets its TCP sockets from its keeper, and with `internet` too, no others."""
    others_ipc: bool = False
    others_signals: bool = False
    shared_group: bool = False
    truncation: bool = False
    unsupervised_writes: bool = False


def seccomp_call() -> int:
    return _number("seccomp") or 0


@cache
def supervised_calls(refused: SeccompRules) -> dict[int, str]:
    """Return the calls that the filter passes to the keeper, by number."""
    asking = (rule.call for rule in _rules(refused) if rule.action == _ASK_KEEPER)
    return {number: call for call in asking if (number := _number(call)) is not None}


@cache
def program(refused: SeccompRules) -> bytes:
    """Compile the filter. The first rule that matches decides, and any other call is allowed."""
    code = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, _architecture()[0]),
        (_RETURN, 0, 0, _KILL),  # Another architecture has other numbers.
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
    ]
    for rule in _rules(refused):
        code += _compiled(rule)
    return b"".join(struct.pack("=HBBI", *line) for line in (*code, (_RETURN, 0, 0, _ALLOW)))


def _rules(refused: SeccompRules) -> list[_Rule]:
    writes = _write_rules() if refused.unsupervised_writes else ()
    connections = _connection_rules(refused) if refused.unsupervised_connections else ()
    is_supervised = refused.unsupervised_writes or refused.unsupervised_connections
    # The keeper could no longer read the caller's arguments. The call seems to succeed.
    inspection = (
        [_Rule("prctl", _FAIL, (_Argument(0, _SET_DUMPABLE), _Argument(1, 0)))] if is_supervised else []
    )
    return [*connections, *_socket_rules(refused), *_other_rules(refused), *writes, *inspection]


def _connection_rules(refused: SeccompRules) -> Iterator[_Rule]:
    yield from (_Rule(call, _ASK_KEEPER) for call in ("bind", "connect", "listen"))
    for family, protocol in product((socket.AF_INET, socket.AF_INET6), (0, socket.IPPROTO_TCP)):
        kind = _Argument(1, socket.SOCK_STREAM, 0xF)
        yield _Rule("socket", _ASK_KEEPER, (_Argument(0, family), kind, _Argument(2, protocol)))
    for call, position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # Fast Open needs no `connect`.
        yield _Rule(call, _FAIL | errno.EOPNOTSUPP, (_Argument(position, _MSG_FASTOPEN, _MSG_FASTOPEN),))


def _write_rules() -> Iterator[_Rule]:
    for call, position in (("open", 1), ("openat", 2)):
        for flag in (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC):
            yield _Rule(call, _ASK_KEEPER, (_Argument(position, flag, flag),))
    yield from (_Rule(call, _ASK_KEEPER) for call in _CHANGES.split())
    yield from (_Rule("close", _ASK_KEEPER, (_Argument(0, first, 0xFFFFFFF8),)) for first in REVIEWED_RANGES)
    yield from _failing("fchmodat2 openat2", errno.ENOSYS)  # Programs fall back on the older calls.
    yield from _failing("fsetxattr lsetxattr setxattr setxattrat", errno.EOPNOTSUPP)  # An ACL sets the mode.
    # A mount would give a guarded file another path.
    yield from _failing("fsopen mount move_mount open_tree open_tree_attr pivot_root")


def _socket_rules(refused: SeccompRules) -> Iterator[_Rule]:
    for family in (socket.AF_INET, socket.AF_INET6):
        action = _FAIL | errno.ENETUNREACH if refused.internet else _ALLOW
        yield _Rule("socket", action, (_Argument(0, family),))
    yield _Rule("socket", _ALLOW, (_Argument(0, _AF_NETLINK), _Argument(2, _NETLINK_ROUTE)))
    unix = _Argument(0, socket.AF_UNIX)
    if refused.unix_sockets:
        # One of a datagram pair could still send to any address.
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            yield _Rule("socketpair", _ALLOW, (unix, _Argument(1, kind, 0xF)))
    else:
        yield from (_Rule(call, _ALLOW, (unix,)) for call in ("socket", "socketpair"))
    yield from _failing("socket socketpair", errno.EAFNOSUPPORT)


def _other_rules(refused: SeccompRules) -> Iterator[_Rule]:
    yield from _failing("io_uring_setup", errno.ENOSYS)  # Its operations pass no filter.
    yield from _failing("add_key bpf keyctl perf_event_open request_key syslog")
    yield from _failing_for("ioctl", _TIOCSTI, _TIOCLINUX)  # They type into the user's terminal.
    if refused.others_ipc:
        yield from _failing("mq_open mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop")
        yield from _failing("shmat shmctl shmget")
        yield _Rule("prlimit64", _ALLOW, (_Argument(0, 0),))
        yield from _failing("prlimit64")
    if refused.others_signals:
        for call in ("kill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "tgkill", "tkill"):
            yield _Rule(call, _ASK_KEEPER)
        yield from _failing("pidfd_send_signal", errno.ENOSYS)
        yield from _failing_for("fcntl", _F_SETOWN, _F_SETOWN_EX)
        yield from _failing_for("ioctl", _FIOSETOWN, _SIOCSPGRP)
    if refused.shared_group:  # The one target that a PID namespace does not hide.
        yield _Rule("kill", _FAIL | errno.EPERM, (_Argument(0, 0),))
    if refused.truncation:
        yield from _failing("truncate")
        yield from _failing("openat2", errno.ENOSYS)
        for call, position in (("open", 1), ("openat", 2)):
            for without_writing in (os.O_RDONLY, os.O_ACCMODE):
                flags = _Argument(position, os.O_TRUNC | without_writing, os.O_TRUNC | os.O_ACCMODE)
                yield _Rule(call, _FAIL | errno.EACCES, (flags,))


def _failing(calls: str, error: int = errno.EPERM) -> Iterator[_Rule]:
    return (_Rule(call, _FAIL | error) for call in calls.split())


def _failing_for(call: str, *requests: int) -> Iterator[_Rule]:
    return (_Rule(call, _FAIL | errno.EPERM, (_Argument(1, request),)) for request in requests)


def _compiled(rule: _Rule) -> list[tuple[int, int, int, int]]:
    """Compile a rule from its end, so that each failed comparison knows how far the next rule is."""
    if (number := _number(rule.call)) is None:
        return []
    code = [(_RETURN, 0, 0, rule.action)]
    for argument in rule.arguments:
        load = [(_LOAD, 0, 0, 16 + 8 * argument.position), (_AND, 0, 0, argument.mask)]
        code = [*load, (_IF_EQUAL, 0, len(code), argument.value), *code]
    return [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, len(code), number), *code]


def _number(call: str) -> int | None:
    return _NUMBERS[call][_architecture()[1]]


def _architecture() -> tuple[int, int]:
    if (machine := os.uname().machine) not in _ARCHITECTURES:
        raise OrkasError("cannot_confine", f"there is no seccomp filter for {machine}")
    return _ARCHITECTURES[machine]
