"""`bash` and `stop_job`."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import SCRIPT_SECONDS
from orkas_host.engine.jobs import Jobs
from orkas_host.engine.tools import Meaning, Need, Plan, Tell, ToolResult
from orkas_host.safety.cells import Fitted
from orkas_host.safety.confinement.cell import UNCONFINED, Backend
from orkas_host.safety.confinement.choice import choose_backend
from orkas_host.safety.grants import SHELL
from orkas_host.safety.package_variables import package_variables
from orkas_host.safety.results import cleaned_text
from orkas_host.safety.shell_risk.reading import Reading, read_command
from orkas_host.safety.spawn import Command
from orkas_host.tools import rights
from orkas_host.tools.capture import Outcome, capture_confined, result_of
from orkas_host.tools.hints import Hints
from orkas_host.tools.outputs import Log, SavedOutputs
from orkas_host.tools.workplace import Workplace, usable_shelves
from orkas_skills.runtime import Runtime

MAX_JOBS = 20
MAX_BYTES = 120_000
"""Linux starts no program with an argument of over 128 KiB."""

_IRREVERSIBLE = ("destructive", "publish")
_WITHOUT_A_TERMINAL = {"GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0", "NO_COLOR": "1", "TERM": "dumb"}
_TO_GET_NETWORK = 'Call again with "network": true, which asks the user.'


@dataclass(frozen=True)
class _Order:
    text: str
    network: bool
    runtime: Runtime | None
    backend: Backend
    reading: Reading


class Shell:
    def __init__(self, workplace: Workplace, jobs: Jobs, job_seconds: float) -> None:
        self._workplace = workplace
        self._run = workplace.run
        self._outputs = SavedOutputs(workplace.folders, workplace.outputs)
        self._jobs = jobs
        self._job_seconds = job_seconds

    async def plan(
        self, command: str, background: bool = False, network: bool = False, package: str = ""
    ) -> Plan:
        def planned() -> Plan:
            if "\0" in command or len(command.encode(errors="replace")) > MAX_BYTES:
                raise OrkasError("bad_command", f"A command has up to {MAX_BYTES:,} bytes, and no NUL.")
            folders, environment = self._workplace.folders, self._run.environment
            reading = read_command(
                command,
                str(self._run.workspace),
                self._workplace.protected(),
                environment.get("HOME", "/"),
            )
            backend = choose_backend(folders).backend
            order = _Order(command, network, self._runtime_of(package), backend, reading)
            meanings = {
                "command": Meaning(
                    (command.strip(),) if reading.is_simple else (), reading.commands, is_private=True
                ),
                "class": Meaning((reading.risks[0].kind if reading.risks else "none",)),
            }
            execute = partial(self._launch if background else self._execute, order)
            return Plan(execute, meanings, tuple(self._needs(order)))

        return await run_sync(planned)

    async def plan_stop(self, job: str) -> Plan:
        async def stop(_tell: Tell) -> ToolResult:
            if await self._jobs.stop(job):
                return ToolResult(f"Job {job} has ended.")
            return ToolResult(
                f"No job {job!r} is running. Running: {', '.join(self._jobs.running) or 'none'}.", True
            )

        return Plan(stop)

    def _runtime_of(self, package: str) -> Runtime | None:
        if not package:
            return None
        runtimes = {
            each.label: each.runtime
            for each in usable_shelves(self._workplace.skills.current())
            if each.runtime
        }
        if package not in runtimes:
            raise OrkasError(
                "unknown_package", f"There is no package {package!r}. There are: {', '.join(runtimes)}"
            )
        return runtimes[package]

    def _needs(self, order: _Order) -> Iterator[Need]:
        """A grant is for this very command, and holds its digest in the place of its text."""
        if order.backend is UNCONFINED:
            yield rights.TO_RUN_UNCONFINED
        reasons = [risk.reason for risk in order.reading.risks]
        reasons += ["wants the network, and could send out whatever it can read"] * order.network
        if not reasons:
            return
        question = f"This command {'; '.join(reasons)}."
        if any(risk.kind in _IRREVERSIBLE for risk in order.reading.risks):
            yield Need(SHELL, f"{question} That cannot be undone.")
        else:
            digest = hashlib.sha256(
                ascii((self._run.id, order.text, order.network, order.runtime)).encode()
            ).hexdigest()
            yield Need(SHELL, question, digest, ends_with_run=True)

    async def _execute(self, order: _Order, _tell: Tell) -> ToolResult:
        fitted, outcome = await self._capture(order, SCRIPT_SECONDS.read(self._workplace.folders))
        hints = Hints(fitted, order.backend, self._run, _TO_GET_NETWORK)
        remarks = [*await run_sync(hints.after, outcome.as_ran(order.text.split()))]
        remarks += ['To keep one running, use "background": true, and no &.'] * outcome.ending.left_running
        return result_of(outcome, remarks)

    async def _launch(self, order: _Order, _tell: Tell) -> ToolResult:
        def log_of(job: str) -> Path:
            return self._workplace.outputs / f"job-{job}.log"

        async def work(job: str) -> str:
            with closing(Log(self._outputs, log_of(job))) as log:
                fitted, outcome = await self._capture(
                    replace(order, text=f"exec 2>&1; {order.text}"), self._job_seconds, log
                )
            hints = await run_sync(
                Hints(fitted, order.backend, self._run, _TO_GET_NETWORK).after, outcome.as_ran([])
            )
            return cleaned_text(
                "\n".join([f"{outcome.verdict} Its output is in {log.saved}", *hints, *outcome.remarks])
            )

        if len(self._jobs.running) >= MAX_JOBS:
            return ToolResult(f"{MAX_JOBS} jobs are running already. Stop one, or wait.", is_error=True)
        job = self._jobs.start(work)
        return ToolResult(f"Job {job} has started. Its output goes to {log_of(job)}")

    async def _capture(self, order: _Order, seconds: float, log: Log | None = None) -> tuple[Fitted, Outcome]:
        run, reading = self._run, order.reading
        fitted = await run_sync(partial(self._workplace.fit_out, network=order.network))
        fitted = fitted.with_guard(removable=reading.deleted, may_delete_refs=reading.deletes_refs)
        variables = {**fitted.variables, **_WITHOUT_A_TERMINAL}
        if order.runtime:
            variables |= package_variables(order.runtime, order.runtime.virtualenv_for(""), variables)
        command = Command(
            ["bash", "--norc", "-c", "--", order.text], run.workspace, run.environment, variables, run.umask
        )
        return fitted, await capture_confined(command, order.backend, fitted, "", seconds, self._outputs, log)
