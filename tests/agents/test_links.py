import shutil

import pytest

from support.repos import replace_all, skill, write_files


@pytest.fixture
def link(machine):
    machine.install(
        "kit", {"skills/pdf/SKILL.md": skill("pdf", body="one"), "other/SKILL.md": skill("other")}
    )
    (machine.home / ".claude").mkdir()
    assert "under its own rules" in machine.orkas("skill", "link", "pdf").stdout
    return machine.home / ".claude/skills/pdf"


def update(machine, files):
    replace_all(machine.root / "sources/kit", files | {"other/SKILL.md": skill("other")})
    machine.orkas("pkg", "update", "kit", "--yes")


def test_a_link_follows_its_skill_and_goes_with_its_package(machine, link):
    assert list(machine.skills()) == ["other", "pdf"]
    update(machine, {"moved/SKILL.md": skill("pdf", body="two")})
    assert "two" in (link / "SKILL.md").read_text()
    machine.orkas("pkg", "rollback", "kit")
    assert "one" in (link / "SKILL.md").read_text()
    for kind, name in (("pkg", "kit"), ("skill", "pdf")):
        machine.orkas(kind, "disable", name)
        assert not link.is_symlink()
        machine.orkas(kind, "enable", name)
        assert link.exists()
    update(machine, {})
    assert (link.is_symlink(), machine.json("skill", "link")["links"][0]["state"]) == (False, "absent")
    update(machine, {"pdf/SKILL.md": skill("pdf", body="three")})
    assert "three" in (link / "SKILL.md").read_text()
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert (list(link.parent.iterdir()), machine.json("skill", "link")["links"]) == ([], [])


@pytest.mark.parametrize("kind", ["folder", "link", "dangling link"])
def test_the_users_own_files_are_never_replaced_or_removed(machine, link, kind):
    link.unlink()
    own = write_files(link if kind == "folder" else machine.root / "own", {"notes": "mine"})
    if kind != "folder":
        link.symlink_to(own if kind == "link" else "nowhere")
    before = link.lstat().st_ino
    assert machine.error("skill", "link", "other", "pdf")["code"] == "name_taken"
    assert not link.with_name("other").exists()
    update(machine, {"pdf/SKILL.md": skill("pdf", body="two")})
    machine.orkas("skill", "unlink", "pdf")
    assert machine.error("skill", "link", "pdf")["code"] == "name_taken"
    assert (link.lstat().st_ino, (own / "notes").read_text()) == (before, "mine")


def test_links_are_per_agent_and_within_its_allow_list(machine, link):
    machine.add_custom({"notes/SKILL.md": skill("notes")})
    machine.orkas("skill", "link", "pdf", "notes", "--agent", "codex")
    machine.orkas("skill", "unlink", "pdf", "--agent", "codex")
    assert ([each.name for each in (machine.home / ".codex/skills").iterdir()], link.exists()) == (
        ["notes"],
        True,
    )
    machine.orkas("agent", "limit", "claude", "--skill", "other")
    assert not link.is_symlink()
    assert machine.error("skill", "link", "pdf", "--agent", "claude")["code"] == "not_allowed"
    assert "Only the user" in machine.orkas("exec", "--", "orkas", "skill", "link", "other", status=1).stderr


def test_one_folder_that_is_gone_holds_up_no_other_link(machine, link):
    machine.orkas("skill", "link", "other", "--agent", "gemini")
    machine.orkas("skill", "link", "pdf")
    shutil.rmtree(folder := machine.home / ".gemini/skills")
    folder.symlink_to("nowhere")
    for body in ("two", "three"):
        update(machine, {"pdf/SKILL.md": skill("pdf", body=body)})
    assert "three" in (link / "SKILL.md").read_text()
    assert machine.error("skill", "link", "pdf", "--agent", "gemini")["code"] == "not_a_folder"
