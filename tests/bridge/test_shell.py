"""`run_shell`: its consent, and a skill's lines as their authors write them."""

import json
import re

import pytest

from support.answering import answering
from support.machine import call, program
from support.repos import skill, write_files

pytestmark = pytest.mark.anyio

KIT = {
    "package.json": json.dumps({"type": "module"}),
    "skills/a/SKILL.md": skill("a"),
    "skills/a/scripts/go.py": "import sys\nopen('out', 'w').write(open(sys.argv[1]).read())",
    "skills/a/scripts/go.sh": '#!/bin/bash\r\ncd "$(dirname "${BASH_SOURCE[0]}")"\r\n'
    'cat ../data/in > "$OLDPWD/out"\r\n',
    "skills/a/scripts/go.js": "if (require.main === module) "
    "require('fs').copyFileSync(process.argv[2], 'out')",
    "skills/a/resources/helpers.py": "def go(): open('out', 'w').write('data')",
    "skills/a/data/in": "data",
    "skills/a/top.py": "",
}


@pytest.fixture
def kit(machine):
    machine.install("kit", KIT)
    machine.orkas("grants", "add", "--agent", "tester", "--shell")


async def shell(agent, command, **options):
    return await call(agent, "run_shell", command=command, **options)


async def test_the_first_use_asks_each_agent_and_a_rule_for_everything_does_not_answer(machine):
    write_files(machine.folders.config, {"settings.toml": '[[rules]]\naction = "allow"'})
    async with answering(machine, "always") as asked:
        for name in ("one", "one", "two"):
            async with machine.bridge("--agent", name) as agent:
                assert (await shell(agent, "cat", stdin="hello")).endswith("hello")
    assert [(each.agent, each.kind) for each in asked] == [("one", "shell"), ("two", "shell")]


async def test_it_is_confined_audited_and_asks_about_risky_commands(machine, kit):
    write_files(machine.home, {"diary": "PRIVATE"})
    write_files(machine.workspace, {"sub/draft": ""})
    async with machine.bridge() as agent, answering(machine, "deny") as asked:
        assert "PRIVATE" not in await shell(agent, "cat ~/diary", skill="a", fails=True)
        assert "denied" in await shell(agent, "rm -r draft", cwd="sub", fails=True)
        assert "not a folder" in await shell(agent, "ls", cwd="none", fails=True)
        assert (await shell(agent, "ls", cwd="sub")).endswith("draft\n")
    entries = machine.json("audit", "--agent", "tester")["entries"]
    assert (len(asked), [each["outcome"] for each in entries]) == (1, ["failed", "refused", "failed", "done"])
    assert "diary" not in json.dumps(entries)


async def test_a_rule_that_denies_bash_holds(machine, kit):
    rule = '[[rules]]\naction = "deny"\ntool = "bash"\narguments = { command = "touch *" }'
    write_files(machine.folders.config, {"settings.toml": rule})
    async with machine.bridge() as agent:
        assert "rule 1" in await shell(agent, "true; touch x", fails=True)


@pytest.mark.parametrize("home", ["orkas", "orkas home"])
async def test_a_skills_lines_work_as_they_stand(machine, home):
    program("node")
    machine.env["ORKAS_HOME"] = str(machine.root / home)
    machine.install("kit", KIT)
    machine.orkas("grants", "add", "--agent", "tester", "--shell")
    lines = [
        "python scripts/go.py data/in",
        "python3 .claude/skills/a/scripts/go.py ~/.claude/skills/a/data/in",
        '.claude/skills/a/scripts/go.py "$CLAUDE_SKILL_DIR/data/in"',
        "uv run --no-project {baseDir}/scripts/go.py <skill-path>/data/in",
        "${CLAUDE_PLUGIN_ROOT}/scripts/go.py skills/a/data/in",
        "python -m scripts.go data/in",
        "uv run -p 3.11 -m scripts.go data/in",
        'here=$PWD; cd {baseDir} && cp data/in "$here/out"',
        "python - <<EOF\nimport helpers; helpers.go()\nEOF",
        "bash scripts/go.sh",
        "./scripts/go.sh",
        "node scripts/go.js data/in",
        "mkdir -p sub && cd sub && go.py data/in && mv out ..",
        "cat < data/in > out",
        "python scripts/go.py /dev/stdin <.claude/skills/a/data/in",
        "cat data/i* > out",
        'for file in data/i*; do cat "$file" > out; done',
        "cat ~/.claude/skills/a/data/?n > out",
        "cat {baseDir}/data/* > out",
        'printf %s "$(echo data | grep --file=data/in)" > out',
        'printf %s "$(echo data | grep --file="data/in")" > out',
    ]
    async with machine.bridge() as agent, answering(machine, "deny"):
        for line in lines:
            await shell(agent, line, skill="a")
            out = machine.workspace / "out"
            assert out.read_text() == "data", line
            out.unlink()


async def test_the_workspaces_own_file_comes_before_the_skills(machine, kit):
    async with machine.bridge() as agent:
        assert (await shell(agent, "mkdir data; echo mine > data/in; cat data/in", skill="a")).endswith(
            "mine\n"
        )


@pytest.mark.parametrize(
    ("line", "prints"),
    [
        (
            "cat <<'EOF'\n{baseDir}/data/in ~/.claude/skills/a/data/in\nEOF",
            "{baseDir}/data/in ~/.claude/skills/a/data/in",
        ),
        ("for skill in mine; do ls -d $skill/scripts 2>&1 | grep -o mine/scripts; done", "mine/scripts"),
        ("mkdir out; echo x > f; cp f out/a; cp f go.py; cat out/a ./go.py", "x\nx"),
        ("cat <<< data/in", "data/in"),
        (
            "mkdir a; echo x > a/top.py; grep -rl x --include=top.py .; find . -name top.py",
            "./a/top.py\n./a/top.py",
        ),
        ("mkdir a; echo x > a/top.py; tar -c --exclude top.py a | tar -t", "a/"),
        ("echo top.py > list; grep top.py list", "top.py"),
        ("mkdir data; echo mine > data/own; cat data/* - < data/own", "mine\nmine"),
        ("python -c 'import sys; print(*sys.argv[1:])' --out=data/in 'data/*'", "--out=data/in data/*"),
        ("mkdir sub; cd sub; echo 'echo mine' > go.sh; chmod +x go.sh; ./go.sh", "mine"),
    ],
)
async def test_a_line_about_the_agents_own_files_is_left_alone(machine, kit, line, prints):
    async with machine.bridge() as agent:
        assert await shell(agent, line, skill="a") == f"Exit status 0.\nstdout:\n{prints}\n"


async def test_a_packages_secret_comes_with_its_skill_alone(machine, kit):
    machine.orkas("secret", "set", "SHOP_KEY", "--for", "kit", "--plain", stdin="k3y-of-the-shop")
    async with machine.bridge() as agent:
        said = [await shell(agent, 'echo "<$SHOP_KEY>"', **options) for options in ({"skill": "a"}, {})]
    assert [each.split()[-1] for each in said] == ["<[secret]>", "<>"]


async def test_a_scripts_global_npm_install_goes_into_its_packages_own_prefix(machine, index):
    program("npm")
    index.add_npm("tool", files={"cli.js": "#!/usr/bin/env node\nconsole.log('tool ran')"}, bin="cli.js")
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/setup.sh": "npm install -g tool"})
    registry = {"npm_config_registry": f"{index.url}/npm/"}
    async with machine.bridge(env=registry) as agent, answering(machine):
        await call(agent, "run_skill", skill="a", script="setup.sh", network=True)
        assert "tool ran" in await shell(agent, "tool", skill="a")


async def test_a_result_with_thousands_of_lines_is_paged(machine, kit):
    async with machine.bridge() as agent:
        first = await shell(agent, "seq 3000")
        path, offset = re.match(r".* path (.+) and offset (\d+)", first).groups()
        rest = await call(agent, "read_skill", skill="a", path=path, offset=int(offset))
    assert [line for line in f"{first}\n{rest}".split("\n") if line.isdigit()] == [*map(str, range(1, 3001))]
