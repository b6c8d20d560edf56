"""Markdown as a tree of a few harmless tags, which the page builds from nodes. No HTML is ever parsed."""

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from orkas_host.base.masking import masked

MAX_CHARACTERS = 200_000

Node = str | list["Node"]
"""A node is a text, or a list of a tag and its children."""

_parser = MarkdownIt(options_update={"html": False}).enable(["table", "strikethrough"]).disable("reference")


def markdown_tree(text: str) -> Node:
    """Parse Markdown into nodes. Secrets are masked first, since parsing could split one."""
    if len(text := masked(text)) > MAX_CHARACTERS:
        return ["pre", text]
    try:
        return _node(SyntaxTreeNode(_parser.parse(text)))
    except RecursionError:
        return ["pre", text]


def _node(node: SyntaxTreeNode) -> Node:
    children = [*map(_node, node.children)]
    match node.type:
        case "text":
            return node.content
        case "softbreak" | "hardbreak":
            return ["br"]
        case "code_inline":
            return ["code", node.content]
        case "fence" | "code_block":
            return ["pre", node.content]
        case "link" | "image":  # Nothing is loaded or followed, and the address stays in sight.
            address = str(node.attrs.get("href") or node.attrs.get("src"))
            return ["span", *children, *([] if children == [address] else [f" ({address})"])]
        case "root" | "inline":
            return ["div" if node.is_root else "span", *children]
        case "ordered_list":
            return [f"ol {node.attrs.get('start', 1)}", *children]
    return [node.tag, *children]
