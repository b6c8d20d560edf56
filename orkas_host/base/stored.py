"""Versioned JSON files. One that cannot be read is reported and kept, never treated as empty."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from orkas_host.base.errors import OrkasError, describe

T = TypeVar("T")


def read_stored(
    path: Path, version: int, parse: Callable[[dict[str, Any]], T], advice: str = "Repair it or move it away."
) -> T:
    """Read `path` through `parse`. A missing file raises `FileNotFoundError`."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > version:
            raise OrkasError("newer_format", f"{path} was written by a newer orkas-host. Upgrade to read it.")
        del fields["format"]
        return parse(fields)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else describe(error)
        raise OrkasError("damaged_state", f"{path} is damaged ({cause}). {advice}") from error


def write_stored(path: Path, version: int, fields: Mapping[str, object]) -> None:
    from orkas_host.base.atomic import write_atomically  # The relay only reads, and must start quickly.

    write_atomically(path, json.dumps({"format": version, **fields}, indent=1) + "\n")


def expect(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is not a {kind.__name__}")
    return value
