"""Telling a file of keys, by its name or by its text."""

import os
import re

from orkas_host.safety.spotting import PRIVATE_KEY, secrets_in, takes_a_secret

_NAMES = re.compile(
    r"""(.*\.)?env(\.(?!example$|sample$|template$|txt$|py$|[jt]s$)[\w.-]+)?
    |\.?env[-_](?!example$|sample$|template$)[\w-]+|.*\.(envrc|netrc|npmrc|pgpass|pypirc|htpasswd)
    |.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|ovpn|tfvars|tfstate(\.backup)?)|id_(rsa|dsa|ecdsa|ed25519).*
    |(.*[-_.])?(credentials?|secrets?|passwords?|tokens?|api[-_]?keys?|service[-_]?account)(\.(json|ya?ml|toml|ini|csv|txt))?
    |client_secret.*\.json|kubeconfig""",
    re.IGNORECASE | re.VERBOSE,
)
_OF_DOCUMENTS = (".md", ".rst", ".html", ".pdf", ".docx", ".pptx")
_OF_A_COPY = re.compile(r"(~|\.(bak|backup|old|orig))$", re.IGNORECASE)
_OTHER_KEYS = re.compile(
    r"""AGE-SECRET-KEY-(PQ-)?1[0-9A-Z]{50}|-----BEGIN\ OpenVPN\ Static\ key
    |(?i:private|preshared)[-_]?[Kk]ey["']?[\ \t]{0,40}[=:][\ \t]{0,40}["']?[A-Za-z0-9+/]{43}=
    |LS0tLS1CRUdJTi[A-Za-z0-9+/]{0,16}(BQUklWQVRFIEtF|UFJJVkFURSBLRV|FBSSVZBVEUgS0V)  # PEM, in base64.
    """,
    re.VERBOSE,
)
_LINE = re.compile(r"^[ \t]*+([^#\s].*)", re.MULTILINE)
_VARIABLE = re.compile(r"(?:export +)?([A-Za-z]\w*+) *= *(.*)")
_TO_BE_FILLED = re.compile(r"<.*>|\$[{(].*|\$[A-Z_]+|\.\.\.|(?i:your[-_ ].*|x{3,})|")
_EXAMPLE = re.compile(r"[-_.](example|sample|template)\b", re.IGNORECASE)


def holds_keys(path: str) -> bool:
    """An editor may have added `.txt` to a name that had an ending already."""
    name = _OF_A_COPY.sub("", os.path.basename(path))
    if name.lower().endswith(_OF_DOCUMENTS):
        return False
    stem = name.lower().removesuffix(".txt")
    return bool(_NAMES.fullmatch(name) or ("." in stem and _NAMES.fullmatch(stem)))


def has_private_key(text: str) -> bool:
    return bool(PRIVATE_KEY.search(text) or _OTHER_KEYS.search(text))


def sets_secrets(path: str, text: str) -> bool:
    """Whether it is a `.env` file under any name: nothing but variables, of which one is a secret."""
    has_secret = False
    for line in _LINE.finditer(text):
        if not (variable := _VARIABLE.fullmatch(line[1])):
            return False
        has_secret = has_secret or _is_secret(variable[1], variable[2].strip("\"' \r"))
    return has_secret and not _EXAMPLE.search(os.path.basename(path))


def _is_secret(name: str, value: str) -> bool:
    could_be = (takes_a_secret(name) or "://" in value) and not _TO_BE_FILLED.fullmatch(value)
    return could_be and any(secrets_in(value, name))
