"""For root: `as_ordinary_user.py MACHINE FOLDER... -- COMMAND...` runs COMMAND as `nobody`, who gets MACHINE.

Python, the clone and pytest's folders may lie where only root can go. So in a private mount
namespace, each such folder is replaced by an open one that holds only those.
"""

import ctypes
import os
import stat
import sys
from pathlib import Path

NOBODY = 65534
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000

libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    assert result == 0, os.strerror(ctypes.get_errno())


def mount(source, target, kind, flags):
    check(libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None))


split = sys.argv.index("--")
machine, *_ = needed = [Path(path).resolve() for path in (*sys.argv[1:split], sys.base_prefix)]
for path in (machine, *machine.rglob("*")):
    if os.path.lexists(path):
        os.lchown(path, NOBODY, NOBODY)
for stream in range(3):
    if stat.S_ISFIFO(os.fstat(stream).st_mode):  # Or /dev/stdout could not be opened.
        os.fchown(stream, NOBODY, NOBODY)

check(libc.unshare(CLONE_NEWNS))
mount("none", "/", None, MS_REC | MS_PRIVATE)
handles = {path: os.open(path, os.O_PATH) for path in needed}
for path in needed:
    for folder in reversed(path.parents):
        if folder.exists() and not folder.stat().st_mode & 0o001:
            mount("tmpfs", folder, b"tmpfs", 0)
            folder.chmod(0o755)
    if not path.exists():
        path.mkdir(parents=True)
        mount(f"/proc/self/fd/{handles[path]}", path, None, MS_BIND | MS_REC)

os.chdir(os.getcwd())
os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)
os.execvp(sys.argv[split + 1], sys.argv[split + 1 :])
