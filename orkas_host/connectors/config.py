"""Defines and validates a connector's config. Any of it may be secret, so all of it is kept in the vault."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from orkas_host.base.errors import OrkasError
from orkas_host.base.urls import is_safe_for_http

Transport = Literal["stdio", "http", "sse"]

MAX_CHARACTERS = 500_000

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")


@dataclass(frozen=True)
class OAuthConfig:
    """Holds the options for servers that need more than a login in the browser."""

    client_id: str = ""
    client_secret: str = ""
    private_key: str = ""
    scope: str = ""
    callback_port: int = 0
    without_user: bool = False
    """This selects the client credentials grant."""
    redirect_uri: str = ""
    """A client was registered with this address. Without it, the path is `/callback` on `localhost`."""


@dataclass(frozen=True, repr=False)
class ConnectorConfig:
    transport: Transport
    command: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    """The command runs in this folder, or by default in the workspace."""
    allow: tuple[str, ...] = ()
    """The server gets these paths, beside those in its command and variables."""
    unconfined: bool = False
    hosts: tuple[str, ...] = ()
    """The server reaches these unasked."""
    secret_hosts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The server gets stand-ins for these variables and stored values, which go only to their hosts."""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: OAuthConfig = OAuthConfig()
    only_tools: tuple[str, ...] | None = None
    except_tools: tuple[str, ...] = ()
    values: dict[str, str] = field(default_factory=dict)
    """These fill placeholders, ahead of the caller's variables. One called `input:NAME` is no secret."""
    shared: bool | None = None
    """All runs in a workspace share one server. By default only the catalogue's servers without state are."""
    projects: tuple[str, ...] = ()
    """If there are any, only agents that work in these folders get the connector."""
    allow_http: bool = False
    """The URL may have plain http, though its host is not this machine."""

    @property
    def programs(self) -> set[str]:
        """Return the name of each word of the command, those inside a `sh -c` included."""
        return {os.path.basename(word) for text in self.command for word in text.split()}

    def allows_tool(self, tool: str) -> bool:
        return tool not in self.except_tools and (self.only_tools is None or tool in self.only_tools)

    def with_each_text(self, change: Callable[[str], str]) -> "ConnectorConfig":
        """Return a copy with `change` applied to each text that may hold placeholders."""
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
    """Guess the transport from a URL. An `http` server that turns out to speak SSE still works."""
    return "sse" if url.partition("?")[0].rstrip("/ ").endswith("/sse") else "http"


def needs_plain_http(url: str) -> bool:
    with suppress(ValueError):
        return url.lower().startswith("http://") and not is_safe_for_http(url)
    return False


def validate_config(config: ConnectorConfig, *, is_filled: bool = False) -> ConnectorConfig:
    """Return the config if it is valid. No error quotes a value, which may be a secret."""
    texts = [*config.command, *config.env.values(), config.url, *config.headers.values()]
    if sum(map(len, texts)) > MAX_CHARACTERS:
        raise OrkasError("bad_connector", f"Its config has over {MAX_CHARACTERS:,} characters.")
    if any(re.search(r"(?<!\$)\$\{file:(?!/|~/)", text) for text in texts):
        raise OrkasError("bad_connector", "The path in ${file:PATH} must be absolute, or start with ~/.")
    problems = _local_problems(config) if config.transport == "stdio" else _remote_problems(config, is_filled)
    if problem := next(problems, None):
        raise OrkasError("bad_connector", problem)
    return config


def _local_problems(config: ConnectorConfig) -> Iterator[str]:
    if not config.command or not config.command[0].strip():
        yield "It has no command."
    elif re.match(r"\w+=", config.command[0]):
        yield "Its command starts with a variable. Set variables with --env NAME=VALUE."
    elif config.command[0].startswith(("http://", "https://")):
        yield "Its command is an address. For a remote server, use --url URL."
    if any(not name or "=" in name for name in config.env):
        yield "A variable's name is empty, or has '=' in it."
    if any("\0" in text for text in (*config.command, *config.env, *config.env.values(), config.folder)):
        yield "Its command or a variable has a NUL character."


def is_local_redirect(uri: str) -> bool:
    found = re.fullmatch(r"http://(?:localhost|127\.0\.0\.1|\[::1\]):(\d{1,5})([/?][^\s#{}]*)?", uri)
    return bool(found and int(found[1]) <= 65535)


def _remote_problems(config: ConnectorConfig, is_filled: bool) -> Iterator[str]:
    if is_filled or "${" not in "/".join(config.url.split("/")[:3]):
        yield from _url_problems(config.url, allow_http=config.allow_http)
    for name, value in config.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            yield "A header's name has a character that HTTP does not allow. Write it as 'Name: value'."
        if not _HEADER_VALUE.fullmatch(value):
            yield f"The header {name} has a line break, or a character beyond ASCII."
    oauth = config.oauth
    if not 0 <= oauth.callback_port <= 65535:
        yield "Its callback port must be from 0 to 65535."
    if oauth.redirect_uri and not is_local_redirect(oauth.redirect_uri):
        yield "Its redirect URI must be on this machine and have a port, as in http://localhost:7777/callback."
    if oauth.redirect_uri and oauth.callback_port:
        yield "It has both a redirect URI and a callback port. The URI's own port is enough."
    if (oauth.client_secret or oauth.private_key) and not oauth.client_id:
        yield "A client secret or a private key needs its client id."
    if oauth.without_user and not (oauth.client_secret or oauth.private_key):
        yield "Logging in with client credentials needs a client secret or a private key."


def _url_problems(url: str, *, allow_http: bool) -> Iterator[str]:
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or not url.isprintable():
        yield "Its URL is not one like https://example.com/mcp."
    if not (allow_http or is_safe_for_http(url)):
        yield (
            "Its URL must start with https://, since others on the network can read plain http. "
            "For a network that you trust, add --allow-http."
        )
