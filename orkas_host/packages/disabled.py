"""Store the keys of the skills that the user has disabled."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from orkas_host.base.folders import Folders
from orkas_host.base.locks import locked
from orkas_host.base.stored import expect, read_stored, write_stored

FORMAT = 1


def read_disabled(folders: Folders) -> frozenset[str]:
    try:
        return read_stored(folders.disabled_skills, FORMAT, _parse)
    except FileNotFoundError:
        return frozenset()


@contextmanager
def edit_disabled(folders: Folders) -> Iterator[set[str]]:
    """Yield the keys under the lock for changes to skills, and save them if they have changed."""
    with locked(folders.locks / "skills"):
        before = read_disabled(folders)
        yield (keys := set(before))
        if keys != before:
            write_stored(folders.disabled_skills, FORMAT, {"disabled": sorted(keys)})


def places_in(package: str, keys: Iterable[str]) -> list[str]:
    """Return the places of this package's skills among `keys`."""
    return sorted(key.removeprefix(f"{package}/") for key in _keys_of(package, keys))


def set_disabled_in(folders: Folders, package: str, places: Iterable[str]) -> None:
    """Disable the package's skills at `places`, and enable its others."""
    with edit_disabled(folders) as keys:
        keys -= _keys_of(package, keys)
        keys |= {f"{package}/{place}" for place in places}


def _keys_of(package: str, keys: Iterable[str]) -> set[str]:
    return {key for key in keys if key.startswith(f"{package}/")}


def _parse(fields: dict[str, Any]) -> frozenset[str]:
    return frozenset(expect(str, key) for key in expect(list, fields["disabled"]))
