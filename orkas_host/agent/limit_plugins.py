"""The built-in plugins that limit long results, repeated calls, spending and the context's size."""

from anyio.to_thread import run_sync

from orkas_host.agent import plugin_configs
from orkas_host.agent.plugin_context import PluginContext, result_token_limit
from orkas_host.context.compaction import compact
from orkas_host.context.results import fit_result
from orkas_host.context.shortening import shorten_to_fit
from orkas_host.conversations.approver import LoggedApprover
from orkas_host.engine.events import HOST, Told, ToolCall
from orkas_host.engine.hooks import HaltError
from orkas_host.engine.model import Request
from orkas_host.engine.scopes import BuiltinScope
from orkas_host.engine.tools import ApprovalQuestion, Call, Permission, ToolResult
from orkas_host.safety.permissions.approval_request import BUDGET
from orkas_host.tools import signatures as names

_DISPATCHES = (names.DISPATCH_TO.name, names.RUN_WORKER.name)


def results(scope: BuiltinScope, config: plugin_configs.ResultsConfig, context: PluginContext) -> None:
    async def fit(call: ToolCall, result: ToolResult) -> ToolResult:
        tokens = min(config.tokens, await result_token_limit(context.journal, context.provider))
        is_paged = call.tool == names.READ_FILE.name and not result.is_error
        if result.blocks is None and (is_paged or 0 < len(result.text) < tokens // 2):
            return result
        return await run_sync(fit_result, result, tokens, context.sandbox.outputs)

    scope.after_call(fit)


def repeats(scope: BuiltinScope, config: plugin_configs.RepeatsConfig, context: PluginContext) -> None:
    def repeat_count(call: ToolCall) -> int:
        """Equal dispatches in one reply count once, since they are a way to get several answers."""
        repeats = context.journal.state.repeats[call.id]
        return repeats.replies if call.tool in _DISPATCHES else repeats.calls

    def stop(call: ToolCall) -> None:
        if (times := repeat_count(call)) >= config.stop:
            raise HaltError(
                f"The turn was stopped, since the model made the same call {times} times in a row."
            )

    def nudge(call: ToolCall, _result: ToolResult) -> None:
        if (times := repeat_count(call)) >= config.nudge:
            advice = f"Try another way: at {config.stop} the turn is stopped."
            context.journal.add(
                Told(f"That is the same call {times} times in a row. {advice}", HOST, is_aside=True)
            )

    def stop_unprompted(_request: Request) -> None:
        if context.journal.state.unprompted_turns > config.turns:
            raise HaltError(
                f"Jobs and agents have started {config.turns} turns in a row. Send a message to go on."
            )

    scope.before_request(stop_unprompted)
    scope.before_call(stop)
    scope.after_call(nudge)


def budget(scope: BuiltinScope, config: plugin_configs.BudgetConfig, context: PluginContext) -> None:
    approver = LoggedApprover(context.services.folders, context.sandbox.run, context.journal)

    room = context.journal.bus.room

    def halt_if_stopped(_: object = None) -> None:
        if room.spending.is_stopped:
            raise HaltError("The conversation was stopped at its budget. Send a message to go on.")

    async def ask_to_go_on(call: ToolCall) -> None:
        """Ask before a step's first call, so that a step is never cut in half."""
        spent = room.spending
        used = f"{config.steps:,} steps" if spent.steps >= config.steps else f"{config.tokens:,} tokens"
        is_used_up = spent.steps >= config.steps or spent.tokens >= config.tokens
        if is_used_up and not spent.is_stopped and call.id == context.journal.state.calls[0].id:
            text = f"The conversation has used {used} since you last told it to go on. Let it go on?"
            await approver.ask(Call(call.id, BUDGET, {}), ApprovalQuestion((Permission(BUDGET, text),)))
        halt_if_stopped()

    scope.before_request(halt_if_stopped)
    scope.before_call(ask_to_go_on)


def compaction(scope: BuiltinScope, config: plugin_configs.CompactionConfig, context: PluginContext) -> None:
    async def fit_window(_request: Request) -> None:
        await compact(context.journal, context.provider, config.at)
        if shorten_to_fit(context.journal, await context.provider.window(), context.sandbox.outputs):
            await compact(context.journal, context.provider, config.at)

    scope.before_request(fit_window)
