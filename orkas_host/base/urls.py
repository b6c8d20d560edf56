import ipaddress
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
