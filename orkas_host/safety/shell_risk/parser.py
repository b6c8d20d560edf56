"""Run tree-sitter's parser for bash, and keep from it the input that it misreads or crashes on."""

import re
from collections.abc import Iterator
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from orkas_host.safety.shell_risk.risks import TimeBudget, TooComplexError

MAX_PIPES = 2000
"""The parser's memory grows with the square of a pipeline's length."""

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 1024
_MAX_DELIMITER_BYTES = 1000
"""The scanner has this many bytes for the delimiters of open here-documents, and overruns beyond them."""
_HEREDOC_OPENER = re.compile(r"""<<<|<<(?:-?[ \t]*(['"]?)\\?([\w.-]+)\1(?=[ \t\n]))?""")
_REDIRECT_BEFORE_PIPE = re.compile(r"""(<<-? ?['"]?\w+['"]?) 2>(&1|/dev/null)(?= \|)""")
"""The grammar has no place for a redirection between a here-document's opener and a pipe."""


def normalize_script(text: str) -> str:
    """Return an equivalent script. The parser would join a line that starts with a backslash to the last."""
    return re.sub(r"(?<!\\)\n(?=\\[^\n])", "\n''", text)


def parse(text: str, budget: TimeBudget) -> Node:
    """Parse a simplified text of the same length, so that a node's offsets are indexes into `text`."""
    if text.replace("||", "").count("|") > MAX_PIPES:
        raise TooComplexError
    # The scanner looks characters up in tables of 256, and takes more of them for spaces than bash does.
    source = bytearray(_with_plain_redirections(re.sub(r"[^\t\n -~]", "_", text)).encode())

    def read(offset: int, _: object) -> bytes:
        return b"" if budget.is_spent else bytes(source[offset : offset + _CHUNK])

    while True:
        root = Parser(_BASH).parse(read).root_node
        budget.check()
        # Fix one at a time, since what follows the first is misread anyway.
        if (end := min(_overlooked_ends(root, source), default=None)) is None:
            return root
        source[end] = ord(";")


def _overlooked_ends(root: Node, source: bytearray) -> Iterator[int]:
    """Yield the ends of commands where the parser took the next line for arguments, as after a long pipe."""
    stack = [root]
    while stack:
        node = stack.pop()
        stack += (children := node.children)
        if node.type in ("command", "declaration_command", "file_redirect", "unset_command"):
            for left, right in pairwise(child for child in children if child.type != "comment"):
                if re.search(rb"#|(?<!\\)\n", source[left.end_byte : right.start_byte]):
                    yield left.end_byte


def _with_plain_redirections(text: str) -> str:
    """Simplify redirections. Only a here-document that has an end keeps its `<<`, and the others get `<`."""
    ends = {line.lstrip("\t").removesuffix('"').removesuffix(")") for line in text.split("\n")}
    delimiters = [match[2] for match in _HEREDOC_OPENER.finditer(text) if match[2] in ends]
    if sum(len(word) + 8 for word in delimiters) > _MAX_DELIMITER_BYTES:
        raise TooComplexError
    text = _without_false_ends(text, {word for word in delimiters if word.isupper()})

    def replacement(match: re.Match[str]) -> str:
        return match[0] if match[2] in ends else "<  " if match[0] == "<<<" else f"< {match[0][2:]}"

    text = re.sub(r"(?<![^\s;&|(])0(?=[<>])", "3", text)  # The 0 would be read as an argument.
    text = _REDIRECT_BEFORE_PIPE.sub(lambda match: match[1].ljust(len(match[0])), text)
    return _HEREDOC_OPENER.sub(replacement, text).replace("<>", "> ")


def _without_false_ends(text: str, delimiters: set[str]) -> str:
    """Alter lines such as `EOF_MARK = 1` or an indented `EOF`, where the parser would end a here-document."""
    starts, lines = tuple(delimiters), text.split("\n")
    for number, line in enumerate(lines):
        if line.lstrip().startswith(starts) and line.lstrip("\t").rstrip(')"') not in delimiters:
            lines[number] = re.sub("[A-Z]", "x", line, count=1)
    return "\n".join(lines)
