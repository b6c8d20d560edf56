"""Serves slash commands as MCP prompts."""

import anyio
from mcp import MCPError, types

from orkas_bridge.capabilities import Capabilities, PromptListing
from orkas_bridge.skills_extension import MAX_DESCRIPTION, Context

ARGUMENTS = "arguments"


class Prompts:
    def __init__(self, capabilities: Capabilities) -> None:
        self._capabilities = capabilities

    async def list_prompts(self, _context: Context, _params: object) -> types.ListPromptsResult:
        listings = await anyio.to_thread.run_sync(self._capabilities.prompts)
        return types.ListPromptsResult(prompts=[*map(_as_mcp_prompt, listings)])

    async def get_prompt(self, _: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        typed = " ".join(filter(None, (params.arguments or {}).values()))
        if (
            text := await anyio.to_thread.run_sync(self._capabilities.prompt_text, params.name, typed)
        ) is None:
            raise MCPError(code=types.INVALID_PARAMS, message=f"Unknown prompt: {params.name[:200]}")
        return types.GetPromptResult(
            messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))]
        )


def _as_mcp_prompt(listing: PromptListing) -> types.Prompt:
    argument = types.PromptArgument(name=ARGUMENTS, description=listing.hint or None, required=False)
    return types.Prompt(
        name=listing.name, description=listing.description[:MAX_DESCRIPTION], arguments=[argument]
    )
