"""The files in a writable folder that git and agents run, unasked and unconfined."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from orkas_host.base.errors import OrkasError
from orkas_host.safety.sandbox.paths import Access, Sandbox, follow

MAX_BYTES = 1 << 20
POINTERS = (".git", "commondir")
"""Files that say where a repo's own folder is."""

_OF_AGENTS = """
    .claude/hooks .claude/settings.json .claude/settings.local.json .codex/config.toml .codex/hooks.json
    .cursor/hooks.json .cursor/mcp.json .gemini/settings.json .mcp.json .opencode/plugin .opencode/plugins
    .vscode/mcp.json .vscode/tasks.json opencode.json opencode.jsonc
"""
_OF_GIT = ("commondir", "config", "config.worktree", "hooks")
_HOOKS_PATH = re.compile(r'^\s*hookspath\s*=\s*"?([^"\n;#]*[^"\s;#])', re.IGNORECASE | re.MULTILINE)


def guarded_in(root: str, sandbox: Sandbox) -> set[str]:
    """Those of `root` and of the repos directly in it, with the links that lead to them."""
    paths = [f"{root}/{name}" for name in _OF_AGENTS.split()]
    for checkout in (root, *_subfolders(root)):
        if os.path.lexists(f"{checkout}/.git"):
            paths += _of_checkout(checkout, sandbox)
    paths += [entry.path for folder in paths for entry in _entries(folder) if entry.is_symlink()]
    reached = (each for real, links in map(follow, paths) for each in (real, *links))
    return {path for path in reached if sandbox.by_rules(path) == Access.WRITE}


def pointed_at(pointer: str, text: str) -> str:
    return follow(os.path.join(os.path.dirname(pointer), text.removeprefix("gitdir: ").rstrip("\r\n")))[0]


def _of_checkout(checkout: str, sandbox: Sandbox) -> Iterator[str]:
    folders = [dot_git := f"{checkout}/.git"]
    if os.path.isfile(dot_git):
        yield dot_git
        folders = [pointed_at(dot_git, _text(dot_git, sandbox))]
    for folder in folders:
        yield from (f"{folder}/{name}" for name in _OF_GIT)
        for hooks in _HOOKS_PATH.findall(_text(f"{folder}/config", sandbox)):
            # Husky's stubs in `_` run the scripts beside that folder.
            yield os.path.join(checkout, hooks.removesuffix("/_"))
        common = _text(f"{folder}/commondir", sandbox)
        more = [*_subfolders(f"{folder}/worktrees"), *_submodules(f"{folder}/modules")]
        more += [pointed_at(f"{folder}/commondir", common)] if common else []
        if sandbox.by_rules(os.path.realpath(folder)) == Access.WRITE:
            folders += [each for each in map(os.path.realpath, more) if each not in folders]


def _submodules(modules: str) -> Iterator[str]:
    queue = _subfolders(modules)
    for folder in queue:
        if os.path.lexists(f"{folder}/HEAD"):
            yield folder
        else:
            queue += _subfolders(folder)


def _subfolders(folder: str) -> list[str]:
    return [entry.path for entry in _entries(folder) if entry.is_dir(follow_symlinks=False)]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _text(path: str, sandbox: Sandbox) -> str:
    with suppress(OSError, OrkasError), sandbox.open(path) as file:
        return os.fsdecode(file.read(MAX_BYTES).partition(b"\0")[0])
    return ""
