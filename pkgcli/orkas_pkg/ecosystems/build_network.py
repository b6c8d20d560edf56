"""A build's network: the hosts that it reaches unasked, who is asked about others, and its index logins."""

import base64
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import anyio

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import can_ask
from orkas_host.base.text import one_line
from orkas_host.base.urls import is_safe_for_http
from orkas_host.engine.pipeline import Approver
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision
from orkas_host.packages.registry import ASK_BY_REQUEST, BUILDS_FOR
from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.child_network import ChildNetwork
from orkas_host.safety.network.download_hosts import BINARY_HOSTS, registry_hosts
from orkas_host.safety.network.hosts import hosts_in
from orkas_host.safety.network.in_command import network_in_thread
from orkas_host.safety.network.owner import build_owner
from orkas_host.safety.network.questions import Requester, refuse
from orkas_host.safety.network.secrets import GivenSecret
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.callers import caller, calling_run
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.spec import Backend, SandboxSpec

_URL = re.compile(r"https?://[^\s,\"']+")
_URL_LOGIN = re.compile(r"(https?://(?:[^/:@\s]*:)?)([^/\s]+)(@[^/@\s,]+)")
_NPM_LOGIN = re.compile(r"npm_config_//([^/]+).*:_(auth|authToken|password)")


class BuildNetwork:
    """All the steps of one build share this, so that the user is asked about a host only once."""

    def __init__(self, folders: Folders, package: str, requirements: Sequence[str]) -> None:
        """The user has agreed to the `requirements`, and so to the hosts that they name."""
        self._indexes: set[str] = set()
        hosts = (*BINARY_HOSTS, *hosts_in(" ".join(requirements)))
        owner = replace(
            build_owner(package), hosts=hosts, indexes=lambda: (*self._indexes, *registry_hosts())
        )
        run = Run(os.environ.get(BUILDS_FOR) or caller(folders), Path("/"), os.environ)
        if open_run := calling_run(folders):  # With its id, `orkas exec` asks in its own terminal.
            run = replace(run, id=open_run.id)
        self._access = HostAccess(folders, owner, Requester(run, approver=_approver(folders, run)))

    def for_step(
        self, command: Command, spec: SandboxSpec, backend: Backend
    ) -> AbstractContextManager[ChildNetwork]:
        urls = _index_urls(command.variables)
        self._indexes.update(hosts_in(" ".join(urls)))
        return network_in_thread(self._access, _with_stand_ins(command, urls), spec, backend)


def _approver(folders: Folders, run: Run) -> Approver:
    if run.agent != USER or ASK_BY_REQUEST in os.environ:
        return UserApprover(folders, run).ask
    turns = anyio.Lock()

    async def ask_in_terminal(_call: Call, question: ApprovalQuestion, _progress: object) -> Decision:
        async with turns:
            text = one_line(question.permissions[0].question)
            print(f"\n{text} Allow that for this build? [y/N]: ", end="", file=sys.stderr, flush=True)
            await anyio.wait_readable(0)
            is_allowed = os.read(0, 1024).strip().lower() in (b"y", b"yes")
        return Decision(is_allowed, f"{USER}: this build" if is_allowed else USER)

    return ask_in_terminal if can_ask() else refuse


def _index_urls(variables: Mapping[str, str]) -> list[str]:
    """Return the addresses in the user's settings for uv and npm."""
    texts = [text for name, text in variables.items() if "proxy" not in name.lower()]
    with suppress(OSError, KeyError):
        texts.append(Path(variables["UV_CONFIG_FILE"]).read_text(errors="replace"))
    return _URL.findall(" ".join(texts))


def _with_stand_ins(command: Command, urls: Sequence[str]) -> Command:
    """Replace each login with a stand-in. One for plain http beyond this machine must stay as it is."""
    if _has_own_tls(command.variables):
        return command
    protected = tuple(hosts_in(" ".join(filter(is_safe_for_http, urls))))
    secrets: dict[tuple[str, tuple[str, ...]], GivenSecret] = {}

    def stand_in(value: str, url: str | None) -> str | None:
        hosts = tuple(host for host in hosts_in(url) if host in protected) if url else protected
        if not (hosts and value):
            return None
        return secrets.setdefault(
            (value, hosts), GivenSecret(f"index login {len(secrets) + 1}", value, hosts)
        ).stand_in

    def in_url(found: re.Match[str]) -> str:
        return found[1] + (stand_in(unquote(found[2]), found[0]) or found[2]) + found[3]

    def replaced(name: str, text: str) -> str:
        if login := _NPM_LOGIN.fullmatch(name):
            if login[2] != "password":
                return stand_in(text, f"https://{login[1]}") or text
            password = stand_in(_decoded(text), f"https://{login[1]}")
            return base64.b64encode(password.encode()).decode() if password else text
        if name.endswith("_PASSWORD"):
            return stand_in(text, None) or text
        return text if "proxy" in name.lower() else _URL_LOGIN.sub(in_url, text)

    variables = {name: replaced(name, text) for name, text in command.variables.items()}
    return replace(command, variables=variables, proxied=[*secrets.values()])


def _has_own_tls(variables: Mapping[str, str]) -> bool:
    """Return whether the user's settings make a kind of TLS connection that the proxy could not."""
    is_unverified = "UV_INSECURE_HOST" in variables or variables.get("npm_config_strict-ssl") == "false"
    return is_unverified or "SSL_CLIENT_CERT" in variables or "npm_config_ca" in variables


def _decoded(text: str) -> str:
    with suppress(ValueError):
        return base64.b64decode(text).decode()
    return ""
