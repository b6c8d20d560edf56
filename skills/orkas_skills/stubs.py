"""A stub is a `SKILL.md` in an agent's own folder that points to a hosted skill through the bridge.

Its last line holds a digest of the rest, by which one that the user has edited is told apart.
"""

import hashlib
import json

MAX_DESCRIPTION = 1024
"""This is the specification's limit. Some agents drop a skill that is over it."""

_THROUGH_THE_BRIDGE = """\
This skill is hosted by orkas, and this file only leads to it. Use the tools of the MCP server `orkas`:

1. Call `read_skill` with `skill` set to `{id}`, and follow the instructions that it gives.
2. Read the skill's other files with `read_skill`, and run its scripts with `run_skill`.
3. Run its shell lines, and any code that you write for it, with `run_shell` and the same `skill`.

Only those tools have the skill's dependencies and secrets, so do not use your own shell for it.
If you do not have them, stop, and ask the user to connect you with `orkas connect AGENT` and restart you.
"""
_THROUGH_THE_COMMAND = """\
This skill is hosted by orkas, and this file only leads to it. Use it only if the user has named it.

1. Run `orkas skill show {id}`, and follow the instructions that it gives.
2. Read the skill's other files with `orkas skill show {id} PATH`.
3. Run its scripts with `orkas skill run {id} SCRIPT -- ARG...`, for their dependencies and secrets.
"""
_CHECKSUM_LINE = "<!-- Written by `orkas skill link`, which keeps it up to date until it is edited: {} -->\n"
_CHECKSUM_BYTES = len(_CHECKSUM_LINE.format("0" * 16))


def stub_for(name: str, description: str, id: str, *, user_only: bool) -> str:
    """Return a stub. No other field is copied: hooks and pre-approved tools would act unconfined.

    The bridge refuses a skill that is the user's alone, so that one's stub leads to the command.
    """
    fields = {"name": name, "description": description[:MAX_DESCRIPTION]}
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items()]
    if user_only:
        lines.append("disable-model-invocation: true")
    body = (_THROUGH_THE_COMMAND if user_only else _THROUGH_THE_BRIDGE).format(id=id)
    text = "\n".join(["---", *lines, "---", "", body, ""])
    return text + _checksum_line(text.encode())


def is_stub(data: bytes) -> bool:
    """Return whether `data` is a stub exactly as it was written."""
    return data.endswith(b" -->\n") and data.endswith(_checksum_line(data[:-_CHECKSUM_BYTES]).encode())


def _checksum_line(data: bytes) -> str:
    return _CHECKSUM_LINE.format(hashlib.sha256(data).hexdigest()[:16])
