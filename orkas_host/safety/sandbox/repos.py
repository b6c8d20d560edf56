"""Where git keeps a checkout's own files, found without running git in a folder that a script has written."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from orkas_host.base.errors import OrkasError
from orkas_host.safety.sandbox import git_config
from orkas_host.safety.sandbox.paths import Access, Sandbox, follow, lineage

MAX_BYTES = 1 << 20
MAX_CONFIGS = 50

_EVERYTHING = Sandbox({"/": Access.READ})


def checkout_of(folder: str) -> str | None:
    return next((each for each in lineage(folder) if os.path.lexists(f"{each}/.git")), None)


def repo_of(folder: str) -> str | None:
    """The folder that holds all that git needs in order to work in `folder`."""
    if (checkout := checkout_of(folder)) is None or os.path.isdir(f"{checkout}/.git"):
        return checkout
    common = git_folders(checkout)[-1]
    return f"{common}/".partition("/.git/")[0].rstrip("/") if os.path.isfile(f"{common}/HEAD") else None


def git_folders(checkout: str) -> list[str]:
    """A checkout's own, and then the one that it shares with other worktrees, if that is another."""
    own = f"{checkout}/.git"
    if os.path.isfile(own):
        own = pointed_at(own, _text(own))
    common = _text(pointer := f"{own}/commondir")
    return [own, pointed_at(pointer, common)] if common else [own]


def with_inner_ones(git_folder: str) -> list[str]:
    """It, and those of its worktrees and submodules."""
    folders = [git_folder]
    for folder in folders:
        folders += [*subfolders(f"{folder}/worktrees"), *_submodules(f"{folder}/modules")]
    return folders


def submodule_checkouts(git_folder: str) -> Iterator[str]:
    for inner in with_inner_ones(git_folder)[1:]:
        for place in git_config.values(_text(f"{inner}/config"), "core", "worktree"):
            yield follow(os.path.join(inner, place))[0]


def named_in_configs(checkout: str, configs: Sequence[str], home: str) -> tuple[list[str], list[str]]:
    """The files that `configs` include, and the folders of hooks that any of them names."""

    def resolved(path: str, base: str) -> str:
        return os.path.join(base, home + path[1:] if path.startswith("~/") else path)

    files, hooks = list(configs), []
    for file in files:
        text = _text(file)
        included = (
            resolved(each, os.path.dirname(file)) for each in git_config.values(text, "include", "path")
        )
        files += [*included][: MAX_CONFIGS - len(files)]
        hooks += [resolved(each, checkout) for each in git_config.values(text, "core", "hookspath")]
    return files[len(configs) :], hooks[:MAX_CONFIGS]


def pointed_at(pointer: str, text: str) -> str:
    target = text.partition("\0")[0].removeprefix("gitdir: ").rstrip("\r\n")
    return follow(os.path.join(os.path.dirname(pointer), target))[0]


def subfolders(folder: str) -> list[str]:
    if not os.path.islink(folder):
        with suppress(OSError):
            return [entry.path for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False)]
    return []


def _submodules(modules: str) -> Iterator[str]:
    queue = subfolders(modules)
    for folder in queue:
        if os.path.lexists(f"{folder}/HEAD"):
            yield folder
        else:
            queue += subfolders(folder)


def _text(path: str) -> str:
    if os.path.isfile(path):
        with suppress(OSError, OrkasError), _EVERYTHING.open(path) as file:
            return os.fsdecode(file.read(MAX_BYTES)).replace("\0", "\n")
    return ""
