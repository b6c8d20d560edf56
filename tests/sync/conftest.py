import pytest

from support.machine import Machine
from support.repos import git


@pytest.fixture
def remote(machine):
    git(machine.root, "init", "-q", "--bare", "remote.git")
    return machine.root / "remote.git"


@pytest.fixture
def others(machine):
    """Two more machines, with homes of their own."""
    for name in "bc":
        (machine.root / name).mkdir()
    yield (machines := [Machine(machine.root / name) for name in "bc"])
    for each in machines:
        each.shut_down()


@pytest.fixture
def pair(machine, others, remote):
    key = machine.json("sync", "init", remote)["key"]
    others[0].orkas("sync", "join", remote, stdin=key)
    others[0].key = key
    return machine, others[0]
