"""Make HTTP clients with the caller's proxy and certificates, which may differ from the service's."""

import ssl
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2

from orkas_host.base.urls import is_loopback

CONNECT_SECONDS = 30


def http_client(url: str, environment: Mapping[str, str], **options: Any) -> httpx2.AsyncClient:
    """Return a client without a read timeout, since a stream may rest for hours. Each call has its own."""
    return httpx2.AsyncClient(
        **_connection_options(url, environment),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None),
        **options,
    )


def blocking_client(url: str, environment: Mapping[str, str], seconds: float) -> httpx2.Client:
    return httpx2.Client(**_connection_options(url, environment), timeout=seconds)


def _connection_options(url: str, environment: Mapping[str, str]) -> dict[str, Any]:
    context = _ssl_context(environment.get("SSL_CERT_FILE"), environment.get("SSL_CERT_DIR"))
    return {"trust_env": False, "proxy": _proxy(url, environment), "verify": context}


def _proxy(url: str, environment: Mapping[str, str]) -> str | None:
    def setting(kind: str) -> str:
        return environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY", "")

    if is_loopback(url) or proxy_bypass_environment(urlsplit(url).hostname or "", {"no": setting("no")}):
        return None
    proxy = setting("https") or setting("all")
    return proxy if "://" in proxy else f"http://{proxy}" if proxy else None


@lru_cache(maxsize=8)
def _ssl_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    return httpx2.create_ssl_context(trust_env=False)
