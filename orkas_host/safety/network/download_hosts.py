"""The hosts from which packages and their binaries are usually downloaded."""

import re
import zipfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from orkas_host.safety.network.hosts import hosts_in

BINARY_HOSTS = (
    "github.com",
    "codeload.github.com",
    "*.githubusercontent.com",
    "nodejs.org",
    "releases.astral.sh",
    "cdn.playwright.dev",
    "playwright.download.prss.microsoft.com",
    "storage.googleapis.com",
    "download.cypress.io",
    "cdn.cypress.io",
)
"""Install scripts fetch sources, interpreters and browsers from these."""

_EXAMPLE_PACKAGES = ("pkg:npm/a@1", "pkg:cargo/a@1", "pkg:gem/a@1", "pkg:golang/a/a@1", "pkg:maven/a/a@1")


def index_urls(settings: str) -> list[str]:
    """Return the addresses in pip's, uv's or npm's settings, without those of proxies and in comments."""
    lines = (re.sub(r"(^|\s)[#;].*", "", line) for line in settings.splitlines())
    about_indexes = (line for line in lines if "proxy" not in re.split("=|//", line)[0].lower())
    return re.findall(r"https?://[^\s,\"']+", " ".join(about_indexes))


@cache
def registry_hosts() -> tuple[str, ...]:
    """Return the public registries' hosts, as the libraries that keep track of them have them."""
    from packageurl.contrib.purl2url import get_download_url

    urls = " ".join(map(get_download_url, _EXAMPLE_PACKAGES))
    return tuple(f"*.{host}" for host in (*hosts_in(urls), *_default_hosts_of_pip()))


def _default_hosts_of_pip() -> list[str]:
    """Read them from the pip that virtualenv ships, since no index says in advance where its files lie."""
    spec = find_spec("virtualenv")
    assert spec
    wheel = max(Path(str(spec.origin)).parent.glob("seed/wheels/embed/pip-*.whl"))
    with zipfile.ZipFile(wheel) as archive:
        source = archive.read("pip/_internal/models/index.py").decode()
    found = re.search(r'^PyPI = \w+\(\s*"(.+?)",\s*file_storage_domain="(.+?)"', source, re.MULTILINE)
    return [*hosts_in(found[1]), found[2]] if found else []
