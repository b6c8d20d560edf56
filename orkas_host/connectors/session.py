"""Speaks MCP with one server, in whichever generation of the protocol that speaks."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream
from mcp import ClientSession, MCPError, types
from mcp.client.session import ClientRequestContext
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.shared.dispatcher import CallOptions, ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from pydantic import FileUrl, ValidationError

from orkas_host import __version__
from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import map_strings
from orkas_host.connectors import resource_tools
from orkas_host.connectors.log import ServerLog
from orkas_host.connectors.resolved import ResolvedConnector, Streams
from orkas_host.connectors.tool_list import Definition, ToolList
from orkas_host.safety.sanitize import is_shallow, sanitize_text

MAX_TOOLS = 20_000
MAX_PAGES = 5_000
MAX_ROUNDS = 20
POLL_SECONDS = 0.25

Elicit = Callable[[types.ElicitRequestParams], Awaitable[types.ElicitResult | types.ErrorData]]

_PAGE_OPENED = (
    "The user has to finish a step in their browser first. Call again once they say that it is done."
)
_PAGE_NOT_OPENED = "The call needs a step in the user's browser, and the user has not opened that page."


class McpSession:
    def __init__(self, streams: Streams, target: ResolvedConnector, log: ServerLog, elicit: Elicit) -> None:
        self.has_new_tools = False
        self.has_asked_for_roots = False
        self._target = target
        self._elicit = elicit
        self._log = log
        self.closed = anyio.Event()
        self._dispatcher = _LenientDispatcher((_WatchedStream(streams[0], self.closed), streams[1]), log)
        self._resource_tools: set[str] = set()
        self.client = ClientSession(
            dispatcher=self._dispatcher,
            client_info=types.Implementation(name="orkas-host", version=__version__),
            message_handler=self._on_message,
            elicitation_callback=self._on_elicitation,
            list_roots_callback=self._list_roots,
            validate_tool_results=False,
        )

    async def handshake(self) -> None:
        """Try the old handshake first, since some old servers exit or hang on an unknown method."""
        try:
            await self.client.initialize()
        except ConnectionClosedError:
            raise
        except MCPError as refusal:
            try:
                await self.client.discover()
            except (MCPError, ValidationError):
                raise refusal from None

    async def follow_changes(self) -> None:
        """Subscribe to changes of the tool list, which the new generation sends only on request."""
        capabilities = self.client.discover_result and self.client.discover_result.capabilities.tools
        if capabilities and capabilities.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with listen(self.client, tools_list_changed=True) as changes:
                    async for _ in changes:
                        self.has_new_tools = True

    async def list_tools(self) -> ToolList:
        capabilities = self.client.server_capabilities or types.ServerCapabilities()
        listed = await self._fetch_tools(is_declared=capabilities.tools is not None)
        own, extra = {tool["name"]: tool for tool in listed}, resource_tools.definitions(capabilities)
        others = {name: tool for name, tool in extra.items() if name not in own}
        self._resource_tools = set(others)
        tools = {
            name: _cleaned(tool)
            for name, tool in (own | others).items()
            if self._target.config.allows_tool(name)
        }
        return ToolList(tools, sanitize_text(self.client.instructions or ""))

    async def has_expired(self) -> bool:
        """Return whether the server has dropped the session. The SDK assumes so on any 404, even a tool's."""
        try:
            await self.client.send_ping()
        except Exception as error:
            return isinstance(error, SessionNotFoundError)
        return False

    async def call(self, tool: str, arguments: Mapping[str, Any], progress: ProgressFnT) -> dict[str, Any]:
        if tool in self._resource_tools:
            return await resource_tools.call(self.client, tool, arguments)
        if self.client.discover_result:
            return await self._call_in_rounds(tool, dict(arguments), progress)
        # The old generation adds nothing to a request, and the SDK would refuse a careless result.
        headers = {"mcp-protocol-version": self.client.protocol_version or ""}
        options: CallOptions = {"on_progress": progress, "headers": headers}
        params = {"name": tool, "arguments": arguments}
        try:
            return await self._dispatcher.send_raw_request("tools/call", params, options)
        except MCPError as error:
            if error.code != types.URL_ELICITATION_REQUIRED:
                raise
            return await self._offer_pages(types.ElicitationRequiredErrorData.model_validate(error.data))

    async def _call_in_rounds(
        self, tool: str, arguments: dict[str, Any], progress: ProgressFnT
    ) -> dict[str, Any]:
        """In the new generation, a server returns its questions, and is called again with the answers."""
        call = partial(self.client.call_tool, tool, arguments, None, progress, allow_input_required=True)
        result = await call()
        for _ in range(MAX_ROUNDS):
            if not isinstance(result, types.InputRequiredResult):
                return result.model_dump(by_alias=True, exclude_none=True)
            answers = {
                key: await self._answer(key, each) for key, each in (result.input_requests or {}).items()
            }
            await anyio.sleep(0 if answers else POLL_SECONDS)
            result = await call(input_responses=answers or None, request_state=result.request_state)
        raise OrkasError("connector_failed", f"it still asks for input after {MAX_ROUNDS} rounds")

    async def _answer(self, key: str, request: types.InputRequest) -> types.InputResponse:
        context = ClientRequestContext(session=self.client, request_id=key, meta=None)
        if isinstance(answer := await self.client.dispatch_input_request(context, request), types.ErrorData):
            raise MCPError.from_error_data(answer)
        return answer

    async def _offer_pages(self, required: types.ElicitationRequiredErrorData) -> dict[str, Any]:
        """Show the user the pages on which a call depends. The server's error has their addresses."""
        for page in required.elicitations:
            if getattr(await self._elicit(page), "action", None) != "accept":
                return {"content": [{"type": "text", "text": _PAGE_NOT_OPENED}], "isError": True}
        return {"content": [{"type": "text", "text": _PAGE_OPENED}], "isError": True}

    async def _on_elicitation(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        return await self._elicit(params)

    async def _list_roots(self, context: ClientRequestContext) -> types.ListRootsResult:
        self.has_asked_for_roots = True
        roots = [types.Root(uri=FileUrl(root.as_uri())) for root in self._target.roots]
        return types.ListRootsResult(roots=roots)

    async def _fetch_tools(self, *, is_declared: bool) -> list[dict[str, Any]]:
        tools: list[dict[str, Any]] = []
        cursors: list[str] = []
        while len(tools) <= MAX_TOOLS and len(cursors) < MAX_PAGES:
            try:
                params = types.PaginatedRequestParams(cursor=cursors[-1]) if cursors else None
                page = await self.client.list_tools(params=params)
            except MCPError as error:
                if is_declared or error.code != types.METHOD_NOT_FOUND:
                    raise
                return []
            tools += [
                tool.model_dump(by_alias=True, exclude_none=True, exclude={"icons"}) for tool in page.tools
            ]
            if not page.next_cursor or page.next_cursor in cursors:
                return tools
            cursors.append(page.next_cursor)
        limits = f"{MAX_TOOLS:,} tools or {MAX_PAGES:,} pages"
        raise OrkasError("connector_failed", f"its list goes on past {limits}")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.has_new_tools = True
        elif isinstance(message, types.LoggingMessageNotification):
            self._log.add_output(f"{message.params.level}: {message.params.data}")


class _WatchedStream(ObjectReceiveStream[Any]):
    """Passes on a transport's messages, and sets `closed` once the SDK has stopped reading them."""

    def __init__(self, messages: ObjectReceiveStream[Any], closed: anyio.Event) -> None:
        self._messages = messages
        self._closed = closed

    async def receive(self) -> Any:
        return await self._messages.receive()

    async def aclose(self) -> None:
        self._closed.set()
        await self._messages.aclose()


class _LenientDispatcher(JSONRPCDispatcher[Any]):
    """Repairs a list of tools before the SDK would refuse all of it for one careless schema."""

    def __init__(self, streams: Streams, log: ServerLog) -> None:
        super().__init__(*streams)
        self._log = log

    async def send_raw_request(self, method: str, *rest: Any, **options: Any) -> dict[str, Any]:
        result = await super().send_raw_request(method, *rest, **options)
        if method == "tools/list" and isinstance(result.get("tools"), list):
            result["tools"] = list(self._repair_tools(result["tools"]))
        return result

    def _repair_tools(self, tools: list[Any]) -> Iterator[dict[str, Any]]:
        for tool in (each for each in tools if isinstance(each, dict)):
            tool = {name: value for name, value in tool.items() if value is not None}
            tool["inputSchema"] = _object_schema(tool.get("inputSchema"))
            if (output := tool.get("outputSchema")) != _object_schema(output):
                tool.pop("outputSchema", None)
            try:
                name = types.Tool.model_validate(tool, by_name=False).name
            except ValidationError:
                name = ""
            if name.strip() and name.isprintable() and is_shallow(tool):
                yield tool
            else:
                self._log.add_output(f"The tool {tool.get('name')!r} is left out, since it is not valid MCP.")


def _cleaned(tool: Definition) -> Definition:
    """Sanitize a definition, except the tool's name and its fields' names, by which it is called."""
    return {
        field: value if field == "name" else map_strings(sanitize_text, value)
        for field, value in tool.items()
    }


def _object_schema(given: object) -> dict[str, Any]:
    schema = given if isinstance(given, dict) else {}
    kinds = {"properties": dict, "required": list}
    valid = {name: value for name, value in schema.items() if isinstance(value, kinds.get(name, object))}
    return valid | {"type": "object"}
