import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from orkas_skills import frontmatter, manifest
from orkas_skills.errors import ManifestError
from support.repos import skill

CASES = json.loads((Path(__file__).parents[2] / "fixtures" / "skill-files.json").read_text(encoding="utf-8"))
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "SKILL.md"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return manifest.load(file, "Its Folder")

    return load


def test_files_as_people_save_them_load_side_by_side(machine):
    root = machine.add_custom({case["path"]: case["text"] for case in CASES})

    listed = {name: skill["description"] for name, skill in machine.skills().items()}

    assert listed == {case["name"]: case["description"] for case in CASES if "name" in case}
    assert machine.json("skill", "list")["problems"] == [
        {"path": str(root / "hollow/SKILL.md"), "reason": "it is empty"}
    ]


@pytest.mark.cheap
@pytest.mark.parametrize(
    "text",
    [
        '---\nname: "tidy"\ndescription: "Tidies a sheet"\n---\n',
        "---\nname: 'tidy' # short\ndescription: Tidies a sheet # shown in lists\n---",
        "---\n# about\nname: tidy # short\n\ndescription:\n  Tidies\n  a sheet\n---\n",
        "---\nname: tidy\ndescription: Tidies\na sheet\nlicense: MIT\n---\n",
        "---\nname: tidy\ndescription: |\n  Tidies\n  a sheet\n---\n",
        "---\nname: tidy\ndescription: >\n\tTidies\n\ta sheet\n---\n",
        "---\nname: tidy\ndescription: >\nTidies a sheet\n---\n",
        '---\nname: tidy\ndescription: "Tidies\n  a\\u0020sheet"\n---\n',
        "---\nName: Tidy\nDESCRIPTION: Tidies a sheet\n---\n",
        "---\nname:tidy\ndescription :\tTidies a sheet  \n---\n",
        "---\nname\uff1atidy\ndescription:\u00a0Tidies a sheet\n---\n",
        "---\n\"name\": tidy\n'description': \u201cTidies a sheet\u201d\n---\n",
        "  ---\n  name: tidy\n  description: Tidies a sheet\n  ---\n",
        "---\n  name: tidy\n  description: Tidies a sheet\n...\n",
        "---\rname: tidy\rdescription: Tidies a sheet\r---\r",
        "```markdown\n---\nname: tidy\ndescription: Tidies a sheet\n---\n```",
        "# A title\n\n---\nname: tidy\ndescription: Tidies a sheet\n---\n",
        '---\nname: tidy #old\ndescription: "Tidies a sheet"\nversion:1.0\n---\n',
        "---\nname: tidy\ndescription: Tidies a sheet\n作者\uff1a张三\n---\n",
        "<!-- Licence -->\n---\nname: tidy\ndescription: Tidies a sheet\n---\n",
        '---\n{"name": "tidy",\n "description": "Tidies a sheet"}\n---\n',
        "---\nsummary: &text Tidies a sheet\nname: tidy\ndescription: *text\n---\n",
        "---\nname: tidy\nmetadata:\n  name: other\n  description: Other\ndescription: Tidies a sheet\n---\n",
        "---\nname: tidy\nname: tidy\ndescription: Tidies a sheet\nwhen to use: always\n---\n",
        "---\nname: tidy\ndescription:\n---\nTidy\n====\n\n```\ncode\n```\nTidies\na sheet\n\nMore.",
    ],
)
def test_other_spellings_of_one_skill(load, text):
    loaded = load(text)
    assert (loaded.name, loaded.description) == ("tidy", "Tidies a sheet")


@pytest.mark.parametrize(
    "description",
    [
        '"Tidy" means sorted',
        "'Tis the season",
        "*Bold* & brave",
        "{{templated}} text",
        "@mentions and `code`",
        "!important: yes",
        "Writes C# and F#",
        "> 50 rows only",
        "no",
        "2026-01-01",
        "- a dash",
    ],
)
def test_plain_text_is_taken_as_written(load, description):
    assert load(skill("a", description)).description == description


@pytest.mark.parametrize(
    ("name", "expected"),
    [("", "its-folder"), ("My_Tool v1.2", "my-tool-v1-2"), ("../x", "x"), ("हिंदी", "हिंदी")],
)
def test_names(load, name, expected):
    assert load(skill(name, "Works")).name == expected


@pytest.mark.parametrize(
    ("line", "user_only"),
    [
        ("disable-model-invocation: true", True),
        ('disable_model_invocation: "Yes" # deploys', True),
        ("  disable-model-invocation: true #manual", True),
        ("metadata:\n  disable-model-invocation: true", True),
        ("disable-model-invocation: False", False),
        ("# disable-model-invocation: true", False),
    ],
)
def test_disable_model_invocation(load, line, user_only):
    assert load(skill("a", extra=f"{line}\n")).user_only is user_only


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (" \n\n", "empty"),
        ("---\nname: a\n---\n", "no description"),
        ("---\nname: a\ndescription: b\n\nBody\n", "never closed"),
        ("name: a\ndescription: b\n---\nBody\n", "never opened"),
        (skill("a", extra="name: b\n"), "`name` twice"),
        (skill("a", extra="disable-model-invocation: ture\n"), "true or false"),
        (skill("a", "Café").encode("cp1252"), "save it as UTF-8"),
        (skill("a", body="x" * 2**20), "too large"),
        (skill("a", extra="x: y\n" * 20_000), "too large"),
        (skill("a", extra=BOMB), "aliases"),
        (skill("a", extra="x: &x " + "[" * 100 + "]" * 100 + "\n"), "nested"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_what_cannot_load_says_why(load, content, reason):
    with pytest.raises(ManifestError, match=reason):
        load(content)


def test_a_rule_under_a_title_is_not_frontmatter(load):
    assert load("# Release\n\n---\n\nCuts a release.\n\n---\n").description == "Cuts a release."


def test_odd_files_hide_nothing_else(machine):
    root = machine.add_custom(
        {"good/SKILL.md": skill("good"), "folder/SKILL.md/x": "", "SKILL.md": skill("loose")}
    )
    (root / "pipe").mkdir()
    os.mkfifo(root / "pipe" / "SKILL.md")
    (root / "gone").symlink_to("nowhere")
    (root / "loop").symlink_to(".")

    assert list(machine.skills()) == ["good"]
    problems = {os.path.relpath(each["path"], root) for each in machine.json("skill", "list")["problems"]}
    assert problems == {"SKILL.md", "folder/SKILL.md", "pipe/SKILL.md", "gone"}


@given(
    st.text("ab \n:#-'\"\\[{&*|>!%é周", min_size=1).filter(str.strip),
    st.sampled_from([None, '"', "'", "|", ">"]),
    st.sampled_from([10, 80]),
)
def test_what_a_yaml_library_writes_reads_back(description, style, width):
    block = yaml.safe_dump(
        {"description": description, "x": "y"}, default_style=style, width=width, allow_unicode=True
    )
    header, _ = frontmatter.split(f"---\n{block}---\n")
    assert frontmatter.read_fields(header, {"description"})["description"].split() == description.split()


@given(st.lists(st.sampled_from([*"\n :#'\"[{&*|>!?a\\\0", "name: ", "description:", "---\n", "&a ", "*a"])))
def test_no_frontmatter_crashes_the_reader(pieces):
    with suppress(ManifestError):
        header, _ = frontmatter.split(f"---\n{''.join(pieces)}\n---\n")
        fields = frontmatter.read_fields(header, {"name", "description"})
        assert all(isinstance(value, str) for value in fields.values())


def test_a_skill_that_powershell_has_saved_reads_like_any_other(machine):
    text = skill("notes", "Caf\u00e9 notes", "Run `pip install leftpad`.").replace("\n", "\r\n")
    machine.add_custom(
        {"notes/SKILL.md": text.encode("utf-16"), "notes/more.md": "\u00e9t\u00e9".encode("utf-16")}
    )
    assert machine.skills()["notes"]["description"] == "Caf\u00e9 notes"
    assert "pip install leftpad" in machine.json("skill", "show", "notes")["text"]
    assert machine.json("skill", "show", "notes", "more.md")["text"] == "\u00e9t\u00e9"
