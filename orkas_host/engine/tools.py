"""Tools, and the one path that a call to one takes."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

MAX_COMPLAINT = 300


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Mapping[str, Any]]
    """A JSON Schema for each keyword argument of `execute`."""
    required: tuple[str, ...]
    read_only: bool
    execute: Callable[..., Awaitable[ToolResult]]

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": dict(self.parameters),
            "required": list(self.required),
            "additionalProperties": False,
        }


class Pipeline:
    """Validate, execute, post-process. A refusal or a failure is a result that the model can act on."""

    def __init__(
        self, tools: Iterable[Tool], explain: Callable[[Exception], str], post_process: Callable[[str], str]
    ) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self._validators = {name: Draft202012Validator(tool.schema) for name, tool in self.tools.items()}
        self._explain = explain
        self._post_process = post_process

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        # Models send null for the arguments that they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None}
        result = self._validate(name, given) or await self._execute(self.tools[name], given)
        return ToolResult(self._post_process(result.text), result.is_error)

    def _validate(self, name: str, arguments: Mapping[str, Any]) -> ToolResult | None:
        tool = self.tools.get(name)
        if tool is None:
            return ToolResult(
                f"There is no tool {name!r}. The tools are {', '.join(self.tools)}.", is_error=True
            )
        error = best_match(self._validators[name].iter_errors(arguments))
        if error is None:
            return None
        where = f"{'.'.join(map(str, error.path))}: " if error.path else ""
        complaint = f"{where}{error.message[-MAX_COMPLAINT:]}"
        return ToolResult(
            f"Bad arguments: {complaint}. {name} takes {', '.join(tool.parameters)}.", is_error=True
        )

    async def _execute(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            return await tool.execute(**arguments)
        except Exception as error:
            return ToolResult(self._explain(error), is_error=True)
