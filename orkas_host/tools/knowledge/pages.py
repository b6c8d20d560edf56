"""The text of an HTML page, with its headings as in Markdown."""

import re
from html.parser import HTMLParser

KINDS = (".html", ".htm", ".xhtml")

_UNSEEN = ("script", "style", "template")
_BLOCKS = "article blockquote br dd div dt figcaption footer header hr li nav p pre section table title tr"
_HEADINGS = {f"h{level}": f"\n{'#' * level} " for level in range(1, 7)}
_OPENINGS = dict.fromkeys(_BLOCKS.split(), "\n") | _HEADINGS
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
        if tag in _OPENINGS:
            self.parts.append(_OPENINGS[tag])

    def handle_endtag(self, tag: str) -> None:
        self._open.discard(tag)
        if tag in _OPENINGS or tag in ("td", "th"):
            self.parts.append("\n" if tag in _OPENINGS else "\t")

    def handle_data(self, data: str) -> None:
        if "pre" not in self._open:
            data = _SPACES.sub(" ", data)
            data = data.lstrip() if self.parts[-1][-1].isspace() else data
        if data and self._open.isdisjoint(_UNSEEN):
            self.parts.append(data)
