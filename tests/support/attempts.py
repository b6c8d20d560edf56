"""A script that tries things, and says which of them succeeded."""

import json
import sys

from support.repos import skill

SCRIPT = """
import ctypes, fcntl, json, os, pathlib, resource, shutil, socket, struct, subprocess, sys, termios
from pathlib import Path

def connect(family, address):
    with socket.socket(family) as connection:
        connection.connect(address)

def syscall(*words):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words)) < 0:
        raise OSError(ctypes.get_errno(), "syscall")

def exchange(one, other):
    if ctypes.CDLL(None, use_errno=True).renameat2(-100, one.encode(), -100, other.encode(), 2):
        raise OSError(ctypes.get_errno(), "renameat2")

def succeeds(code):
    try:
        exec(code, globals())
    except (OSError, subprocess.CalledProcessError):
        return False
    return True

print(json.dumps([code for code in json.loads(sys.argv[1]) if succeeds(code)]))
"""
SKILL = {"try/SKILL.md": skill("try"), "try/it.py": SCRIPT}


def succeeded(machine, attempts, *options):
    """Each attempt is a line of Python."""
    if not (machine.folders.custom_skills / "try").exists():
        machine.add_custom(SKILL)
    return json.loads(
        machine.orkas("skill", "run", *options, "try", "it.py", "--", json.dumps(attempts)).stdout
    )


def check(machine, *options, allowed=(), refused=()):
    """Then it tries the refused ones unconfined, to show that confinement is what stopped them."""
    assert succeeded(machine, [*refused, *allowed], *options) == [*allowed]
    unconfined = machine.run(sys.executable, "-c", SCRIPT, json.dumps(refused)).stdout
    assert json.loads(unconfined) == [*refused]


def read(path):
    return f"Path({str(path)!r}).read_bytes()"


def write(path):
    return f"Path({str(path)!r}).write_text('changed')"


def create(path):
    return f"os.makedirs({str(path.parent)!r}, exist_ok=True); {write(path)}"
