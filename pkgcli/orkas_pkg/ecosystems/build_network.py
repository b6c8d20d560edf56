"""A build's network: the hosts that it reaches unasked, and who is asked about others."""

import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import anyio

from orkas_host.base.folders import Folders
from orkas_host.base.terminal import can_ask
from orkas_host.base.text import one_line
from orkas_host.engine.pipeline import Approver
from orkas_host.engine.tools import ApprovalQuestion, Call, Decision
from orkas_host.packages.registry import ASK_BY_REQUEST, BUILDS_FOR
from orkas_host.safety.network.access import HostAccess
from orkas_host.safety.network.child_network import ChildNetwork
from orkas_host.safety.network.download_hosts import BINARY_HOSTS, registry_hosts
from orkas_host.safety.network.hosts import hosts_in, parse_destination
from orkas_host.safety.network.in_command import network_in_thread
from orkas_host.safety.network.owner import build_owner
from orkas_host.safety.network.questions import Requester
from orkas_host.safety.network.secrets import GivenSecret
from orkas_host.safety.permissions.approver import UserApprover
from orkas_host.safety.permissions.callers import caller, within_calling_run
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.process.spawn import Command
from orkas_host.safety.sandbox.spec import Backend, SandboxSpec
from orkas_pkg.ecosystems.index_logins import IndexLogins
from orkas_pkg.ecosystems.step_options import StepOptions


class BuildNetwork:
    """All the steps of one build share this, so that the user is asked about a host only once."""

    def __init__(self, folders: Folders, package: str, requirements: Sequence[str]) -> None:
        """The user has agreed to the `requirements`, and so to the public hosts that they name."""
        self._indexes: set[str] = set()
        named = (host for host in hosts_in(" ".join(requirements)) if not parse_destination(host).is_local)
        hosts = (*BINARY_HOSTS, *named)
        owner = replace(
            build_owner(package), hosts=hosts, indexes=lambda: (*self._indexes, *registry_hosts())
        )
        run = Run(os.environ.get(BUILDS_FOR) or caller(folders), Path("/"), os.environ)
        run = within_calling_run(folders, run)
        approver = _approver(folders, run)
        self._access = HostAccess(
            folders, owner, Requester(replace(run, can_ask=bool(approver)), None, approver)
        )

    def settings_for_step(self, options: StepOptions, scratch: Path) -> tuple[StepOptions, list[GivenSecret]]:
        """Allow the indexes in the settings, and return those with stand-ins, and the logins behind them."""
        logins = IndexLogins(options)
        self._indexes.update(hosts_in(" ".join(logins.urls)))
        return logins.with_stand_ins(scratch), logins.secrets

    def serving(
        self, command: Command, spec: SandboxSpec, backend: Backend
    ) -> AbstractContextManager[ChildNetwork]:
        return network_in_thread(self._access, command, spec, backend)


def _approver(folders: Folders, run: Run) -> Approver | None:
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

    return ask_in_terminal if can_ask() else None
