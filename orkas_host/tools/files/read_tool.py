"""The tool `read_file`."""

import base64
import os
from collections.abc import Awaitable, Callable

from anyio.to_thread import run_sync

from orkas_host.base import documents
from orkas_host.base.decoding import Decoded
from orkas_host.base.errors import OrkasError
from orkas_host.conversations.checkpoints.versions import digest_of
from orkas_host.engine.events import Touched
from orkas_host.engine.state import Journal
from orkas_host.engine.tools import Plan, ProgressCallback, ToolResult
from orkas_host.tools.agent_sandbox import AgentSandbox
from orkas_host.tools.files.key_files import permissions_to_open
from orkas_host.tools.files.paths import SandboxedPath, text_in
from orkas_host.tools.files.texts import as_read, format_page, page_range, text_of_document

PAGE_TOKENS = 10_000

_IMAGES = (".gif", ".jpeg", ".jpg", ".png", ".webp")


class FileReadTool:
    def __init__(
        self, sandbox: AgentSandbox, journal: Journal, token_limit: Callable[[], Awaitable[int]]
    ) -> None:
        """`token_limit` gives the tokens that a result may have now."""
        self._sandbox = sandbox
        self._journal = journal
        self._token_limit = token_limit
        self._last_converted = ("", "")

    async def plan(self, path: str, start: int = 0, end: int | None = None) -> Plan:
        file = SandboxedPath.of(path, await run_sync(self._sandbox.build))

        async def read(_progress: ProgressCallback) -> ToolResult:
            if (kind := os.path.splitext(file.real)[1].lower()) in _IMAGES:
                return await run_sync(_image, file)
            tokens = min(PAGE_TOKENS, await self._token_limit())
            digest, (text, encoding) = await run_sync(
                self._digest_and_text, file, kind, abandon_on_cancel=True
            )
            page = page_range(text, int(start), end and int(end), tokens)
            self._record_read(file, digest, page, len(text))
            return ToolResult(format_page(text, page, encoding))

        return Plan(read, {"path": file.resolved}, await run_sync(permissions_to_open, file))

    def _record_read(self, file: SandboxedPath, digest: str, page: range, length: int) -> None:
        state = self._journal.state
        known = state.reads.get(file.real) or state.baselines.get(file.real)
        unseen = known.unseen if known and known.digest == digest else 0
        if unseen is not None:
            unseen = max(unseen, page.stop) if page.start <= unseen else unseen
            self._journal.add(Touched(file.real, digest, "read", unseen if unseen < length else None))

    def _digest_and_text(self, file: SandboxedPath, kind: str) -> tuple[str, Decoded]:
        """Return the file's digest and its text."""
        digest = digest_of(data := file.read())
        if kind not in documents.READERS:
            text, encoding = text_in(data, file.typed)
            return digest, Decoded(as_read(text), encoding)
        if (converted := self._last_converted)[0] != digest:
            converted = self._last_converted = (digest, self._converted(file, data, kind))
        return digest, Decoded(as_read(converted[1]), "utf-8")

    def _converted(self, file: SandboxedPath, data: bytes, kind: str) -> str:
        try:
            return text_of_document(self._sandbox.folders, file.spec, file.spec.run.environment, data, kind)
        except OrkasError as error:
            raise OrkasError("cannot_convert", f"Cannot get the text of {file.typed}: {error}.") from error


def _image(file: SandboxedPath) -> ToolResult:
    return ToolResult("", blocks=[{"type": "image", "data": base64.b64encode(file.read()).decode()}])
