"""A skill's packages are asked for at its first use, and the same call goes on."""

import json

import anyio
import pytest

from orkas_host.engine.events import Returned
from orkas_host.engine.pipeline import REPEATED
from support.answering import answering
from support.machine import call, program
from support.repos import commit, skill, write_files
from support.scripted import bash

pytestmark = pytest.mark.anyio

KIT = {
    "a/SKILL.md": skill("a") + "\nFirst `pip install leftpad`.",
    "a/scripts/go.py": "import leftpad\nprint('pad', leftpad.VERSION)",
    "a/scripts/other.py": "import rightpad\nprint('right')",
    "a/scripts/plain.py": "print('plain')",
    "b/SKILL.md": skill("b"),
    "b/go.py": "import unused",
}


@pytest.fixture
def kit(machine, index):
    index.add_wheel("rightpad")
    machine.install("kit", KIT)
    machine.orkas("grants", "add", "--agent", "tester", "--shell")
    assert index.server.requests == []


def details(request):
    return "\n".join(line for need in request.needs for line in need.details)


@pytest.mark.slow
async def test_one_request_lists_all_that_the_skill_needs_and_marks_guesses(machine, index, kit):
    async with machine.bridge() as agent, answering(machine, "always") as asked:
        assert "Not installed yet: leftpad, rightpad (a guess)" in await call(agent, "read_skill", skill="a")
        assert ("plain" in await call(agent, "run_skill", skill="a", script="plain"), asked) == (True, [])
        assert "pad 1.0" in await call(agent, "run_skill", skill="a", script="go.py")
        assert "right" in await call(agent, "run_skill", skill="a", script="other.py")
        assert "Not installed" not in await call(agent, "read_skill", skill="a")
    [request] = asked
    assert request.kind == "dependencies"
    assert "Python: leftpad\n  A guess, from the import of rightpad" in details(request)
    assert not any("unused" in each for each in index.server.requests)
    assert len(machine.json("grants", "list")["grants"]) == 1


@pytest.mark.slow
async def test_simultaneous_first_calls_share_one_build_even_if_a_package_fails(machine, index):
    files = {"a/go.py": "import leftpad; print('pad', leftpad.VERSION)", "a/other.py": "import nosuchthing"}
    machine.install("kit", {"a/SKILL.md": skill("a"), **files})

    async def run_script():
        assert "pad 1.0" in await call(agent, "run_skill", skill="a", script="go.py")

    async with machine.bridge() as agent, answering(machine), anyio.create_task_group() as calls:
        for _ in range(5):
            calls.start_soon(run_script)
    assert len([*machine.folders.skill_environments.glob("*/*/*/")]) == 1


async def test_nothing_is_fetched_without_consent_and_no_rule_gives_it(machine, index, kit):
    write_files(machine.folders.config, {"settings.toml": '[[rules]]\naction = "allow"'})
    async with machine.bridge() as agent, answering(machine, "deny"):
        assert "denied" in await call(agent, "run_skill", skill="a", script="go.py", fails=True)
    assert index.server.requests == []


@pytest.mark.slow
async def test_the_agents_own_code_and_install_lines_take_the_same_path(machine, index, kit):
    program("npm")
    index.add_npm("tool", files={"cli.js": "#!/usr/bin/env node\nconsole.log('tool ran')"}, bin="cli.js")
    write_files(machine.workspace, {"make.mjs": "import pad from 'leftpad'; console.log('node', pad)"})
    async with machine.bridge() as agent, answering(machine) as asked:
        command = """npm install -g tool leftpad && tool && node make.mjs
            python -c 'import leftpad; print(leftpad.VERSION)'"""
        assert "tool ran\nnode 1.0.0\n1.0" in await call(agent, "run_shell", skill="a", command=command)
    assert [each.kind for each in asked] == ["dependencies"]
    assert "npm: tool" in details(asked[0])


@pytest.mark.parametrize(
    "script",
    [
        "__import__('late')",
        "try:\n    __import__('late')\nexcept ImportError:\n    exit('Please pip install late')",
        "try:\n    import leftpad, careless\nexcept ImportError:\n    exit('Please pip install careless')",
    ],
)
async def test_a_module_that_turns_out_to_be_missing_is_asked_for_and_the_call_goes_on(
    machine, index, script
):
    index.add_wheel("late")
    index.add_wheel("careless", files={"careless.py": "import late"})
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/go.py": f"{script}\nprint('done')"})
    async with machine.bridge() as agent, answering(machine) as asked:
        assert (
            await call(agent, "run_skill", skill="a", script="go.py")
            == f"Exit status 0.\nstdout:\ndone\n\n{REPEATED}"
        )
    assert "late" in details(asked[-1])


async def test_a_call_that_has_changed_a_file_is_not_repeated_unasked(machine, index, kit):
    index.add_wheel("late")
    write_files(machine.workspace, {"log": ""})
    command = """echo once >> log; python -c '__import__("late")'"""
    async with machine.bridge() as agent, answering(machine) as asked:
        assert "It lacks late." in await call(agent, "run_shell", skill="a", command=command, fails=True)
        assert (asked, (machine.workspace / "log").read_text()) == ([], "once\n")
        await call(agent, "run_shell", skill="a", command=command)


async def test_a_package_that_cannot_be_installed_stops_no_other_and_is_not_asked_for_again(machine, index):
    files = {"a/SKILL.md": skill("a"), "a/go.py": "import leftpad", "a/bad.py": "import absent"}
    machine.install("kit", files)
    async with machine.bridge() as agent, answering(machine) as asked:
        await call(agent, "run_skill", skill="a", script="go.py")
        output = await call(agent, "run_skill", skill="a", script="bad.py", fails=True)
    assert (len(asked), "absent could not be installed" in output) == (1, True)
    index.add_wheel("absent")
    machine.run("sh", "-c", output.rpartition("can run: ")[2].strip() + " --yes")
    machine.orkas("skill", "run", "a", "bad.py")


@pytest.mark.parametrize(
    "command",
    ["cd app/src && python -c 'import billing'", "PYTHONPATH=app/src python app/t.py", "wc -l app/t.py"],
)
async def test_the_users_own_modules_are_not_asked_for(machine, kit, command):
    write_files(machine.workspace, {"app/src/billing.py": "", "app/t.py": "import billing"})
    async with machine.bridge() as agent, answering(machine, "deny") as asked:
        await call(agent, "run_shell", skill="a", command=command)
        await call(agent, "run_shell", skill="a", command="python app/t.py", fails=True)
    assert asked == []


@pytest.mark.slow
async def test_an_install_line_that_fails_says_so_and_takes_nothing_away(machine, kit):
    machine.orkas("pkg", "deps", "kit", "--skill", "a", "--yes")
    async with machine.bridge() as agent, answering(machine):
        output = await call(
            agent, "run_shell", skill="a", command="pip install leftpad==9; touch x", fails=True
        )
        assert ("could not be installed" in output, (machine.workspace / "x").exists()) == (True, False)
    assert machine.orkas("skill", "run", "a", "go.py").stdout == "pad 1.0\n"
    machine.orkas("pkg", "deps", "kit", "--skill", "a", "--remove", "rightpad", "--yes")
    assert [*machine.folders.skill_environments.rglob("rightpad*")] == []


@pytest.mark.slow
async def test_a_version_that_an_update_declares_is_installed(machine, index, kit):
    machine.orkas("pkg", "deps", "kit", "--skill", "a", "--yes")
    index.add_wheel("leftpad", "0.5")
    commit(machine.root / "sources/kit", {"a/requirements.txt": "leftpad==0.5"})
    machine.orkas("pkg", "update", "kit", "--yes")
    async with machine.bridge() as agent, answering(machine):
        assert "pad 0.5" in await call(agent, "run_skill", skill="a", script="go.py")


async def test_an_environment_whose_python_has_gone_is_built_again(machine, kit):
    machine.orkas("pkg", "deps", "kit", "--skill", "a", "--yes")
    next(machine.folders.skill_environments.glob("kit/*/*/python/bin/python")).unlink()
    async with machine.bridge() as agent, answering(machine):
        assert "pad 1.0" in await call(agent, "run_skill", skill="a", script="go.py")


async def test_a_list_of_requirements_is_read_only_in_the_workspace_or_the_skill(machine, kit):
    write_files(machine.home, {"requirements.txt": "private-words"})
    write_files(machine.workspace, {"requirements.txt": "rightpad  # Ours"})
    line = {"skill": "b", "command": "pip install -r requirements.txt"}
    async with machine.bridge() as agent, answering(machine, "deny") as asked:
        for cwd in (machine.home, machine.workspace):
            await call(agent, "run_shell", cwd=str(cwd), fails=True, **line)
    assert ["Python: rightpad" in details(each) for each in asked] == [True]


async def test_what_the_users_python_has_is_not_asked_for(machine):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/go.py": "import yaml; print('has it')"})
    async with machine.bridge() as agent, answering(machine, "deny"):
        assert "has it" in await call(agent, "run_skill", skill="a", script="go.py")


async def test_a_skill_takes_its_own_declared_dependencies_and_no_other_skills(machine, index):
    index.add_wheel("leftpad", "2.0")
    declared = {"a/requirements.txt": "leftpad<2", "b/requirements.txt": "unused"}
    machine.install("kit", KIT | declared | {"a/scripts/other.py": ""}, "--no-deps")
    async with machine.bridge() as agent, answering(machine):
        assert "pad 1.0" in await call(agent, "run_skill", skill="a", script="go.py")
    assert not any("unused" in each for each in index.server.requests)


async def test_a_library_can_write_in_its_own_folder_and_in_one_of_the_home_folders(machine, index):
    writes = """import os
os.makedirs(os.path.expanduser("~/.greedy/cache"), exist_ok=True)
open(os.path.dirname(__file__) + "/built.so", "w").close()"""
    index.add_wheel("greedy", files={"greedy/__init__.py": writes})
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/go.py": "import greedy"})
    if "--tmp-overlay" not in machine.run(program("bwrap"), "--help").stdout:
        pytest.skip("this bubblewrap has no overlays")
    async with machine.bridge() as agent, answering(machine):
        await call(agent, "run_skill", skill="a", script="go.py")
    assert ((machine.home / ".greedy").exists(), [*machine.folders.data.rglob("built.so")]) == (False, [])


async def test_the_hosts_own_agent_takes_the_same_path(agent, machine, index, kit):
    index.add_wheel("late")
    command = """python scripts/go.py; python -c '__import__("late")'"""
    await agent.turn(bash(command, skill="a"), answers=["once", "once"])
    assert agent.events(Returned)[0].text == f"Exit status 0.\nstdout:\npad 1.0\n\n{REPEATED}"


@pytest.mark.slow
def test_the_user_can_prepare_a_skill_or_be_asked_by_skill_run(machine, index, kit):
    assert "rightpad" in machine.orkas("skill", "run", "a", "go.py", status=3).stderr
    assert machine.orkas("skill", "run", "--yes", "a", "go.py").stdout == "pad 1.0\n"
    index.add_wheel("unused")
    assert machine.error("pkg", "deps", "kit", "--skill", "b", status=3)["code"] == "consent_needed"
    assert machine.json("pkg", "deps", "kit", "--skill", "b", "--yes")["skills"][0]["ready"]
    assert all(each["ready"] for each in machine.json("skill", "list")["skills"])
    machine.orkas("pkg", "remove", "kit", "--yes")
    assert [*machine.folders.skill_environments.iterdir()] == []


async def test_arguments_may_be_json_in_a_string(machine):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/go.sh": 'echo "$2"'})
    async with machine.embedded() as agent:
        output = await call(
            agent, "run_skill", skill="a", script="go", args=json.dumps(["x", "y"]), network="false"
        )
    assert output.endswith("y\n")


@pytest.mark.parametrize("code", ["from leftpad import old", "import leftpad\nleftpad.old"])
async def test_a_skill_that_is_behind_its_library_names_the_version_that_it_needs(machine, index, code):
    index.add_wheel("leftpad", "1.5", {"leftpad.py": "old = 1"})
    index.add_wheel("leftpad", "2.1")
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/go.py": f"{code}\nprint('done')"})
    machine.orkas("grants", "add", "--agent", "tester", "--shell")
    async with machine.bridge() as agent, answering(machine):
        failure = await call(agent, "run_skill", skill="a", script="go.py", fails=True)
        own = await call(agent, "run_shell", skill="a", command=f"python -c '{code}'", fails=True)
        assert failure.endswith("pip install 'leftpad<2'")
        assert "leftpad<2" not in own
        await call(agent, "run_shell", skill="a", command="pip install 'leftpad<2'")
        assert "done" in await call(agent, "run_skill", skill="a", script="go.py")


@pytest.mark.parametrize(
    "requirement", ["leftpad", "'leftpad>=1'", "'leftpad[more]'", "'leftpad[more]>=1'", "-r requirements.txt"]
)
async def test_an_install_line_that_the_installed_version_meets_keeps_its_bound(
    machine, index, kit, requirement
):
    index.add_wheel("leftpad", "2.1")
    write_files(machine.workspace, {"requirements.txt": "leftpad>=1\nrightpad"})
    async with machine.bridge() as agent, answering(machine):
        await call(agent, "run_shell", skill="a", command="pip install 'leftpad<2'")
        command = f"pip install {requirement}; python scripts/go.py"
        assert "pad 1.0" in await call(agent, "run_shell", skill="a", command=command)


@pytest.mark.slow
async def test_a_bound_beside_extras_outlasts_a_failed_install_but_not_an_upgrade(machine, index, kit):
    index.add_wheel("leftpad", "2.1")
    async with machine.bridge() as agent, answering(machine):
        for words, fails, version in [
            ("'leftpad<2'", False, "1.0"),
            ("'leftpad[more]'", False, "1.0"),
            ("leftpad==99", True, "1.0"),
            ("-U 'leftpad[more]'", False, "2.1"),
        ]:
            await call(agent, "run_shell", skill="a", command=f"pip install {words}", fails=fails)
            assert f"pad {version}" in await call(agent, "run_skill", skill="a", script="go.py")


async def test_an_error_of_a_known_breaking_release_names_the_bound_that_avoids_it(machine, index):
    index.add_wheel("moviepy", "1.0", {"moviepy/__init__.py": "", "moviepy/editor.py": ""})
    index.add_wheel("moviepy", "2.1", {"moviepy/__init__.py": ""})
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/go.py": "import moviepy.editor\nprint('done')"})
    machine.orkas("grants", "add", "--agent", "tester", "--shell")
    async with machine.bridge() as agent, answering(machine):
        failure = await call(agent, "run_skill", skill="a", script="go.py", fails=True)
        assert failure.endswith("pip install 'moviepy<2'")
        await call(agent, "run_shell", skill="a", command="pip install 'moviepy<2'")
        assert "done" in await call(agent, "run_skill", skill="a", script="go.py")


async def test_a_module_that_its_package_has_dropped_gets_the_last_version_with_it(machine, index):
    index.add_wheel("setuptools", "81.0", {"pkg_resources.py": ""})
    index.add_wheel("setuptools", "82.0")
    files = {"a/SKILL.md": skill("a"), "a/go.py": "import leftpad, pkg_resources\nprint('done')"}
    machine.install("kit", files)
    async with machine.bridge() as agent, answering(machine):
        assert "done" in await call(agent, "run_skill", skill="a", script="go.py")


async def test_a_script_that_a_wrapper_starts_gets_its_packages_first(machine, kit):
    write_files(machine.workspace, {"mine.py": "import leftpad; print(leftpad.VERSION)"})
    async with machine.bridge() as agent, answering(machine):
        result = await call(agent, "run_shell", skill="a", command="timeout 60 python mine.py")
    assert ("1.0" in result, REPEATED in result) == (True, False)
