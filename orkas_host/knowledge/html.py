"""The text of an HTML page, with its headings as in Markdown."""

import re
from html.parser import HTMLParser

KINDS = (".html", ".htm", ".xhtml")

_UNSEEN = ("script", "style", "template")
_INLINE = """
    a abbr b bdi bdo big cite code data del dfn em font i img ins kbd mark nobr q ruby s samp small span
    strike strong sub sup time tt u var wbr
"""
_MARKS = dict.fromkeys(_INLINE.split(), "") | {"pre": "\n~~~\n"}
_OPENINGS = _MARKS | {"td": "", "th": ""} | {f"h{level}": f"\n{'#' * level} " for level in range(1, 7)}
_CLOSINGS = _MARKS | {"td": "\t", "th": "\t"}
_SPACES = re.compile(r"\s+")


def text_of_page(html: str) -> str:
    (reader := _Reader()).feed(html)
    reader.close()
    return "".join(f"{line.rstrip()}\n" for line in "".join(reader.parts).split("\n") if line.strip("# \t"))


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._open: set[str] = set()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._open.add(tag)
        self._add(_OPENINGS.get(tag, "\n"))

    def handle_endtag(self, tag: str) -> None:
        self._open.discard(tag)
        self._add(_CLOSINGS.get(tag, "\n"))

    def handle_data(self, data: str) -> None:
        if "pre" not in self._open:
            data = _SPACES.sub(" ", data)
            data = data.lstrip() if self.parts[-1][-1].isspace() else data
        self._add(data)

    def parse_marked_section(self, i: int, report: object = True) -> int:
        """As browsers do. Some versions of Python fail on such as `<![ endif ]>`."""
        return self.parse_bogus_comment(i)

    def _add(self, text: str) -> None:
        if text and self._open.isdisjoint(_UNSEEN):
            self.parts.append(text)
