"""The path sandbox, for the host's own reads and writes."""

import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from orkas_host.base.errors import OrkasError
from orkas_host.base.paths import resolve_links
from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.safety.sandbox.rule_builder import path_rules_for
from support.repos import Link, write_files

# Each file holds its own name, and so tells what was opened.
FILES = ["work/f", "work/d/f", "work/hidden/f", "work/.git/config", "shown/f", "outside/f", "work-2/f"]
WRITABLE = {"work/f", "work/d/f"}
READABLE = WRITABLE | {"work/.git/config", "shown/f"}
LINKS = ["work/l", "work/d/m", "shown/l", "outside/l"]

names = st.sampled_from(
    [
        "work",
        "work-2",
        "shown",
        "outside",
        "hidden",
        "d",
        "f",
        "f",
        "l",
        "l",
        "m",
        "new",
        ".git",
        "config",
        "..",
        "..",
        ".",
    ]
)
relative = st.lists(names, min_size=1, max_size=4).map("/".join)
places = st.sampled_from([*FILES, *LINKS, "work", "outside", "work/hidden", "outside/new", "work/new"])
targets = st.one_of(relative, places.map("ROOT/{}".format), places.map("../{}".format))
paths = st.one_of(places, st.tuples(places, relative).map("/".join), relative.map("work/{}".format))
layouts = st.fixed_dictionaries(dict.fromkeys(LINKS, targets))

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)


def build(parent, links=()):
    root = Path(tempfile.mkdtemp(dir=parent), "a/b/c/d/e")
    write_files(root, {name: name for name in FILES})
    write_files(root, {name: Link(links[name].replace("ROOT", str(root))) for name in links})
    rules = {"work": Access.WRITE, "work/hidden": Access.NONE, "shown": Access.READ}
    rules["work/.git/config"] = Access.READ
    rules = {str(root / name): access for name, access in rules.items()}
    return root, PathRules(rules)


def attempt(sandbox, path, mode):
    with suppress(OrkasError, OSError), sandbox.open(str(path), mode) as file:
        return file.read().decode() if mode == "rb" else file.write(b"changed")
    return None


def changed(root):
    files = [Path(folder, name) for folder, _, names in os.walk(root.parents[4]) for name in names]
    plain = {os.path.relpath(file, root): file.read_text() for file in files if not file.is_symlink()}
    return {name for name, content in plain.items() if content != name}


def may_be_written(name):
    return name.startswith("work/") and not name.startswith(("work/hidden/", "work/.git/config"))


@in_one_folder
@given(layouts, paths)
@example({"work/l": "ROOT/outside/new"}, "work/l")
@example({"work/l": "../outside", "outside/l": "../work"}, "work/l/../work/hidden/f")
@example({"work/l": "l", "work/d/m": "ROOT/outside"}, "work/l/../d/m/f")
def test_no_path_gets_out_and_every_path_inside_works(tmp_path, links, path):
    root, sandbox = build(tmp_path, links)
    truth = None
    with suppress(OSError):
        truth = Path(f"{root}/{path}").read_text()

    content = attempt(sandbox, f"{root}/{path}", "rb")
    assert content in (*READABLE, None)
    if truth:
        assert content == (truth if truth in READABLE else None)
        assert resolve_links(f"{root}/{path}")[0] == str(root / truth)
    was_written = attempt(sandbox, f"{root}/{path}", "wb")
    assert all(map(may_be_written, changed(root)))
    if truth:
        assert bool(was_written) == (truth in WRITABLE)
    shutil.rmtree(root.parents[4])


@in_one_folder
@given(st.sampled_from(["work/d/f", "work/d", "work"]), targets, st.sampled_from(["rb", "wb"]))
@example("work/d/f", "ROOT/outside/f", "rb")
@example("work/d/f", "ROOT/outside/new", "wb")
@example("work/d", "ROOT/outside", "wb")
def test_a_link_swapped_in_after_the_check_is_not_followed(tmp_path, swapped, target, mode):
    root, sandbox = build(tmp_path)
    check = PathRules.access_to

    def check_and_swap(self, real):
        (root / swapped).rename(root / "moved")
        (root / swapped).symlink_to(target.replace("ROOT", str(root)))
        return check(self, real)

    with mock.patch.object(PathRules, "access_to", check_and_swap):
        assert attempt(sandbox, root / "work/d/f", mode) is None
    assert all(name.startswith("moved") for name in changed(root))
    shutil.rmtree(root.parents[4])


def test_a_real_race_never_gets_out(tmp_path):
    root, sandbox = build(tmp_path, {"work/l": "../outside"})
    stop = threading.Event()

    def swap():
        while not stop.is_set():
            for old, new in (("d", "spare"), ("l", "d"), ("d", "l"), ("spare", "d")):
                (root / "work" / old).rename(root / "work" / new)

    (swapper := threading.Thread(target=swap)).start()
    try:
        seen, tries = set(), 0
        while (tries := tries + 1) < 3000 or len(seen) < 2:
            seen.add(attempt(sandbox, root / "work/d/f", "rb"))
    finally:
        stop.set()
        swapper.join()
    assert seen == {"work/d/f", None}


@in_one_folder
@given(
    st.dictionaries(st.sampled_from(["", "work", "work/d", "work/hidden", *FILES]), st.sampled_from(Access))
)
def test_splitting_for_landlock_gives_every_file_the_same_access(tmp_path, rules):
    root, _ = build(tmp_path)
    sandbox = PathRules({str(root / name): access for name, access in rules.items()})
    additive = sandbox.without_exceptions().by_path
    for file in (root / name for name in FILES):
        most = max(additive.get(str(path), Access.NONE) for path in (file, *file.parents))
        assert most == sandbox.access_to(str(file))
    shutil.rmtree(root.parents[4])


OPENABLE = ["home/notes", "home/notes/deep/er", "home/.tool", "home/.config/tool", "home/dotfiles", "data"]
CLOSED = ["home/.ssh", "home/.config/gh", "home/dotfiles/aws", "orkas/state", "orkas/data"]


@in_one_folder
@given(
    st.lists(
        st.tuples(
            st.sampled_from(
                [*OPENABLE, *CLOSED, "", "home", "home/.config", "home/.aws", "home/link", "orkas"]
            ),
            st.sampled_from([Access.READ, Access.WRITE]),
        ),
        max_size=5,
    )
)
@example([("home", Access.WRITE), ("home/.tool", Access.READ)])
def test_whatever_is_opened_the_protected_stays_closed_and_the_rest_opens(machine, opened):
    root = machine.root
    if not (root / "data").exists():
        write_files(root, {f"{folder}/f": "" for folder in (*OPENABLE, *CLOSED)})
        write_files(machine.home, {".aws": Link("dotfiles/aws"), "link": Link("../data")})
    paths = [(str(root / name), access) for name, access in opened]
    rules = path_rules_for(machine.folders, str(machine.workspace), machine.env, paths)

    for sandbox in (rules, rules.without_exceptions()):
        assert [sandbox.access_to(f"{root}/{folder}/f") for folder in CLOSED] == [Access.NONE] * len(CLOSED)
        assert sandbox.access_to(f"{root}/home/.zshenv") == Access.NONE
        for folder in OPENABLE:
            parents = ["", "home"] if folder.startswith("home/") else [""]
            givers = [
                folder,
                *([] if "/." in folder else parents),
                *(["home/notes"] if "deep" in folder else []),
            ]
            most = max((access for name, access in opened if name in givers), default=Access.NONE)
            assert sandbox.access_to(f"{root}/{folder}/f") == most


def test_only_regular_files_are_opened(tmp_path):
    root, sandbox = build(tmp_path)
    os.mkfifo(root / "work/fifo")
    for name in ("work/fifo", "work/d"):
        with pytest.raises(OrkasError, match="not a regular file"):
            sandbox.open(str(root / name))
