"""Classifies a provider's errors. Servers use one status for several kinds, so their words count too."""

import re
from contextlib import suppress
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
_LIMIT = re.compile(r"(?:maximum context length is|context size \(|tokens > ) ?(\d{4,8})\b")


def provider_error(status: int | None, body: Any, retry_after: str = "", advice: str = "") -> ProviderError:
    """Build the error for a failed request. `status` is None for an error inside a stream."""
    inner = body.get("error", body) if isinstance(body, dict) else body
    detail = inner.get("message", inner) if isinstance(inner, dict) else inner
    if status is None and isinstance(inner, dict) and isinstance(inner.get("code"), int):
        status = inner["code"]
    wait = None
    with suppress(ValueError):
        wait = float(retry_after)
    if isinstance(detail, str) and _PAGE.match(detail):
        detail = "it sent a web page"
    message = shorten(" ".join(masked(str(detail or "it gave no reason")).split()), MAX_MESSAGE)
    kind = _classify(status, str(body)[:10_000].lower())
    return ProviderError(kind, f"{message} (HTTP {status}){advice}" if status else message, wait)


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
