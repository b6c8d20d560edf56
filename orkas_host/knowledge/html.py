"""Extract the text of an HTML page, and mark its headings and code as Markdown does.

This works from the parser's events, since lxml's tree drops whatever is deeply nested or follows `</html>`.
"""

import re

SUFFIXES = (".html", ".htm", ".xhtml")

_INVISIBLE = ("script", "style", "template")
_INLINE = """
    a abbr b bdi bdo big cite code data del dfn em font i img ins kbd mark nobr q ruby s samp small span
    strike strong sub sup time tt u var wbr
"""
_MARKS = dict.fromkeys(_INLINE.split(), "") | {"pre": "\n~~~\n"}
_OPENINGS = _MARKS | {"td": "", "th": ""} | {f"h{level}": f"\n{'#' * level} " for level in range(1, 7)}
_CLOSINGS = _MARKS | {"td": "\t", "th": "\t"}
_SPACES = re.compile(r"\s+")


def html_to_text(html: str) -> str:
    from lxml.etree import HTMLParser

    parser = HTMLParser(target=_TextCollector(), huge_tree=True)
    parser.feed(html)
    return "".join(f"{line.rstrip()}\n" for line in parser.close().split("\n") if line.strip("# \t"))


class _TextCollector:
    def __init__(self) -> None:
        self._parts = ["\n"]
        self._open_tags: set[str] = set()

    def start(self, tag: str, _attributes: object) -> None:
        self._open_tags.add(tag)
        self._add(_OPENINGS.get(tag, "\n"))

    def end(self, tag: str) -> None:
        self._open_tags.discard(tag)
        self._add(_CLOSINGS.get(tag, "\n"))

    def data(self, text: str) -> None:
        if "pre" not in self._open_tags:
            text = _SPACES.sub(" ", text)
            text = text.lstrip() if self._parts[-1][-1].isspace() else text
        self._add(text)

    def close(self) -> str:
        return "".join(self._parts)

    def _add(self, text: str) -> None:
        if text and self._open_tags.isdisjoint(_INVISIBLE):
            self._parts.append(text)
