"""Tell a secret from a setting by its name and form. A setting taken for a secret is masked in results."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from orkas_host.base.masking import MASK

PLACEHOLDER = "\0"
"""This character stands for a part of the text that is not known yet."""

PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----(?s:.){0,200}?[A-Za-z0-9+/]{40}|PuTTY-User-Key-File-\d"
)

_NameKind = Literal["secret", "key", "ambiguous", "neutral", "plain"]

_SECRET_WORD = re.compile(
    r"\w*(secret|token|password|passwd|passphrase|apikey|credentials?)|pass|pwd?|pin|pat|jwt"
)
_SECRET_HEADERS = frozenset(["authorization", "bearer", "cookie", "signature"])
_AMBIGUOUS_WORDS = frozenset(["auth", "code", "key", "keys", "sig"])
_SETTING_WORDS = """
    accept agent branch bucket commit database db dir email file format from host id level method mode model
    name package path port project ref region rev sha type user username version with
"""
_NON_SECRET_KEYS = """
    cache field foreign group hash index issue object partition primary project range routing row sort
    space team
"""
_COMMON_WORDS = """
    changeme database default development disabled enabled example keycloak localhost mariadb minioadmin
    optional password postgres postgresql production rabbitmq required secret testing wordpress
"""
_NOT_SECRETS = ("", "true", "false")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_HINT = re.compile(r"(?i)secret|passw")

_KNOWN_TOKEN = re.compile(r"\b(?:(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox.|ntn|sbp|hf)[-_]|eyJ)[\w.-]{16,}")
_CLOUD_KEY = re.compile(r"\b(?:A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35})\b")
_TOKEN = re.compile(r"[^\W_][\w.~+=-]{11,}")
_ONE_TOKEN = re.compile(r"[^\W_]{20,}|[0-9a-f-]{36}")
_RANDOM_RUN = re.compile(r"(?i)(?<![a-z0-9])(?=[a-z0-9]{8})(?=(?:\d*+[a-z]){2})(?=(?:[a-z]*+\d){2})")
_PART = r"(?:(?:[A-Z]?[a-z]{1,15}+){1,3}+\d{0,2}+|[A-Z]{1,15}+\d{0,2}+|\d{1,8}+|[^\W_]{1,6}+)"
_WORDS = re.compile(rf"[A-Za-z]{{1,15}}|{_PART}(?:[-_./: ,]{_PART}){{1,20}}")
_LOCATION = re.compile(r"[~.\0]++/.*|/[^A-Z]*+|/[\w.@ /-]*\.\w{1,8}|[a-z][a-z0-9+]*+://.*")

_URL_PASSWORD = re.compile(r"://(?:([^/\s:@]{0,256}+):(?!\d++/)(\S{1,512})|([^/\s:@]{16,512}+))@")
_LOGIN = re.compile(r"(?<![\w/:@.+-])[\w.-]{1,64}+[:/]([^\s@/]{3,256}+)@(?!sha256)(tcp\(|[\w.-]++[:/])")
_URL_PATH = re.compile(r"://[^/\s]*+(/[^?#\s]*+)")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) +(\S+)")
_WHOLE_PAIR = re.compile(r"([\w.-]{1,64}+)(?:=|: )([^\s;]++|(?i:bearer|basic|token) +\S++)")
_NAME = re.compile(r"""(?<![\w.-])(?:(--[\w-]{1,64}+) +(?!-)|([\w.-]{1,64}+)\\?["']? *+(?:=|:(?!//)) *+)""")
_VALUE = re.compile(
    r"""'([^']{1,4096})'|\\?"([^"]{1,4096}?)\\?"|((?:(?:Bearer|Basic) +)?[^\s"';&]{1,1024})"""
)
# This matches nothing that a shell would run, so that no command can hide behind a mask.
_SHELL_VALUE = re.compile(
    r"""'([^']{1,4096})'|"([^"`$]{1,4096})"|((?:(?:Bearer|Basic) +)?[^\s"'\\&;|<>`$()]{1,1024})"""
)


def find_secrets(text: str, name: str, *, is_script: bool = False) -> Iterator[str]:
    """Yield the secrets in `text`, which is the value of the variable, header or flag `name`."""
    yield from find_known_tokens(text)
    yield from _passwords(text, name)
    segments = (segment for path in _URL_PATH.findall(text) for segment in path.split("/"))
    yield from (segment for segment in segments if len(segment) >= 20 and _is_token(segment))
    yield from _secrets_in_value(text, name)
    if not is_script and (pair := _WHOLE_PAIR.fullmatch(text)):
        yield from _secrets_in_value(pair[2], pair[1])
    for named in _NAME.finditer(text):
        if value := (_SHELL_VALUE if is_script else _VALUE).match(text, named.end()):
            yield from _secrets_in_value(value[value.lastindex or 0], named[1] or named[2])


def find_known_tokens(text: str) -> Iterator[str]:
    yield from (match[0] for match in _KNOWN_TOKEN.finditer(text) if _RANDOM_RUN.search(match[0]))
    yield from _CLOUD_KEY.findall(text)


def mask_known_tokens(text: str) -> str:
    text = _KNOWN_TOKEN.sub(lambda match: MASK if _RANDOM_RUN.search(match[0]) else match[0], text)
    return _CLOUD_KEY.sub(MASK, text)


def is_opaque(text: str, name: str) -> bool:
    """Return whether a variable's or header's value could be a secret, though its name does not say so."""
    is_listing = any(mark in text for mark in (" ", ",", "{", PLACEHOLDER)) or text[:1] in "-/~.@"
    return not (
        len(text) < 8 or is_listing or is_setting_name(name) or _is_words(text) or _LOCATION.fullmatch(text)
    )


def is_common_word(text: str) -> bool:
    """Return whether it is a password that is also an ordinary word in code and configs."""
    return text.lower() in _COMMON_WORDS.split()


def is_setting_name(name: str) -> bool:
    return _classify(name) == "plain"


def is_single_token(text: str) -> bool:
    """Return whether the text is a single random token, unlike a package's name."""
    return bool(_ONE_TOKEN.fullmatch(text) and _RANDOM_RUN.search(text))


def takes_a_secret(flag: str) -> bool:
    return _classify(flag) in ("secret", "key")


def _secrets_in_value(text: str, name: str) -> Iterator[str]:
    if scheme := _SCHEME.fullmatch(text):
        yield scheme[1]
        with suppress(ValueError):
            yield from base64.b64decode(scheme[1], validate=True).decode().split(":", 1)[1:]
    elif text.lower() not in _NOT_SECRETS and not _LOCATION.fullmatch(text) and _is_secret(text, name):
        yield text


def _is_secret(text: str, name: str) -> bool:
    match _classify(name):
        case "secret":
            return True
        case "key":
            return not re.fullmatch(r"[A-Za-z_]{1,12}", text) or bool(_SECRET_HINT.search(text))
        case "ambiguous":
            return not _is_words(text)
        case "neutral":
            return _is_token(text)
    return False


def _classify(name: str) -> _NameKind:
    """Classify a name by its last word: API_KEY holds a key, and API_KEY_HEADER a header's name."""
    *before, last = [word.lower() for word in _WORD.findall(name)] or [""]
    hints = [word for word in (*before, last) if _SECRET_WORD.fullmatch(word) or word in _SECRET_HEADERS]
    if name.startswith("--no-"):
        return "neutral"
    if last in hints or (last == "key" and (hints or before[-1:] in (["api"], ["access"], ["private"]))):
        return "secret"
    if last == "key":
        return "plain" if before and before[-1] in _NON_SECRET_KEYS.split() else "key"
    if last in _SETTING_WORDS.split():
        return "neutral" if hints else "plain"
    return "ambiguous" if hints or _AMBIGUOUS_WORDS.intersection((*before, last)) else "neutral"


def _passwords(text: str, name: str) -> Iterator[str]:
    for user, password, token in _URL_PASSWORD.findall(text):
        yield password or token
        if password and PLACEHOLDER not in password:  # Basic authentication sends it so.
            yield base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
    yield from (word for word, host in _LOGIN.findall(text) if host == "tcp(" or not _is_words(word))
    if name in ("-u", "--user") and (login := re.fullmatch(r"[^\W\d][\w.@-]*:(\S+)", text)):
        yield login[1]
    if (attached := re.fullmatch(r"-p(\S{6,})", text)) and not _is_words(attached[1]):  # mysql takes it so.
        yield attached[1]


def _is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(unquote(text)) and _RANDOM_RUN.search(text))


def _is_words(text: str) -> bool:
    return bool(_WORDS.fullmatch(text)) and not _SECRET_HINT.search(text)
