"""Write the hook: the script through which a package's launchers start their commands.

A command that an agent starts is confined. One that the user starts is not, and gets its package's secrets.
"""

import shlex
import sys
from contextlib import suppress
from pathlib import Path

from orkas_host.base.atomic import write_atomically
from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.packages.registry import SECRETS_VARIABLE, Package, Registry, secrets_hook

_HELPER = "orkas_host.app.with_secrets"

# It looks for an open run among its ancestors without starting a process, so that the user does not wait.
_WITHOUT_SECRETS = """in_a_run() {{
  [ -n "$ORKAS_BRIDGE_FILE" ] || [ -e {proxy_file} ] && return
  agents=
  for record in {runs}/*.json; do
    [ -r "$record" ] && while read -r key value; do
      [ "$key" = '"pid":' ] && agents="$agents ${{value%,}} "
    done < "$record"
  done
  pid=$PPID
  while [ -n "$agents" ] && [ "${{pid:-0}}" -gt 0 ]; do
    case $agents in *" $pid "*) return; esac
    if [ -r "/proc/$pid/stat" ] && read -r stat < "/proc/$pid/stat"; then
      set -- ${{stat##*) }}
      pid=$2
    else
      set -- $(ps -o ppid= -p "$pid")
      pid=$1
    fi
  done
  return 1
}}
in_a_run 2> /dev/null && {to_helper}
export {variable}={package}
exec "$@"
"""


def write_secrets_hook(folders: Folders, package: str) -> None:
    with locked(folders.locks / "hooks"):
        write_atomically(_file_of(folders, package), _text(folders, package, has_secrets=True))


def has_secrets_hook(folders: Folders, package: str) -> bool:
    return _read(folders, package) == _text(folders, package, True)


def remove_hook(folders: Folders, package: str) -> None:
    _file_of(folders, package).unlink(missing_ok=True)


def add_missing_hooks(folders: Folders) -> None:
    for package in Registry(folders).read_all()[0]:
        add_missing_hook(folders, package)


def add_missing_hook(folders: Folders, package: Package) -> None:
    """A package that has secrets has its hook already, and one without commands needs none."""
    if package.record.release.programs:
        with locked(folders.locks / "hooks"):
            wanted = _text(folders, package.name, False)
            if (present := _read(folders, package.name)) != wanted and not present.startswith("exec "):
                write_atomically(_file_of(folders, package.name), wanted)


def _file_of(folders: Folders, package: str) -> Path:
    return secrets_hook(folders.packages / package)


def _read(folders: Folders, package: str) -> str:
    with suppress(FileNotFoundError):
        return _file_of(folders, package).read_text(encoding="utf-8", errors="replace")
    return ""


def _text(folders: Folders, package: str, has_secrets: bool) -> str:
    python = Path(sys.executable).with_name("python3")  # Whichever name this one was started under.
    words = [python if python.exists() else sys.executable, "-E", "-P", "-m", _HELPER, *folders, package]
    to_helper = f'exec {shlex.join(map(str, words))} "$@"'
    if has_secrets:
        return f"{to_helper}\n"
    quoted = {"proxy_file": folders.command_proxy_file, "runs": folders.runs, "package": package}
    fields = {name: shlex.quote(str(value)) for name, value in quoted.items()}
    return _WITHOUT_SECRETS.format(to_helper=to_helper, variable=SECRETS_VARIABLE, **fields)
