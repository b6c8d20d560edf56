"""Telling which parts of a config are secret, so that the rest can be shown as it is."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from orkas_host.base.masking import MASK, MIN_LENGTH
from orkas_host.connectors.config import Config
from orkas_host.connectors.placeholders import INPUT, with_defaults

_SECRET_NAME = re.compile(
    r"(?i)secret|token(?!s|iz)|passw|passphrase|credential|cookie|authorization|bearer|api.?key|signature"
    r"|(?<![a-z])(key|pass|pwd?|pat|auth|sig|jwt|code)s?(?![a-z])|(?-i:[a-z](Key|Pass|Auth))"
)
_PLAIN_NAME = re.compile(
    r"(?i)(?<![a-z])(id|name|user(name)?|email|model|region|project|bucket|host|port|database|db|branch|rev"
    r"|ref|commit|sha|version|type|mode|method|level|format|accept|agent|dir|file|path|from|with|package)$"
)
_KNOWN_TOKEN = re.compile(
    r"(sk|pk|rk|gh[pousr]|github_pat|glpat|xox.|ntn|sbp|hf)[-_][\w-]{16,}|eyJ[\w.-]{20,}"
)
_TOKEN = re.compile(r"[^\W_][\w.~+=-]{11,}")
_RANDOM_RUN = re.compile(r"(?i)(?<![a-z0-9])(?=[a-z0-9]{8})(?=(\d*[a-z]){2})(?=([a-z]*\d){2})")
_PLACE = re.compile(r"/[\w.@ /-]*/[\w.@ /-]*|[~.\0]+/.*|[a-z][a-z0-9+]*://.*")
_SETTING = re.compile(r"(?is).{0,7}|[\d.:]+|[-/~.].*|.*[\s,].*|.*://.*")
_URL_PASSWORD = re.compile(r"://(?:[^/\s:@]*:([^/\s]+)|([^/\s:@]{16,}))@")
_URL_PATH = re.compile(r"://[^/\s]*(/[^?#\s]*)")
# Without the shell's special characters, so that no command can hide behind a mask.
_PAIR = re.compile(
    r"""(?<![\w.-])(?=([\w.-]+)\\?["']?\s*(?:=|:(?!//))\s*\\?["']?"""
    r"""(?:(?:Bearer|Basic|token) +)?([^\s"'\\&;|<>`$(),{}]+))"""
)
_FLAG_AND_VALUE = re.compile(r"""(?<!\S)(--[\w-]+) +["']?([^\s"'&;|<>`$()-][^\s"'&;|<>`$()]*)""")
_SCHEME = re.compile(r"(?i)(bearer|basic|token) +(\S+)")
_GAP = "\0"
_EVERYDAY = """
    admin123 changeme default disabled enabled example localhost mariadb minioadmin optional password
    postgres required secret testing
"""


def secrets_of(config: Config, variables: Iterable[tuple[str, str]] = ()) -> list[str]:
    """To be masked wherever they turn up. An everyday word would mask what has nothing to do with it."""
    named = [*_named_texts(config), ("secret", config.oauth.client_secret), *variables]
    found = [secret for name, text in named for secret in _secrets_in(text, name)]
    found += [value for name, value in config.values.items() if not name.startswith(INPUT)]
    return [
        each for each in (*found, config.oauth.private_key) if each and each.lower() not in _EVERYDAY.split()
    ]


def redacted(config: Config) -> Config:
    """For showing. A variable's or a header's value is hidden unless it is plainly a setting."""
    oauth = config.oauth
    return replace(
        config,
        command=tuple(_hidden(text, name) for name, text in _named_words(config.command)),
        env={name: _hidden_unless_plain(text, name) for name, text in config.env.items()},
        url=_hidden(config.url, ""),
        headers={name: _hidden_unless_plain(text, name) for name, text in config.headers.items()},
        oauth=replace(
            oauth,
            client_secret=_hidden(oauth.client_secret, "secret"),
            private_key=oauth.private_key and MASK,
        ),
        values=dict.fromkeys(config.values, MASK),
    )


def _hidden(text: str, name: str) -> str:
    for secret in sorted(set(_secrets_in(text, name)), key=len, reverse=True):
        # A password that is also the user's name would be given away by masking both.
        as_password = text.replace(f":{secret}@", f":{MASK}@")
        text = as_password if as_password != text else text.replace(secret, MASK)
    return text


def _hidden_unless_plain(text: str, name: str) -> str:
    hidden = _hidden(text, name)
    is_plain = "${" in text or _PLAIN_NAME.search(name) or _SETTING.fullmatch(text)
    return hidden if is_plain or hidden != text else MASK


def _named_texts(config: Config) -> list[tuple[str, str]]:
    return [*_named_words(config.command), *config.env.items(), *config.headers.items(), ("", config.url)]


def _named_words(command: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each with its flag. The program, and the first word after it, say what runs, and must be seen."""
    flag, has_subject = "name", False
    for word in command:
        is_flag = word.startswith("-")
        is_subject = not (is_flag or has_subject or flag == "name" or _SECRET_NAME.search(flag))
        yield "" if is_flag else "name" if is_subject else flag, word
        flag, has_subject = word if is_flag and "=" not in word else "", has_subject or is_subject


def _secrets_in(text: str, name: str) -> Iterator[str]:
    """A placeholder is no secret, though its default may be, or what stands beside it."""
    for found in _spotted(with_defaults(text, _GAP).strip(), name):
        pieces = found.split(_GAP)
        yield from (each for each in pieces if each and (len(pieces) == 1 or len(each) >= MIN_LENGTH))


def _spotted(text: str, name: str) -> Iterator[str]:
    yield from (match[0] for match in _KNOWN_TOKEN.finditer(text) if _RANDOM_RUN.search(match[0]))
    yield from (part for match in _URL_PASSWORD.findall(text) for part in match if part)
    segments = (segment for path in _URL_PATH.findall(text) for segment in path.split("/"))
    yield from (segment for segment in segments if len(segment) >= 20 and _is_secret(segment, ""))
    if scheme := _SCHEME.fullmatch(text):
        yield from (scheme[2], *_password_in_basic(scheme[2]))
    elif _is_secret(text, name):
        yield text
    for key, value in (*_PAIR.findall(text), *_FLAG_AND_VALUE.findall(text)):
        if _is_secret(value, key) and value not in ("Bearer", "Basic", "token"):
            yield value


def _is_secret(text: str, name: str) -> bool:
    if _PLAIN_NAME.search(name) or _PLACE.fullmatch(text) or text.lower() in ("true", "false"):
        return False
    return bool(_SECRET_NAME.search(name) or (_TOKEN.fullmatch(unquote(text)) and _RANDOM_RUN.search(text)))


def _password_in_basic(encoded: str) -> Iterator[str]:
    with suppress(ValueError):
        yield from base64.b64decode(encoded, validate=True).decode().split(":", 1)[1:]
