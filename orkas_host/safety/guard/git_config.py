"""Judging a git config by its lines. What is not plainly harmless counts as a way to run code."""

import os
import re
from collections.abc import Iterator

Setting = tuple[str, str, str]
"""The last line so far that could open a section, a key, and its value."""

_SECTIONS = """
    advice checkout color commit core diff extensions fetch gc index init maintenance merge pack pull
    push rebase receive submodule tag user
"""
_PLAIN_SECTION = re.compile(rf'\[({"|".join(_SECTIONS.split())}|(branch|remote|submodule) "[^"\\]*")\]')
_PLAIN_KEYS = """
    active auto autocrlf autosetupmerge autosetupremote autostash bare conflictstyle default defaultbranch
    denynonfastforwards description detachedhead email eol fetch ff filemode gh-resolved gpgsign ignorecase
    logallrefupdates longpaths merge mirror name
    objectformat partialclonefilter precomposeunicode promisor quotepath
    rebase refstorage relativeworktrees remote repositoryformatversion safecrlf sharedrepository sparse
    sparsecheckout sparsecheckoutcone symlinks tagopt ui vscode-merge-base worktreeconfig
"""
_PLAIN = frozenset(_PLAIN_KEYS.split())
_ON_A_SERVER = re.compile(r"(https?|ssh|git)://\w|[\w.-]+@\w[\w.-]*:(?!:)")
_REMOVABLE = ("[branch", "[submodule", "[user")
_FIXED = ("bare", "mirror", "objectformat", "refstorage")
_INTO_REMOTE_REFS = re.compile(r"[^:]*:refs/remotes/[^:]*")
_SUBMODULES_CHECKOUT = re.compile(r'(\.\./)+(?!\.)[^"#;~]+')


def values(config: str, section: str, key: str) -> Iterator[str]:
    """`section` is the start of a section's name, so `include` stands for `includeIf` too."""
    for its_section, its_key, value in _settings(config):
        if its_key == key and its_section.lower().startswith(f"[{section}"):
            yield from filter(None, [re.split("[#;]", value)[0].strip().strip('"')])


def is_plain_change(file: str, before: str | None, now: str) -> bool:
    """`before` is None for a repo that holds nothing of the user's."""
    old, new = set(_settings(before or "")), set(_settings(now))
    added = new - old
    if not all(_is_plain(file, each) for each in added):
        return False
    set_again = {(section, key) for section, key, _ in added}
    is_kept = all(each[0].startswith(_REMOVABLE) or each[:2] in set_again for each in old - new)
    return before is None or (is_kept and not _redirects(added, old) and not any(map(_overwrites, added)))


def _is_plain(file: str, setting: Setting) -> bool:
    section, key, value = setting
    if not _PLAIN_SECTION.fullmatch(section) or re.search(r"[\\\r\0]", value):
        return False
    if key == "worktree":
        return _is_submodules_checkout(file, value)
    if key == "url":
        return section.startswith(("[remote", "[submodule"))
    return key in _PLAIN


def _is_submodules_checkout(file: str, value: str) -> bool:
    top, is_submodules, _ = file.partition("/.git/modules/")
    place = os.path.realpath(os.path.join(os.path.dirname(file), value))
    is_inside = place.startswith(f"{top}/") and "/.git/" not in f"{place[len(top) :]}/".lower()
    return bool(is_submodules and _SUBMODULES_CHECKOUT.fullmatch(value)) and is_inside


def _overwrites(setting: Setting) -> bool:
    """Whether git would lose sight of branches, or the user's next fetch or push overwrite them."""
    _, key, value = setting
    return key in _FIXED or (key == "fetch" and not _INTO_REMOTE_REFS.fullmatch(value))


def _redirects(added: set[Setting], old: set[Setting]) -> bool:
    """Whether `git push` would now go elsewhere. A repo on this machine would run its own hooks."""
    had = {section for section, key, _ in old if key == "url" and section.startswith("[remote")}
    urls = [url for section, key, url in added if key == "url" and section.startswith("[remote")]
    if urls and (had or not all(map(_ON_A_SERVER.match, urls))):
        return True
    return any(
        key == "remote" and value != "." and f'[remote "{value}"]' not in had for _, key, value in added
    )


def _settings(config: str) -> Iterator[Setting]:
    section = ""
    for line in (line.strip() for line in config.split("\n")):
        if line.startswith("["):
            section = line
        if line and not line.startswith(("#", ";")) and not _PLAIN_SECTION.fullmatch(line):
            key, _, value = line.partition("=")
            yield section, key.strip().lower(), value.strip()
