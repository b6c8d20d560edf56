"""What a call starts in the background, or leaves running, is a job of its run."""

import json
import re
import urllib.request

import pytest
from anyio.to_thread import run_sync

from orkas_host.safety.sandbox.backends.landlock import UNIX_SOCKETS, kernel_version
from support.answering import answering
from support.calls import REACH
from support.connectors import free_port
from support.machine import call, is_alive, wait_until
from support.repos import skill, write_files

pytestmark = pytest.mark.anyio

SERVE = """python3 -m http.server "$1" --bind 127.0.0.1 &
until (: > "/dev/tcp/127.0.0.1/$1") 2> /dev/null; do sleep 0.01; done; echo up"""
FETCH = (
    "import sys, urllib.request\nprint(urllib.request.urlopen(f'http://localhost:{sys.argv[1]}/page').read())"
)
DAEMON = """import os, socket
os.chdir(os.environ["TMPDIR"])
(server := socket.socket(socket.AF_UNIX)).bind("s")
server.listen()
if not os.fork():
    server.accept()[0].sendall(b"state")
"""
ASK = """import os, socket
os.chdir(os.environ["TMPDIR"])
(client := socket.socket(socket.AF_UNIX)).connect("s")
print(client.recv(9))"""


@pytest.fixture(autouse=True)
def kits(machine):
    scripts = {"serve.sh": SERVE, "fetch.py": FETCH, "daemon.py": DAEMON, "ask.py": ASK, "sh.sh": 'eval "$1"'}
    scripts["online.sh"] = f"{REACH}\n{SERVE}"
    for name in "ab":
        machine.install(name, {"SKILL.md": skill(name), **scripts})
    write_files(machine.workspace, {"page": "PAGE"})


async def run(agent, script, *args, skill="a", **options):
    return await call(agent, "run_skill", skill=skill, script=script, args=[*map(str, args)], **options)


async def read_until(agent, job, words):
    said = ""
    while words not in said:
        assert "has ended" not in said, said
        said += await call(agent, "read_job", job=job)
    return said


async def test_a_background_job_is_read_in_pieces_and_says_how_it_has_ended(either):
    command = "echo one; until [ -e go ]; do sleep 0.01; done; echo two >&2; exit 3"
    async with either.bridge() as agent:
        job = json.loads(await run(agent, "sh.sh", command, background=True))["job"]
        assert "is running" in await read_until(agent, job, "one")
        (either.workspace / "go").touch()
        said = await read_until(agent, job, "Exit status 3")
        assert ("two" in said, "one\n" in said) == (True, False)
        assert "no job '9'" in await call(agent, "read_job", job="9", fails=True)


@pytest.mark.parametrize("ending", ["stop_job", "the run's end"])
async def test_what_is_left_running_stays_until_it_is_stopped_or_the_run_ends(either, ending):
    async with either.bridge() as agent:
        assert "is job 1" in await run(agent, "sh.sh", "sleep 300 & setsid sleep 300 & touch started")
        family = wait_until(either.family)
        assert len(family) >= 2
        if ending == "stop_job":
            await call(agent, "stop_job", job="1")
            assert not any(map(is_alive, family))
    wait_until(lambda: not any(map(is_alive, family)))


async def test_later_calls_for_the_same_package_reach_its_port(machine):
    async with machine.bridge() as agent:
        assert f"listens on port {(port := free_port())}" in await run(agent, "serve.sh", port)
        assert "PAGE" in await run(agent, "fetch.py", port)
        assert "PAGE" not in await run(agent, "fetch.py", port, skill="b", fails=True)
        await read_until(agent, "1", "GET /page")


async def test_later_calls_for_the_same_package_reach_its_unix_socket(either):
    if kernel_version() < UNIX_SOCKETS:
        pytest.skip("this kernel's Landlock cannot tell one socket from another")
    async with either.bridge() as agent:
        await run(agent, "daemon.py")
        assert "state" not in await run(agent, "ask.py", skill="b", fails=True)
        assert "state" in await run(agent, "ask.py")


@pytest.mark.parametrize("answer", ["once", "deny"])
async def test_the_user_opens_a_jobs_port_after_one_approval(machine, answer):
    def opened(url):
        try:
            with urllib.request.urlopen(url) as reply:
                return reply.read()
        except OSError:
            return None

    async with machine.bridge() as agent, answering(machine, answer) as asked:
        [url] = re.findall(r"http://localhost:\d+", await run(agent, "serve.sh", free_port()))
        assert asked == []
        pages = [await run_sync(opened, f"{url}/page") for _ in range(2)]
    assert (pages, [each.kind for each in asked]) == ([b"PAGE" if answer == "once" else None] * 2, ["port"])


async def test_a_job_ends_at_the_next_call_once_its_grant_is_revoked(machine):
    machine.orkas("grants", "add", "--agent", "tester", "--network", "a")
    async with machine.bridge() as agent:
        await run(agent, "online.sh", port := free_port(), network=True)
        assert "PAGE" in await run(agent, "fetch.py", port)
        machine.orkas("grants", "revoke", "--all")
        assert "has revoked" in await run(agent, "fetch.py", port, fails=True)


async def test_a_job_reaches_a_later_one_and_both_end_with_their_package(machine):
    port = free_port()
    waiting = f"until [ -e go ]; do sleep 0.01; done; python3 $SKILL_DIR/fetch.py {port}; sleep 300"
    async with machine.bridge() as agent:
        await run(agent, "sh.sh", waiting, background=True)
        await run(agent, "serve.sh", port)
        (machine.workspace / "go").touch()
        await read_until(agent, 1, "PAGE")
        machine.orkas("pkg", "remove", "a", "--yes")
        assert (await run(agent, "sh.sh", "true", skill="b")).count("was stopped") == 2
