"""`with_listener.py COMMAND...` runs COMMAND below a seccomp listener, as WSL's mirrored networking does.

A process can have only one, so the keeper cannot supervise anything there.
"""

import os
import struct
import subprocess
import sys

from orkas_host.safety.process.keeper import lockdown
from orkas_host.safety.sandbox.backends.seccomp import seccomp_call

ALLOW_ALL = struct.pack("=HBBI", 0x06, 0, 0, 0x7FFF0000)
SET_NO_NEW_PRIVS = 38

if os.getuid():
    lockdown.call("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
listener = lockdown.install_seccomp(seccomp_call(), ALLOW_ALL, listen=True)
sys.exit(subprocess.call(sys.argv[1:]))
