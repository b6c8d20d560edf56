"""Serves slash commands as MCP prompts. Each agent passes on what its user types in a way of its own."""

import anyio
from mcp import MCPError, types

from orkas_bridge.capabilities import Capabilities, PromptListing
from orkas_bridge.skills_extension import MAX_DESCRIPTION, Context

ARGUMENTS = "arguments"
MAX_WORDS = 40
"""Claude Code gives each argument one word, and drops the words that are left over."""

_TEMPLATE_REQUEST = "$1"
"""OpenCode fetches a prompt with this, perhaps before anyone has invoked it, and fills it in later."""
_CUT = " [and whatever else the user has typed after the command]"


class Prompts:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    async def list_prompts(self, context: Context, _params: object) -> types.ListPromptsResult:
        listings = await anyio.to_thread.run_sync(self._capabilities.prompts)
        client = params.client_info.name if (params := context.session.client_params) else ""
        return types.ListPromptsResult(prompts=[_as_mcp_prompt(listing, client) for listing in listings])

    async def get_prompt(self, _: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        given = sorted((params.arguments or {}).items(), key=lambda each: _position(each[0]))
        typed = " ".join(value for _, value in given if value) + (_CUT if len(given) >= MAX_WORDS else "")
        arguments = None if typed == _TEMPLATE_REQUEST else typed
        text = await anyio.to_thread.run_sync(self._capabilities.prompt_text, params.name, arguments)
        if text is None:
            raise MCPError(code=types.INVALID_PARAMS, message=f"Unknown prompt: {params.name[:200]}")
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(messages=[message])


def _as_mcp_prompt(listing: PromptListing, client: str) -> types.Prompt:
    """Gemini CLI fills only a required argument, and Claude Code refuses to leave one empty."""
    is_required = client.startswith("gemini-cli")
    arguments = [types.PromptArgument(name=ARGUMENTS, description=listing.hint or None, required=is_required)]
    if client.startswith("claude-code"):
        arguments += [types.PromptArgument(name=str(number)) for number in range(2, MAX_WORDS + 1)]
    description = listing.description[:MAX_DESCRIPTION]
    return types.Prompt(name=listing.name, description=description, arguments=arguments)


def _position(name: str) -> int:
    return int(name) if name.isdecimal() and len(name) < 3 else 0
