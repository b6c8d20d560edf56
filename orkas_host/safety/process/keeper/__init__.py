"""The keeper is the parent of every third-party process. It runs under `python -I -S`.

Every script waits for it to start. So these modules import nothing else of ours but the guard, and use the
standard library's C modules without their Python wrappers, which nearly halves the start-up time.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    import stat
    import struct
    from typing import Any
else:
    import _signal as signal
    import _stat as stat
    import _struct as struct
    import posix as os

__all__ = ["TYPE_CHECKING", "KeeperConfig", "os", "signal", "stat", "struct"]


class KeeperConfig:
    """The host's launcher sends these fields to the keeper as a marshalled dict."""

    argv: list[bytes]
    environment: dict[bytes, bytes]
    folder: bytes
    own_group: bool
    spent: list[int]
    """The keeper closes these descriptors. They built the confinement, and could be a way out of it."""
    private: list[int]
    """The keeper keeps these descriptors for itself."""
    ruleset: int | None
    seccomp: bytes
    seccomp_call: int
    supervised_calls: dict[int, str]
    """This maps the number of each call that the filter passes to the keeper to its name."""
    guard: "dict[str, Any]"
    lock: int
    change_log: int
    skills_record: int
    single_files: list[str]
    temp: str
    limits: "dict[str, Any] | None"
    inherited: tuple[int, list[tuple[int, int, int]]] | None
    """These are the caller's nice value, and its soft and hard resource limits."""
    announces_start: bool
    is_lasting: bool
    """This is true for a server or a job, beside which its agent goes on working."""
    stays: bool
    """If this is true, the processes that the command leaves running are not ended when it exits."""
    socket_channel: int
    """On this descriptor the host asks for sockets in the child's network. It is 0 if unused."""
    ports: list[int]
    """The host gets a listening socket for each of these before the command starts."""
    proxy_channel: int
    """On this descriptor the keeper hands the child's connections to the proxy. It is 0 if unused."""
    proxy_ports: list[int]
    """The proxy gets a listening socket for each of these before the command starts."""
    has_own_network: bool
    tcp_ruleset: int | None
    """This forbids the child, but not its keeper, to connect over TCP."""
    hiding: tuple[list[bytes], list[tuple[bytes, bytes, bool]]] | None
