"""Judging a git config by its lines. What is not plainly harmless counts as a way to run code."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from orkas_host.safety.sandbox.paths import follow

_PLAIN_SECTION = re.compile(
    r'\[(commit|core|extensions|pull|push|receive|submodule|user|(branch|remote|submodule) "[^"\\]*")\]'
)
_PLAIN_KEYS = """
    active autocrlf autosetupremote bare default email fetch filemode ignorecase logallrefupdates merge name
    objectformat partialclonefilter precomposeunicode promisor rebase refstorage remote
    repositoryformatversion sparsecheckout sparsecheckoutcone symlinks tagopt url vscode-merge-base
    worktreeconfig denynonfastforwards gpgsign mirror sharedrepository
"""
_PLAIN = frozenset(_PLAIN_KEYS.split())
_ON_A_SERVER = re.compile(r"(https?|ssh|git)://\w|[\w.-]+@\w[\w.-]*:(?!:)")


class Setting(NamedTuple):
    section: str
    """The last line so far that could open one."""
    key: str
    value: str


def values(config: str, section: str, key: str) -> Iterator[str]:
    """`section` is the start of a section's name, so `include` stands for `includeIf` too."""
    for setting in _settings(config):
        if setting.key == key and setting.section.lower().startswith(f"[{section}"):
            yield from filter(None, [re.split("[#;]", setting.value)[0].strip().strip('"')])


@dataclass(frozen=True)
class Judge:
    file: str
    is_writable: Callable[[str], bool]

    def is_plain_change(self, before: str | None, now: str) -> bool:
        old, new = set(_settings(before or "")), set(_settings(now))
        added = new - old
        set_again = {(section, key) for section, key, _ in added}
        return (
            all(map(self._is_plain, added))
            and all(each.section.startswith("[branch") or each[:2] in set_again for each in old - new)
            and (before is None or not _redirects(added, old))
        )

    def only_plain(self, config: str) -> str:
        kept = filter(self._is_plain, _settings(config))
        return "".join(f"{section}\n\t{key} = {value}\n" for section, key, value in kept)

    def _is_plain(self, setting: Setting) -> bool:
        if not _PLAIN_SECTION.fullmatch(setting.section) or re.search(r"[\\\r\0]", setting.value):
            return False
        if setting.key == "worktree":  # A submodule's.
            place = follow(os.path.join(os.path.dirname(self.file), setting.value))[0]
            return (
                not re.search(r'["#;~]', setting.value) and self.is_writable(place) and "/.git" not in place
            )
        return setting.key in _PLAIN


def _redirects(added: set[Setting], old: set[Setting]) -> bool:
    """Whether `git push` would now go elsewhere. A repo on this machine would run its own hooks."""
    had_url = {setting.section for setting in old if setting.key == "url"}
    urls = [setting for setting in added if setting.key == "url" and setting.section.startswith("[remote")]
    remotes = had_url | {setting.section for setting in urls}
    return any(url.section in had_url or not _ON_A_SERVER.match(url.value) for url in urls) or any(
        key == "remote" and value != "." and f'[remote "{value}"]' not in remotes for _, key, value in added
    )


def _settings(config: str) -> Iterator[Setting]:
    section = ""
    for line in (line.strip() for line in config.split("\n")):
        if line.startswith("["):
            section = line
        if line and not line.startswith(("#", ";")) and not _PLAIN_SECTION.fullmatch(line):
            key, _, value = line.partition("=")
            yield Setting(section, key.strip().lower(), value.strip())
