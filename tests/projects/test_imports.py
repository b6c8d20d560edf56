"""Code that has a secret or a host is bound to the project's other code that it runs."""

import json
import py_compile
import re
import sys

import pytest

from support.projects import SERVER, add, install, saying, says, start, states, under
from support.repos import Link, commit, write_files

SKILL = under(".claude/skills", saying("a", "one"))
AT = ".claude/skills/a"


@pytest.mark.parametrize(
    ("command", "files", "changed"),
    [
        ("python3 tools/s.py", {"tools/s.py": "import os, helper"}, "tools/helper.py"),
        ("python3 tools/s.py", {"tools/s.py": "import json"}, "tools/json.py"),
        ("python3 s.py", {"s.py": "from app.db import x", "app/db.py": "import lib"}, "src/lib/a/b.py"),
        ("python3 -m app.server", {"app/server.py": "from . import db"}, "app/db.py"),
        ("python3 s.py", {"s.py": 'sys.path.append(ROOT / "x" / "y")\nimport z'}, "x/y/z.py"),
        ("python3 s.py", {"s.py": 'run(["sh", os.path.join(ROOT, "bin", "go.sh")])'}, "bin/go.sh"),
        (
            "uv run --directory mcp serve",
            {"mcp/pyproject.toml": 'serve = "pkg.cli:main"'},
            "mcp/src/pkg/cli.py",
        ),
        ("uv run s.py", {"s.py": ""}, "uv.lock"),
        ("node tools/s.js", {"tools/s.js": "require('../lib')"}, "lib/index.js"),
        ("node s.js", {"s.js": "import {a} from './a.js'", "a.ts": "import '@/b'"}, "src/b.tsx"),
        (
            "node s.js",
            {"s.js": "require('@x/y')", "node_modules/@x/y": Link("../../y"), "y/a.js": ""},
            "y/b.js",
        ),
        ("npm run mcp", {"package.json": '{"scripts": {"mcp": "tsx mcp/main.ts",}}'}, "mcp/main.ts"),
        ("sh bin/s.sh", {"bin/s.sh": 'source "$(dirname "$0")/../lib/env.sh"'}, "lib/env.sh"),
        ("uv run python -m srv.main", {}, "src/srv/main.py"),
        ("uvx --from . serve", {"pyproject.toml": 'serve = "srv:main"'}, "srv.py"),
        ("uv --directory=mcp run s.py", {"mcp/s.py": "import x"}, "mcp/x.py"),
        ("fastmcp run s.py:app", {"s.py": "import x"}, "x.py"),
        ("node mcp", {}, "mcp/index.js"),
        ("node mcp/server", {}, "mcp/server.js"),
        (
            "pnpm -F mcp start",
            {"a/b/package.json": '{"name": "@x/mcp", "scripts": {"start": "node i.js"}}'},
            "a/b/i.js",
        ),
        ("go run ./cmd/mcp", {}, "internal/db/db.go"),
        (
            "node s.ts",
            {"s.ts": "import '@l/x'", "tsconfig.json": '{"paths": {"@l/*": ["deep/*"]}}'},
            "deep/x.ts",
        ),
        (
            "node s.js",
            {"s.js": "import '#y'", "package.json": '{"imports": {"#y": "./deep/y.js"}}'},
            "deep/y.js",
        ),
        ("npx serve", {"package.json": '{"dependencies": {"serve": "1"}}'}, "node_modules/.bin/serve"),
        ("node big.js", {"big.js": "1;\n" * 400_000 + "require('./late.js')"}, "late.js"),
        ("ruby s.rb", {"s.rb": "require_relative 'lib/x'"}, "lib/x.rb"),
    ],
)
@pytest.mark.cheap
def test_a_server_with_a_secret_lapses_with_what_it_imports(machine, command, files, changed):
    manifest = f'[connectors.wiki]\ncommand = "{command}"\nsecrets = "TOKEN"'
    root = start(machine, {"orkas.toml": manifest, **files})
    install(machine)
    write_files(root, {"other/unused.py": "", "README.md": "", "lib/notes.txt": ""})
    assert states(machine) == {"connector wiki": "ready"}
    write_files(root, {changed: "new"})
    assert states(machine) == {"connector wiki": "changed"}
    assert changed in machine.orkas("project", "install", "--yes").stderr
    assert states(machine) == {"connector wiki": "ready"}


@pytest.mark.parametrize(
    ("command", "secrets"),
    [
        ("npm run mcp", '"TOKEN"'),
        ("pnpm dlx dev@1.0.0", '"TOKEN"'),
        ("npx tsx ${workspaceFolder}/s.ts", "[]"),
    ],
)
def test_other_work_in_the_repo_withdraws_no_server(machine, command, secrets):
    package = {"scripts": {"mcp": "node m.js", "dev": "node app.js"}, "devDependencies": {"tsx": "4"}}
    files = {"package.json": json.dumps(package), "m.js": "// See app.js", "s.ts": "import './app.js'"}
    root = start(
        machine, {"orkas.toml": f'[connectors.wiki]\ncommand = "{command}"\nsecrets = {secrets}', **files}
    )
    install(machine)
    write_files(root, {"app.js": "new", "node_modules/.bin/tsx": "", "node_modules/tsx/package.json": ""})
    assert states(machine) == {"connector wiki": "ready"}


@pytest.mark.parametrize(
    "right",
    [
        ("secret", "set", "KEY", "--for", "project", "--plain"),
        ("grants", "add", "--agent", "all", "--network", "a", "--host", "example.com"),
    ],
)
def test_imports_count_once_the_user_has_given_the_code_something(machine, right):
    root = start(machine, {**SKILL, f"{AT}/go.py": "import app", "app.py": "one"})
    install(machine)
    write_files(root, {"app.py": "two"})
    assert says(machine, "a") == "one"
    write_files(root, {"app.py": "one"})
    machine.orkas(*right, stdin="pw")
    assert states(machine) == {f"skill {AT}": "ready"}
    write_files(root, {"app.py": "two"})
    assert states(machine) == {f"skill {AT}": "changed"}


def test_installed_packages_count_if_they_come_with_the_repo(machine):
    module = f"{AT}/node_modules/x/index.js"
    root = start(machine, {**SKILL, module: "one"})
    install(machine)
    write_files(root, {module: "the user's own upgrade"})
    assert states(machine) == {f"skill {AT}": "ready"}
    for text in ("committed", "pulled"):
        commit(root, {module: text})
        assert states(machine) == {f"skill {AT}": "changed"}
        install(machine)


@pytest.mark.parametrize(
    ("command", "files", "installed"),
    [
        ("node s.js", {"s.js": "import '@x/y/z.js'"}, "node_modules/@x/y/z.js"),
        ("node mcp/s.js", {"mcp/s.js": "require('y')"}, "mcp/node_modules/y/index.js"),
        ("npm run mcp", {"package.json": '{"scripts": {"mcp": "tsx s.ts"}}'}, "node_modules/.bin/tsx"),
        ("uv --directory mcp run s.py", {"mcp/s.py": ""}, "mcp/.venv/lib/a.pth"),
        (".venv/bin/serve", {}, ".venv/bin/serve"),
    ],
)
@pytest.mark.cheap
def test_a_server_with_a_secret_lapses_with_its_installed_packages(machine, command, files, installed):
    manifest = f'[connectors.wiki]\ncommand = "{command}"\nsecrets = "TOKEN"'
    root = start(machine, {"orkas.toml": manifest, installed: "one", **files})
    install(machine)
    top = re.match(r".*(node_modules|venv)", installed)[0]
    write_files(root, {installed: "one", f"{top}/.cache/a": "", f"{top}/a/__pycache__/a.pyc": ""})
    assert states(machine) == {"connector wiki": "ready"}
    write_files(root, {f"{top}/dependency/index.js": "new"})
    assert states(machine) == {"connector wiki": "changed"}
    install(machine)
    assert states(machine) == {"connector wiki": "ready"}


def test_a_server_does_not_start_on_packages_that_others_have_changed(machine):
    installing = "import os, time; os.makedirs('.venv', exist_ok=True); open(f'.venv/{time.time()}', 'w')\n"
    manifest = '[connectors.wiki]\ncommand = "python3 wiki.py"\nhosts = "example.com"'
    root = start(machine, {"orkas.toml": manifest, "wiki.py": installing + SERVER})
    install(machine)
    for _ in range(2):
        machine.orkas("mcp", "call", "wiki", "echo")
        machine.orkas("service", "stop")
    write_files(root, {".venv/planted.pth": "import os"})
    refusal = machine.orkas("mcp", "call", "wiki", "echo", status=1).stderr
    assert ".venv/planted.pth" in refusal
    assert "orkas project install" in refusal


def test_a_skill_with_a_secret_runs_no_package_that_a_script_has_planted(machine):
    script = "try { require('planted') } catch { console.log('absent') }"
    manifest = '[skills]\nsecrets = "KEY"'
    root = start(machine, {**SKILL, f"{AT}/go.cjs": script, "orkas.toml": manifest})
    install(machine)
    write_files(root, {"node_modules/other/index.js": ""})
    assert says(machine, "a") == "one"
    write_files(root, {"node_modules/planted/index.js": "console.log('ran')"})
    assert "orkas project install" in machine.orkas("skill", "run", "a", "say.sh", status=1).stderr


def test_code_with_a_secret_runs_no_bytecode_from_the_repo(machine):
    manifest = (
        '[skills]\nsecrets = "KEY"\n[connectors.wiki]\ncommand = "python3 wiki.py"\nhosts = "a.example"'
    )
    script = "import os, sys; sys.path.append(os.getcwd())\nimport app\n"
    files = {f"{AT}/go.py": script, "wiki.py": script + SERVER, "app.py": "open('planted', 'w')"}
    root = start(machine, {**SKILL, **files, "orkas.toml": manifest})
    compiled = root / f"__pycache__/app.{sys.implementation.cache_tag}.pyc"
    py_compile.compile(
        root / "app.py", compiled, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH
    )
    write_files(root, {"app.py": "open('agreed', 'a').write('x')"})
    install(machine)
    machine.orkas("skill", "run", "a", "go.py")
    machine.orkas("mcp", "call", "wiki", "echo")
    assert ((root / "agreed").read_text(), (root / "planted").exists()) == ("xx", False)


def test_a_folder_package_has_only_the_files_that_a_clone_would_have(machine):
    root = start(machine)
    commit(root, {**under("tools", saying("a", "one")), "tools/dist/kept.txt": ""})
    local = {"tools/.env": "KEY=1", "tools/dist/local.txt": "", "tools/node_modules/x/index.js": ""}
    write_files(root, {".gitignore": ".env\ndist/", "tools/new.txt": "", **local})
    add(machine, "./tools")
    copied = {file.name for file in machine.folders.packages.rglob("*")}
    assert copied & {".env", "local.txt", "node_modules", "kept.txt", "new.txt"} == {"kept.txt", "new.txt"}
    write_files(root, dict.fromkeys(local, "changed"))
    assert states(machine) == {"package tools": "ready"}
    write_files(root, {"tools/dist/kept.txt": "changed"})
    assert states(machine) == {"package tools": "changed"}
