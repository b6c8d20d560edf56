"""Putting a skill's missing packages into a call's plan."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from anyio.to_thread import run_sync

from orkas_bridge.names import FILE_VARIABLE
from orkas_host.base.settings import BUILD_SECONDS
from orkas_host.dependencies.environments import EnvironmentOwner, are_agreed
from orkas_host.engine.tools import Permission, Plan, ProgressCallback, ResolvedArgument, ToolResult
from orkas_host.packages.registry import BUILDS_FOR
from orkas_host.safety.permissions.callers import agent_environment
from orkas_host.safety.permissions.runs import RUN_VARIABLE
from orkas_host.safety.process.spawn import start_pkg
from orkas_host.safety.sandbox.spec import UNCONFINED, Backend
from orkas_host.tools.execution.capture import capture, result_of
from orkas_host.tools.execution.executor import Executor
from orkas_host.tools.skills.dependencies import (
    NO_REQUIREMENTS,
    build_arguments,
    install_permission,
)
from orkas_host.tools.skills.script_plan import ScriptPlan

Execute = Callable[[], Awaitable[ToolResult]]


def plan_with_dependencies(
    executor: Executor,
    execute: Execute,
    resolved: Mapping[str, ResolvedArgument],
    permissions: tuple[Permission, ...],
    backend: Backend,
    script: ScriptPlan | None,
) -> Plan:
    """Plan the call. `execute` must look the environment up anew, since a build may come first."""
    status, required = (script.status, script.requirements) if script else (None, NO_REQUIREMENTS)
    if not (status and (packages := executor.dependencies.to_install(status, required, backend))):
        return Plan(lambda _progress: execute(), resolved, permissions)

    async def install_and_execute(progress: ProgressCallback) -> ToolResult:
        # The user has agreed, so the command must not take itself for an agent's and ask again.
        variables = agent_environment(executor.run).items()
        environment = {name: value for name, value in variables if name not in (FILE_VARIABLE, RUN_VARIABLE)}
        environment[BUILDS_FOR] = executor.run.agent
        arguments = build_arguments(status, packages, "--yes")
        start = partial(start_pkg, arguments, executor.run.workspace, environment)
        seconds = 4 * BUILD_SECONDS.read(executor.folders)
        captured = await capture(start, seconds, executor.outputs, progress)
        if captured.exit_status.status or captured.stopped_because:
            return result_of(captured, ["The dependencies were not installed, so the call was not made."])
        built = await run_sync(status.refreshed)
        if failed := [each for each in required.installs if not built.has_exactly(each)]:
            reasons = (
                f"{each.requirement} could not be installed: {built.why_failed(each)}" for each in failed
            )
            return ToolResult("\n".join([*reasons, "So the call was not made."]), is_error=True)
        return await execute()

    if backend is not UNCONFINED and are_agreed(
        executor.folders, EnvironmentOwner.for_skill(status.skill), packages
    ):
        return Plan(install_and_execute, resolved, permissions)
    return Plan(install_and_execute, resolved, (install_permission(status, packages, backend), *permissions))
