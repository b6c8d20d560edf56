"""Find the values that the user has given as secrets, which are masked however common they are.

They are taken from an entry's value, since its list of secrets has only those that look like one.
"""

from typing import Any

from orkas_host.base.secret_table import Secret, user_secret

_DUMMY_KEYS = "dummy empty lm-studio lmstudio local none not-needed ollama unused"


def user_secrets_in(entry: str, value: Any) -> list[Secret]:
    match entry.split("/"), value:
        case ["package", _, name], str():
            return [user_secret(name, value)]
        case ["provider", _], {"key": str(key)}:
            return provider_secrets(key)
        case ["connector", _], {"config": {"values": dict(values)}}:
            return [user_secret(name, values[name]) for name in values if not name.startswith("input:")]
    return []


def provider_secrets(key: str) -> list[Secret]:
    """Return an API key as a secret, unless it is a local server's placeholder, such as `ollama`."""
    return [] if not key or key.lower() in _DUMMY_KEYS.split() else [user_secret("Bearer", key)]
