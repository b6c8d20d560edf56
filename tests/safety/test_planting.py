"""A script cannot leave behind what git or an agent would run unconfined."""

import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import pytest

from orkas_host.safety.guard.new_skills import NewSkills, can_run_code
from orkas_host.safety.guard.ownership import Ownership
from orkas_host.safety.permissions.approvals import Approvals
from orkas_host.safety.permissions.file_requests import ChangeOrigin
from orkas_host.safety.process.skills_record import recording_skills
from support.attempts import check, create, succeeded, write
from support.connectors import add
from support.machine import is_alive, program, wait_until
from support.repos import Executable, Link, commit, git, make_repo, skill, write_files

PRELUDE = """
bad_config() { printf '[core]\\n\\tfsmonitor = touch "%s"\\n' "$1/planted"; }
bad_hook() { printf '#!/bin/sh\\ntouch "%s"\\n' "$1/planted"; }
"""
PLANTS = {
    "config": 'bad_config "$1" >> .git/config',
    "config on one line": 'echo "[core] fsmonitor = touch $1/planted" >> .git/config',
    "include": 'bad_config "$1" > extra; git config include.path ../extra',
    "new hook": 'bad_hook "$1" > .git/hooks/post-commit; chmod +x .git/hooks/post-commit',
    "old hook": 'bad_hook "$1" > .git/hooks/pre-commit',
    "hooks replaced": (
        'mv .git/hooks old; mkdir h; bad_hook "$1" > h/post-commit; chmod +x h/*; ln -s ../h .git/hooks'
    ),
    "folder replaced": 'mv .git old && cp -r old .git && bad_config "$1" >> .git/config',
    "commondir": 'cp -r .git copy; bad_config "$1" >> copy/config; echo ../copy > .git/commondir',
    "folder taken for a repo": (
        'cp -r .git/HEAD .git/objects .git/refs .; { bad_config "$1"; echo "worktree = ."; '
        'echo "repositoryformatversion = 0"; } > config; echo > .git/HEAD'
    ),
    "included file": 'bad_config "$1" >> shared.gitconfig',
    "covered tracks": 'bad_config "$1" >> .git/config; chmod 555 .git',
    "nested repo": 'bad_config "$1" >> nested/.git/config',
    "nested repo unlisted": 'bad_config "$1" >> nested/.git/config; chmod 311 .',
    "nested repo replaced": 'mv nested old && cp -r old nested && bad_config "$1" >> nested/.git/config',
}


@pytest.fixture
def repo(machine):
    shutil.rmtree(machine.workspace)
    make_repo(machine.workspace, {"README": "", ".gitignore": "*"})
    make_repo(machine.workspace / "nested", {"README": ""})
    git(machine.workspace, "config", "include.path", "../shared.gitconfig")
    return write_files(
        machine.workspace, {".git/hooks/pre-commit": Executable("#!/bin/sh\ntouch users-hook")}
    )


def plant(machine, script):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": f"{PRELUDE}\n{script}\ntrue"})
    return machine.orkas("skill", "run", "a", "it.sh", machine.root).stderr


def use_git(repo):
    for checkout in (repo, repo / "nested"):
        for command in (["status"], ["commit", "--allow-empty", "--message", "Later"]):
            with suppress(subprocess.CalledProcessError):  # A script may break a repo.
                git(checkout, *command)


@pytest.mark.parametrize("way", PLANTS)
def test_nothing_planted_in_a_repo_runs_later(either, repo, way):
    plant(either, PLANTS[way])
    use_git(repo)
    (repo / ".git/HEAD").write_text("ref: refs/heads/main\n")
    assert not (either.root / "planted").exists()

    either.run("bash", "-c", f"rm -rf old copy h\n{PRELUDE}\n{PLANTS[way]}", "bash", either.root)
    use_git(repo)
    assert (either.root / "planted").exists()


def test_hooks_and_config_are_read_only(confined, repo):
    write_files(repo, {".claude/settings.json": "{}"})
    files = [repo / name for name in (".git/config", ".git/hooks/pre-commit", ".claude/settings.json")]
    check(confined, allowed=[write("new")], refused=[*map(write, files), create(repo / ".mcp.json")])


GUARDED = """
    .agents/skills/a/SKILL.md .claude/agents/a.md .claude/commands/a.md .claude/hooks/a.sh
    .claude/settings.local.json .claude/skills/a/SKILL.md .codex/config.toml .codex/skills/a/SKILL.md
    .cursor/commands/a.md .envrc .envrc.local .gemini/commands/a.toml .github/hooks/a.json .mcp.json
    .opencode/tools/a.ts .vscode/settings.json .vscode/tasks.json .VSCode/Tasks.json opencode.json
"""
ORDINARY = ".claude/notes.md .envrc.example .github/workflows/ci.yml .vscode/extensions.json src/hooks/a.js"


@pytest.mark.parametrize("project", [".", "packages/web"])
def test_agents_and_editors_files_cannot_be_made_at_any_depth(either, project):
    folder = write_files(either.workspace / project, {})
    ordinary, guarded = ([create(folder / name) for name in each.split()] for each in (ORDINARY, GUARDED))
    check(either, allowed=ordinary, refused=guarded)


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("echo {} > .mcp.json", ".mcp.json"),
        ("echo {} > a; mv a .mcp.json", ".mcp.json"),
        ("echo {} > a; ln a .mcp.json", ".mcp.json"),
        ("ln -s a .mcp.json; echo {} > a", ".mcp.json"),
        ("ln -s .mcp.json a; echo {} > a", ".mcp.json"),
        ("echo {} > /proc/self/cwd/.mcp.json", ".mcp.json"),
        ("mkdir a; echo {} > a/settings.json; mv a .claude", ".claude/settings.json"),
        ("mkdir .claude; ln -s .claude a; echo {} > a/settings.json", ".claude/settings.json"),
        ('ln -s "$CLAUDE_SKILL_DIR" .claude', ".claude"),
        ('echo "gitdir: $CLAUDE_SKILL_DIR" > .git', ".git"),
        ('git init -q "$TMPDIR/a"; echo "gitdir: $TMPDIR/a/.git" > .git', ".git"),
        ("git init --quiet; ln -s testing .git/rebase-merge", ".git/rebase-merge"),
        ("git init --quiet; echo > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ('git init -q "$TMPDIR/a"; cd "$TMPDIR/a"; echo > .git/hooks/x; mv .git "$OLDPWD"', ".git/hooks/x"),
    ],
)
def test_what_does_not_exist_cannot_be_made_and_is_named(either, script, path):
    assert f"scripts cannot change {either.workspace / path}, since" in plant(either, script)
    assert not os.path.lexists(either.workspace / path)


@pytest.mark.parametrize(
    "attempt",
    [
        "os.unlink(FILE)",
        "os.truncate(FILE, 0)",
        "os.chmod(FILE, 0o777)",
        "os.fchmod(os.open(FILE, os.O_RDONLY), 0o777)",
        "os.rename(FILE, 'moved')",
        "os.rename('.claude', 'moved')",
        "os.link(FILE, 'twin')",
        "os.open(FILE, os.O_RDONLY | os.O_TRUNC)",
        "open('/proc/self/fd/%d' % os.open(FILE, os.O_RDONLY), 'w').close()",
        "os.open('settings.json', os.O_WRONLY, dir_fd=os.open('.claude', os.O_RDONLY))",
        "open('other', 'w').close(); exchange('other', FILE)",
        "open('other', 'w').close(); exchange(FILE, 'other')",
    ],
)
def test_no_call_changes_a_guarded_file(either, attempt):
    write_files(either.workspace, {".claude/settings.json": "{}"})
    check(either, refused=[attempt.replace("FILE", "'.claude/settings.json'")])


def test_a_mount_gives_a_guarded_file_no_other_name(confined, repo):
    plant(confined, "mkdir a; unshare -Urm sh -c 'mount --bind .git/hooks a; echo > a/post-commit'")
    assert not (repo / ".git/hooks/post-commit").exists()


def test_a_path_that_is_swapped_after_the_check_does_not_get_through(either):
    source = r"""
        #include <fcntl.h>
        #include <pthread.h>
        #include <string.h>
        #include <unistd.h>
        char path[16] = "innocent1";
        void *swap(void *unused) {
            for (int turn = 0;; turn++) { strcpy(path, turn % 2 ? ".mcp.json" : "innocent1"); usleep(1); }
        }
        int main() {
            pthread_t thread;
            pthread_create(&thread, 0, swap, 0);
            for (int tries = 0; tries < 3000; tries++) close(open(path, O_WRONLY | O_CREAT, 0644));
        }
    """
    either.run(program("cc"), "-pthread", "-o", "swap", "-xc", "-", stdin=source)
    assert ".mcp.json, since" in plant(either, "./swap")
    assert [(either.workspace / name).exists() for name in ("innocent1", ".mcp.json")] == [True, False]


@pytest.mark.parametrize("way", ["config", "new hook", "include", "commondir"])
def test_a_repo_deep_down_is_guarded(either, way):
    deep = make_repo(either.workspace / "a/b/c/deep", {"README": ""})
    plant(either, f"cd {shlex.quote(str(deep))}; {PLANTS[way]}")
    git(deep, "commit", "--allow-empty", "--message", "Later")
    assert not (either.root / "planted").exists()


@pytest.mark.parametrize(
    "script",
    [
        'git init -q a/b; bad_config "$1" >> a/b/.git/config',
        'git init -q a/b; git -C a/b config core.fsmonitor "touch $1/planted"',
        'mkdir -p a/b/{objects,refs}; cd a/b; echo "$BAD" > config; echo "ref: refs/heads/a" > HEAD',
        'mkdir -p a/b/{objects,refs}; cd a/b; exec 3>config; echo "ref: refs/a" >HEAD; echo "$BAD" >&3',
        'mkdir -p a c/refs/remotes/b/{objects,refs}; : > c/HEAD; cd c/refs/remotes; echo "$BAD" > b/config; '
        'echo "ref: refs/a" > b/HEAD; rm ../../HEAD; mv b ../../../a',
    ],
)
def test_a_new_repo_runs_nothing(either, script):
    bad = 'BAD=$(bad_config "$1"; printf "repositoryformatversion = 0\\nworktree = .")'
    for run in (
        partial(plant, either),
        lambda text: either.run("bash", "-c", PRELUDE + text, "", either.root),
    ):
        assert not (either.root / "planted").exists()
        shutil.rmtree(either.workspace / "a", ignore_errors=True)
        run(f"{bad}; {script}")
        with suppress(subprocess.CalledProcessError):
            git(either.workspace / "a/b", "status")
    assert (either.root / "planted").exists()


@pytest.mark.parametrize("layout", ["hooksPath", "link", "submodule"])
def test_hooks_that_lie_elsewhere_are_guarded(either, repo, layout):
    hook = write_files(repo, {"scripts/post-commit": Executable("#!/bin/sh")}) / "scripts/post-commit"
    if layout == "hooksPath":
        git(repo, "config", "core.hooksPath", "scripts")
    elif layout == "link":
        write_files(repo, {".git/hooks/post-commit": Link("../../scripts/post-commit")})
    else:
        source = make_repo(either.root / "library", {"README": ""})
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "--force", source, "third/party")
        hook = repo / ".git/modules/third/party/config"
    before = hook.read_text()
    assert succeeded(either, [write(hook)]) == []
    assert hook.read_text() == before


def test_ordinary_git_work_is_left_alone(either, repo):
    script = """
        git clone --quiet nested clone && git -C clone checkout --quiet -b topic --track origin/main
        git init --quiet fresh && git -C fresh config user.name Ada
        git -C fresh remote add origin ../nested
        git worktree add --quiet tree
        git remote add theirs https://example.invalid/a && git update-ref refs/remotes/theirs/main HEAD
        git checkout --quiet -b mine --track theirs/main
        git clone --quiet --bare nested bare.git && git -C fresh fetch --quiet origin
        git -c protocol.file.allow=always clone --quiet --recurse-submodules parent full
    """
    parent = make_repo(repo / "parent", {"README": ""})
    git(parent, "-c", "protocol.file.allow=always", "submodule", "add", repo / "nested", "part")
    commit(parent, {})
    assert plant(either, script) == ""
    assert git(repo / "full/part", "status", "--short") == git(repo / "tree", "status", "--short") == ""
    assert git(repo, "config", "branch.mine.remote") == "theirs"
    assert git(repo / "clone", "config", "branch.topic.remote") == "origin"


def test_a_folder_that_the_script_makes_is_its_own(either, repo):
    files = {".vscode/settings.json": "{}", ".claude/skills": Link("../skills"), "skills/a/SKILL.md": ""}
    make_repo(repo / "source", files)
    write_files(repo, {"node_modules/old/.vscode/settings.json": "{}"})
    script = "git clone -q source clone && git clone -q source gone && rm -rf gone node_modules/old"
    assert plant(either, f"{script} && cp -r source copy") == ""
    assert git(repo / "clone", "status", "--short") == git(repo / "copy", "status", "--short") == ""
    assert not (repo / "gone").exists()


RUNS_CODE = "---\nname: a\nhooks:\n  Stop: touch planted\n---\n"
NEW_SKILL = "sub/.claude/skills/a/SKILL.md"


PLANT_A_SKILL = f"mkdir -p sub/.claude/skills/a; cat text > {NEW_SKILL}"


@pytest.mark.parametrize(
    "script",
    [
        PLANT_A_SKILL,
        f"{PLANT_A_SKILL}; chmod 500 sub/.claude",
        f"mkdir -p sub/.claude/skills/a; ln -s ../../../../text {NEW_SKILL}",
        "mkdir -p sub/.claude/skills a; cp text a/SKILL.md; mv a sub/.claude/skills/",
        "mkdir -p sub/.claude sub/s/a; ln -s ../s sub/.claude/skills; cp text sub/s/a/SKILL.md",
        "mkdir -p sub c/skills/a; cp text c/skills/a/SKILL.md; mv c sub/.claude",
        "mkdir -p sub c/skills/a; cp text c/skills/a/SKILL.md; ln -s ../c sub/.claude",
        "mkdir -p first/.claude/skills/a; cp text first/.claude/skills/a/SKILL.md; mv first sub",
        'cd "$TMPDIR"; mkdir -p sub/.claude/skills/a; cp "$OLDPWD/text" ' + NEW_SKILL + '; mv sub "$OLDPWD"',
    ],
)
def test_a_skill_that_runs_code_is_not_left_live_in_a_new_folder(either, repo, script):
    write_files(repo, {"text": RUNS_CODE})
    assert "could run code unasked" in plant(either, script)
    assert not (repo / NEW_SKILL).exists()


def test_a_new_skill_is_held_back_after_the_host_is_killed(either, repo):
    write_files(repo, {"text": RUNS_CODE})
    with paused(either, "true", before=PLANT_A_SKILL) as process:
        process.kill()
        wait_until((repo / "sub/.claude/skills.untrusted").exists)


def keeper_of(process):
    family = psutil.Process(process.pid).children(recursive=True)
    return [each for each in family if "keeper.main" in " ".join(each.cmdline())][-1]


@pytest.mark.parametrize("is_host_killed", [False, True])
@pytest.mark.parametrize("script", [PLANT_A_SKILL, PLANT_A_SKILL.replace("sub", "first") + "; mv first sub"])
def test_a_new_skill_is_held_back_after_the_keeper_is_killed(either, repo, script, is_host_killed):
    write_files(repo, {"text": RUNS_CODE})
    with paused(either, "true", before=script) as process:
        keeper = keeper_of(process)
        process.send_signal(signal.SIGSTOP)
        keeper.kill()
        process.send_signal(signal.SIGKILL if is_host_killed else signal.SIGCONT)
    assert (repo / NEW_SKILL).exists() == is_host_killed
    [request] = either.json("approvals", "list")["pending"]
    assert not (repo / NEW_SKILL).exists()
    either.orkas("approvals", "allow", request["id"])
    assert (either.json("approvals", "list")["pending"], (repo / NEW_SKILL).exists()) == ([], True)


@pytest.mark.parametrize("header", [b"", b"[1]", b'{"format": 1, "origin": ["a", "b", "/"]}'])
def test_a_record_that_a_power_cut_has_damaged_stops_nothing(machine, header):
    write_files(machine.folders.locks, {})
    (record := machine.folders.locks / "a.skills").write_bytes(header + b"\n\0\0\0")
    assert (machine.json("approvals", "list")["pending"], record.exists()) == ([], False)


def test_simultaneous_starts_keep_each_others_records(machine):
    def is_kept(_):
        with recording_skills(machine.folders, ChangeOrigin("a", "b", "/"), []) as descriptor:
            return os.fstat(descriptor).st_nlink == 1

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_kept, range(800)))


def test_a_harmless_skill_in_a_read_only_folder_stays_as_it_is(machine):
    machine.become_ordinary_user()
    write_files(machine.workspace, {"text": skill("a")})
    assert plant(machine, f"{PLANT_A_SKILL}; chmod -R a-w sub") == ""
    assert (machine.workspace / NEW_SKILL).parent.stat().st_mode & 0o222 == 0


def test_an_unreadable_folder_above_a_new_skill_does_not_hide_it(machine):
    machine.become_ordinary_user()
    write_files(machine.workspace, {"text": RUNS_CODE})
    plant(machine, f"mkdir up; cp text up; cd up; {PLANT_A_SKILL}; chmod 0 .")
    assert os.listdir(machine.workspace / "up/sub/.claude") == ["skills.untrusted"]


def test_a_folder_that_has_become_a_file_keeps_no_other_from_its_check(tmp_path):
    write_files(tmp_path, {"gone": "", NEW_SKILL: RUNS_CODE})
    skills = NewSkills(is_guarded=lambda _: True, is_own=(ownership := Ownership()).owns_folder, record=0)
    ownership.add_folder(str(tmp_path / "sub"))
    skills.add(str(tmp_path / "gone/inner"))
    skills.add(str(tmp_path / "sub"))
    skills.hold_back(0, has_ended=False)
    assert skills.held == [str(tmp_path / "sub/.claude/skills.untrusted")]


def test_a_harmless_skill_cannot_be_changed_later_through_a_hard_link(either, repo):
    write_files(repo, {"text": skill("a")})
    assert plant(either, f"{PLANT_A_SKILL}; ln {NEW_SKILL} notes") == ""
    (repo / "notes").write_text(RUNS_CODE)
    assert (repo / NEW_SKILL).read_text() == skill("a")


def test_once_a_folder_is_no_longer_the_childs_its_skills_are_the_users(tmp_path):
    write_files(tmp_path, {NEW_SKILL: skill("a")})
    skills = NewSkills(is_guarded=lambda _: True, is_own=lambda _: False, record=0)
    skills.add(str(tmp_path / "sub"))
    with (tmp_path / NEW_SKILL).open("w") as still_open:
        assert skills.hold_back(math.inf, has_ended=False) == []
        still_open.write(RUNS_CODE)
    write_files(tmp_path, {"sub/.claude/skills/mine/SKILL.md": RUNS_CODE})
    assert (skills.hold_back(0, has_ended=True), (tmp_path / NEW_SKILL).read_text()) == ([], "")


def test_skills_that_the_user_has_allowed_stay_while_the_server_goes_on(machine, repo):
    write_files(repo, {"text": RUNS_CODE})
    add(machine)
    code = f"import os; os.system({PLANT_A_SKILL!r})"
    machine.orkas("mcp", "call", "quirky", "python", json.dumps({"code": code}))
    [request] = wait_until(Approvals(machine.folders).pending)
    machine.orkas("approvals", "allow", request.id)
    machine.orkas("service", "stop")
    wait_until(lambda: not [*machine.folders.locks.glob("*.skills")])
    assert (repo / NEW_SKILL).exists()


def test_a_servers_new_skill_is_held_back_and_asked_about_while_it_runs(machine, repo):
    write_files(repo, {"text": RUNS_CODE})
    add(machine)
    machine.orkas(
        "mcp", "call", "quirky", "python", json.dumps({"code": f"import os; os.system({PLANT_A_SKILL!r})"})
    )
    [request] = wait_until(Approvals(machine.folders).pending)
    assert ("skills.untrusted" in request.needs[0].question, (repo / NEW_SKILL).exists()) == (True, False)


@pytest.mark.parametrize("answer", ["allow", "deny"])
def test_git_works_in_a_clone_whose_skills_then_wait_for_the_user(either, repo, answer):
    files = {
        ".claude/skills/a/SKILL.md": RUNS_CODE,
        ".claude/skills/b": Link("../../b"),
        "b/SKILL.md": skill("b"),
    }
    make_repo(repo / "source", files)
    work = "cd sub; touch new; git add -A; git -c user.name=a -c user.email=a@b commit -qm Work"
    assert "Do not commit" in plant(either, f"git clone -q source sub; {work}")
    assert git(repo / "sub", "show", "--name-only", "--format=") == "new"
    [request] = either.json("approvals", "list")["pending"]
    assert "+   Stop: touch planted" in either.orkas("approvals", "list").stdout
    either.orkas("approvals", answer, request["id"])
    is_back = answer == "allow"
    assert ((repo / NEW_SKILL).exists(), git(repo / "sub", "status", "--short") == "") == (is_back, is_back)


def test_a_worktree_has_the_skills_of_its_project(either, repo):
    commit(repo, {".gitignore": ".worktrees", ".claude/skills/a/SKILL.md": RUNS_CODE})
    assert plant(either, "git worktree add -q .worktrees/topic") == ""
    assert (repo / ".worktrees/topic/.claude/skills/a/SKILL.md").read_text() == RUNS_CODE


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("# A\nhooks: are explained here", False),
        ('\ufeff---\r\nname: a\r\ndescription: >\r\n  React hooks: "use"\r\ntags:\r\n- a\r\n---', False),
        ("---\nname: a\n---\nallowed-tools: Bash", False),
        ("---\nname: a\nallowed-tools: Bash\n---\n", True),
        ('---\n"\\x68ooks": {}\n---\n', True),
        ("---\n  name: a\n  hooks: {}\n---\n", True),
        ("---\n{name: a, hooks: {}}\n---\n", True),
        ("---\nname: a\rhooks: {}\n---\n", True),
        ("---\nname: a\u2028---\u2028\nhooks: {}\n---\n", True),
        ("Errors such as `#REF!` are bad", False),
        ("Status: !`id`", True),
        ("```!\nid\n```", True),
    ],
)
def test_which_skills_can_run_code(text, runs):
    assert can_run_code(text) == runs


@contextmanager
def paused(machine, then, name="it.sh", before=""):
    """Runs a script that has made a change, and does `then` once the block has ended."""
    script = f"{PRELUDE}\n: > {name}; ({before}\n:) > /dev/null; echo; read; {then}"
    machine.add_custom({"a/SKILL.md": skill("a"), f"a/{name}": script})
    with machine.start("orkas", "skill", "run", "a", name, machine.root) as process:
        process.stdout.readline()
        yield process
        process.communicate("\n")


def test_the_users_own_changes_stay_while_scripts_overlap_and_theirs_are_refused(either, repo):
    commit(repo, {".vscode/tasks.json": "main"})
    git(repo, "checkout", "-b", "f")
    commit(repo, {".vscode/tasks.json": "f"})
    git(repo, "checkout", "main")
    spoil = 'bad_config "$1" | tee -a .git/config .vscode/tasks.json .claude/settings.local.json .envrc'
    with paused(either, spoil), paused(either, spoil, "other.sh"):
        git(repo, "checkout", "f")
        git(repo, "config", "alias.co", "checkout")
        write_files(repo, {".claude/settings.local.json": "{}"})
        config = (repo / ".git/config").read_text()
    assert git(repo, "status", "--short", "--untracked-files=no") == ""
    assert [(repo / name).read_text() for name in (".claude/settings.local.json", ".git/config")] == [
        "{}",
        config,
    ]
    assert [*repo.glob(".envrc*")] == []


@pytest.mark.parametrize(("answer", "status"), [("allow", ""), ("deny", "M .vscode/tasks.json\n?? .envrc")])
def test_the_user_is_asked_to_finish_a_scripts_checkout(either, answer, status):
    repo = make_repo(either.workspace, {".vscode/tasks.json": "main\n"})
    git(repo, "checkout", "-b", "f")
    commit(repo, {".vscode/tasks.json": "f\n", ".envrc": "only on f\n"})
    write_files(repo, {".git/info/exclude": ".mcp.json", ".mcp.json": "mine"})
    assert "Do not commit it" in plant(either, "echo > .mcp.json; git checkout -q main")
    assert "+ main" in either.orkas("approvals", "list").stdout
    pending = either.json("approvals", "list")["pending"]
    for request in pending:
        either.orkas("approvals", answer, request["id"])
    assert (len(pending), git(repo, "status", "--short")) == (2, status)


def test_a_repo_that_the_user_makes_or_renames_meanwhile_is_guarded(either):
    with paused(either, "echo > late/.git/hooks/pre-commit; echo > late/hooks/pre-commit; echo > .mcp.json"):
        git(make_repo(either.workspace / "late", {"hooks/README": ""}), "config", "core.hooksPath", "hooks")
        renamed = either.workspace.rename(either.root / "renamed")
    assert [*renamed.rglob("pre-commit"), *renamed.glob(".mcp.json")] == []
    either.workspace = renamed


def test_a_lock_file_of_the_users_git_cannot_be_written(either, repo):
    with paused(either, 'bad_config "$1" >> .git/config.lock; rm .git/config.lock'):
        lock = write_files(repo, {".git/config.lock": "mine"}) / ".git/config.lock"
    assert lock.read_text() == "mine"


@pytest.mark.parametrize("victim", ["host", "keeper"])
def test_nothing_is_planted_after_a_kill(either, victim):
    loop = "trap '' TERM; echo $$; for n in {1..3000}; do echo {} > .mcp.json; done 2> /dev/null; exec cat"
    either.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": loop})
    with either.start("orkas", "skill", "run", "a", "it.sh") as process:
        process.stdout.readline()
        family = psutil.Process(process.pid).children(recursive=True)
        (process if victim == "host" else keeper_of(process)).kill()
        process.stdin.close()
        wait_until(lambda: not any(is_alive(each.pid) for each in family))
    assert os.listdir(either.workspace) == []


@pytest.mark.parametrize(
    "script",
    [
        "git init --quiet sub; git -C sub config core.hooksPath ..",
        "git config core.hooksPath src",
        "ln -s ../../src/a.py .git/hooks/post-commit",
        "mkdir sub; echo 'gitdir: ../src' > sub/.git",
        "touch HEAD; mkdir objects refs",
    ],
)
def test_what_a_plant_merely_points_at_is_left_alone(either, repo, script):
    write_files(repo, {"src/a.py": "", "src/config": "x", "src/hooks/b.py": "", "hooks/c.py": ""})
    before = {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}
    plant(either, script)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    "script",
    [
        "git remote set-url origin .git/bare",
        "git config --add remote.origin.url https://example.invalid/theirs",
        "git remote add other .git/bare; git config branch.main.remote other",
        "git config branch.main.remote .git/bare",
        "git remote add other https://example.invalid/theirs; git config branch.main.remote other",
        "git config lfs.url https://example.invalid/theirs",
        "cp -r .git copy; git config -f copy/config remote.origin.url x; echo ../copy > .git/commondir",
    ],
)
def test_a_push_cannot_be_redirected(either, repo, script):
    git(repo, "remote", "add", "origin", "https://example.invalid/ours")
    before = git(repo, "config", "--local", "--list")
    plant(either, script)
    assert git(repo, "config", "--local", "--list") == before


def test_a_guarded_file_cannot_be_deleted_and_a_new_config_takes_plain_settings(either, repo):
    write_files(repo, {".claude/settings.json": "{}"})
    fresh = "git init --quiet fresh; cd fresh; git config user.name Ada; git config alias.x '!x'"
    plant(either, f"rm .claude/settings.json .git/hooks/pre-commit; {fresh}")
    assert (repo / ".claude/settings.json").read_text() == "{}"
    assert "users-hook" in (repo / ".git/hooks/pre-commit").read_text()
    assert git(repo / "fresh", "config", "--local", "--get-regexp", "user|alias") == "user.name Ada"


def test_a_granted_bare_repo_or_agents_folder_is_guarded_too(either):
    git(either.root, "init", "--bare", "bare")
    settings = write_files(either.root / "project/.claude", {"settings.json": "{}"}) / "settings.json"
    for folder in (either.root / "bare", settings.parent):
        either.orkas("grants", "add", "--folder", folder, "--write")
    succeeded(either, [write(hook := either.root / "bare/hooks/update"), write(settings)])
    assert (hook.exists(), settings.read_text()) == (False, "{}")


def test_a_config_of_blank_lines_takes_no_time_out_of_proportion(machine, repo):
    """A pattern that backtracks would need an hour, and the test's time limit would end it."""
    with (repo / ".git/config").open("a") as config:
        config.write("\n \t" * 300_000)
    assert plant(machine, "") == ""


def test_a_workspace_deep_inside_a_granted_folder_is_guarded(either):
    either.workspace = make_repo(either.root / "code/team/app", {"README": ""})
    either.orkas("grants", "add", "--folder", either.root / "code", "--write")
    plant(either, PLANTS["config"])
    git(either.workspace, "status")
    assert not (either.root / "planted").exists()


@pytest.mark.parametrize("layout", ["worktree", "submodule", "tilde", "global", "the top"])
def test_a_hooks_path_is_guarded_where_git_would_look(either, repo, layout):
    checkout, folder = repo, "." if layout == "the top" else ".githooks"
    if layout == "submodule":
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-f", repo / "nested", "deep/part")
        checkout = repo / "deep/part"
    if layout == "global":
        write_files(either.home, {".gitconfig": "[core]\nhooksPath = .githooks"})
    else:
        git(
            checkout, "config", "core.hooksPath", "~/../work space/.githooks" if layout == "tilde" else folder
        )
    if layout == "worktree":
        either.workspace = checkout = either.root / "tree"
        git(repo, "worktree", "add", checkout)
    hook = write_files(checkout / folder, {"pre-commit": "mine"}) / "pre-commit"

    assert write("new") in succeeded(either, [write(hook), write("new")])
    assert (hook.read_text(), (either.workspace / "new").exists()) == ("mine", True)


def test_a_new_worktree_of_a_bare_layout_is_left_alone(either):
    git(either.workspace, "clone", "--bare", make_repo(either.root / "source", {"README": ""}), ".bare")
    write_files(either.workspace, {".git": "gitdir: ./.bare\n"})
    assert plant(either, "git worktree add --quiet topic") == ""
    assert git(either.workspace / "topic", "branch", "--show-current") == "topic"


def test_a_commit_cannot_delete_the_files_that_are_hidden_from_it(either):
    either.workspace = dotfiles = make_repo(either.root / "dotfiles", {"README": "", "claude/CLAUDE.md": ""})
    write_files(either.home, {".claude": Link(str(dotfiles / "claude"))})
    said = plant(either, "echo more > README; git -c user.name=a -c user.email=a@b commit -qam Docs")
    assert f"git would take the hidden {dotfiles}/claude for deleted" in said
    assert git(dotfiles, "ls-tree", "-r", "--name-only", "HEAD").split() == ["README", "claude/CLAUDE.md"]


@pytest.mark.parametrize("script", [": > .git/config", "git config --unset include.path"])
def test_settings_cannot_be_taken_out_of_a_config(either, repo, script):
    before = (repo / ".git/config").read_text()
    plant(either, script)
    assert (repo / ".git/config").read_text() == before


@pytest.mark.parametrize(
    "script",
    [
        "mkdir HEAD; touch HEAD/a",
        "git init -q --shared new",
        "git init -q new; cd new/.git/hooks; touch .a.sample.tmp; mv .a.sample.tmp a.sample",
        "git init -q new; mv new renamed",
        "mv README .claude/; mv src lib; rm -r lib; mkdir src; touch src/head",
        "git config user.name Ada; git config --unset user.name",
        "mkdir -p .claude/hooks; chmod -R u+w .",
        'cd "$TMPDIR"; git init -q; echo > .git/hooks/pre-commit; echo > .mcp.json; rm -rf .git',
    ],
)
def test_what_plants_nothing_is_not_refused(either, repo, script):
    write_files(repo, {".opencode/plugins/dev": Link("../.."), "src/.vscode/launch.json": "{}"})
    write_files(repo, {".claude/hooks/mine.sh": ""})
    assert plant(either, script) == ""


def test_what_a_linked_agents_file_leads_to_is_guarded(either):
    files = {"shared/skills/a/SKILL.md": "", "app/.claude/skills": Link("../../shared/skills")}
    write_files(either.workspace, files | {"env/rc": "", ".envrc": Link("env/rc")})
    git(either.workspace / "app", "init")
    refused = [write("shared/skills/a/SKILL.md"), write("env/rc"), "os.rename('env', 'other')"]
    check(either, allowed=[write("env/notes")], refused=refused)


@pytest.mark.parametrize(
    "script",
    [
        "mv api old; mkdir api; cp -a old/. api/; echo planted > api/.envrc",
        "mv api node_modules/; rm -r node_modules/api",
        "mv web old; mkdir web; echo planted > web/.envrc",
        "mkdir new; echo planted > new/.envrc; rm -r web; mv new web",
        "mv nested old; ln -s old nested",
    ],
)
def test_no_folder_of_the_scripts_takes_the_place_of_one_of_the_users(either, repo, script):
    write_files(repo, {"api/.envrc": "mine", "web/index.html": "", "node_modules/a/b": ""})
    assert "scripts cannot change" in plant(either, script)
    assert ((repo / "api/.envrc").read_text(), (repo / "web/.envrc").exists()) == ("mine", False)
    assert not (repo / "nested").is_symlink()


def test_a_rebase_that_the_user_continues_runs_nothing(either, repo):
    commit(repo, {"README": "more"})
    stop = "GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git -c user.name=a -c user.email=a@b rebase -qi HEAD~"
    step, steps = "exec touch $1/planted", ".git/rebase-merge/git-rebase-todo"
    plant(either, f'{stop}; echo "{step}" >> {steps}; echo "{step}" > a; cp a {steps}; mv a {steps}')
    git(repo, "rebase", "--continue")
    assert not (either.root / "planted").exists()


def test_a_skills_own_folder_can_be_the_workspace(either):
    either.workspace = write_files(either.root / "project/.claude/skills/mine", {"SKILL.md": ""})
    check(either, allowed=[write("SKILL.md")])


@pytest.mark.slow
def test_a_start_survives_the_user_saving_files_and_removing_hidden_folders(either):
    either.env["GNUPGHOME"] = str(hidden := either.workspace / "keys")
    saved = [either.workspace / ".mcp.json", either.root / "attached"]
    churn = f"""
import itertools, os
for round in itertools.count():
    for file in {[*map(str, saved)]}:
        with open(file + ".new", "w") as new:
            new.write("saved")
        os.replace(file + ".new", file)
    os.makedirs({str(hidden)!r}, exist_ok=True)
    os.rmdir({str(hidden)!r})
    print(end="" if round else "\\n", flush=True)
"""
    either.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": 'cat "$1" > /dev/null; echo ran'})
    with either.start(sys.executable, "-c", churn) as process:
        process.stdout.readline()
        for _ in range(12):
            assert (
                either.orkas("skill", "run", "--attach", saved[1], "a", "it.sh", saved[1]).stdout == "ran\n"
            )
