"""Read a secret or a setting from the user's terminal, or from stdin."""

import os
import select
import sys
import termios
import tty

import click

from orkas_host.base.errors import OrkasError

MAX_SECRET = 100_000
"""Linux starts no program with a variable of over 128 KiB."""
PASTE_SECONDS = 0.1
MAX_TYPED = 1024 if sys.platform == "darwin" else 4096
"""A terminal cuts a typed line short at this length."""


def read_secret(name: str) -> str:
    return ask(f"The value of {name}", hidden=True) if os.isatty(0) else read_piped()


def ask(question: str, *, hidden: bool) -> str:
    """Ask for one line. This avoids `getpass`, which silently drops all but the first line of a paste."""
    if not hidden:
        return str(click.prompt(question, default="", show_default=False, err=True)).strip()
    usual = termios.tcgetattr(0)
    try:
        termios.tcsetattr(0, termios.TCSAFLUSH, [*usual[:3], usual[3] & ~termios.ECHO, *usual[4:]])
        click.echo(f"{question}: ", err=True, nl=False)
        line = os.read(0, 1 << 16)
        tty.setcbreak(0, termios.TCSANOW)  # So that a last line shows, even without its line end.
        rest = os.read(0, 1 << 16) if select.select([0], [], [], PASTE_SECONDS)[0] else b""
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, usual)
        click.echo(err=True)
    if rest.strip() or len(line) >= MAX_TYPED:
        message = "That is too long for a prompt, or has several lines. Give it on stdin, as with: < FILE"
        raise OrkasError("bad_secret", message)
    return os.fsdecode(line).strip()


def read_piped() -> str:
    """Read a value from stdin, without the line end or byte order mark that `echo` or an editor adds."""
    try:
        return sys.stdin.buffer.read(MAX_SECRET + 4096).decode("utf-8-sig").strip("\r\n")
    except UnicodeError as error:
        raise OrkasError("bad_secret", "The value is not UTF-8 text. Nothing was stored.") from error
