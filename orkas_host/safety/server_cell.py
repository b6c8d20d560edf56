"""What a local MCP server gets: the user's files and network, without the host's state or any credentials."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from orkas_host.base.atomic import write_atomically
from orkas_host.base.folders import Folders, private
from orkas_host.safety.confinement.cell import Backend, Cell
from orkas_host.safety.sandbox.paths import Access, Sandbox
from orkas_host.safety.sandbox.protected import Protected, host_code, secrets_in_temp

_CACHES = {
    "npm_config_cache": ".npm",
    "UV_CACHE_DIR": ".cache/uv",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "UV_TOOL_DIR": ".local/share/uv/tools",
}
_NPM_SECRET = re.compile(r"(?i)^[^=]*(auth|token|passw|key)|://[^/\s]*@")
_BUS = re.compile(r"unix:path=([^,;]+)")


def fit_out_server(
    folders: Folders, name: str, backend: Backend, environment: Mapping[str, str], named: Sequence[str]
) -> tuple[Cell, dict[str, str]]:
    """`named` are the paths in its config, which it gets even if they hold credentials."""
    own = os.path.realpath(private(private(folders.server_caches) / name))
    sandbox = Sandbox(_rules(folders, environment, named) | {own: Access.WRITE})
    enforced, home = backend.enforced(sandbox), environment.get("HOME", "")

    def is_writable(path: str) -> bool:
        """Landlock lets nothing be made directly in a folder that holds a hidden one."""
        return enforced.by_rules(os.path.realpath(path)) == Access.WRITE

    variables = {each: f"{own}/{each}" for each in _CACHES if not is_writable(f"{home}/{_CACHES[each]}")}
    if not sandbox.by_rules(os.path.realpath(npmrc := f"{home}/.npmrc")):
        variables |= _npm_settings(Path(npmrc), Path(f"{own}.{os.urandom(4).hex()}"), own)
    temp = environment.get("TMPDIR", "/tmp")
    temp = temp if os.path.isdir(temp) and is_writable(temp) else str(private(Path(own, "tmp")))
    return Cell(sandbox, "/", temp, network=True, sockets=True, listable=["/"]), variables


def _rules(folders: Folders, environment: Mapping[str, str], named: Iterable[str]) -> dict[str, Access]:
    for folder in (*folders, folders.keys):  # Or the server could be the one to create them.
        private(folder)
    protected = Protected(folders, environment)
    hidden = (*protected.hidden, *secrets_in_temp(), *map(os.path.realpath, _sessions_sockets(environment)))
    installed = map(os.path.realpath, (folders.packages, folders.environments, folders.bin))
    opened = (path for path in map(os.path.realpath, named) if protected.holds_credentials(path))
    rules = {
        **dict.fromkeys((*host_code(), *installed), Access.READ),
        **dict.fromkeys(hidden, Access.NONE),
        **dict.fromkeys((*opened, *protected.checkouts), Access.WRITE),
    }
    return {"/": Access.WRITE} | {path: access for path, access in rules.items() if os.path.lexists(path)}


def _sessions_sockets(environment: Mapping[str, str]) -> Iterator[str]:
    """The keyring is behind the session's bus."""
    yield f"/run/user/{os.getuid()}"
    yield from _BUS.findall(environment.get("DBUS_SESSION_BUS_ADDRESS", ""))
    yield from filter(None, [environment.get("SSH_AUTH_SOCK")])


def _npm_settings(users: Path, draft: Path, own: str) -> dict[str, str]:
    """Without its registry, `npx` would fetch a stranger's package of the same name."""
    with suppress(OSError):
        lines = users.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
        write_atomically(draft, "".join(line for line in lines if not _NPM_SECRET.search(line)))
        return {"NPM_CONFIG_USERCONFIG": str(draft.replace(f"{own}/npmrc"))}
    return {}
