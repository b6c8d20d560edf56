"""A value that the user calls a secret is masked however common it is."""

import json
from dataclasses import asdict

import httpx2
import pytest

from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.store import StoredConnector
from orkas_host.providers.endpoints import Endpoint
from orkas_host.safety.vault.store import Vault
from support.connectors import CALL, add, allow, use, using
from support.console import running_console
from support.machine import call
from support.repos import skill

pytestmark = pytest.mark.anyio

PROVIDER = ("provider", "add", "p", "--api", "openai", "--model", "m", "--base-url", "http://127.0.0.1:9/v1")
KIT = {"kit/SKILL.md": skill("kit"), "kit/a.sh": 'echo "pin $PIN, 1${PIN}0, 0.$PIN"; env | grep ^TINY'}


async def echoed(machine, text):
    async with machine.bridge() as agent:
        return json.loads(await using(agent, "echo", text=text))["text"]


async def test_a_packages_short_secret_is_masked_where_it_stands_alone(machine):
    machine.install("kit", KIT, "--yes")
    assert (
        "stands alone"
        in machine.orkas("secret", "set", "PIN", "--for", "kit", "--plain", stdin="48213").stdout
    )
    stored = machine.orkas("secret", "set", "TINY", "--for", "kit", "--plain", "--json", stdin="42")
    assert "too short to mask" in json.loads(stored.stdout)["warnings"][0]
    shown = "pin [secret], 1482130, 0.48213\nTINY=[secret]\n"
    assert machine.orkas("skill", "run", "kit", "a.sh").stdout == shown
    async with machine.bridge() as agent:
        assert shown in await call(agent, "run_skill", skill="kit", script="a.sh")


@pytest.mark.parametrize("value", ["admin123", "48213", "postgres"])
async def test_a_connectors_secret_reaches_no_agent_and_no_log(machine, value):
    add(machine, options=["--env", "PW"])
    machine.orkas("secret", "set", "PW", "--for", "quirky", "--plain", stdin=value)
    allow(machine, "quirky")
    async with machine.bridge() as agent:
        assert value not in str(await agent.call_tool(CALL, use("leak")))
    assert await echoed(machine, f"a\n{value}.") == "a\n[secret]."
    machine.orkas("service", "stop")
    assert '"PW": "[secret]"' in (machine.folders.logs / "connectors/custom-quirky.log").read_text()


async def test_a_providers_short_key_is_masked_unless_it_is_a_local_servers_word(machine):
    add(machine)
    assert "not masked" in machine.orkas(*PROVIDER, "--key-stdin", stdin="ollama").stdout
    assert await echoed(machine, "ollama") == "ollama"
    stored = machine.orkas(*PROVIDER, "--key-stdin", "--json", stdin="k1234")
    assert "stands alone" in json.loads(stored.stdout)["warnings"][0]
    assert await echoed(machine, "key k1234") == "key [secret]"


async def test_so_is_one_that_was_stored_with_an_empty_list_of_secrets(machine):
    add(machine)
    config = ConnectorConfig(
        "stdio", ("x",), {"PW": "${PW}"}, values={"PW": "minioadmin", "input:db": "shop"}
    )
    endpoint = Endpoint("p", "openai", "m", "http://127.0.0.1:9/v1", key="sk-old-7")
    with Vault(machine.folders, {}).transaction() as draft:
        about = draft.entries["connector/custom-quirky"].about
        draft.put("connector/custom-old", asdict(StoredConnector(config, "")), [], **about)
        draft.put("provider/p", asdict(endpoint), [], **endpoint.shown, added="1")
    assert await echoed(machine, "minioadmin sk-old-7 shop") == "[secret] [secret] shop"


def test_the_console_says_when_a_secret_is_too_short(machine):
    form = {"name": "db", "command": "sh", "secrets": {"PIN": "42"}}
    with running_console(machine) as url, httpx2.Client(base_url=f"{url}api", trust_env=False) as console:
        preview = console.post("connectors/preview", json={"form": form}).json()
        saved = console.post("connectors/add", json={"form": form, "shown": preview["lines"]}).json()
        changed = console.post("secrets/set", json={"owner": "db", "name": "PIN", "value": "48213"}).json()
    assert all(
        "too short to mask" in each for each in (preview["advice"][-1], saved["said"], changed["said"])
    )
