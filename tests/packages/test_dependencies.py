"""The environments that skills' scripts run in, and the user's index settings."""

import json
import sys
from pathlib import Path

import pytest

from orkas_pkg.ecosystems import poetry
from orkas_pkg.ecosystems.npm import for_npm
from support.calls import ask_before_online_calls, waiting
from support.indexes import python_project
from support.machine import COMMANDS, call, program
from support.repos import commit, skill, write_files

SHOW = "import leftpad; print(leftpad.VERSION)"


def needing(name, requirements, script=SHOW):
    files = {"SKILL.md": skill(name), "scripts/go.py": script, "requirements.txt": requirements}
    return {f"skills/{name}/{file}": text for file, text in files.items() if text is not None}


def block(*dependencies, python=">=3"):
    return (
        f'# /// script\n# requires-python = "{python}"\n# dependencies = {list(dependencies)}\n# ///\n{SHOW}'
    )


def run(machine, name, script="go.py", **options):
    return machine.orkas("skill", "run", name, script, **options).stdout.strip()


@pytest.mark.parametrize(
    "files",
    [
        needing("a", "leftpad"),
        needing("a", None) | {"requirements.txt": "leftpad"},
        needing("a", None) | {"skills/a/scripts/requirements.txt": "leftpad"},
        needing("a", "\ufeff# Pads\r\n\r\nleftpad \\\r\n  >=1  # why\r\n"),
        needing("a", "leftpad\r\n".encode("utf-16")),
        needing("a", "-r ../../shared/base.txt") | {"shared/base.txt": "leftpad"},
        needing("a", None) | {"skills/a/pyproject.toml": '[project]\nname = "a"\ndependencies = ["leftpad"]'},
        needing("a", None, block("leftpad")),
        needing("a", None, "#!/usr/bin/env -S uv run --script\r\n" + block("leftpad").replace("\n", "\r\n")),
    ],
)
def test_a_script_gets_what_is_declared_for_it(machine, index, files):
    [declared] = machine.install("kit", files, "--yes")["declared"]
    assert [line.split()[0] for line in declared["requirements"]] == ["leftpad"]
    assert run(machine, "a") == "1.0"


def test_a_shell_script_and_the_project_share_the_one_virtualenv(machine, index):
    files = (
        python_project()
        | needing("a", None)
        | {"skills/a/go.sh": "python3 -c 'import greeter; greeter.main()'"}
    )
    package = machine.install(
        "kit", files | {"greeter.py": "raise SystemExit('the unbuilt source')"}, "--yes"
    )
    assert run(machine, "a", "go.sh") == "one 1.0"
    assert [path.name for path in Path(package["environment"]).iterdir()] == ["python"]


def test_skills_that_cannot_agree_each_get_their_version(machine, index):
    index.add_wheel("leftpad", "2.0")
    index.add_wheel("shared")
    files = needing("a", "leftpad==1.0", f"import shared; {SHOW}") | needing("b", "leftpad==2.0")
    machine.install(
        "kit", files | needing("c", None, block("leftpad>1")) | {"requirements.txt": "shared"}, "--yes"
    )
    assert [run(machine, name) for name in "abc"] == ["1.0", "2.0", "2.0"]


def test_one_skills_failure_is_named_and_spares_the_others(machine, index):
    machine.env["UV_PYTHON_DOWNLOADS"] = "never"
    files = (
        needing("a", "absent")
        | needing("b", "leftpad")
        | needing("c", None, block("leftpad", python="==3.99"))
    )
    package = machine.install("kit", files, "--yes", status=1)

    reasons = [each["reason"] for each in package["unmet"]]
    assert (package["dependencies"], run(machine, "b")) == ("partial", "1.0")
    assert "absent" in reasons[0]
    assert "needs Python ==3.99" in reasons[1]
    index.add_wheel("absent")
    assert len(machine.json("pkg", "deps", "kit", status=1)["unmet"]) == 1


def test_a_failed_build_installs_nothing_and_says_why(machine, index):
    files = python_project() | needing("a", None) | {"on-build.sh": "printf 'no compiler\\033[2J'; exit 1"}
    said = machine.orkas("pkg", "install", machine.source("kit", files), "--yes", "--json", status=1).stdout

    assert "no compiler" in (message := json.loads(said)["error"]["message"])
    assert "--no-deps" in message
    assert [path for path in machine.folders.data.rglob("*") if not path.is_dir()] == []


@pytest.mark.slow
def test_a_build_that_hangs_is_ended(machine, index):
    machine.orkas("config", "build.timeout", "3")
    error = machine.install("kit", python_project() | {"on-build.sh": "read x; sleep 300"}, "--yes", status=1)
    assert "build.timeout" in error["error"]["message"]


@pytest.mark.anyio
async def test_an_added_dependency_needs_no_request_and_can_be_removed(machine, index):
    index.add_wheel("scikit-learn", files={"sklearn.py": ""})
    machine.install("kit", needing("a", None, "import sklearn; print('loaded')"))
    machine.orkas("pkg", "deps", "kit", "--add", "scikit-learn", "--yes")
    async with machine.embedded() as agent:
        assert "loaded" in await call(agent, "run_skill", skill="a", script="go.py")

    assert machine.json("pkg", "deps", "kit", "--remove", "Scikit_Learn")["dependencies"] == "none"
    assert list((machine.folders.environments / "kit").iterdir()) == []


def test_a_script_whose_dependencies_wait_asks_for_them(machine):
    machine.install("kit", needing("a", "leftpad", "import leftpad.x"), "--no-deps")
    assert "Python: leftpad\n" in machine.orkas("skill", "run", "a", "go.py", status=3).stderr


@pytest.mark.parametrize(
    "typed",
    ["-r/etc/passwd", "a b", "./here", "npm:--global", "x @ file:///x", "x @ https://me:key@host.invalid/x"],
)
def test_what_is_not_a_dependency_is_refused(machine, typed):
    machine.install("kit", needing("a", None))
    error = machine.error("pkg", "deps", "kit", f"--add={typed}", "--yes")
    assert error["code"] == "bad_dependency"
    assert "key" not in error["message"]


@pytest.mark.slow
def test_node_scripts_find_their_skills_modules_and_added_ones(machine, index):
    program("npm")
    index.add_npm("leftpad", "2.0.0")
    index.add_npm("docx")
    machine.env["ORKAS_HOME"] = str(machine.root / "it's mine")
    files = {
        **{f"{name}/SKILL.md": skill(name) for name in "ab"},
        "a/package.json": '{"dependencies": {"leftpad": "1"}}',
        "a/go.js": "console.log(require('leftpad'), require('docx'))",
        "b/scripts/package.json": '{"dependencies": {"leftpad": "2"}}',
        "b/scripts/go.mjs": "import pad from 'leftpad'; import docx from 'docx'; console.log(pad, docx)",
    }
    machine.install("kit", files, "--yes")
    asked = machine.orkas("skill", "run", "b", "go.mjs", status=3).stderr
    assert ("docx" in asked, "leftpad" in asked) == (True, False)
    machine.orkas("pkg", "deps", "kit", "--add", "npm:docx@1", "--yes")
    assert [run(machine, "a", "go.js"), run(machine, "b", "go.mjs")] == ["1.0.0 1.0.0", "2.0.0 1.0.0"]


@pytest.mark.parametrize("way", ["variable", "old file", "named file", "extra", "links", "folder", "uv"])
def test_pips_index_settings_are_honoured(machine, index, way):
    wheel = index.add_wheel("leftpad", "2.0")
    (empty := machine.root / "empty").mkdir()
    url, conf = f"{index.url}/simple", ".config/pip/pip.conf"
    files, variables = {
        "variable": ({}, {"PIP_INDEX_URL": url}),
        "old file": ({conf: "", ".pip/pip.conf": f"\ufeff[install]\r\nindex_url: {url}\r\n"}, {}),
        "named file": (
            {"my.ini": f"[global]\nindex-url={url}"},
            {"PIP_CONFIG_FILE": str(machine.home / "my.ini")},
        ),
        "extra": (
            {conf: f"[global]\nindex-url = {url}\nextra-index-url =\n  {empty.as_uri()}\n  /absent"},
            {},
        ),
        "links": ({conf: f"[global]\nno-index = true\nfind-links = /absent {wheel.parent}"}, {}),
        "folder": (
            {
                "pypi/simple/leftpad/index.html": f'<a href="../../{wheel.name}">{wheel.name}</a>',
                f"pypi/{wheel.name}": wheel.read_bytes(),
            },
            {"PIP_INDEX_URL": (machine.home / "pypi/simple").as_uri()},
        ),
        "uv": ({".config/uv/uv.toml": f'[[index]]\nurl = "{url}"\ndefault = true', conf: ""}, {}),
    }[way]
    write_files(machine.home, {conf: f"[global]\nindex-url = {index.url}/nothing"} | files)
    machine.env |= variables

    machine.install("kit", needing("a", "leftpad") | {"uv.toml": "no-index = true"}, "--yes")
    assert run(machine, "a") == "2.0"


@pytest.mark.parametrize("place", ["url", "netrc"])
def test_an_index_login_is_used_and_never_shown_or_stored(machine, index, place):
    index.require_login("me:s3cr3t-marker")
    if place == "url":
        machine.env["PIP_INDEX_URL"] = index.url.replace("//", "//me:s3cr3t-marker@") + "/simple"
    else:
        write_files(machine.home, {".netrc": "machine 127.0.0.1 login me password s3cr3t-marker"})
    machine.install("kit", python_project(), "--yes")
    telling = python_project() | {"on-build.sh": 'echo "$UV_INDEX_URL" s3cr3t-$(echo marker); exit 1'}
    said = machine.install("other", telling, "--yes", status=1)["error"]["message"]

    assert f"{index.url}/simple ***" in said
    stored = [path.read_bytes() for path in (machine.root / "orkas").rglob("*") if path.is_file()]
    assert not any(b"s3cr3t-marker" in data for data in stored)


def test_npm_gets_the_login_of_a_private_registry_alone(machine):
    lines = [
        "@acme:registry = https://npm.acme.invalid/repo/ ; ours",
        "//npm.acme.invalid/:_authToken=${ACME}",
        "//npm.acme.invalid.other.invalid/:_authToken=other",
        "registry=https://npmjs.invalid",
        "//npmjs.invalid/:_authToken=publishes",
        "script-shell=/bin/false",
    ]
    write_files(machine.home, {".npmrc": "\r\n".join(lines)})
    assert for_npm({"ACME": "reads", "NPM_CONFIG_STRICT_SSL": "false"}).variables == {
        "npm_config_@acme:registry": "https://npm.acme.invalid/repo/",
        "npm_config_registry": "https://npmjs.invalid",
        "npm_config_strict-ssl": "false",
        "npm_config_logs-max": "0",
        "npm_config_//npm.acme.invalid/:_authToken": "reads",
    }


def test_a_private_npm_registry(machine, index):
    program("npm")
    index.server.authorization = "Bearer reads"
    with (machine.home / ".npmrc").open("a") as file:
        print(f"{index.url.removeprefix('http:')}/:_authToken=reads", file=file)
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/go.js": "console.log(require('leftpad'))"})
    machine.orkas("pkg", "deps", "kit", "--add", "npm:leftpad", "--yes")
    assert run(machine, "a", "go.js") == "1.0.0"


def test_a_login_in_an_npm_registrys_url_is_not_stored(machine, index):
    program("npm")
    index.require_login("me:s3cr3t-marker")
    write_files(machine.home, {".npmrc": f"registry={index.url.replace('//', '//me:s3cr3t-marker@')}/npm"})
    machine.install(
        "kit", {"a/SKILL.md": skill("a"), "a/package.json": '{"dependencies": {"leftpad": "1"}}'}, "--yes"
    )
    assert not any(
        b"marker" in path.read_bytes() for path in (machine.root / "orkas").rglob("*") if path.is_file()
    )


def test_without_node_the_python_dependencies_are_still_installed(machine, index):
    machine.env["PATH"] = str(COMMANDS)
    files = needing("a", "leftpad") | {"skills/a/package.json": '{"dependencies": {"leftpad": "1"}}'}
    [unmet] = machine.install("kit", files, "--yes", status=1)["unmet"]
    assert ("needs Node.js" in unmet["reason"], run(machine, "a")) == (True, "1.0")


@pytest.mark.slow
@pytest.mark.parametrize("line", ["./lib", "lib/", "-e lib/", "greeter @ ./lib"])
def test_a_project_that_a_requirement_names_is_built_for_each_version(machine, index, line):
    def files(word):
        return {f"skills/a/lib/{path}": text for path, text in python_project(word).items()}

    script = needing("a", line, "import greeter; greeter.main()")
    source = Path(machine.install("kit", script | files("one"), "--yes")["source"])
    commit(source, files("two"))
    machine.orkas("pkg", "update", "kit")
    assert run(machine, "a") == "two 1.0"


def test_what_the_user_added_to_the_tree_stays_out_of_a_build(machine, index):
    package = machine.install("kit", python_project() | {"on-build.sh": "test ! -e .env"}, "--no-deps")
    write_files(Path(package["path"]), {".env": "KEY=mine"})
    assert machine.json("pkg", "deps", "kit", "--yes")["dependencies"] == "installed"


@pytest.mark.slow
def test_an_agents_own_code_can_use_what_was_added(machine, index):
    program("npm")
    machine.install("kit", needing("a", None))
    assert "orkas pkg deps kit" in machine.orkas("pkg", "exec", "kit", "--", "true", status=1).stderr
    assert "Did you mean kit?" in machine.error("pkg", "deps", "a")["message"]
    machine.orkas("pkg", "deps", "kit", "--add", "leftpad", "--add", "npm:leftpad", "--yes")
    write_files(
        machine.workspace, {"mine.py": SHOW, "mine.mjs": "import pad from 'leftpad'; console.log(pad)"}
    )

    assert "pkg exec" not in machine.orkas("skill", "show", "a").stdout
    assert machine.orkas("pkg", "exec", "kit", "--", "python", "mine.py").stdout == "1.0\n"
    assert machine.orkas("pkg", "exec", "kit", "node", "mine.mjs").stdout == "1.0.0\n"


def test_the_users_own_code_can_use_what_a_skill_has_installed(machine, index):
    machine.install("kit", needing("a", None))
    write_files(machine.workspace, {"mine.py": SHOW})
    assert "give kit:SKILL" in machine.orkas("pkg", "exec", "kit", "true", status=1).stderr
    advice = machine.orkas("pkg", "exec", "kit:a", "true", status=1).stderr.partition("Install them: ")[2]
    machine.run(*advice.split(), "--yes")
    assert machine.orkas("pkg", "exec", "kit:a", "--", "python", "mine.py").stdout == "1.0\n"


def test_a_skill_whose_version_could_not_be_installed_is_not_ready(machine, index):
    source = machine.source("kit", needing("a", "leftpad") | needing("b", "leftpad>999"))
    assert "Ready to run: 1 of 2 skills" in machine.orkas("pkg", "install", source, "--yes", status=1).stdout


def test_uv_creates_an_environment_that_virtualenv_refuses(machine, index):
    machine.env["ORKAS_HOME"] = str(machine.root / "with:colon")
    built = machine.install("kit", needing("a", "leftpad"), "--yes")["environment"]
    assert "\nuv = " in Path(built, "python/pyvenv.cfg").read_text()


def test_the_user_chooses_the_python(machine, index):
    machine.env["UV_PYTHON_DOWNLOADS"] = "never"
    machine.install("kit", needing("a", None, "import sys; print(sys.prefix)"))
    assert (
        "needs Python ==3.99.*" in machine.error("pkg", "deps", "kit", "--python", "3.99", "--yes")["message"]
    )
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    built = machine.json("pkg", "deps", "kit", "--python", ours, "--yes")["environment"]
    assert run(machine, "a") == f"{built}/python"
    assert machine.json("pkg", "deps", "kit", "--remove", "python")["dependencies"] == "none"


@pytest.mark.parametrize(
    "manifest",
    [
        '[tool.poetry.dependencies]\npython = "^3.9"\nleftpad = "^1.0"\n'
        'absent = {version = "1", optional = true}',
        '[tool.poetry]\npackage-mode = false\ndependencies.leftpad = "~1"\n'
        '[build-system]\nrequires = ["absent"]',
        '[project]\ndependencies = ["leftpad<2"]\n[tool.uv]\npackage = false\n'
        '[build-system]\nrequires = ["absent"]',
    ],
)
def test_a_project_that_is_no_package_gives_its_dependencies(machine, index, manifest):
    index.add_wheel("leftpad", "2.0")
    machine.install("kit", needing("a", None) | {"pyproject.toml": manifest}, "--yes")
    assert run(machine, "a") == "1.0"


@pytest.mark.parametrize(
    ("poetrys", "standard"),
    [
        ("^1.2", ">=1.2,==1.*"),
        ("^0.2.3", ">=0.2.3,==0.2.*"),
        ("~1.2.3", ">=1.2.3,==1.2.*"),
        ("1.2", "==1.2"),
        (">= 1 <2", ">=1,<2"),
        ("*", ""),
    ],
)
def test_poetrys_versions(poetrys, standard):
    assert poetry.versions(poetrys) == standard


def test_a_skills_own_source_is_never_replaced_by_the_indexs_namesake(machine):
    manifest = '[project]\ndependencies = ["leftpad"]\n[tool.uv.sources]\nleftpad = {path = "lib"}'
    package = machine.install("kit", needing("a", None) | {"skills/a/pyproject.toml": manifest})
    assert (package["declared"], package["left_out"][0]["path"]) == ([], "skills/a/pyproject.toml")


def test_a_build_writes_through_no_link_of_the_users(machine, index):
    tree = Path(machine.install("kit", needing("a", "leftpad"), "--no-deps")["path"])
    mine = write_files(machine.home, {"mine.txt": "\ufeffleftpad"}) / "mine.txt"
    (tree / "skills/a/requirements.txt").unlink()
    (tree / "skills/a/requirements.txt").symlink_to(mine)
    machine.orkas("pkg", "deps", "kit", "--yes")
    assert mine.read_text() == "\ufeffleftpad"


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_call_that_waited_through_a_rebuild_runs_in_the_new_environment(machine, index):
    ask_before_online_calls(machine)
    machine.install("kit", needing("a", "leftpad"), "--yes")
    async with (
        machine.bridge() as agent,
        waiting(machine, agent, {"skill": "a", "script": "go.py", "network": True}) as call,
    ):
        machine.orkas("pkg", "deps", "kit", "--rebuild")
        machine.orkas("approvals", "allow", call.id)
    assert call.text == "Exit status 0.\nstdout:\n1.0\n"
