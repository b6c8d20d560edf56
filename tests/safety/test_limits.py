"""One script cannot take the machine's memory, processes or disk, nor pass its limits on to another's."""

import os
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from anyio.to_thread import run_sync

from orkas_host.conversations.store import ConversationStore
from support.connectors import add, using
from support.machine import call, program, wait_until
from support.providers import Say
from support.repos import skill, write_files
from support.scripted import bash

pytestmark = pytest.mark.anyio

FILL = 'cat /dev/zero > "$TMPDIR/big"'


@pytest.fixture
def disk(machine):
    """The host's folders are on it."""
    disk = write_files(Path(machine.env["ORKAS_HOME"]), {})
    if subprocess.run([program("mount"), "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk]).returncode:
        pytest.skip("a file system cannot be mounted")
    yield disk
    machine.shut_down()
    subprocess.run([program("umount"), "--lazy", disk], check=True)


def with_scripts(machine, **scripts):
    machine.add_custom({"a/SKILL.md": skill("a"), **{f"a/{name}.sh": text for name, text in scripts.items()}})


async def run(agent, name, **options):
    return await call(agent, "run_skill", skill="a", script=f"{name}.sh", **options)


@pytest.mark.parametrize(
    ("setting", "script", "says"),
    [
        ("memory", "python3 -c 'import time; a = b\"x\" * (90 << 20); time.sleep(300)'", "50 MiB of memory"),
        ("memory", "for n in {1..6}; do perl -e '$a = 1 x 15e6; sleep 300' & done; wait", "50 MiB of memory"),
        ("processes", "for n in {1..60}; do sleep 300 & done; wait", "over 50 processes"),
        ("temp", 'head -c 60M /dev/zero > "$TMPDIR/big"; sleep 300', "temp files took over 50 MiB"),
    ],
)
async def test_a_script_is_stopped_at_a_limit(either, setting, script, says):
    either.orkas("config", f"limits.{setting}", "50")
    with_scripts(either, over=script, after='test ! -e "$TMPDIR/big"')
    async with either.bridge() as agent:
        said = await run(agent, "over", fails=True)
        assert said.startswith("Stopped, because")
        assert f"{says} (the setting limits.{setting})" in said
        assert await run(agent, "after") == "Exit status 0."
    assert says in either.orkas("skill", "run", "a", "over.sh", status=137).stderr


def test_memory_that_forks_share_counts_once(either):
    either.orkas("config", "limits.memory", "100")
    sharing = "$a = 1 x 3e7; for (1..8) { fork or do { sleep 1; exit } } 1 while wait > 0"
    with_scripts(either, forks=f"perl -e '{sharing}'")
    either.orkas("skill", "run", "a", "forks.sh")


@pytest.mark.parametrize("script", [FILL, f"{FILL}; sleep 300", 'cat /dev/zero > "$XDG_CACHE_HOME/big"'])
async def test_a_script_that_fills_the_disk_disables_no_agent(disk, either, script):
    with_scripts(either, fill=script, write='echo kept > "$TMPDIR/result"', read='cat "$TMPDIR/result"')
    async with either.bridge() as agent, either.bridge("--agent", "other") as other:
        await run(other, "write")
        said = await run(agent, "fill", fails=True)
        assert ("were filling the disk" in said, "has been emptied" in said) == (True, True)
        assert (await run(other, "read")).endswith("kept\n")
        await run(agent, "write")
    either.orkas("doctor", "--repair")


async def test_space_is_reclaimed_from_runs_that_have_ended_and_never_from_one_in_use(disk, machine):
    keep = 'head -c 8M /dev/zero > "$TMPDIR/mine"'
    waiting = f'{keep}; touch began; until [ -e go ]; do sleep 0.01; done; test -s "$TMPDIR/mine"'
    with_scripts(machine, keep=keep, waiting=waiting, check='test -s "$TMPDIR/mine"', any="true")
    async with machine.bridge() as idle:
        await run(idle, "keep")
        with machine.start("orkas", "skill", "run", "a", "waiting.sh") as running:
            await run_sync(wait_until, (machine.workspace / "began").exists)
            ended = write_files(machine.folders.script_temps / "ended/tmp", {})
            subprocess.run(["cp", "/dev/zero", ended / "big"], capture_output=True)
            machine.orkas("skill", "run", "a", "any.sh")
            (machine.workspace / "go").touch()
            assert (running.wait(), ended.exists()) == (0, False)
        await run(idle, "check")


@pytest.mark.parametrize("command", [["doctor", "--repair"], ["run", "Go"]])
def test_a_disk_that_a_killed_script_has_filled_is_freed(disk, machine, command):
    left = write_files(machine.folders.script_temps / "killed/tmp", {})
    subprocess.run(["cp", "/dev/zero", left / "big"], capture_output=True)
    result = machine.orkas(*command, status=0 if "doctor" in command else 1)
    assert "No space" not in result.stdout + result.stderr
    assert not left.exists()


def test_doctor_names_a_disk_that_something_else_has_filled(disk, machine):
    machine.orkas("grants", "add", "--folder", machine.workspace)
    subprocess.run(["cp", "/dev/zero", disk / "big"], capture_output=True)
    assert f"The disk mounted at {disk} is full" in machine.orkas("doctor", status=1).stdout


async def test_saved_output_is_bounded_and_the_oldest_goes(machine):
    machine.orkas("config", "limits.output", "4")
    with_scripts(machine, long="yes | head -c 1M", endless="yes")
    async with machine.bridge() as agent:
        paths = [(await run(agent, "long")).split("saved in ")[1].split(" ...")[0] for _ in range(5)]
        assert [*map(os.path.exists, paths)] == [False, False, True, True, True]
        assert "printed over 2 MiB (half of the setting limits.output)" in await run(
            agent, "endless", fails=True
        )


async def test_a_running_jobs_log_is_not_deleted(agent, machine):
    machine.orkas("config", "limits.output", "1")
    log = (await agent.does(bash("echo quiet; sleep 300", background=True))).rpartition("goes to ")[2]
    for _ in range(3):
        await agent.does(bash("yes | head -c 400k"))
    assert Path(log).read_text() == "quiet\n"


async def test_output_does_not_fill_the_disk(disk, agent):
    assert "its output was filling the disk" in await agent.fails(bash("yes"))
    await agent.does(bash("head -c 10M /dev/zero > $TMPDIR/big"))


@pytest.mark.parametrize("first", ["limited", "free"])
async def test_a_script_has_its_own_agents_nice_value_and_ulimit(machine, user, first):
    with_scripts(machine, show="echo $(nice) $(ulimit -n) $(ulimit -Hf)")
    free = machine.run("bash", machine.folders.custom_skills / "a/show.sh").stdout
    plain = machine.launcher
    launchers = {
        "free": plain,
        "limited": [*plain, "nice", "-n", "5", "prlimit", "--nofile=300", "--fsize=10240000"],
    }
    wanted = {"free": free, "limited": f"{os.nice(0) + 5} 300 10000\n"}
    async with AsyncExitStack() as stack:
        agents = {}
        for name in sorted(launchers, key=lambda each: each != first):
            machine.launcher = launchers[name]
            agents[name] = await stack.enter_async_context(machine.bridge())
        machine.launcher = plain
        assert {
            name: (await run(each, "show")).split("stdout:\n")[1] for name, each in agents.items()
        } == wanted


async def test_a_server_has_its_own_agents_nice_value(machine):
    add(machine)
    plain, said = machine.launcher, []
    async with AsyncExitStack() as stack:
        for launcher in (plain, [*plain, "nice", "-n", "5"]):
            machine.launcher = launcher
            agent = await stack.enter_async_context(machine.bridge())
            await using(agent, "python", code="import os; open('nice', 'w').write(str(os.nice(0)))")
            said.append(int((machine.workspace / "nice").read_text()))
        machine.launcher = plain
    assert said == [os.nice(0), os.nice(0) + 5]


@pytest.mark.slow
async def test_a_service_gives_way_and_goes_on_with_its_open_conversation(machine, provider):
    provider.add_to(machine, "openai")
    with_scripts(machine, show="nice")
    provider.otherwise = lambda _body: Say("", [("bash", {"command": "touch began; sleep 300"})])
    with machine.start("nice", "-n", "5", "orkas", "run", "Go", stdin=subprocess.DEVNULL) as batch:
        await run_sync(wait_until, (machine.workspace / "began").exists)
        async with machine.bridge() as agent:
            assert (await run(agent, "show")).endswith(f"stdout:\n{os.nice(0)}\n")
        [id] = ConversationStore(machine.folders).ids()
        assert machine.json("conversation", "stop", id)["stopped"]
        batch.wait()
