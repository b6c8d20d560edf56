import pytest

from support.machine import read_until
from support.repos import Executable, commit, make_repo, skill, write_files
from support.servers import git_server, ssh_agent, ssh_server

LOGIN = "me:s3cr3t/@€ marker"
HELPER = """#!/bin/sh
echo "$1" >> "$HOME/asked"
grep -q '^host=127.0.0.1' && printf 'username=me\\npassword=s3cr3t/@€ %s\\n' "$WORD"
"""


@pytest.fixture
def repo(server):
    return make_repo(server.root / "kit", {"SKILL.md": skill("a")})


@pytest.fixture
def helper(machine, server):
    server.login = LOGIN
    files = {"tools/git-credential-vault": Executable(HELPER), ".gitconfig": "[credential]\nhelper = vault"}
    write_files(machine.home, files)
    machine.env |= {"PATH": f"{machine.env['PATH']}:{machine.home}/tools", "WORD": "marker"}


def follows_updates(machine, source, repo):
    said = [machine.orkas("pkg", "install", source)]
    latest = commit(repo, {"new": ""})
    said += [machine.orkas("pkg", command) for command in ("outdated", "update", "lock")]
    assert machine.json("pkg", "info", "kit")["commit"] == latest
    return "".join(result.stdout + result.stderr for result in said)


@pytest.mark.usefixtures("helper")
def test_the_credential_helper_is_asked_and_nothing_is_stored(machine, server, repo):
    said = follows_updates(machine, f"{server.url}/kit", repo)

    files = [path for path in machine.root.rglob("*") if path.is_file()]
    assert not any(b"marker" in data for data in (said.encode(), *(path.read_bytes() for path in files)))
    assert set((machine.home / "asked").read_text().split()) == {"get"}


@pytest.mark.usefixtures("helper", "repo")
def test_a_wrong_login_is_tried_once(machine, server):
    machine.env["WORD"] = "wrong"
    assert "gave no access" in machine.error("pkg", "install", f"{server.url}/kit")["message"]
    assert (machine.home / "asked").read_text() == "get\n"


@pytest.mark.usefixtures("helper", "repo")
def test_a_login_does_not_follow_a_redirect_to_another_host(machine, server):
    with git_server(server.root) as moved:
        moved.redirect = server.url
        assert machine.error("pkg", "install", f"{moved.url}/kit")["code"] == "repo_not_found"


@pytest.mark.usefixtures("repo")
def test_without_a_helper_nothing_prompts_even_in_a_terminal(machine, server):
    server.login = LOGIN
    askpass = write_files(machine.home, {"askpass": Executable('#!/bin/sh\ntouch "$HOME/asked"')}) / "askpass"
    write_files(machine.home, {".gitconfig": f"[core]\naskPass = {askpass}"})
    machine.env |= {"GIT_ASKPASS": str(askpass), "SSH_ASKPASS": str(askpass)}
    with machine.in_terminal("orkas", "pkg", "install", f"{server.url}/kit") as (process, terminal):
        assert "Username" not in read_until(terminal, "credential helper")
        assert process.wait() == 1
    assert not (machine.home / "asked").exists()


@pytest.mark.slow
def test_a_key_in_the_ssh_agent_is_used_and_its_passphrase_is_never_waited_for(machine, repo):
    with ssh_server(machine.root / "ssh") as (command, port, key), ssh_agent(key) as socket:
        machine.env["GIT_SSH_COMMAND"] = f"LC_ALL=C {command}"
        source = f"ssh://127.0.0.1:{port}{repo}"
        assert (
            "Permission denied"
            in machine.run("sh", "-c", 'orkas pkg install "$0" <&-', source, status=1).stderr
        )
        machine.env["SSH_AUTH_SOCK"] = socket
        follows_updates(machine, source, repo)


def test_a_login_in_netrc(machine, server, repo):
    server.login = "me:secret"
    write_files(machine.home, {".netrc": "machine 127.0.0.1 login me password secret"})
    follows_updates(machine, f"{server.url}/kit", repo)
