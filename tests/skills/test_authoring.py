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
            "loop": Link("."),
            ".git/config": "",
        },
    )

    adopted = machine.json("skill", "adopt", "tidy")

    copy = Path(adopted["path"])
    assert sorted(os.listdir(copy)) == ["SKILL.md", "latest", "scripts"]
    assert sorted(adopted["skipped"]) == ["leak", "loop"]
    assert os.access(copy / "scripts/run", os.X_OK)
    assert machine.skills("--agent", "codex")["tidy"]["tier"] == "custom"
    assert (original / "SKILL.md").exists()
    assert machine.error("skill", "adopt", "tidy")["code"] == "already_custom"
    assert machine.error("skill", "adopt", "global:tidy")["code"] == "name_taken"


@pytest.mark.parametrize(
    ("text", "violation"),
    [
        ("# No frontmatter", "must start with frontmatter"),
        (skill("tidy", "Use when: messy"), "not valid YAML on line 3"),
        (skill("tidy", "Closes #12"), "ends `description` at its `#`"),
        (skill("tidy", "x" * 1025), "1,025 characters"),
        (skill("tidy", '""'), "`description` is empty"),
        (skill("tidy", "[a, b]"), "`description` must be text"),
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
    assert violation in "\n".join(violations(write_files(tmp_path / "tidy", {"SKILL.md": text}) / "SKILL.md"))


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
