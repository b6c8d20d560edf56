"""Fill a home as a regular user's is, or with several times as much of everything."""

import json
import random
import re
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters

from corpus import Corpus
from orkas_host.base.folders import Folders
from orkas_host.connectors.config import ConnectorConfig
from orkas_host.connectors.store import Connectors, save
from orkas_host.connectors.tool_list import ToolList, store_tool_list
from orkas_host.conversations.log import encode_event
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine import events
from orkas_host.safety.permissions.audit import FORMAT, AuditEntry
from orkas_host.safety.vault.store import Vault
from run import environment, run

USUAL = {
    "custom skills": 50,
    "packages": 5,
    "connectors": 5,
    "agents": 2,
    "grants": 3,
    "conversations": 30,
    "documents": 100,
    "audit entries": 5000,
    "workspace files": 1000,
}
SKILLS_PER_PACKAGE, TOOLS_PER_CONNECTOR = 10, 100
SERVER = [sys.executable, "-I", "-S", str(Path(__file__).parents[1] / "tests/support/mcp_server.py")]


@asynccontextmanager
async def connected(home: Path, workspace: Path) -> AsyncIterator[Client]:
    bridge = StdioServerParameters(
        command="orkas-bridge", args=["--agent", "a"], env=environment(home), cwd=workspace
    )
    async with AsyncExitStack() as stack:
        stack.callback(run, ["orkas", "service", "stop"], home)
        yield await stack.enter_async_context(Client(bridge))


def folders_in(home: Path) -> Folders:
    paths = json.loads(run(["orkas", "config", "--json"], home))["paths"]
    return Folders(*(Path(paths[name]) for name in Folders._fields))


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def hello(name: str = "hello") -> dict[str, str]:
    manifest = f"---\nname: {name}\ndescription: Says hello.\n---\nRun hello.sh.\n"
    return {f"{name}/SKILL.md": manifest, f"{name}/hello.sh": "#!/bin/sh\necho hello\n"}


def fill(home: Path, corpus: Corpus, times: int) -> None:
    count = {name: number * times for name, number in USUAL.items()}
    folders, sentences = folders_in(home), corpus.queries(2000)["a sentence"]

    def orkas(*words: object) -> None:
        run(["orkas", *map(str, words)], home, home / "work")

    files = {f"src/{n // 50}/{n}.txt": sentences[n % len(sentences)] for n in range(count["workspace files"])}
    run(["git", "init", str(write(home / "work", files))], home)
    corpus.write_skills(write(folders.custom_skills, hello()), count["custom skills"])
    for number in range(count["packages"]):
        corpus.write_skills(source := home / "sources" / f"kit{number}", SKILLS_PER_PACKAGE, seed=number + 2)
        orkas("pkg", "install", write(source, {f"bin/tool{number}": "#!/bin/sh\necho hello\n"}), "--yes")
    for number in range(count["agents"]):
        orkas("agent", "new", f"member{number}", "--instructions", sentences[number])
    for number in range(count["grants"]):
        orkas("grants", "add", "--agent", "all", "--network", "kit0", "--host", f"{number}.example.com")
    orkas("mcp", "add", "real", "--", *SERVER)
    orkas("grants", "add", "--agent", "all", "--connector", "real", "--all-tools")
    orkas("grants", "add", "--agent", "all", "--shell")
    corpus.write_skills(home / "documents", count["documents"])
    orkas("kb", "add", home / "documents")
    add_connectors(home, count["connectors"], sentences)
    add_conversations(folders, home / "work", count["conversations"], sentences)
    write_audit(folders, count["audit entries"])
    orkas("service", "stop")


def add_connectors(home: Path, count: int, sentences: list[str]) -> None:
    """A stored list of tools is all that a search needs, so no server is started."""
    folders, chance = folders_in(home), random.Random(1)
    connectors = Connectors(folders, Vault(folders, environment(home)))
    words = sorted(set(re.findall("[a-z]{4,}", " ".join(sentences))))
    for id in (f"custom-{number}" for number in range(count)):
        names = ("_".join(chance.sample(words, 3)) for _ in range(TOOLS_PER_CONNECTOR))
        schema = {"properties": {word: {"type": "string"} for word in chance.sample(words, 6)}}
        tools = {
            name: {"name": name, "description": chance.choice(sentences), "inputSchema": schema}
            for name in names
        }
        revision = save(connectors, id, ConnectorConfig("stdio", ("false",)), "")[1].revision
        store_tool_list(folders, id, revision, ToolList(tools))


def add_conversations(folders: Folders, workspace: Path, count: int, sentences: list[str]) -> None:
    lines = [encode_event(events.Told(text)) for text in sentences[:100]]
    for _ in range(count):
        ConversationStore(folders).create(events.Opened("commander", str(workspace)), lines)


def write_audit(folders: Folders, count: int) -> None:
    entry = AuditEntry(
        "", time.time(), "agent", "run", "/work", "read_skill", {}, [], 20, True, "default", "done"
    )
    folders.audit.mkdir(parents=True, exist_ok=True)
    with (folders.audit / time.strftime("%Y-%m-%d.jsonl", time.gmtime())).open("a") as log:
        log.writelines(
            json.dumps({"format": FORMAT, **vars(entry), "id": str(n)}) + "\n" for n in range(count)
        )
