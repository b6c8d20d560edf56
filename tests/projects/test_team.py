"""One user sets a project up, and another clones it."""

import json
import shlex

import pytest

from support.answering import answering
from support.calls import pending
from support.connectors import using
from support.indexes import python_project
from support.machine import call, program, read_until
from support.projects import (
    SERVER,
    add,
    colleague,
    install,
    lock_of,
    saying,
    says,
    serve,
    start,
    states,
    under,
)
from support.repos import commit, git, skill, write_files

PAD = {"cli.js": "#!/usr/bin/env node\nconsole.log(require('./package.json').version, require('leftpad'))"}
LENGTH = "import os; print(len(os.environ['DB_PASSWORD']))"
NEEDY = {
    "needy/SKILL.md": skill("needy"),
    "needy/requirements.txt": "padder\n",
    "needy/go.py": "import padder, leftpad\nprint(padder.VERSION, leftpad.VERSION)",
}


def publish_pad(index, version):
    index.add_npm("pad", version, PAD, bin={"pad": "cli.js"}, dependencies={"leftpad": "*"})


@pytest.mark.anyio
async def test_a_colleague_has_all_four_after_one_command(machine, server, index):
    program("npm")
    publish_pad(index, "1.0.0")
    url = serve(server, "kit", saying("shared", "one"))
    start(machine, {**under(".claude/skills", saying("own", "ours")), "tools/wiki.py": SERVER})
    machine.orkas(
        "mcp", "add", "wiki", "--env", "DB_PASSWORD=first-users-secret", "--", "python3", "tools/wiki.py"
    )
    for arguments in ([url], ["npm:pad"], ["--connector", "wiki"]):
        assert add(machine, *arguments)["missing_secrets"] == []
    written = {name: (machine.workspace / name).read_text() for name in ("orkas.toml", "orkas-lock.json")}
    for private in ("first-users-secret", str(machine.root), index.url):
        assert private not in "".join(written.values())
    serve(server, "kit", saying("shared", "two"))
    publish_pad(index, "2.0.0")
    index.add_npm("leftpad", "1.1.0")

    with colleague(machine) as other:
        with other.in_terminal("orkas", "project", "install") as (process, terminal):
            shown = read_until(terminal, "Install these for this project? [y/N]")
            terminal.write(b"y\n")
            read_until(terminal, "DB_PASSWORD for wiki")
            terminal.write(b"second-secret\n")
            read_until(terminal, "have 4 parts")
            assert process.wait() == 0
        for text in (
            "package kit",
            "skills: shared",
            "pad",
            "skill .claude/skills/own",
            "python3 tools/wiki.py",
        ):
            assert text in shown
        root, other.workspace = other.workspace, write_files(other.workspace / "src" / "deep", {})
        async with other.bridge() as agent, answering(other) as asked:
            assert "one" in await call(agent, "run_skill", skill="shared", script="say.sh")
            assert "ours" in await call(agent, "run_skill", skill="own", script="say.sh")
            assert "1.0.0 1.0.0" in await call(agent, "run_command", command="pad")
            assert await using(agent, "python", "wiki", code=LENGTH) == f"{len('second-secret')}\n"
        assert [request.kind for request in asked] == ["connector"]
        assert {name: (root / name).read_text() for name in written} == written
        assert other.orkas("project", "run", "pad").stdout == "1.0.0 1.0.0\n"
        other.workspace = other.home
        assert (other.skills(), other.json("mcp", "list")["connectors"], other.shims()) == ({}, [], [])


@pytest.mark.anyio
@pytest.mark.parametrize("place", ["package", "folder", "own"])
async def test_python_dependencies_are_pinned_and_need_no_second_question(machine, server, index, place):
    index.add_wheel("padder", requires=["leftpad"])
    inferred = {
        **NEEDY,
        "needy/requirements.txt": "",
        "needy/SKILL.md": skill("needy", body="`pip install padder`"),
    }
    start(machine, {"orkas.toml": "", **under({"own": ".agents/skills"}.get(place, "tools"), NEEDY)})
    install(machine) if place == "own" else add(
        machine, "./tools" if place == "folder" else serve(server, "kit", inferred)
    )
    assert all(pin in json.dumps(lock_of(machine)) for pin in ("padder==1.0", "leftpad==1.0"))
    index.add_wheel("padder", "2.0", requires=["leftpad"])
    index.add_wheel("leftpad", "2.0")
    with colleague(machine) as other:
        assert install(other, "--frozen")["written"] == []
        async with other.bridge() as agent:
            assert "1.0 1.0" in await call(agent, "run_skill", skill="needy", script="go.py")
        assert pending(other) == []
        other.orkas("project", "update", "--yes")
        assert other.orkas("skill", "run", "needy", "go.py").stdout == "2.0 2.0\n"


def test_a_python_cli_is_pinned_for_every_platform(machine, index):
    requires, code = (
        ["leftpad", "winpad; sys_platform == 'win32'"],
        "import leftpad\ndef main(): print(leftpad.VERSION)",
    )
    index.add_wheel("winpad")
    index.add_wheel("tool", files={"tool.py": code}, requires=requires, scripts=[("tool", "tool:main")])
    start(machine)
    add(machine, "pypi:tool")
    pin = lock_of(machine)["packages"]["tool"]
    assert pin["version"] == "1.0"
    assert pin["dependencies"]["python"] == {
        "": ["leftpad==1.0", "tool==1.0", "winpad==1.0 ; sys_platform == 'win32'"]
    }
    index.add_wheel("leftpad", "2.0")
    with colleague(machine) as other:
        install(other, "--frozen")
        assert other.orkas("project", "run", "tool").stdout == "1.0\n"


@pytest.mark.parametrize(
    ("command", "pinned"),
    [
        ("npx -y pad@latest --port 1", "npx -y pad@{}.0 --port 1"),
        ("npx --package=pad@>=1 pad", "npx --package=pad@{}.0 pad"),
        ("uvx --python 3 pad", "uvx --python 3 pad=={}"),
        ("uvx --from pad[x] serve", "uvx --from pad[x]=={} serve"),
    ],
)
def test_the_package_that_a_connector_fetches_is_pinned(machine, index, command, pinned):
    program("npm")
    publish_pad(index, "1.0.0")
    index.add_wheel("pad")
    start(machine, {"orkas.toml": f'[connectors]\npad = "{command}"'})
    assert install(machine, "--frozen", status=1)["error"]["code"] == "outdated_lock"
    install(machine)
    publish_pad(index, "2.0.0")
    index.add_wheel("pad", "2.0")
    with colleague(machine) as other:
        install(other, "--frozen")
        assert shlex.join(pinned.format("1.0").split()) in other.orkas("mcp", "show", "pad").stdout
        other.orkas("project", "update", "pad", "--yes")
        assert shlex.join(pinned.format("2.0").split()) in other.orkas("mcp", "show", "pad").stdout


def test_a_pin_that_has_failed_is_tried_again_and_fails_a_frozen_install(machine, index):
    start(machine, {"orkas.toml": '[connectors]\npad = "uvx pad"'})
    assert "whichever version is newest" in install(machine)["notes"][-1]
    assert states(machine) == {"connector pad": "ready"}
    assert install(machine, "--frozen", status=1)["error"]["code"] == "outdated_lock"
    index.add_wheel("pad")
    machine.orkas("project", "install")
    assert lock_of(machine)["connectors"] == {"pad": {"requires": "pad", "version": "1.0"}}


@pytest.mark.cheap
@pytest.mark.parametrize(
    ("command", "files", "version"),
    [
        ("npx pad", {"package.json": '{"devDependencies": {"pad": "0"}}'}, None),
        ("npx pad", {"pnpm-lock.yaml": "packages:\n  pad@0.1.0:"}, None),
        ("npx pad@latest", {"package.json": '{"devDependencies": {"pad": "0"}}'}, "1.0.0"),
        ("env A=b bun x pad", {"package.json": '{"scripts": {"pad": "x"}}'}, "1.0.0"),
        ("uvx --default-index=https://example.com pad", {}, None),
    ],
)
def test_only_a_package_from_the_users_registry_is_pinned(machine, index, command, files, version):
    program("npm")
    publish_pad(index, "1.0.0")
    start(
        machine, {"orkas.toml": f'[connectors.pad]\ncommand = "{command}"\ncwd = "web"', "web/a": "", **files}
    )
    assert install(machine)["notes"] == []
    assert lock_of(machine).get("connectors", {}).get("pad", {}).get("version") == version


def test_a_dependency_in_a_git_repo_is_pinned_to_its_commit(machine, index):
    def publish(says):
        """A build reaches the index's host unasked."""
        url = serve(index, "lib", python_project(says))
        git(index.root / "lib", "update-server-info")
        return f"{url}/.git"

    url = publish("one")
    script = {"go.py": "import greeter; greeter.main()", "requirements.txt": f"greeter @ git+{url}@main"}
    manifest = '[packages.tools]\nsource = "./tools"'
    start(machine, {"orkas.toml": manifest, **under("tools", {"SKILL.md": skill("needy"), **script})})
    assert install(machine)["notes"] == []
    publish("two")
    with colleague(machine) as other:
        install(other, "--frozen")
        assert other.orkas("skill", "run", "needy", "go.py").stdout == "one 1.0\n"


def test_a_skills_npm_packages_are_pinned(machine, server, index):
    program("npm")
    index.add_npm(
        "outer", files={"index.js": "module.exports = require('leftpad')"}, dependencies={"leftpad": "*"}
    )
    files = {
        "js/SKILL.md": skill("js", body="`npm install outer`"),
        "js/go.js": "console.log(require('outer'))",
    }
    with_manifest = {
        **under("b", {"SKILL.md": skill("b"), "go.js": files["js/go.js"]}),
        "b/package.json": '{"dependencies": {"outer": "*"}}',
    }
    start(machine)
    add(machine, serve(server, "kit", files))
    add(machine, serve(server, "more", with_manifest))
    index.add_npm("leftpad", "1.5.0")
    with colleague(machine) as other:
        install(other, "--frozen")
        assert [other.orkas("skill", "run", name, "go.js").stdout for name in ("js", "b")] == ["1.0.0\n"] * 2


def test_skills_whose_versions_conflict_are_pinned_apart(machine, server, index):
    index.add_wheel("leftpad", "2.0")
    script = "import leftpad; print(leftpad.VERSION)"
    files = {
        f"{name}/{file}": text
        for name, bound in (("old", "<2"), ("new", ">=2"))
        for file, text in {
            "SKILL.md": skill(name),
            "requirements.txt": f"leftpad{bound}",
            "go.py": script,
        }.items()
    }
    start(machine)
    assert add(machine, serve(server, "kit", files))["notes"] == []
    index.add_wheel("leftpad", "1.5")
    index.add_wheel("leftpad", "2.5")
    with colleague(machine) as other:
        install(other, "--frozen")
        assert [other.orkas("skill", "run", name, "go.py").stdout for name in ("old", "new")] == [
            "1.0\n",
            "2.0\n",
        ]


@pytest.mark.parametrize("edit", ["added", "removed", "ref", "dependency", "no lock"])
def test_frozen_refuses_a_lock_that_is_out_of_date_and_writes_nothing(machine, server, edit):
    url = serve(server, "kit", saying("shared", "one"))
    root = start(machine, {"orkas.toml": f'[packages]\nkit = "{url}"\n'})
    install(machine)
    edits = {
        "added": {"orkas.toml": f'[packages]\nkit = "{url}"\nmore = "{url}"\n'},
        "removed": {"orkas.toml": ""},
        "ref": {"orkas.toml": f'[packages]\nkit = "{url}#main"\n'},
        "dependency": under(".claude/skills", NEEDY),
        "no lock": {"orkas-lock.json": ""},
    }
    before = (write_files(root, edits[edit]) / "orkas-lock.json").read_text()
    assert install(machine, "--frozen", status=1)["error"]["code"] == "outdated_lock"
    assert (root / "orkas-lock.json").read_text() == before


def test_a_repeated_install_asks_and_fetches_nothing_and_only_update_moves_a_pin(machine, server):
    start(machine)
    add(machine, url := serve(server, "kit", {**saying("a", "one"), **saying("b", "one")}), "--skill", "a")
    serve(server, "kit", {**saying("a", "two"), **saying("b", "two")})
    sent = server.bytes_sent
    assert machine.json("project", "install")["installed"] == []
    assert server.bytes_sent == sent
    add(machine, url, "--skill", "b")
    assert (says(machine, "a"), says(machine, "b")) == ("one", "one")
    assert machine.error("project", "update", "kit", status=3)["code"] == "consent_needed"
    assert says(machine, "a") == "one"
    machine.orkas("project", "update", "kit", "--yes")
    assert machine.json("project", "update")["written"] == []
    (server.root / "kit").rename(server.root / "moved")
    machine.orkas("project", "update", "--yes", status=1)
    assert says(machine, "a") == "two"


def test_own_skills_that_were_agreed_to_before_the_manifest_existed_are_pinned_with_it(machine, index):
    index.add_wheel("padder")
    start(machine, under(".claude/skills", {**NEEDY, **saying("plain", "one")}))
    install(machine)
    shown = machine.orkas("project", "add", "--connector", "time", "--yes").stderr
    assert ("skills/needy" in shown, "skills/plain" in shown) == (True, False)
    with colleague(machine) as other:
        assert install(other, "--frozen")["waiting"] == []


def test_one_source_that_fails_costs_the_others_nothing(machine, server):
    url = serve(server, "kit", saying("shared", "one"))
    start(machine, {"orkas.toml": f'[packages]\ngone = "{server.url}/gone"\nkit = "{url}"\n'})
    result = install(machine, status=1)
    assert (result["installed"], result["waiting"]) == (["package kit"], ["package gone"])
    assert says(machine, "shared") == "one"


def test_a_machines_lock_file_stores_a_folder_beside_it_by_its_relative_path(machine):
    start(machine, under("tools", saying("near", "near")))
    machine.orkas("pkg", "install", "./tools")
    assert machine.json("pkg", "lock")["local"] == []
    with colleague(machine) as other:
        commit(machine.workspace, under("tools", saying("near", "moved")))
        other.orkas("pkg", "sync")
        assert says(other, "near") == "near"


def test_a_projects_lock_file_is_neither_synced_to_the_machine_nor_overwritten(machine, server):
    start(machine)
    add(machine, serve(server, "kit", saying("shared", "one")))
    assert "orkas project install" in machine.error("pkg", "sync")["message"]
    assert machine.error("pkg", "lock")["code"] == "bad_lock"
    assert (machine.json("pkg", "list")["packages"], lock_of(machine)["format"]) == ([], 2)


@pytest.mark.parametrize("tier", ["project", "custom"])
@pytest.mark.parametrize("file", ["requirements.txt", "go.py"])
def test_a_skill_outside_any_package_gets_the_version_that_it_declares(machine, index, tier, file):
    index.add_wheel("leftpad", "2.0")
    code, block = (
        "import leftpad; print(leftpad.VERSION)",
        '# /// script\n# dependencies = ["leftpad<2"]\n# ///\n',
    )
    declared = (
        {"a/go.py": block + code} if file == "go.py" else {"a/requirements.txt": "leftpad<2  # Old.\r\n"}
    )
    files = {"a/SKILL.md": skill("a"), "a/go.py": code, **declared}
    machine.add_custom(files if tier == "custom" else {})
    start(machine, {"orkas.toml": "", **under(".claude/skills", files if tier == "project" else {})})
    install(machine)
    assert machine.orkas("skill", "run", "a", "go.py", "--yes").stdout == "1.0\n"


def test_a_pinned_version_is_used_even_if_the_machines_python_has_that_module(machine, index):
    index.add_wheel("click")
    files = {"a/SKILL.md": skill("a"), "a/go.py": "import click; print(click.VERSION)"}
    start(machine, {"orkas.toml": "", **under(".claude/skills", files)})
    install(machine)
    assert machine.orkas("skill", "run", "a", "go.py").stdout == "1.0\n"
