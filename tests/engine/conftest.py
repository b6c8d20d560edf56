import json

import pytest

from orkas_host.providers.endpoints import Endpoints
from orkas_host.providers.remote import WIRES
from orkas_host.providers.wire import Encoder, Limits
from orkas_host.safety.vault.store import Vault
from support.providers import providing
from support.scripted import logged_requests, scripted_agent


@pytest.fixture
async def agent(machine):
    async with scripted_agent(machine) as agent:
        yield agent


@pytest.fixture
def provider(machine):
    """It checks that each request can be rebuilt from a log."""

    def without_cap(data):
        return json.loads(data) | {"max_tokens": None, "model": None}

    def check(path, data):
        api, wire = next((api, each) for api, each in WIRES.items() if path.endswith(each.PATH))
        endpoints = [
            each for each in Endpoints(Vault(machine.folders, {})).usable(machine.env) if each.api == api
        ]
        requests = logged_requests(machine.folders)
        rebuilt = (
            b"".join(Encoder(wire, each).body(Limits(1, 1), request))
            for request in requests
            for each in endpoints
        )
        assert without_cap(data) in map(without_cap, rebuilt)

    with providing() as provider:
        provider.check = check
        yield provider
