"""Where the file tools, the shell and its jobs work. `remote/` has the other implementation."""

import platform
from collections.abc import Sequence
from typing import Protocol

from orkas_host.context.instructions import InstructionFile, project_instructions
from orkas_host.engine.tools import Planner, Signature
from orkas_host.tools import signatures as names
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor
from orkas_host.tools.files.interface import WorkspaceFiles
from orkas_host.tools.files.local import LocalFiles
from orkas_host.tools.shell import Shell

SHELL_AND_JOB_TOOLS = (names.BASH, names.STOP_JOB)


class AgentWorkspace(WorkspaceFiles, Protocol):
    """An instance serves one turn of one agent."""

    def planner(self, signature: Signature) -> Planner:
        """Return the planner of one of `SHELL_AND_JOB_TOOLS`."""

    async def describe(self) -> str:
        """Tell the model where it works."""

    async def instructions(self, names: Sequence[str], limit: int) -> list[InstructionFile]:
        """Return the project's files with instructions."""

    async def close(self) -> None:
        """End what the turn's commands have left running, other than background jobs."""


class LocalWorkspace(LocalFiles):
    def __init__(self, sandbox: AgentSandbox, executor: Executor, shell: Shell) -> None:
        super().__init__(sandbox)
        self._executor = executor
        self._planners: dict[str, Planner] = {
            names.BASH.name: shell.plan,
            names.STOP_JOB.name: executor.jobs.plan_stop,
        }

    def planner(self, signature: Signature) -> Planner:
        return self._planners[signature.name]

    async def describe(self) -> str:
        return f"The workspace is {self.sandbox.run.workspace}, on {platform.system()}."

    async def instructions(self, names: Sequence[str], limit: int) -> list[InstructionFile]:
        return project_instructions(self.sandbox.folders, self.sandbox.run, names, limit)

    async def close(self) -> None:
        self._executor.jobs.close()
