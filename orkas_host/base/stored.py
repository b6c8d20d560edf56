"""Read and write versioned JSON files. One that cannot be read is reported, never treated as empty."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from orkas_host.base.errors import OrkasError, describe_error

T = TypeVar("T")

_ADVICE = "Repair it or move it away."

Parse = Callable[[dict[str, Any]], T]


def read_stored(path: Path, version: int, parse: Parse[T], advice: str = _ADVICE) -> T:
    """Read `path` through `parse`. A missing file raises `FileNotFoundError`."""
    return _parsed(path, path.read_bytes(), version, parse, advice)


class CachedReader(Generic[T]):
    """This reads a file that every call needs, and reuses the parsed object while its bytes stay the same."""

    def __init__(self, version: int, parse: Parse[T], advice: str = _ADVICE) -> None:
        self._parse_arguments = (version, parse, advice)
        self._last: tuple[bytes, T] | None = None

    def read(self, path: Path) -> T:
        data, last = read_small(path), self._last
        if last is None or last[0] != data:
            last = self._last = (data, _parsed(path, data, *self._parse_arguments))
        return last[1]


def read_small(path: Path) -> bytes:
    """Read a file with half the system calls of `Path.read_bytes`."""
    file = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(partial(os.read, file, 1 << 16), b""))
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        os.close(file)


def _parsed(path: Path, data: bytes, version: int, parse: Parse[T], advice: str) -> T:
    try:
        fields = json.loads(data)
        if fields["format"] > version:
            raise OrkasError("newer_format", f"{path} was written by a newer orkas-host. Upgrade to read it.")
        del fields["format"]
        return parse(fields)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else describe_error(error)
        raise OrkasError("damaged_state", f"{path} is damaged ({cause}). {advice}") from error


def write_stored(path: Path, version: int, fields: Mapping[str, object]) -> None:
    from orkas_host.base.atomic import write_atomically  # The relay only reads, and must start quickly.

    write_atomically(path, json.dumps({"format": version, **fields}, indent=1) + "\n")


def expect(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is not a {kind.__name__}")
    return value
