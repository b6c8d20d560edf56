"""Checkpoints and undo, with the engine in this process."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from anyio.to_thread import run_sync

from orkas_host.base.errors import OrkasError
from orkas_host.base.settings import write_setting
from orkas_host.conversations.checkpoints import scan
from orkas_host.conversations.checkpoints.encryption import Cipher
from orkas_host.conversations.checkpoints.workspace import Workspace
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Asked, Checkpointed, Finished, Noted
from orkas_host.engine.model import ProviderError
from orkas_host.safety.permissions.approvals import Approvals
from support.connectors import CALL, add
from support.group import dispatch, make, work
from support.indexes import shell_project
from support.machine import program, wait_until
from support.repos import Executable, Link, git, make_repo, skill, write_files
from support.scripted import bash, scripted_agent, use

pytestmark = pytest.mark.anyio

MIB = 1 << 20
UNTIL_GO = "until [ -e $TMPDIR/go ]; do sleep 0.01; done"


def tree(root):
    """Return each entry's mode, and its content or target."""
    found = {}
    for path in root.rglob("*"):
        if ".git" not in path.relative_to(root).parts:
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(root))] = (path.lstat().st_mode, content)
    return found


def stored(machine):
    return b"".join(each.read_bytes() for each in machine.folders.checkpoints.rglob("*") if each.is_file())


def saved(machine):
    """Return all content that the checkpoints and the copies hold."""
    with closing(sqlite3.connect(machine.folders.checkpoints / "checkpoints.db")) as connection:
        rows = connection.execute("SELECT data FROM contents").fetchall()
    return b"".join([stored(machine), *(Cipher(machine.folders).decrypt(data) for (data,) in rows)])


def text_of(machine, *names):
    return [(machine.workspace / name).read_text() for name in names]


def user_writes(machine, files, then):
    """Return a step in which the user writes files while the model thinks."""

    def step(_request, _hear):
        write_files(machine.workspace, files)
        return then

    return step


def let_go(machine, agent):
    wait_until(lambda: [*machine.folders.script_temps.glob(f"{agent.id}/tmp")])[0].joinpath("go").touch()


async def undo(agent, **options):
    return (await agent.host.conversations.undo(agent.id, agent.machine.env, **options)).files


async def refusal(agent, **options):
    with pytest.raises(OrkasError) as raised:
        await undo(agent, **options)
    return raised.value


@pytest.mark.parametrize("is_repo", [True, False])
async def test_files_modes_links_and_folders_are_put_back(agent, machine, is_repo):
    if is_repo:
        make_repo(machine.workspace, {"tracked": "one", ".gitignore": ".env\nnotes/\n"})
    files = {"draft.txt": "draft", ".env": "A=1", "notes/a": "note", "run": Executable("x"), "tracked": "two"}
    files |= {"link": Link("draft.txt"), "docs/deep/a": "a", "was-file": "f", os.fsdecode(b"\xff\n"): "odd"}
    write_files(machine.workspace, files)
    (machine.workspace / "empty").mkdir(0o750)
    before, in_git = tree(machine.workspace), tree(machine.workspace / ".git")
    command = """: > draft.txt; python3 -c 'open(".env", "w")'; chmod 600 run; chmod 500 notes
        ln -sf run link; rm -r docs empty was-file $'\\xff\\n'; echo x > docs
        mkdir -p was-file/new; echo y > was-file/new/b"""
    steps = [use("read_file", path="tracked"), use("edit_file", path="tracked", old="two", new="three")]
    await agent.turn(*steps, bash(command), use("write_file", path="a/b/c", content="c"), answers=["once"])
    assert text_of(machine, "draft.txt", "tracked") == ["", "three"]

    result = await undo(agent)

    assert (tree(machine.workspace), tree(machine.workspace / ".git")) == (before, in_git)
    assert result.removed == ["a", "a/b", "a/b/c", "was-file/new", "was-file/new/b"]
    assert (result.kept, result.not_saved, result.failed, result.repos) == ([], [], {}, [])
    copies = Path(result.replaced_copies)
    assert [(copies / name).read_text() for name in ("tracked", "a/b/c", "docs")] == ["three", "c", "x\n"]
    private = [machine.folders.checkpoints, copies.parent, *machine.folders.checkpoints.glob("*.db")]
    assert [each.stat().st_mode & 0o077 for each in private] == [0, 0, 0]


async def test_a_turn_that_only_reads_takes_no_checkpoint(agent, machine):
    write_files(machine.workspace, {"a": "a"})
    await agent.turn(use("read_file", path="a"), use("grep_files", pattern="a"), work())
    assert (await undo(agent)).restored == []
    assert not machine.folders.checkpoints.exists()


async def test_each_undo_goes_one_turn_back_and_the_model_is_told(agent, machine):
    write_files(machine.workspace, {"a": "0"})
    await agent.turn(bash("printf 1 > a"), text="First")
    await agent.turn(bash("printf 2 > a"), text="Second")
    await undo(agent)
    assert text_of(machine, "a") == ["1"]
    await agent.turn(bash("printf 3 > a"), text="Third")
    assert 'began with "Second".\nPut back as they were before it: a' in agent.model.heard_by("")
    for expected in "10":
        await undo(agent)
        assert text_of(machine, "a") == [expected]
    assert (await refusal(agent)).code == "nothing_to_undo"


async def test_a_failed_turn_that_is_tried_again_after_an_undo_can_be_undone_again(agent, machine):
    await agent.turn(bash("touch a"), ProviderError("refused", "no"))
    assert (await undo(agent)).removed == ["a"]
    await agent.turn(bash("touch b"), text="")
    assert (await undo(agent)).removed == ["b"]


async def test_what_the_user_changes_after_the_turn_or_between_its_calls_stays(agent, machine):
    write_files(machine.workspace, dict.fromkeys(("after", "between", "twice", "own", "deleted"), "old"))
    edits = {"between": "mine", "twice": "mine", "own": "mine", "created": "mine"}
    await agent.turn(
        bash("mkdir new; printf agent | tee after between twice deleted new/a"),
        user_writes(machine, edits, bash(": > twice")),
    )
    write_files(machine.workspace, {"after": "mine", "new/mine": "mine"})
    (machine.workspace / "deleted").unlink()

    result = await undo(agent)

    assert text_of(machine, "after", "new/mine", *edits) == ["mine"] * 6
    assert (result.kept, result.removed) == (["after", "between", "deleted", "new", "twice"], ["new/a"])
    assert Path(result.earlier_copies, "after").read_text() == "old"


async def test_what_the_user_changes_during_an_approval_stays_and_undo_waits_for_the_turn(agent, machine):
    write_files(machine.workspace, {"a": "old", "b": "old"})
    since = await agent.send("Go.", bash("echo agent > a"), bash("rm b"))
    asked = await agent.until(Asked, since)
    write_files(machine.workspace, {"a": "mine", "c": "mine"})
    assert (await refusal(agent)).code == "conversation_busy"
    Approvals(machine.folders).answer(asked.request, "once")
    await agent.until(Finished, since)
    result = await undo(agent)
    assert (text_of(machine, "a", "b", "c"), result.kept) == (["mine", "old", "mine"], ["a"])


async def test_what_the_user_saves_while_a_command_runs_stays(agent, machine):
    write_files(machine.workspace, {"theirs": "old", "mine": "old", "gone": "old", "src/a": "old"})
    since = await agent.send("Go.", bash(f"echo new > theirs; mv src lib; mkdir new; {UNTIL_GO}"))
    await run_sync(wait_until, (machine.workspace / "new").exists)
    (write_files(machine.workspace, {"mine": "saved", "new/mine": "saved"}) / "gone").unlink()
    await run_sync(let_go, machine, agent)
    await agent.until(Finished, since)

    await undo(agent)

    assert text_of(machine, "theirs", "src/a", "mine", "new/mine") == ["old", "old", "saved", "saved"]
    assert sorted(os.listdir(machine.workspace)) == ["mine", "new", "src", "theirs"]


async def test_a_file_that_was_moved_in_from_a_granted_folder_stays(agent, machine):
    os.utime(only_copy := write_files(machine.root / "inbox", {"a": "mine"}) / "a", (0, 0))
    machine.orkas("grants", "add", "--folder", only_copy.parent, "--write")
    await agent.does(bash(f"mv {only_copy} .; touch new"))
    result = await undo(agent)
    assert (result.removed, result.not_saved, text_of(machine, "a")) == (["new"], ["a"], ["mine"])


async def test_a_job_that_outlasts_its_turn(agent, machine):
    write_files(machine.workspace, {"emptied": "old", "rewritten": "old"})
    job = f"{UNTIL_GO}; : > emptied; printf job > rewritten; touch done; sleep 300"
    await agent.turn(bash(job, background=True))
    await run_sync(let_go, machine, agent)
    await run_sync(wait_until, (machine.workspace / "done").exists)
    assert (await refusal(agent)).code == "conversation_busy"
    write_files(machine.workspace, {"mine": "mine"})
    await agent.host.conversations.stop(agent.id)
    assert (await refusal(agent, force=True)).code == "nothing_to_undo"

    result = await undo(agent)

    assert text_of(machine, "emptied", "rewritten", "mine") == ["old", "old", "mine"]
    assert (result.removed, result.uncertain) == (["done"], [])


async def test_the_turn_that_a_jobs_end_starts_is_undone_with_the_one_before(agent, machine):
    await agent.turn(bash("touch a"), bash(UNTIL_GO, background=True), "Started.", bash("touch b"))
    since = len(agent.events())
    await run_sync(let_go, machine, agent)
    await agent.until(Finished, since)
    assert (await undo(agent)).removed == ["a", "b"]


async def test_a_stopped_calls_changes_are_put_back(agent, machine):
    write_files(machine.workspace, {"a": "old"})
    await agent.send("Go.", bash("echo new > a; touch done; sleep 300"))
    await run_sync(wait_until, (machine.workspace / "done").exists)
    await agent.host.conversations.stop(agent.id)
    await undo(agent)
    assert ([*tree(machine.workspace)], text_of(machine, "a")) == (["a"], ["old"])


async def test_skills_members_and_workers_are_covered(agent, machine):
    make(machine, "coder")
    machine.add_custom({"wipe/SKILL.md": skill("wipe"), "wipe/scripts/go.sh": ": > a"})
    before = tree(write_files(machine.workspace, dict.fromkeys("abc", "old")))
    agent.scripts("coder", bash("echo x > b"))
    agent.scripts("worker#1", bash("echo x > c"))
    await agent.turn(use("run_skill", skill="wipe", script="scripts/go.sh"), [dispatch("coder"), work()])
    assert ((await undo(agent)).restored, tree(machine.workspace)) == (["a", "b", "c"], before)


async def test_commands_and_connectors_are_covered(agent, machine):
    machine.install(
        "tool", shell_project(command="tool") | {"bin/tool": Executable("#!/bin/sh\n: > a")}, "--yes"
    )
    add(machine, grant=False)
    write_files(machine.workspace, dict.fromkeys("ab", "old"))
    emptying = use(CALL, connector="quirky", tool="python", arguments={"code": "open('b', 'w').close()"})
    await agent.turn(use("run_command", command="tool"), emptying, answers=["once"])
    assert text_of(machine, "a", "b") == ["", ""]
    await undo(agent)
    assert text_of(machine, "a", "b") == ["old", "old"]


async def test_an_external_members_changes_cannot_be_told_from_the_users(agent, machine):
    ending = json.dumps(
        {"type": "result", "status": "success", "stats": {"input_tokens": 1, "output_tokens": 1}}
    )
    script = f"""#!/bin/sh
        : > a; echo new > b; until [ -e {machine.root}/go ]; do sleep 0.01; done; echo '{ending}'"""
    machine.env["PATH"] += f":{write_files(machine.root / 'bin', {'gemini': Executable(script)})}"
    make(machine, "outsider", cli="gemini")
    write_files(machine.workspace, dict.fromkeys("abc", "old"))
    since = await agent.send("Go.", dispatch("outsider"))
    await run_sync(wait_until, lambda: text_of(machine, "a") == [""])
    write_files(machine.workspace, {"c": "mine"})
    (machine.root / "go").touch()
    await agent.until_ended("", since)
    assert ((await undo(agent)).uncertain, text_of(machine, *"abc")) == (["b", "c"], ["old", "new\n", "mine"])
    await undo(agent, force=True)
    assert text_of(machine, "b") == ["old"]


def has_closed(machine, name):
    """Whether a keeper has seen that its child no longer has the file open."""
    logs = b"".join(each.read_bytes() for each in machine.folders.locks.glob("recording-*"))
    return re.search(rf"=\d+ [^\0]*/{name}\0".encode(), logs)


async def test_what_the_user_saves_in_a_file_that_the_running_command_changes_too_stays(agent, machine):
    write_files(machine.workspace, dict.fromkeys(("earlier", "later", "between", "src/a", "src/b"), "old"))
    command = f"""exec 3> slow; mv src lib; printf 1 | tee later between twice; {UNTIL_GO}
        printf 2 | tee -a earlier between twice lib/b >&3"""
    since = await agent.send("Go.", bash(command))
    await run_sync(wait_until, lambda: has_closed(machine, "twice"))
    write_files(machine.workspace, dict.fromkeys(("earlier", "later", "between", "lib/a"), "mine"))
    await run_sync(let_go, machine, agent)
    await agent.until(Finished, since)

    result = await undo(agent)

    assert text_of(machine, "earlier", "later", "between", "lib/a") == ["mine2", "mine", "mine2", "mine"]
    assert result.uncertain == ["between", "earlier", "later", "lib/a"]
    assert result.removed == ["lib/b", "slow", "twice"]


async def test_what_the_user_saves_before_the_command_moves_it_stays(agent, machine):
    write_files(machine.workspace, dict.fromkeys(("src/a", "src/b", "file"), "old"))
    since = await agent.send("Go.", bash(f"touch began; {UNTIL_GO}; mv src lib; mv file renamed"))
    await run_sync(wait_until, lambda: has_closed(machine, "began"))
    write_files(machine.workspace, dict.fromkeys(("src/a", "src/new", "file"), "mine"))
    await run_sync(let_go, machine, agent)
    await agent.until(Finished, since)
    result = await undo(agent)
    assert (result.uncertain, result.removed) == (["lib/a", "lib/new", "renamed"], ["began", "lib/b"])
    assert text_of(machine, *result.uncertain) == ["mine"] * 3


async def test_a_commands_own_touches_links_and_moves_are_not_taken_for_the_users(agent, machine):
    before = tree(write_files(machine.workspace, dict.fromkeys(("a", "touched", "d/other"), "old")))
    command = f"""touch -c touched; ln a hard; exec 3> d/log; echo 1 >&3; mv d e; : > last; {UNTIL_GO}
        echo 2 >&3; echo 2 | tee -a a touched"""
    since = await agent.send("Go.", bash(command))
    await run_sync(wait_until, lambda: has_closed(machine, "last"))
    await run_sync(let_go, machine, agent)
    await agent.until(Finished, since)
    assert ((await undo(agent)).uncertain, tree(machine.workspace)) == ([], before)


async def test_what_the_user_saves_during_a_connectors_call_stays(agent, machine):
    add(machine, grant=False)
    write_files(machine.workspace, dict.fromkeys(("theirs", "held", "mine"), "old"))

    def shell(command):
        code = f"import os; os.system({command!r})"
        return use(CALL, connector="quirky", tool="python", arguments={"code": code})

    holding = f"exec >> held 2>&1; touch mine; ({UNTIL_GO}; printf new; rm $TMPDIR/go) &"
    await agent.turn(shell(holding), answers=["always"])
    changing = """touch $TMPDIR/go; while [ -e $TMPDIR/go ]; do sleep 0.01; done
        printf new > theirs; until [ -e go ]; do sleep 0.01; done"""
    since = await agent.send("Go.", shell(changing))
    await run_sync(wait_until, lambda: has_closed(machine, "theirs"))
    write_files(machine.workspace, {"mine": "saved", "go": ""})
    await agent.until(Finished, since)
    assert (await undo(agent)).restored == ["diary", "held", "theirs"]
    assert text_of(machine, "theirs", "held", "mine", "go") == ["old", "old", "saved", ""]


async def test_a_folder_stays_covered_when_the_turn_makes_it_look_generated(agent, machine):
    write_files(machine.workspace, {"docs/draft": "old"})
    await agent.turn(bash("touch docs/pyvenv.cfg"), bash(": > docs/draft"))
    assert ((await undo(agent)).restored, os.listdir(machine.workspace / "docs")) == (
        ["docs/draft"],
        ["draft"],
    )


async def test_a_folder_with_a_new_repo_is_not_called_the_users(agent, machine):
    await agent.turn(bash("git init -q new/repo; touch new/repo/a"))
    result = await undo(agent)
    assert (result.removed, result.kept, result.repos) == (["new/repo/a"], [], ["new/repo"])


async def test_another_conversations_calls_are_not_undone(agent, machine):
    since = await agent.send("Go.", bash(f"touch mine; {UNTIL_GO}"))
    await run_sync(wait_until, (machine.workspace / "mine").exists)
    async with scripted_agent(machine) as other:
        await other.turn(use("write_file", path="theirs", content="x"), bash("touch also"))
    await run_sync(let_go, machine, agent)
    await agent.until(Finished, since)
    result = await undo(agent)
    assert (result.removed, result.uncertain) == (["mine"], [])


async def test_commits_stay_and_are_reported(agent, machine):
    make_repo(machine.workspace, {"a": "old"})
    head = git(machine.workspace, "rev-parse", "HEAD")
    since = await agent.send("Go.", bash(f"printf new > a; touch done; {UNTIL_GO}"))
    await run_sync(wait_until, (machine.workspace / "done").exists)
    git(machine.workspace, "commit", "--all", "--message=During the call")
    await run_sync(let_go, machine, agent)
    await agent.until(Finished, since)
    in_git = tree(machine.workspace / ".git")
    assert ((await undo(agent)).repos, text_of(machine, "a")) == (["."], ["old"])
    assert git(machine.workspace, "rev-parse", "HEAD") != head
    assert tree(machine.workspace / ".git") == in_git


async def test_no_planted_link_is_followed(agent, machine):
    outside = write_files(machine.root / "outside", {"a": "OUTSIDE", "file": "OUTSIDE"})
    before = tree(write_files(machine.workspace, {"docs/a": "a", "file": "f", "later/a": "a", "pipe": "p"}))
    command = f"rm -r docs file later/a pipe; ln -s {outside} docs; ln -s {outside}/file file; mkfifo pipe"
    await agent.turn(bash(command), bash("true"), answers=["once"])
    (machine.workspace / "later").rmdir()
    (machine.workspace / "later").symlink_to(outside)
    result = await undo(agent)
    assert [each.read_text() for each in outside.iterdir()] == ["OUTSIDE"] * 2
    assert (b"OUTSIDE" in saved(machine), result.kept) == (False, ["later/a"])
    assert all(tree(machine.workspace)[name] == before[name] for name in ("docs", "docs/a", "file", "pipe"))


async def test_what_the_sandbox_hides_is_not_read(agent, machine):
    hidden = dict.fromkeys((".ssh/id", ".bash_history", ".config/tool/token", "snap/key"), "HIDDEN")
    machine.workspace = write_files(machine.home, hidden | {"docs/a": "old", "top": "old"})
    await agent.turn(bash(": > docs/a; : > top"))
    assert ((await undo(agent)).restored, b"HIDDEN" in saved(machine)) == (["docs/a", "top"], False)


async def test_dependencies_and_ignored_build_output_are_left_out(agent, machine):
    make_repo(machine.workspace, {".gitignore": "dist/\n", "build/script": "tracked"})
    generated = ("node_modules/a/b", "env/pyvenv.cfg", "env/lib/a", "dist/a", "dist/b", "t/CACHEDIR.TAG")
    write_files(machine.workspace, dict.fromkeys(generated, "GENERATED"))
    await agent.turn(bash(": > .gitignore; : > build/script; mv env/pyvenv.cfg env/x; mkdir __pycache__"))
    assert b"GENERATED" not in saved(machine)
    result = await undo(agent)
    assert (result.restored, result.removed, result.not_saved) == (
        [".gitignore", "build/script"],
        [],
        ["env"],
    )
    await agent.turn(
        use("read_file", path="dist/a"), use("write_file", path="dist/a", content="x"), bash("true")
    )
    assert ((await undo(agent)).restored, text_of(machine, "dist/a")) == (["dist/a"], ["GENERATED"])


async def test_a_file_that_is_too_large_is_named_and_never_removed(agent, machine):
    write_setting(machine.folders, "checkpoints.file_size", "1")
    write_files(machine.workspace, {"big": bytes(2 * MIB), "moved": bytes(2 * MIB)})
    await agent.turn(bash(": > big"), bash("true"), bash("mv moved elsewhere"))
    assert [each.text.partition(": ")[2].partition(".")[0] for each in agent.events(Noted)] == ["big, moved"]
    assert (await undo(agent)).not_saved == ["big", "elsewhere", "moved"]
    assert (machine.workspace / "elsewhere").exists()


@pytest.mark.parametrize(
    ("command", "moved"), [("mv out old", "old/deep/results"), ("mv out/deep/results .", "results")]
)
async def test_a_file_that_is_moved_out_of_a_folder_that_is_not_saved_is_never_removed(
    agent, machine, command, moved
):
    make_repo(machine.workspace, {".gitignore": "out/\n"})
    for name in write_files(machine.workspace, {"out/deep/results": "mine", "saved": "old"}).rglob("*"):
        os.utime(name, (0, 0))
    await agent.turn(bash(f"{command}; mv saved renamed; touch new"), bash("cp -p renamed copy"))
    result = await undo(agent)
    assert (result.removed, moved in result.not_saved) == (["copy", "new", "renamed"], True)
    assert text_of(machine, moved, "saved") == ["mine", "old"]


async def test_untracked_files_are_saved_first_when_not_all_fit(agent, machine):
    write_setting(machine.folders, "checkpoints.size", "4")
    make_repo(machine.workspace, {f"tracked{n}": os.urandom(MIB // 4) for n in range(10)})
    write_files(machine.workspace, {f"out/{n}": os.urandom(MIB // 8) for n in range(20)})
    write_files(machine.workspace, {"draft": (draft := os.urandom(MIB))})
    await agent.turn(bash(": > draft"))
    assert "others" in agent.events(Noted)[0].text
    await undo(agent)
    assert (machine.workspace / "draft").read_bytes() == draft


async def test_folders_beyond_the_limit_on_entries_are_named(agent, machine, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ENTRIES", 2)
    write_files(machine.workspace, {"a": "a", "b": "b", "deep/c": "c"})
    await agent.turn(bash("rm a b"), answers=["once"])
    assert "deep." in agent.events(Noted)[0].text
    result = await undo(agent)
    assert (result.restored, result.removed, result.not_saved) == (["a", "b"], [], [])


async def test_the_oldest_checkpoints_go_when_the_size_is_reached(agent, machine):
    write_setting(machine.folders, "checkpoints.size", "4")
    for _ in range(6):
        await agent.turn(bash(f"head -c {MIB} /dev/urandom > data"))
        assert len(stored(machine)) <= 4 * MIB
    for _ in range(2):
        assert (await undo(agent)).restored == ["data"]
    assert (await refusal(agent)).code == "no_checkpoint"


async def test_checkpoints_and_copies_expire(agent, machine, monkeypatch):
    write_files(machine.workspace, {"a": "ANCIENT"})
    await agent.turn(bash("echo 1 > a"))
    await agent.turn(bash("echo 2 > a"))
    copies = Path((await undo(agent)).replaced_copies)
    later = time.time() + 15 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    await agent.turn(bash("true"))
    assert (b"ANCIENT" in saved(machine), copies.exists()) == (False, False)
    await undo(agent)
    assert (await refusal(agent)).code == "no_checkpoint"


async def test_unchanged_files_are_not_read_or_stored_again_even_by_another_conversation(
    agent, machine, monkeypatch
):
    write_files(machine.workspace, {f"file{n}": os.urandom(10_000) for n in range(50)})
    now, read, reads = time.time_ns, Workspace.read, []
    monkeypatch.setattr(time, "time_ns", lambda: now() + 3 * 10**9)
    await agent.turn(bash("true"))
    size, agent.id = len(stored(machine)), None
    monkeypatch.setattr(Workspace, "read", lambda *given: reads.append(given[1]) or read(*given))
    await agent.turn(bash("echo x > file7"))
    assert (reads, len(stored(machine)) - size < 10_000) == (["file7"], True)


async def test_removing_a_conversation_deletes_its_checkpoints_alone(machine):
    write_files(machine.workspace, {"a": "FIRST", "b": "SECOND", "c": "UNTOUCHED"})
    async with scripted_agent(machine) as agent:
        await agent.turn(bash("echo REPLACED > d"))
        await undo(agent)
        await agent.turn(bash(": > a"))
        first, agent.id = agent.id, None
        await agent.turn(bash(": > b"))
    ConversationStore(machine.folders).remove(first)
    assert [word in saved(machine) for word in (b"FIRST", b"REPLACED", b"SECOND")] == [False, False, True]
    ConversationStore(machine.folders).remove(agent.id)
    assert [word in saved(machine) for word in (b"SECOND", b"UNTOUCHED")] == [False, False]


async def test_a_fork_can_undo_the_turns_that_it_has_copied(agent, machine):
    await agent.turn(bash("touch a"))
    await agent.turn(bash("touch b"))
    await undo(agent)
    agent.id = ConversationStore(machine.folders).fork(agent.id, None)
    assert (await undo(agent)).removed == ["a"]


@pytest.fixture
def small_disk(machine):
    disk = write_files(machine.folders.checkpoints, {})
    if subprocess.run(
        [program("mount"), "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("a file system cannot be mounted")
    yield disk
    subprocess.run([program("umount"), "--lazy", disk], check=True)


async def test_a_full_disk_does_not_fail_the_turn(agent, machine, small_disk):
    write_files(machine.workspace, {"big": os.urandom(3 * MIB), "small": "old"})
    await agent.does(bash(": > small"))
    assert ("big" in agent.events(Noted)[0].text, (await undo(agent)).restored) == (True, ["small"])
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    await agent.results(bash("touch a"), bash("touch b"))
    [problem] = (await agent.host.conversations.undo(agent.id, machine.env)).problems
    assert "No checkpoint could be taken" in problem


async def test_an_undo_that_cannot_keep_a_copy_replaces_nothing_and_can_be_tried_again(
    agent, machine, small_disk
):
    write_files(machine.workspace, {"a": "old"})
    await agent.turn(bash("printf new > a"))
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    assert ([*(await undo(agent)).failed], text_of(machine, "a")) == (["a"], ["new"])
    (small_disk / "filler").unlink()
    assert (await undo(agent)).restored == ["a"]


async def test_a_damaged_database_is_reported_and_kept(agent, machine):
    write_files(machine.folders.checkpoints, {"checkpoints.db": "Not a database. " * 99})
    await agent.does(bash("touch a"))
    assert "is damaged" in agent.events(Checkpointed)[0].problem
    assert stored(machine).startswith(b"Not a database.")


async def test_content_is_encrypted_and_a_lost_key_is_reported(agent, machine):
    write_files(machine.workspace, {".env": "PASSWORD"})
    await agent.does(bash("true"))
    assert (b"PASSWORD" in stored(machine), b"PASSWORD" in saved(machine)) == (False, True)
    (machine.folders.keys / "checkpoints").unlink()
    assert (await refusal(agent)).code == "key_missing"
    await agent.does(bash("true"))
    assert "key" in agent.events(Checkpointed)[-1].problem
