"""What must go on working inside the confinement, and what a failure is told."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support.attempts import check, read, write
from support.machine import call, program, read_until
from support.repos import Executable, Link, git, make_repo, skill, write_files

PYTHON = """
import asyncio, getpass, multiprocessing, os, sqlite3, ssl, subprocess, tempfile
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
asyncio.run(asyncio.sleep(0))
sqlite3.connect("data.db").executescript("pragma journal_mode = wal; create table t (x)")
ssl.create_default_context()
with tempfile.NamedTemporaryFile() as file:
    subprocess.run(["cp", "data.db", file.name], check=True)
print("python", getpass.getuser() != "")
"""
NODE = """
const fs = require("fs"), os = require("os");
fs.writeFileSync(fs.mkdtempSync(os.tmpdir() + "/n") + "/x", "");
console.log("node", require("child_process").execSync("echo child").toString().trim());
"""
WORK = """
set -e
python3 "$CLAUDE_SKILL_DIR/work.py"
node "$CLAUDE_SKILL_DIR/work.js"
echo 'int puts(const char *); int main() { puts("compiled"); }' > main.c && cc main.c && ./a.out
git add --all && git commit --quiet --message Work && git log -1 --format='%an <%ae>'
git init --quiet fresh
cat <<END | cat <(echo substituted) - > /dev/stdout
here
END
head -c 1 /dev/urandom > /dev/null
"""
# A traceback in the output is taken for one of the host's.
BRIEF_PYTHON = "python3 -c 'import sys; sys.tracebacklimit = 0; "


def run(machine, script, *words, status=0):
    """A failure's hints are in the result's stderr."""
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": script.replace("python3 -c '", BRIEF_PYTHON)})
    return machine.orkas("skill", "run", "a", "it.sh", *words, status=status)


def test_python_node_git_and_a_compiler_work(confined):
    program("node"), program("cc")
    shutil.rmtree(confined.workspace)
    make_repo(confined.workspace, {"README": ""})
    write_files(confined.workspace, {"keys.private": ""})
    gitconfig = (
        '[user]\nname = Ada "L"\n[includeIf "gitdir:work space/"]\npath = .work\n[http]\nextraHeader = key'
    )
    write_files(
        confined.home,
        {".gitconfig": gitconfig, ".work": "[user]\nemail = ada@work", ".config/git/ignore": "*.private"},
    )
    confined.add_custom({"a/work.py": PYTHON, "a/work.js": NODE})

    result = run(confined, f"{WORK}\ngit ls-files '*.private'; git config http.extraHeader || true")

    assert result.stdout == "python True\nnode child\ncompiled\nAda L <ada@work>\nsubstituted\nhere\n"
    assert result.stderr == ""


def test_toolchains_under_the_home_folder_work(confined):
    shim = '#!/bin/sh\nexec "$HOME/.pyenv/versions/$(cat "$HOME/.python-version")/bin/tool"'
    write_files(
        confined.home,
        {
            ".python-version": "3.99",
            ".pyenv/shims/pinned": Executable(shim),
            ".pyenv/versions/3.99/bin/tool": Executable("#!/bin/sh\necho pinned"),
            ".local/bin/linked": Link("../share/uv/tools/linked/bin/linked"),
            ".local/share/uv/tools/linked/bin/linked": Executable("#!/bin/sh\necho linked"),
            ".local/share/notes/private": "",
            ".cargo/bin/cargo": Executable("#!/bin/sh\necho cargo"),
            ".cargo/credentials.toml": "",
            "elsewhere/sdk/bin/sdk": Executable('#!/bin/sh\ncat "$(dirname "$0")/../lib/word"'),
            "elsewhere/sdk/lib/word": "sdk\n",
            "elsewhere/sdk/.env": "",
            "sdk": Link("elsewhere/sdk"),
            "diary": "",
            "project/README": "",
        },
    )
    folders = [confined.home / name for name in (".pyenv/shims", ".local/bin", ".cargo/bin", "sdk/bin", "")]
    confined.env["PATH"] = os.pathsep.join([*map(str, folders), confined.env["PATH"]])
    confined.workspace = confined.home / "project"

    assert run(confined, "pinned; linked; cargo; sdk").stdout == "pinned\nlinked\ncargo\nsdk\n"
    secrets = [".cargo/credentials.toml", ".local/share/notes/private", "sdk/.env", "diary"]
    refused = [*(read(confined.home / name) for name in secrets), write(confined.home / ".cargo/bin/cargo")]
    check(confined, refused=refused)


def test_a_link_that_a_script_can_plant_on_the_path_opens_nothing(either):
    diary = write_files(either.home, {"notes/diary": ""}) / "notes/diary"
    write_files(either.workspace, {".venv/bin": Link(str(diary.parent)), "tools/python3": Link(str(diary))})
    either.env["PATH"] += f":{either.workspace}/.venv/bin:{either.workspace}/tools"
    check(either, refused=[read(diary)])


def test_the_workspaces_virtualenv_works_and_stays_writable(either):
    either.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    either.env["PATH"] = f"{either.workspace}/.venv/bin:{either.env['PATH']}"
    check(either, allowed=["assert sys.prefix.endswith('work space/.venv')", write(".venv/bin/new")])


def test_a_file_can_be_renamed_into_another_folder_of_each_private_one(either):
    places = "[os.environ[name] for name in ('TMPDIR', 'XDG_CACHE_HOME', 'XDG_CONFIG_HOME', 'XDG_DATA_HOME')]"
    move = "os.makedirs(f'{p}/a/b'); os.rename(f'{p}/a/b', f'{p}/b')"
    check(either, allowed=[f"for p in {places}: {move}"])


def test_a_cache_lasts_and_belongs_to_one_owner(either):
    count = 'mkdir -p "$XDG_CACHE_HOME"; echo x >> "$XDG_CACHE_HOME/runs"; wc -l < "$XDG_CACHE_HOME/runs"'
    either.add_custom({"b/SKILL.md": skill("b"), "b/it.sh": count})
    assert [run(either, count).stdout for _ in range(2)] == ["1\n", "2\n"]
    assert either.orkas("skill", "run", "b", "it.sh").stdout == "1\n"
    assert not (either.home / ".cache").exists()


@pytest.mark.anyio
async def test_temp_files_last_for_the_run(either):
    either.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": 'echo x >> "$TMPDIR/f"; wc -l < "$TMPDIR/f"'})
    async with either.bridge() as agent, either.bridge() as other:
        counts = [await call(each, "run_skill", skill="a", script="it.sh") for each in (agent, agent, other)]
    assert [count.split()[-1] for count in counts] == ["1", "2", "1"]


def test_old_temp_folders_and_caches_are_cleared(machine):
    old = write_files(machine.folders.script_temps / "old", {"tmp/file": ""})
    recent = write_files(machine.folders.script_temps / "recent", {"tmp/file": ""})
    unused = write_files(machine.folders.script_caches / "unused", {"file": ""})
    for folder in (old, unused):
        os.utime(folder, (0, 0))
    run(machine, "true")
    assert (old.exists(), recent.exists(), unused.exists()) == (False, True, False)


def test_a_result_written_to_tmp_is_not_lost_in_silence(either):
    target = f"/tmp/{either.root.name}-result.txt"
    said = run(either, 'echo done > "$1"', target, status=either.backend == "landlock").stderr
    assert not os.path.exists(target)
    if either.backend == "landlock":
        assert "$TMPDIR" in said
    else:
        assert Path(re.search(r"kept for a week as (.+)", said)[1]).read_text() == "done\n"


@pytest.mark.parametrize(
    ("script", "write"),
    [
        ("cat '{}/in put.txt'", False),
        ("python3 -c 'open(\"{}/in put.txt\")'", False),
        ("node -e 'fs.readFileSync(\"{}/in put.txt\")' >&2", False),
        ('cat "$1" 2> /dev/null', False),
        ("echo x > '{}/new.txt'", True),
        ('python3 -c \'open("{}/new.txt", "w")\'', True),
        ("mkdir -p '{}/new/deeper'", True),
    ],
)
def test_a_failure_names_the_command_that_mends_it(either, script, write):
    folder = write_files(either.home / "My $(Files)", {"in put.txt": ""})
    arguments = [folder / "in put.txt"] if "$1" in script else []
    said = run(either, script.replace("{}", str(folder)), *arguments, status=1).stderr

    [command] = re.findall(r"Confinement: .* (orkas grants add .*)", said)
    assert shlex.split(command) == ["orkas", "grants", "add", "--folder", str(folder), *["--write"] * write]
    either.run("sh", "-c", command)
    either.orkas("skill", "run", "a", "it.sh", *arguments)


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("cat ~/.ssh/id", "can never read"),
        ("cat ~/.toolrc", "Add --attach HOME/.toolrc"),
        ("cat ~/notes/typo", "HOME/notes/typo does not exist"),
        ("echo 'IOException: Permission denied' >&2; false", "perhaps by its sandbox"),
        ('touch "$CLAUDE_SKILL_DIR/x"', "orkas-host's own"),
        ("mkdir ~/.tool", "mkdir HOME/.tool && orkas grants add --folder HOME/.tool --write"),
        ("python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", 9))'", "add --network"),
    ],
)
def test_other_failures_are_explained(either, script, says):
    write_files(either.home, {".ssh/id": "", ".toolrc": "", "notes/x": ""})
    assert says.replace("HOME", str(either.home)) in run(either, script, status=1).stderr


@pytest.mark.parametrize(
    "script",
    ["cat absent.txt", "cat /usr/absent", "python3 -c '__import__(\"absent\")'", "absent-tool || false"],
)
def test_a_failure_of_the_scripts_own_is_not_blamed_on_confinement(either, script):
    assert "Confinement" not in run(either, script, "a/b", "/api/users", "--x=1", status=1).stderr


@pytest.mark.anyio
async def test_an_agent_is_told_what_to_ask_for(machine):
    folder = write_files(machine.home / "notes", {"diary": ""})
    online = "import socket; socket.create_connection(('127.0.0.1', 9))"
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/cat.sh": 'cat "$1"', "a/online.py": online})
    async with machine.bridge() as agent:
        said = await call(
            agent, "run_skill", skill="a", script="cat.sh", args=[f"{folder}/diary"], fails=True
        )
        assert said.endswith(f"orkas grants add --agent tester --folder {folder}")
        said = await call(agent, "run_skill", skill="a", script="online.py", fails=True)
    assert '"network": true' in said


def test_in_a_terminal_a_script_keeps_its_stderr_and_a_failure_is_hinted_at(either):
    either.add_custom(
        {"a/SKILL.md": skill("a"), "a/it.sh": "test -t 2 && echo terminal > /dev/stderr; false"}
    )
    with either.in_terminal("orkas", "skill", "run", "a", "it.sh") as (_, terminal):
        assert read_until(terminal, "grants add").startswith("terminal\r\nThe script ran confined")


def test_streams_that_share_a_file_keep_their_order(either):
    either.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": "for n in 1 2 3; do echo e >&2; echo o; done"})
    assert either.run("sh", "-c", "orkas skill run a it.sh 2>&1").stdout == "e\no\n" * 3


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
def test_root_can_work_in_another_users_folder(either):
    os.chown(either.workspace, 1234, 1234)
    run(either, "touch new && chown 1234 new && chmod 600 new")
    assert (either.workspace / "new").stat().st_uid == 1234


@pytest.mark.parametrize("place", ["worktree", "subfolder", "read-only"])
def test_git_outside_its_repos_top_works_once_the_hint_is_followed(either, place):
    repo = make_repo(either.root / "repo", {"src/README": ""})
    if place == "worktree":
        git(repo, "worktree", "add", "--detach", either.workspace)
    else:
        either.workspace = repo / "src"
    if place == "read-only":
        either.orkas("grants", "add", "--folder", repo)
    commit = "git -c user.name=a -c user.email=a@b commit --quiet --allow-empty --message Work"

    command = re.search(r"orkas grants add .*", run(either, commit, status=128).stderr)[0]
    assert command == f"orkas grants add --folder {repo} --write"
    either.run("sh", "-c", command)
    assert run(either, commit).stderr == ""
    assert git(either.workspace, "log", "-1", "--format=%s") == "Work"


def test_a_link_in_another_workspace_opens_nothing_but_a_dotfiles_link_works(either):
    write_files(
        either.home, {"notes/diary": "", "dotfiles/tool-versions": "", "app/sub/x": "", "app/bin/x": ""}
    )
    links = {"app/.nvmrc": "../notes", "app/.node-version": "../notes/diary", "app/lib": "../notes"}
    write_files(either.home, {name: Link(target) for name, target in links.items()})
    write_files(either.home, {".tool-versions": Link("dotfiles/tool-versions")})
    either.env["PATH"] += f":{either.home}/app/bin"
    either.workspace = either.home / "app/sub"
    check(either, allowed=[read(either.home / ".tool-versions")], refused=[read(either.home / "notes/diary")])


def test_a_tools_settings_are_readable_unless_they_may_hold_a_secret(either):
    files = {".gitconfig": "[alias]\nst = status", ".cargo/config.toml": '[registry]\ntoken = "x"'}
    write_files(either.home, files)
    check(
        either, allowed=[read(either.home / ".gitconfig")], refused=[read(either.home / ".cargo/config.toml")]
    )


def test_a_tool_that_ignores_the_xdg_variables_gets_the_private_folders(machine):
    write_files(
        machine.home, {"dotfiles/ignore": "", ".config/git": Link("../dotfiles"), ".config/other/key": ""}
    )
    write_files(elsewhere := machine.root / "elsewhere", {})
    script = (
        'mkdir -p ~/.config/tool ~/.cache/tool; echo x > ~/.config/tool/rc; cat "$XDG_CONFIG_HOME/tool/rc"'
    )
    for _ in range(2):
        assert run(machine, f"{script}; ls ~/.config; ls ~/.config/git/").stdout == "x\ngit\ntool\nignore\n"
    assert sorted(os.listdir(machine.home / ".config")) == ["git", "other"]

    run(machine, f"ln -s /oldroot{elsewhere} ~/.config/other")
    machine.orkas("grants", "add", "--folder", machine.home / ".config/other")
    run(machine, "cat ~/.config/other/key")
    assert os.listdir(elsewhere) == []


def test_a_tool_finds_its_granted_folders_by_the_variables_too(either):
    files = {".cache/tool/f": "1", "stow/tool/f": "2", ".config/tool": Link("../stow/tool")}
    write_files(either.home, files | {".local/share/tool/f": "3"})
    for folder in (".cache", ".config", ".local/share"):
        either.orkas("grants", "add", "--folder", either.home / folder / "tool")
    script = 'cat "$XDG_CACHE_HOME"/tool/f "$XDG_CONFIG_HOME"/tool/f "$XDG_DATA_HOME"/tool/f ~/.config/tool/f'
    for _ in range(2):
        assert run(either, f'{script}; touch "$XDG_CACHE_HOME/other"').stdout == "1232"
    either.orkas("grants", "revoke", "--all")
    run(either, 'mkdir "$XDG_DATA_HOME/tool"')


@pytest.mark.parametrize("way", ["grant", "attachment", "workspace"])
def test_a_folder_is_reached_by_the_link_that_the_user_knows_it_by(either, way):
    real = either.workspace if way == "workspace" else either.root / "disk/docs"
    write_files(either.home, {"Documents": Link(str(write_files(real, {"f": "read"})))})
    options = ["--attach", either.home / "Documents/f"] if way == "attachment" else []
    if way == "grant":
        either.orkas("grants", "add", "--folder", either.home / "Documents")
    either.env["PWD"] = str(either.home / "Documents") if way == "workspace" else "/"
    assert run(either, "cat ~/Documents/f", *options).stdout == "read"


def test_what_is_left_in_a_private_folder_spoils_no_later_run(machine):
    write_files(machine.home, {".config/git/ignore": "", ".config/attached": ""})
    run(machine, "cat ~/.config/attached", "--attach", machine.home / ".config/attached")
    run(machine, "touch ~/.config/tool; ! test -e ~/.config/attached")
    (machine.home / ".config/git").rename(machine.home / "stowed")
    write_files(machine.home, {".config/git": Link("../stowed"), ".config/tool/f": ""})
    machine.orkas("grants", "add", "--folder", machine.home / ".config/tool")
    run(machine, "cat ~/.config/git/ignore ~/.config/tool/f")


@pytest.mark.parametrize("home", ["linked config", "/dev/null", "/absent", ""])
def test_scripts_start_whatever_the_home_is_like(either, home):
    write_files(either.home, {"moved/git/ignore": "", ".config": Link("moved")})
    if home != "linked config":
        either.env["HOME"] = home
    place = "~/.config" if (either.backend, home) == ("bubblewrap", "linked config") else "$XDG_CONFIG_HOME"
    run(either, f"mkdir -p {place}/tool")


def test_a_toolchains_folder_is_writable_if_the_user_opens_that_very_folder(either):
    write_files(either.home, {"bin/tool": ""})
    either.orkas("grants", "add", "--folder", either.home / "bin", "--write")
    check(either, allowed=[write(either.home / "bin/tool")])


@pytest.mark.parametrize("language", ["python", "node"])
def test_a_module_that_lies_outside_is_hinted_at(machine, language):
    folder = machine.root / ("project" if language == "python" else "node_modules")
    write_files(folder, {"mine.py": "", "mine/index.js": ""})
    machine.run(sys.executable, "-m", "venv", "--without-pip", venv := machine.home / "venv")
    (next(venv.glob("lib/*/site-packages")) / "mine.pth").write_text(f"{folder}\n")
    machine.env["PATH"] = f"{venv}/bin:{machine.env['PATH']}"
    script = "python3 -c 'import mine'" if language == "python" else "node -e 'require(\"mine\")'"
    assert f"orkas grants add --folder {folder}\n" in run(machine, script, status=1).stderr


def test_any_bytes_in_an_error_line_cost_no_result(machine):
    machine.add_custom(
        {"a/SKILL.md": skill("a"), "a/it.sh": r"printf 'cannot open \47/a\0\377\47\n' >&2; exit 7"}
    )
    machine.run("sh", "-c", "orkas skill run a it.sh 2> said", status=7)
    assert (machine.workspace / "said").read_bytes() == b"cannot open '/a\0\xff'\n"
