import os
import socket
import ssl

import pytest
import trustme

from orkas_pkg.sources.parse import parse
from support.machine import program
from support.repos import commit, git, make_repo, skill, write_files
from support.servers import git_server, ssh_command


@pytest.fixture
def repo(server):
    return make_repo(server.root / "acme" / "tools", {"skills/first/SKILL.md": skill("first")})


@pytest.fixture(params=["path", "file", "http", "http-v0", "ssh"])
def source(request, machine, server, repo):
    server.version = 0 if request.param == "http-v0" else 2
    if request.param == "ssh":
        machine.env["GIT_SSH_COMMAND"] = ssh_command(machine.root / "ssh")
        return f"ssh://forge.invalid{repo}"
    return {"path": str(repo), "file": repo.as_uri()}.get(request.param, f"{server.url}/acme/tools")


def test_every_transport_installs_the_head(machine, repo, source):
    result = machine.orkas("pkg", "install", source)

    [package] = machine.json("pkg", "list")["packages"]
    assert (package["name"], package["source"], package["skills"]) == ("tools", source, ["first"])
    assert package["commit"] == git(repo, "rev-parse", "HEAD")
    assert "Writing 1 file" in result.stderr
    assert "Installed tools" in result.stdout


def test_ref_takes_a_branch_a_tag_or_a_commit(machine, repo, source):
    buried = commit(repo, {"a": "buried"})
    tagged = commit(repo, {"a": "tagged"})
    git(repo, "tag", "--annotate", "v1", "--message", "v1")
    git(repo, "switch", "--create", "feature/x")
    branch = commit(repo, {"a": "branch"})
    git(repo, "switch", "main")
    commit(repo, {"a": "head"})

    wanted = {"feature/x": branch, "v1": tagged, buried: buried, buried[:8]: buried, branch[:7]: branch}
    for number, (ref, expected) in enumerate(wanted.items()):
        assert (
            machine.json("pkg", "install", source, "--ref", ref, "--name", f"p{number}")["commit"] == expected
        )
    for ref in ("feature/y", "0123abc", "1" * 40):
        assert machine.error("pkg", "install", source, "--ref", ref)["code"] == "unknown_ref"


def test_scp_style_ssh(machine, repo):
    machine.env["GIT_SSH_COMMAND"] = ssh_command(machine.root / "ssh")
    assert machine.json("pkg", "install", f"forge.invalid:{repo}")["skills"] == ["first"]


def test_ssh_failure_gives_the_reason_and_never_prompts(machine, repo):
    machine.env["GIT_SSH_COMMAND"] = ssh_command(machine.root / "ssh")
    missing = machine.error("pkg", "install", f"forge.invalid:{repo}-gone")
    assert "does not appear to be a git repository" in missing["message"]

    (machine.root / "ssh" / "known").write_text("")
    assert (
        "Host key verification failed" in machine.error("pkg", "install", f"forge.invalid:{repo}")["message"]
    )


@pytest.mark.parametrize("trusted_by", ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "gitconfig", "the system"])
def test_https_needs_a_trusted_certificate(machine, server, repo, trusted_by):
    authority = trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with git_server(server.root, tls) as secure, authority.cert_pem.tempfile() as trusted:
        assert "certificate" in machine.error("pkg", "install", f"{secure.url}/acme/tools")["message"]
        if trusted_by == "gitconfig":
            (machine.home / ".gitconfig").write_text(f"[http]\n\tsslCAInfo = {trusted}\n")
        elif trusted_by == "the system":  # As with python.org's Python, OpenSSL's own paths lead to nothing.
            empty = [
                "--tmpfs",
                "/usr/lib/ssl",
                "--tmpfs",
                "/etc/ssl",
                "--ro-bind",
                trusted,
                "/etc/ssl/cert.pem",
            ]
            machine.launcher = [program("bwrap"), "--dev-bind", "/", "/", *empty]
        else:
            machine.env[trusted_by] = trusted
        assert machine.json("pkg", "install", f"{secure.url}/acme/tools")["skills"] == ["first"]


@pytest.mark.parametrize("path", ["sso/tools", "sso/tools.zip"])
def test_a_refusal_shows_the_servers_words_as_text(machine, server, path):
    message = machine.error("pkg", "install", f"{server.url}/{path}")["message"]
    assert ("403" in message, "visit https://forge.invalid/sso?id=1" in message) == (True, True)
    assert "\x1b" not in message


def test_owner_and_repo_mean_github(machine, server, repo):
    for owner in ("acme", "zenith"):
        make_repo(server.root / owner / "skills", {"a/SKILL.md": skill("a")})
    make_repo(server.root / "zenith" / "tools", {"b/SKILL.md": skill("b")})
    (machine.home / ".gitconfig").write_text(f'[url "{server.url}/"]\n\tinsteadOf = https://github.com/\n')

    sources = ["acme/tools", "zenith/tools", "acme/skills", "github.com/zenith/skills"]
    installed = [machine.json("pkg", "install", source) for source in sources]

    assert [each["name"] for each in installed] == ["tools", "zenith-tools", "acme-skills", "zenith-skills"]
    assert installed[0]["source"] == "https://github.com/acme/tools"


@pytest.mark.parametrize(
    "tail",
    [
        "tree/feature/x/skills/second",
        "tree/feature/x/skills/second/?tab=readme#top",
        "-/tree/feature/x/skills/second",
        "blob/feature/x/skills/second/SKILL.md",
    ],
)
def test_a_pasted_url_takes_one_folder_of_a_branch(machine, server, repo, tail):
    git(repo, "switch", "--create", "feature/x")
    commit(repo, {"skills/second/SKILL.md": skill("second"), "skills/second-hand/SKILL.md": skill("other")})
    git(repo, "switch", "main")

    package = machine.json("pkg", "install", f"{server.url}/acme/tools/{tail}")

    assert (package["name"], package["ref"], package["skills"]) == ("second", "feature/x", ["second"])
    assert "The first skill" in machine.orkas("skill", "show", "second", "../first/SKILL.md").stdout


def test_a_pasted_url_to_a_missing_folder(machine, server, repo):
    error = machine.error("pkg", "install", f"{server.url}/acme/tools/tree/main/nowhere")
    assert "no folder nowhere" in error["message"]


def test_only_one_commit_is_downloaded(machine, server, repo):
    commit(repo, {"old.bin": os.urandom(500_000)})
    commit(repo, {"old.bin": b""})
    machine.orkas("pkg", "install", f"{server.url}/acme/tools")
    assert server.bytes_sent < 50_000


def test_credentials_are_used_and_never_kept(machine, server, repo):
    server.login = "me:s3cr3t-marker"
    url = f"{server.url}/acme/tools"
    refused = machine.orkas("pkg", "install", url.replace("//", "//me:wrong-marker@"), status=1)
    accepted = machine.orkas("pkg", "install", url.replace("//", f"//{server.login}@"))

    assert "private" in refused.stderr
    stored = [path.read_text() for path in (machine.root / "orkas").rglob("*") if path.is_file()]
    assert "marker" not in "".join([refused.stderr, accepted.stdout, accepted.stderr, *stored])


@pytest.mark.parametrize(
    "source",
    [
        "git://forge.invalid/a/b",
        "ftp://forge.invalid/a/b",
        "ext::sh -c touch% ran",
        "fd::3",
        "http://forge.invalid/a/b",
        "HTTP://forge.invalid/a/b",
        "http://localhost.forge.invalid/a/b",
        "http://127.0.0.1@forge.invalid/a/b",
    ],
)
def test_other_protocols_are_refused(machine, source):
    assert machine.error("pkg", "install", source)["code"] == "bad_protocol"


@pytest.mark.parametrize(
    "source",
    [
        "",
        "nonsense",
        "./missing",
        "ssh://-oProxyCommand=x/repo",
        "https://",
        "https://forge.invalid:port/a",
        "https:/forge.invalid/a",
        "file://relative/path",
        "http://forge.invalid\\@127.0.0.1/a",
    ],
)
def test_malformed_sources(machine, source):
    assert machine.error("pkg", "install", source)["code"] == "bad_source"


def test_redirects_are_followed_but_not_to_plain_http_elsewhere(machine, server, repo):
    with git_server(server.root) as moved:
        moved.redirect = "http://forge.invalid"
        assert machine.error("pkg", "install", f"{moved.url}/acme/tools")["code"] == "bad_protocol"
        moved.redirect = server.url
        assert machine.json("pkg", "install", f"{moved.url}/acme/tools")["skills"] == ["first"]


def test_a_proxy_is_used(machine, server, repo):
    machine.env["HTTP_PROXY"] = server.url
    with git_server(machine.root / "nothing") as direct:
        assert machine.json("pkg", "install", f"{direct.url}/acme/tools")["skills"] == ["first"]


def test_fetch_failures_name_their_cause(machine, server, repo):
    git(server.root, "init", "--bare", "empty")
    assert machine.error("pkg", "install", f"{server.url}/acme/typo")["code"] == "repo_not_found"
    assert machine.error("pkg", "install", f"{server.url}/empty")["code"] == "empty_repo"
    assert machine.error("pkg", "install", server.root / "empty")["code"] == "empty_repo"
    assert "does not answer as a git" in machine.error("pkg", "install", f"{server.url}/page/x")["message"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = machine.error("pkg", "install", f"http://127.0.0.1:{closed.getsockname()[1]}/a/b")
    assert "Connection refused" in error["message"]
    assert machine.json("pkg", "list")["packages"] == []


def test_a_head_that_names_no_branch(machine, repo, source):
    git(repo, "symbolic-ref", "HEAD", "refs/heads/never-pushed")
    assert machine.json("pkg", "install", source)["skills"] == ["first"]


def test_a_local_repo_gives_its_commit_and_says_so(machine, repo):
    write_files(repo, {"skills/draft/SKILL.md": skill("draft")})
    assert "the committed files" in machine.orkas("pkg", "install", repo).stderr
    assert list(machine.skills()) == ["first"]


def test_a_plain_folder(machine):
    write_files(machine.workspace / "my" / "notes", {"SKILL.md": "Takes notes."})
    assert "--ref does not apply" in machine.error("pkg", "install", "my/notes", "--ref", "v1")["message"]
    package = machine.json("pkg", "install", "my/notes")
    assert (package["name"], package["commit"], package["skills"]) == ("notes", None, ["notes"])


@pytest.mark.parametrize(
    ("source", "subfolder", "name"),
    [
        ("git@forge.invalid:acme/tools.git", "", "tools"),
        ("git+https://forge.invalid/acme/agent-skills.git/", "", "acme-agent-skills"),
        ("https://forge.invalid/acme/kit/tree/main/skills", "skills", "kit-skills"),
        ("https://forge.invalid/acme/skills/tree/main/skills", "skills", "acme-skills"),
        ("https://forge.invalid/acme/my%20kit", "", "my-kit"),
    ],
)
def test_default_names(source, subfolder, name):
    assert parse(source).package_names(subfolder)[0] == name


def test_a_password_without_a_scheme_is_not_shown(machine):
    machine.env["GIT_SSH_COMMAND"] = "false"
    for source in ("me:marker@forge.invalid/a/b", "marker@forge.invalid/a/b"):
        assert "marker" not in machine.orkas("pkg", "install", source, status=1).stderr


def test_a_pasted_url_works_through_a_local_mirror(machine, server, repo):
    (machine.home / ".gitconfig").write_text(f'[url "{server.root}/"]\ninsteadOf = https://forge.invalid/\n')
    package = machine.json("pkg", "install", "https://forge.invalid/acme/tools/tree/main/skills/first")
    assert (package["ref"], package["subfolder"]) == ("main", "skills/first")

    (machine.home / ".gitconfig").write_text('[url "broken')
    assert machine.error("pkg", "install", f"{server.url}/acme/tools")["code"] == "bad_git_config"


def test_a_dumb_server_is_refused(machine, server, repo):
    git(repo, "update-server-info")
    server.is_dumb = True
    assert (
        "does not answer as a git"
        in machine.error("pkg", "install", f"{server.url}/acme/tools/.git")["message"]
    )
