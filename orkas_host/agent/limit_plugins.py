"""The host's own plugins that keep a turn within bounds: long results, repeated calls and a full window."""

from anyio.to_thread import run_sync

from orkas_host.agent import plugin_configs
from orkas_host.agent.plugin_context import PluginContext
from orkas_host.context.compaction import compact
from orkas_host.context.results import fitted
from orkas_host.context.shortening import shorten_to_fit
from orkas_host.engine.events import HOST, Told, ToolCall
from orkas_host.engine.hooks import HaltError
from orkas_host.engine.model import Request
from orkas_host.engine.scopes import BuiltinScope
from orkas_host.engine.tools import ToolResult
from orkas_host.tools import signatures as names

_DISPATCHES = (names.DISPATCH_TO.name, names.RUN_WORKER.name)


def results(scope: BuiltinScope, config: plugin_configs.ResultsConfig, kit: PluginContext) -> None:
    async def fit(call: ToolCall, result: ToolResult) -> ToolResult:
        tokens = min(config.tokens, await kit.room_for_a_result())
        is_a_page = call.tool == names.READ_FILE.name and not result.is_error
        if result.blocks is None and (is_a_page or 0 < len(result.text) < tokens // 2):
            return result
        return await run_sync(fitted, result, tokens, kit.workplace.outputs)

    scope.after_call(fit)


def repeats(scope: BuiltinScope, config: plugin_configs.RepeatsConfig, kit: PluginContext) -> None:
    def times_of(call: ToolCall) -> int:
        """To give several workers the same task in one reply is a way to get several answers."""
        streak = kit.journal.state.repeats[call.id]
        return streak.replies if call.tool in _DISPATCHES else streak.calls

    def stop(call: ToolCall) -> None:
        if (times := times_of(call)) >= config.stop:
            raise HaltError(
                f"The turn was stopped, since the model made the same call {times} times in a row."
            )

    def nudge(call: ToolCall, _result: ToolResult) -> None:
        if (times := times_of(call)) >= config.nudge:
            advice = f"Try another way: at {config.stop} the turn is stopped."
            kit.journal.add(
                Told(f"That is the same call {times} times in a row. {advice}", HOST, is_aside=True)
            )

    def stop_unprompted(_request: Request) -> None:
        if kit.journal.state.unprompted_turns > config.turns:
            raise HaltError(
                f"Jobs and agents have started {config.turns} turns in a row. Send a message to go on."
            )

    scope.before_request(stop_unprompted)
    scope.before_call(stop)
    scope.after_call(nudge)


def compaction(scope: BuiltinScope, config: plugin_configs.CompactionConfig, kit: PluginContext) -> None:
    async def make_room(_request: Request) -> None:
        await compact(kit.journal, kit.provider, config.at)
        if shorten_to_fit(kit.journal, await kit.provider.window(), kit.workplace.outputs):
            await compact(kit.journal, kit.provider, config.at)

    scope.before_request(make_room)
