import os
from unittest import mock

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.machine import Machine  # noqa: E402
from support.servers import git_server  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def machine(tmp_path):
    """Every test gets one, so that none can reach the real home."""
    machine = Machine(tmp_path)
    with mock.patch.dict(os.environ, machine.env, clear=True):
        yield machine
        machine.shut_down()


@pytest.fixture
def server(tmp_path):
    with git_server(tmp_path / "served") as server:
        yield server


@pytest.fixture
def anyio_backend():
    return "asyncio"
