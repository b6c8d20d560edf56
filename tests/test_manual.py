"""Run the manual's commands as written, and compare their output. GitHub and the model are local fakes."""

import contextlib
import json
import re
import shutil

import pytest

from support.connectors import SERVER
from support.indexes import shell_project
from support.machine import REPO
from support.providers import call
from support.repos import make_repo, skill, write_files

NOT_RUN = (
    *("pipx ", "make ", "sudo "),  # They install programs.
    *("orkas chat", "orkas console", "orkas approvals watch"),  # They do not end.
    *("orkas exec -- c", "orkas dispatch"),  # tests/real_agents has those agents.
    *("orkas mcp call time", "orkas skill run pdf", "orkas embeddings use"),  # They download.
    *("orkas project add npm:", "git add"),  # tests/projects has an index and repos.
    "orkas reflect undo ID",
    "orkas run --on",  # tests/engine/test_remote.py has an sshd.
)
OUTPUT_DIFFERS = (
    *("orkas pkg install simonw/", "files-to-prompt", "orkas market"),  # The fake repos have other contents.
    "orkas doctor",  # The back end depends on the machine.
    "orkas audit",  # No agent has made a call.
)
SKILLS = {
    "pdf/SKILL.md": skill("pdf"),
    "pdf/scripts/check_fillable_fields.py": "print('None')",
    "xlsx/SKILL.md": skill("xlsx"),
}
MARKET = {
    "name": "official",
    "plugins": [{"name": name, "source": "./p"} for name in ("commit-commands", "context7")],
}
GITHUB = {
    "anthropics/skills": SKILLS,
    "simonw/files-to-prompt": shell_project(command="files-to-prompt"),
    "bats-core/bats-core": shell_project(command="bats"),
    "anthropics/claude-plugins-official": {
        ".claude-plugin/marketplace.json": json.dumps(MARKET),
        "p/commands/commit.md": "Commit.",
    },
}
WORKSPACE = {
    "draft.txt": "The quick brown fox jumps over teh lazy dog.\n",
    "src/hello.py": 'print("Hello")\n',
    "report.pdf": "Some words",
    "my_agent.py": (REPO / "tests/support/agent.py")
    .read_text()
    .replace("sys.argv[1]", '"run_skill"')
    .replace("json.loads(sys.argv[2])", '{"skill": "word-count", "script": "count", "args": ["draft.txt"]}'),
}
HOME = {
    **dict.fromkeys(("Documents/handbook/expenses.md", "Downloads/form.pdf", "out/a"), "Some words"),
    "Documents/handbook/leave.md": (
        "# Leave\n\nEveryone has 30 days of paid leave a year.\nAsk your manager two weeks ahead.\n"
    ),
    "notes/plan.txt": "Ship the first release in March.\n",
    "my-skills/whoami/SKILL.md": skill("whoami"),
    "my-skills/whoami/scripts/token.sh": 'echo "Using token $API_TOKEN"\n',
    "changelog/SKILL.md": skill("changelog"),
    ".claude.json": json.dumps({"mcpServers": {"notes": {"command": SERVER[0], "args": SERVER[1:]}}}),
}
INSTALL_SAMPLE = "orkas pkg install ./fixtures/sample-repo"
SETUP = {
    "agents.md": ["orkas pkg install anthropics/skills --name my-package", "orkas mcp add time --catalog"],
    "commands.md": ["orkas pkg install bats-core/bats-core"],
    "confinement.md": [INSTALL_SAMPLE, "orkas pkg install anthropics/skills"],
    "network.md": ["orkas pkg install ~/my-skills", "orkas mcp add browser -- true"],
    "secrets.md": ["orkas pkg install ~/my-skills"],
    "starting-agents.md": [INSTALL_SAMPLE],
    "updates.md": ["orkas pkg install ~/my-skills", "mv ~/changelog ~/my-skills"],
}
MODEL_REPLIES = {
    "engine.md": [
        call("read_file", path="draft.txt"),
        call("edit_file", path="draft.txt", old="teh", new="the"),
        'I changed "teh" to "the".',
    ],
    "group-chat.md": [
        call("dispatch_to", agent="reviewer", task="Review src/hello.py."),
        call("read_file", path="src/hello.py"),
        "No bugs found.",
        "The reviewer found no bugs.",
        "Yes.",
    ],
    "memory.md": [call("remember", kind="profile", text="Wants answers in British English."), "Noted."],
}
ID = r"\b[0-9a-f]{8}\b"


def examples_in(page):
    """Return each command of the page's `sh` and `console` blocks, with the output that is shown for it."""
    examples = []
    for language, block in re.findall(r"```(sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "sh":
            examples += [(line, "") for line in block.splitlines()]
        else:
            examples += re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
    return [(command, shown) for command, shown in examples if not command.startswith(NOT_RUN)]


PAGES = [page for page in sorted([*REPO.glob("*.md"), *REPO.glob("docs/*.md")]) if examples_in(page)]


def type_command(machine, command, status=0):
    """Run a command as a user at a terminal who agrees to everything. A question ends in a colon."""
    command = command.replace("orkas setup", "orkas setup --no-model")  # It would download one.
    with machine.in_terminal("sh", "-c", command) as (shell, terminal):
        output = b""
        with contextlib.suppress(OSError):  # The terminal is closed.
            while more := terminal.read(4096):
                output += more
                if output.endswith(b": "):
                    terminal.write(b"y\n" if b"[y/n]" in output[-20:].lower() else b"dummy-0123456789\n")
        assert shell.wait() == status, f"{command}\n{output.decode()}"
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", output.decode())


def missing_lines(shown, output):
    """Return the shown lines that the output lacks. Ids and spacing may differ, and `...` is any text."""

    def normalised(text):
        return " ".join(re.sub(ID, "ID", text).split())

    return [
        line
        for line in shown.splitlines()
        if not all(normalised(part) in normalised(output) for part in line.split("..."))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_run_in_order_and_print_what_it_shows(machine, server, provider, page):
    for name, files in GITHUB.items():
        make_repo(server.root / name, files)
    write_files(machine.workspace, WORKSPACE)
    write_files(
        machine.home, HOME | {".gitconfig": f'[url "{server.url}/"]\ninsteadOf = https://github.com/'}
    )
    shutil.copytree(REPO / "fixtures/sample-repo", machine.workspace / "fixtures/sample-repo")
    machine.env |= {
        "PATH": f"{machine.env['PATH']}:{machine.folders.bin}",
        "COLUMNS": "110",
        "ANTHROPIC_API_KEY": "dummy-key-0123456789",
        "ANTHROPIC_BASE_URL": provider.url,
    }
    provider.steps += MODEL_REPLIES.get(page.name, [])
    if page.name == "plugins.md":
        profile = re.search(r"```toml(.*?)```", page.read_text(), re.DOTALL)[1]
        write_files(machine.folders.config, {"profile.toml": profile})
    for command in SETUP.get(page.name, []):
        type_command(machine, command)

    output = ""
    for command, shown in examples_in(page):
        # An id in a command stands for the one that the previous command has printed.
        command = re.sub(ID, next(iter(re.findall(ID, output)), ""), command)
        output = type_command(machine, command, status=1 if "\nConfinement: the script" in shown else 0)
        if not command.startswith(OUTPUT_DIFFERS):
            assert missing_lines(shown, output.replace(str(machine.home), "~")) == [], f"{command}\n{output}"
