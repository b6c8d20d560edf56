"""Which commands a repo gives, and that they then run."""

import json
from pathlib import Path

import pytest

from support.indexes import python_project, shell_project
from support.machine import program
from support.repos import Executable, Link, git, skill

MODULE = "import leftpad\ndef main(): print('ran', leftpad.VERSION)"
PROJECT = '[project]\nname = "tool"\nversion = "1"\ndependencies = ["leftpad"]\n'
PYTHON = {
    "scripts": {"pyproject.toml": f'{PROJECT}[project.scripts]\ntool = "tool:main"'},
    "entry points": {
        "pyproject.toml": f'{PROJECT}[project.entry-points.console_scripts]\ntool = "tool:main"'
    },
    "poetry": {
        "pyproject.toml": """
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
[tool.poetry]
name = "tool"
version = "1"
description = ""
authors = []
dependencies = { python = "^3.9", leftpad = "^1.0" }
scripts = { tool = "tool:main" }
"""
    },
    "setup.cfg": {
        "setup.py": "from setuptools import setup\nsetup()",
        "setup.cfg": "[metadata]\nname = tool\nversion = 1\n[options]\npy_modules = tool\n"
        "install_requires =\n  leftpad  # pads\n"
        "[options.entry_points]\nconsole_scripts =\n  tool = tool:main",
    },
    "setup.py": {
        "setup.py": "from setuptools import setup\nsetup(name='tool', version='1', py_modules=['tool'], "
        "install_requires=['leftpad'], entry_points={'console_scripts': ['to' + 'ol = tool:main']})"
    },
}
NODE_TOOL = "#!/usr/bin/env node\nconsole.log('ran', require('leftpad'));\n"


def package_json(**fields):
    return {"package.json": json.dumps({"name": "@acme/tool", "version": "1.0.0", **fields})}


@pytest.mark.slow
@pytest.mark.parametrize("shape", PYTHON)
def test_python_projects(machine, index, shape):
    index.add_installed("poetry-core" if shape == "poetry" else "setuptools")
    index.add_wheel("leftpad", "1.1", {"leftpad.py": "VERSION = 1.1"}, scripts=[("pad", "leftpad:main")])

    waiting = machine.install("kit", PYTHON[shape] | {"tool.py": MODULE}, status=3)
    assert waiting["commands"] == ([] if shape == "setup.py" else ["tool"])
    built = machine.json("pkg", "deps", "kit", "--yes")

    assert (built["kind"], built["commands"], machine.shims()) == ("cli", ["tool"], ["tool"])
    assert machine.shim("tool") == "ran 1.1"
    assert machine.json("pkg", "verify")["packages"][0]["intact"]
    assert not list(Path(built["path"]).glob("*.egg-info"))


@pytest.mark.parametrize(
    "declared", [{"bin": "cli/tool"}, {"bin": {"tool": "./cli/tool"}}, {"directories": {"bin": "./cli"}}]
)
def test_node_projects(machine, index, declared):
    program("npm")
    fields = {
        "dependencies": {"leftpad": "^1"},
        "devDependencies": {"absent": "1"},
        "scripts": {"prepare": "exit 1"},
    }
    index.add_npm("absent", scripts={"postinstall": "exit 1"})
    package = machine.install("kit", package_json(**declared, **fields) | {"cli/tool": NODE_TOOL}, "--yes")

    assert machine.shim("tool") == "ran 1.0.0"
    assert sorted(path.name for path in Path(package["path"]).iterdir()) == ["cli", "package.json"]


@pytest.mark.parametrize("script", ["build", "prepare"])
@pytest.mark.parametrize("target", ["dist/cli.js", "stub.js"])
def test_a_node_command_that_needs_a_build(machine, index, script, target):
    program("npm")
    compiler = "#!/bin/sh\nmkdir dist && cp cli.ts dist/cli.js"
    index.add_npm("compiler", files={"run": compiler}, bin={"compile": "run"})
    files = package_json(
        bin={"tool": target},
        scripts={script: "compile"},
        dependencies={"leftpad": "1"},
        devDependencies={"compiler": "1"},
    )
    source = machine.source("kit", files | {"cli.ts": NODE_TOOL, "stub.js": "require('./dist/cli.js')"})

    shown = machine.orkas("pkg", "install", source, "--yes").stderr

    assert f"runs compile ({script})" in shown
    assert "compiler@1" in shown
    assert machine.shim("tool") == "ran 1.0.0"


def test_a_build_that_does_not_make_its_command_installs_nothing(machine, index):
    program("npm")
    files = package_json(bin={"tool": "dist/cli.js"}, scripts={"build": "true"})
    assert (
        "did not make the command tool"
        in machine.install("kit", files, "--yes", status=1)["error"]["message"]
    )
    assert machine.json("pkg", "list")["packages"] == []


def test_executables_find_their_siblings_and_need_no_consent(machine):
    files = {
        "bin/tool": Executable('#!/bin/sh\n. "$(dirname "$0")/../lib/words"'),
        "bin/linked": Link("../libexec/real"),
        "bin/windows": Executable("#!/usr/bin/env node\r\nconsole.log('crlf');\r\n"),
        "bin/forgotten": "#!/bin/sh\n",
        "bin/README": "Text",
        "bin/tool.cmd": Executable("@echo off"),
        "bin/bad name": Executable("#!/bin/sh\n"),
        "libexec/real": Executable("#!/bin/sh\necho real"),
        "lib/words": "echo sibling",
    }
    package = machine.install("kit", files)

    assert [machine.shim(name) for name in package["commands"]] == ["real", "sibling", "crlf"]
    assert [each["path"] for each in package["left_out"]] == ["bin/forgotten", "bad name"]


def test_an_executable_gets_the_requirements_beside_it(machine, index):
    files = {
        "bin/direct": Executable("#!/opt/absent/python3\nimport leftpad; print(leftpad.VERSION)"),
        "bin/wrapped": Executable("#!/bin/sh\npython3 -c 'import leftpad; print(leftpad.VERSION)'"),
        "requirements.txt": "leftpad",
    }
    machine.install("kit", files, status=3)
    assert machine.shims() == []
    machine.orkas("pkg", "deps", "kit", "--yes")
    assert [machine.shim("direct"), machine.shim("wrapped")] == ["1.0", "1.0"]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"pyproject.toml": "[project"}, "cannot be read"),
        ({"package.json": "[]"}, "not a JSON object"),
        ({"setup.cfg": "no section"}, "cannot be read"),
        (package_json(bin={"tool": "../../outside"}), "outside the repo"),
        (package_json(bin={"tool": "absent.js"}), "no script builds it"),
        (package_json(bin={"-rf": "package.json"}), "not a name"),
    ],
)
def test_what_cannot_be_a_command_is_named(machine, files, reason):
    assert reason in machine.install("alone", files, status=1)["error"]["message"]
    package = machine.install("kit", files | {"a/SKILL.md": skill("a")})
    assert (package["kind"], package["dependencies"]) == ("skills", "none")
    assert reason in package["left_out"][0]["reason"]


def test_a_repos_development_files_are_no_dependencies(machine):
    files = {
        "skills/a/SKILL.md": skill("a"),
        "pyproject.toml": "[tool.ruff]\nline-length = 100",
        "setup.cfg": "[flake8]\nmax-line-length = 100",
        "setup.py": "print('Welcome')",
        "tests/requirements.txt": "pytest",
        "skills/a/scripts/test_a.py": '# /// script\n# dependencies = ["pytest"]\n# ///',
        "skills/a/examples/demo.py": '# /// script\n# dependencies = ["flask"]\n# ///',
        "skills/b/SKILL.md": skill("b"),
        "skills/b/requirements.txt": "unpicked",
    }
    files |= package_json(devDependencies={"prettier": "3"}, scripts={"prepare": "husky"})
    assert machine.install("kit", files, "--skill", "a")["declared"] == []


def test_a_project_that_takes_its_version_from_git_is_given_one(machine, index):
    index.add_wheel("hatch-vcs", files={"hatch_vcs.py": ""})
    files = python_project() | {"on-build.sh": 'test "$SETUPTOOLS_SCM_PRETEND_VERSION" = 2.5'}
    files["pyproject.toml"] = files["pyproject.toml"].replace("requires = []", 'requires = ["hatch-vcs"]')
    git(source := machine.source("kit", files), "tag", "v2.5")
    assert machine.json("pkg", "install", source, "--ref", "v2.5", "--yes")["commands"] == ["greet"]


def test_a_command_only_package_gets_a_skill_outside_its_tree(machine):
    package = machine.install(
        "kit", shell_project() | {"README.md": "---\nname: other\n---\nShears alpacas."}
    )
    [found] = machine.json("skill", "search", "alpacas")["skills"]

    assert (found["id"], found["tier"], package["skills"], package["companion"]) == (
        "kit",
        "package",
        [],
        "kit",
    )
    assert not Path(found["path"]).is_relative_to(package["path"])
    machine.orkas("pkg", "alias", "kit", "greet", "hail")
    assert '"command": "hail"' in machine.orkas("skill", "show", "kit").stdout


@pytest.mark.parametrize(("place", "ids"), [("skills/a", ["a"]), (".github/skills/a", ["a", "kit"])])
def test_a_skill_for_the_repos_developers_does_not_stand_for_its_commands(machine, place, ids):
    assert machine.install("kit", shell_project() | {f"{place}/SKILL.md": skill("a")})["kind"] == "both"
    assert list(machine.skills()) == ids


@pytest.mark.parametrize(
    "scripts",
    [{"postinstall": "maker"}, {"prepare": "true build/hooks", "build": "npm run make", "make": "maker"}],
)
def test_a_node_script_gets_the_development_tool_that_it_names(machine, index, scripts):
    program("npm")
    index.add_npm("maker", files={"run": "#!/bin/sh\necho 'console.log(1)' > cli.js"}, bin={"maker": "run"})
    machine.install(
        "kit", package_json(bin="cli.js", scripts=scripts, devDependencies={"maker": "1"}), "--yes"
    )
    assert machine.shim("tool") == "1"


def test_a_command_that_only_its_build_names_can_be_given_an_alias(machine, index):
    index.add_installed("setuptools")
    machine.install("kit", PYTHON["setup.py"] | {"tool.py": MODULE}, "--alias", "tool=mine", "--yes")
    assert machine.shims() == ["mine"]
