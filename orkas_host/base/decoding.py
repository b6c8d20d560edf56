"""Turn a text file's bytes into text. Libraries that detect an encoding misread some valid UTF-8."""

import codecs
from typing import NamedTuple

MIXED = "a mix of encodings"

_WIDE = {codecs.BOM_UTF16_LE: "utf-16le", codecs.BOM_UTF16_BE: "utf-16be"}
_STRAY_BYTES = "orkas-windows-1252"


class Decoded(NamedTuple):
    text: str
    """This keeps a byte order mark, so that it is written back."""
    encoding: str
    """This turns the text back into the same bytes, or is `MIXED`."""


def is_binary(head: bytes) -> bool:
    return b"\0" in head[:8192] and head[:2] not in _WIDE


def text_of(data: bytes) -> str:
    """Read UTF-16 by its mark, and otherwise UTF-8, in which each stray byte is one of Windows-1252."""
    wide = _WIDE.get(data[:2])
    return data.decode(wide or "utf-8", "replace" if wide else _STRAY_BYTES)


def decode(data: bytes) -> Decoded:
    text, encodings = text_of(data), (_WIDE.get(data[:2], "utf-8"), "windows-1252")
    return Decoded(text, next((each for each in encodings if text.encode(each, "replace") == data), MIXED))


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("windows-1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)
