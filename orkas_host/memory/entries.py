"""Read and write the memory's Markdown files, which the user may edit. Each line with text is an entry."""

import re
from collections.abc import Sequence
from pathlib import Path

from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError

FORMAT = 1

_VERSION = re.compile(r"<!-- orkas-host memory, format (\d{1,9}) -->\s*")
_BULLET = re.compile(r"\s*[-*+](\s+|$)")


def text_in(file: Path) -> str:
    """Return the text after the format header, which is empty if there is no such file."""
    try:
        text = file.read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeError as error:
        raise OrkasError("damaged_state", f"{file} is not saved as UTF-8. Convert it to UTF-8.") from error
    if (version := _VERSION.match(text)) and int(version[1]) > FORMAT:
        raise OrkasError("newer_format", f"{file} was written by a newer orkas-host. Upgrade to read it.")
    return without_header(text)


def without_header(text: str) -> str:
    return text[version.end() :] if (version := _VERSION.match(text)) else text


def lines_in(file: Path) -> list[str]:
    return text.split("\n") if (text := text_in(file).strip("\n")) else []


def write_lines(file: Path, lines: Sequence[str]) -> None:
    write_atomically(file, with_header(lines))


def with_header(lines: Sequence[str]) -> str:
    return "\n".join([f"<!-- orkas-host memory, format {FORMAT} -->", *lines, ""])


def entry_of(line: str) -> str:
    bullet = _BULLET.match(line)
    return " ".join(line[bullet.end() if bullet else 0 :].split())


def entries_of(lines: Sequence[str]) -> list[str]:
    return [*filter(None, map(entry_of, lines))]
