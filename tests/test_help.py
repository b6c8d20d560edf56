"""What the commands say of themselves: examples, suggestions and completion."""

import re

import click
import pytest

from orkas_host.cli.main import orkas
from orkas_host.conversations.store import ConversationStore
from orkas_host.engine.events import Opened
from support.connectors import add
from support.group import make
from support.machine import REPO, program, read_until
from support.repos import skill, write_files


def commands(command=orkas, path="orkas"):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


COMMANDS = dict(commands())


def unknown_words(line):
    """The subcommand or the options in `line` that do not exist."""
    path, *words = re.split(r' [|<>#] | -- | "', line)[0].split()
    while words and f"{path} {words[0]}" in COMMANDS:
        path += f" {words.pop(0)}"
    command = COMMANDS[path]
    if isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        return words[:1]
    known = {"--help"} | {name for each in command.params for name in each.opts + each.secondary_opts}
    return [word for word in words if re.fullmatch(r"--[\w-]+", word) and word not in known]


def test_each_help_has_an_example_of_its_command():
    def has_example(path, command):
        examples = command.help.partition("\b")[2]
        return path.replace("pkg market", "market") in examples

    assert [
        path for path, command in COMMANDS.items() if not (command.hidden or has_example(path, command))
    ] == []


def test_each_command_in_the_help_and_the_manual_exists_with_its_options():
    pages = [page.read_text() for page in (*REPO.glob("*.md"), *REPO.glob("docs/*.md"))]
    texts = [*pages, *(command.help for command in COMMANDS.values())]
    pattern = r"`(orkas [^`\n]+)`|^(?:[A-Z][\w ]+:)? *(orkas \w.*?)(?: \\)?$"
    lines = ["".join(found) for text in texts for found in re.findall(pattern, text, re.MULTILINE)]
    assert len(lines) > 200
    assert {line: words for line in lines if (words := unknown_words(line))} == {}
    assert (unknown_words("orkas pkg add x"), unknown_words("orkas kb list --all")) == (["add"], ["--all"])


def test_the_top_help_lists_each_command_whole_and_imports_none(machine):
    machine.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = machine.orkas("--help")
    listed = re.findall(r"(?m)^  (\S+) .*[^.]\.$", result.stdout.partition("Commands:")[2])
    top = (path.split() for path, command in COMMANDS.items() if not command.hidden)
    assert listed == [words[1] for words in top if len(words) == 2]
    assert set(re.findall(r"orkas_\w+\.cli\.\w+", result.stderr)) == {"orkas_host.cli.main"}


def test_mistyped_names_get_suggestions(machine, provider):
    machine.install("office", {"report/SKILL.md": skill("report")})
    add(machine, "notes")
    make(machine, "reviewer")
    provider.add_to(machine, name="local")
    machine.orkas("secret", "set", "API_TOKEN", "--for", "office", stdin="dummy-0123456789")
    meant = {
        "consoel": "console",
        "mcp lgos notes": "logs",
        "skill list --agnet x": "--agent",
        "pkg info ofice": "office",
        "skill show reprot": "report",
        "mcp show ntoes": "notes",
        "agent show reviwer": "reviewer",
        "provider remove locl": "local",
        "secret remove API_TOKN": "API_TOKEN",
        "connect cluade": "claude",
        "config skills.globl": "skills.global",
    }
    for typed, name in meant.items():
        said = machine.run("sh", "-c", f"! orkas {typed}").stderr
        assert re.search(rf"(Did you mean|try) [^.]*{name}", said), said


@pytest.mark.parametrize(
    ("shell", "file", "before", "echo"),
    [
        ("bash", ".bashrc", "", 'orkas() { echo "<<$*>>"; }'),
        ("zsh", ".zshrc", "autoload -U compinit; compinit -u", 'orkas() { echo "<<$*>>"; }'),
        ("fish", ".config/fish/config.fish", "", 'function orkas; echo "<<$argv>>"; end'),
    ],
)
def test_the_manuals_line_makes_a_shell_complete_commands_options_and_names(
    machine, shell, file, before, echo
):
    machine.install("office", {"report/SKILL.md": skill("report")})
    add(machine, "notes")
    make(machine, "editor")
    id = ConversationStore(machine.folders).create(Opened("commander", str(machine.workspace)))
    line = re.search(rf"`([^`]*{shell}_source.*)`", (REPO / "docs/reference.md").read_text())[1]
    write_files(machine.home, {file: "\n".join([before, line.replace("\\|", "|"), echo, ""])})
    completed = {
        "conso\t--no-o\t": "console --no-open",
        "pkg rem\tof\t": "pkg remove office",
        "skill show rep\t": "skill show report",
        "mcp logs \t": "mcp logs custom-notes",
        "connect gem\t": "connect gemini",
        "secret set KEY --for o\t": "secret set KEY --for office",
        "chat --agent e\t--resume \t": f"chat --agent editor --resume {id}",
    }
    machine.env["TERM"] = "xterm"
    with machine.in_terminal(program(shell), "-i") as (_, terminal):
        for typed, whole in completed.items():
            terminal.write(f"orkas {typed}\n".encode())
            assert f"<<{whole}>>" in read_until(terminal, "<<", ">>")


@pytest.mark.cheap
@pytest.mark.parametrize(
    "command",
    [
        *("agent list", "approvals list", "audit", "config", "embeddings show", "grants list", "market list"),
        *("mcp list", "memory show", "pkg list", "provider list", "reflect log", "secret list", "skill list"),
    ],
)
def test_a_command_that_only_reads_imports_no_launcher_event_loop_or_network_library(machine, command):
    machine.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {
        line.rpartition("|")[2].strip() for line in machine.orkas(*command.split()).stderr.splitlines()
    }
    assert "click" in imported
    assert imported & {"asyncio", "dulwich", "httpx2", "orkas_host.safety.process.spawn"} == set()
