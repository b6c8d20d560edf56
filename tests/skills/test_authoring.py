import os
from pathlib import Path

import pytest

from orkas_skills.check import violations
from support.repos import Executable, Link, skill, write_files


@pytest.mark.parametrize("description", ['Use when: "quoted" #1\n---\nname: other', "生成周报 🎉"])
def test_a_new_skill_is_valid_and_listed(machine, description):
    created = machine.json("skill", "new", "Release Notes", "--description", description)
    assert machine.skills()["release-notes"]["description"] == " ".join(description.split())
    assert machine.json("skill", "check", "release-notes")["skills"] == [
        {"path": f"{created['path']}/SKILL.md", "violations": []}
    ]


def test_new_overwrites_nothing(machine):
    root = machine.add_custom({"broken/SKILL.md": "", "elsewhere/SKILL.md": skill("taken")})
    for name in ("broken", "taken"):
        assert machine.error("skill", "new", name)["code"] == "name_taken"
    assert machine.error("skill", "new", "../..")["code"] == "bad_name"
    assert sorted(os.listdir(root)) == ["broken", "elsewhere"]


def test_adopt_copies_a_global_skill_for_agents(machine):
    write_files(machine.home, {"secret": "key"})
    original = write_files(
        machine.home / ".claude/skills/tidy",
        {
            "SKILL.md": skill("tidy"),
            "scripts/run": Executable("#!/bin/sh\necho ran"),
            "latest": Link("scripts/run"),
            "leak": Link("../../../secret"),
            "scripts/up": Link(".."),
            "dangling": Link("nowhere"),
            ".git/config": "",
        },
    )

    adopted = machine.json("skill", "adopt", "tidy")

    copy = Path(adopted["path"])
    assert sorted(os.listdir(copy)) == ["SKILL.md", "latest", "scripts"]
    assert sorted(adopted["skipped"]) == ["dangling", "leak"]
    assert (copy / "scripts/up").resolve() == copy
    assert os.access(copy / "scripts/run", os.X_OK)
    assert machine.skills("--agent", "codex")["tidy"]["tier"] == "custom"
    assert (original / "SKILL.md").exists()
    assert machine.error("skill", "adopt", "tidy")["code"] == "already_custom"
    assert machine.error("skill", "adopt", "global:tidy")["code"] == "name_taken"


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("text", "violation"),
    [
        ("# No frontmatter", "must start with frontmatter"),
        (skill("tidy", "Use when: messy"), "not valid YAML on line 3"),
        (skill("tidy", "Closes #12"), "ends `description` at its `#`"),
        (skill("tidy", "x" * 1025), "1,025 characters"),
        (skill("tidy", '""'), "`description` is empty"),
        (skill("tidy", "[a, b]"), "`description` must be text"),
        (skill("tidy", '"周\u2028周\u2028"', extra="license: 周 #1\n"), "ends `license` at its `#`"),
        (skill("other"), "must match the folder"),
        (skill("Tidy"), "lower-case"),
        (skill("ti--dy"), "single hyphens"),
        (skill("x" * 65), "the limit is 64"),
        ("---\nname: tidy\n---\nBody", "`description` is required"),
        ("---\n- a\n---\nBody", "`key: value`"),
        (skill("tidy", extra="name: tidy\n"), "given twice"),
        (skill("tidy", extra="version: 1\n"), "`version` is not in the specification"),
        (skill("tidy", extra="metadata:\n  version: 1.0\n"), "`metadata.version` must be text"),
        (skill("tidy", extra="metadata: none\n"), "must map names"),
        (skill("tidy", extra="allowed-tools: [Read]\n"), "`allowed-tools` must be text"),
        (skill("tidy", extra=f"compatibility: {'x' * 501}\n"), "the limit is 500"),
        (skill("tidy", extra="x: &x [*x]\n"), "`x` is not in the specification"),
        ("", "empty"),
    ],
    ids=lambda value: value[:40],
)
def test_check_is_strict(tmp_path, text, violation):
    file = write_files(tmp_path, {"SKILL.md": text}) / "SKILL.md"
    assert violation in "\n".join(violations(file, "tidy"))


def test_check_takes_a_folder_of_skills(machine):
    complete = 'license: MIT\ncompatibility: git\nallowed-tools: Read\nmetadata:\n  version: "1.0"\n'
    files = {
        "good/SKILL.md": skill("good", extra=complete),
        "low/skill.md": skill("low"),
        "none/SKILL.md": "",
    }
    write_files(machine.workspace / "skills", files)

    assert machine.json("skill", "check", "skills/good")["valid"] is True
    report = machine.json("skill", "check", status=1)
    assert [each["violations"] for each in report["skills"]] == [
        [],
        ["the file must be named SKILL.md"],
        ["it is empty"],
    ]
    assert machine.error("skill", "check", "skills/missing")["code"] == "no_skills"


def test_adopt_does_not_replace_a_working_skill_with_a_broken_copy(machine):
    body = "Run ${CLAUDE_PLUGIN_ROOT}/tools/x.sh and {baseDir}/own.sh. See ../b/guide.md, not ../absent.md."
    files = {"skills/a/SKILL.md": skill("a", body=body), "skills/a/data": Link("../../tools")}
    machine.install("kit", files | dict.fromkeys(("tools/x.sh", "skills/a/own.sh", "skills/b/guide.md"), ""))

    assert machine.error("skill", "adopt", "a")["code"] == "needs_its_package"
    assert machine.skills()["a"]["tier"] == "package"
    adopted = machine.json("skill", "adopt", "a", "--force")
    assert adopted["outside"] == ["${CLAUDE_PLUGIN_ROOT}/tools/x.sh", "../b/guide.md"]
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert Path(adopted["path"], "data/x.sh").is_file()


def test_new_says_what_it_shadows(machine):
    assert (
        "shadows: marketplace:orkas-write-skill" in machine.orkas("skill", "new", "orkas-write-skill").stdout
    )


def test_a_root_skill_is_checked_against_its_packages_name(machine):
    machine.install("solo", {"SKILL.md": skill("solo")})
    assert machine.json("skill", "check", "solo")["valid"] is True
