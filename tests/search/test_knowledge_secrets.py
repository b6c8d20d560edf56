import base64
import json

import pytest

from orkas_host.knowledge.passages import SIZE
from support.machine import call
from support.repos import write_files

pytestmark = pytest.mark.anyio

SECRET = "Zq8vK2mPx7Lw4Rt9Bn3c"


def store(machine):
    where = ("--api", "openai", "--model", "m", "--base-url", "http://127.0.0.1:9/v1")
    machine.orkas("provider", "add", "p", *where, "--key-stdin", stdin=SECRET)


async def test_no_page_or_passage_shows_a_part_of_a_secret_that_was_stored_after_indexing(machine):
    cut = f"{'x' * (SIZE - 10)}{SECRET} narwhal {'and so on ' * 40}"
    docs = write_files(machine.root / "docs", {"a.txt": f"Login {SECRET} ok", "b.txt": cut})
    machine.orkas("kb", "add", docs)
    store(machine)
    async with machine.bridge() as agent:
        assert SECRET[-8:] not in await call(agent, "read_knowledge", path=f"{docs}/a.txt", start=10)
        [hit] = json.loads(await call(agent, "search_knowledge", query="narwhal"))["results"]
        assert SECRET[-8:] not in hit["text"]
        assert (await call(agent, "read_knowledge", path=hit["path"], start=hit["start"])).endswith(
            hit["text"]
        )


def test_an_embedding_provider_is_sent_no_part_of_such_a_secret(machine, provider):
    docs = write_files(machine.root / "docs", {"b.txt": f"{'x' * (SIZE - 10)}{SECRET} {'and so on ' * 40}"})
    machine.orkas("kb", "add", docs)
    store(machine)
    provider.add_to(machine, "openai")
    provider.embed = lambda _text: [1.0, 0.5]
    machine.orkas("embeddings", "use", "small", "--provider", "fake")
    sent = " ".join(provider.embedded)
    assert ("and so on" in sent, SECRET[-8:] in sent) == (True, False)


def test_files_of_keys_are_told_by_name_or_by_text(machine):
    pems = (f"-----BEGIN {kind}PRIVATE KEY-----\n{'b3Bl' * 16}" for kind in ("", "RSA ", "EC ", "OPENSSH "))
    keys = {
        "keys.txt": f"# walrus\nAGE-SECRET-KEY-1{'QZ7X' * 14}AB\n",
        "wg0.conf": f"[Interface] walrus\nPrivateKey = {'aB3d' * 10}xyz=\n",
        "settings.txt": "# For the shop\r\nHOST=db\r\n\r\nexport DB_PASSWORD=walrus\r\n",
        "lower.txt": "DB_PASSWORD=walrus2\nhttp_proxy=http://p\n",
        "url.txt": "ANIMAL=walrus\nDATABASE_URL=postgres://app:S3cr3tPw9x@db/app\n",
        "mail.html": f"<p>walrus -----BEGIN RSA&nbsp;PRIVATE\nKEY-----<br>{'b3Bl' * 16}</p>",
        **dict.fromkeys(["env-production", "prod.env.txt", "env_local", "server.pem.old"], "walrus"),
        **{f"{at}.yaml": f"walrus: {base64.b64encode(pem.encode()).decode()}" for at, pem in enumerate(pems)},
    }
    others = {
        "vpn.md": "walrus: set PrivateKey = YOUR_KEY, which starts AGE-SECRET-KEY-1...",
        "env.txt": "ANIMAL=walrus\nDB_PASSWORD=\n",
        "deploy.md": "# The walrus\n\nexport DEPLOY_TOKEN=<your token>\nSITE=https://example.com/\n",
        **dict.fromkeys(["env.rst", "env.setup.md"], "walrus"),
        "env.example": "DB_PASSWORD=walrus\n",
    }
    machine.orkas("kb", "add", docs := write_files(machine.root / "docs", keys | others))
    found = machine.json("kb", "search", "walrus", "--limit", "99")["results"]
    assert {each["path"].removeprefix(f"{docs}/") for each in found} == set(others)
