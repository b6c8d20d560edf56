"""What an agent starts. It sends one handshake and then copies bytes. Standard library only."""

import json
import os
import socket
import threading
from contextlib import suppress

from orkas_bridge.errors import BridgeError
from orkas_bridge.handshake import greet

PROGRAM = "orkas-bridge"
FILE_VARIABLE = "ORKAS_BRIDGE_FILE"
FILE_FORMAT = 1

_CHUNK = 1 << 16


def relay(bridge_file: str) -> None:
    """Join stdin and stdout to the run that `bridge_file` names, until either side is done."""
    input_ended = threading.Event()
    with _attach(bridge_file) as connection:
        threading.Thread(target=_send_input, args=(connection, input_ended), daemon=True).start()
        with open(1, "wb", closefd=False) as output, suppress(ConnectionError):
            while data := connection.recv(_CHUNK):
                output.write(data)
                output.flush()
    if not input_ended.is_set():
        raise BridgeError("run_ended", "The run has ended, or the service was stopped. Reconnect the agent.")


def _attach(bridge_file: str) -> socket.socket:
    try:
        with open(bridge_file, "rb") as file:
            ticket = json.load(file)
        if ticket["format"] != FILE_FORMAT:
            raise BridgeError("newer_format", f"{bridge_file} is from a newer orkas-host than this bridge.")
        return greet(ticket["socket"], {"token": ticket["token"]})[0]
    except (FileNotFoundError, ConnectionError) as error:
        message = f"The run in {FILE_VARIABLE} has ended. Start the agent again with `orkas exec`."
        raise BridgeError("run_ended", message) from error
    except (KeyError, TypeError, ValueError) as error:
        raise BridgeError("bad_bridge_file", f"{bridge_file} is not a file from `orkas exec`.") from error


def _send_input(connection: socket.socket, ended: threading.Event) -> None:
    with suppress(OSError):
        while data := os.read(0, _CHUNK):
            connection.sendall(data)
        ended.set()
        connection.shutdown(socket.SHUT_WR)
