"""The service, which kills itself just before or just after it logs its Nth event."""

import os
import signal
import sys

from orkas_host.conversations.log import LogWriter, encode_event
from orkas_host.service import daemon

left, when = int(sys.argv.pop(1)), sys.argv.pop(1)
append = LogWriter.append


def dying(writer, event):
    global left
    if left := left - 1:
        return append(writer, event)
    line = encode_event(event)
    os.write(writer._file, line if when == "after" else line[: len(line) // 2])
    return os.kill(os.getpid(), signal.SIGKILL)


LogWriter.append = dying
daemon.main()
