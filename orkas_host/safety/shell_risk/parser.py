"""tree-sitter's parser for bash, kept away from the input that it misreads or crashes on."""

import re
from collections.abc import Iterator
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from orkas_host.safety.shell_risk.risks import Budget, TooComplexError

MAX_PIPES = 2000
"""The parser's memory grows with the square of a pipeline's length."""

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 1024
_SCANNERS_ROOM = 1000
"""For the delimiters of open here-documents. The scanner overruns its buffer just beyond that."""
_OPENER = re.compile(r"""<<<|<<(?:-?[ \t]*(['"]?)\\?([\w.-]+)\1(?=[ \t\n]))?""")
_MUTED_BEFORE_PIPE = re.compile(r"""(<<-? ?['"]?\w+['"]?) 2>(&1|/dev/null)(?= \|)""")
"""The grammar has no place for a redirection there."""


def prepared(text: str) -> str:
    """The same to bash. The parser joins a line that starts with a backslash to the one before."""
    return re.sub(r"(?<!\\)\n(?=\\[^\n])", "\n''", text)


def parse(text: str, budget: Budget) -> Node:
    """Parses a stand-in of the same length, so a node's offsets are indexes into `text`."""
    if text.replace("||", "").count("|") > MAX_PIPES:
        raise TooComplexError
    # The scanner looks characters up in tables of 256, and takes more of them for spaces than bash does.
    source = bytearray(_with_plain_redirections(re.sub(r"[^\t\n -~]", "_", text)).encode())

    def read(offset: int, _: object) -> bytes:
        return b"" if budget.is_spent else bytes(source[offset : offset + _CHUNK])

    while True:
        root = Parser(_BASH).parse(read).root_node
        budget.check()
        # One at a time, since what follows the first is misread anyway.
        if (end := min(_overlooked_ends(root, source), default=None)) is None:
            return root
        source[end] = ord(";")


def _overlooked_ends(root: Node, source: bytearray) -> Iterator[int]:
    """After a long pipeline, the parser may take the next line for more arguments."""
    ahead = [root]
    while ahead:
        node = ahead.pop()
        ahead += (children := node.children)
        if node.type in ("command", "declaration_command", "file_redirect", "unset_command"):
            for left, right in pairwise(child for child in children if child.type != "comment"):
                if re.search(rb"#|(?<!\\)\n", source[left.end_byte : right.start_byte]):
                    yield left.end_byte


def _with_plain_redirections(text: str) -> str:
    """Only a here-document that has an end keeps its `<<`. The others look like `<` to the parser."""
    ends = {line.lstrip("\t").removesuffix('"').removesuffix(")") for line in text.split("\n")}
    delimiters = [match[2] for match in _OPENER.finditer(text) if match[2] in ends]
    if sum(len(each) + 8 for each in delimiters) > _SCANNERS_ROOM:
        raise TooComplexError
    text = _without_false_ends(text, {each for each in delimiters if each.isupper()})

    def stand_in(match: re.Match[str]) -> str:
        return match[0] if match[2] in ends else "<  " if match[0] == "<<<" else f"< {match[0][2:]}"

    text = re.sub(r"(?<![^\s;&|(])0(?=[<>])", "3", text)  # It would be an argument.
    text = _MUTED_BEFORE_PIPE.sub(lambda match: match[1].ljust(len(match[0])), text)
    return _OPENER.sub(stand_in, text).replace("<>", "> ")


def _without_false_ends(text: str, delimiters: set[str]) -> str:
    """The parser would end a here-document at `EOF_MARK = 1`, and at an indented `EOF`."""
    starts = tuple(delimiters)
    return "\n".join(
        re.sub("[A-Z]", "x", line, count=1)
        if line.lstrip().startswith(starts) and line.lstrip("\t").rstrip(')"') not in delimiters
        else line
        for line in text.split("\n")
    )
