"""Read and write the lock file, from which another machine installs the same. It carries no consent."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from orkas_host.base.atomic import write_atomically
from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import is_within
from orkas_host.base.typed_json import parse_as
from orkas_host.base.untyped_json import dict_at
from orkas_host.packages.disabled import places_in, read_disabled
from orkas_host.packages.registry import Package, Registry
from orkas_host.projects.lock import FORMAT as PROJECT_FORMAT
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.dependencies import as_typed
from orkas_pkg.markets.store import Markets

FORMAT = 1
DEFAULT_NAME = "orkas-lock.json"
MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class Pin:
    name: str
    source: str
    commit: str | None = None
    digest: str | None = None
    """This is the digest of a plain folder's or an archive's files."""
    version: str | None = None
    """This is the version in a registry."""
    ref: str | None = None
    subfolder: str = ""
    plugin: str | None = None
    entry: str | None = None
    skills: tuple[str, ...] = ()
    all_skills: bool | None = None
    """None means true if no `skills` are picked."""
    disabled_skills: tuple[str, ...] = ()
    enabled: bool = True
    aliases: dict[str, str] = field(default_factory=dict)
    added: tuple[str, ...] = ()


@dataclass(frozen=True)
class MarketPin:
    name: str
    source: str
    ref: str | None = None


@dataclass(frozen=True)
class Lock:
    format: int
    packages: tuple[Pin, ...]
    """The oldest comes first, which decides who gets a name that several share."""
    markets: tuple[MarketPin, ...] = ()


P = TypeVar("P", Pin, MarketPin)


def write_lock(context: ChangeContext, file: Path) -> Lock:
    packages, problems = Registry(context.folders).read_all()
    markets, more = Markets(context).read_all()
    for problem in (*problems, *more):
        raise OrkasError("damaged_state", f"A lock file would be incomplete. {problem.reason}")
    _refuse_to_overwrite(file)
    disabled = read_disabled(context.folders)
    lock = Lock(
        FORMAT,
        tuple(_with_source(pin_of(package, disabled), _relative, file) for package in packages),
        tuple(
            _with_source(MarketPin(market.name, market.source, market.ref), _relative, file)
            for market in markets
        ),
    )
    fields = asdict(lock) | {"packages": [dict(_set_fields(pin)) for pin in lock.packages]}
    if not file.absolute().parent.is_dir():
        raise OrkasError("bad_lock", f"There is no folder {file.parent} to write the lock file in.")
    write_atomically(file, json.dumps(fields, indent=2) + "\n")
    file.chmod(0o644)
    return lock


def read_lock(file: Path) -> Lock:
    try:
        fields = json.loads(_read(file), object_pairs_hook=_without_duplicates)
        if dict_at(fields).get("format") == PROJECT_FORMAT:
            raise ValueError("it is a project's, which `orkas project install` installs")
        if isinstance(fields, dict) and isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
            raise ValueError("it was written by a newer orkas-host")
        lock = parse_as(Lock, fields)
        _without_duplicates([(pin.name, None) for pin in lock.packages])
        for pin in lock.packages:
            if pin.commit is not None and not re.fullmatch("[0-9a-fA-F]{7,40}", pin.commit):
                raise ValueError(f"the commit of {pin.name} is not a commit's id")
            if pin.version is not None and not re.fullmatch(r"\d[\w.+!-]*", pin.version):
                raise ValueError(f"the version of {pin.name} is not a version")
    except FileNotFoundError as error:
        raise OrkasError("bad_lock", f"There is no lock file {file}. `orkas pkg lock` writes one.") from error
    except (ValueError, RecursionError) as error:
        cause = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else error
        raise OrkasError("bad_lock", f"Cannot use {file}: {cause}. Nothing was changed.") from error
    pins = (replace(pin, commit=pin.commit and pin.commit.lower()) for pin in lock.packages)
    markets = tuple(_with_source(market, _absolute, file) for market in lock.markets)
    return replace(lock, packages=tuple(_with_source(pin, _absolute, file) for pin in pins), markets=markets)


def _with_source(pin: P, change: Callable[[str, Path], str], file: Path) -> P:
    return replace(pin, source=change(pin.source, file.parent.resolve()))


def _relative(source: str, folder: Path) -> str:
    """A folder beside the lock file moves with it, as in a clone."""
    return f"./{os.path.relpath(source, folder)}" if is_within(source, str(folder)) else source


def _absolute(source: str, folder: Path) -> str:
    return os.path.normpath(folder / source) if source.startswith("./") else source


def _refuse_to_overwrite(file: Path) -> None:
    try:
        if file.exists() and file.stat().st_size:
            read_lock(file)
    except OrkasError as error:
        message = f"{file} is not a lock file of this kind, and would be lost. Move it, or give another name."
        raise OrkasError("bad_lock", message) from error


def pin_of(package: Package, disabled: frozenset[str]) -> Pin:
    record, release = package.record, package.record.release
    present = {skill.place for skill in release.contents.skills}
    skills = tuple(place for place in release.selection.places if place in present)
    commands = {program.name for program in release.programs}
    return Pin(
        name=package.name,
        source=release.origin.source,
        commit=release.commit,
        digest=None if release.commit or release.origin.is_registry else release.version,
        version=release.pinned if release.origin.is_registry else None,
        ref=release.origin.ref,
        subfolder=release.origin.subfolder,
        plugin=release.origin.plugin,
        entry=release.origin.entry,
        skills=skills,
        all_skills=None if release.selection.takes_all == (not skills) else release.selection.takes_all,
        disabled_skills=tuple(places_in(package.name, disabled)),
        enabled=record.enabled,
        aliases={command: shim for command, shim in record.shims.items() if command in commands - {shim}},
        added=tuple(as_typed(record.added)),
    )


def _set_fields(pin: Pin) -> Iterator[tuple[str, object]]:
    defaults = asdict(Pin("", ""))
    return ((name, value) for name, value in asdict(pin).items() if value != defaults[name])


def _read(file: Path) -> bytes:
    with file.open("rb") as stream:
        if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise OrkasError("bad_lock", f"{file} is not a lock file: it is over {MAX_BYTES >> 20} MiB.")
    return data


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"{name!r} is there twice")
        fields[name] = value
    return fields
