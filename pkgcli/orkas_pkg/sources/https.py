"""Connect to a git server, or download an archive, over https."""

import os
import re
import ssl
import tempfile
from contextlib import ExitStack
from typing import IO, Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment

import urllib3
from dulwich.client import GitClient, default_urllib3_manager, get_transport_and_path
from dulwich.config import Config
from dulwich.errors import GitProtocolError

from orkas_host.base.errors import OrkasError
from orkas_host.base.progress import ProgressDisplay
from orkas_host.base.text import escape_controls
from orkas_host.base.urls import is_safe_for_http
from orkas_pkg.sources.credentials import netrc_login
from orkas_pkg.sources.limits import SizeCounter
from orkas_pkg.sources.source import Source

TIMEOUT_SECONDS = 60
MAX_QUOTED = 2000


class _SafePool(urllib3.PoolManager):
    """urllib3 follows a redirect by calling `urlopen` again, so each hop is checked."""

    def urlopen(  # type: ignore[override]
        self, method: str, url: str, redirect: bool = True, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        if not is_safe_for_http(url):
            message = f"The server redirects to plain http on {urlsplit(url).hostname}, which is refused."
            raise OrkasError("bad_protocol", message)
        return self._checked(super().urlopen(method, url, redirect, **options))

    def _checked(self, response: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
        return response


class _GitPool(_SafePool):
    def _checked(self, response: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
        """dulwich would try git's "dumb" protocol, which inflates objects without any limit."""
        if response.status in (403, 429, 451):
            raise GitProtocolError(_refusal(response))
        is_git = response.headers.get("Content-Type", "").startswith("application/x-git-")
        if response.status == 200 and not is_git:
            response.close()
            raise GitProtocolError("the server does not answer as a git server does")
        return response


def _open_pool(
    kind: type[_SafePool], source: Source, config: Config | None, stack: ExitStack
) -> urllib3.PoolManager:
    for scheme, proxy in getproxies_environment().items():  # git reads HTTPS_PROXY; dulwich only https_proxy.
        os.environ.setdefault(f"{scheme}_proxy", proxy)
    with_proxy = type("_ProxyPool", (kind, urllib3.ProxyManager), {})
    pool = default_urllib3_manager(config, kind, with_proxy, source.shown, TIMEOUT_SECONDS)
    assert isinstance(pool, urllib3.PoolManager)
    if source.address.startswith("https:") and pool.connection_pool_kw["cert_reqs"] == "CERT_REQUIRED":
        pool.connection_pool_kw |= _trust_options(pool.connection_pool_kw["ca_certs"])
    return stack.enter_context(pool)


def _trust_options(configured: str | None) -> dict[str, object]:
    """Trust the certificates that the user names, in git's order, and otherwise the system's own store."""
    import truststore

    files = (os.environ.get("GIT_SSL_CAINFO"), configured, os.environ.get("SSL_CERT_FILE"))
    file = next((os.path.expanduser(each) for each in files if each), None)
    folder = os.environ.get("GIT_SSL_CAPATH") or os.environ.get("SSL_CERT_DIR") or None
    if file and not os.path.isfile(file):
        raise OrkasError("bad_git_config", f"Your settings name the certificates {file}, which do not exist.")
    if file or folder:
        return {"ca_certs": file, "ca_cert_dir": folder}
    return {"ssl_context": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def _refusal(response: urllib3.BaseHTTPResponse) -> str:
    """Quote a server's plain text, which may say how to get access, as by a link for single sign-on."""
    is_text = response.headers.get("Content-Type", "").startswith(("text/plain", "application/json"))
    text = " ".join(response.read(MAX_QUOTED).decode(errors="replace").split()) if is_text else ""
    response.close()
    return f"the server answers {response.status}" + (f': "{escape_controls(text)}"' if text else "")


def download(source: Source, progress: ProgressDisplay, stack: ExitStack) -> IO[bytes]:
    parts, counter = urlsplit(source.address), SizeCounter()
    login = (
        (unquote(parts.username), unquote(parts.password or ""))
        if parts.username
        else netrc_login(source.address)
    )
    headers = urllib3.make_headers(basic_auth=login and ":".join(login), basic_auth_encoding="utf-8")
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        pool = _open_pool(_SafePool, source, None, stack)
        retries = urllib3.Retry(None, connect=1, read=0, other=0, redirect=10)
        response = stack.enter_context(
            pool.request("GET", url, headers=headers, preload_content=False, retries=retries)
        )
        if response.status != 200:
            raise OrkasError("fetch_failed", f"Cannot fetch {source.shown}: {_refusal(response)}.")
        for chunk in response.stream(1 << 20, decode_content=False):
            counter.add(size=file.write(chunk))
            progress.detail(f"{counter.size / 1e6:.1f} MB")
    except urllib3.exceptions.HTTPError as error:
        raise fetch_failed(source, describe_cause(error)) from error
    return file


def fetch_failed(source: Source, cause: str) -> OrkasError:
    advice = "Check the address, your access and the network."
    return OrkasError("fetch_failed", f"Cannot fetch {source.shown}: {cause.rstrip('.')}. {advice}")


def http_client(
    source: Source, config: Config, login: tuple[str, str] | None, stack: ExitStack
) -> tuple[GitClient, str]:
    pool = _open_pool(_GitPool, source, config, stack)
    parts = urlsplit(source.address)
    if login is None and parts.username is not None:
        login = unquote(parts.username), unquote(parts.password or "")
    # dulwich sends these as Latin-1, and servers expect the UTF-8 that git sends.
    username, password = (os.fsencode(text).decode("latin-1") for text in login) if login else (None, None)
    return get_transport_and_path(
        source.shown, thin_packs=False, pool_manager=pool, username=username, password=password
    )


def describe_cause(error: BaseException) -> str:
    """Describe the innermost error, which is the readable one: `Connection refused`, not a retry count."""
    while inner := error.__cause__:
        error = inner
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, ValueError | AssertionError):
        return "the server does not answer as a git server does"
    return re.sub(r"//[^/@\s]+@", "//", str(error))
