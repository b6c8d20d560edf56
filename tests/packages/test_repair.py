import shutil
import sys
from pathlib import Path

import pytest

from support.indexes import python_project, shell_project
from support.machine import program
from support.repos import Executable, commit, skill, write_files


def relink(link, target):
    link.unlink()
    link.symlink_to(target)


DAMAGE = {
    "python": lambda data, built: relink(built / "python/bin/python", "/absent/python3.9"),
    "environment": lambda data, built: shutil.rmtree(built.parent),
    "module": lambda data, built: next(built.rglob("leftpad.py")).unlink(),
    "shim": lambda data, built: (data / "bin/greet").unlink(),
    "shim folder": lambda data, built: shutil.rmtree(data / "bin"),
    "launcher": lambda data, built: (data / "packages/kit/current/bin/greet").chmod(0o644),
    "tree": lambda data, built: shutil.rmtree(data / "packages/kit/versions"),
    "record": lambda data, built: (data / "packages/kit/current/package.json").write_text("{"),
    "spare": lambda data, built: (data / "packages/kit/current/spare.json").unlink(),
    "link": lambda data, built: (data / "packages/kit/current").unlink(),
}


@pytest.mark.parametrize("what", DAMAGE)
def test_doctor_finds_and_repairs(machine, index, what):
    package = machine.install("kit", python_project(), "--yes")
    commit(Path(package["source"]), python_project("two"))
    DAMAGE[what](machine.folders.data, Path(package["environment"]))

    [problem] = machine.json("pkg", "doctor", status=1)["problems"]
    assert "orkas doctor --repair" in problem
    assert machine.json("pkg", "doctor", "--repair")["repaired"]
    assert (machine.shim("greet"), machine.json("pkg", "doctor")["problems"]) == ("one 1.0", [])


@pytest.mark.slow
def test_after_a_python_upgrade_everything_points_to_the_repair(machine, index):
    files = python_project() | {"a/SKILL.md": skill("a"), "a/go.py": "import leftpad"}
    built = Path(machine.install("kit", files, "--yes")["environment"])
    DAMAGE["python"](machine.folders.data, built)

    assert "orkas doctor --repair" in machine.run(machine.folders.bin / "greet", status=127).stderr
    assert "orkas doctor --repair" in machine.orkas("skill", "run", "a", "go.py", status=1).stderr
    assert "Problem: kit: its Python" in machine.orkas("doctor", status=1).stdout
    assert "Repaired: kit: its Python" in machine.orkas("doctor", "--repair").stdout
    machine.orkas("skill", "run", "a", "go.py")


def test_modules_compiled_for_another_node_are_rebuilt(machine, index):
    index.add_npm("native", files={"build/Release/addon.node": ""})
    machine.install(
        "kit",
        {"package.json": '{"bin": {"x": "x.js"}, "dependencies": {"native": "1"}}', "x.js": ""},
        "--yes",
    )
    newer = f'#!/bin/sh\n[ "$1" = --version ] && echo v99.0.0 || exec {program("node")} "$@"'
    machine.env["PATH"] = (
        f"{write_files(machine.root / 'newer', {'node': Executable(newer)})}:{machine.env['PATH']}"
    )

    assert "Node is now v99" in machine.json("pkg", "doctor", status=1)["problems"][0]
    assert machine.json("pkg", "doctor", "--repair")["repaired"]


def test_a_data_folder_that_was_moved(machine, index):
    machine.install("kit", python_project(), "--yes")
    machine.env["ORKAS_HOME"] = str(Path(machine.env["ORKAS_HOME"]).rename(machine.root / "moved"))
    machine.orkas("pkg", "doctor", "--repair")
    assert machine.shim("greet") == "one 1.0"


def test_a_repair_keeps_what_it_replaces(machine):
    machine.install("kit", shell_project(), "--alias", "greet=hail")
    (machine.folders.packages / "kit/current/package.json").write_text("half a record")
    (machine.folders.bin / "hail").unlink()
    (machine.folders.bin / "hail").write_text("mine")

    state, shim = map(Path, machine.json("pkg", "doctor", "--repair")["kept"])

    assert ((state / "package.json").read_text(), shim.read_text()) == ("half a record", "mine")
    assert machine.shim("hail") == "one"


@pytest.mark.parametrize(("text", "advice"), [("", "orkas pkg remove kit"), ('{"format": 2}', "Upgrade")])
def test_a_record_that_cannot_be_restored_is_left_alone(machine, index, text, advice):
    built = Path(machine.install("kit", python_project(), "--yes")["environment"])
    records = list(machine.folders.packages.glob("kit/current/[ps]*.json"))
    for record in records:
        record.write_text(text)

    assert advice in machine.json("pkg", "doctor", "--repair", status=1)["problems"][0]
    machine.install("other", shell_project(command="other"))
    assert [record.read_text() for record in records] == [text, text]
    assert (built.exists(), machine.shim("greet")) == (True, "one 1.0")


def test_the_package_cli_builds_without_mcp_or_the_service(machine, index):
    source = machine.source("kit", python_project())
    argv = [sys.executable, "-X", "importtime", "-m", "orkas_pkg", "install", source, "--yes"]
    imported = [line.rpartition("| ")[2].strip() for line in machine.run(*argv).stderr.splitlines()]
    assert "orkas_pkg.ecosystems.build" in imported
    assert not {"mcp", "orkas_host.app"}.intersection(imported)
    assert not machine.folders.service.exists()


def test_a_repair_is_no_upgrade(machine):
    folder = write_files(machine.root / "kit", shell_project())
    shutil.rmtree(machine.json("pkg", "install", folder)["path"])
    write_files(folder, shell_project("two"))
    assert "orkas pkg update kit" in machine.json("pkg", "doctor", "--repair", status=1)["problems"][0]
