"""Find the third-party modules that source code imports. It is not parsed, since it may be a fragment."""

import re
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

_LONG_STRING = re.compile(r'""".*?"""|' r"'''.*?'''", re.DOTALL)
_PYTHON = re.compile(
    r"^([ \t]*+)(?:from +([A-Za-z_][\w.]*+) +import +\(?(\w*)"
    r"""|import +((?:[A-Za-z_][\w.]*+(?: +as +\w++)?(?:, *)?)++) *(?:[#'";].*)?$)""",
    re.MULTILINE,
)
_NODE = re.compile(
    r"""^([ \t]*+)(?![/*])(?!import type )(?:[^\n'"`]{0,300}?)(?:\brequire\(|\bimport\(|\bfrom|^import) *"""
    r"""['"]((?:@[a-z0-9][\w.-]*+/)?[a-z0-9][\w.-]*+)(?:/[^'"\n]*+)?['"]""",
    re.MULTILINE,
)
_TEMPLATE_HEREDOC = re.compile(
    r"""\bcat\b[^\n|]*<<-? *['"]?(\w+)[^\n|]*\n.*?^\s*\1$""", re.MULTILINE | re.DOTALL
)
"""A script's here-document that becomes a file is a template for the user's project."""
_EXITS = re.compile(r"\b(exit\(|raise\b|SystemExit)")
STANDARD_MODULES = sys.stdlib_module_names | {"__main__", "annotationlib", "compression", "distutils", "imp"}
_NODE_NAMES = """
    assert async_hooks buffer bun child_process cluster console constants crypto dgram diagnostics_channel dns
    domain events fs http http2 https inspector module net os path perf_hooks process punycode querystring
    readline repl stream string_decoder timers tls tty url util v8 vm wasi worker_threads zlib
"""
_NODE_BUILTINS = frozenset(_NODE_NAMES.split())
_NEARBY = 2000
"""The block around an import is looked for within this many characters."""


class Import(NamedTuple):
    kind: Literal["python", "node"]
    module: str
    is_eager: bool = True
    """This is true if the code fails at its start without the module."""
    is_optional: bool = False
    """This is true if the code goes on without the module."""

    @property
    def top(self) -> str:
        return self.module.partition(".")[0] if self.kind == "python" else self.module


def without_long_strings(text: str) -> str:
    """Empty the triple-quoted strings, which hold examples and templates."""
    return _LONG_STRING.sub('""', text)


def python_imports(text: str) -> Iterator[Import]:
    text = without_long_strings(text.replace("\r\n", "\n").removeprefix("\ufeff"))
    for match in _PYTHON.finditer(text):
        listed = [word.split()[0] for word in (match[4] or "").split(",") if word.strip()]
        modules = [f"{match[2]}.{match[3]}".rstrip(".")] if match[2] else listed
        if modules := [module for module in modules if module.partition(".")[0] not in STANDARD_MODULES]:
            blocks = [*_blocks_around(text, match.start(), len(match[1]))]
            is_optional = any(_is_optional_in(text, *block) for block in blocks)
            is_lazy = any(header.startswith(("def ", "async def ", ")")) for header, _ in blocks)
            yield from (Import("python", each, not (is_lazy or is_optional), is_optional) for each in modules)


def node_imports(text: str) -> Iterator[Import]:
    text = re.sub(r"""(?<=['"]); *(?=import )""", "\n", text.removeprefix("\ufeff"))
    for match in _NODE.finditer(text):
        is_tried = any("try" in each for each, _ in _blocks_around(text, match.start(), len(match[1])))
        if match[2] not in _NODE_BUILTINS:
            is_optional = is_tried or "try" in match[0].split()
            yield Import("node", match[2], not (match[1] or is_optional), is_optional)


def third_party(modules: list[str]) -> list[Import]:
    """Return the Python modules that are neither in the standard library nor pip."""
    built_in = {*STANDARD_MODULES, "pip"}
    return [Import("python", module) for module in modules if module.partition(".")[0] not in built_in]


def shell_imports(text: str) -> Iterator[Import]:
    """Yield the imports in a shell script's here-documents and its `-c` and `-e` options."""
    code = re.sub(r"""(?: -[ce]| --eval) +['"]|; *""", "\n", text.replace('\\"', '"'))
    if re.search(r"\b(python|uv\b|\.py\b)", text):
        yield from python_imports(code)
        yield from third_party(re.findall(r"\bpython[\d.]* +-m +([A-Za-z_][\w.]*)", text))
    if re.search(r"\bnode\b", text):
        yield from node_imports(code)


def imports_in(name: str, text: str) -> Iterator[Import]:
    """Yield the imports in `text`. `name` is a file's name, or a dot and the language of a code block."""
    language = name.rpartition(".")[2].lower()
    first_line = text.partition("\n")[0] if text.startswith("#!") else ""
    if language in ("py", "python", "python3") or "python" in first_line or "uv run" in first_line:
        return python_imports(text)
    if language in ("js", "mjs", "cjs", "ts", "mts", "javascript", "typescript") or "node" in first_line:
        return node_imports(text)
    return shell_imports(_TEMPLATE_HEREDOC.sub("", text))


def _blocks_around(text: str, at: int, indent: int) -> Iterator[tuple[str, int]]:
    """Yield the first line of each block that holds the line at `at`, and where that line starts."""
    limit = max(at - _NEARBY, 0)
    while indent and at > limit:
        end, at = at - 1, text.rfind("\n", 0, at - 1) + 1
        stripped = (line := text[at:end]).lstrip()
        if stripped and stripped[0] != "#" and len(line) - len(stripped) < indent:
            indent = len(line) - len(stripped)
            yield stripped, at
    if indent:
        yield "def ", at


def _is_optional_in(text: str, header: str, at: int) -> bool:
    if not header.startswith("try"):
        is_conditional = header.startswith(("if ", "elif ", "else", "except", "with suppress"))
        return is_conditional and "__name__" not in header
    indent = text[at : text.index("try", at)]
    handler = re.compile(rf"^{indent}except(.*(?:\n(?:{indent}[ \t].*)?$)*)", re.MULTILINE)
    found = handler.search(text, at, at + 5 * _NEARBY)
    return not (found and _EXITS.search(found[1]))
