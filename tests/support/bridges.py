"""Bridges that a test speaks to line by line, and the service behind them."""

import json
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from orkas_host.client.address import newest_address
from support.agent import HELLO
from support.machine import is_alive, wait_until


def send(relay, method, params, id=1):
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    if id is None:
        del message["id"]
    print(json.dumps(message), file=relay.stdin, flush=True)


def receive(relay):
    return json.loads(relay.stdout.readline())


def ask(relay, method, params):
    send(relay, method, params)
    return receive(relay)


def shake_hands(relay):
    assert ask(relay, "initialize", HELLO)["result"]["serverInfo"]["name"] == "orkas"
    send(relay, "notifications/initialized", {}, id=None)
    return relay


@contextmanager
def connected(machine, *arguments):
    with machine.start("orkas-bridge", *arguments) as relay:
        yield shake_hands(relay)


@contextmanager
def exec_run(machine):
    """A run that lasts until its command reads a line."""
    with machine.start(
        "orkas", "exec", "--agent", "writer", "--", "sh", "-c", "echo $ORKAS_BRIDGE_FILE; read x"
    ) as run:
        yield run, Path(run.stdout.readline().strip())


def status(machine):
    return machine.json("service", "status")


def kill_service(machine):
    service = psutil.Process(newest_address(machine.folders).pid)
    service.kill()
    with suppress(psutil.NoSuchProcess):  # Its sockets stay open until its last thread has gone.
        wait_until(lambda: not is_alive(service.pid) and service.num_threads() <= 1)
