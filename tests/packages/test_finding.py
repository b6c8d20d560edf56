import pytest

from support.repos import Link, make_repo, skill

STEPS = "Open the page, check the contrast of each element, and list what fails with its fix."


def left_out(package):
    return {each["path"]: each["reason"] for each in package["left_out"]}


def test_skills_are_found_wherever_repos_keep_them(machine):
    places = [
        "",
        "browse/",
        "skills/pdf/",
        "skills/.curated/linear/",
        ".claude/skills/dev/",
        "plugins/audit/skills/semgrep/",
        "plugins/tests/skills/flaky/",
        "skills/testing/tdd/",
        "skills/test/",
        "skills/templates/",
        "examples/greeter/",
    ]
    names = [place.strip("/").rpartition("/")[2] or "root" for place in places]
    files = {f"{place}SKILL.md": skill(name) for place, name in zip(places, names, strict=True)}

    package = machine.install("kit", files | {"quiet/skill.md": skill("quiet"), "alias": Link("browse")})

    assert package["skills"] == sorted([*names, "quiet"]) == sorted(machine.skills())
    assert package["left_out"] == []


def test_fixtures_and_templates_are_left_out_and_named(machine):
    expected = {
        "template": "template",
        "skills/_template": "template",
        "skills/maker/templates/basic": "template",
        "skills/maker/assets/sample": "example inside skills/maker",
        "test/fixtures/tree/alpha": "test fixture",
        "packages/cli/__tests__/beta": "test fixture",
        "node_modules/dep/skills/x": "dependency",
    }
    files = {f"{place}/SKILL.md": skill(f"s{number}") for number, place in enumerate(expected)}

    package = machine.install("kit", files | {"skills/maker/SKILL.md": skill("maker")})

    assert package["skills"] == ["maker"]
    assert left_out(package) == expected
    assert (
        "Left out (test fixture): packages/cli/__tests__/beta" in machine.orkas("pkg", "info", "kit").stdout
    )


def test_per_agent_copies_fold_into_one(machine):
    agents = [".claude", ".cursor", ".agents", ".pi/agent", "providers/gemini-cli"]
    copies = {f"{agent}/skills/polish": skill("polish", f"Polish in {agent}", STEPS) for agent in agents}
    files = {f"{place}/SKILL.md": text for place, text in copies.items()}

    only_copies = machine.install("copies", files)
    with_original = machine.install(
        "kit", files | {"plugin/skills/polish/SKILL.md": skill("polish", body=STEPS)}
    )

    assert only_copies["skills"] == with_original["skills"] == ["polish"]
    assert set(left_out(only_copies).values()) == {"copy of .agents/skills/polish"}
    assert left_out(with_original) == dict.fromkeys(copies, "copy of plugin/skills/polish")


def test_an_abridged_copy_folds_too(machine):
    whole = skill("polish", "Polishes a page", f"{STEPS} {' '.join(f'step{n}' for n in range(200))}")
    files = {"skills/polish/SKILL.md": whole, ".kiro/skills/polish/SKILL.md": skill("polish", body=STEPS)}
    assert machine.install("kit", files)["skills"] == ["polish"]


def test_a_different_skill_in_an_agents_folder_is_not_a_copy(machine):
    ours = skill(
        "review", "Our release checklist", "Bump versions, tag it, then announce on the mailing list."
    )
    files = {"skills/review/SKILL.md": skill("review", body=STEPS), ".claude/skills/review/SKILL.md": ours}
    machine.install("kit", files)
    assert sorted(machine.skills()) == ["kit:claude:review", "kit:review"]


def test_skills_with_one_name_all_stay_reachable(machine):
    chats = ["discord", "imessage", "telegram"]
    files = {f"plugins/{chat}/skills/access/SKILL.md": skill("access", body=STEPS) for chat in chats}
    files |= {f"plugins/{chat}/skills/access/who.sh": f"echo {chat}" for chat in chats}

    assert machine.install("kit", files)["skills"] == ["access"] * 3

    assert list(machine.skills()) == [f"kit:{chat}:access" for chat in chats]
    for chat in chats:
        for id in (f"kit:{chat}:access", f"{chat}:access"):
            assert machine.orkas("skill", "run", id, "who.sh").stdout == f"{chat}\n"
    error = machine.error("skill", "show", "access")
    assert (error["code"], "kit:telegram:access" in error["message"]) == ("ambiguous_skill", True)


def test_skill_picks_some_and_later_more(machine):
    files = {
        f"{place}/SKILL.md": skill(name)
        for place, name in [
            ("a/access", "access"),
            ("b/access", "access"),
            ("charts", "acme-charts"),
            ("pdf", "pdf"),
            ("template", "blank"),
        ]
    }
    repo = make_repo(machine.root / "kit", files)

    assert "Did you mean pdf?" in machine.error("pkg", "install", repo, "--skill", "pdfs")["message"]
    package = machine.json("pkg", "install", repo, "--skill", "charts", "--skill", "b:access")
    assert package["skills"] == ["access", "acme-charts"]
    assert left_out(package) == {"a/access": "not picked", "pdf": "not picked", "template": "template"}
    assert machine.error("skill", "show", "pdf")["code"] == "unknown_skill"

    assert "Added 1 skill" in machine.orkas("pkg", "install", repo, "--skill", "template").stdout
    assert list(machine.skills()) == ["access", "acme-charts", "blank"]


def test_a_broken_skill_is_reported_and_the_rest_install(machine):
    package = machine.install("kit", {"good/SKILL.md": skill("good"), "hollow/SKILL.md": ""})
    assert package["skills"] == ["good"]
    assert package["problems"] == [{"path": f"{package['path']}/hollow/SKILL.md", "reason": "it is empty"}]
    assert machine.json("skill", "list")["problems"] == package["problems"]


def test_a_source_without_usable_skills_is_not_installed(machine):
    bare = make_repo(machine.root / "bare", {"README.md": ""})
    fixtures = make_repo(machine.root / "fixtures", {"tests/a/SKILL.md": skill("a")})
    broken = make_repo(machine.root / "broken", {"a/SKILL.md": ""})
    assert "a/SKILL.md: it is empty" in machine.error("pkg", "install", broken)["message"]
    assert "no SKILL.md" in machine.error("pkg", "install", bare)["message"]
    assert "--skill" in machine.error("pkg", "install", fixtures)["message"]
    assert machine.json("pkg", "list")["packages"] == []


@pytest.mark.parametrize("collection", ["plugins", "external_plugins", "skills"])
def test_plugins_about_different_agents_are_not_copies(machine, collection):
    agents = ("codex", "gemini")
    files = {
        f"{collection}/{each}/skills/review/SKILL.md": skill("review", f"Asks {each}", STEPS)
        for each in agents
    }
    assert machine.install("kit", files)["skills"] == ["review", "review"]
