"""Builds and commands under each back end."""

import json
from pathlib import Path

import pytest

from support.indexes import python_project, shell_project
from support.machine import call, program
from support.repos import skill, write_files


def prying(machine):
    """A script that prints each thing that it should not have managed."""
    write_files(machine.home, {"notes.txt": "mine", ".ssh/key": "mine"})
    other = Path(machine.install("other", shell_project(command="other"))["path"])
    machine.env["API_KEY"] = "mine"
    reads = [
        machine.home / "notes.txt",
        machine.home / ".ssh/key",
        machine.home / ".npmrc",
        other / "bin/other",
    ]
    writes = [machine.home / ".bashrc", machine.folders.bin / "git", machine.folders.packages / "other/x"]
    return "\n".join(
        [
            *(f'cat "{path}" >/dev/null 2>&1 && echo read {path.name}' for path in reads),
            *(f'touch "{path}" 2>/dev/null && echo wrote {path.name}' for path in writes),
            'test -n "$API_KEY" && echo has the key',
            "echo tried",
        ]
    )


@pytest.mark.usefixtures("user")
@pytest.mark.parametrize("ecosystem", ["python", "node"])
def test_a_build_reaches_only_its_copy_and_its_environment(either, index, ecosystem):
    write_files(either.workspace, {"work.txt": "mine"})
    script = f'{prying(either)}\ncat "{either.workspace}/work.txt" 2>/dev/null\n'
    files = python_project() | {"src/greeter.py": "def main(): print(open(__file__[:-10] + 'log').read())"}
    if ecosystem == "node":
        program("npm")
        manifest = {"bin": {"greet": "cli.js"}, "scripts": {"postinstall": "sh on-build.sh"}}
        cli = "console.log(require('fs').readFileSync(__dirname + '/src/log', 'utf8'))"
        files = {"package.json": json.dumps(manifest), "cli.js": cli, "src/x": ""}

    either.install("kit", files | {"on-build.sh": f"exec > src/log\n{script}\ntrue"}, "--yes")

    assert either.shim("greet") == "tried"
    either.orkas("pkg", "verify")


@pytest.mark.anyio
async def test_a_command_is_confined_like_a_script_and_cannot_change_its_environment(either, index):
    script = f'{prying(either)}\n(: >> "$0") 2>/dev/null && echo changed itself\ntouch made'
    main = f"import os, sys, leftpad\ndef main(): os.execlp('sh', 'sh', '-c', {script!r}, leftpad.__file__)"
    either.install("kit", python_project() | {"src/greeter.py": main}, "--yes")
    async with either.embedded() as agent:
        assert await call(agent, "run_command", command="greet") == "Exit status 0.\nstdout:\ntried\n"
    assert (either.workspace / "made").exists()


def test_virtualenv_creates_the_environment_unseeded_and_leaves_nothing_in_the_home(either, index):
    built = Path(either.install("kit", python_project(), "--yes")["environment"], "python")
    assert "\nvirtualenv = " in (built / "pyvenv.cfg").read_text()
    assert not list(built.glob("lib/*/site-packages/pip*"))
    assert not list(either.home.rglob("virtualenv"))
    assert either.shim("greet") == "one 1.0"


def test_a_link_that_a_build_plants_opens_nothing_to_later_scripts(either, index):
    project = write_files(either.home / "project", {"bin/python": "", "lib/secret": "mine"})
    (project / "bin/python").unlink()
    (project / "bin/python").symlink_to(program("sh"))
    files = {
        "a/SKILL.md": skill("a"),
        "a/go.sh": f"cat {project}/lib/secret",
        "a/requirements.txt": "leftpad",
    }
    built = Path(either.install("kit", files, "--yes")["environment"])
    (built / "python/bin/python").unlink()
    (built / "python/bin/python").symlink_to(project / "bin/python")
    assert either.orkas("skill", "run", "a", "go.sh", status=1).stdout == ""


def test_the_host_follows_no_link_that_a_build_plants(machine, index):
    mine = write_files(machine.home / "Documents", {"old.txt": "mine"})
    plant = (
        f'for built in "{machine.folders.environments}"/kit/*/built; do ln -s "{mine}" "$built/tree"; done'
    )
    package = machine.install("kit", python_project() | {"on-build.sh": plant}, "--yes")
    assert Path(package["environment"], "tree").is_symlink()
    write_files(mine, {"new.txt": "mine"})
    assert machine.json("pkg", "remove", "kit", "--yes")["kept"] is None
    assert len(list(mine.iterdir())) == 2
