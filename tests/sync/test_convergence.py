"""Edits, deletions, kills and syncs on three machines, in a seeded order."""

import base64
import json
import random
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from orkas_host.memory.notes import NoteStore
from orkas_pkg.changes.context import ChangeContext
from orkas_pkg.machine_sync import MachineSync

INTERRUPTED = Path(__file__).parents[1] / "support/interrupted.py"
STEPS = 70


def sync_of(machine):
    return MachineSync(ChangeContext(machine.folders, "sync now"))


def sync(machine):
    """Return the edits in the versions that were kept after conflicts."""
    with sync_of(machine).opened() as opened:
        opened.synchronizer.sync()
        assert (opened.synchronizer.result.problems, opened.synchronizer.result.waiting) == ({}, {})
        kept = (
            version for entry in opened.synchronizer.manifest.items.values() for version in entry.conflicts
        )
        files = (json.loads(opened.repository.content_of(version)) for version in kept)
        return {base64.b64decode(each["SKILL.md"][1]).decode() for each in files}


def killed_sync(machine, step):
    argv = [sys.executable, INTERRUPTED, str(step), "sync", "now"]
    result = subprocess.run(argv, env=machine.env, cwd=machine.workspace, capture_output=True, check=False)
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    return bool(result.returncode)


def skills_of(machine):
    folders = machine.folders.custom_skills.glob("[!.]*")
    found = {each.name: [(each / name).read_text() for name in ("SKILL.md", "other")] for each in folders}
    assert all(one == other for one, other in found.values()), "A skill has the files of two versions."
    return {name: texts[0] for name, texts in found.items()}


@pytest.mark.parametrize("seed", range(4))
def test_three_machines_converge_and_no_edit_is_lost(machine, others, remote, seed):
    chance, machines, kills = random.Random(seed), [machine, *others], 0
    _, key = sync_of(machine).init(str(remote))
    for each in others:
        sync_of(each).join(str(remote), key)
    # An edit may go only if a user who had it before them has replaced or deleted it.
    edits, replaced, notes = set(), set(), set()
    for step in range(STEPS):
        here, name, edit = chance.choice(machines), chance.choice("xyz"), f"edit {step}"
        [action] = chance.choices(["edit", "delete", "note", "sync", "kill"], [5, 2, 2, 4, 3])
        if action in ("edit", "delete"):
            replaced.add(skills_of(here).get(name))
            shutil.rmtree(here.folders.custom_skills / name, ignore_errors=True)
        if action == "edit":
            here.add_custom({f"{name}/SKILL.md": edit, f"{name}/other": edit})
            edits.add(edit)
        elif action == "note":
            NoteStore(here.folders, None).add(edit)
            notes.add(edit)
        elif action == "sync":
            sync(here)
        elif action == "kill":
            kills += killed_sync(here, chance.randint(1, 14))

    kept = [*map(sync, machines * 2)][-1]
    skills, *rest = map(skills_of, machines)
    assert (rest, kills > 0) == ([skills] * 2, True)
    assert edits - replaced <= {*skills.values(), *kept}
    assert [sorted(NoteStore(each.folders, None).entries()) for each in machines] == [sorted(notes)] * 3


def test_a_kill_at_any_step_makes_no_conflict_and_undoes_no_later_edit(machine, others, remote):
    other = others[0]
    sync_of(other).join(str(remote), sync_of(machine).init(str(remote))[1])
    for step in count(1):
        other.add_custom(dict.fromkeys(("x/SKILL.md", "x/other"), f"theirs {step}"))
        sync(other)
        machine.add_custom(dict.fromkeys((f"y{step}/SKILL.md", f"y{step}/other"), "mine"))
        was_killed = killed_sync(machine, step)
        shutil.rmtree(machine.folders.custom_skills / f"y{step}")
        other.add_custom(dict.fromkeys(("x/SKILL.md", "x/other"), f"later {step}"))
        assert [*map(sync, (other, machine, other))] == [set()] * 3
        assert skills_of(machine) == skills_of(other) == {"x": f"later {step}"}
        if not was_killed:
            break
    assert step > 5
