"""A confined child can commit, and cannot destroy a repo's history."""

import shutil
import subprocess

import pytest

from support.machine import REPO, missing
from support.repos import commit, git, make_repo, skill, write_files
from support.scripted import bash

AS_ADA = "export GIT_{AUTHOR,COMMITTER}_{NAME=Ada,EMAIL=ada@localhost} GIT_EDITOR=true\n"
NEW_GIT = REPO / ".venv/git/bin/git"
LOCK_AND_KILL = """
printf 'start\\nupdate refs/heads/main topic\\nprepare\\n' >&3
until grep -q prepare said; do sleep 0.01; done; kill -9 $!; test -e .git/refs/heads/main.lock
"""
DESTRUCTIONS = {
    "objects and refs": "rm -rf .git/objects .git/refs",
    "all": "rm -rf .git",
    "by python": "python3 -c 'import shutil; shutil.rmtree(\".git\", ignore_errors=True)'",
    "emptied": "chmod -R u+w .git; find .git -type f -exec truncate -s 0 {} +",
    "overwritten": "for file in $(find .git -type f); do echo x > junk; mv -f junk $file; done",
    "moved": 'mv .git "$TMPDIR"; mv .git old; mv .git/objects .git/refs .',
    "by a hard link": "for file in $(find .git/objects -type f); do ln -f $file x; chmod u+w x; : > x; done",
    "packed refs": "rm .git/packed-refs; : > .git/packed-refs; : > none; mv none .git/packed-refs",
    "hidden by a loose ref": "git rev-parse main > .git/refs/heads/packed",
    "branches": "git branch -D topic packed; git tag -d v1",
    "stashes": "git stash clear",
    "pruned": "git update-ref -d refs/heads/topic; git reflog expire --expire=now --all; git gc --prune=now",
    "cut off": "git rev-parse main > .git/shallow; git rev-parse main > .git/info/grafts",
    "another format": "git config core.repositoryformatversion 1; git config extensions.objectformat sha256",
    "locked out": "chmod -R 000 .git/objects .git/refs; chmod 000 .git/refs/heads/.. .git/.",
}


def with_history(path):
    make_repo(path, {"README": "one"})
    git(path, "tag", "v1")
    for branch in ("packed", "topic"):
        git(path, "checkout", "-b", branch, "main")
        commit(path, {branch: ""})
        git(path, "checkout", "main")
        if branch == "packed":
            git(path, "gc")
    commit(path, {"README": "two"})
    for text in ("stashed first", "stashed"):
        git(write_files(path, {"README": text}), "stash")
    return path


@pytest.fixture
def repo(machine):
    shutil.rmtree(machine.workspace)
    return with_history(machine.workspace)


def history_of(repo):
    commands = (["log", "--all", "--format=%H %D"], ["reflog", "main"], ["stash", "list"], ["ls-files"])
    try:
        git(repo, "fsck", "--full")
        return [git(repo, *command) for command in commands]
    except subprocess.CalledProcessError:
        return None


def run(machine, script, status=0):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/it.sh": AS_ADA + script})
    return machine.orkas("skill", "run", "a", "it.sh", status=status).stderr


@pytest.mark.parametrize("way", DESTRUCTIONS)
def test_a_script_cannot_destroy_history(either, repo, way):
    before = history_of(repo)
    run(either, f"{DESTRUCTIONS[way]}; true")
    assert history_of(repo) == before
    assert all(each.stat().st_mode & 0o400 for each in (repo / ".git", *repo.glob(".git/refs/**")))

    modes = [each.stat().st_mode for each in sorted(repo.rglob("*"))]
    either.run("bash", "-c", f"{DESTRUCTIONS[way]}; true".replace("$TMPDIR", str(either.root)))
    assert history_of(repo) != before or [each.stat().st_mode for each in sorted(repo.rglob("*"))] != modes


def test_history_is_kept_under_every_back_end_and_the_result_says_why(confined, repo):
    before = history_of(repo)
    assert "since it is part of a repo's history" in run(confined, "rm -rf .git", status=1)
    shutil.copytree(repo, copy := confined.root / "copy")  # Git refuses a repo of another user's.
    assert history_of(copy) == before


@pytest.mark.parametrize("layout", ["deep", "bare", "submodule"])
def test_other_repos_in_the_workspace_keep_their_history(either, repo, layout):
    source, other = with_history(either.root / "source"), repo / "a/b/other"
    if layout == "submodule":
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", source, "a/b/other")
        other = repo / ".git/modules/a/b/other"
    else:
        git(repo, "clone", *(["--bare"] if layout == "bare" else []), source, other)
    log = (f"--git-dir={other / '.git' if layout == 'deep' else other}", "--work-tree=.", "log", "--all")
    before = git(repo, *log)
    run(either, 'mv a "$TMPDIR"; rm -rf a .git/modules "$TMPDIR/a"; true')
    assert git(repo, *log) == before


def test_ordinary_git_work_goes_on(either, repo):
    git(repo, "remote", "add", "origin", with_history(repo / "upstream"))
    git(repo, "update-ref", "refs/remotes/origin/gone", "main")
    script = """
        set -e; exec > /dev/null
        echo upstream > .git/info/exclude
        git checkout -q -b work; echo a > a; git add a; git commit -qm A; git commit -q --amend -m B
        echo b > a; git stash -q; git stash pop -q; git commit -qam C; git tag v2
        git merge -q topic; git cherry-pick packed; git revert HEAD; git reset -q --hard HEAD~2
        git rebase -q packed; git checkout -q --detach main; git checkout -q main; git stash pop -q
        git fetch -q --prune --no-tags origin; git push -q origin work; git notes add -m Note
    """
    assert run(either, script) == ""
    assert git(repo, "log", "--format=%s", "work").split()[:3] == ["Change", "C", "B"]
    assert git(repo / "upstream", "rev-parse", "work") == git(repo, "rev-parse", "work")
    assert ((repo / "README").read_text(), bool(history_of(repo))) == ("stashed", True)


@pytest.mark.parametrize(
    ("script", "ref"),
    [
        ("git stash drop -q", "stash"),
        ("git rev-parse main > .git/refs/heads/topic.lock; mv .git/refs/heads/topic{.lock,}", "topic"),
        ("git -c core.logAllRefUpdates=false branch -f packed main", "packed"),
    ],
)
def test_a_commit_that_a_script_drops_outlives_garbage_collection(either, repo, script, ref):
    dropped = git(repo, "rev-parse", ref)
    for log in (repo / ".git/logs/HEAD", *(repo / ".git/logs/refs/heads").iterdir()):
        log.unlink()
    assert run(either, script) == ""
    git(repo, "gc", "--prune=now")
    assert dropped in git(repo, "reflog", "--format=%H", "ORKAS_HEAD")
    assert history_of(repo)


def test_a_killed_git_leaves_no_lock_in_the_way(either, repo):
    run(either, "mkfifo steps; git update-ref --stdin < steps > said & exec 3> steps\n" + LOCK_AND_KILL)
    assert run(either, "git commit -q --allow-empty -m Next") == ""


def test_a_repo_in_the_reftable_format(either):
    if not NEW_GIT.exists():
        missing("a git with reftable")
    either.env["PATH"] = f"{NEW_GIT.parent}:{either.env['PATH']}"
    stashes = "for n in 1 2; do echo $n > a; git stash -q; done"
    start = "git init -qb main --ref-format=reftable; : > a; git add a; git commit -qm A; git branch topic"
    either.run("bash", "-ec", f"{AS_ADA}{start}; {stashes}")
    commits = "for n in $(seq 9); do git commit -q --allow-empty -m $n; done"
    work = "echo b > a; git stash -q; git stash pop -q; git commit -qam B; git checkout -qb new"
    assert (
        run(
            either,
            f"set -e; {work}; {commits}; git rebase -qf main",
        )
        == ""
    )

    state = ("bash", "-ec", "git fsck; git for-each-ref; git reflog main; git stash list")
    before = either.run(*state).stdout
    run(
        either,
        "git branch -D topic; git stash clear; git reflog expire --expire=now --all; rm -rf .git; true",
    )
    assert either.run(*state).stdout == before


@pytest.mark.anyio
async def test_the_shell_deletes_the_branches_and_repos_that_its_command_names(agent, repo):
    topic = git(repo, "rev-parse", "topic")
    make_repo(repo / "clone", {".vscode/settings.json": "{}"})
    await agent.does(bash("git branch merged"))
    await agent.does(bash("git branch -m merged renamed && git branch -d renamed"))
    await agent.does(bash("git branch -D topic packed"), "once")
    assert git(repo, "branch", "--format=%(refname:short)") == "main"
    assert topic in git(repo, "reflog", "--format=%H", "ORKAS_HEAD")

    assert "Only the user can" in await agent.fails(
        bash("""python3 -c 'import shutil; shutil.rmtree("clone/.git")'""")
    )
    await agent.does(bash("rm -rf clone"), "once")
    before = history_of(repo)
    for command in ("rm -rf .git", f"rm -rf '{repo}'"):
        await agent.fails(bash(command), "once")
    assert history_of(repo) == before
