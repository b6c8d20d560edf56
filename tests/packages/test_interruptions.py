"""Whatever stops a change, the package is wholly old or wholly new, and the next command needs no cleanup."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from orkas_host.packages.library import Library
from orkas_host.packages.registry import Registry
from orkas_pkg.backup import tracked_version
from support.indexes import python_project, shell_project
from support.machine import program
from support.repos import replace_all, skill, write_files

INTERRUPTED = Path(__file__).parents[1] / "support" / "interrupted.py"
SHARES = 2
"""Each case takes every second step, so that they run side by side."""

pytestmark = pytest.mark.timeout(900)


def release(word):
    return python_project(word, commands=["greet", f"only-{word}"]) | {f"{word}/SKILL.md": skill(word)}


def whole(word):
    return {word}, {"greet": f"{word} 1.0", f"only-{word}": f"{word} 1.0"}


NOTHING = (set(), {})


class Scene:
    """One change, from a state that can be brought back."""

    def __init__(self, machine, change):
        self.machine, self.data = machine, machine.folders.data
        source = machine.source("kit", release("zero" if change == "update" else "one"))
        self.old, self.new, self.argv = {
            "install": (NOTHING, whole("one"), ["install", source, "--yes"]),
            "update": (whole("one"), whole("two"), ["update", "kit", "--yes"]),
            "remove": (whole("one"), NOTHING, ["remove", "kit", "--yes"]),
        }[change]
        self.data.mkdir(parents=True)
        if change != "install":
            self._mark(machine.json("pkg", "install", source, "--yes"))
        if change == "update":  # With two versions in place, the update also prunes one.
            replace_all(source, release("one"))
            self._mark(machine.json("pkg", "update", "kit"))
            replace_all(source, release("two"))
            shutil.rmtree(machine.folders.kept)
        self.marks = self._marks()
        self._saved = shutil.copytree(self.data, machine.root / "saved", symlinks=True)

    def reset(self):
        shutil.rmtree(self.data)
        shutil.copytree(self._saved, self.data, symlinks=True)

    def run(self, *argv):
        argv = [*map(str, (*argv, *self.argv))]
        return subprocess.run(
            argv, env=self.machine.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def state(self):
        packages, problems = Registry(self.machine.folders).read_all()
        skills = Library(self.machine.folders, {}).for_agents()
        assert problems + skills.problems == []
        assert self._marks() == self.marks
        for package in packages:
            edits = tracked_version(package.tree.parent).local_edits()
            assert edits["changed"] + edits["missing"] == []
        names = {each.id for each in skills.listed if each.tier == "package"}
        return names, {name: self.machine.shim(name) for name in self.machine.shims()}

    def finish(self):
        """Runs the next command, and checks that nothing is left over."""
        state, folders = self.state(), self.machine.folders
        assert state in (self.old, self.new)
        if state == self.new == NOTHING:
            self.machine.orkas(
                "pkg", "install", write_files(self.machine.root / "x", {"SKILL.md": skill("x")})
            )
            self.machine.orkas("pkg", "remove", "x", "--yes")
        else:
            self.machine.orkas("pkg", *self.argv)
        assert self.state() == self.new
        assert sorted(link.name for link in folders.bin.glob("*")) == self.machine.shims()
        most = {"install": 1, "update": 2, "remove": 0}[self.argv[0]]
        for pattern in ("packages/*/versions/*", "environments/*/*"):
            assert sum(not each.is_symlink() for each in self.data.glob(pattern)) == most
        assert list(folders.packages.glob(".*")) == []
        return state == self.new

    def _mark(self, package):
        write_files(Path(package["path"]), {"mine.txt": package["commit"]})

    def _marks(self):
        return {
            path.read_text()
            for top in ("packages/kit", "kept")
            for path in (self.data / top).rglob("mine.txt")
        }


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("change", ["install", "update", "remove"])
def test_a_kill_at_every_step(machine, index, change, share):
    scene, took_effect = Scene(machine, change), []
    for step in count(1 + share, SHARES):
        scene.reset()
        result = scene.run(sys.executable, INTERRUPTED, step, "pkg")
        if result.returncode == 0:
            break
        assert result.returncode == -signal.SIGKILL, result.stderr
        took_effect.append(scene.finish())
    assert took_effect == sorted(took_effect)
    assert set(took_effect) == {False, True}


@pytest.fixture
def small_disk(machine):
    disk = write_files(Path(machine.env["ORKAS_HOME"]), {})
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a file system cannot be mounted")
    yield disk
    subprocess.run([program("umount"), "--lazy", disk], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["install", "update", "remove"])
def test_a_disk_that_fills_at_any_point(machine, index, small_disk, change):
    scene, failures = Scene(machine, change), 0
    for pages in (n * n // 3 + n for n in count()):
        scene.reset()
        shutil.rmtree(machine.folders.cache, ignore_errors=True)
        disk = os.statvfs(small_disk)
        (filler := small_disk / "filler").write_bytes(bytes((disk.f_bavail - pages) * disk.f_bsize))
        result = scene.run("orkas-pkg")
        filler.unlink()
        assert "Traceback" not in result.stderr
        assert scene.finish() == (result.returncode == 0), result.stderr
        if result.returncode == 0:
            break
        assert "No space left" in result.stderr
        failures += 1
    assert (failures > 5) == (change != "remove")


@pytest.mark.slow
@pytest.mark.parametrize("distinct", [8, 4, 1])
def test_eight_parallel_installs_all_succeed(machine, index, distinct):
    projects = [
        python_project(f"w{n}", commands=[f"own{n}", "greet"]) | shell_project(command="shared")
        for n in range(distinct)
    ]
    repos = [machine.source(f"kit{n}", files) for n, files in enumerate(projects)] * (8 // distinct)
    with ExitStack() as stack:
        installs = [
            stack.enter_context(machine.start("orkas-pkg", "install", repo, "--yes")) for repo in repos
        ]
        assert [(install.wait(), "Error" in install.stderr.read()) for install in installs] == [
            (0, False)
        ] * 8

    assert [machine.shim(f"own{n}") for n in range(distinct)] == [f"w{n} 1.0" for n in range(distinct)]
    owners = [name for package in Registry(machine.folders).read_all()[0] for name in package.record.shims]
    assert (owners.count("greet"), owners.count("shared")) == (1, 1)
    assert machine.json("pkg", "doctor")["problems"] == []
