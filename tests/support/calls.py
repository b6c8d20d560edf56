"""Calls that wait for the user."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import anyio
from anyio.to_thread import run_sync

from orkas_host.safety.permissions.approvals import Approvals
from support.machine import wait_until
from support.repos import skill

# The script leaves a line for each time that it has run. With the network, it first needs a host allowed,
# which its stdin may name.
HOST = "api.example.invalid"
REACH = f"""if [ "$https_proxy" ]; then
    host=$(grep -x '[a-z.]*.invalid' || echo {HOST})
    [ $(curl -s -w %{{http_connect}} https://$host) = 502 ] || exit 1
fi"""
KIT = {
    **{f"{name}/SKILL.md": skill(name) for name in ("fetch", "deploy")},
    **{f"{name}/scripts/go.sh": f'{REACH}; echo {name} "$@" >> ran' for name in ("fetch", "deploy")},
}
OFFLINE = {"skill": "fetch", "script": "go.sh"}
ONLINE = OFFLINE | {"network": True}


def runs(machine):
    log = machine.workspace / "ran"
    return log.read_text().splitlines() if log.exists() else []


def pending(machine):
    return Approvals(machine.folders).pending()


def write_rules(machine, text):
    machine.folders.config.mkdir(parents=True, exist_ok=True)
    machine.folders.settings.write_text(text)


def ask_before_online_calls(machine):
    """Then such a call waits before its script starts, and not at its connection."""
    write_rules(machine, '[[rules]]\naction = "ask"\narguments.network = true')


@asynccontextmanager
async def waiting(machine, agent, arguments, tool="run_skill", **options):
    """Makes a call and lends its request's `id`, and after the block its `text` and whether it `failed`."""
    call = SimpleNamespace(failed=None)
    before = {request.id for request in pending(machine)}

    async def make():
        result = await agent.call_tool(tool, arguments, **options)
        call.text, call.failed = result.content[0].text, result.is_error

    def new_id():
        assert call.failed is None, f"it did not wait: {call.text}"
        return next((request.id for request in pending(machine) if request.id not in before), None)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(make)
        call.id, call.cancel = await run_sync(wait_until, new_id), tasks.cancel_scope.cancel
        yield call


async def asks(machine, agent, arguments, tool="run_skill"):
    """Asserts that the call waits for the user, and denies it."""
    async with waiting(machine, agent, arguments, tool) as call:
        request = Approvals(machine.folders).get(call.id)
        Approvals(machine.folders).answer(call.id, "deny")
    assert call.failed
    return request
