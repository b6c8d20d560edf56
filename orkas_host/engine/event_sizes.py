"""Estimates how many tokens a part of a conversation takes."""

import json

from orkas_host.engine.events import Briefed, Replied, Returned
from orkas_host.engine.tokens import FRAMING_TOKENS, IMAGE_TOKENS, tokens_in


def estimate_tokens(part: Briefed | Replied | Returned | str) -> int:
    match part:
        case Briefed():
            return tokens_in(part.system + _json([*map(vars, part.tools)]))
        case Replied():
            calls = [[call.tool, call.arguments] for call in part.calls]
            return FRAMING_TOKENS + tokens_in(part.text + _json(calls))
        case Returned():
            return FRAMING_TOKENS + tokens_in(part.text) + IMAGE_TOKENS * len(part.images)
    return FRAMING_TOKENS + tokens_in(part)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
