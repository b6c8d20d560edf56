"""A local server's lasting private home, with links to what the server may use of the user's."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from orkas_host.base.atomic import write_atomically
from orkas_host.base.paths import is_within
from orkas_host.safety.process.inherited_variables import without_logins
from orkas_host.safety.sandbox import toolchains
from orkas_host.safety.sandbox.paths import PATH_ONLY, open_without_links

INDEX_SETTINGS = (".npmrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml")
_NPM_SECRET = re.compile(r"(?im)^[^=\n]*(auth|token|passw|key).*\n?")
_ADDED_TO = (
    ".cache/ms-playwright",
    ".cache/puppeteer",
    ".local/share/uv/python",
    "Library/Caches/ms-playwright",
)
"""Tools download into these, so each of their entries gets a link of its own."""
_NOT_LINKED = (".local/share/uv/tools",)


def copy_index_settings(users_home: str, folder: Path) -> dict[str, str]:
    """Copy the user's index settings without logins, and return each copy by its path in the home folder.

    Without the user's index, `npx` or `uvx` would fetch a stranger's package of the same name.
    """
    copies = {}
    for name in INDEX_SETTINGS:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            text = without_logins(Path(users_home, name).read_text(encoding="utf-8-sig", errors="replace"))
            copy = folder / name.replace("/", "-")
            write_atomically(copy, _NPM_SECRET.sub("", text) if name == ".npmrc" else text)
            copies[name] = str(copy)
    return copies


def copy_npx_package(command: Sequence[str], users_home: str, cache: Path) -> None:
    """Copy a server from the user's `npx` cache, since some keep their data beside their code there."""
    wanted = next((word for word in command[1:] if not word.startswith("-")), "")
    if os.path.basename(command[0]) != "npx" or os.path.lexists(cache):
        return
    name = wanted[:1] + wanted[1:].partition("@")[0]
    for manifest in Path(users_home, ".npm/_npx").glob("*/package.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if [*json.loads(manifest.read_bytes())["dependencies"]] == [name]:
                shutil.copytree(manifest.parent, cache / "_npx" / manifest.parent.name, symlinks=True)


def links_to_toolchains(users_home: str) -> Iterator[tuple[str, str]]:
    paths = (*toolchains.in_home(users_home), *toolchains.version_files(users_home))
    for path in filter(os.path.exists, paths):
        name = os.path.relpath(path, users_home)
        if name in _ADDED_TO:
            yield from ((f"{name}/{each}", f"{path}/{each}") for each in os.listdir(path) if each[0] != ".")
        elif name not in _NOT_LINKED:
            yield name, path


def links_to_given(users_home: str, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the links by which `~/Documents` in a server's config means the user's."""
    for path in paths:
        if path == users_home:
            yield from ((each, f"{path}/{each}") for each in os.listdir(path) if each[0] != ".")
        elif is_within(path, users_home):
            yield os.path.relpath(path, users_home), path


def make_links(home: str, links: Mapping[str, str]) -> None:
    """Make the links, without replacing the server's files or following a link that it has made."""
    for name in sorted(links):
        *folders, last = name.split("/")
        with suppress(OSError), ExitStack() as stack:
            stack.callback(os.close, parent := open_without_links(home, PATH_ONLY))
            for folder in folders:
                with suppress(FileExistsError):
                    os.mkdir(folder, 0o700, dir_fd=parent)
                parent = os.open(folder, PATH_ONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                stack.callback(os.close, parent)
            with suppress(FileNotFoundError):
                if os.readlink(last, dir_fd=parent) != links[name]:
                    os.unlink(last, dir_fd=parent)
            os.symlink(links[name], last, dir_fd=parent)
