"""Loaded into every command under test. Records each process that the launcher did not start."""

import os
import sys

_STARTS = {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen"}
# Click asks Bash for its version.
_MAY_START = {"orkas_host.safety.process.spawn", "click.shell_completion"}


def _record(event, arguments):
    if event not in _STARTS:
        return
    frame = sys._getframe()
    modules = []
    while frame := frame.f_back:
        modules.append(getattr(frame.f_globals.get("__spec__"), "name", ""))
    if any(name.startswith("orkas_") for name in modules) and _MAY_START.isdisjoint(modules):
        with open(os.path.join(os.environ["HOME"], "strays.log"), "a") as log:
            print(event, arguments[:2], modules, file=log)


sys.addaudithook(_record)
