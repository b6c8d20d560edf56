"""`.zip` and `.skill` files."""

import stat
import zipfile

import pytest

from orkas_pkg.sources import limits
from support.repos import Executable, Link, skill
from support.web import serving_web

FILES = {"greet/SKILL.md": skill("greet"), "greet/go.sh": Executable("#!/bin/sh\necho hello")}


def pack(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            mode = {Link: stat.S_IFLNK, Executable: stat.S_IFREG | 0o755}.get(type(content), 0)
            info.external_attr, info.compress_type = mode << 16, compression
            archive.writestr(info, next(iter(vars(content).values())) if mode else content)
    return path


@pytest.mark.parametrize(
    "files",
    [
        FILES,
        {name.removeprefix("greet/"): content for name, content in FILES.items()},
        {name.replace("/", "\\"): content for name, content in FILES.items()},
        {f"kit-1.0/skills/{name}": content for name, content in FILES.items()} | {"kit-1.0/.git/config": ""},
        FILES | {"__MACOSX/greet/._SKILL.md": "\0", ".DS_Store": "\0", "greet/same.sh": Link("go.sh")},
    ],
    ids=["a folder", "no folder", "Windows", "a whole repo", "macOS"],
)
def test_an_archive_installs_as_its_tools_save_it(machine, files):
    report = machine.json("pkg", "install", pack(machine.workspace / "Kit-1.2.skill", files).name)
    assert (report["name"], report["skills"]) == ("Kit", ["greet"])
    assert machine.orkas("skill", "run", "greet", "go.sh").stdout == "hello\n"


def test_an_address_is_followed_by_updates_and_keeps_no_token(machine):
    with serving_web(machine) as web:
        pack(web.root / "kit.zip", FILES)
        url = f"https://localhost:{web.https}/kit.zip"
        assert machine.json("pkg", "install", f"{url}?X-Amz-Signature=abc")["source"] == url
        assert machine.json("pkg", "outdated")["packages"][0]["status"] == "current"
        pack(web.root / "kit.zip", FILES | {"more/SKILL.md": skill("more")})
        assert machine.json("pkg", "update", "kit")["skills"] == ["greet", "more"]
        assert machine.json("pkg", "install", "https://files.example.invalid/kit.zip", "--name", "far")[
            "skills"
        ]
        assert "404" in machine.error("pkg", "install", url.replace("kit", "none"))["message"]
        redirected = f"https://localhost:{web.https}/redirect.zip?to=http://other.invalid/kit.zip"
        assert machine.error("pkg", "install", redirected)["code"] == "bad_protocol"


@pytest.mark.parametrize(
    "files",
    [
        {"../outside": "x"},
        {"/absolute": "x"},
        {"greet/link": Link("../../outside")},
        {"greet/link": Link("/etc/passwd")},
        {"greet/link": Link("."), "greet/link/file": "x"},
        {"greet/sub/.git/config": "x"},
    ],
)
def test_an_unsafe_archive_is_refused(machine, files):
    assert (
        machine.error("pkg", "install", pack(machine.root / "kit.zip", FILES | files))["code"]
        == "unsafe_tree"
    )
    assert machine.json("pkg", "list")["packages"] == []


def test_a_bomb_is_refused_by_its_stated_size_and_cannot_exceed_that(machine):
    with zipfile.ZipFile(pack(bomb := machine.root / "kit.zip", FILES), "a") as archive:
        archive.writestr("greet/big", "x")
        archive.getinfo("greet/big").file_size = limits.MAX_BYTES + 1
    assert machine.error("pkg", "install", bomb)["code"] == "too_large"
    with zipfile.ZipFile(pack(bomb, FILES), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("greet/big", bytes(10_000_000))
        archive.getinfo("greet/big").file_size = 1
    assert machine.error("pkg", "install", bomb)["code"] == "bad_archive"
    assert "Deflate" in machine.error("pkg", "install", pack(bomb, FILES, zipfile.ZIP_BZIP2))["message"]


def test_what_is_no_archive_and_an_agents_install(machine):
    (page := machine.root / "page.zip").write_text("<html>")
    assert machine.error("pkg", "install", page)["code"] == "bad_archive"
    archive = pack(machine.root / "kit.zip", FILES)
    assert "--ref does not apply" in machine.error("pkg", "install", archive, "--ref", "v1")["message"]
    machine.orkas("exec", "--agent", "bot", "--", "orkas", "pkg", "install", archive, status=3)
    assert machine.json("pkg", "list")["packages"] == []
