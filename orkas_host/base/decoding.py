"""Turn a text file's bytes into text. Libraries that detect an encoding misread some valid UTF-8."""

import codecs
from typing import NamedTuple

MIXED = "a mix of encodings"

_WIDE = {codecs.BOM_UTF16_LE: "utf-16le", codecs.BOM_UTF16_BE: "utf-16be"}
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("windows-1252", "replace") for byte in range(0x80, 0x100)}


class Decoded(NamedTuple):
    text: str
    """This keeps a byte order mark, so that it is written back."""
    encoding: str
    """This turns the text back into the same bytes, or is `MIXED`."""


def is_binary(head: bytes) -> bool:
    return b"\0" in head[:8192] and head[:2] not in _WIDE


def decode(data: bytes) -> Decoded:
    """Read UTF-16 by its mark, and otherwise UTF-8, in which each stray byte is one of Windows-1252."""
    wide = _WIDE.get(data[:2])
    text = data.decode(wide or "utf-8", "replace" if wide else "surrogateescape").translate(_STRAY_BYTES)
    exact = (each for each in (wide or "utf-8", "windows-1252") if text.encode(each, "replace") == data)
    return Decoded(text, next(exact, MIXED))
