"""The commands of `orkas mcp` that talk to a server, through the same service as the agents."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import Report, can_ask, format_table, prints_report
from orkas_host.base.text import one_line, pluralize, shorten
from orkas_host.cli.shared import options
from orkas_host.cli.shared.unlocking import with_unlocked_service
from orkas_host.client.requests import Fields
from orkas_host.connectors.tool_list import description_of
from orkas_host.operations.connector_requests import call_tool, list_tools, log_in, log_out
from orkas_host.safety.process.spawn import open_browser
from orkas_host.safety.vault.keys import environment_without_passphrases


@click.command()
@options.connector
@click.argument("tool", required=False)
@options.workspace
@prints_report
def tools(connector: str, tool: str | None, workspace: Path) -> Report:
    """Ask a server for its tools. With TOOL, show that tool's full definition.

    \b
    Example: orkas mcp tools time get_current_time
    """
    reply = with_unlocked_service(
        lambda connectors: list_tools(connectors, connector, workspace, _show_progress, can_ask=can_ask())
    )
    if tool is None:
        rows = [(each["name"], description_of(each)) for each in reply["tools"]]
        return Report(reply, format_table([("TOOL", "DESCRIPTION"), *rows]) if rows else ["It has no tools."])
    for each in reply["tools"]:
        if each["name"] == tool:
            definition = json.dumps(each, ensure_ascii=False, indent=2)
            return Report({**reply, "tools": [each]}, definition.split("\n"))
    raise OrkasError("unknown_tool", f"There is no tool {tool!r}. See `orkas mcp tools {connector}`.")


@click.command()
@options.connector
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@options.workspace
@prints_report
def call(connector: str, tool: str, arguments: str, workspace: Path) -> Report:
    """Call one of a server's tools yourself. JSON holds the arguments, and - reads them from stdin.

    \b
    Example: orkas mcp call time get_current_time '{"timezone": "Asia/Tokyo"}'
    """
    given = {"connector": connector, "tool": tool, "arguments": _parse_arguments(arguments)}
    result = with_unlocked_service(
        lambda connectors: call_tool(connectors, given, workspace, _show_progress, can_ask=can_ask())
    )
    lines = [line for block in result["content"] for line in _content_lines(block)]
    if not result["isError"]:
        return Report(result, lines)
    error = {"code": "tool_failed", "message": shorten("\n".join(lines), 4000) or f"{tool} failed."}
    return Report({**result, "error": error}, lines or [error["message"]], status=1)


@click.command()
@options.connector
@click.option("--no-open", is_flag=True, help="Only print the address, and start no browser.")
@prints_report
def login(connector: str, no_open: bool) -> Report:
    """Log in to a remote server in your browser, once for all agents.

    \b
    Example: orkas mcp login custom-notes
    """

    def show(event: Fields) -> None:
        click.echo(one_line(f"To log in, open: {event['page']}"), err=True)
        if not no_open:
            open_browser(event["local"], environment_without_passphrases())

    reply = with_unlocked_service(lambda connectors: log_in(connectors, connector, show))
    return Report(
        reply, [f"Logged in to {reply['connector']}, which has {pluralize(reply['tools'], 'tool')}."]
    )


@click.command()
@options.connector
@prints_report
def logout(connector: str) -> Report:
    """Forget a login, and ask the server to revoke it.

    \b
    Example: orkas mcp logout custom-notes
    """
    reply = with_unlocked_service(lambda connectors: log_out(connectors, connector, _show_progress))
    return Report(reply, [f"Logged out of {reply['connector']}."])


def _show_progress(event: Fields) -> None:
    amount = "/".join(f"{number:g}" for number in (event["done"], event["total"]) if number is not None)
    if not amount:  # The host's own messages have none.
        click.echo(one_line(event["message"] or ""), err=True)
    elif os.isatty(2):
        click.echo(one_line(f"[{amount}] {event['message'] or ''}"), err=True)


def _parse_arguments(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(sys.stdin.buffer.read() if text == "-" else text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        message = f"""The arguments are not JSON ({error}). Write them as '{{"a": 1}}'."""
        raise click.UsageError(message) from error
    if not isinstance(arguments, dict):
        raise click.UsageError("""The arguments must be a JSON object, such as '{"a": 1}'.""")
    return arguments


def _content_lines(block: Fields) -> Iterator[str]:
    inner = block.get("resource", block)
    if "text" in inner:
        yield from inner["text"].replace("\r\n", "\n").removesuffix("\n").split("\n")
    else:
        what = ", ".join(str(inner[name]) for name in ("uri", "mimeType") if name in inner)
        advice = "" if block["type"] == "resource_link" else "; --json has its data"
        yield f"[{block['type']}: {what}{advice}]"
