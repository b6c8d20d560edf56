"""Read what a table in git's reftable format deletes. Such a repo deletes a ref by adding a table."""

import zlib
from collections.abc import Iterator

MAX_BLOCK = 1 << 24

_REFS, _LOGS = b"r", b"g"


class _Block:
    def __init__(self, data: bytes, start: int) -> None:
        self._data = data
        self._offset = start
        self._end = len(data) - 2 - 3 * int.from_bytes(data[-2:])  # An index of its records ends it.

    def records(self) -> Iterator[tuple[bytes, int]]:
        """Yield each key with its type. The caller skips the value."""
        key = b""
        while self._offset < self._end:
            shared, length_and_type = self.read_varint(), self.read_varint()
            key = key[:shared] + self.read(length_and_type >> 3)
            yield key, length_and_type & 7

    def read_varint(self) -> int:
        value = (byte := self.read(1)[0]) & 127
        while byte & 128:
            value = (value + 1) << 7 | (byte := self.read(1)[0]) & 127
        return value

    def read(self, count: int) -> bytes:
        self._offset += count
        return self._data[self._offset - count : self._offset]


def deletions_in(table: bytes) -> tuple[list[str], list[str]]:
    """Return the refs that a table deletes, and the ref of each reflog entry that it deletes.

    Raise `ValueError` if the data is not a valid table.
    """
    refs: list[bytes] = []
    logs: list[bytes] = []
    id_size = 32 if table[4:5] == b"\2" and table[24:28] == b"s256" else 20
    try:
        for kind, block in _blocks(table):
            if kind == _REFS:
                refs += _deleted_refs(block, id_size)
            else:
                logs += _deleted_logs(block, id_size)
    except (IndexError, zlib.error) as error:
        raise ValueError("the table is damaged") from error
    return [ref.decode(errors="replace") for ref in refs], [ref.decode(errors="replace") for ref in logs]


def _blocks(table: bytes) -> Iterator[tuple[bytes, _Block]]:
    """Yield the ref and log blocks, and skip the indexes. The first one's length includes the header."""
    if not table.startswith(b"REFT"):
        raise ValueError("it is not a reftable")
    start, at = 0, 24 if table[4] == 1 else 28
    while (kind := table[at : at + 1]) not in (b"R", b""):
        if (length := int.from_bytes(table[at + 1 : at + 4])) < at - start + 4:
            raise ValueError("a block is too short")
        end = start + length
        if kind == _LOGS:
            inflater = zlib.decompressobj()
            yield kind, _Block(inflater.decompress(table[at + 4 :], MAX_BLOCK), 0)
            end = len(table) - len(inflater.unused_data)
        elif kind == _REFS:
            yield kind, _Block(table[start:end], at - start + 4)
        start = at = len(table) - len(table[end:].lstrip(b"\0"))


def _deleted_refs(block: _Block, id_size: int) -> Iterator[bytes]:
    for name, kind in block.records():
        block.read_varint()
        block.read(block.read_varint() if kind == 3 else kind * id_size)
        if kind == 0:
            yield name


def _deleted_logs(block: _Block, id_size: int) -> Iterator[bytes]:
    for key, kind in block.records():
        if kind == 0:
            yield key.partition(b"\0")[0]
            continue
        block.read(2 * id_size)
        for _name_and_email in range(2):
            block.read(block.read_varint())
        block.read_varint()
        block.read(2)
        block.read(block.read_varint())
