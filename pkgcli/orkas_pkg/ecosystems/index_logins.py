"""Replace the logins in the user's index settings with stand-ins, so that a build never holds them."""

import base64
import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from orkas_host.base.urls import is_safe_for_http
from orkas_host.safety.network.download_hosts import index_urls
from orkas_host.safety.network.hosts import hosts_in
from orkas_host.safety.network.secrets import GivenSecret
from orkas_pkg.ecosystems.step_options import StepOptions

_URL_LOGIN = re.compile(r"(https?://(?:[^/:@\s]*:)?)([^/\s]+)(@[^/@\s,\"']+)")
_NPM_LOGIN = re.compile(r"npm_config_//([^/]+).*:_(auth|authToken|password)")
_UV_FILE = "UV_CONFIG_FILE"


class IndexLogins:
    def __init__(self, options: StepOptions) -> None:
        self.secrets: list[GivenSecret] = []
        self._options = options
        self._file_text = ""
        with suppress(OSError, KeyError):
            self._file_text = Path(options.variables[_UV_FILE]).read_text(errors="replace")
        settings = (f"{name}={text}" for name, text in options.variables.items())
        self.urls = index_urls("\n".join([*settings, self._file_text]))
        # Over plain http beyond this machine, the proxy sends no secret.
        self._protected = tuple(hosts_in(" ".join(filter(is_safe_for_http, self.urls))))

    def with_stand_ins(self, scratch: Path) -> StepOptions:
        if self._has_own_tls():
            return self._options
        variables = {name: self._in_variable(name, text) for name, text in self._options.variables.items()}
        readable = [*self._options.readable]
        if (text := self._in_urls(self._file_text)) != self._file_text:
            readable.remove(variables[_UV_FILE])
            descriptor, variables[_UV_FILE] = tempfile.mkstemp(".toml", dir=scratch)
            with open(descriptor, "w") as copy:
                copy.write(text)
        return replace(self._options, variables=variables, readable=readable)

    def _has_own_tls(self) -> bool:
        """Return whether the user's settings make a kind of TLS connection that the proxy could not."""
        variables = self._options.variables
        is_unverified = (
            variables.get("npm_config_strict-ssl") == "false" or "insecure-host" in self._file_text
        )
        return is_unverified or bool(
            variables.keys() & {"UV_INSECURE_HOST", "SSL_CLIENT_CERT", "npm_config_ca"}
        )

    def _in_variable(self, name: str, text: str) -> str:
        if login := _NPM_LOGIN.fullmatch(name):
            if login[2] != "password":
                return self._stand_in(text, f"https://{login[1]}") or text
            password = self._stand_in(_decoded(text), f"https://{login[1]}")
            return base64.b64encode(password.encode()).decode() if password else text
        if name.endswith("_PASSWORD"):
            return self._stand_in(text, None) or text
        return text if "proxy" in name.lower() else self._in_urls(text)

    def _in_urls(self, text: str) -> str:
        return _URL_LOGIN.sub(
            lambda url: url[1] + (self._stand_in(unquote(url[2]), url[0]) or url[2]) + url[3], text
        )

    def _stand_in(self, value: str, url: str | None) -> str | None:
        """Without a `url`, the login may be for any of the indexes."""
        hosts = tuple(host for host in hosts_in(url) if host in self._protected) if url else self._protected
        if not (hosts and value):
            return None
        self.secrets.append(secret := GivenSecret(f"index login {len(self.secrets) + 1}", value, hosts))
        return secret.stand_in


def _decoded(text: str) -> str:
    with suppress(ValueError):
        return base64.b64decode(text).decode()
    return ""
