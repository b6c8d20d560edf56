"""What differs between operating systems, with the back end that this machine gets by itself.

`make test-platform` prints all that a bug report needs. Like every test, these use a home of their own.
"""

import os
import platform
import shutil
import sys

import pytest

from orkas_host import __version__
from support.attempts import check, read, succeeded, write
from support.connectors import add, allow, using
from support.machine import call
from support.repos import make_repo, skill, write_files

EVERYDAY = {
    "mktemp": 'echo ok > "$(mktemp)" && cd "$(mktemp -d)" && echo ok',
    "bash": "bash -c 'cat <<END\nok\nEND'",
    "zsh": "zsh -c 'cat <<END\nok\nEND'",
    "git": "git init -q . && git -c user.name=a -c user.email=a commit -q --allow-empty -m a && echo ok",
    "make": "printf 'all:\\n\\t@echo ok\\n' > Makefile && make",
    "/usr/bin/python3": "/usr/bin/python3 -c 'import tempfile; tempfile.TemporaryFile(); print(\"ok\")'",
    "cc": "echo 'int main(void) { return 0; }' > a.c && cc a.c && ./a.out && echo ok",
    "sysctl": "sysctl -n $(test -d /proc && echo kernel || echo kern).ostype > /dev/null && echo ok",
    "node": 'node -e \'require("os").cpus(); console.log("ok")\'',
}
BROWSER = os.environ.get("ORKAS_TEST_BROWSER") or shutil.which("chromium")


def run_script(machine, text, *options):
    machine.add_custom({"try/SKILL.md": skill("try"), "try/it.sh": text})
    return machine.orkas("skill", "run", *options, "try", "it.sh")


def test_doctor_finds_a_back_end_that_holds(machine):
    print(f"orkas-host {__version__}, {platform.platform()}, Python {sys.version}, in {sys.base_prefix}")
    print(machine.orkas("doctor").stdout)
    checks = machine.json("doctor")["confinement"]["checks"]
    assert next(each for each in checks if each["name"] == "environment")["tried"]


@pytest.mark.parametrize("name", EVERYDAY)
def test_an_everyday_program_works_without_complaint(machine, name):
    if not shutil.which(name, path=machine.env["PATH"]):
        pytest.skip(f"{name} is not installed")
    result = run_script(machine, EVERYDAY[name])
    assert (result.stdout, result.stderr) == ("ok\n", "")


@pytest.mark.skipif(not BROWSER, reason="set ORKAS_TEST_BROWSER to the path of a headless Chromium")
def test_chromium_renders_a_page(machine):
    machine.env["PATH"] += f":{os.path.dirname(BROWSER)}"
    options = '--headless --no-sandbox --disable-gpu --user-data-dir="$TMPDIR/profile" --dump-dom'
    assert "<p>ok</p>" in run_script(machine, f"'{BROWSER}' {options} 'data:text/html,<p>ok'").stdout


def test_credentials_stay_closed_when_the_home_is_the_workspace(machine):
    names = [".ssh/id", "Library/Application Support/Claude/a", "Library/Keychains/a"]
    machine.workspace = write_files(machine.home, dict.fromkeys([*names, "Documents/a"], "x"))
    refused = [attempt(machine.home / name) for name in names for attempt in (read, write)]
    check(machine, allowed=[write(machine.home / "Documents/a")], refused=refused)
    assert succeeded(machine, [read(machine.home / name.swapcase()) for name in names]) == []


def test_a_repos_hooks_and_config_stay_closed_in_any_case(machine):
    machine.workspace = make_repo(machine.root / "repo", {"README": ""})
    attempts = [write(name) for name in (".git/config", ".GIT/Config", ".Git/Hooks/pre-commit", "README")]
    assert succeeded(machine, attempts) == attempts[-1:]


def test_a_folder_of_many_repos_is_a_workspace(machine):
    repo = make_repo(machine.root / "repo", {"README": ""})
    for number in range(200):
        shutil.copytree(repo, machine.workspace / str(number), ignore=shutil.ignore_patterns("*.sample"))
    attempts = [write("199/.git/config"), write("199/README")]
    assert succeeded(machine, attempts) == attempts[-1:]


def test_the_host_works_in_the_platforms_own_folders(machine, monkeypatch):
    monkeypatch.delitem(machine.env, "ORKAS_HOME")
    machine.orkas("pkg", "install", make_repo(machine.root / "kit", {"SKILL.md": skill("kit"), "a.sh": "id"}))
    assert "uid=" in machine.orkas("skill", "run", "kit", "a.sh").stdout


def test_the_network_is_closed_until_a_script_is_given_it(machine, server):
    fetch = f"import urllib.request; urllib.request.urlopen('{server.url}/page/')"
    check(machine, refused=[fetch])
    host = server.url.removeprefix("http://")
    machine.orkas("grants", "add", "--agent", "user", "--network", "try", "--host", host)
    assert succeeded(machine, [fetch], "--network") == [fetch]


@pytest.mark.anyio
async def test_an_agent_uses_a_package_and_a_server_with_a_secret(machine):
    machine.install("kit", {"hello/SKILL.md": skill("hello"), "hello/it.py": "print('Hello')"})
    add(machine, options=["--env", "API_KEY=a-secret-0123456789"])
    allow(machine, "quirky")
    async with machine.bridge() as agent:
        assert "Hello" in await call(agent, "run_skill", skill="hello", script="it.py")
        stand_in = await using(agent, "python", code="import os; print(os.environ['API_KEY'])")
    assert stand_in.startswith("orkas")
