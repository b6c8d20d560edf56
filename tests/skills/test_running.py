import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.machine import is_alive, program, read_until, wait_until
from support.repos import FAMILY, Executable, skill, write_files

PYTHON = "import sys; print('ran', sys.argv[1])"
SHELL = 'echo ran "$1"'
NODE = "console.log('ran', process.argv[2])"


def add(machine, files):
    write_files(machine.folders.custom_skills / "a", {"SKILL.md": skill("a")} | files)


@pytest.mark.parametrize(
    ("name", "content", "needs"),
    [
        ("scripts/deep/er/tool.py", PYTHON, "sh"),
        ("tool.sh", f"[[ 1 ]] && {SHELL}", "bash"),
        ("tool.js", NODE, "node"),
        ("tool.mjs", f"import 'node:fs'; {NODE}", "node"),
        ("tool", f"#!/usr/bin/env node\n{NODE}", "node"),
        ("tool", f"#!/bin/sh -eu\n{SHELL}", "sh"),
        ("tool", '#!/usr/bin/awk -f\nBEGIN { print "ran", ARGV[1] }', "awk"),
        ("tool.sh", f"#! /usr/bin/env -S python3 -u\n{PYTHON}", "sh"),
        ("tool", '#!/usr/bin/env -S WORD="ran" sh\necho $WORD "$1"', "sh"),
        ("tool", f"#!/opt/elsewhere/bin/bash\n{SHELL}", "bash"),
        ("tool", f"#!/usr/bin/env python2.1\n{PYTHON}", "sh"),
        ("tool.py", f"#!/usr/bin/env -S absent-launcher run\n{PYTHON}", "sh"),
        ("tool", f"\ufeff#!/usr/bin/env python3\r\n{PYTHON}\r\n", "sh"),
        ("tool", Executable(SHELL), "sh"),
        ("-odd name.py", PYTHON, "sh"),
    ],
)
def test_every_kind_of_script_runs(machine, name, content, needs):
    program(needs)
    add(machine, {name: content})
    assert machine.orkas("skill", "run", "a", f"./{name}", "--", "x; $(y)").stdout == "ran x; $(y)\n"


def test_a_binary_runs(machine):
    add(machine, {"bin/echo": Executable(Path(shutil.which("echo")).read_bytes())})
    assert machine.orkas("skill", "run", "a", "bin/echo", "ran").stdout == "ran\n"


def test_scripts_import_their_own_package_and_leave_no_bytecode(machine):
    files = {
        "skills/a/SKILL.md": skill("a"),
        "skills/a/scripts/__init__.py": "",
        "skills/a/scripts/helper.py": "WORD = 'own'",
        "skills/a/scripts/absolute.py": "from scripts.helper import WORD; print(WORD)",
        "skills/a/scripts/relative.py": "import sys\nfrom .helper import WORD; print(WORD, *sys.argv[1:])",
        "skills/a/scripts/beside.py": '"""\nfrom .env import x\n"""\nfrom helper import WORD; print(WORD)',
        "skills/a/scripts/through.sh": 'python3 "$CLAUDE_SKILL_DIR/scripts/absolute.py"',
        "src/engine/__init__.py": "WORD = 'own'",
        "src/engine/cli/__init__.py": "",
        "src/engine/cli/main.py": "from engine import WORD; print(WORD)",
    }
    tree = Path(machine.install("kit", {f"plugins/p/{path}": text for path, text in files.items()})["path"])
    write_files(machine.workspace, {"scripts/__init__.py": "", "scripts/helper.py": "WORD = 'workspace'"})

    scripts = ["scripts/absolute.py", "scripts.absolute", "relative.py", "beside.py", "through.sh"]
    for script in (*scripts, "src/engine/cli/main.py", "${CLAUDE_PLUGIN_ROOT}/src/engine/cli/main.py"):
        assert machine.orkas("skill", "run", "a", script).stdout == "own\n"
    assert machine.orkas("skill", "run", "a", "relative.py", "--", "-x").stdout == "own -x\n"
    assert list(tree.rglob("__pycache__")) == []


def test_streams_and_status_pass_through(machine):
    add(machine, {"tool.sh": 'cat; echo "$@" >&2; exit 7', "killed.sh": "kill -9 $$", "group.sh": "kill 0"})
    result = machine.orkas(
        "skill", "run", "a", "tool.sh", "--", "--help", "--json", "", stdin="in\x1b", status=7
    )
    assert (result.stdout, result.stderr) == ("in\x1b", "--help --json \n")
    machine.orkas("skill", "run", "a", "killed.sh", status=128 + signal.SIGKILL)
    machine.orkas("skill", "run", "a", "group.sh", status=128 + signal.SIGTERM)


def test_a_script_works_in_the_workspace_and_gets_no_keys(machine):
    add(machine, {"look.py": "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]))"})
    machine.env |= {"OPENAI_API_KEY": "key", "ORKAS_BRIDGE_FILE": "token", "LC_TIME": "C"}

    folder, environment = json.loads(machine.orkas("skill", "run", "a", "look.py").stdout)

    assert folder == str(machine.workspace)
    assert {"OPENAI_API_KEY", "ORKAS_BRIDGE_FILE", "LC_TIME"} & set(environment) == {"LC_TIME"}
    elsewhere = machine.orkas("skill", "run", "--workspace", machine.home, "a", "look.py").stdout
    assert json.loads(elsewhere)[0] == str(machine.home)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("reel.py", "It has scripts/real.py, dos.sh"),
        ("real.py --help", "its arguments apart"),
        ("notes.txt", "is not a script"),
        ("exotic", "needs absent-language"),
        ("/bin/sh", "not among the files"),
        ("scripts", "has no script"),
    ],
)
def test_what_cannot_run_says_why(machine, script, message):
    files = {
        "scripts/real.py": "",
        "notes.txt": "",
        "exotic": "#!/usr/bin/env absent-language",
        "dos.sh": "cd /\r\n",
    }
    add(machine, files)
    assert message in machine.orkas("skill", "run", "a", script, status=1).stderr


@pytest.mark.slow
def test_a_timeout_ends_the_whole_tree(machine):
    add(machine, {"family": FAMILY})
    assert "timed out" in machine.orkas("skill", "run", "--timeout", "2", "a", "family", status=124).stderr
    assert machine.family() == []


def test_what_a_script_leaves_behind_is_ended(machine):
    add(machine, {"family": FAMILY})
    assert "left processes running" in machine.orkas("skill", "run", "a", "family", "exit").stderr
    assert machine.family() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_command_ends_the_whole_tree(machine, number):
    add(machine, {"family": FAMILY})
    with machine.start("orkas", "skill", "run", "a", "family") as process:
        pids = wait_until(machine.family)
        assert len(pids) == 3
        os.kill(process.pid, number)
        assert process.wait() in (128 + number, -signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids)))


def test_a_script_has_the_terminal_and_handles_ctrl_c_itself(machine):
    script = (
        "import signal, sys\nsignal.pthread_sigmask(signal.SIG_BLOCK, [2])\n"
        "print('hello', input('name? '), flush=True)\nsignal.sigwait([2])\nsys.exit(5)"
    )
    add(machine, {"ask.py": script})
    with machine.in_terminal("orkas", "skill", "run", "a", "ask.py") as (process, terminal):
        read_until(terminal, "name?")
        terminal.write(b"Ada\n")
        read_until(terminal, "hello Ada")
        terminal.write(b"\x03")
        assert process.wait() == 5


def test_output_through_a_helper_process_is_not_cut_off(machine):
    add(machine, {"logged.sh": "exec > >(sort); echo b; echo a"})
    result = machine.orkas("skill", "run", "a", "logged.sh")
    assert (result.stdout, result.stderr) == ("a\nb\n", "")


def test_only_arguments_that_are_paths_have_placeholders_replaced(machine):
    add(machine, {"say.sh": 'printf "%s\\n" "$@"'})
    folder = machine.folders.custom_skills / "a"
    output = machine.orkas(
        "skill", "run", "a", "say.sh", "--", "{baseDir}/x", "--in={baseDir}", "find {baseDir}"
    ).stdout
    assert output.splitlines() == [f"{folder}/x", f"--in={folder}", "find {baseDir}"]


def test_inherited_descriptors_and_nohup_reach_the_script(machine):
    add(machine, {"read.sh": 'kill -HUP $$; cat "$1"'})
    assert machine.run("bash", "-c", "nohup orkas skill run a read.sh <(echo piped)").stdout == "piped\n"


@pytest.mark.parametrize(("script", "interpreter"), [("plot.R", "Rscript"), ("deploy.ps1", "pwsh")])
def test_the_suffix_picks_an_interpreter_from_the_users_path(machine, script, interpreter):
    add(machine, {script: ""})
    programs = write_files(machine.home / "bin", {interpreter: Executable('#!/bin/sh\necho "${1##*/} $2"')})
    machine.env["PATH"] = f"{programs}:{machine.env['PATH']}"
    for typed in (script, script.partition(".")[0]):
        assert machine.orkas("skill", "run", "a", typed, "now").stdout == f"{script} now\n"
