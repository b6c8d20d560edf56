"""Where the file tools, the shell and its jobs work. `remote/` has the other implementation."""

import platform
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from orkas_host.context.instructions import project_instructions
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import Call, Planner, Signature
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.safety.sandbox.spec import SandboxSpec
from orkas_host.tools import signatures as names
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.execution.executor import Executor
from orkas_host.tools.files.paths import SandboxedPath
from orkas_host.tools.files.read_tool import FileReadTool
from orkas_host.tools.files.search_tools import FileSearchTools, IsBarred
from orkas_host.tools.files.write_tools import FileWriteTools
from orkas_host.tools.shell import Shell

FILE_TOOLS = (
    names.READ_FILE,
    names.EDIT_FILE,
    names.WRITE_FILE,
    names.STAT_FILE,
    names.SEARCH_FILES,
    names.GREP_FILES,
)
SHELL_AND_JOB_TOOLS = (names.BASH, names.STOP_JOB)


class AgentWorkspace(Protocol):
    """An instance serves one turn of one agent."""

    def planner(self, signature: Signature) -> Planner:
        """Return the planner of one of `FILE_TOOLS` or `SHELL_AND_JOB_TOOLS`."""

    async def describe(self) -> str:
        """Tell the model where it works."""

    async def instructions(self, names: Sequence[str], limit: int) -> list[str]:
        """Return the project's instructions, one text for each file."""

    async def close(self) -> None:
        """End what the turn's commands have left running, other than background jobs."""


class LocalWorkspace:
    def __init__(
        self,
        sandbox: AgentSandbox,
        executor: Executor,
        shell: Shell,
        journal: Journal,
        token_limit: Callable[[], Awaitable[int]],
        rules: Callable[[], Sequence[PolicyRule]],
    ) -> None:
        self.sandbox = sandbox
        self.journal = journal
        self.token_limit = token_limit
        self.rules = rules
        self._executor = executor
        writer, finder = FileWriteTools(sandbox, journal), FileSearchTools(sandbox, self._read_rule_filter)
        self._planners: dict[str, Planner] = {
            names.READ_FILE.name: FileReadTool(sandbox, journal, token_limit).plan,
            names.EDIT_FILE.name: writer.plan_edit,
            names.WRITE_FILE.name: writer.plan_write,
            names.STAT_FILE.name: finder.plan_stat,
            names.SEARCH_FILES.name: finder.plan_search,
            names.GREP_FILES.name: finder.plan_grep,
            names.BASH.name: shell.plan,
            names.STOP_JOB.name: executor.jobs.plan_stop,
        }

    def planner(self, signature: Signature) -> Planner:
        return self._planners[signature.name]

    async def describe(self) -> str:
        return f"The workspace is {self.sandbox.run.workspace}, on {platform.system()}."

    async def instructions(self, names: Sequence[str], limit: int) -> list[str]:
        return project_instructions(self.sandbox.folders, self.sandbox.run, names, limit)

    async def close(self) -> None:
        self._executor.jobs.close()

    def _read_rule_filter(self, spec: SandboxSpec) -> IsBarred:
        """A search must not be a way around a rule on `read_file`."""
        policy, rules = Policy(self.sandbox.folders, self.sandbox.run, names.ALL_SIGNATURES), self.rules()

        def is_denied(path: str) -> bool:
            file = SandboxedPath(path, path, spec)
            return not policy.allows_without_asking(
                rules, Call("", names.READ_FILE.name, {"path": file.real}, {"path": file.resolved})
            )

        return is_denied if rules else lambda _file: False
