"""How clients find the service: an owner-only file that the newest service has written."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orkas_host
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.stored import expect, read_stored, write_stored

FORMAT = 1


class ServiceAddress(NamedTuple):
    socket: str
    key: str
    pid: int
    build: list[int]


def this_build() -> list[int]:
    """Return a key that orders installations by version, and then by the time of their install."""
    major, minor, patch = map(int, re.findall(r"\d+", orkas_host.__version__)[:3])
    return [major, minor, patch, os.stat(orkas_host.__file__).st_mtime_ns]


@contextmanager
def publishing(folders: Folders, address: ServiceAddress) -> Iterator[None]:
    """Make this the newest service. Its process id still finds it once another has replaced it."""
    write_stored(file := _instance_file(folders, str(address.pid)), FORMAT, address._asdict())
    try:
        write_stored(_newest_file(folders), FORMAT, address._asdict())
        yield
    finally:
        file.unlink(missing_ok=True)


def newest_address(folders: Folders) -> ServiceAddress | None:
    return _read(_newest_file(folders))


def instances(folders: Folders) -> list[ServiceAddress]:
    """Return the services that run, and any that have been killed."""
    return [*filter(None, map(_read, folders.service.glob(_instance_file(folders, "*").name)))]


def remove_instance(folders: Folders, address: ServiceAddress) -> None:
    _instance_file(folders, str(address.pid)).unlink(missing_ok=True)


def _read(path: Path) -> ServiceAddress | None:
    """The file holds nothing of the user's, so one that cannot be read just means that no service runs."""
    try:
        return read_stored(path, FORMAT, _parse)
    except (FileNotFoundError, OrkasError):
        return None


def _instance_file(folders: Folders, pid: str) -> Path:
    return folders.service / f"instance-{pid}.json"


def _newest_file(folders: Folders) -> Path:
    return folders.service / "address.json"


def _parse(fields: dict[str, Any]) -> ServiceAddress:
    build = [expect(int, number) for number in fields["build"]]
    return ServiceAddress(
        expect(str, fields["socket"]), expect(str, fields["key"]), expect(int, fields["pid"]), build
    )
