import json
import shutil

import pytest
import yaml

from support.machine import call
from support.repos import replace_all, skill, write_files


@pytest.fixture
def link(machine):
    machine.install(
        "kit", {"skills/pdf/SKILL.md": skill("pdf", "Version one"), "other/SKILL.md": skill("other")}
    )
    (machine.home / ".claude").mkdir()
    machine.orkas("skill", "link", "pdf")
    return machine.home / ".claude/skills/pdf"


def update(machine, files):
    replace_all(machine.root / "sources/kit", files | {"other/SKILL.md": skill("other")})
    machine.orkas("pkg", "update", "kit", "--yes")


def test_a_link_follows_its_skill_and_goes_with_its_package(machine, link):
    assert list(machine.skills("--all")) == ["other", "pdf"]
    update(machine, {"moved/SKILL.md": skill("pdf", "Version two")})
    assert "Version two" in (link / "SKILL.md").read_text()
    machine.orkas("pkg", "rollback", "kit")
    assert "Version one" in (link / "SKILL.md").read_text()
    for kind, name in (("pkg", "kit"), ("skill", "pdf")):
        machine.orkas(kind, "disable", name)
        assert not link.exists()
        machine.orkas(kind, "enable", name)
        assert link.exists()
    update(machine, {})
    assert (link.exists(), machine.json("skill", "link")["links"][0]["state"]) == (False, "absent")
    update(machine, {"pdf/SKILL.md": skill("pdf", "Version three")})
    assert "Version three" in (link / "SKILL.md").read_text()
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert (list(link.parent.iterdir()), machine.json("skill", "link")["links"]) == ([], [])


@pytest.mark.parametrize("kind", ["folder", "link", "dangling link"])
def test_the_users_own_files_are_never_replaced_or_removed(machine, link, kind):
    shutil.rmtree(link)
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


def test_an_edited_stub_is_never_replaced_or_removed(machine, link):
    edited = (link / "SKILL.md").read_text().replace("Version one", "My own words")
    (link / "SKILL.md").write_text(edited)
    update(machine, {"pdf/SKILL.md": skill("pdf", "Version two")})
    assert machine.json("skill", "link")["links"][0]["state"] == "replaced"
    assert machine.error("skill", "link", "pdf")["code"] == "name_taken"
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert (link / "SKILL.md").read_text() == edited


def test_a_file_beside_a_stub_is_kept(machine, link):
    write_files(link, {".notes": "mine"})
    machine.orkas("skill", "disable", "pdf")
    machine.orkas("skill", "enable", "pdf")
    assert "Version one" in (link / "SKILL.md").read_text()
    machine.orkas("skill", "unlink", "pdf")
    assert [each.name for each in link.iterdir()] == [".notes"]


def fields_of(link):
    return yaml.safe_load((link / "SKILL.md").read_text().split("---\n")[1])


def id_in(link):
    return (link / "SKILL.md").read_text().partition("set to `")[2].partition("`")[0]


@pytest.mark.anyio
async def test_a_stub_has_only_the_name_and_description_and_leads_to_its_own_skill(machine):
    description = 'Handles "forms": 周报 #1'
    extra = "allowed-tools: Bash\nhooks:\n  Stop: [x]\n"
    twins = {f"{place}/no/SKILL.md": skill("no", description, f"In {place}", extra) for place in "ab"}
    machine.install("kit", twins | {"a/no/go.sh": "true"})
    machine.orkas("skill", "link", "kit:b:no", "--agent", "claude")
    machine.add_custom({"no/SKILL.md": skill("no")})
    link = machine.home / ".claude/skills/no"
    assert fields_of(link) == {"name": "no", "description": description}
    assert [each.name for each in link.iterdir()] == ["SKILL.md"]
    async with machine.embedded() as agent:
        assert "In b" in await call(agent, "read_skill", skill=id_in(link))


@pytest.mark.anyio
async def test_an_edit_of_a_custom_skill_shows_once_an_agent_connects(machine):
    machine.add_custom({"group/folder/SKILL.md": skill("notes")})
    machine.orkas("skill", "link", "notes", "--agent", "claude")
    machine.add_custom({"group/folder/SKILL.md": skill("notes", "long " * 300, "Edited")})
    link = machine.home / ".claude/skills/notes"
    async with machine.bridge() as agent:
        assert fields_of(link)["description"] == ("long " * 300)[:1024]
        assert "Edited" in await call(agent, "read_skill", skill=id_in(link))


def test_a_skill_that_is_the_users_alone_stays_so(machine):
    machine.add_custom({"ship/SKILL.md": skill("ship", extra="disable-model-invocation: true\n")})
    machine.orkas("skill", "link", "ship", "--agent", "claude")
    assert fields_of(link := machine.home / ".claude/skills/ship")["disable-model-invocation"] is True
    assert "`orkas skill show custom:ship`" in (link / "SKILL.md").read_text()


def test_an_agent_without_the_bridge_is_named_with_the_command(machine, link):
    assert "Next: orkas connect claude" in machine.orkas("skill", "link", "other").stdout
    assert machine.json("skill", "link")["unconnected"] == ["claude"]
    machine.orkas("connect", "claude")
    assert "orkas connect" not in machine.orkas("skill", "link", "other").stdout


def test_a_symlink_of_the_first_release_becomes_a_stub(machine, link):
    [record] = json.loads(machine.folders.links.read_text())["links"]
    [folder] = machine.folders.packages.glob(f"kit/versions/*/tree/{record['place']}")
    shutil.rmtree(link)
    link.symlink_to(folder)
    assert machine.json("skill", "link")["links"][0]["state"] == "linked"
    assert (link.is_symlink(), id_in(link)) == (False, "kit:pdf")
    assert (folder / "SKILL.md").read_text() == skill("pdf", "Version one")


def test_links_are_per_agent_and_within_its_allow_list(machine, link):
    machine.add_custom({"notes/SKILL.md": skill("notes")})
    machine.orkas("skill", "link", "pdf", "notes", "--agent", "codex")
    machine.orkas("skill", "unlink", "pdf", "--agent", "codex")
    assert ([each.name for each in (machine.home / ".codex/skills").iterdir()], link.exists()) == (
        ["notes"],
        True,
    )
    machine.orkas("agent", "limit", "claude", "--skill", "other")
    assert not link.exists()
    assert machine.error("skill", "link", "pdf", "--agent", "claude")["code"] == "not_allowed"
    assert "Only the user" in machine.orkas("exec", "--", "orkas", "skill", "link", "other", status=1).stderr


def test_one_folder_that_is_gone_holds_up_no_other_link(machine, link):
    machine.orkas("skill", "link", "other", "--agent", "gemini")
    machine.orkas("skill", "link", "pdf")
    shutil.rmtree(folder := machine.home / ".gemini/skills")
    folder.symlink_to("nowhere")
    for version in ("two", "three"):
        update(machine, {"pdf/SKILL.md": skill("pdf", f"Version {version}")})
    assert "Version three" in (link / "SKILL.md").read_text()
    assert machine.error("skill", "link", "pdf", "--agent", "gemini")["code"] == "not_a_folder"
