"""Turn a text file's bytes into text."""

import codecs
from typing import NamedTuple

_BOM = "\ufeff"
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Decoded(NamedTuple):
    text: str
    """This keeps a byte order mark, so that it is written back."""
    encoding: str


def is_binary(head: bytes) -> bool:
    return b"\0" in head[:8192] and not head.startswith(_WIDE_BOMS)


def decode(data: bytes) -> Decoded:
    """The order of the encodings is fixed, since detection by statistics misreads some valid UTF-8."""
    from bs4 import UnicodeDammit  # Slow to import.

    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    mark = _BOM if found.detector.sniffed_encoding else ""
    return Decoded(mark + (found.unicode_markup or ""), found.original_encoding or "utf-8")
