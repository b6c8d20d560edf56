"""Offers a server's resources and prompts as four more tools, so that they pass the same checks."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp import ClientSession, MCPError, types
from pydantic import BaseModel

from orkas_host.connectors.tool_list import Definition

_TEXT = {"type": "string"}
_LIST_FIELDS = ("prompts", "resources", "resourceTemplates", "nextCursor")
_PAGED = {"cursor": {**_TEXT, "description": "The nextCursor of the previous page."}}
_RESOURCE_TOOLS: dict[str, tuple[str, dict[str, Any], list[str]]] = {
    "resources/list": ("List this connector's resources (files, documents) and their templates.", _PAGED, []),
    "resources/read": ("Read one of this connector's resources.", {"uri": _TEXT}, ["uri"]),
}
_PROMPT_TOOLS: dict[str, tuple[str, dict[str, Any], list[str]]] = {
    "prompts/list": ("List this connector's prompts, with their arguments.", _PAGED, []),
    "prompts/get": (
        "Get one of this connector's prompts.",
        {"name": _TEXT, "arguments": {"type": "object", "additionalProperties": _TEXT}},
        ["name"],
    ),
}


def definitions(capabilities: types.ServerCapabilities) -> dict[str, Definition]:
    resources = _RESOURCE_TOOLS if capabilities.resources else {}
    prompts = _PROMPT_TOOLS if capabilities.prompts else {}
    return {
        name: {
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": properties, "required": required},
        }
        for name, (description, properties, required) in (resources | prompts).items()
    }


async def call(client: ClientSession, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Make the request that `tool` stands for, and return the answer as a tool's result."""
    if missing := [name for name in (_RESOURCE_TOOLS | _PROMPT_TOOLS)[tool][2] if name not in arguments]:
        return {"content": [_text(f"{tool} needs the argument {missing[0]}.")], "isError": True}
    page = types.PaginatedRequestParams(cursor=str(arguments["cursor"])) if arguments.get("cursor") else None
    match tool:
        case "resources/read":
            read = await client.read_resource(str(arguments["uri"]))
            return {"content": [{"type": "resource", "resource": _fields(each)} for each in read.contents]}
        case "prompts/get":
            given = arguments["arguments"] if isinstance(arguments.get("arguments"), dict) else {}
            texts = {
                name: each if isinstance(each, str) else json.dumps(each) for name, each in given.items()
            }
            messages = (await client.get_prompt(str(arguments["name"]), texts)).messages
            pairs = ((_text(f"[{each.role}]"), _fields(each.content)) for each in messages)
            return {"content": [block for pair in pairs for block in pair]}
        case "prompts/list":
            listed = _fields(await client.list_prompts(params=page))
        case _:
            listed = _fields(await client.list_resources(params=page))
            with suppress(MCPError):  # Many servers with resources have no such method.
                listed = listed if page else _fields(await client.list_resource_templates()) | listed
    kept = {name: listed[name] for name in _LIST_FIELDS if name in listed}
    return {"content": [_text(json.dumps(kept, ensure_ascii=False))]}


def _fields(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(by_alias=True, exclude_none=True)


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
