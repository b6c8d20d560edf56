import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_safe_for_http(url: str) -> bool:
    """Allow plain http only for this machine, since it could be read or changed on the way."""
    return urlsplit(url).scheme == "https" or is_loopback(url)


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """Return the proxy that these variables name for an address."""

    def setting(kind: str) -> str:
        return environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY", "")

    parts = urlsplit(url)
    if is_loopback(url) or not (proxy := setting(parts.scheme) or setting("all")):
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]  # Slow to import.

    if proxy_bypass_environment(parts.netloc.rpartition("@")[2], {"no": setting("no")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
