import json
import os
import signal
from itertools import groupby
from unittest import mock
from zlib import crc32

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from orkas_host.base import masking  # noqa: E402
from orkas_host.base.secret_table import SecretTable  # noqa: E402
from orkas_host.providers.endpoints import Endpoints  # noqa: E402
from orkas_host.providers.remote import WIRE_FORMATS  # noqa: E402
from orkas_host.providers.wire import Encoder, ModelLimits  # noqa: E402
from orkas_host.safety.vault.store import Vault  # noqa: E402
from support.indexes import serving  # noqa: E402
from support.machine import REPO, Machine  # noqa: E402
from support.providers import providing  # noqa: E402
from support.repos import write_files  # noqa: E402
from support.scripted import logged_requests, scripted_agent  # noqa: E402
from support.servers import git_server  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would each command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run one case of each test that is not slow.")


def pytest_xdist_auto_num_workers(config):
    """Tests spend a quarter of their time waiting for children, which more workers than cores make up for."""
    return os.cpu_count() * 3 // 2 if config.getoption("quick") else None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        tests = groupby(items, lambda item: item.nodeid.partition("[")[0])
        items[:] = [case for name, cases in tests for case in quick_cases(name, list(cases))]


def quick_cases(name, cases):
    """The name picks the case, so that each back end, user and wire format gets its share of the tests."""
    if cases[0].get_closest_marker("slow"):
        return []
    return cases if cases[0].get_closest_marker("cheap") else [cases[crc32(name.encode()) % len(cases)]]


@pytest.fixture(autouse=True)
def machine(tmp_path):
    """Every test gets one, so that none can reach the real home, or has another's secrets masked."""
    machine = Machine(tmp_path)
    no_secrets = mock.patch.multiple(masking, _table=SecretTable(()), _by_age={})
    with mock.patch.dict(os.environ, machine.env, clear=True), no_secrets:
        yield machine
        machine.shut_down()


@pytest.fixture
def server(tmp_path):
    with git_server(tmp_path / "served") as server:
        yield server


@pytest.fixture
def index(tmp_path, machine):
    """The machine's pip and npm settings lead to it, and it has leftpad for both."""
    with serving(tmp_path / "index") as index:
        index.add_wheel("leftpad")
        index.add_npm("leftpad")
        settings = {
            ".config/pip/pip.conf": f"[global]\nindex-url = {index.url}/simple\nextra-index-url =\n",
            ".npmrc": f"registry={index.url}/npm/\nfetch-retries=0\n",
        }
        write_files(machine.home, settings)
        yield index


@pytest.fixture
def model_folder():
    """Of the real embedding model."""
    return next(REPO.glob(".venv/model/data/models/*"), None) or pytest.fail("run .ci/model first")


@pytest.fixture
def anyio_backend():
    return "asyncio"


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
        api, wire = next((api, each) for api, each in WIRE_FORMATS.items() if path.endswith(each.PATH))
        endpoints = [
            each for each in Endpoints(Vault(machine.folders, {})).usable(machine.env) if each.api == api
        ]
        requests = logged_requests(machine.folders)
        rebuilt = (
            b"".join(Encoder(wire, each).body(ModelLimits(1, 1), request))
            for request in requests
            for each in endpoints
        )
        assert without_cap(data) in map(without_cap, rebuilt)

    with providing() as provider:
        provider.check = check
        yield provider
