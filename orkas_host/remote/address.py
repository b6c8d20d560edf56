"""Parse `ssh://[USER@]HOST[:PORT]/PATH`."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from orkas_host.base.errors import OrkasError

_ADDRESS = re.compile(
    r"ssh://(?P<machine>(?P<login>(?:\w[\w.@-]*@)?(?:\w[\w.-]*|\[[0-9A-Fa-f:]+\]))(?::(?P<port>\d{1,5}))?)"
    r"(?P<path>/[^\x00-\x1f]*)"
)


@dataclass(frozen=True)
class RemoteAddress:
    machine: str
    """This is the user, the host and the port, as they were typed."""
    ssh_arguments: tuple[str, ...]
    path: str
    """The path is absolute, or starts with `~`."""

    @classmethod
    def parse(cls, text: str) -> "RemoteAddress":
        if not (found := _ADDRESS.fullmatch(text)):
            forms = "ssh://HOST/PATH, ssh://USER@HOST:PORT/PATH or ssh://HOST/~/PATH"
            raise OrkasError("usage", f"A remote workspace is written as {forms}.")
        port = ("-p", found["port"]) if found["port"] else ()
        path = re.sub(r"^/(?=~(/|$))", "", unquote(found["path"]))
        return cls(found["machine"], (*port, "--", re.sub(r"[][]", "", found["login"])), path)
