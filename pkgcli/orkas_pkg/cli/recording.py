"""Record a change that the console or an agent has started, since the user sees none of its output."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from orkas_host.base.errors import NOT_AGREED, OrkasError, code_of, describe_error
from orkas_host.base.operation_log import Finish, OperationLog
from orkas_host.base.terminal import Report
from orkas_host.packages.registry import ASK_BY_REQUEST, BUILDS_FOR
from orkas_pkg.cli import options


def recorded(command: Callable[..., Report]) -> Callable[..., Report]:
    @functools.wraps(command)
    def wrapper(**arguments: Any) -> Report:
        from orkas_host.safety.permissions.callers import caller  # Slow to import.
        from orkas_host.safety.permissions.runs import USER

        context = options.current_context()
        agent = os.environ.get(BUILDS_FOR) or caller(context.folders)
        if arguments.get("dry_run") or (agent == USER and ASK_BY_REQUEST not in os.environ):
            return command(**arguments)
        title = " ".join([context.action, *_subjects(arguments)])
        with OperationLog(context.folders).running(title, agent) as finish:
            try:
                report = command(**arguments)
            except (OrkasError, OSError) as error:
                is_refused = code_of(error) in NOT_AGREED
                lines = ["Nothing was changed."] if is_refused else describe_error(error).splitlines()
                finish("not agreed to" if is_refused else "failed", lines)
                raise
            _finish_with(report, finish)
        return report

    return wrapper


def _finish_with(report: Report, finish: Finish) -> None:
    """The message of a refusal is left out, since it is written for whoever has run the command."""
    match report.fields.get("error"):
        case {"code": code, "message": str(message)} if code in NOT_AGREED:
            lines = [line for line in report.lines if line not in message.splitlines()]
            finish("not agreed to", ["The step that it asked about was left out.", *lines])
        case _:
            finish("failed" if report.status else "done", report.lines)


def _subjects(arguments: dict[str, Any]) -> list[str]:
    """Return what the command is about. A source's password and query are left out."""
    given = next(filter(None, map(arguments.get, ("source", "plugin", "name", "names"))), ())
    return [
        re.sub(r"(?<=//)[^/]*@|\?.*", "", each) for each in ([given] if isinstance(given, str) else given)
    ]
