"""Names and addresses: how they are spelled, which of them are local, and which a pattern covers."""

import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

from orkas_host.base.errors import OrkasError

LOCALHOST = "localhost"
EVERY_PUBLIC_HOST = "*"
DEFAULT_PORTS = {"http": 80, "https": 443}

_NAME = r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*"
_LOOPBACK = ("127.0.0.1", "::1", "0.0.0.0", "::")
# `is_global` would also refuse 198.18.0.0/15, to which many VPN clients resolve every public name.
_LOCAL_NETWORKS = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
    192.168.0.0/16 224.0.0.0/3 ::/96 64:ff9b:1::/48 fc00::/7 fe80::/10 fec0::/10 ff00::/8
"""
_NAT64 = "64:ff9b::/96"


class Destination(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.label}:{self.port}"

    @property
    def label(self) -> str:
        """Return the host as grants and rules spell it. They have one name for all of loopback's."""
        if self.host in _LOOPBACK or f".{self.host}".endswith(f".{LOCALHOST}"):
            return LOCALHOST
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def is_local(self) -> bool:
        return self.label == LOCALHOST or is_local_address(self.host)

    @property
    def pattern(self) -> str:
        """Return what a grant for this destination is for. A public web server needs no port."""
        return self.label if self.port in DEFAULT_PORTS.values() and not self.is_local else str(self)


def parse_destination(authority: str, default_port: int = 0) -> Destination:
    """Parse `HOST[:PORT]`, or raise a `ValueError`."""
    parts = urlsplit(f"//{authority}")
    if parts.netloc != authority or "@" in authority or parts.port == 0:
        raise ValueError(authority)
    return Destination(normalized_host(parts.hostname or ""), parts.port or default_port)


def normalized_host(text: str) -> str:
    if address := as_address(text):
        return str(getattr(address, "ipv4_mapped", None) or address)
    if not re.fullmatch(_NAME, name := text.removesuffix(".").encode("idna").decode().lower()):
        raise ValueError(text)
    return name


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host.partition("%")[0] if ":" in host else host)
    return None


def is_local_address(host: str) -> bool:
    """Return whether this is a loopback, private or link-local address, or another of this machine."""
    if (address := as_address(host)) is None:
        return False
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in ip_network(_NAT64) else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return any(address in network for network in _local_networks()) or _is_own_address(str(address))


@cache
def _local_networks() -> list[IPv4Network | IPv6Network]:
    return [*map(ip_network, _LOCAL_NETWORKS.split())]


def _is_own_address(host: str) -> bool:
    """Ask the routing table, which sends nothing. The machine's public address leads behind its firewall."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as unused:
        unused.connect((host, 9))
        return bool(unused.getsockname()[0] == host)
    return False


def parse_host_pattern(text: str) -> str:
    """Return the stored form of what the user has typed: `HOST[:PORT]`, `*.DOMAIN[:PORT]`, `*`, or a URL."""
    if (text := text.strip()) == EVERY_PUBLIC_HOST:
        return text
    scheme, _, rest = text.rpartition("://")
    wildcard = "*." if rest.startswith("*.") else ""
    try:
        host, port = destination = parse_destination(rest.removeprefix(wildcard).partition("/")[0])
    except ValueError as error:
        examples = "api.example.com, '*.example.com' or localhost:5432"
        raise OrkasError("bad_host", f"That is not a host such as {examples}.") from error
    if wildcard and (as_address(host) or destination.is_local):
        raise OrkasError("bad_host", "`*.` goes before a public domain, such as '*.example.com'.")
    if destination.is_local and not (port := port or DEFAULT_PORTS.get(scheme, 0)):
        example = f"{destination.label}:8080"
        raise OrkasError("bad_host", f"A local or private address needs its port, such as {example}.")
    return wildcard + (f"{destination.label}:{port}" if port else destination.label)


def describe_pattern(pattern: str) -> str:
    return "every public host" if pattern == EVERY_PUBLIC_HOST else pattern


def covers(pattern: str, destination: Destination) -> bool:
    """Return whether a pattern covers a destination. A local one needs its very address and port."""
    if destination.is_local:
        return pattern == str(destination)
    if pattern.startswith("*."):
        domain = pattern.removeprefix("*").removesuffix(f":{destination.port}")
        return f".{destination.host}".endswith(domain) and not as_address(destination.host)
    return pattern in (EVERY_PUBLIC_HOST, destination.label, str(destination))


def domain_pattern(destination: Destination) -> str:
    """Return `*.DOMAIN` for the host's registered domain, which is never one that strangers share."""
    from publicsuffixlist import PublicSuffixList  # Slow to load, and only a question needs it.

    if destination.is_local or as_address(destination.host):
        return ""
    domain = PublicSuffixList().privatesuffix(destination.host)
    return f"*.{Destination(domain, destination.port).pattern}" if domain else ""


def hosts_in(text: str) -> Iterator[str]:
    """Yield the pattern of each http or https URL in a text."""
    for scheme, authority in re.findall(r"(https?)://(?:[^/\s]*@)?([\w.:\[\]-]+)", text):
        with suppress(ValueError):
            yield parse_destination(authority, DEFAULT_PORTS[scheme]).pattern
