import os
import subprocess
import sys
from functools import cache

import pytest

from orkas_host.base.settings import write_setting
from orkas_host.safety.sandbox.backends.landlock import kernel_version
from support.machine import program

# Each with the newest Landlock ABI that it may use. Ubuntu 24.04 has 4, and Debian 13 has 6.
BACKENDS = [
    ("bubblewrap", 9),
    ("bubblewrap", 0),
    ("landlock", 9),
    ("landlock", 6),
    ("landlock", 4),
    ("landlock", 1),
]


@cache
def has_namespaces():
    argv = [program("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "true"]
    return subprocess.run(argv, capture_output=True).returncode == 0


def use_backend(machine, backend, abi):
    if (
        sys.platform != "linux"
        or kernel_version() < abi
        or (backend == "bubblewrap" and not has_namespaces())
    ):
        pytest.skip(f"this machine has no {backend} with Landlock ABI {abi}")
    write_setting(machine.folders, "confinement.backend", backend)
    write_setting(machine.folders, "confinement.landlock", str(abi))
    machine.backend, machine.abi = backend, abi
    return machine


@pytest.fixture(params=["root", "ordinary"] if os.getuid() == 0 else ["ordinary"])
def user(request, machine):
    if request.param == "ordinary":
        machine.become_ordinary_user()


@pytest.fixture(params=BACKENDS, ids=lambda each: f"{each[0]}-{each[1]}")
def confined(request, machine, user):
    """The machine, under each back end and as each user."""
    return use_backend(machine, *request.param)


@pytest.fixture(params=["bubblewrap", "landlock"])
def either(request, machine):
    """The machine, under each of the two back ends at its best."""
    return use_backend(machine, request.param, max(min(kernel_version(), 9), request.param == "landlock"))
