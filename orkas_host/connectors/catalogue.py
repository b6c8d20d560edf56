"""Reads the catalogue of well-known servers, whose names no connector of the user's can take."""

import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.typed_json import parse_as


@dataclass(frozen=True)
class CatalogueEntry:
    description: str
    command: tuple[str, ...]
    hosts: tuple[str, ...]
    """The server reaches these unasked."""
    has_state: bool = False


@cache
def catalogue_entries() -> dict[str, CatalogueEntry]:
    entries = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))
    return {name: parse_as(CatalogueEntry, entry) for name, entry in entries.items()}


def catalogue_entry(name: str) -> CatalogueEntry:
    if name not in catalogue_entries():
        raise OrkasError(
            "not_in_catalogue", f"The catalogue has no {name!r}. It has {', '.join(catalogue_entries())}."
        )
    return catalogue_entries()[name]


def is_stateless(id: str) -> bool:
    return id in catalogue_entries() and not catalogue_entries()[id].has_state


def bundled_folders(program: str) -> list[str]:
    """Return the folder of the uv that comes with the host, which pipx does not put on the PATH."""
    from uv import find_uv_bin

    return [os.path.dirname(find_uv_bin())] if program in ("uv", "uvx") else []
