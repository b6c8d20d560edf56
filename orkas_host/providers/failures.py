"""Classifies a provider's errors. Servers use one status for several kinds, so their words count too."""

import json
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from orkas_host.base.masking import masked
from orkas_host.base.text import shorten
from orkas_host.engine.model import FailureKind, ProviderError

MAX_MESSAGE = 400

_ACCOUNT = re.compile(
    r"credit balance|insufficient[_ ](quota|balance|funds|credits)|usage limit|billing|rate[_ ]limit"
    r"|api[_ ]key (is )?(not valid|invalid|expired)|invalid[_ ]api[_ ]key"
    r"|authentication_error|permission_error"
)
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context[_ ](length|window|size|limit)"
    r"|maximum (prompt length|number of tokens)|request_too_large"
)
_REFUSED = re.compile(r"content[_ ](filter|policy|management|exists risk)|invalid_prompt")
_PAGE = re.compile(r"\s*<(!doctype|html)", re.IGNORECASE)
_LIMIT = re.compile(r"(?:maximum context length is|context size \(|tokens > |tokens allowed \() ?(\d{4,8})\b")
_RATE_LIMIT = re.compile(r"rate[_ ]limit")
_USED_UP = re.compile(
    r"credit balance|insufficient[_ ](quota|balance|funds|credits)|perday|request too large"
)
_LONG_LIMIT = re.compile(r"per[- ]day|usage limit")
_DELAY = re.compile(r"(?:retrydelay\W+|(?:retry|try again) (?:in|after) )((?:\d+(?:\.\d+)? ?[hms][a-z]* ?)+)")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "mil": 0.001}


def provider_error(status: int | None, body: Any, retry_after: str = "", advice: str = "") -> ProviderError:
    """Build the error for a failed request. `status` is None for an error inside a stream."""
    inner = body.get("error", body) if isinstance(body, dict) else body
    if status is None and isinstance(inner, dict) and isinstance(inner.get("code"), int):
        status = inner["code"]
    detail = "it sent a web page" if _PAGE.match(detail := _message_in(body)) else detail
    message = shorten(" ".join(masked(detail or "it gave no reason").split()), MAX_MESSAGE)
    text = str(body)[:10_000].lower()
    wait = _named_delay(retry_after, text)
    if status == 429 or _RATE_LIMIT.search(text):
        wait = None if _USED_UP.search(text) or (wait is None and _LONG_LIMIT.search(text)) else wait or 0
    shown = f"{message} (HTTP {status}){advice}" if status else message
    return ProviderError(_classify(status, text), shown, wait)


def _message_in(body: Any) -> str:
    """Find the words for a person. Gemini sends a list, and OpenRouter quotes the model's own provider."""
    match body:
        case list():
            return "; ".join(map(_message_in, body))
        case {"message": str(message), "metadata": {"raw": raw}}:
            return f"{message}: {_message_in(raw)}"
        case dict():
            inner = next(filter(None, map(body.get, ("message", "error", "detail", "msg"))), None)
            return _message_in(inner) if inner else json.dumps(body, ensure_ascii=False)
        case str() if body.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                return _message_in(json.loads(body))
    return str(body or "")


def _named_delay(retry_after: str, text: str) -> float | None:
    """Read the header, which has seconds or a date, or else words such as "try again in 1m3.5s"."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    if found := _DELAY.search(text):
        parts = re.findall(r"([\d.]+) ?(ms|mil|[hms])", found[1])
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    return None


def refusal_error() -> ProviderError:
    return ProviderError("refused", "the model has declined to answer")


def cut_off_error() -> ProviderError:
    return ProviderError("network", "its reply broke off")


def window_named_in(error: ProviderError) -> int | None:
    """Return the model's window, if an error about length names it."""
    return int(found[1]) if (found := _LIMIT.search(str(error))) else None


def _classify(status: int | None, text: str) -> FailureKind:
    if status in (401, 402, 403, 429):
        return "refused" if status == 403 and _REFUSED.search(text) else "account"
    if status and (status >= 500 or status in (408, 409)):
        return "server"
    if _ACCOUNT.search(text):
        return "account"
    if status == 413 or _TOO_LONG.search(text):
        return "too_long"
    if _REFUSED.search(text):
        return "refused"
    return "bad_request" if status or "invalid_request" in text else "server"
