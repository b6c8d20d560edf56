"""Send requests to a git server, over https or ssh."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlsplit

from dulwich.client import GitClient, HTTPProxyUnauthorized, HTTPUnauthorized, LocalGitClient
from dulwich.config import StackedConfig, apply_instead_of
from dulwich.errors import GitProtocolError, NotGitRepository

from orkas_host.base.disk import is_disk_full
from orkas_host.base.errors import OrkasError
from orkas_pkg.sources import git_tree
from orkas_pkg.sources.credentials import login_for
from orkas_pkg.sources.parse import parse
from orkas_pkg.sources.source import Source
from orkas_pkg.sources.ssh import LauncherVendor, ssh_client

T = TypeVar("T")

_FAILURES = (GitProtocolError, HTTPProxyUnauthorized, ConnectionError, *git_tree.DAMAGE)


class GitRemote:
    def __init__(self, source: Source) -> None:
        try:
            self._config = StackedConfig.default()
        except ValueError as error:
            message = f"Your git config cannot be read ({error}). Repair it."
            raise OrkasError("bad_git_config", message) from error
        self.source = replace(
            parse(apply_instead_of(self._config, source.address)), browser_path=source.browser_path
        )
        """git's `insteadOf` may have turned the source into a local mirror."""
        self._login: tuple[str, str] | None = None

    def send(self, request: Callable[[GitClient, str], T]) -> T:
        try:
            return self._send_with_login(request)
        except (NotGitRepository, HTTPUnauthorized) as error:
            advice = (
                "Your saved login gave no access to it. git's credential.URL.username picks another."
                if self._login
                else "For a private one, set up a git credential helper, or use its ssh URL."
            )
            message = f"There is no repo at {self.source.shown}, or it is private. {advice}"
            raise OrkasError("repo_not_found", message) from error

    def _send_with_login(self, request: Callable[[GitClient, str], T]) -> T:
        try:
            return self._send(request)
        except HTTPUnauthorized:
            if self._login or urlsplit(self.source.address).password:
                raise
            if (login := login_for(self.source.address)) is None:
                raise
        self._login = login
        return self._send(request)

    def _send(self, request: Callable[[GitClient, str], T]) -> T:
        with ExitStack() as stack:
            vendor = LauncherVendor(stack)
            try:
                if self.source.kind == "local":
                    return request(LocalGitClient(), self.source.address)
                if self.source.kind == "ssh":
                    return request(*ssh_client(self.source.address, self._config, vendor))
                from orkas_pkg.sources.https import http_client  # Slow to import.

                return request(*http_client(self.source, self._config, self._login, stack))
            except _FAILURES as error:
                from orkas_pkg.sources.https import describe_cause, fetch_failed

                if is_disk_full(error):
                    raise
                raise fetch_failed(self.source, vendor.error_text() or describe_cause(error)) from error
