"""`offline.py COMMAND...` runs COMMAND in a network namespace that has only loopback."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

NEW_USERS, NEW_NETWORK = 0x10000000, 0x40000000
SET_FLAGS, UP_AND_RUNNING = 0x8914, 0x41

user, group = os.getuid(), os.getgid()
if ctypes.CDLL(None, use_errno=True).unshare(NEW_NETWORK | (NEW_USERS if user else 0)):
    sys.exit(
        f"Real agents are run only without a network, and unshare failed: {os.strerror(ctypes.get_errno())}"
    )
if user:
    for name, text in {
        "setgroups": "deny",
        "uid_map": f"{user} {user} 1",
        "gid_map": f"{group} {group} 1",
    }.items():
        Path("/proc/self", name).write_text(text)
with socket.socket() as handle:
    fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
os.execvp(sys.argv[1], sys.argv[1:])
