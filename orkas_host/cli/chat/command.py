"""The command, apart from its terminal libraries, which are slow to load."""

import os

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import can_ask
from orkas_host.cli.shared.turn_options import talking
from orkas_host.operations.conversations import ConversationClient


@click.command()
@talking("chat")
def chat(talk: ConversationClient) -> None:
    """Chat with the host's own agent, in this terminal.

    \b
    Examples: orkas chat
              orkas chat --continue
    """
    if not (can_ask() and os.isatty(1)):
        raise OrkasError("no_terminal", "A chat needs a terminal. Use: orkas run PROMPT")
    from orkas_host.cli.chat.session import Chat

    Chat(talk).run()
