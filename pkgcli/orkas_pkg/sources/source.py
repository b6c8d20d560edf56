"""Parse the SOURCE argument of `pkg install`."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import name_from
from orkas_host.base.urls import is_safe_for_http

_ACCEPTED = "owner/repo, an https or ssh URL, a file:// URL, or the path of a repo or folder"
_SCHEME = re.compile(r"(?:git\+)?([A-Za-z][A-Za-z0-9+.-]*)(?:://|::)")
_SCP = re.compile(r"(?P<user>\w[\w.-]*@)?(?!(?:https?|ssh|git|file):)(?P<host>\w[\w.-]*):(?P<path>.+)")
_HAS_PASSWORD = re.compile(r"[^/@]*:[^/]*@")
_GITHUB = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*/[\w.-]+/?")
_WITHOUT_SCHEME = re.compile(r"(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}/[^/]+/.+")
_BROWSER_PATH = re.compile(r"(?P<repo>/.+?/.+?)(?:/-)?/(?P<view>tree|blob)/(?P<browser_path>.+)")
_GENERIC_NAME = re.compile(r"((agents?|ai|claude|claude-code|codex|my)-)?(skills?|plugins?|agents|dotfiles)")


@dataclass(frozen=True)
class Source:
    kind: Literal["http", "ssh", "local"]
    address: str = field(repr=False)
    """This is where to fetch from. It may hold credentials."""
    shown: str
    """This is the address without credentials, to print and store."""
    browser_path: str = ""
    """This is the `REF/SUBFOLDER` of a browser's URL. Only the repo's refs can tell where REF ends."""

    def package_names(self, subfolder: str) -> list[str]:
        """Suggest package names, best first. A generic name, such as `skills`, gets its owner's in front."""
        *above, last = re.split("[/:]", f"{_normalise(self.shown)}/{subfolder}".rstrip("/"))
        repo_owner = ["", *re.split("[/:]", _normalise(self.shown))][-2]
        qualified = f"{above[-1] if subfolder and not _is_generic(above[-1]) else repo_owner}-{last}"
        names = [qualified] if self.kind != "local" and _is_generic(last) else [last, qualified]
        return [name_from(name) or "package" for name in names]

    def is_same_as(self, shown: str) -> bool:
        return _normalise(self.shown) == _normalise(shown)


def parse(text: str) -> Source:
    text = text.strip()
    if not text or re.search(r"[\x00-\x1f]", text):
        raise _bad_source(f"The source is empty or holds a control character. Give {_ACCEPTED}.")
    if scheme := _SCHEME.match(text):
        return _from_url(text.removeprefix("git+"), scheme[1].lower())
    path = Path(os.path.expanduser(text))
    if os.path.exists(path) or text.startswith((".", "/", "~")):
        return _local(path, shown=None)
    if _GITHUB.fullmatch(text):
        return _from_url(f"https://github.com/{text}", "https")
    if _WITHOUT_SCHEME.fullmatch(text):
        return _from_url(f"https://{text}", "https")
    if _SCP.fullmatch(text) and not _HAS_PASSWORD.match(text):
        return Source("ssh", text, text)
    without_login = text.rpartition("@")[2]
    raise _bad_source(f"{without_login!r} is not a source, and no folder has that path. Give {_ACCEPTED}.")


def _from_url(url: str, scheme: str) -> Source:
    if scheme not in ("https", "http", "ssh", "file") or not url[len(scheme) :].startswith("://"):
        raise OrkasError("bad_protocol", f"The protocol {scheme!r} is not allowed. Give {_ACCEPTED}.")
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError as error:
        raise _bad_source("That URL has a bad host or port.") from error
    if scheme == "file":
        if parts.netloc not in ("", "localhost"):
            raise _bad_source("A file URL needs an absolute path, as in file:///srv/repo.")
        return _local(Path(unquote(parts.path)), shown=url)
    if not parts.hostname or "\\" in parts.netloc or parts.netloc.startswith("-") or parts.hostname[0] == "-":
        raise _bad_source("That URL has a bad host or port.")
    if scheme == "ssh":
        user = f"{parts.username}@" if parts.username else ""
        address = f"ssh://{user}{_host(parts)}{parts.path}"
        return Source("ssh", address, address)
    if not is_safe_for_http(url):
        message = f"Plain http is allowed only on loopback. Use https for {parts.hostname}."
        raise OrkasError("bad_protocol", message)
    path, browser_path = _split_browser_path(parts.path.rstrip("/"))
    return Source(
        "http", f"{scheme}://{parts.netloc}{path}", f"{scheme}://{_host(parts)}{path}", browser_path
    )


def _split_browser_path(path: str) -> tuple[str, str]:
    browsed = _BROWSER_PATH.fullmatch(path)
    if not browsed:
        return path, ""
    browser_path = unquote(browsed["browser_path"])
    return browsed["repo"], browser_path.rpartition("/")[0] if browsed["view"] == "blob" else browser_path


def _local(path: Path, shown: str | None) -> Source:
    if not path.is_dir():
        hint = "Give the folder that holds it." if path.exists() else "Check the path."
        raise _bad_source(f"{path} is not a folder. {hint}")
    address = str(path.resolve())
    return Source("local", address, shown or address)


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def _normalise(shown: str) -> str:
    return unquote(shown).removeprefix("file://").rstrip("/").removesuffix(".git").rstrip("/")


def _is_generic(name: str) -> bool:
    return bool(_GENERIC_NAME.fullmatch(name.lower()))


def _bad_source(message: str) -> OrkasError:
    return OrkasError("bad_source", message)
