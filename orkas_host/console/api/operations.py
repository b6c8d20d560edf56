"""The changes that run or have ended, whether the console or an agent has started them."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from orkas_host.base.operation_log import OperationLog
from orkas_host.base.settings import BUILD_SECONDS
from orkas_host.console.routing import Fields, RequestContext, Routes
from orkas_host.packages.registry import ASK_BY_REQUEST
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.spawn import start_pkg
from orkas_host.tools.execution.capture import capture
from orkas_host.tools.execution.outputs import SavedOutputs

_USAGE_ERROR = 2


def listing(context: RequestContext) -> Fields:
    return {"operations": [*map(asdict, OperationLog(context.folders).all())]}


def dismiss(context: RequestContext, ids: tuple[str, ...]) -> Fields:
    OperationLog(context.folders).remove(lambda each: each.id in ids)
    return {}


def start_pkg_command(context: RequestContext, *arguments: str) -> Fields:
    """Start `orkas-pkg`, which asks by requests and records its own outcome."""
    dismiss_earlier(context)
    context.in_background(partial(_run_pkg, context, arguments))
    return {}


def dismiss_earlier(context: RequestContext) -> None:
    """A user who starts something new has seen how their earlier changes ended. A failure stays."""
    OperationLog(context.folders).remove(lambda each: each.agent == USER and each.status != "failed")


async def _run_pkg(context: RequestContext, arguments: Sequence[str]) -> None:
    folders = context.folders
    start = partial(start_pkg, arguments, context.workspace, os.environ | {ASK_BY_REQUEST: "1"})
    result = await capture(start, 4 * BUILD_SECONDS.read(folders), SavedOutputs(folders, folders.outputs))
    if result.exit_status.status == _USAGE_ERROR:
        with OperationLog(folders).running(f"pkg {arguments[0]}", USER) as finish:
            finish("failed", result.stderr.preview().splitlines()[-1:])


ROUTES: Routes = {"GET /operations": listing, "POST /operations/dismiss": dismiss}
