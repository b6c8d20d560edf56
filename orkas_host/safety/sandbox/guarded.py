"""The files in a writable folder that git and agents run, unasked and unconfined."""

import os
from collections.abc import Iterator
from contextlib import suppress

from orkas_host.base.errors import OrkasError
from orkas_host.safety.sandbox import git_config
from orkas_host.safety.sandbox.paths import Access, Sandbox, follow, follower, lineage

MAX_BYTES = 1 << 20
POINTERS = (".git", "commondir")
"""Files that say where a repo's own folder is."""
CONFIGS = ("config", "config.worktree")

_OF_AGENTS = """
    .claude/hooks .claude/settings.json .claude/settings.local.json .codex/config.toml .codex/hooks.json
    .cursor/hooks.json .cursor/mcp.json .gemini/settings.json .mcp.json .opencode/plugin .opencode/plugins
    .vscode/mcp.json .vscode/tasks.json opencode.json opencode.jsonc
"""
_OF_GIT = ("commondir", *CONFIGS, "hooks")


def by_name(root: str) -> list[str]:
    """Those of `root` and of the repos directly in it. No file's content has a say in this."""
    # The folder above counts if `root` is such as `.claude` itself.
    projects = [root, *([os.path.dirname(root)] if os.path.basename(root).startswith(".") else [])]
    paths = [f"{project}/{name}" for project in projects for name in _OF_AGENTS.split()]
    checkouts = [folder for folder in _subfolders(root) if os.path.lexists(f"{folder}/.git")]
    for checkout in (root, *checkouts):
        paths.append(f"{checkout}/HEAD")  # With one, git takes the folder itself for a repo.
        if os.path.isfile(dot_git := f"{checkout}/.git"):
            paths.append(dot_git)
        elif os.path.lexists(dot_git):
            paths += _in_git_folder(dot_git)
    return paths


def with_all_they_lead_to(paths: list[str], sandbox: Sandbox) -> set[str]:
    """Real paths, and the links on the way to them, as far as a script could write them."""
    found: set[str] = set()
    queue, look = list(paths), follower()
    for path in queue:
        real, links = look(path)
        found.update(links)
        if real not in found and os.path.lexists(real):
            queue += _led_to(path, sandbox)
        found.add(real)
    return {path for path in found if sandbox.by_rules(path) == Access.WRITE}


def pointed_at(pointer: str, text: str) -> str:
    target = text.partition("\0")[0].removeprefix("gitdir: ").rstrip("\r\n")
    return follow(os.path.join(os.path.dirname(pointer), target))[0]


def repo_of(folder: str) -> str | None:
    """The folder that holds all that git needs in order to work in `folder`."""
    checkout = next((each for each in lineage(folder) if os.path.lexists(f"{each}/.git")), None)
    if checkout and os.path.isfile(pointer := f"{checkout}/.git"):
        target = pointed_at(pointer, _text(pointer, Sandbox({checkout: Access.READ})))
        repo = target.partition("/.git/")[0] if "/.git/" in target else target.rpartition("/worktrees/")[0]
        return repo if repo and os.path.isfile(f"{target}/HEAD") else None
    return checkout


def _led_to(path: str, sandbox: Sandbox) -> list[str]:
    folder, name = os.path.split(path)
    if os.path.isdir(path):
        return [entry.path for entry in _entries(path) if entry.is_symlink()]
    if name == "HEAD":
        return _in_git_folder(folder) if os.path.isdir(f"{folder}/objects") else []
    if name in POINTERS:
        return _in_git_folder(pointed_at(path, _text(path, sandbox)))
    if name.endswith((".json", ".jsonc", ".toml")):
        return []
    text = _text(path, sandbox)
    # Husky's stubs in `_` run the scripts beside that folder.
    hooks = [each.removesuffix("/_") for each in git_config.values(text, "core", "hookspath")]
    return [
        *(os.path.join(folder.removesuffix("/.git"), each) for each in hooks),
        *(os.path.join(folder, each) for each in git_config.values(text, "include", "path")),
    ]


def _in_git_folder(top: str) -> list[str]:
    folders = [top]
    for folder in folders:
        folders += [*_subfolders(f"{folder}/worktrees"), *_submodules(f"{folder}/modules")]
    return [f"{folder}/{name}" for folder in folders for name in _OF_GIT]


def _submodules(modules: str) -> Iterator[str]:
    queue = _subfolders(modules)
    for folder in queue:
        if os.path.lexists(f"{folder}/HEAD"):
            yield folder
        else:
            queue += _subfolders(folder)


def _subfolders(folder: str) -> list[str]:
    entries = [] if os.path.islink(folder) else _entries(folder)
    return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _text(path: str, sandbox: Sandbox) -> str:
    with suppress(OSError, OrkasError), sandbox.open(path) as file:
        return os.fsdecode(file.read(MAX_BYTES)).replace("\0", "\n")
    return ""
