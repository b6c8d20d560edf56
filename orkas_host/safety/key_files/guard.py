"""Keep a mask that an agent was shown from being written back into a key file."""

import re

from orkas_host.base.masking import MASK
from orkas_host.engine.tools import Call
from orkas_host.safety.key_files.detection import is_key_file_name

_WRITERS = ("bash", "call_connector_tool", "run_command", "run_skill")
_PATH = re.compile(r"[\w./-]{3,}")


def mask_overwrite_refusal(call: Call) -> str | None:
    """Return why a call is refused, judging by its arguments. The file tools check the text themselves."""
    if call.tool not in _WRITERS or MASK not in (given := str(call.arguments)):
        return None
    names = (each for each in _PATH.findall(given) if "." in each or "/" in each)
    if file := next(filter(is_key_file_name, names), None):
        return (
            f"This call names the key file {file} and has {MASK} in it, which could replace a real value. "
            "Change only the lines that have no secret, or ask the user."
        )
    return None
