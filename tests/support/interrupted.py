"""`interrupted.py N ARGUMENT...` runs orkas, and kills it before its Nth change to data or config."""

import os
import signal
import sys
from itertools import count

from orkas_host.cli.main import main

DATA = tuple(os.path.join(os.environ["ORKAS_HOME"], name) for name in ("data", "config"))
CHANGES = ("os.chmod", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink")

last_step, steps, deletions = int(sys.argv.pop(1)), count(1), 0


def is_step(event, arguments):
    global deletions
    if event in ("os.remove", "os.rmdir") and not os.path.isabs(arguments[0]):
        deletions += 1  # Within a folder that is being deleted, one step stands for ten.
        return deletions % 10 == 2
    if event == "open":
        return str(arguments[0]).startswith(DATA) and arguments[2] & os.O_CREAT
    if event == "os.mkdir" and os.path.isdir(arguments[0]):
        return False
    return event == "subprocess.Popen" or (
        event in CHANGES and any(str(a).startswith(DATA) for a in arguments)
    )


def interrupt(event, arguments):
    if is_step(event, arguments) and next(steps) == last_step:
        os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(interrupt)
main()
