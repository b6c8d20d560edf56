import pytest

from support.repos import Link, skill, write_files

BODY = """
Run {baseDir}/scripts/own.py, then {baseDir}/tools/shared.sh.
See ${CLAUDE_PLUGIN_ROOT}/README.md and ${CLAUDE_SKILL_DIR}/notes.md. Write to {baseDir}/new, not {outDir}.
"""
PLUGIN = {
    "plugins/p/.claude-plugin/plugin.json": "{}",
    "plugins/p/README.md": "plugin readme",
    "plugins/p/tools/shared.sh": "echo shared",
    "plugins/p/skills/a/SKILL.md": skill("a", body=BODY),
    "plugins/p/skills/a/notes.md": "In {baseDir}",
    "plugins/p/skills/a/scripts/own.py": "print('{baseDir}')",
    "plugins/p/skills/a/logo.png": b"\x89PNG\0",
    "plugins/p/skills/b/SKILL.md": skill("b"),
    "plugins/p/skills/b/guide.md": "sibling guide",
    "plugins/p/skills/b/go.sh": "echo went",
}


def read(machine, name, path):
    return machine.json("skill", "show", name, path)["text"]


def test_reading_gives_the_folder_the_files_and_real_paths(machine):
    plugin = machine.install("kit", PLUGIN)["path"] + "/plugins/p"
    folder = f"{plugin}/skills/a"

    shown = machine.json("skill", "show", "a")

    assert (shown["path"], shown["plugin_root"]) == (folder, plugin)
    assert shown["files"] == ["SKILL.md", "logo.png", "notes.md", "scripts/own.py"]
    assert f"Run {folder}/scripts/own.py, then {plugin}/tools/shared.sh." in shown["text"]
    assert (
        f"See {plugin}/README.md and {folder}/notes.md. Write to {folder}/new, not {{outDir}}."
        in shown["text"]
    )


def test_each_way_to_name_a_file(machine):
    plugin = machine.install("kit", PLUGIN)["path"] + "/plugins/p"
    for path in ("README.md", "${CLAUDE_PLUGIN_ROOT}/README.md", "../../README.md", f"{plugin}/README.md"):
        assert read(machine, "a", path) == "plugin readme"
    assert read(machine, "a", "../b/guide.md") == "sibling guide"
    for path in ("notes.md", "NOTES.md", "notes.md#part-two", "@notes.md"):
        assert read(machine, "a", path) == f"In {plugin}/skills/a"
    assert read(machine, "a", "{baseDir}/scripts/own.py") == "print('{baseDir}')"
    assert read(machine, "a", "scripts").splitlines()[1:] == ["own.py"]
    assert "binary file of 5 bytes" in read(machine, "a", "logo.png")
    assert machine.error("skill", "show", "a", "missing.md")["code"] == "no_such_file"


def test_a_disabled_sibling_is_out_of_reach(machine):
    machine.install("kit", PLUGIN)
    assert machine.orkas("skill", "run", "a", "../b/go.sh").stdout == "went\n"
    machine.orkas("skill", "disable", "b")
    assert machine.error("skill", "show", "a", "../b/guide.md")["code"] == "out_of_reach"
    assert machine.orkas("skill", "run", "a", "../b/go.sh", status=1).stdout == ""


def test_a_nested_skill_shares_its_parents_files_while_that_is_usable(machine):
    machine.install("kit", {"SKILL.md": skill("top"), "bin/x.sh": "echo x", "inner/SKILL.md": skill("inner")})
    assert machine.json("skill", "show", "top")["files"] == ["SKILL.md", "bin/x.sh"]
    assert read(machine, "inner", "bin/x.sh") == "echo x"
    machine.orkas("skill", "disable", "top")
    for path in ("bin/x.sh", "../SKILL.md"):
        assert "belongs to kit:top" in machine.error("skill", "show", "inner", path)["message"]


def test_a_skill_that_teaches_the_variable_keeps_it(machine):
    lesson = "Always use ${CLAUDE_PLUGIN_ROOT}, as in ${CLAUDE_PLUGIN_ROOT}/hooks/your-hook.sh"
    root = machine.add_custom({"a/SKILL.md": skill("a", body=lesson)})
    shown = machine.orkas("skill", "show", "a").stdout
    assert lesson in shown
    assert f"${{CLAUDE_PLUGIN_ROOT}}: {root}/a\n" in shown


def test_linked_custom_skills_reach_each_other(machine):
    write_files(
        machine.home, {"one/SKILL.md": skill("one"), "far/two/SKILL.md": skill("two"), "far/two/x": "found"}
    )
    machine.add_custom({"one": Link(str(machine.home / "one")), "two": Link(str(machine.home / "far/two"))})
    assert read(machine, "one", "../two/x") == "found"
    assert machine.error("skill", "show", "two", str(machine.home / "far"))["code"] == "out_of_reach"


@pytest.mark.parametrize(
    "path",
    [
        "leak",
        "home/secret",
        "{home}/secret",
        "../../../../home/secret",
        "../..",
        ".env",
        ".git/config",
        "env",
    ],
)
def test_nothing_else_is_in_reach(machine, path):
    write_files(machine.home, {"secret": "key"})
    files = {
        "SKILL.md": skill("a"),
        ".env": "key",
        ".git/config": "key",
        ".env.example": "",
        "env": Link(".env"),
    }
    links = {"leak": Link(str(machine.home / "secret")), "home": Link(str(machine.home))}
    write_files(machine.folders.custom_skills / "a", files | links)

    assert machine.error("skill", "show", "a", path.format(home=machine.home))["code"] == "out_of_reach"
    assert machine.json("skill", "show", "a")["files"] == [".env.example", "SKILL.md"]


def test_a_long_file_comes_in_pages(machine):
    text = "".join(f"第 {number} 行\n" for number in range(3_000))
    machine.add_custom({"a/SKILL.md": skill("a"), "a/long.txt": text})
    notice, _, first = read(machine, "a", "long.txt").partition("\n")
    rest = machine.json("skill", "show", "a", "long.txt", "--offset", notice.strip("]").split()[-1])["text"]
    assert first + rest == text


def files_line(machine, names):
    machine.add_custom({"a/SKILL.md": skill("a")} | {f"a/{name}": "" for name in names})
    lines = machine.orkas("skill", "show", "a").stdout.splitlines()
    return next(line for line in lines if line.startswith("Files: "))


def test_data_files_are_summed_up_while_scripts_and_documents_stay_named(machine):
    schemas = [f"scripts/schemas/{part}/{n}.xsd" for part in ("iso", "ecma", "ms") for n in range(13)]
    icons = [f"assets/{n}.png" for n in range(8)]
    others = ["assets/README.md", "scripts/pack.py", "scripts/run", "templates/one.xml"]
    assert files_line(machine, [*schemas, *icons, *others]) == (
        "Files: SKILL.md, assets/ (8 files: .png), assets/README.md, scripts/pack.py, scripts/run, "
        "scripts/schemas/ (39 files: .xsd), templates/one.xml. Give a folder as the path to list its files."
    )


@pytest.mark.parametrize(
    ("pattern", "entries"),
    [
        ("rules/{}.md", "SKILL.md, rules/ (400 files: .md), scripts/go.py."),
        ("rules/{}/README.md", "SKILL.md, rules/ (400 files: .md), scripts/go.py."),
        ("rule-{}.md", "./ (401 files: .md), scripts/go.py."),
    ],
)
def test_too_many_documents_are_summed_up_too(machine, pattern, entries):
    assert entries in files_line(machine, [*map(pattern.format, range(400)), "scripts/go.py"])


@pytest.mark.parametrize(
    ("extra", "is_noted"),
    [
        ("hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - command: check.sh\n", True),
        ("hooks: {Stop: [{command: check.sh}]}\n", True),
        ("hooks: {}\n", False),
        ("metadata:\n  hooks: React's\n", False),
    ],
)
def test_a_skill_with_hooks_is_read_with_a_notice(machine, extra, is_noted):
    machine.add_custom({"a/SKILL.md": skill("a", body="hooks: are now active.", extra=extra)})
    header = machine.orkas("skill", "show", "a").stdout.partition("\n---")[0]
    assert ("hooks are NOT active" in header) == is_noted
