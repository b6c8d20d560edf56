"""Patterns in git's syntax. A stranger's `.gitignore` must not be able to hold up the host."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import regex
from pathspec.pattern import RegexMatchResult
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from orkas_host.base.errors import OrkasError

MAX_GLOBS = 100
MATCH_SECONDS = 0.25

_CLASSES = {
    "alnum": "A-Za-z0-9",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t",
    "upper": "A-Z",
}


class _TimedPattern(GitIgnoreSpecPattern):
    """A pattern that matches with a time limit. The library's own uses `re`, which cannot be interrupted."""

    def __init__(self, line: str) -> None:
        super().__init__(line)
        self._regex = self.regex and regex.compile(self.regex.pattern)

    def match_file(self, file: Any) -> RegexMatchResult | None:
        try:
            match: Any = self._regex and self._regex.search(file, timeout=MATCH_SECONDS)
        except TimeoutError as error:
            raise OrkasError("slow_pattern", f"The pattern {self} takes too long. Use the shell.") from error
        return RegexMatchResult(match) if match else None

    def matches(self, file: str, *, by_folder: bool) -> bool:
        """Return whether the file matches or, with `by_folder`, a folder above it."""
        return bool((found := self.match_file(file)) and (by_folder or not found.match.lastgroup))


class IgnoreFile:
    """Malformed lines are skipped, as git does. The library would refuse the file."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._patterns: list[tuple[_TimedPattern, bool]] = []
        for line in (regex.sub(r"(?<!\\) +$", "", line) for line in reversed([*lines])):
            with suppress(ValueError, regex.error):
                plain = regex.sub(
                    r"\[:(\w+):\]", lambda name: _CLASSES.get(name[1], ""), line.removesuffix("/")
                )
                if (pattern := _TimedPattern(plain)).include is not None:
                    self._patterns.append((pattern, line.endswith("/")))
        texts = {_longest_literal(str(pattern.pattern)) for pattern, _ in self._patterns}
        self._literals = re.compile("|".join(["(?!)", *map(re.escape, texts)]))

    def ignores(self, path: str, *, is_folder: bool) -> bool | None:
        """Return the verdict of the last line about this very path, whatever holds for the folders above it.

        Most paths hold no line's text, and are not matched at all.
        """
        for pattern, is_for_folders in self._patterns if self._literals.search(path) else ():
            if (is_folder or not is_for_folders) and pattern.matches(path, by_folder=False):
                return pattern.include
        return None


def _longest_literal(line: str) -> str:
    """Return a text that every path has which the pattern matches."""
    plain = line.removeprefix("!").partition("[")[0].partition("\\")[0]
    return max(regex.split(r"[*?/\s]", plain), key=len)


def matcher(glob: str) -> Callable[[str], bool]:
    """Return a test for paths below the folder that is searched. A leading `!` negates it."""
    if glob == "*":
        return lambda _file: True
    wanted = regex.sub(r"^\./", "/", glob.removeprefix("!")) or "*"
    is_negated, by_folder = glob.startswith("!"), glob.startswith("!") or glob.endswith("/")
    try:
        patterns = [*map(_TimedPattern, islice(_without_braces(wanted), MAX_GLOBS))]
    except (ValueError, regex.error, RecursionError) as error:
        raise OrkasError("bad_pattern", f"`{glob[:200]}` is not a valid glob: {error}.") from error
    return lambda file: any(each.matches(file, by_folder=by_folder) for each in patterns) != is_negated


def rooted(path: str, glob: str) -> tuple[str, str]:
    """Move a glob's leading folders into the path. Brackets count as a folder's name, as in `app/[id]`."""
    fixed, slash, _ = regex.split(r"[*?{]", glob)[0].rpartition("/")
    if glob.startswith("!") or not slash or "/" not in glob.rstrip("/"):
        return path, glob
    rest = glob[len(fixed) :]
    return os.path.join(path, fixed or "/"), "*" if rest == "/" else rest


def _without_braces(glob: str) -> Iterator[str]:
    if not (found := regex.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        yield glob
        return
    for choice in found[1].split(","):
        yield from _without_braces(glob[: found.start()] + choice + glob[found.end() :])
