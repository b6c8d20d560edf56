"""Print every command's result or failure, as text or as JSON."""

import atexit
import functools
import gc
import io
import json
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import takewhile
from typing import Any, NoReturn

import click

from orkas_host.base.errors import ConsentNeededError, OrkasError, code_of, describe_error
from orkas_host.base.masking import masked
from orkas_host.base.text import escape_controls, one_line, shorten

CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
EXIT_STATUSES = {"done": 0, "failed": 1, "waiting": 3, "aborted": 130}
"""These are the exit statuses for each way that a turn can end."""
GC_THRESHOLD = 100_000
"""Imports make many objects and no garbage. Collecting after each 700 takes a tenth of a command's time."""
MAX_COLUMN = 32
MIN_LAST_COLUMN = 20


@dataclass(frozen=True)
class Report:
    fields: Mapping[str, object]
    lines: Sequence[str]
    status: int = 0


class LazyGroup(click.Group):
    """This group's commands are given as `module:name`, so that each imports only what it needs."""

    def __init__(
        self,
        lazy: Mapping[str, str],
        suggestions: Mapping[str, str],
        summaries: Mapping[str, str] = {},
        **options: Any,
    ) -> None:
        """`lazy` gives the commands by name. `suggestions` maps other tools' command names to ours.

        With `summaries`, the help lists those commands without importing them.
        """
        self._summaries = summaries
        super().__init__(**options)
        self._lazy_commands = lazy
        self._suggestions = suggestions

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *self._lazy_commands])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self._summaries:
            with formatter.section("Commands"):
                formatter.write_dl(sorted(self._summaries.items()))
        else:
            super().format_commands(ctx, formatter)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self._lazy_commands:
            module, name = self._lazy_commands[cmd_name].split(":")
            command: click.Command = getattr(import_module(module), name)
            return command
        if cmd_name in self.commands or ctx.resilient_parsing or cmd_name.startswith("-"):
            return self.commands.get(cmd_name)
        if suggestion := self._suggestions.get(cmd_name):
            raise click.UsageError(f"No such command {cmd_name!r}. Use: {ctx.command_path} {suggestion}", ctx)
        raise click.NoSuchCommand(cmd_name, possibilities=self.list_commands(ctx), ctx=ctx)


def report_with_error(report: Report, error: OrkasError | None) -> Report:
    """Add `error` to the report of a command that has done only a part of its work."""
    if error is None:
        return report
    fields = {**report.fields, "error": {"code": error.code, "message": str(error)}}
    return Report(fields, [*report.lines, *str(error).splitlines()], status_of(error))


def status_of(error: Exception) -> int:
    return {"usage": 2, "consent_needed": 3}.get(code_of(error), 1)


def prints_report(command: Callable[..., Report]) -> Callable[..., None]:
    """Give a command `--json`, and print the report that it returns."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @functools.wraps(command)
    def wrapper(as_json: bool, **arguments: Any) -> None:
        report = command(**arguments)
        print_report(report, as_json)
        sys.exit(report.status)

    return wrapper


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(report.fields, default=os.fspath))
    else:
        click.echo("\n".join(map(one_line, report.lines)))


def run_command(
    group: click.Command, *expected: type[Exception], advise: Callable[[str], str] = lambda _code: ""
) -> NoReturn:
    """Run `group`. Errors of the `expected` types carry a `code`, to which `advise` may add a sentence."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # The process is ending, so a last collection would only take time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    failures: tuple[type[Exception], ...] = (OrkasError, OSError, *expected)
    try:
        sys.exit(group.main(standalone_mode=False))
    except click.ClickException as error:
        if not _wants_json():
            error.show()
            sys.exit(error.exit_code)
        _fail("usage", error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", "Interrupted.", 130)
    except failures as error:
        _fail(code_of(error), f"{describe_error(error)} {advise(code_of(error))}".rstrip(), status_of(error))


def _wants_json() -> bool:
    return "--json" in takewhile("--".__ne__, sys.argv[1:])


def _fail(code: str, message: str, status: int) -> NoReturn:
    message = masked(message)
    if _wants_json():
        click.echo(json.dumps({"error": {"code": code, "message": message}}))
    else:
        click.echo(f"Error: {escape_controls(message)}", err=True)
    sys.exit(status)


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def confirm(question: str, *, yes: bool) -> None:
    """Return only with the user's consent."""
    if yes:
        return
    if not can_ask():
        raise ConsentNeededError(f"{question} There is no terminal to ask in; add --yes to agree.")
    if not click.confirm(escape_controls(question), err=True):
        raise OrkasError("declined", "Nothing was changed.")


def agree_to(plan: Sequence[str], question: str, *, yes: bool) -> ConsentNeededError | None:
    """Show a plan and ask. Without a terminal, return the error that the caller reports with the plan."""
    if not (yes or can_ask()):
        return ConsentNeededError(f"{question} Add --yes to agree.")
    if not yes:
        click.echo("\n".join(map(one_line, plan)), err=True)
        confirm(question, yes=False)
    return None


def format_table(rows: Sequence[Sequence[str]], *, cut: bool = True) -> list[str]:
    """Align columns. On a terminal, the last one is `cut` to fit."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [min(max(map(_width, column)), MAX_COLUMN) for column in list(zip(*cells, strict=True))[:-1]]
    columns = shutil.get_terminal_size().columns if cut and sys.stdout.isatty() else sys.maxsize
    lines = []
    for *leading, last in cells:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(leading, widths, strict=True))
        start = "".join(f"{cell}  " for cell in padded)
        lines.append(start + _truncated(last, max(columns - _width(start) - 1, MIN_LAST_COLUMN)))
    return lines


def _truncated(text: str, max_width: int) -> str:
    if 2 * len(text) <= max_width:
        return text
    length = max_width
    while _width(truncated := shorten(text, length)) > max_width:
        length -= 1
    return truncated


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
