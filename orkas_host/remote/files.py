"""A file on the other machine: the near side's proxy for it, and the far side's answers."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from anyio.to_thread import run_sync

from orkas_host.base.masking import masked
from orkas_host.base.secret_table import Secret
from orkas_host.base.typed_json import parse_as
from orkas_host.conversations.checkpoints.versions import digest_of
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.tools.files.interface import (
    Files,
    FileText,
    Location,
    MatchingFiles,
    NamedText,
    Purpose,
    WorkspaceFile,
)


@dataclass
class LastText:
    """The last text that was read is kept, so that reading it in pages sends it once."""

    id: str = ""
    text: str = ""


class RemoteFile:
    """The far side has masked its own secrets in what it sends. This masks those of this machine."""

    def __init__(self, location: Location, call: Callable[..., Awaitable[Any]], last: LastText) -> None:
        self.location = location
        self._call = call
        self._last = last

    async def stat(self) -> str:
        return str(await self._call("stat"))

    async def search(self, glob: str) -> str:
        return str(await self._call("search", glob=glob))

    async def grep(
        self, pattern: str, glob: str, rules: Sequence[PolicyRule]
    ) -> AsyncIterator[MatchingFiles]:
        while reply := await self._call("grep", pattern=pattern, glob=glob, rules=rules):
            yield await run_sync(_masked_batch, parse_as(MatchingFiles, reply))

    async def image(self) -> str:
        return str(await self._call("image"))

    async def text(self) -> FileText:
        known = replace(self._last)
        id, reply = await self._call("text", known=known.id)
        whole = parse_as(FileText, reply)
        self._last.id, self._last.text = id, (text := known.text if id == known.id else whole.text)
        return replace(whole, text=await run_sync(masked, text, abandon_on_cancel=True))

    async def source(self) -> tuple[FileText | None, list[Secret]]:
        whole, secrets = await self._call("source")
        return parse_as(FileText, whole) if whole else None, [Secret(*each) for each in secrets]

    async def store(self, text: str, encoding: str, replacing: str | None) -> str:
        return str(await self._call("store", text=text, encoding=encoding, replacing=replacing))


def _masked_batch(batch: MatchingFiles) -> MatchingFiles:
    return replace(batch, texts=[NamedText(each.name, masked(each.text)) for each in batch.texts])


class FarFiles:
    """This keeps each file that was located until the near side has finished with it."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._located: dict[str, WorkspaceFile] = {}
        self._searches: dict[str, AsyncIterator[MatchingFiles]] = {}

    async def locate(self, typed: str, purpose: Purpose) -> tuple[str, Location]:
        self._located[key := os.urandom(8).hex()] = file = await self._files.locate(typed, purpose)
        return key, file.location

    async def answer(self, key: str, operation: str, **arguments: Any) -> object:
        match operation:
            case "grep":
                return await self._next_batch(key, **arguments)
            case "source":
                return await self._located[key].source()
            case "text":
                return await run_sync(_unless_known, await self._located.pop(key).text(), arguments["known"])
        return await getattr(self._located.pop(key), operation)(**arguments)

    async def _next_batch(
        self, key: str, pattern: str, glob: str, rules: Sequence[Mapping[str, Any]]
    ) -> MatchingFiles | None:
        if file := self._located.pop(key, None):
            self._searches[key] = file.grep(pattern, glob, [PolicyRule(**each) for each in rules])
        if batch := await anext(search := self._searches.pop(key), None):
            self._searches[key] = search
        return batch


def _unless_known(whole: FileText, known: str) -> tuple[str, FileText]:
    """The file's digest will not do, since the same bytes give another text once a secret is learned."""
    id = digest_of(whole.text.encode(errors="surrogatepass"))
    return id, replace(whole, text="") if id == known else whole
