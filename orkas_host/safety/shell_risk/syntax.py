"""Walk one script's tree. Wherever it may differ from what bash would see, the script is unreadable."""

import re
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from orkas_host.safety.shell_risk import parser, words
from orkas_host.safety.shell_risk.calls import Finding, PathWord, ProgramCall, Script
from orkas_host.safety.shell_risk.risks import COMPUTED, UNREADABLE, TimeBudget, TooComplexError
from orkas_host.safety.shell_risk.source import EXPANSIONS, ShellSource
from orkas_host.safety.shell_risk.words import Word

MAX_DEPTH = 100

_INERT = """
    ansi_c_string binary_expression brace_expression c_style_for_statement case_item case_statement
    command_name comment compound_statement concatenation do_group elif_clause else_clause file_descriptor
    function_definition heredoc_end heredoc_start if_statement list negated_command number
    parenthesized_expression pipeline postfix_expression program raw_string redirected_statement
    special_variable_name string string_content subscript subshell ternary_expression test_command
    test_operator translated_string unary_expression unset_command variable_assignments variable_name
    while_statement
"""
_KNOWN = frozenset([*EXPANSIONS, *_INERT.split()])
_ENDS_IN_A_COMMAND = ("list", "negated_command", "pipeline", "redirected_statement")
_SUBSTITUTION = re.compile(r"\\.|`((?:\\.|[^\\`])*)`|`|\$\(", re.S)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\([^()]*\)""")


class SyntaxTree:
    def __init__(self, text: str, budget: TimeBudget) -> None:
        self._text = parser.normalize_script(text)
        self._source = ShellSource(self._text)
        self._budget = budget
        self._root = parser.parse(self._text, budget)

    def is_simple(self) -> bool:
        nodes = self._root.children
        if [node.type for node in nodes] != ["command"]:
            return False
        parts = nodes[0].children
        return parts == _words_of(nodes[0]) and all(word.is_literal for word in self._source.words(parts))

    def findings(self) -> Iterator[Finding]:
        if self._root.has_error or "\0" in self._text or "$\\\n" in self._text:
            yield UNREADABLE
        # The parser hangs the redirections of `a && b > file` on the list, so they are handed down to `b`.
        stack: list[tuple[Node, list[Node], int]] = [(self._root, [], 0)]
        while stack:
            node, redirects, depth = stack.pop()
            self._budget.check()
            if depth > MAX_DEPTH:
                raise TooComplexError
            redirects = [*node.children_by_field_name("redirect"), *redirects]
            yield from self._findings_in(node, redirects)
            children = [] if self._is_read_as_text(node) else node.named_children
            last = node.child_by_field_name("body") or (children[-1] if children else None)
            target = last if node.type in _ENDS_IN_A_COMMAND else None
            depth += node.type not in _ENDS_IN_A_COMMAND
            stack += [(child, redirects if child == target else [], depth) for child in reversed(children)]

    def _findings_in(self, node: Node, redirects: list[Node]) -> Iterable[Finding]:
        match node.type:
            case "command":
                return self._command(node, redirects)
            case "file_redirect":
                return self._redirection(node)
            case "heredoc_redirect":
                return self._here_document(node)
            case "array" | "declaration_command" | "for_statement" | "variable_assignment":
                return self._values(node)
            case "heredoc_body":  # Whether it is expanded depends on its delimiter.
                return []
            case _ if self._is_read_as_text(node):
                text = self._source.text_of(node)
                return [COMPUTED] if re.search(r"@P\}|[-=+?][<>]\(", text) else self._substitutions(text)
        return [] if node.type in _KNOWN and not self._is_misread(node) else [UNREADABLE]

    def _is_misread(self, node: Node) -> bool:
        if node.type == "ansi_c_string":
            return not re.fullmatch(r"(?s)\$'(\\.|[^\\'])*'", self._source.text_of(node))
        if node.type == "comment":
            before = self._text[max(node.start_byte - 2, 0) : node.start_byte]
            return not re.search(r"(\A|(?<!\\)[ \t;&|(]|\n)\Z", before)
        text = self._source.text_of(node) if node.type in ("raw_string", "test_command") else ""
        # To bash, `[` is a command like any other, and a subscript in a string can run in arithmetic.
        is_redirected = text.startswith("[ ") and re.search(r"\s(>|>>|\|\|?|&&?)\s", _QUOTED.sub("", text))
        return bool(is_redirected or re.match(r"'\w+\[(\$\(|`)", text))

    def _is_read_as_text(self, node: Node) -> bool:
        """Return whether a node is searched as text, since the parser overlooks commands in it."""
        kinds = ("expansion", "extglob_pattern", "heredoc_body", "regex", "word")
        return node.type in kinds or (node.type == "command_substitution" and node.children[0].type != "$(")

    def _command(self, node: Node, redirects: list[Node]) -> Iterator[Finding]:
        parts, stdin = _words_of(node), None
        for redirect in _with_nested_redirects(redirects):
            parts += redirect.children_by_field_name("argument")
            parts += [part for group in self._source.targets(redirect)[1:] for part in group]
            if re.match(r"0?<", self._source.text_of(redirect)):
                stdin = self._stdin_of(redirect)
        if found := self._source.words(parts):
            yield ProgramCall(found, stdin)

    def _redirection(self, node: Node) -> Iterator[Finding]:
        operator = self._operator(node)
        if operator.startswith("<<") and operator != "<<<":
            yield UNREADABLE
        for group in self._source.targets(node)[:1]:
            yield from (PathWord(word, is_written=">" in operator) for word in self._source.words(group))

    def _values(self, node: Node) -> Iterator[Finding]:
        match node.type:
            case "declaration_command":
                yield ProgramCall(self._source.words(node.children))
            case "for_statement":
                yield from map(PathWord, self._source.words(node.children_by_field_name("value")))
            case "array":
                yield from map(PathWord, self._source.words(node.named_children))
            case _:
                yield from map(PathWord, self._source.words([node]))

    def _here_document(self, node: Node) -> Iterator[Finding]:
        parts = {child.type: child for child in node.children}
        if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
            yield UNREADABLE
            return
        start, delimiter = parts["heredoc_start"], self._source.text_of(parts["heredoc_end"])
        indent = r"\t*" if "<<-" in parts else ""
        end = re.compile(rf"\n{indent}({re.escape(delimiter)})(\n|\)|\Z)").search(self._text, start.end_byte)
        if not end or end.start(1) != parts["heredoc_end"].start_byte:
            yield UNREADABLE
        if self._source.text_of(start) == delimiter:
            yield from self._substitutions(self._source.text_of(parts["heredoc_body"]))

    def _stdin_of(self, redirect: Node) -> Word | None:
        parts = {child.type: self._source.text_of(child) for child in redirect.children}
        if (body := parts.get("heredoc_body")) is None:
            is_string = self._operator(redirect) == "<<<" and self._source.targets(redirect)
            return self._source.words(self._source.targets(redirect)[0])[0] if is_string else None
        if parts.get("heredoc_start") != parts.get("heredoc_end"):
            return Word(body)
        is_literal = not re.search("[$`]", words.unquoted(body).bare)
        return Word(words.unescaped(body, r"[$`\\\n]"), is_literal)

    def _substitutions(self, text: str) -> Iterator[Finding]:
        position = 0
        while match := _SUBSTITUTION.search(text, position):
            position = match.end()
            if match[1] is not None:
                yield Script(words.unescaped(match[1], r"[$`\\]"))
            elif match[0] == "$(" and (whole := self._whole_substitution(text, match.start())):
                position = match.start() + len(whole)
                yield Script(f"output={whole}")
            elif not match[0].startswith("\\"):
                yield UNREADABLE
                return

    def _whole_substitution(self, text: str, start: int) -> str | None:
        """Return the shortest `$(...)` from `start` that parses."""
        candidates = (text[start : match.end()] for match in re.compile(r"\)").finditer(text, start))
        return next((code for code in candidates if not parser.parse(code, self._budget).has_error), None)

    def _operator(self, redirect: Node) -> str:
        return re.split(r"[^<>&|]", self._source.text_of(redirect).lstrip("0123456789"), maxsplit=1)[0]


def _words_of(command: Node) -> list[Node]:
    return [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]


def _with_nested_redirects(redirects: list[Node]) -> list[Node]:
    return [each for outer in redirects for each in (outer, *outer.children_by_field_name("redirect"))]
