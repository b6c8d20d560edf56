"""A file on the other machine: the near side's proxy for it, and the far side's answers."""

import os
from collections.abc import Awaitable, Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import regex
from anyio.to_thread import run_sync

from orkas_host.base.excerpts import Excerpt
from orkas_host.base.masking import also_masking
from orkas_host.base.secret_table import MASK, Secret
from orkas_host.base.typed_json import parse_as
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.tools.files.grep import compile_pattern, search_until
from orkas_host.tools.files.interface import (
    FileLocation,
    FilePage,
    FileText,
    GrepResult,
    MatchingLine,
    Purpose,
    WorkspaceFile,
    WorkspaceFiles,
)
from orkas_host.tools.files.listing import new_deadline

WIDER_SEARCH = 10
"""If matches inside secrets have used up the limit, the search is repeated for this many times as many."""

_MASK_NOT_SEARCHED = (
    f"[Lines may be missing, since that machine cannot find each {MASK}. Search for the text beside it.]"
)


@dataclass
class RemoteFile:
    """The far side has masked its own secrets in what it sends. This masks those of this machine."""

    location: FileLocation
    call: Callable[..., Awaitable[Any]]
    remainders: Set[Secret]
    """Each `call` keeps these up to date. See `masking.remainders_of`."""

    async def stat(self) -> str:
        return str(await self.call("stat"))

    async def search(self, glob: str) -> str:
        return str(await self.call("search", glob=glob))

    async def grep(self, pattern: str, glob: str, rules: Sequence[PolicyRule], limit: int) -> GrepResult:
        for asked in (limit, WIDER_SEARCH * limit):
            reply = await self.call("grep", pattern=pattern, glob=glob, rules=rules, limit=asked)
            with also_masking(self.remainders):
                found = await run_sync(
                    _still_matching, pattern, parse_as(GrepResult, reply), abandon_on_cancel=True
                )
            if found.stopped_by != "limit" or len(found.lines) >= limit:
                break
        if MASK in pattern.replace("\\", ""):
            found = replace(found, notes=(*found.notes, _MASK_NOT_SEARCHED))
        return (
            replace(found, lines=found.lines[:limit], stopped_by="limit")
            if len(found.lines) > limit
            else found
        )

    async def image(self) -> str:
        return str(await self.call("image"))

    async def page(self, start: int, end: int | None, tokens: int) -> FilePage:
        page = parse_as(FilePage, await self.call("page", start=start, end=end, tokens=tokens))
        with also_masking(self.remainders):
            return replace(page, excerpt=page.excerpt.masked_with_last_lines())

    async def raw_text(self) -> tuple[FileText | None, list[Secret]]:
        whole, secrets = await self.call("raw_text")
        return parse_as(FileText, whole) if whole else None, [Secret(*each) for each in secrets]

    async def store(self, text: str, encoding: str, replacing: str | None) -> str:
        return str(await self.call("store", text=text, encoding=encoding, replacing=replacing))


def _still_matching(pattern: str, found: GrepResult) -> GrepResult:
    """Drop the lines that have matched only by a secret, or they would confirm a guess."""
    expression, deadline, kept = compile_pattern(pattern), new_deadline(), list[MatchingLine]()
    with suppress(TimeoutError):
        for line in found.lines:
            part = line.excerpt.masked_with_last_lines()
            if part == line.excerpt or _has_match(expression, part, deadline):
                kept.append(replace(line, excerpt=part))
        return replace(found, lines=kept)
    return replace(found, lines=kept, stopped_by="time")


def _has_match(expression: regex.Pattern[str], part: Excerpt, deadline: float) -> bool:
    """The match may lie further on in the line than the excerpt reaches."""
    whole, start = part.before + part.text + part.after, len(part.before)
    match = search_until(deadline, expression, whole, start)
    return match is not None and "\n" not in whole[start : match.start()]


class FarFiles:
    """This keeps the files that a turn has located."""

    def __init__(self, files: WorkspaceFiles) -> None:
        self._files = files
        self._located: dict[str, WorkspaceFile] = {}

    async def locate(self, typed: str, purpose: Purpose) -> tuple[str, FileLocation]:
        self._located[key := os.urandom(8).hex()] = file = await self._files.locate(typed, purpose)
        return key, file.location

    async def answer(self, key: str, operation: str, **arguments: Any) -> object:
        if "rules" in arguments:
            arguments["rules"] = [PolicyRule(**each) for each in arguments["rules"]]
        return await getattr(self._located[key], operation)(**arguments)
