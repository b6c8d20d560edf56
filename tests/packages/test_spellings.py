"""Each part of a source is used, or refused by name."""

import pytest

from orkas_host.base.errors import OrkasError
from orkas_pkg.sources.parse import parse
from support.repos import Link, commit, git, make_repo, skill

HUB, LAB = "https://github.com/acme/kit", "https://gitlab.com/group/sub/kit"
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.mark.parametrize(
    ("text", "shown", "parts"),
    [
        ("acme/kit#v1", HUB, {"ref": "v1"}),
        ("acme/kit.git@v1", f"{HUB}.git", {"ref": "v1"}),
        ("https://gitlab.com/g/sub/raw/kit", "https://gitlab.com/g/sub/raw/kit", {}),
        ("acme/kit@pdf", HUB, {"skill": "pdf"}),
        ("acme/kit#feature/x@pdf", HUB, {"ref": "feature/x", "skill": "pdf"}),
        ("acme/kit/skills/pdf/", HUB, {"subfolder": "skills/pdf"}),
        ("acme/kit/tree/main/skills", HUB, {"browser_path": "main/skills"}),
        ("github:acme/kit#v1&path:/tools", HUB, {"ref": "v1", "subfolder": "tools"}),
        ("gitlab:group/sub/kit#v1", LAB, {"ref": "v1"}),
        (f"{HUB}.git#beta", f"{HUB}.git", {"ref": "beta"}),
        (f"{HUB}.git//tools?ref=v1", f"{HUB}.git", {"ref": "v1", "subfolder": "tools"}),
        (f"git+{HUB}@v1#subdirectory=cli&egg=tool", HUB, {"ref": "v1", "subfolder": "cli", "name": "tool"}),
        (f"tool @ git+{HUB}.git@release/1", f"{HUB}.git", {"ref": "release/1", "name": "tool"}),
        ("git+ssh://git@host.invalid/kit.git@v1", "ssh://git@host.invalid/kit.git", {"ref": "v1"}),
        ("git@host.invalid:acme/kit.git#v1", "git@host.invalid:acme/kit.git", {"ref": "v1"}),
        (f"{HUB}?tab=readme-ov-file#install", HUB, {}),
        (f"{HUB}/blob/main/pdf/SKILL.md?plain=1#L3", HUB, {"browser_path": "main/pdf"}),
        (f"{HUB}/tree/main/@scope/pdf", HUB, {"browser_path": "main/@scope/pdf"}),
        (f"{HUB}/releases/tag/v1.0", HUB, {"ref": "v1.0"}),
        (f"{HUB}/commit/{COMMIT}", HUB, {"ref": COMMIT}),
        (f"{HUB}/pull/12/files", HUB, {"ref": "pull/12/head"}),
        (
            "https://raw.githubusercontent.com/acme/kit/refs/heads/main/pdf/SKILL.md",
            HUB,
            {"browser_path": "refs/heads/main/pdf"},
        ),
        ("https://skills.sh/acme/kit/pdf", HUB, {"skill": "pdf"}),
        (f"{LAB}/-/tree/main/pdf?ref_type=heads", LAB, {"browser_path": "main/pdf"}),
        (f"{LAB}/-/tags/v1", LAB, {"ref": "v1"}),
        (
            "https://bitbucket.org/acme/kit/src/main/pdf/",
            "https://bitbucket.org/acme/kit",
            {"browser_path": "main/pdf"},
        ),
        (
            "https://codeberg.org/acme/kit/src/branch/main/pdf",
            "https://codeberg.org/acme/kit",
            {"browser_path": "main/pdf"},
        ),
        (
            "https://git.sr.ht/~acme/kit/tree/main/item/pdf",
            "https://git.sr.ht/~acme/kit",
            {"ref": "main", "subfolder": "pdf"},
        ),
        (
            "https://dev.azure.com/a/b/_git/kit?path=/pdf&version=GBmain",
            "https://dev.azure.com/a/b/_git/kit",
            {"ref": "main", "subfolder": "pdf"},
        ),
        (f"{HUB}/blob/main/pdf.skill", f"{HUB}/raw/main/pdf.skill", {}),
        ("npm:@acme/cli@^2.1", "npm:@acme/cli", {"ref": "^2.1"}),
        ("pypi:Black[d]==24.1", "pypi:black[d]", {"ref": "24.1"}),
        ("pypi:ruff@latest", "pypi:ruff", {}),
    ],
)
def test_a_spelling_gives_all_of_its_parts(text, shown, parts):
    source = parse(text)
    found = {name: getattr(source, name) for name in ("browser_path", "ref", "subfolder", "skill", "name")}
    assert (source.shown, {name: value for name, value in found.items() if value}) == (shown, parts)
    assert parse(source.shown).shown == shown


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"{HUB}.git#semver:^1", "#semver"),
        (f"{HUB}?branch_name=x", "branch_name="),
        (f"{HUB}/issues/3", "/issues/3"),
        (f"{LAB}/-/merge_requests/3", "/merge_requests/3"),
        (f"git+{HUB}@v1#v2", "'v2'"),
        (f"git+{HUB}#egg=tool[all]", "tool[all]"),
        (f"git+{HUB}#subdirectory=../x", "../x"),
        (f"{HUB}/archive/v1.tar.gz", ".tar.gz"),
        (f"{HUB}/archive/v1.zip#sha256=00", "#sha256"),
        (f"{HUB}/archive/v1.zip#v2", "no branches"),
        (f"{HUB}/tree/main/pdf#beta", "'beta'"),
        ("acme/kit@a#v1@b", "a and b"),
        ("cargo:ripgrep", "cargo:"),
        ("npm:a@github:b/c", "npm:NAME"),
        ("pypi:--index-url=x", "pypi:NAME"),
    ],
)
def test_the_rest_is_refused_by_name(text, named):
    with pytest.raises(OrkasError) as raised:
        parse(text)
    assert named in str(raised.value)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("npm:@acme/cli", "acme-cli"),
        ("npm:@acme/lint", "lint"),
        ("pypi:black[d]", "black"),
        (f"{HUB}/archive/refs/tags/v1.zip", "kit"),
    ],
)
def test_the_package_is_named_after_the_source(text, name):
    assert parse(text).package_names("")[0] == name


def test_a_ref_a_folder_and_a_skill_reach_the_install(machine, server):
    repo = make_repo(server.root / "acme/kit.git", {"a/SKILL.md": skill("a")})
    git(repo, "switch", "--create", "beta")
    beta = commit(repo, {"more/b/SKILL.md": skill("b"), "more/c/SKILL.md": skill("c")})
    git(repo, "switch", "main")
    url = f"{server.url}/acme/kit.git"
    wanted = {
        f"{url}#beta": "abc",
        f"{url}#beta@b": "b",
        f"git+{url}@beta#subdirectory=more": "bc",
        f"{repo}#beta": "abc",
    }
    for number, (source, skills) in enumerate(wanted.items()):
        report = machine.json("pkg", "install", source, "--name", f"p{number}")
        assert (report["commit"], report["ref"], report["skills"]) == (beta, "beta", [*skills])
    assert "Give only one" in machine.error("pkg", "install", f"{url}#beta", "--ref", "main")["message"]
    assert (
        "write #beta" in machine.error("pkg", "install", f"{url.removesuffix('.git')}.git#@beta")["message"]
    )


def with_submodules(repo, modules):
    """`modules` maps each path to its address and its commit."""
    sections = (f'[submodule "{path}"]\npath = {path}\nurl = {url}\n' for path, (url, _) in modules.items())
    (repo / ".gitmodules").write_text("".join(sections))
    git(repo, "add", ".gitmodules")
    for path, (_, pinned) in modules.items():
        git(repo, "update-index", "--add", "--cacheinfo", f"160000,{pinned},{path}")
    git(repo, "commit", "--allow-empty", "--message", "Submodules")


def test_submodules_with_skills_are_fetched_at_their_pinned_commits(machine, server):
    def module(name, files):
        return git(make_repo(server.root / "acme" / name, files), "rev-parse", "HEAD")

    pinned, library = module("one", {"SKILL.md": skill("one", "Old")}), module("library", {"a.c": ""})
    commit(server.root / "acme/one", {"SKILL.md": skill("one", "New")})
    repo = make_repo(server.root / "acme/kit", {"README": ""})
    modules = {
        "skills/one": ("../one", pinned),
        "vendor/library": (f"{server.url}/acme/library", library),
        "skills/local": (str(server.root / "acme/one"), pinned),
        "skills/odd": ("ext::sh -c touch% x", pinned),
    }
    with_submodules(repo, modules)
    report = machine.json("pkg", "install", f"{server.url}/acme/kit")
    assert machine.skills()["one"]["description"] == "Old"
    reasons = {each["path"]: each["reason"] for each in report["not_fetched"]}
    assert (report["skills"], reasons["vendor/library"]) == (["one"], "submodule")
    assert ["not the URL of a" in reasons[f"skills/{name}"] for name in ("local", "odd")] == [True, True]

    with_submodules(repo, modules | {"skills/one": ("../gone", pinned)})
    commit(make_repo(server.root / "acme/two", {"x": ""}), {"SKILL.md": skill("two")})
    with_submodules(
        repo,
        {
            "skills/one": ("../gone", pinned),
            "skills/two": ("../two", git(server.root / "acme/two", "rev-parse", "HEAD")),
        },
    )
    assert "skills/one is a submodule that cannot" in machine.error("pkg", "update", "kit")["message"]


def test_a_submodules_link_cannot_leave_the_package(machine, server):
    inner = make_repo(server.root / "acme/one", {"SKILL.md": skill("one"), "link": Link("../../outside")})
    with_submodules(
        make_repo(server.root / "acme/kit", {"README": ""}),
        {"one": ("../one", git(inner, "rev-parse", "HEAD"))},
    )
    assert machine.error("pkg", "install", f"{server.url}/acme/kit")["code"] == "unsafe_tree"


@pytest.mark.parametrize(("file", "language"), [("Cargo.toml", "Rust"), ("go.mod", "Go")])
def test_a_compiled_language_is_named(machine, file, language):
    assert f"{language} is not built" in machine.install("kit", {file: ""}, status=1)["error"]["message"]


def test_internal_skills_are_left_out_unless_picked(machine):
    marks = {
        "a": "metadata:\n  internal: true\n",
        "b": 'metadata: {"internal": "true"}\n',
        "c": "metadata:\n  internal: false\n",
    }
    report = machine.install(
        "kit", {f"{name}/SKILL.md": skill(name, extra=mark) for name, mark in marks.items()}
    )
    assert (report["skills"], {each["reason"] for each in report["left_out"]}) == (["c"], {"marked internal"})
    assert machine.json("pkg", "install", machine.root / "sources/kit", "--skill", "a")["skills"] == [
        "a",
        "c",
    ]


def test_dead_links_are_reported_at_install_and_not_in_the_list(machine):
    files = {"a/SKILL.md": skill("a"), "b/SKILL.md": Link("../gone/SKILL.md"), "c": Link("gone")}
    said = machine.orkas("pkg", "install", machine.source("kit", files)).stdout
    assert ("Left out (dead link): b" in said, "Not fetched (dead link): c" in said) == (True, True)
    assert machine.json("skill", "list")["problems"] == []
