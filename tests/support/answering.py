"""A user who answers each request while a block runs."""

from contextlib import asynccontextmanager

import anyio

from orkas_host.safety.permissions.approvals import Approvals


@asynccontextmanager
async def answering(machine, answer="once"):
    """Lend the list of the requests that were answered."""
    approvals, asked = Approvals(machine.folders), []

    async def watch():
        while True:
            for request in approvals.pending():
                asked.append(request)
                approvals.answer(request.id, answer)
            await anyio.sleep(0.01)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        yield asked
        tasks.cancel_scope.cancel()
