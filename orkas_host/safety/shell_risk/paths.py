"""Resolve a command's words to paths, and find those that it must not touch without asking."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from orkas_host.base.paths import SHARED_TEMP, is_within
from orkas_host.safety.guard.rule import MAKE_FOLDER, RUNS_UNCONFINED, WRITE
from orkas_host.safety.sandbox.guard_spec import GuardSpec
from orkas_host.safety.sandbox.paths import caching_follow
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.shell_risk.calls import PathWord, ProgramCall
from orkas_host.safety.shell_risk.risks import Risk, TooComplexError
from orkas_host.safety.shell_risk.words import Word

MAX_PATH = 4096
MAX_FOLDERS = 8

_COPIERS = ("cp", "install", "ln", "mv", "rsync")
_MODIFIERS = ("chmod", "chown", "mv", "patch", "tee", "touch")
_RECURSIVE_READERS = ("7z", "cp", "grep", "rg", "rsync", "scp", "tar", "zip")
_OUTPUT_OPTIONS = {
    **dict.fromkeys(["curl", "sort"], "-o --output"),
    "tar": "-C --directory",
    "unzip": "-d",
    "wget": "-O -P --directory-prefix --output-document",
}
_GIT_CODE_PATH = re.compile(r"/\.git(/|/.*/)(\.git|commondir|config|config\.worktree|hooks)(/|$)")
_STREAM = re.compile(r"/dev/(null|zero|stdin|stdout|stderr|tty|fd/\d+|shm/.*)|\d+|-")
_IN_TEMP = re.compile(r"(/tmp|\$TMPDIR|\$\{TMPDIR(:-/tmp)?\})(/+(?!\.\.?(/|$))[\w.,+=@ -]+)+/?")
_PATH_IN_WORD = re.compile(r"(?:^-\w(?=[/~$.])|[=@]|^file://)(?=([^=@]*))")
_EXPANSION = r"\$\w+|\$\{[^{}]*\}|\$\([^()]*\)|`[^`]*`"

_HIDDEN = Risk("sensitive-path", "touches credentials or a program's private state")
_PLANTED = Risk("sensitive-path", "changes a file that git or an agent runs or obeys")
_OUTSIDE = Risk("sensitive-path", "changes the user's or the system's settings")
_SOCKET = Risk("exfiltration", "opens a connection to another machine")


class PathChecker:
    def __init__(self, workspace: str, protected: ProtectedPaths, home: str, script: str) -> None:
        self._follow = caching_follow()
        self._protected = protected
        self._workspace, self._home = self._follow(workspace)[0], self._follow(home)[0]
        self.deleted: list[str] = []
        """These are the real paths that the command gives to `rm`."""
        sets_temp = re.search(r"(?<![${])TMPDIR", script)
        self._has_own_temp = not sets_temp and not is_within(self._workspace, SHARED_TEMP)
        # A `cd` can fail or end with its subshell, so the folders before it stay possible.
        self._folders = deque([self._workspace], MAX_FOLDERS)

    def risks_of_word(self, path_word: PathWord) -> Iterator[Risk]:
        yield from self._risks_of_naming(path_word.word)
        if path_word.is_written:
            yield from self._risks_of_writing(path_word.word)

    def risks_of_call(self, call: ProgramCall) -> Iterator[Risk]:
        for word in dict.fromkeys(call.words):
            yield from self._risks_of_naming(word)
            if call.name in _RECURSIVE_READERS and {self._home, f"{self._home}/.config"} & self._paths(word):
                yield _HIDDEN
        for word in _written_by(call):
            yield from self._risks_of_writing(word)
        if call.name in ("rm", "unlink") and not all(map(self._is_temp_file, call.parse().operands)):
            yield Risk("destructive", f"deletes files with {call.name}")
            self._note_deleted(call.parse().operands)
        if call.name in ("cd", "pushd"):
            default = Word(self._workspace if call.args else self._home)
            self._change_folder(next(iter(call.parse().operands), default))

    def _note_deleted(self, words: Sequence[Word]) -> None:
        """Record what is deleted, but never the workspace itself or a part of any repo's `.git`."""
        paths = (self._real(self._folders[-1], word.text) for word in words if word.is_literal)
        outside_git = (path for path in paths if "/.git/" not in f"{path.lower()}/")
        self.deleted += [path for path in outside_git if not is_within(self._workspace, path)]

    def exists(self, word: Word) -> bool:
        return word.is_literal and any(map(os.path.lexists, self._paths(word)))

    def _change_folder(self, folder: Word) -> None:
        for base in dict.fromkeys([self._workspace, self._folders[-1]]):
            self._folders.append(self._real(base, self._expanded(folder)[:MAX_PATH]))
        if len(self._folders[-1]) > MAX_PATH:
            raise TooComplexError

    def _risks_of_naming(self, word: Word) -> Iterator[Risk]:
        # Many programs expand the `~` of `--key=~/file` themselves.
        parts = (Word(text, word.is_literal and text[:1] != "~") for text in _PATH_IN_WORD.findall(word.text))
        for part in (word, *parts):
            if re.match(r"/dev/(tcp|udp)/.", part.text):
                yield _SOCKET
            elif any(self._is_hidden(path, part.is_literal) for path in self._paths(part, or_home=True)):
                yield _HIDDEN

    def _risks_of_writing(self, word: Word) -> Iterator[Risk]:
        for path in self._paths(word):
            if _GIT_CODE_PATH.search(path.lower()) or self._runs_unconfined(path):
                yield _PLANTED
            elif self._is_outside(path) and path == self._real(self._folders[-1], self._expanded(word)):
                yield _OUTSIDE

    def _is_outside(self, path: str) -> bool:
        is_open = is_within(path, self._workspace) or path == SHARED_TEMP
        return not is_open and self._protected.is_unwritable_by_scripts(path)

    def _is_temp_file(self, word: Word) -> bool:
        is_plain = not word.can_split and word.is_literal == word.text.startswith("/")
        return self._has_own_temp and is_plain and bool(_IN_TEMP.fullmatch(word.text))

    def _is_hidden(self, path: str, is_literal: bool) -> bool:
        if self._protected.why_hidden(path):
            return True
        fixed, *patterned = re.split(r"[*?\[]", path, maxsplit=1)
        if is_literal or not patterned:
            return False
        candidates = (hidden for hidden in self._protected.hidden if hidden.startswith(fixed))
        return any(_could_be_within(path.split("/"), hidden.split("/")) for hidden in candidates)

    def _paths(self, word: Word, or_home: bool = False) -> set[str]:
        """Return the real paths that a word may mean. With `or_home`, an unknown folder may be the home."""
        text = self._expanded(word)
        if len(text) > MAX_PATH or _STREAM.fullmatch(text):
            return set()
        if or_home and not word.is_literal:
            text = re.sub(rf"^({_EXPANSION})(?=/\.)", lambda _: self._home, text)
        return {self._real(folder, text) for folder in {self._workspace, *self._folders}}

    def _expanded(self, word: Word) -> str:
        if word.is_literal:
            return word.text
        text = re.sub(r"^(~\+|\$PWD\b|\$\{PWD\}|\$\(pwd\))", ".", word.text)
        text = re.sub(r"^\$\{?XDG_CONFIG_HOME\b([^{}/]*\})?", "~/.config", text)
        return re.sub(r"^(~[\w.-]*|\$HOME\b|\$\{HOME\b[^{}]*\})", lambda _: self._home, text)

    def _real(self, folder: str, text: str) -> str:
        path = os.path.join(folder, text).replace("\0", "")
        return self._follow(path.encode(errors="replace").decode())[0]

    def _runs_unconfined(self, path: str) -> bool:
        change = MAKE_FOLDER if os.path.isdir(path) else WRITE
        return is_within(path, self._workspace) and self._guard.why_refused(path, change) == RUNS_UNCONFINED

    @cached_property
    def _guard(self) -> GuardSpec:
        return GuardSpec.of([self._workspace], [self._workspace], [], self._home)


def _could_be_within(patterns: list[str], names: list[str]) -> bool:
    return len(patterns) >= len(names) and all(
        fnmatchcase(name, pattern) and name.startswith(".") == pattern.startswith(".")
        for name, pattern in zip(names, patterns, strict=False)
    )


def _written_by(call: ProgramCall) -> Iterator[Word]:
    if flags := _OUTPUT_OPTIONS.get(call.name):
        yield from call.parse(flags).values(flags)
    if call.name in _MODIFIERS:
        yield from call.parse().operands
    if call.name in ("perl", "sed") and (arguments := call.parse("-e -f")).has("-i --in-place"):
        yield from arguments.operands[0 if arguments.has("-e -f --expression") else 1 :]
    if call.name in _COPIERS:
        flags = "" if call.name == "rsync" else "-t --target-directory"
        arguments = call.parse(flags)
        for target in arguments.values(flags)[-1:] or arguments.operands[-1:]:
            names = (os.path.basename(word.text) for word in arguments.operands if word is not target)
            yield from (target, *(target.part(f"{target.text}/{name}") for name in names))
