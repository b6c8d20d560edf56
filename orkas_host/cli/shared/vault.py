"""The vault, for a command that can ask for its passphrase."""

import os
import select
import sys
import termios
import tty

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.connectors.store import Connectors
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.vault.store import Vault

PASTE_SECONDS = 0.1
MAX_TYPED = 1024 if sys.platform == "darwin" else 4096
"""A terminal cuts a typed line short at this length."""


def open_connectors() -> Connectors:
    return Connectors(folders := Folders.for_user(), Vault.for_command(folders), caller(folders))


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
