import sys

import psutil
import pytest

from support.repos import make_repo, skill

HOSTILE = "safe\x1b]0;title\x07\x9b2J\u202egpj.exe\U000e0041"


def test_usage_errors_exit_2_in_either_form(machine):
    assert "Did you mean 'skill'" in machine.orkas("skills", status=2).stderr
    assert machine.error("skill", "search", status=2)["code"] == "usage"
    assert "--agent" in machine.run("orkas-bridge", status=2).stderr


def test_a_failure_goes_to_stderr_or_is_one_json_object(machine):
    plain = machine.orkas("skill", "show", "absent", status=1)
    assert (plain.stdout, plain.stderr[:6]) == ("", "Error:")
    assert set(machine.error("skill", "show", "absent")) == {"code", "message"}


def test_a_home_that_cannot_be_written_is_an_error(machine):
    (machine.root / "orkas").write_text("a file")
    assert "Not a directory" in machine.error("skill", "new", "a")["message"]
    (machine.root / "orkas").unlink()


def test_third_party_text_stays_text_in_a_terminal(machine):
    files = {
        "a/SKILL.md": skill("a", HOSTILE, HOSTILE),
        f"a/{HOSTILE}\nforged": "",
        f"{HOSTILE}/SKILL.md": "",
    }
    repo = make_repo(machine.root / "kit", files)
    commands = [
        ("pkg", "install", repo),
        ("skill", "list"),
        ("skill", "show", "a"),
        ("skill", "search", "safe"),
    ]
    for command in commands:
        for form in ((), ("--json",)):
            output = machine.orkas(*command, *form).stdout
            assert "safe" in output
            assert output.replace("\n", "").isprintable()
    assert "\nforged" not in machine.orkas("skill", "show", "a").stdout


def test_a_terminal_that_is_not_utf_8_gets_escapes(machine):
    machine.add_custom({"a/SKILL.md": skill("a", "周")})
    machine.env["PYTHONIOENCODING"] = "latin-1"
    assert r"\u5468" in machine.orkas("skill", "list").stdout


def test_state_lies_in_the_platform_folders_without_orkas_home(machine):
    env = {name: value for name, value in machine.env.items() if name != "ORKAS_HOME"}
    machine.env, env = env, machine.env
    path = machine.json("skill", "new", "a")["path"]
    machine.env = env
    assert path.startswith(str(machine.home))
    assert path.endswith("/orkas-host/skills/a")


def test_setting_a_value_keeps_the_rest_of_the_file(machine):
    machine.folders.config.mkdir(parents=True)
    real = machine.home / "dotfile.toml"
    real.write_bytes(b"\xef\xbb\xbf# Mine\r\n[skills]\r\ntimeout = 30 # seconds\r\n")
    machine.folders.settings.symlink_to(real)

    machine.orkas("config", "skills.global", "off")

    assert machine.orkas("config", "skills.global").stdout == "skills.global = false\n"
    assert real.read_bytes().startswith(b"# Mine\r\n[skills]\r\ntimeout = 30 # seconds\r\n")
    assert machine.json("config")["settings"] == {
        "skills.global": False,
        "skills.timeout": 30,
        "build.timeout": 1800,
        "confinement.agents": True,
        "connectors.start_timeout": 120,
        "connectors.timeout": 600,
        "connectors.idle": 300,
        "service.idle": 300,
        "approvals.timeout": 600,
        "approvals.notify": True,
        "confinement.backend": "auto",
        "confinement.landlock": 9,
        "group.parallel": 8,
        "memory.enabled": False,
        "memory.notes": 4000,
        "memory.profile": 2000,
        "evolution.enabled": False,
        "limits.memory": psutil.virtual_memory().total // 2**20 * 3 // 4,
        "limits.processes": 2000,
        "limits.temp": 20_000,
        "limits.output": 2000,
        "audit.size": 0,
        "checkpoints.size": 1000,
        "checkpoints.file_size": 50,
        "checkpoints.days": 14,
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[skills]\nglobl = false", "try skills.global"),
        (b"[skills]\nglobal = 'maybe'", "true or false"),
        (b"[skills]\ntimeout = -1", "number of seconds"),
        (b"[skills\n", "line 1"),
        (b"format = 2", "newer"),
        ("[skills]\nglobl = false".encode("utf-16"), "try skills.global"),
        ("# Größe".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_settings_file_names_the_cause(machine, content, cause):
    machine.folders.config.mkdir(parents=True)
    machine.folders.settings.write_bytes(content)
    assert cause in machine.error("skill", "list")["message"]


def test_a_bad_value_is_not_saved(machine):
    assert machine.error("config", "skills.timeout", "soon")["code"] == "bad_setting"
    assert not machine.folders.settings.exists()


@pytest.mark.parametrize("module", ["orkas_bridge.relay", "orkas_host.cli.bridge"])
def test_the_relay_imports_only_the_standard_library(machine, module):
    code = f"import sys; before = set(sys.modules); import {module}; print(*set(sys.modules) - before)"
    loaded = {name.split(".")[0] for name in machine.run(sys.executable, "-c", code).stdout.split()}
    assert loaded - sys.stdlib_module_names <= {"orkas_bridge", module.split(".")[0]}


def test_the_service_starts_without_the_providers_sdks(machine):
    code = "import sys, orkas_host.service.daemon; print(*sys.modules)"
    loaded = set(machine.run(sys.executable, "-c", code).stdout.split())
    assert loaded & {"orkas_host.providers.remote", "anthropic", "openai"} == {"orkas_host.providers.remote"}
