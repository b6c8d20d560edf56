"""Find out whether the user or an agent has started a command."""

import os
from contextlib import suppress
from dataclasses import replace

from orkas_bridge.names import FILE_VARIABLE
from orkas_host.base.command_forwarding import proxy_address
from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.safety.permissions.runs import RUN_VARIABLE, USER, Run, RunRecord, open_runs

UNKNOWN = "an agent"


def caller(folders: Folders) -> str:
    """Return `USER`, the agent that this process descends from, or `UNKNOWN` inside another run."""
    if run := calling_run(folders):
        return run.agent
    if proxy := proxy_address(folders):
        return proxy.agent
    return UNKNOWN if os.environ.get(FILE_VARIABLE) or os.environ.get(RUN_VARIABLE) else USER


def calling_run(folders: Folders) -> RunRecord | None:
    runs = {run.pid: run for run in open_runs(folders) if run.pid}
    if not runs:
        return None
    import psutil

    return next((runs[parent.pid] for parent in psutil.Process().parents() if parent.pid in runs), None)


def within_calling_run(folders: Folders, run: Run) -> Run:
    """Take the id of the agent's run, for its grants, and so that `orkas exec` asks in its own terminal."""
    record = calling_run(folders) if run.agent != USER else None
    return replace(run, id=record.id) if record else run


def require_user(folders: Folders, action: str) -> None:
    if (who := caller(folders)) != USER:
        write_diagnostic(folders, "permissions", f"refused to let {who} {action}")
        problem = f"Only the user can {action}, and this command was started by {who}."
        raise OrkasError("not_the_user", f"{problem} The user can run it in a terminal of their own.")


def agent_environment(run: Run) -> dict[str, str]:
    """Return the run's variables over its agent's, since some agents pass almost none to the bridge."""
    import psutil

    with suppress(psutil.Error):
        return {**(psutil.Process(run.pid).environ() if run.pid else {}), **run.environment}
    return dict(run.environment)


def find_agent_pid(bridge: int) -> int:
    """Return the process that talks to a bridge, past wrappers such as `sh -c`, which share its stdin."""
    import psutil

    stdin, agent = _descriptor_target(bridge), bridge
    if stdin and stdin.startswith("/dev/"):  # The bridge was started by hand, in a terminal.
        return bridge
    with suppress(psutil.Error):
        for agent in (ancestor.pid for ancestor in psutil.Process(bridge).parents()):
            if stdin is None or _descriptor_target(agent) != stdin:
                break
        if _is_orphan_reaper(psutil.Process(agent).name(), agent, stdin):
            return bridge
    return agent


def _is_orphan_reaper(name: str, pid: int, stdin: str | None) -> bool:
    """Return whether a process is just the adopter of orphans. In a container, process 1 can be an agent."""
    if name in ("init", "launchd", "systemd"):
        return True
    if pid != 1 or stdin is None or stdin.startswith("socket:"):
        return False
    with suppress(OSError):
        return all(_descriptor_target(pid, number) != stdin for number in os.listdir("/proc/1/fd"))
    return True


def _descriptor_target(pid: int, descriptor: str = "0") -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    return None
