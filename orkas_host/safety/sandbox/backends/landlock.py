"""The back end for Linux's built-in Landlock. A seccomp filter closes what older versions leave open."""

import fcntl
import os
import stat
import struct
from contextlib import suppress
from dataclasses import dataclass

from orkas_host.safety.process.keeper.lockdown import call
from orkas_host.safety.sandbox.backends import seccomp
from orkas_host.safety.sandbox.paths import PATH_ONLY, Access, PathRules, open_without_links
from orkas_host.safety.sandbox.spec import LaunchOptions, PathDescriptors, SandboxSpec

# The first version that has each feature.
MOVES, TRUNCATION, TCP, DEVICE_CONTROL, SCOPES, UNIX_SOCKETS = 2, 3, 4, 5, 6, 9

_CREATE_RULESET, _ADD_RULE, _BENEATH = 444, 445, 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_REMOVE_FILE, _MAKE_CHARACTER, _MAKE_FILE, _MAKE_BLOCK = 1 << 5, 1 << 6, 1 << 8, 1 << 11
_TRUNCATE, _IOCTL = 1 << 14, 1 << 15
MOVE, CONNECT = 1 << 13, 1 << 16
_SINCE = {(1 << 13) - 1: 1, MOVE: MOVES, _TRUNCATE: TRUNCATION, _IOCTL: DEVICE_CONTROL, CONNECT: UNIX_SOCKETS}
_SCOPE_SOCKETS_AND_SIGNALS = 3
_CONNECT_TCP = 2

_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL | CONNECT
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
# A socket that the script itself has made needs no right to connect.
_WRITE = sum(_SINCE) & ~(_MAKE_CHARACTER | _MAKE_BLOCK | _IOCTL | CONNECT)
_ALWAYS = {
    "/proc": _READ,
    **dict.fromkeys(("/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom"), _OF_FILES),
    "/dev/zero": _OF_FILES,
    # Semaphores live here. Without a listing, others' files are open only to who knows their names.
    "/dev/shm": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_FILE | _REMOVE_FILE,
}


def kernel_version() -> int:
    """Return Landlock's version, or 0 if the kernel lacks it or has it switched off."""
    with suppress(OSError):
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    return 0


class Ruleset:
    def __init__(
        self, version: int, rights: int, descriptors: PathDescriptors, network_rights: int = 0
    ) -> None:
        """Deny `rights` wherever they are not allowed, and signals and abstract sockets outside."""
        self._rights = rights & sum(right for right, since in _SINCE.items() if version >= since)
        scopes = _SCOPE_SOCKETS_AND_SIGNALS if version >= SCOPES else 0
        fields = struct.pack("=3Q", self._rights, network_rights, scopes)
        self.descriptor = descriptors.keep(call("syscall", _CREATE_RULESET, fields, len(fields), 0))

    def allow(self, real: str, rights: int) -> None:
        with suppress(FileNotFoundError, PermissionError):
            handle = open_without_links(real, PATH_ONLY)
            try:
                self.allow_open(handle, rights)
            finally:
                os.close(handle)

    def allow_open(self, descriptor: int, rights: int) -> None:
        rights &= self._rights if stat.S_ISDIR(os.fstat(descriptor).st_mode) else self._rights & _OF_FILES
        if rights:
            call("syscall", _ADD_RULE, self.descriptor, _BENEATH, struct.pack("=Qi", rights, descriptor), 0)


@dataclass(frozen=True)
class Landlock:
    version: int
    name = "landlock"
    supervises = True

    def __str__(self) -> str:
        return f"Landlock (ABI {self.version}) and seccomp"

    def enforced(self, rules: PathRules) -> PathRules:
        # A disk is a way around all rules.
        devices = {"/dev": Access.NONE} if rules.access_to("/dev") else {}
        return PathRules({**rules.by_path, **devices}).without_exceptions()

    def prepare(self, spec: SandboxSpec, descriptors: PathDescriptors) -> LaunchOptions:
        ruleset = Ruleset(self.version, sum(_SINCE), descriptors)
        write = _WRITE | CONNECT if spec.sockets else _WRITE
        for path, access in self.enforced(spec.rules).by_path.items():
            if access:
                ruleset.allow(path, write if access == Access.WRITE else _READ)
        for path in spec.connectable:
            ruleset.allow(path, CONNECT)
        for path in spec.listable:
            ruleset.allow(path, _READ_FOLDER)
        for path, rights in _ALWAYS.items():
            ruleset.allow(os.path.realpath(path), rights)
        for stream in descriptors.streams:
            with suppress(OSError):  # A pipe needs no rule, and takes none.
                ruleset.allow_open(stream, _rights_of(stream))
        refused = seccomp.SeccompRules(
            internet=True,
            unsupervised_connections=spec.egress is not None,
            unix_sockets=self.version < UNIX_SOCKETS,
            others_ipc=True,
            others_signals=self.version < SCOPES,
            truncation=self.version < TRUNCATION,
            unsupervised_writes=spec.guard is not None,
        )
        return LaunchOptions(
            # Java ignores TMPDIR, and there is no /tmp to give it.
            {"TMPDIR": spec.temp, "JAVA_TOOL_OPTIONS": f'"-Djava.io.tmpdir={spec.temp}"'},
            ruleset=ruleset.descriptor,
            tcp_ruleset=self._without_tcp(descriptors) if spec.egress and self.version >= TCP else None,
            seccomp=refused,
            guard=spec.guard,
        )

    def _without_tcp(self, descriptors: PathDescriptors) -> int:
        ruleset = Ruleset(self.version, MOVE, descriptors, _CONNECT_TCP)
        ruleset.allow(
            "/", MOVE
        )  # Each ruleset forbids moving a file to another folder, unless it allows that.
        return ruleset.descriptor


def _rights_of(stream: int) -> int:
    """Return the rights that a descriptor has already."""
    by_mode = {os.O_RDONLY: _READ_FILE, os.O_WRONLY: _WRITE_FILE | _TRUNCATE, os.O_RDWR: _OF_FILES}
    return by_mode.get(fcntl.fcntl(stream, fcntl.F_GETFL) & os.O_ACCMODE, 0)
