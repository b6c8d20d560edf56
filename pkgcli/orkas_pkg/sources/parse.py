"""Parse the SOURCE argument of `pkg install`. No part of it is ignored: each is used, or refused by name."""

import os
import posixpath
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from orkas_host.base.errors import OrkasError
from orkas_host.base.urls import is_safe_for_http
from orkas_pkg.sources import web_pages
from orkas_pkg.sources.source import Source, bad_source, is_archive_name

_ACCEPTED = (
    "owner/repo, an https or ssh URL, a file:// URL, npm:NAME, pypi:NAME, "
    "or the path of a repo, a folder or a .zip or .skill file"
)
_SHORTHANDS = {
    "github": "github.com",
    "gh": "github.com",
    "gitlab": "gitlab.com",
    "bitbucket": "bitbucket.org",
}
_NPM = re.compile(r"(?P<name>(?:@\w[\w.-]*/)?\w[\w.-]*)(?:@(?P<version>[\w^~<>=*][\w.^~<>=*|+ -]*))?")
_PYPI = re.compile(
    r"(?P<name>[A-Za-z0-9][\w.-]*(?:\[[\w., -]+\])?) *(?P<version>(?:@|[<>=!~]=?)[\w.*+!<>=~, ]+)?"
)
_OTHER_REGISTRY = re.compile(r"(brew|cargo|conda|crates?|docker|gem|go|jsr|nuget|oci|pip|pipx|uvx?):(?!//)")
_OTHER_FILE = re.compile(r"(?i)\.(7z|dxt|mcpb|rar|tar|tar\.\w+|tgz|whl)$")
_NAMED = re.compile(r"(?P<name>\w[\w.\[\],-]*) *@ *(?=git\+\w+://)")
_SCHEME = re.compile(r"(?:git\+)?([A-Za-z][A-Za-z0-9+.-]*)(?:://|::)")
_SCP = re.compile(r"(?P<user>\w[\w.-]*@)?(?!(?:https?|ssh|git|file):)(?P<host>\w[\w.-]*):(?P<path>.+)")
_HAS_PASSWORD = re.compile(r"[^/@]*:[^/]*@")
_GITHUB = re.compile(
    r"(?P<repo>[A-Za-z0-9][A-Za-z0-9-]*/[\w.-]+)(?:/(?P<folder>[^@:]*))?(?:@(?P<skill>[^@]+))?"
)
_WITHOUT_SCHEME = re.compile(r"(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}/(?:[^/]+/.+|.+\.(?:zip|skill))")


def parse(text: str) -> Source:
    text = text.strip()
    if not text or re.search(r"[\x00-\x1f]", text):
        raise bad_source(f"The source is empty or holds a control character. Give {_ACCEPTED}.")
    if os.path.exists(path := os.path.expanduser(text)):
        return _local(Path(path), shown=None)
    if text.startswith("file:") and os.path.exists(unquote(text.removeprefix("file://"))):
        return _local(Path(unquote(text.removeprefix("file://"))), shown=text)
    if text.startswith(("npm:", "pypi:")):
        return _in_registry(*text.split(":", 1))
    if other := _OTHER_REGISTRY.match(text):
        raise bad_source(f"{other[0]} is not a kind of source. The registries are npm:NAME and pypi:NAME.")
    if named := _NAMED.match(text):
        return _with_name(parse(text[named.end() :]), named["name"])
    address, _, fragment = text.partition("#")
    source = _without_fragment(address)
    return source if web_pages.has_anchor(address, fragment) else _with_fragment(source, unquote(fragment))


def _in_registry(kind: str, text: str) -> Source:
    if not (match := (_NPM if kind == "npm" else _PYPI).fullmatch(text)):
        form = "npm:NAME or npm:NAME@VERSION" if kind == "npm" else "pypi:NAME or pypi:NAME==VERSION"
        raise bad_source(f"That is not the name of a package in the registry. Write {form}.")
    name, version = match["name"].replace(" ", ""), re.sub("^(@|==(?!=))", "", match["version"] or "").strip()
    ref = None if version in ("", "latest") else version
    if kind == "npm":
        return Source("npm", name, f"npm:{name}", ref=ref)
    return Source("pypi", name := re.sub(r"[-_.]+", "-", name.lower()), f"pypi:{name}", ref=ref)


def _without_fragment(text: str) -> Source:
    if scheme := _SCHEME.match(text):
        return _from_url(text.removeprefix("git+"), scheme[1].lower(), is_pips=text.startswith("git+"))
    if os.path.exists(path := Path(os.path.expanduser(text))) or text.startswith((".", "/", "~")):
        return _local(path, shown=None)
    host, _, rest = text.partition(":")
    if host in _SHORTHANDS and _SHORTHANDS[host] != "github.com":
        return _from_url(f"https://{_SHORTHANDS[host]}/{rest}", "https")
    if short := _GITHUB.fullmatch(rest if host in _SHORTHANDS else text):
        if (short["folder"] or "").startswith(("tree/", "blob/")):
            return _from_url(f"https://github.com/{short.group()}", "https")
        if is_archive_name(short["folder"] or ""):
            return _local(path, shown=None)
        source = _from_url(f"https://github.com/{short['repo']}", "https")
        source = _with_suffix(source, short["skill"], is_ref=short["repo"].endswith(".git"))
        return _in_folder(source, short["folder"] or "")
    if _WITHOUT_SCHEME.fullmatch(text):
        return _from_url(f"https://{text}", "https")
    if (scp := _SCP.fullmatch(text)) and not _HAS_PASSWORD.match(text):
        path_in_host, suffix = _split_at(scp["path"])
        address = text[: scp.start("path")] + path_in_host
        return _with_suffix(Source("ssh", address, address), suffix, is_ref=path_in_host.endswith(".git"))
    without_login = text.rpartition("@")[2]
    raise bad_source(f"{without_login!r} is not a source, and no folder has that path. Give {_ACCEPTED}.")


def _from_url(url: str, scheme: str, *, is_pips: bool = False) -> Source:
    parts = _checked_url(url, scheme)
    if scheme != "ssh" and is_archive_name(parts.path) and not (is_pips or web_pages.is_repo(parts)):
        return _local(Path(unquote(parts.path)), url) if scheme == "file" else _archive_at(parts)
    if other := _OTHER_FILE.search(parts.path):
        raise bad_source(f"A {other[0]} file cannot be installed. Give a repo, or a .zip or .skill file.")
    path, suffix = _split_at(parts.path.rstrip("/"))
    path, is_split, folder = path.partition(".git//")
    path += ".git" if is_split else ""
    if scheme == "file":
        source = _local(Path(unquote(path)), shown=f"file://{parts.netloc}{path}")
    elif scheme == "ssh":
        address = f"ssh://{f'{parts.username}@' if parts.username else ''}{_host(parts)}{path}"
        source = Source("ssh", address, address)
    else:
        source = web_pages.source_of(parts._replace(path=path))
    source = _with_suffix(
        _in_folder(source, unquote(folder)), unquote(suffix), is_ref=is_pips or path.endswith(".git")
    )
    return _with_query(source, parts.query)


def _checked_url(url: str, scheme: str) -> SplitResult:
    if scheme not in ("https", "http", "ssh", "file") or not url[len(scheme) :].startswith("://"):
        raise OrkasError("bad_protocol", f"The protocol {scheme!r} is not allowed. Give {_ACCEPTED}.")
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError as error:
        raise bad_source("That URL has a bad host or port.") from error
    if scheme == "file":
        if parts.netloc not in ("", "localhost"):
            raise bad_source("A file URL needs an absolute path, as in file:///srv/repo.")
    elif (
        not parts.hostname or "\\" in parts.netloc or parts.netloc.startswith("-") or parts.hostname[0] == "-"
    ):
        raise bad_source("That URL has a bad host or port.")
    elif scheme != "ssh" and not is_safe_for_http(url):
        message = f"Plain http is allowed only on loopback. Use https for {parts.hostname}."
        raise OrkasError("bad_protocol", message)
    return parts


def _archive_at(parts: SplitResult) -> Source:
    """A query that holds a signature or a token is used once, like a login."""
    from orkas_host.safety.secret_detection import find_secrets

    parts = parts._replace(path=web_pages.download_path(parts.path))
    shown = parts._replace(netloc=_host(parts))
    is_secret = any(find_secrets(shown.geturl(), "")) or re.search(r"(?i)(sig|token|key)\w*=", parts.query)
    return Source("archive", parts.geturl(), (shown._replace(query="") if is_secret else shown).geturl())


def _split_at(path: str) -> tuple[str, str]:
    """Split `REPO@SUFFIX`. An `@` at the start of a folder's name, or in a browser's URL, is part of it."""
    match = re.fullmatch(r"(.*?[^/])@(.+)", path)
    return (match[1], match[2]) if match and not re.search("/(tree|blob)/", match[1]) else (path, "")


def _with_suffix(source: Source, suffix: str, *, is_ref: bool) -> Source:
    """After `@`, pip has a ref, and npm's `skills` a skill."""
    if not suffix:
        return source
    if source.skill and not is_ref:
        raise bad_source(
            f"The source names the skills {source.skill} and {suffix}. For several, use --skill."
        )
    return _with_ref(source, suffix) if is_ref else replace(source, skill=suffix)


def _with_query(source: Source, query: str) -> Source:
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name in ("ref", "at", "version"):  # Azure DevOps marks a branch, tag or commit with two letters.
            source = _with_ref(source, re.sub("^G[BCT]", "", value) if name == "version" else value)
        elif name == "path":
            source = _in_folder(source, value)
        elif not web_pages.is_view_option(name):
            raise bad_source(f"The source's query has {name}=, which means nothing for a repo. Leave it out.")
    return source


def _with_fragment(source: Source, fragment: str) -> Source:
    for part in filter(None, re.split("&|::", fragment)):
        key, value = match.groups() if (match := re.fullmatch(r"(\w+)[=:](.*)", part)) else ("", part)
        if key in ("subdirectory", "path"):
            source = _in_folder(source, value)
        elif key == "egg":
            source = _with_name(source, value)
        elif key in ("", "ref", "branch", "tag", "commit"):
            ref, _, skill = value.partition("@")
            source = _with_suffix(_with_ref(source, ref) if ref else source, skill, is_ref=False)
        else:
            advice = "After #, give a branch, tag or commit, or subdirectory=FOLDER."
            raise bad_source(f"The source has #{key}, which orkas-host does not take. {advice}")
    return source


def _with_ref(source: Source, ref: str) -> Source:
    if source.kind == "archive":
        raise bad_source(f"An archive has no branches or tags, so {ref!r} does not apply.")
    if source.browser_path or source.ref not in (None, ref):
        raise bad_source(f"The source names {ref!r}, and another ref too. Drop one, or the page's anchor.")
    return replace(source, ref=ref)


def _in_folder(source: Source, folder: str) -> Source:
    folder = posixpath.normpath(posixpath.join(source.subfolder, folder.strip("/").removesuffix("SKILL.md")))
    if folder.partition("/")[0] == ".." or (source.browser_path and folder != "."):
        raise bad_source(f"The folder {folder!r} is outside the repo, or the source names another too.")
    return replace(source, subfolder="" if folder == "." else folder)


def _with_name(source: Source, name: str) -> Source:
    if "[" in name:
        advice = f"Install it without them, and then run: orkas pkg deps NAME --add '{name}'"
        raise bad_source(f"The extras in {name} cannot be part of a repo's address. {advice}")
    return replace(source, name=name)


def _local(path: Path, shown: str | None) -> Source:
    is_archive = path.is_file() and is_archive_name(path.name)
    if not (is_archive or path.is_dir()):
        hint = (
            "Give the folder that holds it, or a .zip or .skill file." if path.exists() else "Check the path."
        )
        raise bad_source(f"{path} is not a folder. {hint}")
    address = os.path.abspath(path) if is_archive else str(path.resolve())
    return Source("archive" if is_archive else "local", address, shown or address)


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]
