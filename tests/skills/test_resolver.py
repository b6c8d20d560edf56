import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orkas_host.packages.library import Library
from orkas_host.tools.skills.scripts import find_script
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.install import install
from orkas_pkg.releases import InstallSpec, named_skills
from orkas_pkg.sources.parse import parse
from orkas_skills import reading
from orkas_skills.errors import SkillError
from orkas_skills.skill import SkillSource
from support.repos import Link, skill, write_files

PRECEDENCE = ("custom", "marketplace", "package", "global")


def twin(marker, name="twin", extra=""):
    return {f"{name}/SKILL.md": skill(name, marker, extra=extra), f"{name}/who.sh": f"echo {marker}"}


def seen_under(skills, reference):
    """The marker of the skill that is read, and of the script that would run."""
    found = skills.get(reference)
    script = find_script(skills, found, "who.sh")
    assert f"description: {found.description}\n" in reading.overview(skills, found).text
    assert script.read_text() == f"echo {found.description}"
    return found.description


@pytest.mark.cheap
@pytest.mark.parametrize(
    "states", [*itertools.product(("absent", "enabled", "disabled"), repeat=4)], ids="-".join
)
def test_every_tier_collision_and_disabled_state(machine, monkeypatch, states):
    state_of = dict(zip(PRECEDENCE, states, strict=True))
    roots = {
        "custom": machine.folders.custom_skills,
        "marketplace": machine.root / "bundled",
        "package": machine.root / "kit",
        "global": machine.home / ".claude" / "skills",
    }
    monkeypatch.setattr(
        "orkas_host.packages.library.BUNDLED", SkillSource("marketplace", "marketplace", roots["marketplace"])
    )
    library = Library(machine.folders, machine.env)
    for tier in (tier for tier in PRECEDENCE if state_of[tier] != "absent"):
        write_files(roots[tier], twin(tier))
        if tier == "package":
            install(
                ChangeContext(machine.folders, "pkg install"),
                InstallSpec(parse(str(roots[tier])), named_skills((), takes_all=True)),
            )
        if state_of[tier] == "disabled":
            library.set_enabled(f"{tier}:twin", enabled=False)

    for skills, tiers in ((library.for_user(), PRECEDENCE), (library.for_agents(), PRECEDENCE[:3])):
        enabled = [tier for tier in tiers if state_of[tier] == "enabled"]
        assert [(each.id, each.tier) for each in skills.listed] == [("twin", tier) for tier in enabled[:1]]
        expected_tiers = {f"{tier}:twin": tier for tier in enabled} | (
            {"twin": enabled[0]} if enabled else {}
        )
        for reference in ("twin", *(f"{tier}:twin" for tier in PRECEDENCE)):
            if reference in expected_tiers:
                assert seen_under(skills, reference) == expected_tiers[reference]
            else:
                with pytest.raises(SkillError):
                    skills.get(reference)


def test_why_shows_the_winner_and_what_it_shadows(machine):
    machine.add_custom(twin("mine"))
    machine.install("kit", twin("theirs"))
    write_files(machine.home / ".codex/skills", twin("codex"))

    why = machine.json("skill", "why", "twin")

    assert why["winner"]["qualified_id"] == "custom:twin"
    assert [(each["id"], each["state"]) for each in why["shadows"]] == [
        ("kit:twin", "shadowed"),
        ("global:codex:twin", "shadowed"),
    ]
    assert list(machine.skills("--all")) == ["twin", "kit:twin", "global:codex:twin"]
    assert machine.orkas("skill", "run", "twin", "who.sh").stdout == "mine\n"


def test_disabling_hands_the_name_down_and_enabling_takes_it_back(machine):
    machine.add_custom(twin("mine"))
    machine.install("kit", twin("theirs"))

    assert "The name twin means kit:twin" in machine.orkas("skill", "disable", "twin").stdout
    assert machine.orkas("skill", "run", "twin", "who.sh").stdout == "theirs\n"
    machine.orkas("skill", "enable", "twin")
    assert machine.orkas("skill", "run", "twin", "who.sh").stdout == "mine\n"


def test_enabling_names_no_other_skill_once_it_has_taken_the_name_back(machine):
    machine.add_custom(twin("mine"))
    write_files(machine.home / ".claude/skills", {"a/SKILL.md": skill("twin"), **twin("theirs")})
    assert "The name twin means global" in machine.orkas("skill", "disable", "twin").stdout
    assert machine.orkas("skill", "enable", "twin").stdout == "Enabled custom:twin.\n"


def test_a_later_package_never_takes_a_name(machine):
    machine.install("zebra", twin("first"))
    machine.install("aardvark", twin("second"))
    listed = {id: skill["description"] for id, skill in machine.skills().items()}
    assert listed == {"twin": "first", "aardvark:twin": "second"}


def test_a_backup_copy_does_not_take_the_name(machine):
    root = machine.add_custom(twin("mine"))
    shutil.copytree(root / "twin", root / "old-twin")
    assert machine.json("skill", "show", "twin")["path"] == str(root / "twin")
    assert machine.json("skill", "show", "old-twin")["path"] == str(root / "old-twin")
    for id, listed in machine.skills().items():
        assert machine.json("skill", "show", id)["path"] == listed["path"]


def test_a_folders_name_resolves_unless_a_skill_has_it(machine):
    machine.install("kit", {"charts/SKILL.md": skill("Acme Charts"), "maps/SKILL.md": skill("acme-maps")})
    machine.install("other", {"geo/SKILL.md": skill("maps")})
    for reference in ("charts", "acme-charts", "Acme Charts", "kit:charts"):
        assert machine.json("skill", "show", reference)["id"] == "acme-charts"
    assert machine.json("skill", "show", "maps")["qualified_id"] == "other:maps"

    machine.orkas("skill", "adopt", "charts")
    assert machine.json("skill", "show", "charts")["tier"] == "custom"
    assert "Did you mean acme-charts" in machine.error("skill", "show", "acme-chart")["message"]


def test_a_user_only_skill_is_hidden_from_agents_and_keeps_its_name(machine):
    machine.add_custom(twin("mine", extra="disable-model-invocation: true\n"))
    machine.install("kit", twin("theirs"))

    assert machine.orkas("skill", "run", "twin", "who.sh").stdout == "mine\n"
    assert machine.skills()["twin"]["user_only"] is True
    assert machine.skills("--agent", "claude") == {}


def test_the_bundled_skills_seed_the_marketplace_tier(machine):
    listed = machine.json("skill", "list", "--agent", "claude")["skills"]
    assert {skill["id"]: skill["tier"] for skill in listed} == {
        "orkas-install-package": "marketplace",
        "orkas-write-skill": "marketplace",
    }
    assert machine.json("skill", "check", Path(listed[0]["path"]).parent)["valid"] is True


@pytest.mark.parametrize(
    ("variable", "default", "moved"),
    [
        (None, ".agents/skills", None),
        (None, ".opencode/skills", None),
        ("CLAUDE_CONFIG_DIR", ".claude/skills", "skills"),
        ("CODEX_HOME", ".codex/skills/.system", "skills"),
        ("GEMINI_CLI_HOME", ".gemini/skills", ".gemini/skills"),
        ("XDG_CONFIG_HOME", ".config/opencode/skills", "opencode/skills"),
    ],
)
def test_the_global_tier_reads_other_agents_folders_in_place(machine, variable, default, moved):
    folder = write_files(machine.home / default, twin("default"))
    assert (machine.skills()["twin"]["tier"], machine.skills()["twin"]["path"]) == (
        "global",
        f"{folder}/twin",
    )
    assert machine.skills("--agent", "claude") == {}
    if variable:
        machine.env[variable] = str(machine.root / "moved")
        write_files(machine.root / "moved" / moved, twin("moved", "other"))
        assert list(machine.skills()) == ["other"]


def test_opencodes_config_folder_adds_to_the_global_tier(machine):
    machine.env["OPENCODE_CONFIG_DIR"] = str(machine.root / "extra")
    write_files(machine.root / "extra/skills", twin("extra", "other"))
    write_files(machine.home / ".opencode/skills", twin("default"))
    assert list(machine.skills()) == ["other", "twin"]


def test_links_and_copies_count_once(machine):
    write_files(machine.home, {f".agents/skills/{path}": text for path, text in twin("shared").items()})
    write_files(machine.home, {".claude/skills/twin": Link("../../.agents/skills/twin")})
    write_files(machine.home, {".gemini/skills": Link("../.agents/skills")})
    assert list(machine.skills("--all")) == ["twin"]

    write_files(machine.home / ".codex/skills", twin("shared"))
    write_files(machine.home / ".opencode/skills", twin("different"))
    assert list(machine.skills()) == ["twin", "global:opencode-home:twin"]


def test_one_switch_turns_the_global_tier_off(machine):
    write_files(machine.home / ".claude/skills", twin("theirs") | {"hollow/SKILL.md": ""})
    machine.orkas("config", "skills.global", "false")
    assert (machine.skills("--all"), machine.json("skill", "list")["problems"]) == ({}, [])
    machine.orkas("config", "skills.global", "true")
    assert list(machine.skills()) == ["twin"]


def test_the_type_of_an_agents_skills_cannot_hold_a_global_one(tmp_path):
    (tmp_path / "leak.py").write_text(
        "from orkas_host.packages.library import Library\nfrom orkas_skills.resolver import AgentSkills\n"
        "def right(library: Library) -> AgentSkills: return library.for_agents()\n"
        "def wrong(library: Library) -> AgentSkills: return library.for_user()\n"
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, "leak.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert [line.split(": ")[0] for line in checked.stdout.splitlines() if ": error" in line] == ["leak.py:4"]


def test_damaged_state_never_enables_a_disabled_skill(machine):
    machine.add_custom(twin("mine"))
    machine.orkas("skill", "disable", "twin")
    machine.folders.disabled_skills.write_text("{")
    assert machine.error("skill", "list")["code"] == "damaged_state"
    assert machine.error("skill", "disable", "orkas-write-skill")["code"] == "damaged_state"
    assert machine.folders.disabled_skills.read_text() == "{"


@pytest.mark.parametrize("switch_off", [("pkg", "disable", "first"), ("skill", "disable", "first:twin")])
def test_every_command_means_the_listed_skill_by_a_name(machine, switch_off):
    machine.install("first", twin("off"))
    tree = machine.install("second", twin("listed"))["path"]
    machine.orkas(*switch_off)

    assert machine.json("skill", "check", "twin")["skills"][0]["path"].startswith(tree)
    assert machine.json("skill", "adopt", "twin")["shadows"] == ["second:twin"]
    assert machine.skills()["twin"]["description"] == "listed"
    assert [machine.json("skill", "disable", "twin")["id"] for _ in range(2)] == [
        "custom:twin",
        "second:twin",
    ]


def test_a_link_to_a_disabled_skill_does_not_enable_it(machine):
    machine.add_custom(twin("mine"))
    machine.orkas("skill", "disable", "twin")
    machine.add_custom({"alias": Link("twin")})
    assert machine.skills() == {}


def test_a_skill_that_does_not_load_gives_its_reason_by_name(machine):
    machine.add_custom({"hollow/SKILL.md": "", "notepad/SKILL.md.txt": skill("notepad")})
    assert "it is empty" in machine.error("skill", "show", "hollow")["message"]
    assert "rename it to SKILL.md" in machine.error("skill", "show", "notepad")["message"]
