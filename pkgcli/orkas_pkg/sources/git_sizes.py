"""Read git objects' sizes from their headers. dulwich only tells after inflating one into memory."""

import mmap
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO

from dulwich.object_store import DiskObjectStore
from dulwich.objects import ObjectID, hex_to_filename
from dulwich.pack import OFS_DELTA, REF_DELTA, take_msb_bytes_at

from orkas_pkg.sources.limits import MAX_FILES, SizeCounter, too_large

_PACK_HEADER = 12
_STEP = 8192


class Sizes:
    def __init__(self, store: DiskObjectStore, stack: ExitStack) -> None:
        self._store = store
        self._stack = stack
        self._mapped = cache(self._map)
        self.of = cache(self._size)

    def _size(self, id: ObjectID) -> int:
        for pack in self._store.packs:
            try:
                offset = pack.index.object_offset(id)
            except KeyError:
                continue
            return _entry_at(self._mapped(str(pack.data.path)), offset, len(id) // 2)[0]
        loose = Path(hex_to_filename(str(self._store.path), id))
        if not loose.exists():  # It is borrowed from another repo.
            return len(self._store.get_raw(id)[1])
        with loose.open("rb") as file:
            return int(_start_of(file.read(_STEP)).partition(b"\0")[0].split()[1])

    def _map(self, path: str) -> mmap.mmap:
        with open(path, "rb") as file:
            return self._stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def refuse_oversized_pack(file: IO[bytes]) -> None:
    """Check what a downloaded pack expands to, before anything indexes it."""
    counter = SizeCounter()
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pack:
        objects = int.from_bytes(pack[8:_PACK_HEADER])
        if objects > 2 * MAX_FILES:
            raise too_large(f"{MAX_FILES:,} files")
        offset = _PACK_HEADER
        for _ in range(objects):
            size, start = _entry_at(pack, offset, id_bytes=20)
            counter.add(size=size)
            offset = _end_of_stream(pack, start, size)


def _entry_at(pack: mmap.mmap, offset: int, id_bytes: int) -> tuple[int, int]:
    """Return an entry's inflated size, and where its compressed data starts."""
    header, start, _ = take_msb_bytes_at(pack, offset)
    size = header[0] & 15 | _number(header[1:]) << 4
    kind = header[0] >> 4 & 7
    if kind not in (OFS_DELTA, REF_DELTA):
        return size, start
    start = take_msb_bytes_at(pack, start)[1] if kind == OFS_DELTA else start + id_bytes
    delta = _start_of(pack[start : start + _STEP])
    after_base_size = take_msb_bytes_at(delta, 0)[1]
    return max(size, _number(take_msb_bytes_at(delta, after_base_size)[0])), start


def _end_of_stream(pack: mmap.mmap, offset: int, size: int) -> int:
    stream = zlib.decompressobj()
    while not stream.eof:
        chunk = pack[offset : offset + _STEP]
        size -= len(stream.decompress(chunk))
        if not chunk or size < 0:
            raise zlib.error("an object in the pack is cut short or longer than it claims")
        offset += len(chunk)
    return offset - len(stream.unused_data)


def _start_of(compressed: bytes) -> bytes:
    return zlib.decompressobj().decompress(compressed, 64)


def _number(groups: Sequence[int]) -> int:
    return sum((group & 127) << 7 * position for position, group in enumerate(groups))
