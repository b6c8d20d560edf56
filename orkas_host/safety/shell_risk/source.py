"""Turn the nodes of a syntax tree back into text and words."""

from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from orkas_host.safety.shell_risk.words import Word, c_string, expansion, join_pieces, unescaped, unquoted

_SUBSTITUTIONS = ("command_substitution", "process_substitution")
EXPANSIONS = (*_SUBSTITUTIONS, "arithmetic_expansion", "expansion", "simple_expansion")


@dataclass(frozen=True)
class ShellSource:
    text: str

    def targets(self, redirect: Node) -> list[list[Node]]:
        """Return the words after a redirection's operator. All but the first are the command's arguments."""
        return self._grouped(redirect.children_by_field_name("destination"))

    def _grouped(self, nodes: list[Node]) -> list[list[Node]]:
        """Group the nodes that touch, since the parser splits some words."""
        groups: list[list[Node]] = []
        for node in nodes:
            if groups and not self.gap(groups[-1][-1], node):
                groups[-1].append(node)
            else:
                groups.append([node])
        return groups

    def words(self, nodes: list[Node]) -> list[Word]:
        pieces = ([piece for node in group for piece in self._pieces(node)] for group in self._grouped(nodes))
        return [word for word_pieces in pieces for word in join_pieces(word_pieces)]

    def _pieces(self, node: Node) -> list[Word]:
        source = self.text_of(node)
        match node.type:
            case "command_name" | "concatenation" | "variable_assignment" if node.children:
                return [piece for child in node.children for piece in self._pieces(child)]
            case "raw_string":
                return [Word(source[1:-1])]
            case "ansi_c_string":
                return [c_string(source)]
            case "string":
                return list(self._string(node))
            case kind if kind in (*EXPANSIONS, "$", "``", "translated_string"):
                return [expansion(source, is_quoted=False)]
        return [unquoted(source)]

    def _string(self, node: Node) -> Iterator[Word]:
        position = node.start_byte + 1
        for child in node.named_children:
            if child.type != "string_content":
                yield Word(unescaped(self.text[position : child.start_byte]))
                yield expansion(self.text_of(child), is_quoted=True)
                position = child.end_byte
        yield Word(unescaped(self.text[position : node.end_byte - 1]))

    def gap(self, left: Node, right: Node) -> str:
        return self.text[left.end_byte : right.start_byte].replace("\\\n", "")

    def text_of(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]
