"""Lists the providers that the user has added, or else those whose keys are in the environment."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from orkas_host.base import masking
from orkas_host.base.errors import OrkasError
from orkas_host.base.names import is_name
from orkas_host.base.text import did_you_mean
from orkas_host.base.typed_json import parse_as
from orkas_host.base.urls import is_safe_for_http
from orkas_host.safety.vault.store import Vault
from orkas_host.safety.vault.user_secrets import provider_secrets

Api = Literal["anthropic", "openai", "responses"]

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
HOW_TO_ADD = (
    "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or DEEPSEEK_API_KEY, or add a provider, as with: "
    "orkas provider add local --api openai --model qwen3 --base-url http://localhost:11434/v1"
)

_PREFIX = "provider/"


@dataclass(frozen=True)
class Endpoint:
    name: str
    api: Api
    model: str
    base_url: str
    key_env: str = ""
    """This variable has the key, if none is stored."""
    key: str = field(default="", repr=False)
    window: int = 0
    """If the window is 0, the provider is asked for it."""

    @property
    def vendor(self) -> str:
        return urlsplit(self.base_url).netloc

    @property
    def shown(self) -> dict[str, str]:
        key = "stored" if self.key else f"${self.key_env}" if self.key_env else "none"
        return {"api": self.api, "model": self.model, "base_url": self.base_url, "key": key}


_WELL_KNOWN = (
    Endpoint("anthropic", "anthropic", "claude-sonnet-5-6", ANTHROPIC, "ANTHROPIC_API_KEY"),
    Endpoint("openai", "openai", "gpt-6.2-sol", OPENAI, "OPENAI_API_KEY"),
    Endpoint("deepseek", "openai", "deepseek-v4-pro", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
)
_CHEAP = {"anthropic": "claude-haiku-5-5", "openai": "gpt-6-luna", "deepseek": "deepseek-flash"}


def cheap_model(endpoint: Endpoint) -> str:
    """Return a known maker's cheap model. At any other address, only the endpoint's own is known to exist."""
    return next((_CHEAP[each.name] for each in _WELL_KNOWN if each.vendor == endpoint.vendor), endpoint.model)


def default_key_variable(base_url: str) -> str:
    """Return the key variable of the maker at this address. Such a key goes to nobody else."""
    return next((each.key_env for each in _WELL_KNOWN if each.vendor == urlsplit(base_url).netloc), "")


def normalize_base_url(api: Api, url: str) -> str:
    """Return the base URL for the SDK. People paste a call's address, and the SDKs disagree on `/v1`."""
    url = re.sub(r"/(chat/completions|responses|messages)$", "", url.strip().rstrip("/"))
    if api == "anthropic":
        return url.removesuffix("/v1") or ANTHROPIC
    needs_version = re.fullmatch(r"\w+://(api\.openai\.com|[^/]+:11434)", url)
    return f"{url}/v1" if needs_version else url or OPENAI


def validate_endpoint(endpoint: Endpoint) -> Endpoint:
    """Return the endpoint if it is valid. No error quotes the address or the key."""
    for problem in _problems(endpoint):
        raise OrkasError("bad_provider", f"The provider {endpoint.name!r} cannot be used: {problem}.")
    return endpoint


def check_known(names: Iterable[str], known: Collection[str]) -> None:
    for name in (each for each in names if each not in known):
        advice = did_you_mean(name, known, f"There are: {', '.join(known)}.") if known else HOW_TO_ADD
        raise OrkasError("unknown_provider", f"There is no provider {name!r}. {advice}")


class Endpoints:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def listed(self, environment: Mapping[str, str]) -> dict[str, Mapping[str, str]]:
        """Describe the providers in the order in which they are tried. This needs no key to the vault."""
        return self._stored() or {each.name: each.shown for each in _in_environment(environment)}

    def usable(self, environment: Mapping[str, str]) -> list[Endpoint]:
        """Return the providers with their keys. One whose variable is not set fails as a wrong key would."""
        opened = (self._vault.get(_PREFIX + name) for name in self._stored())
        found = [parse_as(Endpoint, each[1]) for each in opened if each] or _in_environment(environment)
        keyed = [replace(each, key=each.key or environment.get(each.key_env, "").strip()) for each in found]
        masking.register_secrets(secret for each in keyed for secret in provider_secrets(each.key))
        return [*map(validate_endpoint, keyed)]

    def add(self, endpoint: Endpoint) -> bool:
        """Store a provider. Return True if it has replaced one, whose place in the order it takes."""
        with self._vault.transaction() as transaction:
            old = transaction.entries.get(name := _PREFIX + validate_endpoint(endpoint).name)
            added = old.about["added"] if old else f"{time.time_ns():020}"
            transaction.put(name, asdict(endpoint), (), **endpoint.shown, added=added)
        return old is not None

    def remove(self, name: str) -> None:
        with self._vault.transaction() as transaction:
            if _PREFIX + name not in transaction.entries:
                added = ", ".join(self._stored()) or "none"
                hint = did_you_mean(name, self._stored(), f"Those that were: {added}.")
                raise OrkasError("unknown_provider", f"No provider {name!r} was added. {hint}")
            transaction.delete(_PREFIX + name)

    def _stored(self) -> dict[str, Mapping[str, str]]:
        entries = sorted(self._vault.entries(_PREFIX).items(), key=lambda each: each[1].about["added"])
        return {name: {k: v for k, v in entry.about.items() if k != "added"} for name, entry in entries}


def _in_environment(environment: Mapping[str, str]) -> list[Endpoint]:
    def adjusted(usual: Endpoint) -> Endpoint:
        url, model = (environment.get(f"{usual.name.upper()}_{end}", "") for end in ("BASE_URL", "MODEL"))
        return replace(
            usual, base_url=normalize_base_url(usual.api, url or usual.base_url), model=model or usual.model
        )

    return [
        validate_endpoint(adjusted(each)) for each in _WELL_KNOWN if environment.get(each.key_env, "").strip()
    ]


def _problems(endpoint: Endpoint) -> Iterator[str]:
    if not is_name(endpoint.name):
        yield "its name may have letters, digits, '.', '_' and '-'"
    if not endpoint.model.strip():
        yield "it has no model"
    try:
        parts = urlsplit(endpoint.base_url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or not endpoint.base_url.isprintable():
        yield "its address is not one like https://example.com/v1"
    if "@" in parts.netloc or parts.query or parts.fragment:
        yield "its address has a login or a query in it. Give the key separately"
    if (endpoint.key or endpoint.key_env) and not is_safe_for_http(endpoint.base_url):
        yield "a key is sent over https alone, except to localhost"
    if not re.fullmatch(r"[!-~]*", endpoint.key):
        yield "its key has a space, or a character beyond ASCII"
