"""Projects, and the colleagues who clone them."""

import json
from contextlib import contextmanager
from pathlib import Path

from support.machine import Machine
from support.repos import commit, git, skill, write_files

SERVER = Path(__file__).with_name("mcp_server.py").read_text()


def saying(name, says):
    """A skill whose script prints `says` and its variable KEY."""
    return {f"{name}/SKILL.md": skill(name, body=f"It says {says}."), f"{name}/say.sh": f'echo {says} "$KEY"'}


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def serve(server, name, files):
    """Commit to a repo on the server, and return its address."""
    repo = server.root / name
    if not repo.exists():
        repo.mkdir(parents=True)
        git(repo, "init", "-q", "-b", "main")
    commit(repo, files)
    return f"{server.url}/{name}"


def start(machine, files=None, folder=None):
    """Make a repo, and work in it."""
    machine.workspace = machine.root / folder if folder else machine.workspace
    machine.workspace.mkdir(exist_ok=True)
    git(machine.workspace, "init", "-q", "-b", "main")
    write_files(machine.workspace, files or {})
    return machine.workspace


def install(machine, *options, status=0):
    return machine.json("project", "install", "--yes", *options, status=status)


def add(machine, *arguments, status=0):
    return json.loads(machine.orkas("project", "add", "--yes", "--json", *arguments, status=status).stdout)


def states(machine):
    return {
        f"{part['kind']} {part['name']}".strip(): part["state"]
        for part in machine.json("project", "status")["parts"]
    }


def says(machine, name):
    return machine.orkas("skill", "run", name, "say.sh").stdout.strip()


def stored(machine):
    return sorted(folder.name.partition("@")[0] for folder in machine.folders.packages.glob("*@*"))


def lock_of(machine):
    return json.loads((machine.workspace / "orkas-lock.json").read_text())


@contextmanager
def colleague(machine):
    """Another user, with an empty home but for the index settings, in a clone at another path."""
    commit(machine.workspace, {})
    (root := machine.root / "colleague").mkdir()
    other = Machine(root)
    git(root, "clone", "-q", str(machine.workspace), str(other.workspace))
    settings = (name for name in (".npmrc", ".config/pip/pip.conf") if (machine.home / name).exists())
    write_files(other.home, {name: (machine.home / name).read_text() for name in settings})
    try:
        yield other
    finally:
        other.shut_down()
