import re

from orkas_host.safety.permissions.rules import read_rules
from orkas_host.tools.signatures import BRIDGE_SIGNATURES
from orkas_pkg.lockfile import read_lock
from support.calls import write_rules
from support.machine import REPO
from support.repos import write_files


def test_each_guarantee_names_a_test_that_exists():
    text = (REPO / "SECURITY.md").read_text()
    tests = "".join((REPO / "tests" / file).read_text() for file in re.findall(r"`([\w/]+\.py)`", text))
    names = re.findall(r"`(test_\w+)`", text)
    assert names
    assert [name for name in names if f"def {name}(" not in tests] == []


def test_each_link_between_pages_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in (*REPO.glob("*.md"), *REPO.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_each_path_on_the_architecture_page_exists():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (REPO / "docs/architecture.md").read_text())
    assert paths
    assert [
        path for path in paths if not any((top / path).exists() for top in (REPO, REPO / "orkas_host"))
    ] == []


def test_the_manuals_rules_load(machine):
    write_rules(
        machine, re.search(r"```toml(.*?)```", (REPO / "docs/approvals.md").read_text(), re.DOTALL)[1]
    )
    assert [rule.action for rule in read_rules(machine.folders, BRIDGE_SIGNATURES)] == [
        "deny",
        "ask",
        "allow",
    ]


def test_the_manuals_profile_loads(machine):
    example = re.search(r"```toml(.*?)```", (REPO / "docs/plugins.md").read_text(), re.DOTALL)[1]
    write_files(machine.folders.config, {"profile.toml": example})
    assert machine.json("config")["profile"][-1]["plugin"] == "section"


def test_the_manuals_lock_file_loads(machine):
    example = re.search(r"```json(.*?)```", (REPO / "docs/updates.md").read_text(), re.DOTALL)[1]
    (file := machine.workspace / "lock.json").write_text(example)
    assert [pin.skills for pin in read_lock(file).packages] == [("skills/pdf",)]
