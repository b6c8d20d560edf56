"""The keeper makes a script's changes to files for it, and the script must not be able to tell."""

import json
import sys

import pytest

from support.attempts import succeeded
from support.machine import read_until
from support.repos import skill, write_files

SCRIPT = """
import ctypes, errno, fcntl, json, os, signal, subprocess, sys, threading
from os import *
from builtins import open as file

def outcome(code):
    try:
        *steps, last = code.split("; ")
        exec("; ".join(steps), globals())
        result = eval(last)
        return "ok" if last.startswith("open(") else repr(result)
    except OSError as error:
        return errno.errorcode[error.errno]

def tree():
    paths = sorted(f"{top}/{name}" for top, *names in walk(".") for name in sum(names, []))
    sizes = [path.isfile(each) and path.getsize(each) for each in paths]
    return [(each, oct(lstat(each).st_mode), lstat(each).st_nlink) for each in paths], sizes

print(json.dumps([[(code, outcome(code)) for code in json.loads(sys.argv[1])], tree()]))
"""
NEW = "O_WRONLY | O_CREAT"
CALLS = [
    f"umask(0o027); write(open('a', {NEW}, 0o666), b'abc')",
    "mkdir('d'); mkdir('d/e/', 0o711); umask(0); mkdir('open', 0o1777)",
    *(f"mkdir({name!r})" for name in ("d", "a", "a/b", "none/b", "", ".", "d/..", "x" * 300, "y/" * 3000)),
    *(f"open({name!r}, {NEW})" for name in ("d", "a/", "new/", "a/b", "none/b", "", "d/../d/./f", "\udcff")),
    f"open('a', {NEW} | O_EXCL)",
    "open('none', O_WRONLY)",
    "open('a', O_WRONLY | O_DIRECTORY)",
    "open('a', O_RDONLY | O_CREAT)",
    "fcntl.fcntl(open('a', O_WRONLY | O_APPEND), fcntl.F_GETFL) & (O_APPEND | O_NONBLOCK | O_ACCMODE)",
    "get_inheritable(ctypes.CDLL(None).open(b'a', O_RDWR)), get_inheritable(open('a', O_RDWR))",
    "close(number := open('a', O_RDWR)); open('a', O_RDWR) == number",
    "symlink('b', 'dangling'); symlink('loop', 'loop'); symlink(getcwd() + '/d/e', 'far')",
    f"open('dangling', {NEW} | O_EXCL)",
    f"open('dangling', {NEW} | O_NOFOLLOW)",
    *(f"open({name!r}, {NEW})" for name in ("dangling", "loop", "loop/a", "far/g", "far/../h")),
    f"open('i', {NEW}, dir_fd=open('d', O_RDONLY))",
    f"open('i', {NEW}, dir_fd=999)",
    f"open('i', {NEW}, dir_fd=open('a', O_RDONLY))",
    "ctypes.CDLL(None).mkdir(1, 0)",
    "truncate('dangling', 5), truncate('a', 1)",
    "truncate('d', 0)",
    "link('a', 'twin'), link('dangling', 'link twin', follow_symlinks=False)",
    "link('a', 'twin')",
    "link('d', 'folder twin')",
    "link(f'/proc/self/fd/{open(\"d\", O_WRONLY | O_TMPFILE, 0o640)}', 'was temp', src_dir_fd=0)",
    "rename('twin', 'd/twin'), rename('d/e', 'd/renamed')",
    *(f"rename{pair}" for pair in [("none", "x"), ("d", "a"), ("a", "d"), ("d", "d/in"), ("a", "x/")]),
    "[ctypes.CDLL(None).renameat2(-100, b'a', -100, b'b', flags) for flags in (2, 1)]",
    *(f"unlink({name!r})" for name in ("d", "none", "a/", "loop")),
    *(f"rmdir({name!r})" for name in ("d", "a", "d/.", "far", "open/")),
    "chmod('dangling', 0o751), fchmod(open('a', O_RDONLY), 0o604)",
    "chmod('none', 0)",
    "mkfifo('fifo'); open('fifo', O_WRONLY | O_NONBLOCK)",
    "reader = subprocess.Popen('touch waited; cat fifo > got', shell=True); file('fifo', 'w').write('x')",
    "reader.wait()",
    "ends = pipe(); write(open(f'/dev/fd/{ends[1]}', O_WRONLY), b'x'); read(ends[0], 1)",
    "file('script', 'w').write('#!/bin/sh'); chmod('script', 0o700); subprocess.call('./script')",
    "ctypes.CDLL(None).prctl(4, 0); mkdir('though not dumpable')",
    "mkdir('gone'); top = getcwd(); chdir('gone'); rmdir('../gone'); mkdir('a')",
    "chdir(top)",
]


def test_each_call_gives_what_it_gives_unconfined(confined):
    confined.add_custom({"a/SKILL.md": skill("a"), "a/it.py": SCRIPT})
    too_new = ("d/twin", "O_TMPFILE", "d/in", "truncate") if confined.abi == 1 else ()
    calls = [each for each in CALLS if not any(word in each for word in too_new)]
    got = json.loads(confined.orkas("skill", "run", "a", "it.py", "--", json.dumps(calls)).stdout)
    confined.workspace = write_files(confined.root / "plain", {})
    unconfined = json.loads(confined.run(sys.executable, "-c", SCRIPT, json.dumps(calls)).stdout)
    assert dict(got[0]) == dict(unconfined[0])
    assert got[1] == unconfined[1]


def test_the_keeper_opens_nothing_of_its_own_for_a_script(confined):
    own = ["mem", "fd/3", "fd/4", "fd/5", "root/dev/null"]
    threads = "sorted(map(int, os.listdir(f'/proc/{os.getppid()}/task')))"
    opening = [f"open(f'/proc/%d/{name}' % {threads}[{at}], 'r+b').close()" for name in own for at in (0, -1)]
    listing = f"open('a', 'w').close(); assert len({threads}) == 2"
    assert succeeded(confined, [listing, *opening]) == [listing]


def test_a_fifos_writer_that_was_killed_is_gone_for_its_reader(either):
    script = "mkfifo f; timeout -s KILL 0.3 sh -c 'echo a > f'; echo b > f & cat f"
    either.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": script})
    assert either.orkas("skill", "run", "a", "it.sh").stdout == "b\n"


def test_signals_repeat_no_change(either):
    storm = (
        "import signal; signal.signal(signal.SIGALRM, lambda *_: None); "
        "signal.siginterrupt(signal.SIGALRM, False); "
        "signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005); "
        "[(os.mkdir('a'), open('a/b', 'x').close(), os.unlink('a/b'), os.rmdir('a')) for _ in range(300)]; "
        "signal.setitimer(signal.ITIMER_REAL, 0)"
    )
    assert succeeded(either, [storm]) == [storm]


@pytest.mark.parametrize("in_terminal", [False, True])
def test_a_script_gets_the_terminal_that_is_its_own(machine, in_terminal):
    script = """
import os, pty
pid, terminal = pty.fork()
if not pid:
    os.write(os.open("/dev/tty", os.O_WRONLY), b"inner")
    os._exit(0)
print("heard", os.read(terminal, 9).decode())
"""
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.py": script})
    if not in_terminal:
        assert machine.orkas("skill", "run", "a", "it.py").stdout == "heard inner\n"
        return
    with machine.in_terminal("orkas", "skill", "run", "a", "it.py") as (_, terminal):
        assert read_until(terminal, "\n") == "heard inner\r\n"
