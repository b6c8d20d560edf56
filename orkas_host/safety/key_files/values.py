"""Decide which of a key file's values are secrets, and how widely each can be masked without harm."""

import os
import re
from collections.abc import Iterator, Set
from itertools import islice

from orkas_host.base.secret_table import MIN_LENGTH, MIN_TOKEN_LENGTH, Secret
from orkas_host.safety import secret_detection
from orkas_host.safety.key_files.detection import is_placeholder
from orkas_host.safety.key_files.parsing import KeyValue, pairs_in

MAX_PAIRS = 20_000
MAX_VALUE = 100_000
MIN_RARE_WORD = 8

_PRIVATE_BLOCK = re.compile(
    r"-----BEGIN [A-Za-z ]{0,20}(?:PRIVATE KEY|Static key)[^-\n]{0,8}-----((?:[^-]++|-(?!----))*+)"
    r"|Private-Lines: \d+([^-]*+)",
)
_PUBLIC_BLOCK = re.compile(r"-----BEGIN [A-Z ]{0,20}(CERTIFICATE|PUBLIC KEY)[^-\n]{0,8}-----[^-]*+")
_BASE64_LINE = re.compile(r"(?<!\S)[A-Za-z0-9+/]++={0,2}(?!\S)")
_QUANTITY = re.compile(r"[-+]?[\d.,:_]+ ?[A-Za-z%]{0,4}")
_NOT_OPAQUE = re.compile(r"#[0-9A-Fa-f]+|[\w.+-]+@[\w.-]+\.[a-z]+|[a-z0-9.-]+\.[a-z]+(:\d+)?|[\d:.TZ+-]+")
_LETTERS_AND_DIGITS = re.compile(r"(?=.*[A-Za-z])(?=.*\d)")
_ONE_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SETTING_NAME = re.compile(
    r"""(?ix)(.*[-_.])?(adapter|algo|algorithm|backend|charset|collation|driver|encoding|engine|field
    |hasher|provider|scheme|strategy|timezone|tz)"""
)
"""The values of these settings, such as `sha256`, are all over the code."""
_LABEL_NAME = re.compile(
    r"""(?ix).*[-_.](action|broker|column|encryption|endpoint|header|label|message|page|param|policy|route|storage
    |subject|table|template|title|view)"""
)
"""These are settings too, if their values are plain words."""
_WORDS = re.compile(r"(?:[-_./ ]*+(?:[A-Z]?[a-z]{1,15}+|[A-Z]{1,15}+)(?![A-Za-z\d])|-\d{1,3}+)++")
_DEFAULT_PASSWORDS = """
    0000 1111 1234 12345 admin airflow api app data demo dev django docker elastic flask grafana guest
    homestead key laravel local login minio mongo mongodb mysql neo4j node odoo oracle pass prisma rabbit
    rails redis root sail server session strapi string system temp test token user web
"""
"""Images and tutorials set these passwords, so they are known to all, and are words of the code too."""
_STAGE = re.compile(r"(?i)[-_.](dev|development|live|local|new|old|prod|production|stage|staging|test)$")
_PASSWORD_NAME = re.compile(r"(?i)passw(or)?d|(^|[-_.])(pass|pwd)[-_.]|[-_.]auth$")
_CHOSEN_BY_A_PERSON = re.compile(r"(?i)pass|pwd?$|pin$|secret")
_COOKIE_NAME = re.compile(r"(?i:.*cookie)=[a-z_.-]{0,16}(sess(ion)?(_?id)?|sid|[cx]srf(_?token)?|auth|token)")
_VOCABULARY = re.compile(r"\W*(?:[^\W\d][^\WA-Z\d]{0,18}|[A-Z]{1,6}|\d{0,4})\W*")
_LOCAL_TOKEN_FILE = re.compile(r"/\.[^/]+/([^/]+/)?[^/]*token$")
"""A local server keeps the key to its page in such a file."""
_LAST_WORD = re.compile(r".*(?:[-_.]|[a-z](?=[A-Z]))(.*)")
_PLAIN_WORDS = re.compile(r"[A-Za-z][\w.-]{3,200}")
_BOOLEAN = re.compile(r"(?i)true|false|yes|no|on|off|[01]")


def secrets_of_file(path: str, text: str) -> list[Secret]:
    pairs = dict.fromkeys(islice(pairs_in(path, _PUBLIC_BLOCK.sub("", text)), MAX_PAIRS))
    classified = [(pair, [] if _is_vocabulary(path, pair) else [*_secret_parts(pair)]) for pair in pairs]
    settings = {pair.value for pair, parts in classified if not parts} | {*path.split(os.sep)}
    settings |= {each for pair in pairs for each in _names_in_url(pair.value)}
    secrets = [Secret(line, as_token=len(line) < 20) for line in _private_key_lines(text)]
    for pair, parts in classified:
        secrets += [each for part in parts for each in _masks_for(part, pair, settings)]
    if _LOCAL_TOKEN_FILE.search(path) and len(text.split()) == 1:
        return [each._replace(opens_a_local_page=True) for each in dict.fromkeys(secrets)]
    return [*dict.fromkeys(secrets)]


def _private_key_lines(text: str) -> Iterator[str]:
    """Yield each line of a private key, since a search shows only some. In JSON, escapes join them."""
    for block in _PRIVATE_BLOCK.finditer(text):
        lines = _BASE64_LINE.findall(re.sub(r"\\[rn]", "\n", block[1] or block[2] or ""))
        if any(len(line) >= 40 for line in lines):  # Otherwise it is a placeholder.
            yield from lines


def _names_in_url(value: str) -> list[str]:
    """Return the names of the user, the host and the database."""
    url = re.search(r"://([^:/@\s]*+):[^@\s]*+@([^:/\s]*+)[^/\s]*+/?(\w*+)", value)
    return [*url.groups()] if url else []


def _is_vocabulary(path: str, pair: KeyValue) -> bool:
    """Return whether a table's "token" is a language's word or a currency's name, and so no secret."""
    is_tokens = path.lower().endswith(".csv") and pair.name.lower() in ("token", "tokens", "key")
    return is_tokens and bool(_VOCABULARY.fullmatch(pair.value))


def _secret_parts(pair: KeyValue) -> Iterator[str]:
    stem, value = _STAGE.sub("", pair.name), pair.value.strip()[:MAX_VALUE]
    name = stem if secret_detection.takes_a_secret(stem) else pair.name
    is_named = secret_detection.takes_a_secret(name)
    if is_placeholder(value) or "-----" in value or (_QUANTITY.fullmatch(value) and not is_named):
        return
    if _LABEL_NAME.fullmatch(name) and _WORDS.fullmatch(value):
        return
    if (is_named and _BOOLEAN.fullmatch(value)) or _COOKIE_NAME.fullmatch(f"{name}={value}"):
        return
    parts = [*secret_detection.find_secrets(value, name)]
    if _SETTING_NAME.fullmatch(name) and not secret_detection.is_single_token(value):
        parts = [*secret_detection.find_known_tokens(value), *(each for each in parts if each != value)]
    elif _NOT_OPAQUE.fullmatch(value) and not (is_named or len(value) == 36):
        parts = [each for each in parts if each != value]
    elif not parts and secret_detection.is_opaque(value, name) and _LETTERS_AND_DIGITS.match(value):
        parts = [value]
    if not parts and _may_be_password(pair):
        parts = [value]
    for part in (each for each in parts if not is_placeholder(each)):
        yield part
        if "\n" in part:
            yield from filter(None, map(str.strip, part.splitlines()))


def _may_be_password(pair: KeyValue) -> bool:
    """Tell `PASSWORD_GMAIL` from `PASSWORD_RESET_FLOW`, although both values may be plain words."""
    name, value = pair.name, pair.value
    return bool(_PASSWORD_NAME.search(name) and _PLAIN_WORDS.fullmatch(value)) and not (
        secret_detection.takes_a_secret(name)
        or secret_detection.is_setting_name(_LAST_WORD.sub(r"\1", name))
        or _SETTING_NAME.fullmatch(name)
        or _BOOLEAN.fullmatch(value)
        or is_placeholder(value)
    )


def _masks_for(part: str, pair: KeyValue, settings: Set[str]) -> Iterator[Secret]:
    """Yield how to mask `part`. One that is also a common name is masked only after its own key."""
    is_word = bool(_ONE_WORD.fullmatch(part)) and not part.isdigit()
    is_random = len(part) >= 12 and _LETTERS_AND_DIGITS.match(part) and not re.search(r"[-_. ]", part)
    stem = _STAGE.sub("", pair.name)
    is_named = secret_detection.takes_a_secret(stem) and _CHOSEN_BY_A_PERSON.search(pair.name)
    is_password = is_named or part != pair.value.strip()
    is_common = (
        secret_detection.is_common_word(part)
        or part.lower() in _DEFAULT_PASSWORDS.split()
        or (part in settings and not is_random)
        or len(part) < (MIN_RARE_WORD if is_word and not is_password else MIN_TOKEN_LENGTH)
    )
    if not is_common:
        yield Secret(part, as_token=len(part) < MIN_LENGTH or bool(_ONE_WORD.fullmatch(part)))
    elif after := _name_before(part, pair):
        yield Secret(part, after_name=after)


def _name_before(part: str, pair: KeyValue) -> str:
    """Return the key before `part`: the user's name in a URL, or the field's in a connection string."""
    if part == pair.value.strip():
        return pair.after or pair.name
    inside = re.search(rf"(?:://[^/:@\s]*+|[\w.-]++)(?=[:= ]{re.escape(part)}(?![A-Za-z0-9]))", pair.value)
    return inside[0].removeprefix(":") if inside else ""
