"""Telling a secret from a setting, by its name and its looks. Results would lose a setting taken for one."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from orkas_host.base.masking import MASK

GAP = "\0"
"""Stands for a part of the text that is not known yet."""

PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----(?s:.){0,200}?[A-Za-z0-9+/]{40}|PuTTY-User-Key-File-\d"
)

Kind = Literal["secret", "key", "doubtful", "neutral", "plain"]

_SECRET = re.compile(
    r"\w*(secret|token|password|passwd|passphrase|apikey|credentials?)|pass|pwd?|pin|pat|jwt"
)
_SECRET_TOO = frozenset(["authorization", "bearer", "cookie", "signature"])
_DOUBTFUL = frozenset(["auth", "code", "key", "keys", "sig"])
_PLAIN = """
    accept agent branch bucket commit database db dir email file format from host id level method mode model
    name package path port project ref region rev sha type user username version with
"""
_KEYS_TO_NO_LOCK = """
    cache field foreign group hash index issue object partition primary project range routing row sort
    space team
"""
_EVERYDAY = """
    changeme database default development disabled enabled example keycloak localhost mariadb minioadmin
    optional password postgres postgresql production rabbitmq required secret testing wordpress
"""
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SAYS_SO = re.compile(r"(?i)secret|passw")

_KNOWN_TOKEN = re.compile(r"\b(?:(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox.|ntn|sbp|hf)[-_]|eyJ)[\w.-]{16,}")
_OF_CLOUDS = re.compile(r"\b(?:A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35})\b")
_TOKEN = re.compile(r"[^\W_][\w.~+=-]{11,}")
_ONE_TOKEN = re.compile(r"[^\W_]{20,}|[0-9a-f-]{36}")
_RANDOM_RUN = re.compile(r"(?i)(?<![a-z0-9])(?=[a-z0-9]{8})(?=(?:\d*+[a-z]){2})(?=(?:[a-z]*+\d){2})")
_PART = r"(?:(?:[A-Z]?[a-z]{1,15}+){1,3}+\d{0,2}+|[A-Z]{1,15}+\d{0,2}+|\d{1,8}+|[^\W_]{1,6}+)"
_WORDS = re.compile(rf"[A-Za-z]{{1,15}}|{_PART}(?:[-_./: ,]{_PART}){{1,20}}")
_PLACE = re.compile(r"[~.\0]++/.*|/[^A-Z]*+|/[\w.@ /-]*\.\w{1,8}|[a-z][a-z0-9+]*+://.*")

_URL_PASSWORD = re.compile(r"://(?:([^/\s:@]{0,256}+):(?!\d++/)(\S{1,512})|([^/\s:@]{16,512}+))@")
_LOGIN = re.compile(r"(?<![\w/:@.+-])[\w.-]{1,64}+[:/]([^\s@/]{3,256}+)@(?!sha256)(tcp\(|[\w.-]++[:/])")
_URL_PATH = re.compile(r"://[^/\s]*+(/[^?#\s]*+)")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) +(\S+)")
_WHOLE_PAIR = re.compile(r"([\w.-]{1,64}+)(?:=|: )([^\s;]++|(?i:bearer|basic|token) +\S++)")
_NAME = re.compile(r"""(?<![\w.-])(?:(--[\w-]{1,64}+) +(?!-)|([\w.-]{1,64}+)\\?["']? *+(?:=|:(?!//)) *+)""")
_VALUE = re.compile(
    r"""'([^']{1,4096})'|\\?"([^"]{1,4096}?)\\?"|((?:(?:Bearer|Basic) +)?[^\s"';&]{1,1024})"""
)
# Nothing that a shell would run, so that no command can hide behind a mask.
_SHELL_VALUE = re.compile(
    r"""'([^']{1,4096})'|"([^"`$]{1,4096})"|((?:(?:Bearer|Basic) +)?[^\s"'\\&;|<>`$()]{1,1024})"""
)


def secrets_in(text: str, name: str, *, is_script: bool = False) -> Iterator[str]:
    """`name` is the variable, header or flag that `text` is the value of."""
    yield from tokens_of_known_kinds(text)
    yield from _passwords(text, name)
    segments = (segment for path in _URL_PATH.findall(text) for segment in path.split("/"))
    yield from (segment for segment in segments if len(segment) >= 20 and _is_token(segment))
    yield from _as_value(text, name)
    if not is_script and (pair := _WHOLE_PAIR.fullmatch(text)):
        yield from _as_value(pair[2], pair[1])
    for named in _NAME.finditer(text):
        if value := (_SHELL_VALUE if is_script else _VALUE).match(text, named.end()):
            yield from _as_value(value[value.lastindex or 0], named[1] or named[2])


def tokens_of_known_kinds(text: str) -> Iterator[str]:
    yield from (match[0] for match in _KNOWN_TOKEN.finditer(text) if _RANDOM_RUN.search(match[0]))
    yield from _OF_CLOUDS.findall(text)


def without_known_tokens(text: str) -> str:
    return _OF_CLOUDS.sub(
        MASK, _KNOWN_TOKEN.sub(lambda each: MASK if _RANDOM_RUN.search(each[0]) else each[0], text)
    )


def is_opaque(text: str, name: str) -> bool:
    """For a variable or a header, where much is secret that has no telling name."""
    is_listing = any(mark in text for mark in (" ", ",", "{", GAP)) or text[:1] in "-/~.@"
    return not (len(text) < 8 or is_listing or is_plain(name) or _is_words(text) or _PLACE.fullmatch(text))


def is_everyday(text: str) -> bool:
    """Return whether it is a password that is also an ordinary word in code and configs."""
    return text.lower() in _EVERYDAY.split()


def is_plain(name: str) -> bool:
    return _kind(name) == "plain"


def is_one_token(text: str) -> bool:
    """Unlike a package's name."""
    return bool(_ONE_TOKEN.fullmatch(text) and _RANDOM_RUN.search(text))


def takes_a_secret(flag: str) -> bool:
    return _kind(flag) in ("secret", "key")


def _as_value(text: str, name: str) -> Iterator[str]:
    if scheme := _SCHEME.fullmatch(text):
        yield scheme[1]
        with suppress(ValueError):
            yield from base64.b64decode(scheme[1], validate=True).decode().split(":", 1)[1:]
    elif text.lower() not in ("", "true", "false") and not _PLACE.fullmatch(text) and _is_secret(text, name):
        yield text


def _is_secret(text: str, name: str) -> bool:
    match _kind(name):
        case "secret":
            return True
        case "key":
            return not re.fullmatch(r"[A-Za-z_]{1,12}", text) or bool(_SAYS_SO.search(text))
        case "doubtful":
            return not _is_words(text)
        case "neutral":
            return _is_token(text)
    return False


def _kind(name: str) -> Kind:
    """The last word says what a value is: API_KEY holds a key, and API_KEY_HEADER a header's name."""
    *before, last = [word.lower() for word in _WORD.findall(name)] or [""]
    telling = [word for word in (*before, last) if _SECRET.fullmatch(word) or word in _SECRET_TOO]
    if name.startswith("--no-"):
        return "neutral"
    if last in telling or (last == "key" and (telling or before[-1:] in (["api"], ["access"], ["private"]))):
        return "secret"
    if last == "key":
        return "plain" if before and before[-1] in _KEYS_TO_NO_LOCK.split() else "key"
    if last in _PLAIN.split():
        return "neutral" if telling else "plain"
    return "doubtful" if telling or _DOUBTFUL.intersection((*before, last)) else "neutral"


def _passwords(text: str, name: str) -> Iterator[str]:
    for user, password, token in _URL_PASSWORD.findall(text):
        yield password or token
        if password and GAP not in password:  # As it would be sent in a header.
            yield base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
    yield from (word for word, host in _LOGIN.findall(text) if host == "tcp(" or not _is_words(word))
    if name in ("-u", "--user") and (login := re.fullmatch(r"[^\W\d][\w.@-]*:(\S+)", text)):
        yield login[1]
    if (attached := re.fullmatch(r"-p(\S{6,})", text)) and not _is_words(attached[1]):  # As mysql takes it.
        yield attached[1]


def _is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(unquote(text)) and _RANDOM_RUN.search(text))


def _is_words(text: str) -> bool:
    return bool(_WORDS.fullmatch(text)) and not _SAYS_SO.search(text)
