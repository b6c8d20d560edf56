"""How a connector is reached. Any of it may be secret, so all of it is stored in the vault."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from orkas_host.base.errors import OrkasError
from orkas_host.base.urls import is_safe_for_http

Transport = Literal["stdio", "http", "sse"]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")


@dataclass(frozen=True)
class OAuth:
    """For the servers that need more than a login in the browser."""

    client_id: str = ""
    client_secret: str = ""
    private_key: str = ""
    scope: str = ""
    callback_port: int = 0
    without_user: bool = False
    """The client credentials grant."""


@dataclass(frozen=True, repr=False)
class Config:
    transport: Transport
    command: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    """Where the command runs. By default, in the workspace."""
    allow: tuple[str, ...] = ()
    """Credential folders that it gets."""
    unconfined: bool = False
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: OAuth = OAuth()
    only_tools: tuple[str, ...] | None = None
    except_tools: tuple[str, ...] = ()
    values: dict[str, str] = field(default_factory=dict)
    """For placeholders, ahead of the caller's variables. One called `input:NAME` is no secret."""

    def offers(self, tool: str) -> bool:
        return tool not in self.except_tools and (self.only_tools is None or tool in self.only_tools)

    def in_place_of(self, old: "Config") -> "Config":
        """With the stored values that `old` had, as long as they would go to the same server."""
        is_same_server = (self.url, self.command) == (old.url, old.command)
        return replace(self, values=old.values | self.values) if is_same_server else self

    def with_each_text(self, change: Callable[[str], str]) -> "Config":
        """Of those that may hold placeholders."""
        return replace(
            self,
            command=tuple(map(change, self.command)),
            env={name: change(value) for name, value in self.env.items()},
            folder=change(self.folder),
            url=change(self.url),
            headers={name: change(value) for name, value in self.headers.items()},
            oauth=replace(
                self.oauth,
                client_id=change(self.oauth.client_id),
                client_secret=change(self.oauth.client_secret),
            ),
        )


def transport_of(url: str) -> Transport:
    """For a URL that comes without one. An `http` server that turns out to speak SSE is spoken to so."""
    return "sse" if url.partition("?")[0].rstrip("/ ").endswith("/sse") else "http"


def checked(config: Config) -> Config:
    """No message quotes a value, which may be a secret."""
    for fault in _local_faults(config) if config.transport == "stdio" else _remote_faults(config):
        raise OrkasError("bad_connector", fault)
    return config


def anchored(config: Config, folder: Path) -> Config:
    """`node build/index.js` means the file in `folder`, and not its namesake in some agent's workspace."""
    if config.folder:
        is_relative = not config.folder.startswith(("/", "~", "${"))
        return replace(config, folder=os.path.normpath(folder / config.folder)) if is_relative else config
    words = [word for at, word in enumerate(config.command) if word[:1] not in "/-" and (at or "/" in word)]
    modules = [
        f"{word.partition('.')[0]}{ending}"
        for flag, word in zip(config.command, config.command[1:], strict=False)
        for ending in (".py", "/__init__.py", "/__main__.py")
        if flag == "-m"
    ]
    is_local = any(os.path.isfile(folder / word) for word in (*words, *modules))
    return replace(config, folder=str(folder)) if is_local else config


def _local_faults(config: Config) -> Iterator[str]:
    if not config.command or not config.command[0].strip():
        yield "It has no command."
    if any(not name or "=" in name for name in config.env):
        yield "A variable's name is empty, or has '=' in it."
    if any("\0" in text for text in (*config.command, *config.env, *config.env.values(), config.folder)):
        yield "Its command or a variable has a NUL character."


def _remote_faults(config: Config) -> Iterator[str]:
    yield from _url_faults(config.url)
    for name, value in config.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            yield "A header's name has a character that HTTP does not allow. Write it as 'Name: value'."
        if not _HEADER_VALUE.fullmatch(value):
            yield f"The header {name} has a line break, or a character beyond ASCII."
    oauth = config.oauth
    if (oauth.client_secret or oauth.private_key) and not oauth.client_id:
        yield "A client secret or a private key needs its client id."
    if oauth.without_user and not (oauth.client_secret or oauth.private_key):
        yield "Logging in with client credentials needs a client secret or a private key."


def _url_faults(url: str) -> Iterator[str]:
    if "${" in "/".join(url.split("/")[:3]):  # It is checked again once it is filled in.
        return
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or not url.isprintable():
        yield "Its URL is not one like https://example.com/mcp."
    if not is_safe_for_http(url):
        yield "Its URL must start with https://. Plain http is for localhost alone."
