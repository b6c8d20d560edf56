"""Making a command line from a skill's instructions work as it stands, from the workspace."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from orkas_host.base.errors import OrkasError
from orkas_host.dependencies.dependency import Dependency, parse
from orkas_host.dependencies.imports import imports_in, shell_imports
from orkas_host.dependencies.inference import read_source
from orkas_host.dependencies.install_lines import NODE_INSTALLER, PYTHON_INSTALLER, packages_in
from orkas_host.safety.shell_risk import parser
from orkas_host.safety.shell_risk.risks import TimeBudget, TooComplexError
from orkas_host.safety.shell_risk.source import ShellSource
from orkas_host.tools.skills.dependencies import CallRequirements
from orkas_host.tools.skills.paths import SkillPaths
from orkas_host.tools.skills.scripts import SCRIPT_SUFFIXES, SHELLS, needs_a_launcher
from orkas_skills.skill import Skill, Tier

MAX_SECONDS = 3

_INTERPRETER = re.compile(rf"python[\d.]*|node|ruby|perl|{'|'.join(SHELLS)}")
_WRITES_ITS_ARGUMENTS = ("echo", "git", "mkdir", "printf", "rm", "tee", "touch")
_WRITES_THE_LAST = ("cp", "install", "ln", "mv", "rsync")
_TAKES_PATTERNS = ("fd", "find", "grep", "rg")
_BEFORE_AN_OUTPUT = re.compile(r"-o|--(out|dest|save|target)[\w-]*")
_BEFORE_A_PATTERN = re.compile(r"-g|-i?(name|path|regex)|--(exclude|filter|glob|ignore|include)[\w-]*")
_FROM_A_FILE = re.compile(r"< *[^\s<>&]*/")
_LONG_OPTION = re.compile(r"--[\w-]+=")
_ABOVE_A_WILDCARD = re.compile(r"[\w./~-]+/(?=[\w.-]*[*?])")
_UV_RUN = re.compile(
    r"uv run(?: (?:(?:--with|--python|-p|--project)[ =]\S+|-q"
    r"|--(?:active|frozen|isolated|locked|no-config|no-project|no-sync|offline|quiet|script)))*"
    r"(?= (?:[^-]|-m? |-$))"
)
_BROWSER_INSTALL = re.compile(r"(npx (-y )?|python3? -m )?playwright install\b.*")

ScriptWords = Callable[[Path], Sequence[str]]
"""The callback returns the words that start one of the skill's scripts."""


class _ShellWord(NamedTuple):
    text: str
    start: int
    end: int


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    definition: str = ""
    """This is a shell function that the text calls."""


class SkillCommandLine:
    def __init__(self, text: str, skill: Skill[Tier], cwd: Path, workspace: Path) -> None:
        self._paths = SkillPaths(skill, cwd, workspace)
        self._cwd = cwd
        self.text = self._paths.without_placeholders(text)
        """The command's risks are judged by this text."""
        self._source = ShellSource(parser.normalize_script(self.text))
        self._commands: list[list[_ShellWord]] = []
        self._other_inputs: list[_ShellWord] = []
        with suppress(TooComplexError):
            self._collect_words(parser.parse(self._source.text, TimeBudget(MAX_SECONDS)))

    def requirements(self) -> CallRequirements:
        """Return what the line needs. Packages are guessed only for the skill's own scripts."""
        run = [each for words in self._commands for each in _with_wrapped(_after_uv(words))]
        named = [word.text for word in map(_script_in, run) if word]
        files = {file: typed for typed in named if (file := self._paths.readable(typed, SCRIPT_SUFFIXES))}
        imports = {file: [*imports_in(file.name, read_source(str(file)))] for file in files}
        runs_code = any(_INTERPRETER.fullmatch(words[0].text) or _script_in(words) for words in run)
        installs = []
        for words in self._commands:
            installs += [*(self._installed_by(words) or ()), *_uv_with_packages(words)]
        return CallRequirements(
            (self.text, self._cwd),
            [each for file, typed in files.items() if self._paths.script(typed) for each in imports[file]],
            [str(self._cwd), *(str(each) for file in files for each in (file.parent, file.parent.parent))],
            [
                *(shell_imports(self.text) if runs_code else ()),
                *(each for file in files for each in imports[file]),
            ],
            installs,
            [words[0].text for words in run if words[0].text != "cd"],
            upgrades=bool(re.search(r" install .*(-U|--upgrade|@latest)\b", self.text)),
        )

    def rewritten(self, launch: ScriptWords) -> str:
        text = self._source.text
        edits = [edit for words in self._commands for edit in self._edits(words, launch)]
        edits += self._input_edits(self._other_inputs)
        edits.sort(reverse=True)
        for edit in edits:
            text = text[: edit.start] + edit.text + text[edit.end :]
        return "".join(each.definition for each in edits) + text

    def _collect_words(self, root: Node) -> None:
        for node in (nodes := [root]):
            nodes += node.named_children
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            if node.type == "command" and parts:
                self._commands.append([self._word(each) for each in parts])
            elif node.type == "file_redirect" and _FROM_A_FILE.match(self._source.text_of(node)):
                self._other_inputs += map(self._word, node.children_by_field_name("destination")[:1])
            elif node.type == "for_statement":
                values = map(self._word, node.children_by_field_name("value"))
                self._other_inputs += (each for each in values if _ABOVE_A_WILDCARD.match(each.text))

    def _word(self, node: Node) -> _ShellWord:
        text = " ".join(word.text for word in self._source.words([node]))
        return _ShellWord(text, node.start_byte, node.end_byte)

    def _edits(self, words: list[_ShellWord], launch: ScriptWords) -> Iterator[_Edit]:
        if self._installed_by(words) is not None:
            yield _Edit(words[0].start, words[-1].end, 'echo "That is in the skill\'s environment."')
            return
        if (run := _after_uv(words))[0] is not words[0]:  # The script's packages are there already.
            yield _Edit(words[0].start, run[0].start, "" if run[0].end > run[0].start else "python ")
        word = _script_in(run)
        script = word and self._paths.script(word.text)
        if word and script and (word is run[0] or (word is run[1] and needs_a_launcher(script))):
            with suppress(OrkasError):
                yield self._launch_edit(run[0], word, launch(script))
        elif word and script:
            yield self._unless_present(word, script)
        yield from self._input_edits(each for each in _inputs(run) if each is not word)

    def _input_edits(self, words: Iterable[_ShellWord]) -> Iterator[_Edit]:
        for word in map(self._path_in, words):
            if found := self._paths.argument(word.text):
                yield self._unless_present(word, found)

    def _path_in(self, word: _ShellWord) -> _ShellWord:
        """Return the part of a word that may be a path: an option's value, or the folder above a wildcard."""
        if option := _LONG_OPTION.match(self._source.text, word.start):
            return _ShellWord(word.text.removeprefix(option[0]), option.end(), word.end)
        if folder := _ABOVE_A_WILDCARD.match(self._source.text, word.start):
            return _ShellWord(folder[0], word.start, folder.end() - 1)
        return word

    def _launch_edit(self, first: _ShellWord, script: _ShellWord, words: Sequence[str]) -> _Edit:
        name, typed = f"_skill_script_{first.start}", self._source.text[script.start : script.end]
        as_typed = self._source.text[first.start : script.end]
        is_there = f"[ -e {typed} ]" if not script.text.startswith("/") else "false"
        body = f'if {is_there}; then {as_typed} "$@"; else {shlex.join(words)} "$@"; fi'
        return _Edit(first.start, script.end, name, f"{name}() {{ {body}; }}; ")

    def _unless_present(self, word: _ShellWord, found: Path) -> _Edit:
        """Use the skill's file unless the word names one by then, as after a `cd` in the line."""
        typed = self._source.text[word.start : word.end]
        choice = f'"$([ -e {typed} ] && printf %s {typed} || printf %s {shlex.quote(str(found))})"'
        return _Edit(word.start, word.end, choice)

    def _installed_by(self, words: list[_ShellWord]) -> list[Dependency] | None:
        """Return what an install line brings, or None if this is none, or is for the user's project."""
        line, texts = _joined(words), [each.text for each in words]
        if _BROWSER_INSTALL.fullmatch(line):
            return [Dependency("node" if line.startswith("npx") else "python", "playwright")]
        if found := re.match(rf"(?:{PYTHON_INSTALLER}) ", line):
            given = self._with_list_read(texts[len(found[0].split()) :])
            return None if "/activate" in self.text else _all_packages(given, is_node=False)
        is_global = not {"-g", "--global", "global"}.isdisjoint(texts)
        has_manifest = (self._cwd / "package.json").exists()
        is_a_project = has_manifest or re.search(r"\bcd |npm init| -D\b| --save", self.text)
        if (found := re.match(rf"(?:{NODE_INSTALLER}) ", line)) and (is_global or not is_a_project):
            return _all_packages(texts[len(found[0].split()) :], is_node=True)
        return None

    def _with_list_read(self, words: list[str]) -> list[str]:
        is_a_list = len(words) == 2 and words[0] in ("-r", "--requirement") and "requirements" in words[1]
        if not (is_a_list and (file := self._paths.readable(words[1], (".txt",)))):
            return words
        lines = (line.partition("#")[0].strip() for line in read_source(str(file)).splitlines())
        return [*filter(None, lines)]


def _joined(words: Sequence[_ShellWord]) -> str:
    return " ".join(each.text.replace(" ", "_") for each in words)


def _after_uv(words: list[_ShellWord]) -> list[_ShellWord]:
    """Return what `uv run` would run. Where uv supplies the interpreter, that is a word of no length."""
    if not (runner := _UV_RUN.match(_joined(words))):
        return words
    first, *rest = words[len(runner[0].split(" ")) :]
    is_for_python = first.text.endswith(".py") or first.text in ("-m", "-")
    return [_ShellWord("python", first.start, first.start), first, *rest] if is_for_python else [first, *rest]


def _with_wrapped(words: list[_ShellWord]) -> Iterator[list[_ShellWord]]:
    """Yield a command, and those among its arguments, as in `timeout 5 python x.py`."""
    yield words
    for at, (word, script) in enumerate(pairwise(words[1:]), 1):
        if _INTERPRETER.fullmatch(word.text) and script.text.endswith(SCRIPT_SUFFIXES):
            yield words[at : at + 2]


def _script_in(words: list[_ShellWord]) -> _ShellWord | None:
    """Return the word that may name the script that a command runs."""
    if not _INTERPRETER.fullmatch(words[0].text):
        return words[0] if "/" in words[0].text or words[0].text.endswith(SCRIPT_SUFFIXES) else None
    for word in words[1:]:
        if word.text in ("-", "-c", "-e", "-m"):
            return None
        if not word.text.startswith("-"):
            return word
    return None


def _inputs(words: list[_ShellWord]) -> Iterator[_ShellWord]:
    """Yield the arguments that may be paths to read."""
    program = words[0].text
    last = -1 if program in _WRITES_THE_LAST else len(words)
    for before, word in pairwise(words[:last]) if program not in _WRITES_ITS_ARGUMENTS else ():
        is_a_value = _LONG_OPTION.match(word.text)
        option = word.text.partition("=")[0] if is_a_value else before.text
        is_a_script = word.text.endswith(SCRIPT_SUFFIXES) and not (is_a_value or program in _TAKES_PATTERNS)
        is_path = "/" in word.text.rstrip("/") or is_a_script or program in ("cd", "ls")
        if is_path and not (_BEFORE_AN_OUTPUT.fullmatch(option) or _BEFORE_A_PATTERN.fullmatch(option)):
            yield word


def _all_packages(words: Sequence[str], *, is_node: bool) -> list[Dependency] | None:
    """Return the packages that the words name, or None if one is a path, a URL or an index."""
    packages = packages_in(words, is_node=is_node)
    return packages if 0 < len(packages) == sum(not each.startswith("-") for each in words) else None


def _uv_with_packages(words: Sequence[_ShellWord]) -> list[Dependency]:
    """Return the packages that `uv run --with` names."""
    runner = _UV_RUN.match(_joined(words))
    lists = re.findall(r"--with[ =](\S+)", runner[0]) if runner else ()
    return [*filter(None, (parse(each) for names in lists for each in re.split(r",(?=[A-Za-z])", names)))]
