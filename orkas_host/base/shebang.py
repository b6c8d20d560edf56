"""Read a script's `#!` line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_HEAD_BYTES = 1 << 16
_PYTHON = re.compile(r"python[\d.]*")


def read_head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")


def parse_shebang(head: bytes) -> list[str]:
    """Return the program and its options, without a plain `env` before them."""
    if not head.startswith(b"#!"):
        return []
    words = os.fsdecode(head[2:].partition(b"\n")[0]).split()
    if words and Path(words[0]).name == "env":
        program = words[2:] if words[1:2] == ["-S"] else words[1:]
        if program and not re.search(r"^-|=", program[0]) and not re.search("[\"'\\\\$]", " ".join(program)):
            return program
        # Options, assignments and quotes are for env itself to read.
        return [words[0], "-S", " ".join(program)]
    return words


def is_python(program: str) -> bool:
    return bool(_PYTHON.fullmatch(Path(program).name))


def is_python_runner(words: Sequence[str]) -> bool:
    """Return whether the command would install the script's dependencies itself, and then start Python."""
    return len(words) > 1 and Path(words[0]).name in ("uv", "pipx") and "run" in words
