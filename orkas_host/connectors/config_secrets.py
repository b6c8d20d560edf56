"""The secrets in a config, and the config without them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from orkas_host.base.masking import MASK, MIN_LENGTH
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.placeholders import with_defaults
from orkas_host.safety import secret_detection

_SETTING = re.compile(r"(?s).{0,7}|[\d.:]+|[-/~.].*|.*(\s|,|://|\$\{).*")
_SCRIPT_FLAG = re.compile(r"-\w*c|/[cC]")


def secrets_of(config: ConnectorConfig, variables: Iterable[tuple[str, str]] = ()) -> list[str]:
    """To be masked wherever they turn up. An everyday word would mask what has nothing to do with it."""
    found = [secret for some in _in_command(config.command) for secret in some]
    for name, text in (*config.env.items(), *config.headers.items()):
        found += _in_value(text, name)
    for name, text in (("", config.url), ("secret", config.oauth.client_secret), *variables):
        found += _in_text(text, name)
    return [
        each for each in (*found, config.oauth.private_key) if each and not secret_detection.is_everyday(each)
    ]


def redacted(config: ConnectorConfig) -> ConnectorConfig:
    """For showing. A variable's or a header's value is hidden unless it is plainly a setting."""
    oauth = config.oauth
    return replace(
        config,
        command=tuple(map(_without, config.command, _in_command(config.command))),
        env={name: _shown_value(text, name) for name, text in config.env.items()},
        url=_without(config.url, _in_text(config.url, "")),
        headers={name: _shown_value(text, name) for name, text in config.headers.items()},
        oauth=replace(
            oauth,
            client_secret=_without(oauth.client_secret, _in_text(oauth.client_secret, "secret")),
            private_key=oauth.private_key and MASK,
        ),
        values=dict.fromkeys(config.values, MASK),
    )


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(set(secrets), key=len, reverse=True):
        # A password that is also the user's name would be given away by masking both.
        as_password = text.replace(f":{secret}@", f":{MASK}@")
        text = as_password if as_password != text else text.replace(secret, MASK)
    return text


def _shown_value(text: str, name: str) -> str:
    shown = _without(text, _in_value(text, name))
    return shown if shown != text or secret_detection.is_plain(name) or _SETTING.fullmatch(text) else MASK


def _in_value(text: str, name: str) -> list[str]:
    found = _in_text(text, name)
    return [text] if not found and "${" not in text and secret_detection.is_opaque(text, name) else found


def _in_command(command: tuple[str, ...]) -> Iterator[list[str]]:
    """For each word. The program, and the first word after it that is no flag, say what runs."""
    has_subject = False
    for at, word in enumerate(command):
        flag = command[at - 1] if at and command[at - 1][:1] in "-/" and "=" not in command[at - 1] else ""
        is_script = bool(_SCRIPT_FLAG.fullmatch(flag))
        name = flag if flag.startswith("-") and not word.startswith("-") else ""
        is_subject = at > 0 and not (
            has_subject or word.startswith("-") or secret_detection.takes_a_secret(name)
        )
        has_subject |= is_subject
        must_be_seen = at == 0 or (is_subject and not secret_detection.is_one_token(word))
        found = _in_text(word, name, is_script=is_script)
        yield [secret for secret in found if secret != word or not must_be_seen]


def _in_text(text: str, name: str, *, is_script: bool = False) -> list[str]:
    """A placeholder is no secret, though its default may be, or what stands beside it."""
    known = with_defaults(text, secret_detection.GAP).strip()
    cut = [
        secret.split(secret_detection.GAP)
        for secret in secret_detection.secrets_in(known, name, is_script=is_script)
    ]
    return [each for pieces in cut for each in pieces if len(each) >= (MIN_LENGTH if pieces[1:] else 1)]
