"""The manual's commands, run as they are written. GitHub and the model are stand-ins on loopback."""

import contextlib
import json
import re
import shutil

import pytest

from support.connectors import SERVER
from support.indexes import shell_project
from support.machine import REPO
from support.repos import make_repo, skill, write_files

NOT_RUN = (
    *("pipx ", "make ", "sudo ", "export "),  # They install, or are the fixture's job.
    *("orkas chat", "orkas console", "orkas approvals watch"),  # They do not end.
    *("orkas exec -- c", "orkas dispatch"),  # tests/real_agents has those agents.
    *("orkas mcp call time", "orkas pkg deps", "orkas embeddings use"),  # They download.
    "orkas reflect undo ID",
)
FILLER = {"pdf/SKILL.md": skill("pdf"), "pdf/scripts/check_fillable_fields.py": "print('None')"}
MARKET = {"name": "official", "plugins": [{"name": "frontend-design", "source": "./design"}]}
GITHUB = {
    "anthropics/skills": FILLER,
    "simonw/files-to-prompt": shell_project(command="files-to-prompt"),
    "bats-core/bats-core": shell_project(command="bats"),
    "anthropics/claude-plugins-official": {
        ".claude-plugin/marketplace.json": json.dumps(MARKET),
        "design/skills/design/SKILL.md": skill("design"),
    },
}
WORKSPACE = dict.fromkeys(("notes.md", "draft.txt", "report.pdf", "my_agent.py"), "'Some words'")
HOME = {
    **dict.fromkeys(("Documents/handbook/leave.md", "Downloads/form.pdf", "out/a"), "30 days of leave"),
    ".claude.json": json.dumps({"mcpServers": {"notes": {"command": SERVER[0], "args": SERVER[1:]}}}),
}
TAKEN_FOR_GRANTED = {
    "agents.md": ["pkg install anthropics/skills --name my-package", "mcp add time --catalog"],
    "commands.md": ["pkg install bats-core/bats-core"],
    "confinement.md": ["pkg install anthropics/skills"],
    "secrets.md": ["pkg install anthropics/skills --name my-skills"],
    "updates.md": ["pkg install anthropics/skills"],
}


def lines_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if not line.startswith(NOT_RUN)]


PAGES = [page for page in (REPO / "README.md", *sorted(REPO.glob("docs/*.md"))) if lines_of(page)]


def type_line(machine, line):
    """As a user at a terminal, who agrees to everything. A question ends in a colon."""
    with machine.in_terminal("sh", "-c", line) as (shell, terminal):
        said = b""
        with contextlib.suppress(OSError):  # The terminal is closed.
            while more := terminal.read(4096):
                said += more
                if said.endswith(b": "):
                    terminal.write(b"y\n" if b"[y/n]" in said[-20:].lower() else b"dummy-0123456789\n")
        assert shell.wait() == 0, f"{line}\n{said.decode()}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_succeed_in_order(machine, server, provider, page):
    for name, files in GITHUB.items():
        make_repo(server.root / name, files)
    write_files(machine.workspace, WORKSPACE)
    write_files(
        machine.home, HOME | {".gitconfig": f'[url "{server.url}/"]\ninsteadOf = https://github.com/'}
    )
    shutil.copytree(REPO / "fixtures/sample-repo", machine.workspace / "fixtures/sample-repo")
    machine.env |= {
        "PATH": f"{machine.env['PATH']}:{machine.folders.bin}",
        "ANTHROPIC_API_KEY": "dummy-key-0123456789",
        "ANTHROPIC_BASE_URL": provider.url,
    }
    for arguments in TAKEN_FOR_GRANTED.get(page.name, []):
        type_line(machine, f"orkas {arguments}")
    for line in lines_of(page):
        type_line(machine, line)
