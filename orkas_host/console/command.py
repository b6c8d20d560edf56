"""`orkas console`."""

import json
import socket
from pathlib import Path

import click

from orkas_host.base.folders import Folders
from orkas_host.operations.console import prepare
from orkas_host.safety.process.spawn import open_browser
from orkas_host.safety.vault.keys import environment_without_passphrases


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the address, and start no browser.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    help="For new conversations, and for trying connectors. The default is the current folder.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the address as a JSON object.")
def console(no_open: bool, port: int, workspace: Path, as_json: bool) -> None:
    """Open a web page for approvals, grants, packages, connectors, conversations and memory, until Ctrl-C.

    Its address has a key, with which anyone on this machine can act as you. Keep it to yourself.

    \b
    Example: orkas console
    """
    from orkas_host.console.auth import AuthMiddleware
    from orkas_host.console.server import serve

    prepare(folders := Folders.for_user())
    with listen(port) as listener:
        auth = AuthMiddleware(listener.getsockname()[1])

        def announce() -> None:
            click.echo(json.dumps({"url": auth.url}) if as_json else auth.url)
            click.echo("The console is open until Ctrl-C.", err=True)
            if not no_open:
                open_browser(auth.new_ticket(), environment_without_passphrases())

        serve(folders, workspace, listener, auth, announce)


def listen(port: int) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", port))
    # Otherwise each reply's body waits 40 ms for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener
