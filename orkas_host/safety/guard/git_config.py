"""Check a change to a git config, line by line. What is not known to be harmless counts as running code."""

import os
import re
from collections.abc import Iterator

Setting = tuple[str, str, str]
"""A setting is the last line before it that could open a section, its key, and its value."""

_SECTIONS = """
    advice checkout color commit core diff extensions fetch gc index init maintenance merge pack pull
    push rebase receive submodule tag user
"""
_HARMLESS_SECTION = re.compile(rf'\[({"|".join(_SECTIONS.split())}|(branch|remote|submodule) "[^"\\]*")\]')
_HARMLESS_KEY_NAMES = """
    active auto autocrlf autosetupmerge autosetupremote autostash bare conflictstyle default defaultbranch
    denynonfastforwards description detachedhead email eol fetch ff filemode gh-resolved gpgsign ignorecase
    logallrefupdates longpaths merge mirror name objectformat partialclonefilter precomposeunicode promisor
    quotepath rebase refstorage relativeworktrees remote repositoryformatversion safecrlf sharedrepository
    sparse sparsecheckout sparsecheckoutcone symlinks tagopt ui vscode-merge-base worktreeconfig
"""
_HARMLESS_KEYS = frozenset(_HARMLESS_KEY_NAMES.split())
_SERVER_URL = re.compile(r"(https?|ssh|git)://\w|[\w.-]+@\w[\w.-]*:(?!:)")
_REMOVABLE_SECTIONS = ("[branch", "[submodule", "[user")
_FIXED_KEYS = ("bare", "mirror", "objectformat", "refstorage")
_INTO_REMOTE_REFS = re.compile(r"[^:]*:refs/remotes/[^:]*")
_SUBMODULES_CHECKOUT = re.compile(r'(\.\./)+(?!\.)[^"#;~]+')


def values(config: str, section: str, key: str) -> Iterator[str]:
    """Yield a key's values. `section` is a prefix, so `include` stands for `includeIf` too."""
    for found_section, found_key, value in _parse_settings(config):
        if found_key == key and found_section.lower().startswith(f"[{section}"):
            yield from filter(None, [re.split("[#;]", value)[0].strip().strip('"')])


def is_harmless_change(file: str, before: str | None, after: str) -> bool:
    """Return whether a change is harmless. `before` is None for a repo with nothing of the user's."""
    old, new = set(_parse_settings(before or "")), set(_parse_settings(after))
    added = new - old
    if not all(_is_harmless(file, entry) for entry in added):
        return False
    set_again = {(section, key) for section, key, _ in added}
    is_kept = all(entry[0].startswith(_REMOVABLE_SECTIONS) or entry[:2] in set_again for entry in old - new)
    is_risky = _redirects_push(added, old) or any(map(_endangers_branches, added))
    return before is None or (is_kept and not is_risky)


def _is_harmless(file: str, setting: Setting) -> bool:
    section, key, value = setting
    if not _HARMLESS_SECTION.fullmatch(section) or re.search(r"[\\\r\0]", value):
        return False
    if key == "worktree":
        return _is_submodules_checkout(file, value)
    if key == "url":
        return section.startswith(("[remote", "[submodule"))
    return key in _HARMLESS_KEYS


def _is_submodules_checkout(file: str, value: str) -> bool:
    top, is_submodules, _ = file.partition("/.git/modules/")
    target = os.path.realpath(os.path.join(os.path.dirname(file), value))
    is_inside = target.startswith(f"{top}/") and "/.git/" not in f"{target[len(top) :]}/".lower()
    return bool(is_submodules and _SUBMODULES_CHECKOUT.fullmatch(value)) and is_inside


def _endangers_branches(setting: Setting) -> bool:
    """Return whether git would lose sight of branches, or the user's next fetch or push overwrite them."""
    _, key, value = setting
    return key in _FIXED_KEYS or (key == "fetch" and not _INTO_REMOTE_REFS.fullmatch(value))


def _redirects_push(added: set[Setting], old: set[Setting]) -> bool:
    """Return whether `git push` would now go elsewhere. A repo on this machine would run its own hooks."""
    old_remotes = {section for section, key, _ in old if key == "url" and section.startswith("[remote")}
    urls = [url for section, key, url in added if key == "url" and section.startswith("[remote")]
    if urls and (old_remotes or not all(map(_SERVER_URL.match, urls))):
        return True
    remotes = [value for _, key, value in added if key == "remote" and value != "."]
    return any(f'[remote "{remote}"]' not in old_remotes for remote in remotes)


def _parse_settings(config: str) -> Iterator[Setting]:
    section = ""
    for line in (line.strip() for line in config.split("\n")):
        if line.startswith("["):
            section = line
        if line and not line.startswith(("#", ";")) and not _HARMLESS_SECTION.fullmatch(line):
            key, _, value = line.partition("=")
            yield section, key.strip().lower(), value.strip()
