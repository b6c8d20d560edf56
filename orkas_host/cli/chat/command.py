"""The `chat` command. It imports its terminal libraries late, since they are slow to load."""

import os

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.terminal import can_ask
from orkas_host.cli.shared.turn_options import with_conversation_options
from orkas_host.operations.conversations import ConversationClient


@click.command()
@with_conversation_options("chat")
def chat(client: ConversationClient) -> None:
    """Chat with the built-in agent, in this terminal.

    \b
    Examples: orkas chat
              orkas chat --continue
    """
    if not (can_ask() and os.isatty(1)):
        raise OrkasError("no_terminal", "A chat needs a terminal. Use: orkas run PROMPT")
    from orkas_host.cli.chat.session import Chat

    Chat(client).run()
