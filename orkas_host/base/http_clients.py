"""Make HTTP clients with the caller's proxy and certificates, which may differ from the service's."""

import ssl
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import httpx2

from orkas_host.base.urls import proxy_for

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
    return {"trust_env": False, "proxy": proxy_for(url, environment), "verify": context}


@lru_cache(maxsize=8)
def _ssl_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    return httpx2.create_ssl_context(trust_env=False)
