"""The files of this machine, as far as an agent's sandbox reaches."""

import base64
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from anyio.to_thread import run_sync

from orkas_host.base import documents
from orkas_host.base.errors import OrkasError
from orkas_host.base.excerpts import Excerpt
from orkas_host.base.masking import masked, masked_bytes, secrets_in
from orkas_host.base.paths import is_within
from orkas_host.base.secret_table import Secret
from orkas_host.conversations.checkpoints.versions import digest_of
from orkas_host.engine.tools import Call
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.rules import PolicyRule
from orkas_host.safety.sandbox.paths import Access
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.files import listing, storing
from orkas_host.tools.files.grep import Grep
from orkas_host.tools.files.interface import (
    FileLocation,
    FilePage,
    FileText,
    GrepResult,
    Purpose,
)
from orkas_host.tools.files.key_files import permissions_to_open
from orkas_host.tools.files.paths import SandboxedPath, text_in
from orkas_host.tools.files.texts import as_read, page_heading, page_range, text_of_document
from orkas_host.tools.signatures import ALL_SIGNATURES, READ_FILE

T = TypeVar("T")


class LocalFiles:
    def __init__(self, sandbox: AgentSandbox) -> None:
        self.sandbox = sandbox
        self._last_converted = ("", "")

    async def locate(self, typed: str, purpose: Purpose) -> "LocalFile":
        return await run_sync(self._locate, typed, purpose)

    def _locate(self, typed: str, purpose: Purpose) -> "LocalFile":
        path = SandboxedPath.of(
            typed, self.sandbox.build(), Access.WRITE if purpose == "write" else Access.READ
        )
        permissions = permissions_to_open(path) if purpose == "read" else ()
        is_temporary, resolved = is_within(path.real, path.spec.temp), {"path": path.resolved}
        return LocalFile(
            self,
            path,
            FileLocation(typed, path.real, masked(path.shown), is_temporary, resolved, permissions),
        )

    def document_text(self, path: SandboxedPath, data: bytes, digest: str) -> str:
        """The last one is kept, since a document is read in pages."""
        if (converted := self._last_converted)[0] != digest:
            environment = path.spec.run.environment
            try:
                text = text_of_document(self.sandbox.folders, path.spec, environment, data, path.kind)
            except OrkasError as error:
                raise OrkasError(
                    "cannot_convert", f"Cannot get the text of {path.typed}: {error}."
                ) from error
            converted = self._last_converted = (digest, text)
        return converted[1]


class LocalFile:
    def __init__(self, files: LocalFiles, path: SandboxedPath, location: FileLocation) -> None:
        self.location = location
        self._files = files
        self._path = path

    async def stat(self) -> str:
        return await self._run_if_exists(lambda: masked(listing.describe(self._path)))

    async def search(self, glob: str) -> str:
        return await self._run_if_exists(lambda: masked(listing.search(self._path, glob)))

    async def grep(self, pattern: str, glob: str, rules: Sequence[PolicyRule], limit: int) -> GrepResult:
        return await self._run_if_exists(
            lambda: Grep(self._path, pattern).run(glob, self._is_barred_by(rules), limit)
        )

    async def image(self) -> str:
        return await run_sync(lambda: base64.b64encode(masked_bytes(self._path.read())).decode())

    async def page(self, start: int, end: int | None, tokens: int) -> FilePage:
        return await run_sync(self._page, start, end, tokens, abandon_on_cancel=True)

    async def raw_text(self) -> tuple[FileText | None, list[Secret]]:
        return await run_sync(self._raw_text)

    async def store(self, text: str, encoding: str, replacing: str | None) -> str:
        return await run_sync(storing.store, self._path, text, encoding, replacing)

    async def _run_if_exists(self, look: Callable[[], T]) -> T:
        if not os.path.exists(self._path.real):
            raise OrkasError("no_such_file", f"There is no {self._path.typed}.")
        return await run_sync(look, abandon_on_cancel=True)

    def _page(self, start: int, end: int | None, tokens: int) -> FilePage:
        digest = digest_of(data := self._path.read())
        if self._path.kind in documents.READERS:
            text, encoding = self._files.document_text(self._path, data, digest), "utf-8"
        else:
            text, encoding = text_in(data, self._path.typed)
        page = page_range(text := as_read(text), start, end, tokens)
        heading, excerpt = page_heading(text, page, encoding), Excerpt.of(text, page.start, page.stop)
        return FilePage(digest, page.start, page.stop, len(text), heading, excerpt)

    def _raw_text(self) -> tuple[FileText | None, list[Secret]]:
        if not os.path.lexists(self._path.real):
            return None, []
        text, encoding = text_in(data := self._path.read(), self._path.typed)
        return FileText(digest_of(data), text, encoding), secrets_in(text)

    def _is_barred_by(self, rules: Sequence[PolicyRule]) -> Callable[[str], bool]:
        """A search must not be a way around a rule on `read_file`."""
        policy = Policy(self._files.sandbox.folders, self._files.sandbox.run, ALL_SIGNATURES)

        def is_denied(path: str) -> bool:
            file = SandboxedPath(path, path, self._path.spec)
            call = Call("", READ_FILE.name, {"path": file.real}, {"path": file.resolved})
            return not policy.allows_without_asking(rules, call)

        return is_denied if rules else lambda _file: False
