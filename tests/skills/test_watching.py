"""A change that was complete before a call is seen by that call, with inotify and without."""

import os
import random
import shutil
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from orkas_host.base import folder_watcher
from orkas_host.packages.library import Library
from orkas_host.search.skills import SkillIndex
from orkas_host.tools.skills.cache import SkillCache
from support.machine import wait_until
from support.repos import skill, write_files


@pytest.fixture(params=["inotify", "no inotify", "no watches left"])
def cache(request, machine, monkeypatch):
    if request.param == "no inotify":
        monkeypatch.setattr(folder_watcher, "_libc", None)
    elif request.param == "no watches left":
        monkeypatch.setattr(folder_watcher.FolderWatcher, "_add_watch", lambda *_: False)
    machine.add_custom({"a/SKILL.md": skill("a", "Old")})
    library = Library(machine.folders, machine.env)
    with closing(SkillCache(library.for_commander, SkillIndex(machine.folders.search, "test"))) as cache:
        yield cache


def settled(cache):
    """Wait until a call no longer loads the skills, and return their descriptions."""
    wait_until(lambda: cache.current() is cache.current())
    return descriptions(cache)


def descriptions(cache):
    return {each.name: each.description for each in cache.current().listed if each.tier != "marketplace"}


def test_unchanged_skills_are_not_loaded_again(machine, cache):
    settled(cache)
    loaded = cache.current()
    write_files(machine.home, {"unrelated.txt": "Beside an agent's folder that does not exist."})
    assert all(cache.current() is loaded for _ in range(5))


def test_each_kind_of_change_is_seen_by_the_next_call(machine, cache):
    root = machine.folders.custom_skills
    assert settled(cache) == {"a": "Old"}
    before = (file := root / "a/SKILL.md").stat()
    file.write_text(skill("a", "New"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert descriptions(cache) == settled(cache) == {"a": "New"}
    write_files(machine.home / ".claude/skills", {"deep/b/SKILL.md": skill("b", "Global")})
    assert descriptions(cache) == settled(cache) == {"a": "New", "b": "Global"}
    shutil.rmtree(root / "a")
    assert descriptions(cache) == settled(cache) == {"b": "Global"}
    (root / "c").symlink_to(machine.root / "later")
    settled(cache)
    write_files(machine.root / "later", {"SKILL.md": skill("c", "Linked")})
    assert descriptions(cache) == {"b": "Global", "c": "Linked"}


def test_an_edit_reads_no_other_skill_again_and_a_grant_reads_none(machine, cache):
    machine.add_custom({"b/SKILL.md": skill("b")})
    settled(cache)
    before = cache.current()
    machine.orkas("grants", "add", "--agent", "all", "--shell")
    assert cache.current() is before
    (machine.folders.custom_skills / "a/SKILL.md").write_text(skill("a", "New"))
    assert settled(cache)["a"] == "New"
    assert cache.current().get("b") is before.get("b")
    for switch, names in (("disable", ["b"]), ("enable", ["a", "b"]), ("disable", ["b"])):
        machine.orkas("skill", switch, "a")
        assert [*descriptions(cache)] == names


@pytest.mark.parametrize("seed", range(4))
def test_after_any_changes_the_skills_are_those_of_a_fresh_load(machine, cache, seed):
    chance, roots = random.Random(seed), [machine.folders.custom_skills, machine.home / ".claude/skills"]
    places, texts = ["a", "b", "c", "group/a", "group/b"], [skill("a"), skill("b"), skill("a", "Other"), ""]

    def summary(skills):
        by_folder = {identity: each.key for identity, each in skills.by_folder.items()}
        listed = [each.id for each in skills.listed]
        return [*map(vars, skills.everything)], listed, by_folder, {*skills.problems}

    for _ in range(120):
        folder, other = (chance.choice(roots) / chance.choice(places) for _ in range(2))
        with suppress(OSError):
            match chance.choices(["write", "key", "delete", "move", "link"], [8, 1, 3, 2, seed % 2])[0]:
                case "write":
                    write_files(folder, {"SKILL.md": chance.choice(texts)})
                case "key":
                    (folder / ".env").touch()
                case "delete":
                    folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
                case "move":
                    folder.rename(other)
                case "link":
                    folder.symlink_to(other)
        if chance.random() < 0.6:
            fresh = Library(machine.folders, machine.env).for_commander(lambda _: None)
            assert summary(cache.current()) == summary(fresh)


def test_a_manifest_that_links_to_another_follows_its_edits(machine, cache):
    root = machine.folders.custom_skills
    write_files(root, {"a/SKILL.md": "Old", "b/notes": ""})
    settled(cache)
    (root / "b/SKILL.md").symlink_to("../a/SKILL.md")
    settled(cache)
    (root / "a/SKILL.md").write_text("New")
    assert descriptions(cache) == {"a": "New", "b": "New"}


def test_edits_in_quick_succession_are_all_seen(machine, cache):
    for number in range(10, 40):
        (machine.folders.custom_skills / "a/SKILL.md").write_text(skill("a", f"Edit {number}"))
        assert descriptions(cache) == {"a": f"Edit {number}"}


def test_an_edit_that_leaves_a_coarse_timestamp_as_it_was_is_seen(tmp_path, monkeypatch):
    second = int(time.time()) * 10**9
    status = SimpleNamespace(st_ino=1, st_size=1, st_mtime_ns=second, st_ctime_ns=second)
    with monkeypatch.context() as patch:
        patch.setattr(folder_watcher, "_libc", None)
        patch.setattr(os, "stat", lambda _path: status)
        (watcher := folder_watcher.FolderWatcher()).watch_file(str(tmp_path))
        changed = watcher.take_changed()
    assert changed == [str(tmp_path)]
