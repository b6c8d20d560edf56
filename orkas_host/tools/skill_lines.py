"""Making a command line from a skill's instructions work as it stands, from the workspace.

Authors write it for the skill's own folder, or for the place where some agent would have installed that.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from orkas_host.base.errors import OrkasError
from orkas_host.dependencies.dependency import Dependency, parse
from orkas_host.dependencies.imports import Import, imports_in, shell_imports
from orkas_host.dependencies.inference import read_source
from orkas_host.dependencies.install_lines import NODE_INSTALLER, PYTHON_INSTALLER, packages_in
from orkas_host.safety.shell_risk import parser
from orkas_host.safety.shell_risk.risks import Budget, TooComplexError
from orkas_host.safety.shell_risk.source import Source
from orkas_host.tools.scripts import SCRIPT_SUFFIXES, SHELLS, needs_a_launcher
from orkas_host.tools.skill_dependencies import Uses
from orkas_skills.placeholders import plugin_root
from orkas_skills.skill import Skill, Tier

MAX_SECONDS = 3

_PLACEHOLDER = re.compile(
    r"(?i)(\$?\{baseDir\}|\$?\{(?:[\w-]*skill[\w-]*|CLAUDE_PLUGIN_ROOT)\}|\$(?:\w*skill\w*|CLAUDE_PLUGIN_ROOT)"
    r"|(?<!<)<[\w-]*skill[\w-]*>)((?:/[\w.-]*\w|/\.\.(?=/))+)"
)
_INSTALLED = r"(?<![\w./])(?:(?:~|\$\{?(?:CODEX_)?HOME\}?|/root)(?:/\.[\w-]+)*/skills|/mnt/skills/\w+)"
"""These are the places outside a project in which other hosts keep skills."""
_MAKES_ITS_ARGUMENTS = ("echo", "git", "mkdir", "printf", "rm", "tee", "touch")
_UV_RUN = re.compile(r"uv run(?: (?:--(?:with|python|project|directory)[ =]\S+|-[\w-]+))*(?= )")
_BROWSER_INSTALL = re.compile(r"(npx (-y )?|python3? -m )?playwright install\b.*")

Launch = Callable[[Path], Sequence[str]]
"""It returns the words that start one of the skill's scripts."""


class _Word(NamedTuple):
    text: str
    start: int
    end: int


class SkillLine:
    def __init__(self, text: str, skill: Skill[Tier], cwd: Path, workspace: Path) -> None:
        self._workspace = workspace
        self._skill = skill
        self._cwd = cwd
        names = "|".join(map(re.escape, self._names))
        installed = re.sub(rf"{_INSTALLED}/(?:{names})(?=/\w)", "{baseDir}", text)
        self.text = _PLACEHOLDER.sub(self._path_for, installed)
        """This has no placeholder that a shell would misread, and is what the risks are judged by."""
        self._source = Source(parser.prepared(self.text))
        self._commands: list[list[_Word]] = []
        with suppress(TooComplexError):
            self._commands = [*self._commands_in(parser.parse(self._source.text, Budget(MAX_SECONDS)))]

    def uses(self) -> Uses:
        files = [
            file
            for words in self._commands
            for word in words
            if (file := self._readable(word.text, SCRIPT_SUFFIXES))
        ]
        imports: list[Import] = [*shell_imports(self.text)]
        imports += [each for file in files for each in imports_in(file.name, read_source(str(file)))]
        written = {Path(name).stem for name in re.findall(r"> *([\w./-]+\.py)\b", self.text)}
        folders = [
            str(self._cwd),
            *(str(each) for file in files for each in (file.parent, file.parent.parent)),
        ]
        return Uses(
            (self.text, self._cwd),
            [each for each in imports if each.top not in written],
            folders,
            [
                each
                for words in self._commands
                for each in [*(self._installed_by(words) or ()), *_given_to_uv(words)]
            ],
            [words[0].text for words in self._commands if words[0].text not in ("cd", "uv")],
        )

    def rewritten(self, launch: Launch) -> str:
        text = self._source.text
        edits = [each for words in self._commands for each in self._edits(words, launch)]
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text

    @property
    def _names(self) -> tuple[str, str]:
        return self._skill.name, self._skill.folder.name

    def _path_for(self, placeholder: re.Match[str]) -> str:
        """A real path that would need quotes is given in a form that is then rewritten like any other."""
        name, rest = placeholder[1], placeholder[2]
        bases = (self._skill.folder, plugin_root(self._skill))[:: -1 if "PLUGIN" in name else 1]
        base = next((each for each in bases if os.path.exists(f"{each}{rest}")), None)
        if base is None and name.startswith("$") and "baseDir" not in name:
            return placeholder[0]
        base = base or self._skill.folder
        if shlex.quote(str(base)) == str(base):
            return f"{base}{rest}"
        return f"skills/{self._names[0]}/{os.path.relpath(base, self._skill.folder)}{rest}"

    def _skills_own(self, typed: str) -> Path | None:
        is_real = typed.startswith(f"{self._skill.shelf.root}/") and os.path.isfile(typed)
        return Path(typed) if is_real else self._in_skill(typed)

    def _commands_in(self, root: Node) -> Iterator[list[_Word]]:
        for node in (nodes := [root]):
            nodes += node.named_children
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            if node.type == "command" and parts:
                texts = (" ".join(word.text for word in self._source.words([each])) for each in parts)
                yield [
                    _Word(text, each.start_byte, each.end_byte)
                    for text, each in zip(texts, parts, strict=True)
                ]

    def _edits(self, words: list[_Word], launch: Launch) -> Iterator[tuple[int, int, str]]:
        if self._installed_by(words) is not None:
            yield words[0].start, words[-1].end, 'echo "That is provided by the skill\'s environment."'
            return
        if runner := _UV_RUN.match(_joined(words)):  # The script's packages are there already.
            skipped = len(runner[0].split(" "))
            yield (
                words[0].start,
                words[skipped].start,
                "python " if words[skipped].text.endswith(".py") else "",
            )
            words = (
                words[skipped:] if not words[skipped].text.endswith(".py") else [words[0], *words[skipped:]]
            )
        first, *arguments = words
        second = self._skills_own(arguments[0].text) if arguments else None
        if first.text in (*SHELLS, "node") and second and needs_a_launcher(second):
            yield first.start, arguments.pop(0).end, shlex.join(launch(second))
        elif (
            ("/" in first.text or first.text.endswith(SCRIPT_SUFFIXES))
            and (script := self._skills_own(first.text))
            and script.is_file()
        ):
            with suppress(OrkasError):
                yield first.start, first.end, shlex.join(launch(script))
        for word in arguments if first.text not in _MAKES_ITS_ARGUMENTS else ():
            is_path = "/" in word.text or word.text.endswith(SCRIPT_SUFFIXES) or first.text == "cd"
            if is_path and (found := self._in_skill(word.text)):
                yield word.start, word.end, self._unless_present(word, found)

    def _unless_present(self, word: _Word, found: Path) -> str:
        """The line may first change its folder, or make a file of that name."""
        typed = self._source.text[word.start : word.end]
        return f'"$([ -e {typed} ] && printf %s {typed} || printf %s {shlex.quote(str(found))})"'

    def _in_skill(self, typed: str) -> Path | None:
        """Return the skill's file that a path means, if the path leads to nothing as it is."""
        if re.search(r"[\n\0*?`]|\$\(", typed) or len(typed) > 1000 or os.path.lexists(self._cwd / typed):
            return None
        folder, parts = self._skill.folder, typed.split("/")
        candidates = [
            folder.joinpath(*parts[at + 1 :]) for at, name in enumerate(parts) if name in self._names
        ]
        candidates += [
            folder.parent.joinpath(*parts[at + 1 :]) for at, name in enumerate(parts[:-1]) if name == "skills"
        ]
        if not typed.startswith(("/", "~", "$", "-")):
            bases = (folder, folder / "scripts", plugin_root(self._skill), self._skill.shelf.root)
            candidates += [base / typed for base in bases]
        real = (Path(os.path.normpath(each)) for each in candidates)
        inside = (
            each
            for each in real
            if each.is_relative_to(self._skill.shelf.root) or each.is_relative_to(folder)
        )
        return next(filter(os.path.exists, inside), None)

    def _readable(self, typed: str, suffixes: tuple[str, ...]) -> Path | None:
        """This runs unconfined, so it reads only plain files of the workspace and of the skill's package."""
        if not typed.endswith(suffixes) or "\0" in typed:
            return None
        real = Path(os.path.realpath(self._in_skill(typed) or self._cwd / typed))
        roots = (self._skill.folder.resolve(), self._skill.shelf.root.resolve(), self._workspace)
        inside = next((real.relative_to(each) for each in roots if real.is_relative_to(each)), None)
        is_plain = (
            inside and real.name.endswith(suffixes) and not any(each[0] == "." for each in inside.parts)
        )
        return real if is_plain and os.path.isfile(real) else None

    def _installed_by(self, words: list[_Word]) -> list[Dependency] | None:
        """Return what an install line brings, or None if this is none, or is for the user's project."""
        line = _joined(words)
        if _BROWSER_INSTALL.fullmatch(line):
            return [Dependency("node" if line.startswith("npx") else "python", "playwright")]
        if found := re.match(rf"(?:{PYTHON_INSTALLER}) ", line):
            given = self._with_lists_read([each.text for each in words[len(found[0].split()) :]])
            return None if "/activate" in self.text else _all_packages(given, is_node=False)
        is_global = any(each.text in ("-g", "--global", "global") for each in words)
        found = re.match(rf"(?:{NODE_INSTALLER}) ", line)
        if found and (
            is_global
            or not ((self._cwd / "package.json").exists() or re.search(r"\bcd |npm init", self.text))
        ):
            return _all_packages([each.text for each in words[len(found[0].split()) :]], is_node=True)
        return None

    def _with_lists_read(self, words: list[str]) -> list[str]:
        is_a_list = len(words) == 2 and words[0] in ("-r", "--requirement") and "requirements" in words[1]
        if not (is_a_list and (file := self._readable(words[1], (".txt",)))):
            return words
        return [
            *filter(None, (line.partition("#")[0].strip() for line in read_source(str(file)).splitlines()))
        ]


def _joined(words: Sequence[_Word]) -> str:
    return " ".join(each.text.replace(" ", "_") for each in words)


def _all_packages(words: Sequence[str], *, is_node: bool) -> list[Dependency] | None:
    """A line with a path, a URL or an index of its own runs as it is."""
    packages = packages_in(words, is_node=is_node)
    return packages if 0 < len(packages) == sum(not each.startswith("-") for each in words) else None


def _given_to_uv(words: Sequence[_Word]) -> list[Dependency]:
    runner = _UV_RUN.match(_joined(words))
    lists = re.findall(r"--with[ =](\S+)", runner[0]) if runner else ()
    return [*filter(None, (parse(each) for names in lists for each in re.split(r",(?=[A-Za-z])", names)))]
