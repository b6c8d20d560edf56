"""Finding out how much a model takes. Each kind of server says so in a place of its own, or not at all."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from orkas_host.providers.endpoints import Endpoint
from orkas_host.providers.wire import Json, ModelLimits

Get = Callable[[str], Awaitable[Any]]
"""Gives None if there is no answer."""

_ASSUMED = {
    "claude": ModelLimits(200_000, 64_000),
    "deepseek-v4": ModelLimits(1_000_000, 64_000),
    "gpt-4.1": ModelLimits(1_000_000, 32_000),
    "gpt-5": ModelLimits(272_000, 128_000),
    "gpt-6": ModelLimits(272_000, 128_000),
}
_OTHERWISE = ModelLimits(128_000, 32_000)
_WINDOWS = ("max_input_tokens", "context_length", "context_window", "max_context_length", "max_model_len")


def assumed(endpoint: Endpoint) -> ModelLimits:
    return next((limits for name, limits in _ASSUMED.items() if name in endpoint.model.lower()), _OTHERWISE)


async def asked(endpoint: Endpoint, get: Get) -> ModelLimits | None:
    if endpoint.api == "anthropic":
        card = await get(f"/v1/models/{quote(endpoint.model, safe='')}")
    else:
        card = _named(listing := await get("/models"), "data", "id", endpoint.model)
        match listing:
            case {"data": [{"owned_by": "llamacpp", "meta": {"n_ctx": size}}]}:  # It takes any model's name.
                card = {"context_length": size}
        if card.get("owned_by") == "library" or endpoint.vendor.endswith(":11434"):
            # Ollama's window is that of the loaded model, and what does not fit is dropped in silence.
            loaded = await get(f"{endpoint.base_url.removesuffix('/v1')}/api/ps")
            card = _named(loaded, "models", "model", endpoint.model)
    card = card if isinstance(card, dict) else {}
    window = next(filter(_is_size, map(card.get, _WINDOWS)), None)
    output = card["max_tokens"] if _is_size(card.get("max_tokens")) else assumed(endpoint).output
    return ModelLimits(window, output) if window else None


def _named(listing: Any, key: str, field: str, model: str) -> Json:
    cards = listing.get(key) if isinstance(listing, dict) else None
    found = (
        each
        for each in cards or ()
        if isinstance(each, dict) and each.get(field) in (model, f"{model}:latest")
    )
    return next(found, {})


def _is_size(value: object) -> bool:
    return isinstance(value, int) and value >= 1024
