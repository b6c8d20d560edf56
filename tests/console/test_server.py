import json
import socket
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest

from orkas_host.console.command import listen
from orkas_host.console.markdown import markdown_tree
from orkas_host.conversations.store import ConversationStore
from orkas_host.memory.notes import NoteStore
from orkas_host.memory.paths import MemoryPaths
from support.calls import pending
from support.connectors import add
from support.console import running_console
from support.group import by_role
from support.machine import wait_until
from support.repos import Executable, skill, write_files


@pytest.fixture
def url(machine):
    with running_console(machine) as url:
        yield url


def ask(method, url, **options):
    return httpx2.request(method, url, trust_env=False, **options)


def first_change(url, part, query="", holds=bool):
    with httpx2.stream("GET", f"{url}api/changes?{query}", trust_env=False, timeout=60) as response:
        changes = (json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line)
        return next(each[part] for each in changes if part in each and holds(each[part]))


def outcome_of(url, path, **fields):
    """Start a change of a package, and wait until it has ended."""
    earlier = {each["id"] for each in ask("GET", f"{url}api/operations").json()["operations"]}

    def ended(listing):
        return [
            each
            for each in listing["operations"]
            if each["id"] not in earlier and each["status"] != "running"
        ]

    ask("POST", f"{url}api/packages/{path}", json=fields)
    [operation] = ended(first_change(url, "operations", holds=ended))
    return operation["status"], "\n".join(operation["lines"])


def test_it_listens_on_loopback_alone_and_only_while_it_runs_with_a_key_of_that_launch(machine):
    with running_console(machine) as first:
        port = urlsplit(first).port
        listening = [
            each
            for each in psutil.net_connections("tcp")
            if each.status == "LISTEN" and each.laddr.port == port
        ]
        assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    with running_console(machine, "--port", port) as second:
        assert [ask("GET", each).status_code for each in (first, second)] == [403, 200]


def test_a_reply_is_sent_without_waiting_for_an_acknowledgement():
    with (
        listen(0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as served,
    ):
        assert served.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_it_needs_the_key_and_its_own_host_and_origin(machine, url):
    root = url.rsplit("/", 2)[0]
    for path in ("/", "/main.js", "/api/changes", "/wrong/api/audit", "//", "/%C3%A9/"):
        assert ask("GET", root + path).status_code == 403
    foreign = [
        {"Host": "example.com"},
        {"Host": "127.0.0.1:1"},
        *({"Origin": each} for each in ("null", "http://127.0.0.1:1")),
    ]
    for headers in foreign:
        assert ask("GET", f"{url}api/memory", headers=headers).status_code == 403
        assert (
            ask("POST", f"{url}api/memory/switch", headers=headers, json={"enabled": True}).status_code == 403
        )
    assert ask("GET", f"{url}api/memory/switch").status_code in (404, 405)
    assert ask("GET", f"{url}%2e%2e/server.py").status_code == 404
    assert not machine.json("memory", "show")["enabled"]
    assert ask("POST", f"{url}api/memory/switch", headers={"Origin": root}, json={"enabled": True}).is_success


def test_every_answer_has_a_strict_policy(url):
    for address in (url, f"{url}main.js", f"{url}api/audit", f"{url}absent", url[:-5]):
        policy = ask("GET", address).headers["Content-Security-Policy"]
        assert (
            policy.startswith("default-src 'none'"),
            "unsafe" in policy,
            "frame-ancestors 'none'" in policy,
        ) == (True, False, True)


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b'{"enabled": "yes"}', b'{"enabled": true, "more": 1}', b"\xff"]
)
def test_a_bad_request_gets_a_clear_error(url, body):
    assert ask("POST", f"{url}api/memory/switch", content=body).json()["error"]["code"] == "bad_request"


def test_a_connector_is_saved_only_as_it_was_shown(machine, url):
    shown = ask(
        "POST", f"{url}api/connectors/preview", json={"form": {"name": "x", "command": "echo one"}}
    ).json()["lines"]
    other = {"form": {"name": "x", "command": "echo two"}, "shown": shown}
    assert ask("POST", f"{url}api/connectors/add", json=other).json()["error"]["code"] == "changed"
    assert machine.json("mcp", "list")["connectors"] == []


def save_edit(url, form):
    if "error" in (preview := ask("POST", f"{url}api/connectors/preview", json={"form": form}).json()):
        return preview
    return ask("POST", f"{url}api/connectors/add", json={"form": form, "shown": preview["lines"]}).json()


def test_an_edit_keeps_what_was_not_touched_and_undoes_no_later_change(machine, url):
    machine.orkas("mcp", "add", "x", "--env", "MAP={\n 1\n}", "--", "sh", "-c", "cd /\nexec true")
    before, form = (
        machine.json("mcp", "show", "x"),
        ask("GET", f"{url}api/connectors/form?id=x").json()["form"],
    )
    assert (save_edit(url, form)["id"], machine.json("mcp", "show", "x")) == ("custom-x", before)
    machine.orkas("mcp", "edit", "x", "--env", "B=2")
    assert "changed meanwhile" in save_edit(url, form)["error"]["message"]


def test_a_locked_vault_is_a_fault_of_its_own(machine):
    machine.env["ORKAS_PASSPHRASE"] = "a long passphrase"
    add(machine)
    machine.orkas("service", "stop")
    del machine.env["ORKAS_PASSPHRASE"]
    machine.orkas("mcp", "call", "quirky", "echo", status=1)
    with running_console(machine) as url:
        [fault] = ask("GET", f"{url}api/overview").json()["faults"]
    assert "cannot open the vault" in fault["text"]


def test_a_secret_that_was_stored_after_the_start_is_masked_too(machine, url):
    machine.orkas("memory", "edit", "--stdin", stdin="Likes the word walrus-tusk-42")
    add(machine, options=["--env", "API_KEY=walrus-tusk-42"])
    for path in ("memory", "connectors/show?id=quirky"):
        assert "walrus" not in ask("GET", f"{url}api/{path}").text


def test_the_browsers_command_line_has_no_key_and_its_address_works_once(machine):
    write_files(
        machine.home,
        {
            "browser": Executable(
                f'#!/bin/sh\necho "$1" >{machine.home}/new; mv {machine.home}/new {machine.home}/opened'
            )
        },
    )
    machine.env["BROWSER"] = str(machine.home / "browser")
    with machine.start("orkas", "console", "--json") as console:
        url = json.loads(console.stdout.readline())["url"]
        wait_until((machine.home / "opened").exists)
        ticket = (machine.home / "opened").read_text().strip()
        assert (url not in ticket, str(ask("GET", ticket, follow_redirects=True).url)) == (True, url)
        assert ask("GET", ticket).status_code == 403


def test_an_agent_cannot_open_it(machine):
    assert "Only the user" in machine.orkas("exec", "--", "orkas", "console", "--no-open", status=1).stderr


def test_markdown_has_no_markup_no_link_and_no_image():
    tree = markdown_tree("<b>x</b> [a](https://a.example) ![b](https://b.example)\n\n3. c")
    assert tree == [
        "div",
        [
            "p",
            [
                "span",
                "<b>x</b> ",
                ["span", "a", " (https://a.example)"],
                " ",
                ["span", "b", " (https://b.example)"],
            ],
        ],
        ["ol 3", ["li", ["p", ["span", "c"]]]],
    ]


def save_profile(url, change):
    part = ask("GET", f"{url}api/memory").json()["parts"][0]
    fields = {"agent": None, "name": "profile", "version": part["version"], "text": change(part["text"])}
    return ask("POST", f"{url}api/memory/save", json=fields).json()


def test_a_mask_is_never_saved_in_the_place_of_what_it_hides(machine, url):
    (book := NoteStore(machine.folders, None)).add("Likes the word walrus-tusk-42")
    add(machine, options=["--env", "API_KEY=walrus-tusk-42"])
    assert save_profile(url, lambda text: text)["said"] == "Nothing has changed."
    assert "line 1" in save_profile(url, lambda text: f"{text}- Likes tea")["error"]["message"]
    assert "hides" in save_profile(url, lambda text: text.replace("Likes", "Loves"))["error"]["message"]
    assert book.entries() == ["Likes the word walrus-tusk-42"]


def test_a_part_that_was_emptied_can_be_written_again_and_says_whether_it_is_in_use(machine, url):
    (book := NoteStore(machine.folders, "writer")).add("Old")
    machine.orkas("memory", "enable")
    part = ask("GET", f"{url}api/memory").json()["parts"][-1]
    for text in ("", "- New"):
        fields = {"agent": "writer", "name": "notes", "version": part["version"], "text": text}
        part = ask("POST", f"{url}api/memory/save", json=fields).json()
    assert (book.entries(), part["is_on"]) == (["New"], True)
    outside = ask("POST", f"{url}api/memory/save", json=fields | {"agent": "../x"})
    assert outside.json()["error"]["code"] == "unknown_part"


def test_a_password_that_is_a_common_word_keeps_no_connector_out_of_reach(url):
    form = {"name": "postgres", "command": "echo postgres", "secrets": {"PASSWORD": "postgres"}}
    for _ in range(2):
        shown = ask("POST", f"{url}api/connectors/preview", json={"form": form}).json()["lines"]
        added = ask("POST", f"{url}api/connectors/add", json={"form": form, "shown": shown}).json()
        assert added["id"] == "custom-postgres"
    assert ask("GET", f"{url}api/connectors").json()["connectors"][0]["id"] == "custom-postgres"
    short = {"owner": "custom-postgres", "name": "PASSWORD", "value": "abc"}
    assert "too short to mask" in ask("POST", f"{url}api/secrets/set", json=short).json()["said"]


def test_an_address_is_not_taken_for_a_command(url):
    form = {"name": "wiki", "command": "https://wiki.example/mcp"}
    assert "remote server" in ask("POST", f"{url}api/connectors/preview", json={"form": form}).text


def test_a_search_says_when_it_had_only_words(machine, url, model_folder):
    machine.orkas("embeddings", "use", model_folder)
    next(machine.folders.models.glob("*/model.onnx")).unlink()
    [problem] = ask("GET", f"{url}api/skills?query=install").json()["problems"]
    assert "Only words were matched" in problem


def test_a_new_secret_is_masked_in_a_conversation_even_if_markdown_would_split_it(machine, url, provider):
    provider.add_to(machine, "openai")
    by_role(provider, commander=["It is walrus*tusk*42"])
    machine.orkas("run", "Say walrus*tusk*42")
    [id] = ConversationStore(machine.folders).ids()
    add(machine, options=["--env", "API_KEY=walrus*tusk*42"])
    news = str(first_change(url, "view", f"view=conversations/watch&id={id}"))
    assert ("It is" in news, "walrus" in news) == (True, False)


def test_ctrl_c_ends_an_install_that_waits_and_withdraws_its_request(machine, index):
    source = machine.source("kit", {"pad/SKILL.md": skill("pad"), "pad/requirements.txt": "leftpad"})
    with running_console(machine) as url:
        ask("POST", f"{url}api/packages/install", json={"source": str(source)})
        wait_until(lambda: pending(machine))
    assert pending(machine) == []
    with running_console(machine) as url:
        assert [each["status"] for each in first_change(url, "operations")["operations"]] == ["interrupted"]


def test_each_change_of_a_package_has_an_outcome_without_secrets(machine, url):
    source = machine.source("kit", {"a/SKILL.md": skill("a")})
    assert outcome_of(url, "install", source=str(source))[0] == "done"
    for name, value in (("DEBUG", "false"), ("TOKEN", "walrus-tusk")):
        machine.orkas("secret", "set", name, "--for", "kit", stdin=value)
    assert outcome_of(url, "change", name="kit", action="disable") == ("done", "Disabled kit.")
    status, text = outcome_of(url, "change", name="walrus-tusk", action="disable")
    assert (status, "[secret]" in text, "walrus" in text) == ("failed", True, False)
    assert outcome_of(url, "install", source="")[0] == "failed"
    outcome_of(url, "install", source="ftp://me:sesame@127.0.0.1:1/x.git?token=sesame")
    assert not any("sesame" in file.read_text() for file in machine.folders.operations.iterdir())


def test_a_private_skill_that_would_not_load_is_not_saved(machine, url):
    write_files(MemoryPaths(machine.folders, "writer").skills, {"dates/SKILL.md": skill("dates")})
    part = ask("GET", f"{url}api/memory").json()["parts"][-1]
    fields = {key: part[key] for key in ("agent", "name", "version")}
    error = ask("POST", f"{url}api/memory/save", json=fields | {"text": "---\nname: [dates\n"}).json()[
        "error"
    ]
    assert (error["code"], ask("GET", f"{url}api/memory").json()["parts"][-1]) == ("bad_skill", part)


def test_an_unknown_view_is_an_error_in_the_stream(url):
    assert first_change(url, "view", "view=memory/switch&enabled=true")["error"]["code"] == "bad_request"
