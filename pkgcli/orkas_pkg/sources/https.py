"""Connect to a git server over https."""

import os
from contextlib import ExitStack
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment

import urllib3
from dulwich.client import GitClient, default_urllib3_manager, get_transport_and_path
from dulwich.config import Config
from dulwich.errors import GitProtocolError

from orkas_host.base.errors import OrkasError
from orkas_host.base.urls import is_safe_for_http
from orkas_pkg.sources.source import Source

TIMEOUT_SECONDS = 60


class _CheckedPool(urllib3.PoolManager):
    """urllib3 follows a redirect by calling `urlopen` again, so each hop is checked."""

    def urlopen(  # type: ignore[override]
        self, method: str, url: str, redirect: bool = True, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        if not is_safe_for_http(url):
            message = f"The server redirects to plain http on {urlsplit(url).hostname}, which is refused."
            raise OrkasError("bad_protocol", message)
        response = super().urlopen(method, url, redirect, **options)
        # dulwich would try git's "dumb" protocol, which inflates objects without any limit.
        is_git = response.headers.get("Content-Type", "").startswith("application/x-git-")
        if response.status == 200 and not is_git:
            response.close()
            raise GitProtocolError("the server does not answer as a git server does")
        return response


class _CheckedProxyPool(_CheckedPool, urllib3.ProxyManager):
    pass


def http_client(
    source: Source, config: Config, login: tuple[str, str] | None, stack: ExitStack
) -> tuple[GitClient, str]:
    for scheme, proxy in getproxies_environment().items():  # git reads HTTPS_PROXY; dulwich only https_proxy.
        os.environ.setdefault(f"{scheme}_proxy", proxy)
    pool = default_urllib3_manager(config, _CheckedPool, _CheckedProxyPool, source.shown, TIMEOUT_SECONDS)
    assert isinstance(pool, urllib3.PoolManager)
    stack.enter_context(pool)
    parts = urlsplit(source.address)
    if login is None and parts.username is not None:
        login = unquote(parts.username), unquote(parts.password or "")
    # dulwich sends these as Latin-1, and servers expect the UTF-8 that git sends.
    username, password = (os.fsencode(text).decode("latin-1") for text in login) if login else (None, None)
    return get_transport_and_path(
        source.shown, thin_packs=False, pool_manager=pool, username=username, password=password
    )
