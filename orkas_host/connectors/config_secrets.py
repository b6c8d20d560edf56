"""Finds the secrets in a connector's config, and hides them for display."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from orkas_host.base.masking import MASK, MIN_LENGTH
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.placeholders import with_defaults
from orkas_host.safety import secret_detection as detection

_SETTING = re.compile(r"(?s).{0,7}|[\d.:]+|[-/~.].*|.*(\s|,|://|\$\{).*")
_SCRIPT_FLAG = re.compile(r"-\w*c|/[cC]")


def secrets_of(config: ConnectorConfig, variables: Iterable[tuple[str, str]] = ()) -> list[str]:
    """Return the secrets to mask everywhere, except everyday words, which would mask unrelated text."""
    found = [secret for in_word in _secrets_in_command(config.command) for secret in in_word]
    for name, text in (*config.env.items(), *config.headers.items()):
        found += _secrets_in_value(text, name)
    for name, text in (("", config.url), ("secret", config.oauth.client_secret), *variables):
        found += _secrets_in_text(text, name)
    return [
        each for each in (*found, config.oauth.private_key) if each and not detection.is_common_word(each)
    ]


def secret_names(config: ConnectorConfig) -> set[str]:
    """Return a name for each part of the config that holds a secret."""
    parts = {
        "the one in its command": any(_secrets_in_command(config.command)),
        "the one in its URL": _secrets_in_text(config.url, ""),
        "its client's": config.oauth.private_key or _secrets_in_text(config.oauth.client_secret, "secret"),
        **{name: _secrets_in_value(text, name) for name, text in (config.env | config.headers).items()},
    }
    return {name for name, secrets in parts.items() if secrets} | {*config.values}


def redacted(config: ConnectorConfig) -> ConnectorConfig:
    """Return a copy to show. A variable's or a header's value is hidden unless it is plainly a setting."""
    oauth = config.oauth
    return replace(
        config,
        command=tuple(map(_mask, config.command, _secrets_in_command(config.command))),
        env={name: _shown_value(text, name) for name, text in config.env.items()},
        url=_mask(config.url, _secrets_in_text(config.url, "")),
        headers={name: _shown_value(text, name) for name, text in config.headers.items()},
        oauth=replace(
            oauth,
            client_secret=_mask(oauth.client_secret, _secrets_in_text(oauth.client_secret, "secret")),
            private_key=oauth.private_key and MASK,
        ),
        values=dict.fromkeys(config.values, MASK),
    )


def _mask(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(set(secrets), key=len, reverse=True):
        # A password that is also the user's name would be given away by masking both.
        as_password = text.replace(f":{secret}@", f":{MASK}@")
        text = as_password if as_password != text else text.replace(secret, MASK)
    return text


def _shown_value(text: str, name: str) -> str:
    shown = _mask(text, _secrets_in_value(text, name))
    return shown if shown != text or detection.is_setting_name(name) or _SETTING.fullmatch(text) else MASK


def _secrets_in_value(text: str, name: str) -> list[str]:
    found = _secrets_in_text(text, name)
    return [text] if not found and "${" not in text and detection.is_opaque(text, name) else found


def _secrets_in_command(command: tuple[str, ...]) -> Iterator[list[str]]:
    """Yield each word's secrets. The program and its first plain argument say what runs, and stay visible."""
    has_subject = False
    for index, (previous, word) in enumerate(pairwise(("", *command))):
        flag = previous if previous[:1] in "-/" and "=" not in previous else ""
        is_script = bool(_SCRIPT_FLAG.fullmatch(flag))
        name = flag if flag.startswith("-") and not word.startswith("-") else ""
        is_subject = index > 0 and not (has_subject or word.startswith("-") or detection.takes_a_secret(name))
        has_subject |= is_subject
        must_be_seen = index == 0 or (is_subject and not detection.is_single_token(word))
        found = _secrets_in_text(word, name, is_script=is_script)
        yield [secret for secret in found if secret != word or not must_be_seen]


def _secrets_in_text(text: str, name: str, *, is_script: bool = False) -> list[str]:
    """Return the secrets in a text. A placeholder is none, though its default or its neighbours may be."""
    known = with_defaults(text, detection.PLACEHOLDER).strip()
    cut = [
        secret.split(detection.PLACEHOLDER)
        for secret in detection.find_secrets(known, name, is_script=is_script)
    ]
    return [each for pieces in cut for each in pieces if len(each) >= (MIN_LENGTH if pieces[1:] else 1)]
