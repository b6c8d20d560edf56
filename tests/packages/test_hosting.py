import os
import struct
import tempfile
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orkas_host.base.errors import OrkasError
from orkas_pkg.sources.git_sizes import refuse_oversized_pack
from orkas_pkg.sources.snapshot import SnapshotEntry
from orkas_pkg.sources.validation import refuse_unsafe
from support.repos import (
    FILE,
    FOLDER,
    LINK,
    SUBMODULE,
    Executable,
    Forge,
    Link,
    commit,
    git,
    make_repo,
    skill,
    write_files,
)

SKILL = {"skills/a/SKILL.md": skill("a")}


@pytest.fixture(params=["repo", "http", "folder"])
def publish(request, server):
    def publish(files):
        path = (write_files if request.param == "folder" else make_repo)(server.root / "kit", SKILL | files)
        return f"{server.url}/kit" if request.param == "http" else path

    return publish


def contents(root):
    return {
        str(path.relative_to(root)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in Path(root).rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


def assert_nothing_was_kept(machine):
    assert [path for path in machine.folders.data.rglob("*") if not path.is_dir()] == []


def test_the_tree_is_verbatim_and_no_filter_or_hook_runs(machine, server, publish):
    marker = machine.root / "ran"
    write_files(machine.home, {"hooks/post-checkout": Executable(f"#!/bin/sh\ntouch {marker}\n")})
    (machine.home / ".gitconfig").write_text(
        f'[core]\nautocrlf = true\nhooksPath = {machine.home}/hooks\n[filter "x"]\nsmudge = touch {marker}\n'
    )
    source = publish(
        {
            ".gitattributes": "*.txt filter=x ident export-ignore\nunix.txt eol=crlf\n",
            "unix.txt": "one\n$Id$\n",
            "dos.bat": "one\r\ntwo\r\n",
            "bin/tool": Executable("#!/bin/sh\n"),
            "data/周报 \udce9.bin": bytes(range(256)),
            "empty": "",
            "AGENTS.md": Link("unix.txt"),
            "skills/a/shared": Link("../../data"),
            "dangling": Link("not/there"),
            "loop": Link("loop"),
        }
    )

    tree = machine.json("pkg", "install", source)["path"]

    assert contents(tree) == contents(server.root / "kit")
    assert not (Path(tree) / ".git").exists()
    assert not marker.exists()


@pytest.mark.parametrize(
    ("links", "named"),
    [
        ({"skills/a/key": "/etc/passwd"}, "skills/a/key -> /etc/passwd"),
        ({"skills/a/up": "../../../secret"}, "skills/a/up -> ../../../secret"),
        ({"back": "../tree/skills"}, "back -> ../tree/skills"),
        ({"deep/er/root": "../..", "out": "deep/er/root/.."}, "out -> deep/er/root/.."),
        ({"first": "second", "second": ".."}, "first -> second leaves the repo through second"),
    ],
)
def test_a_link_that_leaves_is_named_and_refuses_the_install(machine, publish, links, named):
    error = machine.error("pkg", "install", publish({path: Link(target) for path, target in links.items()}))
    assert error["code"] == "unsafe_tree"
    assert named in error["message"]
    assert_nothing_was_kept(machine)


TARGETS = st.lists(st.sampled_from(["..", "..", ".", "a", "b", "x", "y"]), min_size=1, max_size=4).map(
    "/".join
)


@given(st.dictionaries(st.sampled_from(["x", "y", "a/x", "a/y", "a/b/x", "a/b/y"]), TARGETS, max_size=4))
def test_no_accepted_link_leaves_on_a_real_file_system(links):
    entries = [
        SnapshotEntry(*path.rpartition("/")[::2], "link", target=target) for path, target in links.items()
    ]
    with tempfile.TemporaryDirectory() as outside:
        root = Path(outside, "deep", "tree").resolve()
        write_files(root, {"a/b/file": ""} | {path: Link(target) for path, target in links.items()})
        ends = [(root / path).resolve() for path in links if os.path.exists(root / path)]
    if any(not end.is_relative_to(root) for end in ends):
        with pytest.raises(OrkasError, match="leaves the repo"):
            refuse_unsafe(entries)
    elif len(ends) == len(links):
        refuse_unsafe(entries)


@pytest.mark.parametrize("name", ["..", ".", ".git", ".GIT", ".git.", "git~1", ".g\u200cit", "../escape"])
def test_forbidden_names(machine, name):
    forge = Forge(machine.root / "forged")
    inner = forge.tree((FOLDER, name, forge.tree((FILE, "planted", forge.blob(b"x")))))
    error = machine.error("pkg", "install", forge.commit((FOLDER, "sub", inner)))
    assert (error["code"], f"sub/{name}" in error["message"]) == ("unsafe_tree", True)
    assert_nothing_was_kept(machine)


def test_a_name_that_is_both_a_link_and_a_folder(machine):
    forge = Forge(machine.root / "forged")
    folder = forge.tree((FILE, "planted", forge.blob(b"x")))
    source = forge.commit((LINK, "twin", forge.blob(b".")), (FOLDER, "twin", folder))
    assert "twin is there twice" in machine.error("pkg", "install", source)["message"]


def test_a_folder_with_a_nested_repo_or_a_pipe(machine):
    folder = write_files(machine.root / "kit", SKILL | {"vendored/.git/config": ""})
    os.mkfifo(folder / "pipe")
    message = machine.error("pkg", "install", folder)["message"]
    assert "vendored/.git is a .git entry" in message
    assert "pipe is not a file" in message


def test_submodules_and_lfs_pointers_are_named(machine):
    forge = Forge(machine.root / "forged")
    pointer = forge.blob(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    source = forge.commit((SUBMODULE, "engine", b"1" * 40), (FILE, "model.bin", pointer))

    output = machine.orkas("pkg", "install", source).stdout

    assert "Not fetched (submodule): engine" in output
    assert "Not fetched (Git LFS pointer): model.bin" in output
    assert len(machine.json("pkg", "info", "forged")["not_fetched"]) == 2


@pytest.mark.parametrize("over_http", [False, True])
@pytest.mark.parametrize(
    ("leaf", "levels", "limit"), [(b"", 10, "200,000"), (b"x" * 2**20, 4, "1 GiB")], ids=["count", "size"]
)
def test_a_bomb_is_refused_unexpanded(machine, server, over_http, leaf, levels, limit):
    forge = Forge(server.root / "bomb")
    mode, id = FILE, forge.blob(leaf)
    for _ in range(levels):
        mode, id = FOLDER, forge.tree(*((mode, str(number), id) for number in range(10)))
    path = forge.commit((FOLDER, "bomb", id))

    error = machine.error("pkg", "install", f"{server.url}/bomb" if over_http else path)

    assert (error["code"], limit in error["message"]) == ("too_large", True)
    assert_nothing_was_kept(machine)


def test_too_many_files_in_few_folders_are_refused(machine):
    forge = Forge(machine.root / "forged")
    empty = forge.blob(b"")
    folder = forge.tree(*((FILE, str(number), empty) for number in range(1000)))
    source = forge.commit(*((FOLDER, str(number), folder) for number in range(200)))  # And its SKILL.md.
    assert "limit of 200,000 files" in machine.error("pkg", "install", source)["message"]


def test_one_huge_file_is_refused_by_its_size_alone(machine):
    folder = write_files(machine.root / "kit", SKILL | {"huge": ""})
    os.truncate(folder / "huge", 2**30 + 1)
    assert machine.error("pkg", "install", folder)["code"] == "too_large"

    forge = Forge(machine.root / "forged")
    repo = forge.commit((FILE, "huge", b"ab" * 20))
    write_files(repo, {f"objects/ab/{'ab' * 19}": zlib.compress(b"blob 2000000000\0 and no more")})
    assert machine.error("pkg", "install", repo)["code"] == "too_large"


@pytest.mark.parametrize(
    ("objects", "entry"),
    [
        (1, b"\xb0\x80\x80\x80\x40" + zlib.compress(b"a blob that claims 2 GiB")),
        (1, b"\x76" + bytes(20) + zlib.compress(b"\x01\x80\x80\x80\x80\x08")),
        (500_000, b""),
    ],
    ids=["blob", "delta", "count"],
)
def test_a_download_is_refused_before_it_is_inflated(tmp_path, objects, entry):
    (tmp_path / "pack").write_bytes(b"PACK" + struct.pack(">II", 2, objects) + entry + bytes(20))
    with (tmp_path / "pack").open("rb") as pack, pytest.raises(OrkasError, match="over the limit"):
        refuse_oversized_pack(pack)


def test_packed_deltas_and_borrowed_objects(machine, server):
    text = "".join(f"line {number}\n" for number in range(5000))
    repo = make_repo(server.root / "kit", SKILL | {"one": text})
    commit(repo, {"two": text + "more\n", "three": "first\n" + text})
    git(repo, "gc", "--aggressive")
    git(server.root, "clone", "--shared", "kit", "borrower")

    for number, source in enumerate([repo, server.root / "borrower", f"{server.url}/kit"]):
        assert contents(machine.json("pkg", "install", source, "--name", f"p{number}")["path"]) == contents(
            repo
        )


def test_a_damaged_repo_is_an_error(machine):
    repo = make_repo(machine.root / "kit", SKILL)
    id = git(repo, "rev-parse", "HEAD:skills/a/SKILL.md")
    loose = repo / ".git" / "objects" / id[:2] / id[2:]
    loose.unlink()
    assert "missing" in machine.error("pkg", "install", repo)["message"]
    loose.write_bytes(b"not zlib")
    assert machine.error("pkg", "install", repo)["code"] == "bad_repo"


@pytest.mark.parametrize(
    "files",
    [{"a/" * 100 + "deep": ""}, {f"{'x' * 250}/" * 5 + "long": ""}, {"link": Link("a/" * 2000)}],
    ids=["deep", "long", "link"],
)
def test_overlong_paths_are_refused(machine, publish, files):
    assert machine.error("pkg", "install", publish(files))["code"] == "too_large"
    assert_nothing_was_kept(machine)


def test_a_plain_folders_virtualenv_is_skipped_and_named(machine):
    files = SKILL | {".venv/pyvenv.cfg": "", ".venv/bin/python": Link("/usr/bin/python3")}
    package = machine.json("pkg", "install", write_files(machine.root / "kit", files))
    assert package["not_fetched"] == [{"path": ".venv", "reason": "virtualenv"}]
    assert os.listdir(package["path"]) == ["skills"]
