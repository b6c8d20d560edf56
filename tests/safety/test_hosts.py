"""Names, addresses and stand-ins, as functions. Nothing here connects."""

import socket
from dataclasses import replace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orkas_host.base.errors import OrkasError
from orkas_host.safety.network.access import HostAccess, HostRefusedError
from orkas_host.safety.network.download_hosts import registry_hosts
from orkas_host.safety.network.hosts import (
    Destination,
    covers,
    domain_pattern,
    is_local_address,
    parse_destination,
    parse_host_pattern,
)
from orkas_host.safety.network.owner import NetworkOwner
from orkas_host.safety.network.questions import Requester
from orkas_host.safety.network.secrets import GivenSecret, proposed_hosts
from orkas_host.safety.network.substitution import Scrubber, Substitution
from orkas_host.safety.permissions.runs import Run
from support.calls import write_rules

pytestmark = pytest.mark.cheap

PUBLIC = "203.0.113.7"
LOCAL = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.1
    224.0.0.1 255.255.255.255 :: ::1 fd00::1 fe80::1 fe80::1%eth0 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::1
"""


def test_which_addresses_are_local():
    assert [each for each in LOCAL.split() if not is_local_address(each)] == []
    public = (PUBLIC, "172.32.0.1", "198.18.0.9", "2001:db8::1", "64:ff9b::cb00:7107", "10.example.com")
    assert [*filter(is_local_address, public)] == []
    own = [
        each.address
        for card in psutil.net_if_addrs().values()
        for each in card
        if each.family == socket.AF_INET
    ]
    assert all(map(is_local_address, own))


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" API.Example.com. ", "api.example.com"),
        ("https://api.example.com/v1/chat?a=b", "api.example.com"),
        ("*.Example.com:8443", "*.example.com:8443"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("127.0.0.1:5432", "localhost:5432"),
        ("[::1]:5432", "localhost:5432"),
        ("http://localhost/", "localhost:80"),
        ("[FD00::0:1]:80", "[fd00::1]:80"),
    ],
)
def test_a_host_is_taken_as_people_type_it(typed, stored):
    assert parse_host_pattern(typed) == stored


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "a b",
        "a,b",
        "a:0",
        "a:99999",
        "a:b",
        "me:pw@a",
        "a.*.b",
        "*.10.0.0.1",
        "localhost",
        "10.0.0.1",
        "a\x1b",
    ],
)
def test_what_is_no_host_is_refused_without_being_quoted(typed):
    with pytest.raises(OrkasError) as refusal:
        parse_host_pattern(typed)
    assert "pw@" not in str(refusal.value)


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("a.com", "a.com:443 A.com.:22", "b.a.com:443 aa.com:443"),
        ("a.com:443", "a.com:443", "a.com:80 a.com:4430"),
        ("*.a.com", "a.com:443 x.y.a.com:1", "xa.com:443 a.com.evil.org:443"),
        ("*.a.com:443", "x.a.com:443", "x.a.com:80 x.a.com:43"),
        ("*.113.7", "", f"{PUBLIC}:80"),
        ("*", f"a.com:1 {PUBLIC}:80", "localhost:80 x.localhost:80 10.0.0.1:80 [::ffff:7f00:1]:80"),
        ("localhost:80", "127.0.0.1:80 [::1]:80", "localhost:81 127.0.0.2:80"),
    ],
)
def test_what_a_pattern_covers(pattern, inside, outside):
    found = [each for each in f"{inside} {outside}".split() if covers(pattern, parse_destination(each))]
    assert found == inside.split()


def test_a_whole_domain_is_never_one_that_strangers_share():
    hosts = ("a.b.example.com", "shop.example.co.uk", "me.github.io", "github.io", PUBLIC, "localhost")
    offered = [domain_pattern(Destination(host, 443)) for host in hosts]
    assert offered == ["*.example.com", "*.example.co.uk", "*.me.github.io", "", "", ""]


@pytest.mark.anyio
async def test_a_name_is_used_only_at_addresses_that_are_public_or_granted(machine):
    owner, name = NetworkOwner("kit", "package kit", hosts=["*"]), Destination("db.example.com", 5432)

    def checked(*addresses, **more):
        requester = Requester(Run("tester", machine.workspace, {}, can_ask=False))
        return HostAccess(machine.folders, replace(owner, **more), requester).checked_addresses(
            name, addresses
        )

    assert await checked("10.0.0.5", PUBLIC, "127.0.0.1") == [PUBLIC]
    with pytest.raises(HostRefusedError, match=r"--host 10\.0\.0\.5:5432"):
        await checked("10.0.0.5")
    assert await checked("10.0.0.4", "10.0.0.5", hosts=["10.0.0.5:5432"]) == ["10.0.0.5"]
    assert await checked("10.0.0.5", indexes=lambda: ["db.example.com"]) == ("10.0.0.5",)
    write_rules(machine, '[[rules]]\naction = "deny"\narguments.host = "203.0.113.*"')
    with pytest.raises(HostRefusedError, match="rule 1 denies"):
        await checked(PUBLIC)


def test_the_libraries_still_name_each_registry():
    assert len(set(registry_hosts())) == 7


@pytest.mark.parametrize(
    ("name", "value", "hosts"),
    [
        ("openai_api_key", "sk-1", ("api.openai.com",)),
        ("SLACK_BOT_TOKEN", "xoxb-1", ("*.slack.com",)),
        ("WIKI_TOKEN", "abc", ()),
        ("PGPASSWORD", "abc", None),
        ("AWS_SECRET_ACCESS_KEY", "abc", None),
        ("HOOK", "https://example.com/abc", None),
        ("KEY", "-----BEGIN\nabc", None),
    ],
)
def test_which_hosts_are_proposed(name, value, hosts):
    assert proposed_hosts(name, value) == hosts


@given(st.lists(st.sampled_from([b"abababac", b"abab", b"a", b"c\n"])), st.integers(1, 9))
def test_a_response_is_scrubbed_however_it_is_cut(parts, size):
    secret, body = GivenSecret("KEY", "abababac", ()), b"".join(parts)
    scrubber = Scrubber([Substitution(secret)])
    pieces = [scrubber.feed(body[at : at + size]) for at in range(0, len(body), size)]
    assert b"".join([*pieces, scrubber.flush()]) == body.replace(b"abababac", secret.stand_in.encode())
