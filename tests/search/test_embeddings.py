"""With the real model, and with a provider on loopback."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.connectors import add, define, found
from support.machine import call, read_until, search
from support.repos import skill, write_files
from support.servers import in_thread

SKILLS = {
    "sheets/SKILL.md": skill("sheets", "Edits spreadsheets, pivot tables and formulas"),
    "photos/SKILL.md": skill("photos", "Crops, rotates and resizes images"),
    "weekly/SKILL.md": skill("weekly", "根据提交记录生成周报"),
    "cooking/SKILL.md": skill("cooking", "烹饪食谱和厨房技巧"),
}
DOCUMENTS = {"a.md": "Employees get 25 days of paid vacation.", "b.md": "Reboot the router if wifi drops."}


def skills_for(machine, query):
    return [each["id"] for each in machine.json("skill", "search", query)["skills"]]


@pytest.mark.slow
@pytest.mark.anyio
async def test_the_real_model_finds_skills_tools_documents_and_memories_by_meaning(machine, model_folder):
    machine.add_custom(SKILLS)
    machine.orkas("kb", "add", write_files(machine.workspace / "docs", DOCUMENTS))
    machine.orkas("memory", "enable")
    machine.orkas("memory", "edit", "--stdin", stdin="Owns a golden retriever\nWrites Haskell")
    define(
        machine,
        {"name": "forecast", "description": "Rain and temperature", "inputSchema": {"type": "object"}},
    )
    add(machine)
    assert (
        skills_for(machine, "shrink picture"),
        machine.json("kb", "search", "holiday allowance")["results"],
    ) == ([], [])
    assert "no embedding model" in machine.orkas("doctor").stdout

    machine.orkas("embeddings", "use", model_folder)

    assert skills_for(machine, "shrink picture")[0] == "photos"
    assert machine.json("memory", "search", "dog")["results"][0]["text"] == "Owns a golden retriever"
    assert "embedding model" not in machine.orkas("doctor").stdout
    async with machine.bridge() as agent:
        assert (await search(agent, "Excel workbook"))[0] == "sheets"
        assert (await found(agent, query="weather"))["tools"][0]["tool"] == "forecast"
        passages = json.loads(await call(agent, "search_knowledge", query="holiday allowance"))["results"]
        assert [each["text"] for each in passages] == [DOCUMENTS["a.md"]]
        assert (await search(agent, "周报"), await search(agent, "xqzv")) == (["weekly"], [])
        assert "Deleted the downloaded model" in machine.orkas("embeddings", "off").stdout
        assert (await search(agent, "Excel workbook"), [*machine.folders.models.iterdir()]) == ([], [])


def test_a_model_is_downloaded_by_name_and_a_bad_one_changes_nothing(machine, model_folder):
    files = {"tokenizer.json": "tokenizer.json", "onnx/model_quantized.onnx": "model.onnx"}

    class Hub(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            name = self.path.partition("/resolve/main/")[2]
            listing = json.dumps(
                {"id": "a/good", "siblings": [{"rfilename": each} for each in files]}
            ).encode()
            data = (
                listing
                if not name
                else (model_folder / files[name]).read_bytes()
                if "good" in self.path
                else b"{}"
            )
            self.send_response(404 if "absent" in self.path else 200)
            for header, value in {
                "Content-Length": len(data),
                "ETag": len(name),
                "X-Repo-Commit": "a" * 40,
            }.items():
                self.send_header(header, str(value))
            self.end_headers()
            self.wfile.write(data * (self.command == "GET"))

        do_HEAD = do_GET  # noqa: N815

    with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), Hub)) as hub:
        machine.env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        with machine.in_terminal("sh", "-c", "stty cols 80 rows 24; orkas embeddings use a/good 2>&0") as (
            process,
            terminal,
        ):
            assert "model_quantized.onnx" in read_until(terminal, "model_quantized.onnx", "100%")
            assert process.wait() == 0
        assert machine.error("embeddings", "use", "a/absent")["code"] == "download_failed"
        assert machine.error("embeddings", "use", "a/broken")["code"] == "bad_model"
    assert (machine.json("embeddings", "show")["model"], len([*machine.folders.models.iterdir()])) == (
        "a/good",
        1,
    )


def test_a_model_that_is_gone_is_reported_and_words_still_work(machine, model_folder):
    machine.add_custom(SKILLS)
    machine.orkas("embeddings", "use", model_folder)
    assert not (machine.home / ".cache").exists()
    next(machine.folders.models.glob("*/model.onnx")).unlink()
    result = machine.orkas("skill", "search", "pivot")
    assert (result.stdout.split()[0], "Only words were matched" in result.stderr) == ("sheets", True)
    assert "embeddings use" in machine.orkas("doctor", status=1).stdout


def test_a_provider_gives_vectors_and_is_sent_no_secret(machine, provider):
    provider.add_to(machine, "openai")
    provider.embed = lambda text: [
        float("ictur" in text or "images" in text),
        float("images" not in text and "ictur" not in text),
    ]
    machine.add_custom(SKILLS)
    assert "no provider" in machine.error("embeddings", "use", "small", "--provider", "absent")["message"]
    machine.orkas("embeddings", "use", "small", "--provider", "fake")
    provider.embedded.clear()
    assert skills_for(machine, "picture dummy-key-0123456789") == ["photos"]
    assert provider.embedded == ["picture [secret]"]
    provider.embed = None
    assert "has answered 503" in machine.orkas("skill", "search", "pivot").stderr
    assert "Only the user" in machine.orkas("exec", "--", "orkas", "embeddings", "off", status=1).stderr
