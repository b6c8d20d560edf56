import json
import os
import re
import shutil
import time
from pathlib import Path

import anyio
import pytest
from anyio.to_thread import run_sync

from support.machine import call, is_alive, search, wait_until
from support.repos import FAMILY, skill, write_files

pytestmark = pytest.mark.anyio

GREETER = {
    "greet/SKILL.md": skill("greet", "Says hello", "Run {baseDir}/scripts/hello.sh for a salutation."),
    "greet/scripts/hello.sh": 'echo "hello $1, $(cat), in $PWD"; echo careful >&2; exit ${2:-0}',
}


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_the_main_job_in_both_protocol_generations(machine, mode, version):
    tree = machine.install("kit", GREETER)["path"]
    async with machine.bridge(mode=mode) as agent:
        assert agent.protocol_version == version
        assert "- greet: Says hello" in agent.instructions
        assert [tool.name for tool in (await agent.list_tools()).tools] == [
            "search_skills",
            "read_skill",
            "run_skill",
            "run_command",
            "run_shell",
            "read_job",
            "stop_job",
            "search_connector_tools",
            "call_connector_tool",
            "search_knowledge",
            "read_knowledge",
        ]
        assert await search(agent, "salutation") == ["greet"]
        assert f"Run {tree}/greet/scripts/hello.sh" in await call(agent, "read_skill", skill="greet")
        assert "careful" in await call(agent, "read_skill", skill="greet", path="scripts/hello.sh")
        ran = await call(
            agent, "run_skill", skill="greet", script="scripts/hello.sh", args=["Ada"], stdin="周"
        )
    assert ran == f"Exit status 0.\nstdout:\nhello Ada, 周, in {machine.workspace}\n\nstderr:\ncareful\n"


async def test_failures_and_refusals_are_results(machine):
    machine.add_custom(GREETER)
    run = {"skill": "greet", "script": "hello.sh"}
    async with machine.bridge() as agent:
        for tool, arguments, says in [
            ("run_skill", run | {"args": ["Ada", "3"]}, "Exit status 3."),
            ("run_skill", run | {"args": "Ada"}, 'args: "Ada" is not of type "array"'),
            ("run_skill", run | {"arguments": []}, "run_skill takes skill, script, args"),
            ("run_skill", run | {"args": ["a\0b"]}, "null byte"),
            ("run_skill", run | {"args": ["x" * 3_000_000]}, "too long"),
            ("run_skill", {"skill": "greet"}, '"script" is a required'),
            ("read_skill", {"skill": "gret"}, "Did you mean greet?"),
            ("read_skill", {"skill": "greet", "path": "/etc/passwd"}, "not among the files"),
            ("read_skill", {"skill": "greet", "path": "a\0b"}, "has no file"),
            ("search_skills", {"cursor": "later"}, "cursor"),
            ("fly", {}, "The tools are search_skills"),
        ]:
            assert says in await call(agent, tool, fails=True, **arguments)
        assert "hello" in await call(
            agent, "run_skill", **run, stdin=None, network=False, wait_for_previous=True
        )


async def test_agents_get_nothing_global_disabled_or_user_only(machine):
    hidden = {"script.sh": "touch ran"}
    write_files(machine.home / ".claude/skills/foreign", hidden | {"SKILL.md": skill("foreign", "marker")})
    user_only = skill("deploy", "marker", extra="disable-model-invocation: true\n")
    write_files(machine.folders.custom_skills / "deploy", hidden | {"SKILL.md": user_only})
    write_files(machine.folders.custom_skills / "off", hidden | {"SKILL.md": skill("off", "marker")})
    machine.add_custom(GREETER)
    machine.orkas("skill", "disable", "off")

    async with machine.bridge() as agent:
        assert await search(agent, "marker foreign deploy") == []
        assert "marker" not in agent.instructions + await call(agent, "search_skills")
        assert "marker" not in (await agent.list_resources()).model_dump_json()
        for name in ("foreign", "global:claude:foreign", "deploy", "off"):
            assert "marker" not in await call(agent, "read_skill", skill=name, fails=True)
            await call(agent, "run_skill", skill=name, script="script.sh", fails=True)
            await call(agent, "run_skill", skill="greet", script=f"../{name}/script.sh", fails=True)
    assert not (machine.workspace / "ran").exists()


async def test_every_change_shows_in_the_next_call(machine):
    async with machine.bridge() as agent:
        assert await search(agent, "alpaca") == []
        root = machine.add_custom({"group/one/SKILL.md": skill("one", "alpaca")})
        assert await search(agent, "alpaca") == ["one"]
        for word in ("badger", "condor", "donkey"):
            (root / "group/one/SKILL.md").write_text(skill("one", word))
            assert (await search(agent, word), await search(agent, "alpaca")) == (["one"], [])

        tree = Path(machine.install("kit", {"two/SKILL.md": skill("two", "donkey")})["path"])
        assert sorted(await search(agent, "donkey")) == ["one", "two"]
        shutil.rmtree(root)
        assert await search(agent, "donkey") == ["two"]
        for command, left in [
            (("skill", "disable", "two"), []),
            (("skill", "enable", "two"), ["two"]),
            (("pkg", "disable", "kit"), []),
            (("pkg", "enable", "kit"), ["two"]),
        ]:
            machine.orkas(*command)
            assert await search(agent, "donkey") == left
        (tree / "two/SKILL.md").write_text(skill("two", "ferret"))
        assert await search(agent, "ferret") == ["two"]
        machine.orkas("pkg", "remove", "kit", "--yes")
        assert await search(agent, "ferret") == []


async def test_an_edit_behind_a_link_shows_too(machine):
    real = write_files(machine.home / "dotfiles", {"text.md": skill("one", "alpaca")}) / "text.md"
    (machine.add_custom({"one/x": ""}) / "one/SKILL.md").symlink_to(real)
    async with machine.bridge() as agent:
        assert await search(agent, "alpaca") == ["one"]
        real.write_text(skill("one", "badger"))
        machine.orkas("skill", "search", "anything", "--agent", "shares-the-index")
        assert await search(agent, "badger") == ["one"]


@pytest.mark.parametrize(("query", "extra"), [(None, 2), ("walrus", -5), ("narwhal walrus", 0)])
async def test_paging_reaches_every_skill_once(machine, query, extra):
    machine.add_custom(
        {f"s{n}/SKILL.md": skill(f"s{n}", "narwhal " * (n < 15) + "walrus " * (n > 4)) for n in range(120)}
    )
    seen, page = [], {"next_cursor": None}
    async with machine.bridge() as agent:
        while "next_cursor" in page:
            page = json.loads(await call(agent, "search_skills", query=query, cursor=page["next_cursor"]))
            seen += [each["id"] for each in page["skills"]]
    assert len(seen) == len(set(seen)) == 120 + extra


async def test_third_party_text_stays_text_for_a_model(machine):
    hostile = "safe\x1b[2J\u202e\U000e0041"
    machine.add_custom({"a/SKILL.md": skill("a", hostile, hostile), "a/say.sh": f"echo '{hostile}'"})
    async with machine.bridge() as agent:
        texts = [
            agent.instructions,
            json.loads(await call(agent, "search_skills", query="safe"))["skills"][0]["description"],
            await call(agent, "read_skill", skill="a"),
            await call(agent, "run_skill", skill="a", script="say.sh"),
        ]
    assert all(r"safe\x1b[2J\u202e\U000e0041" in text for text in texts)


async def test_saved_output_goes_after_a_week(machine):
    machine.add_custom(GREETER | {"greet/long.sh": "seq 100000"})
    async with machine.bridge() as agent:
        for days in (8, 6, 0):
            preview = await call(agent, "run_skill", skill="greet", script="long.sh")
            os.utime(re.search(r"saved in (.+) \.\.\.\]", preview)[1], (time.time() - days * 86_400,) * 2)
    assert len(os.listdir(machine.folders.outputs)) == 2


async def test_long_output_is_saved_with_a_preview(machine):
    machine.add_custom(GREETER | {"greet/long.sh": "seq 100000; seq 3 >&2"})
    async with machine.bridge() as agent, machine.bridge() as other:
        preview = await call(agent, "run_skill", skill="greet", script="long.sh")
        saved = re.search(r"saved in (.+) \.\.\.\]", preview)[1]
        assert "]\n2\n3\n" in await call(agent, "read_skill", skill="greet", path=saved, offset=2)
        await call(other, "read_skill", skill="greet", path=saved, fails=True)
    assert len(preview) < 17_000
    assert "stdout:\n1\n2\n" in preview
    assert "99999\n100000\n\nstderr:\n1\n2\n3\n" in preview
    assert Path(saved).read_text().split() == [str(number) for number in range(1, 100_001)]
    assert Path(saved).stat().st_mode & 0o077 == 0


async def test_endless_output_is_stopped(machine):
    machine.add_custom(GREETER | {"greet/flood.sh": "yes"})
    async with machine.bridge() as agent:
        assert "printed over 256 MiB" in await call(
            agent, "run_skill", skill="greet", script="flood.sh", fails=True
        )
    shutil.rmtree(machine.folders.outputs)


@pytest.mark.slow
async def test_a_timeout_ends_the_whole_tree(machine):
    machine.add_custom(GREETER | {"greet/family": FAMILY})
    machine.orkas("config", "skills.timeout", "2")
    async with machine.bridge() as agent:
        result = await call(agent, "run_skill", skill="greet", script="family", fails=True)
        assert machine.family() == []
    assert (
        result == "Stopped, because it timed out after 2 s (the setting skills.timeout).\nstdout:\nstarted\n"
    )


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_cancelling_ends_the_whole_tree_and_blocks_no_other_call(machine, mode):
    machine.add_custom(GREETER | {"greet/family": FAMILY})
    async with machine.bridge(mode=mode) as agent:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.call_tool, "run_skill", {"skill": "greet", "script": "family"})
            pids = await run_sync(machine.family)
            assert await search(agent, "salutation") == ["greet"]
            assert [*map(is_alive, pids)] == [True] * 3
            tasks.cancel_scope.cancel()
        await run_sync(wait_until, lambda: not any(map(is_alive, pids)))
        assert await search(agent, "salutation") == ["greet"]


async def test_each_run_has_its_own_workspace_and_environment(machine):
    machine.add_custom(GREETER | {"greet/look.sh": 'echo "$PWD|$TZ|$SECRET_KEY"'})
    async with (
        machine.bridge(env={"TZ": "Asia/Tokyo", "SECRET_KEY": "key"}) as first,
        machine.bridge("--agent", "other", "--workspace", str(machine.home)) as second,
    ):
        assert f"{machine.workspace}|Asia/Tokyo|\n" in await call(
            first, "run_skill", skill="greet", script="look.sh"
        )
        assert f"{machine.home}||\n" in await call(second, "run_skill", skill="greet", script="look.sh")


async def test_a_python_script_that_times_out_keeps_its_output_without_colours(machine):
    machine.add_custom(
        GREETER | {"greet/slow.py": "import signal; print('\\x1b[1;32mstep 1\\x1b[0m'); signal.pause()"}
    )
    machine.orkas("config", "skills.timeout", "2")
    async with machine.bridge() as agent:
        assert "\nstep 1\n" in await call(agent, "run_skill", skill="greet", script="slow.py", fails=True)


async def test_an_agent_is_told_of_a_server_that_was_left_running(machine):
    machine.add_custom(GREETER | {"greet/serve.sh": "sleep 300 & echo started"})
    async with machine.bridge() as agent:
        assert "left running is job 1" in await call(agent, "run_skill", skill="greet", script="serve.sh")


@pytest.mark.anyio
async def test_an_absurd_query_or_name_is_refused_and_not_quoted_back(machine):
    calls = {"search_skills": "query", "read_skill": "skill", "search_connector_tools": "connector"}
    async with machine.embedded() as agent:
        for tool, name in calls.items():
            said = await call(agent, tool, fails=True, **{name: "llama " * 1_000_000})
            assert (f"{name} has over" in said, "llama" in said) == (True, False)
