"""Take a snapshot of a zip archive, which a `.skill` file is too."""

import os
import stat
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.progress import ProgressDisplay
from orkas_host.packages.records import Omission
from orkas_pkg.sources.limits import MAX_PATH, SizeCounter, refuse_long
from orkas_pkg.sources.snapshot import Snapshot, SnapshotEntry
from orkas_pkg.sources.source import Source

_Member = tuple[list[str], zipfile.ZipInfo]

_IS_UTF8 = 0x800
_MEANINGFUL_FOLDERS = ("agents", "bin", "commands", "skills")


def archive_snapshot(source: Source, progress: ProgressDisplay, stack: ExitStack) -> Snapshot:
    file = Path(source.address)
    if not file.is_absolute():
        from orkas_pkg.sources.https import download

        progress.step(f"Fetching {source.shown}")
        opened = download(source, progress, stack)
    else:
        opened = stack.enter_context(file.open("rb"))
    with _reading(source):
        archive = stack.enter_context(zipfile.ZipFile(opened))
        members = _without_top_folder([(_path_of(info), info) for info in archive.infolist()])
        kept = [(path, info) for path, info in members if path and path[0] != ".git"]
        skipped = (
            [Omission(".git", "a repo's history")] if any(path[:1] == [".git"] for path, _ in members) else []
        )
        return Snapshot([*_entries(source, archive, kept)], skipped=skipped)


def _path_of(info: zipfile.ZipInfo) -> list[str]:
    """macOS writes UTF-8 without saying so, and Windows may write backslashes."""
    name = info.filename
    if not info.flag_bits & _IS_UTF8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    refuse_long(name := name.replace("\\", "/"))
    return [part for part in name.removesuffix("/").split("/") if part != "."]


def _without_top_folder(members: Sequence[_Member]) -> list[_Member]:
    """Drop what Finder adds, and the one folder around everything, whose name often has the version."""
    kept = [(path, info) for path, info in members if path and path[0] not in ("__MACOSX", ".DS_Store")]
    tops = {path[0] if path[1:] or _is_folder(info) else "" for path, info in kept}
    is_wrapped = (
        len(tops) == 1 and (top := tops.pop())[:1] not in ("", ".") and top not in _MEANINGFUL_FOLDERS
    )
    return [(path[1:], info) for path, info in kept] if is_wrapped else kept


def _entries(source: Source, archive: zipfile.ZipFile, members: Sequence[_Member]) -> Iterator[SnapshotEntry]:
    counter, folders = SizeCounter(), set()
    for path, info in members:
        for depth in range(1, len(path) + _is_folder(info)):
            if (folder := tuple(path[:depth])) not in folders:
                folders.add(folder)
                counter.add(folders=1)
                yield SnapshotEntry("/".join(folder[:-1]), folder[-1], "folder")
        if not _is_folder(info):
            counter.add(files=1, size=info.file_size)
            yield _file_entry(source, archive, path, info)


def _file_entry(
    source: Source, archive: zipfile.ZipFile, path: list[str], info: zipfile.ZipInfo
) -> SnapshotEntry:
    if info.compress_type not in (
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    ):  # Others inflate without a limit.
        raise ValueError("it is compressed with another method than Deflate")
    mode, entry = info.external_attr >> 16, partial(SnapshotEntry, "/".join(path[:-1]), path[-1])
    if stat.S_ISLNK(mode) and info.file_size <= MAX_PATH:
        return entry("link", target=os.fsdecode(archive.read(info)))
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG):
        return entry("special")
    return entry("executable" if mode & stat.S_IXUSR else "file", partial(_chunks, source, archive, info))


def _is_folder(info: zipfile.ZipInfo) -> bool:
    return info.filename.endswith(("/", "\\"))


def _chunks(source: Source, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    with _reading(source), archive.open(info) as file:
        yield from iter(partial(file.read, 1 << 20), b"")


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        cause = "it is encrypted" if "encrypted" in str(error) else str(error).rstrip(".")
        raise OrkasError(
            "bad_archive", f"{source.shown} cannot be read as a zip archive: {cause}."
        ) from error
