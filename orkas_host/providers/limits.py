"""Finds a model's limits. Each kind of server gives them in a place of its own, or not at all."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from orkas_host.providers.endpoints import Endpoint
from orkas_host.providers.wire import Json, ModelLimits

Get = Callable[[str], Awaitable[Any]]
"""This fetches a path's JSON, and returns None if there is no answer."""

_ASSUMED = {
    "claude": ModelLimits(200_000, 64_000),
    "deepseek-flash": ModelLimits(1_000_000, 64_000),
    "deepseek-v4": ModelLimits(1_000_000, 64_000),
    "gemini": ModelLimits(1_000_000, 64_000),
    "gpt-4.1": ModelLimits(1_000_000, 32_000),
    "gpt-5": ModelLimits(272_000, 128_000),
    "gpt-6": ModelLimits(272_000, 128_000),
}
_DEFAULT = ModelLimits(128_000, 32_000)
_WINDOWS = ("max_input_tokens", "context_length", "context_window", "max_context_length", "max_model_len")


def assumed_limits(endpoint: Endpoint) -> ModelLimits:
    return next((limits for name, limits in _ASSUMED.items() if name in endpoint.model.lower()), _DEFAULT)


async def fetch_limits(endpoint: Endpoint, get: Get) -> ModelLimits | None:
    if endpoint.api == "anthropic":
        info = await get(f"/v1/models/{quote(endpoint.model, safe='')}")
    else:
        info = _find_model(listing := await get("/models"), "data", "id", endpoint.model)
        match listing:
            case {"data": [{"owned_by": "llamacpp", "meta": {"n_ctx": size}}]}:  # It takes any model's name.
                info = {"context_length": size}
        if info.get("owned_by") == "library" or endpoint.vendor.endswith(":11434"):
            # Ollama's window is that of the loaded model, and what does not fit is dropped in silence.
            loaded = await get(f"{endpoint.base_url.removesuffix('/v1')}/api/ps")
            info = _find_model(loaded, "models", "model", endpoint.model)
    info = info if isinstance(info, dict) else {}
    window = next(filter(_is_size, map(info.get, _WINDOWS)), None)
    output = info["max_tokens"] if _is_size(info.get("max_tokens")) else assumed_limits(endpoint).output
    return ModelLimits(window, output) if window else None


def _find_model(listing: Any, key: str, field: str, model: str) -> Json:
    models = listing.get(key) if isinstance(listing, dict) else None
    names = (model, f"{model}:latest")
    return next((info for info in models or () if isinstance(info, dict) and info.get(field) in names), {})


def _is_size(value: object) -> bool:
    return isinstance(value, int) and value >= 1024
