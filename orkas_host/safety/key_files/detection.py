"""Recognise a key file, by its name or by its text."""

import os
import re

from orkas_host.safety.secret_detection import PRIVATE_KEY, find_secrets, takes_a_secret

GENERATED_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages"})

_NAMES = re.compile(
    r"""(.*\.)?env(\.(?!txt$)[\w.-]+)?|\.?env[-_][\w-]+|.*\.(envrc|flaskenv|netrc|npmrc|pgpass|pypirc|htpasswd)
    |_netrc|\.dev\.vars|\.my\.cnf|\.s3cfg|[\w-]*(deploy|private|ssh)[-_]key|.*-adminsdk-.*\.json
    |.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|ovpn|tfvars|tfstate(\.backup)?)|id_(rsa|dsa|ecdsa|ed25519).*
    |(.*[-_.])?(credentials?|secrets?|passwords?|tokens?|api[-_]?keys?|service[-_]?account)(\.(json|ya?ml|toml|ini|csv|txt))?
    |client_secret.*\.json|kubeconfig""",
    re.IGNORECASE | re.VERBOSE,
)
_NAME_FRAGMENTS = re.compile(
    r"env|rc|pass|pem|key|\.p[81fp]|jks|kdbx|gpg|ovpn|\.tf|id_|cred|secret|token|account|kube|vars|cnf|cfg|sdk"
)
"""Each of those names has one of these, which are ten times as quick to look for."""
_DOCUMENT_SUFFIXES = (".md", ".rst", ".html", ".pdf", ".docx", ".pptx")
_IDIOM = re.compile(
    r"\b(beauty|business|commercial|cooking|kept|official|open|state|trade)[-_ ]secrets?\.txt$"
)
"""Only such a phrase tells an essay from a list of secrets: a note with a password is sentences too."""
_CODE_FILE = re.compile(
    r"[^.].*\.(c|cc|cpp|cs|dart|go|h|java|[cm]?[jt]sx?|kt|lua|php|py[ci]?|rb|rs|swift|pub)"
)
_TRANSLATION = re.compile(
    r"(^|/)(locales?|i18n|l10n|lang|translations)/[a-z]{2}([-_][A-Za-z]{2,4})?/[^/]+\.(json|ya?ml)$"
)
_BACKUP_SUFFIX = re.compile(r"(~|\.(bak|backup|old|orig))$", re.IGNORECASE)
_OTHER_KEYS = re.compile(
    r"""AGE-SECRET-KEY-(PQ-)?1[0-9A-Z]{50}|-----BEGIN\ OpenVPN\ Static\ key
    |(?i:private|preshared)[-_]?[Kk]ey["']?[\ \t]{0,40}[=:][\ \t]{0,40}["']?[A-Za-z0-9+/]{43}=
    |LS0tLS1CRUdJTi[A-Za-z0-9+/]{0,16}(BQUklWQVRFIEtF|UFJJVkFURSBLRV|FBSSVZBVEUgS0V)  # PEM, in base64.
    """,
    re.VERBOSE,
)
_LINE = re.compile(r"^[ \t]*+([^#\s].*)", re.MULTILINE)
_VARIABLE = re.compile(r"(?:export +)?([A-Za-z]\w*+) *= *(.*)")
_PLACEHOLDER = re.compile(
    r"""<.*>|\[.*\]|\{\{.*|\$[{(].*|\$[A-Z_]+|%\w+%|op://.*|(\w{1,8}[-_]){0,3}(\.\.\.|\*{3,}|[xX]{3,}+[-xX]*)|
    |(?i:(\w{1,8}[-_]){0,2}your[-_\ ].*|.*[-_\ ]here|(change|replace)[-_\ ]?(me|this)
    |todo|tbd|placeholder|none|null)""",
    re.VERBOSE,
)
_EXAMPLE = re.compile(
    r"(^|[-_.])(example|sample|template)\b(?!.*\.(key|pem)$)|\.(dist|tmpl|tpl)$", re.IGNORECASE
)


def is_key_file_name(path: str) -> bool:
    """Return whether `path` has a key file's name, to which an editor may have added `.txt`."""
    if not _NAME_FRAGMENTS.search(name := path.rpartition("/")[2].lower()):
        return False
    name = _BACKUP_SUFFIX.sub("", name)
    if name.endswith(_DOCUMENT_SUFFIXES) or _CODE_FILE.fullmatch(name) or _EXAMPLE.search(name):
        return False
    if _TRANSLATION.search(path) or _IDIOM.search(name):
        return False
    stem = name.removesuffix(".txt")
    return bool(_NAMES.fullmatch(name) or ("." in stem and _NAMES.fullmatch(stem)))


def has_keys_in_text(path: str, text: str) -> bool:
    """Return whether a text holds keys. Source code is left out, since its test keys would pass for real."""
    name = os.path.basename(path).lower()
    return not _CODE_FILE.fullmatch(name) and (has_private_key(text) or sets_secrets(path, text))


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(value))


def has_private_key(text: str) -> bool:
    return bool(PRIVATE_KEY.search(text) or _OTHER_KEYS.search(text))


def sets_secrets(path: str, text: str) -> bool:
    """Return whether it is a `.env` file under any name: only variables, of which one is a secret."""
    has_secret = False
    for line in _LINE.finditer(text):
        if not (variable := _VARIABLE.fullmatch(line[1])):
            return False
        has_secret = has_secret or _is_secret(variable[1], variable[2].strip("\"' \r"))
    return has_secret and not _EXAMPLE.search(os.path.basename(path))


def _is_secret(name: str, value: str) -> bool:
    could_be = (takes_a_secret(name) or "://" in value) and not is_placeholder(value)
    return could_be and any(find_secrets(value, name))
