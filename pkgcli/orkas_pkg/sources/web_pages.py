"""Understand the addresses that the big git hosts show in a browser."""

import re
from urllib.parse import SplitResult, unquote

from orkas_pkg.sources.source import Source, bad_source

_REPO = r"(?P<repo>/.+?/.+?)"
_PAGES = (
    rf"{_REPO}(?:/-)?/tree/(?P<ref>.+?)/item/(?P<folder>.+)",  # SourceHut
    rf"{_REPO}/(?:src|raw)/(?:branch|tag|commit)/(?P<place>.+)",  # Gitea, Forgejo and Codeberg
    rf"{_REPO}(?:/-)?/tree/(?P<place>.+)",
    rf"{_REPO}(?:(?:/-)?/blob|/-/raw)/(?P<file>.+)",
    rf"{_REPO}(?:/-)?/commits?/(?P<ref>[0-9a-f]{{7,40}})",
    rf"{_REPO}/(?:releases/tag|-/tags|-/releases)/(?P<ref>.+)",
)
_PAGES_BY_HOST = {
    "bitbucket.org": r"(?P<repo>/[^/]+/[^/]+)/src/(?P<place>.+)",
    "github.com": r"(?P<repo>/[^/]+/[^/]+)/(?:pull/(?P<pull>\d+)(?:/\w+)?|raw/(?P<file>.+))",
    "raw.githubusercontent.com": r"(?P<repo>/[^/]+/[^/]+)/(?P<file>.+)",
    "skills.sh": r"(?P<repo>/[^/]+/[^/]+)(?:/(?P<skill>[^/]+))?",
}
_ON_GITHUB = ("raw.githubusercontent.com", "skills.sh", "www.github.com")
_VIEW_OPTIONS = re.compile(r"_a|plain|raw|ref_type|tab|utm_\w+")


def source_of(url: SplitResult) -> Source:
    host = url.hostname or ""
    patterns = (*_PAGES[0 if host == "git.sr.ht" else 1 :], _PAGES_BY_HOST.get(host, "(?!)"))
    matches = (
        re.fullmatch(pattern, url.path) for pattern in patterns[:: -1 if host in _ON_GITHUB[:2] else 1]
    )
    page = next((match.groupdict() for match in matches if match), {"repo": url.path})
    _refuse_other_page(host, page["repo"])
    netloc = "github.com" if host in _ON_GITHUB else url.netloc
    address, shown = (f"{url.scheme}://{each}{page['repo']}" for each in (netloc, netloc.rpartition("@")[2]))
    page = {name: unquote(text) for name, text in page.items() if text}
    place = page.get("place", "").removesuffix("/SKILL.md") or page.get("file", "").rpartition("/")[0]
    ref = f"pull/{page['pull']}/head" if "pull" in page else page.get("ref")
    return Source("http", address, shown, place, ref, page.get("folder", ""), page.get("skill"))


def is_repo(url: SplitResult) -> bool:
    """Return whether this is a repo's own address, although its name may end like an archive's."""
    return url.hostname in ("github.com", "gitlab.com", "bitbucket.org") and url.path.count("/") == 2


def download_path(path: str) -> str:
    """Turn the page that shows a file into the file's own address."""
    return re.sub(r"^(/[^/]+/[^/]+|/.+/-)/blob/", r"\1/raw/", path)


def has_anchor(address: str, fragment: str) -> bool:
    """Return whether a fragment only points into the page, as those of a README's headings do."""
    is_document = re.search(r"(?i)/blob/.*\.md(\?|$)|[?&]tab=", address)
    return bool(is_document or ("://" in address and re.fullmatch(r"readme|L\d+(-L?\d+)?", fragment)))


def is_view_option(name: str) -> bool:
    return bool(_VIEW_OPTIONS.fullmatch(name))


def _refuse_other_page(host: str, repo: str) -> None:
    rest = repo.split("/", 3)[3:] if host in ("github.com", "bitbucket.org") else repo.split("/-/", 1)[1:]
    if rest:
        advice = "Give the address of the repo, or of one of its folders, tags or commits."
        raise bad_source(f"/{rest[0]} is a page of the repo that cannot be installed. {advice}")
