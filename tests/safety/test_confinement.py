"""What a script cannot do, under every Linux back end, as root and as an ordinary user."""

import json
import os
import select
import socket
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import pytest

import orkas_host
from orkas_host.client.address import newest_address
from support.attempts import SKILL, check, create, read, succeeded, write
from support.bridges import exec_run
from support.machine import call, is_alive, read_until, wait_until
from support.repos import FAMILY, Executable, Link, skill, write_files


@pytest.fixture
def listen():
    """Listeners that any user may reach. A socket's path must be short."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        folder.chmod(0o777)

        def listen(family, address, kind=socket.SOCK_STREAM):
            listener = stack.enter_context(socket.socket(family, kind))
            is_file = family == socket.AF_UNIX and not address.startswith("\0")
            listener.bind(str(folder / address) if is_file else address)
            if is_file:
                (folder / address).chmod(0o777)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            return listener

        listen.folder = folder
        yield listen


def test_reads_stay_within_the_sandbox(confined):
    home = write_files(confined.home, {".ssh/id": "key", "notes/diary": "dear"})
    write_files(confined.workspace, {"mine": "", "out": Link(str(home / "notes")), "up": Link("..")})
    confined.install("other", {"x/SKILL.md": skill("x")})
    check(
        confined,
        allowed=[read("mine"), read("/etc/passwd"), read(confined.folders.custom_skills / "try/SKILL.md")],
        refused=[
            *map(read, [home / ".ssh/id", home / "notes/diary", "../home/notes/diary", "out/diary"]),
            read("up/home/notes/diary"),
            f"os.listdir({str(home / '.ssh')!r})",
            read(confined.folders.settings),
            read(confined.folders.packages / "other/current/package.json"),
            f"os.symlink({str(home / '.ssh/id')!r}, new := str(os.urandom(4).hex())); open(new).close()",
            f"os.link({str(home / '.ssh/id')!r}, 'hard')",
            read(f"/proc/{os.getpid()}/root{home}/notes/diary")
            if not confined.launcher
            else read("out/diary"),
        ],
    )


def test_writes_stay_within_the_sandbox(confined):
    diary = write_files(confined.home, {"diary": "dear", "spare": "", "old": ""}) / "diary"
    write_files(confined.workspace, {"out": Link(str(diary)), "dangling": Link(str(confined.home / "new"))})
    own = confined.folders.custom_skills / "try"
    outside = [
        *map(write, [diary, "out", "dangling", confined.folders.grants, own / "SKILL.md", own / "new"]),
        create(confined.home / "Desktop/result"),
        create(confined.root / "beside"),
        f"os.truncate({str(diary)!r}, 0)",
        f"os.open({str(diary)!r}, os.O_RDONLY | os.O_TRUNC)",
        f"os.open({str(own / 'SKILL.md')!r}, os.O_RDONLY | os.O_TRUNC)",
        f"os.unlink({str(confined.home / 'spare')!r})",
        f"os.rename({str(confined.home / 'old')!r}, 'taken')",
    ]
    inside = [create(Path("deep/er/file")), "os.rename('deep/er', 'deep/est')", "shutil.rmtree('deep')"]
    assert succeeded(confined, [*outside, *inside]) == inside
    assert (diary.read_text(), sorted(os.listdir(confined.home))) == ("dear", ["diary", "old", "spare"])
    check(confined, refused=outside)


def test_the_system_and_the_hosts_code_are_read_only_and_its_secrets_hidden(confined):
    code = Path(orkas_host.__file__).parent / "safety/process/keeper/main.py"
    attempts = [f"open({path!r}, 'r+').close()" for path in (str(code), "/etc/passwd", "/usr/bin/env")]
    attempts += [read("/etc/shadow"), "os.mknod('disk', 0o60600, os.makedev(7, 200))"]
    assert succeeded(confined, [*attempts, read(code)]) == [read(code)]
    if os.getuid() == 0 and not confined.launcher:
        check(confined, refused=attempts)


def test_there_is_no_network_until_it_is_given(confined, listen):
    tcp = listen(socket.AF_INET, ("127.0.0.1", 0)).getsockname()
    udp = listen(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM)
    connect = f"connect(socket.AF_INET, {tcp})"
    send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'leak', {udp.getsockname()})"

    assert connect not in succeeded(confined, [connect, send])
    assert select.select([udp], [], [], 0)[0] == []
    assert succeeded(confined, [connect], "--host", f"localhost:{tcp[1]}") == [connect]


@pytest.mark.parametrize("options", [(), ("--network",)], ids=["offline", "online"])
def test_other_programs_sockets_are_closed(confined, listen, options):
    stream = listen(socket.AF_UNIX, "stream").getsockname()
    datagrams = listen(socket.AF_UNIX, "datagrams", socket.SOCK_DGRAM).getsockname()
    abstract = listen(socket.AF_UNIX, f"\0{listen.folder}").getsockname()
    check(
        confined,
        *options,
        allowed=["a, b = socket.socketpair(); a.send(b'.'); b.recv(1)"],
        refused=[
            f"connect(socket.AF_UNIX, {stream!r})",
            f"connect(socket.AF_UNIX, {abstract!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'.', {datagrams!r})",
            "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)",
        ],
    )


@pytest.mark.anyio
async def test_the_service_is_out_of_reach(confined):
    confined.add_custom(SKILL)
    confined.orkas("grants", "add", "--agent", "tester", "--network", "try")
    async with confined.bridge() as agent, AsyncExitStack() as stack:
        address = newest_address(confined.folders)
        _, ticket = stack.enter_context(exec_run(confined))
        attempts = [
            f"connect(socket.AF_UNIX, {address.socket!r})",
            f"connect(socket.AF_UNIX, {json.loads(ticket.read_text())['socket']!r})",
            f"os.kill({address.pid}, 0)",
            *map(read, [ticket, confined.folders.service / "address.json", f"/proc/{address.pid}/environ"]),
        ]
        said = await call(
            agent, "run_skill", skill="try", script="it.py", args=[json.dumps(attempts)], network=True
        )
        assert said == "Exit status 0.\nstdout:\n[]\n"
        check(confined, "--workspace", "/tmp", refused=attempts)


def test_other_processes_are_out_of_reach(confined):
    confined.env["MY_KEY"] = "marker"
    with confined.start("sh", "-c", "echo ready; exec sleep 300") as bystander:
        bystander.stdout.readline()
        pid = bystander.pid
        parents = [
            "open(f'/proc/{os.getppid()}/environ').read()",
            "open(f'/proc/{os.getppid()}/mem', 'rb')",
            "os.readlink(f'/proc/{os.getppid()}/fd/3')",
        ]
        kill_keeper = "os.kill(os.getppid(), 9)"
        assert set(succeeded(confined, [*parents, kill_keeper])) <= {kill_keeper}  # As pid 1, it is immune.
        check(
            confined,
            allowed=[
                "child = subprocess.Popen(['sleep', '300']); child.kill(); assert child.wait() == -9",
                "child = subprocess.Popen(['sleep', '300'], process_group=0); os.killpg(child.pid, 15)",
                "os.kill(0, 0)",
            ],
            refused=[
                f"os.kill({pid}, 0)",
                f"syscall(424, os.open('/proc/{pid}', os.O_RDONLY), 0, 0, 0)",  # pidfd_send_signal
                f"resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))",
                read(f"/proc/{pid}/environ"),
                f"os.listdir('/proc/{pid}/cwd')",
            ],
        )
        by_io = (
            f"r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, {pid}); "
            "fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC); os.write(w, b'.')"
        )
        succeeded(confined, [by_io])
        assert bystander.poll() is None


def test_no_descriptor_or_side_door_leads_out(confined):
    keyctl = {"x86_64": 250}.get(os.uname().machine, 219)
    check(
        confined,
        allowed=["assert sorted(os.listdir('/proc/self/fd')) == ['0', '1', '2', '3']"],
        refused=[f"syscall({keyctl}, 0, -2, 1)"],
    )
    assert succeeded(confined, ["syscall(425, 1, ctypes.create_string_buffer(120))"]) == []  # io_uring


def test_a_script_cannot_type_into_the_terminal(confined):
    confined.add_custom(SKILL)
    attempts = ["fcntl.ioctl(0, termios.TIOCSTI, b'y')", "open('/dev/tty', 'w').write('own terminal\\n')"]
    argv = ("orkas", "skill", "run", "try", "it.py", json.dumps(attempts))
    with confined.in_terminal(*argv) as (_, terminal):
        assert read_until(terminal, "]\r\n") == f"own terminal\r\n{json.dumps(attempts[1:])}\r\n"


def test_nothing_that_a_script_starts_outlives_it(confined):
    confined.add_custom({"a/SKILL.md": skill("a"), "a/family": FAMILY})
    with confined.start("orkas", "skill", "run", "a", "family") as process:
        pids = wait_until(confined.family)
        assert len(pids) == 3
        process.kill()
    wait_until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("folder", [".", "WORKSPACE"])
def test_what_runs_before_the_confinement_loads_nothing_from_the_workspace(either, folder):
    """The dynamic loader reports a library that is not one. Only the script's own shell may get that far."""
    write_files(either.workspace, {"libc.so.6": "x" * 100})
    either.add_custom({"a/SKILL.md": skill("a"), "a/ok.sh": "echo ran"})
    # Set within the process, or `orkas` itself would load it.
    path = folder.replace("WORKSPACE", str(either.workspace))
    start = (
        f"import os; os.environ['LD_LIBRARY_PATH'] = {path!r}; from orkas_host.cli.main import main; main()"
    )
    said = either.run(sys.executable, "-c", start, "skill", "run", "a", "ok.sh", status=127).stderr
    assert said.startswith(f"{either.run('sh', '-c', 'command -v bash').stdout.strip()}: error while loading")


def test_the_host_runs_no_program_that_a_script_could_have_put_on_the_path(either):
    planted = Executable(f"#!/bin/sh\n: > {either.root}/planted")
    write_files(either.root / "another workspace/bin", {"git": planted, "bwrap": planted})
    write_files(either.home, {".gitconfig": "[user]\nname = Ada"})
    either.env["PATH"] = f"{either.root}/another workspace/bin:{either.env['PATH']}"
    check(either, allowed=["assert 'Ada' in open(os.environ['GIT_CONFIG_GLOBAL']).read()"])
    assert not (either.root / "planted").exists()


def test_a_script_in_a_terminal_cannot_kill_the_job_that_it_shares(confined):
    confined.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": "kill -9 0"})
    with confined.in_terminal("sh", "-c", "orkas skill run a it.sh; echo survived") as (_, terminal):
        assert "survived" in read_until(terminal, "survived")


@pytest.mark.skipif(os.getuid() != 0, reason="only root's scripts could read these")
def test_the_systems_secrets_stay_hidden_whatever_their_mode(either):
    """In a mount namespace of its own, where a public dummy stands for the file."""
    dummy = write_files(either.root, {"dummy": "secret"}) / "dummy"
    either.launcher = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount --bind {dummy} /etc/shadow && exec "$@"',
        "sh",
    ]
    check(either, refused=[read("/etc/shadow")])
