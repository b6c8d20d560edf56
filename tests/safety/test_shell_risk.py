"""Commands are only classified here. None is ever run."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orkas_host.base.folders import Folders
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.shell_risk.classify import classify_command
from orkas_host.safety.shell_risk.risks import Risk

# Made up, since a temporary folder lies in /tmp, where other rules hold.
HOME = "/home/someone"
WORKSPACE = f"{HOME}/project"
PROTECTED = ProtectedPaths(Folders.under(Path(HOME, ".orkas")), {"HOME": HOME})

TABLE = Path(__file__).parents[2] / "fixtures/shell-commands.tsv"
CASES = [tuple(line.split("\t", 1)) for line in TABLE.read_text("utf-8").splitlines()[1:]]
MULTI_LINE = [
    ("none", "python - <<'EOF'\nimport os\nos.system('rm a')\nEOF"),
    ("none", "python - <<'EOF' 2>&1 | tail -3\nprint(1 << 3)\nEOF"),
    ("none", "curl -O https://example.com/a\npython - <<'EOF'\nprint(1)\nEOF"),
    ("none", "cat > clean.sh <<'EOF'\nrm -rf $(pwd) `sudo id`\nEOF\nchmod +x clean.sh"),
    ("none", "cat > a.tex <<'EOF'\n\\documentclass{article}\n\\begin{document}\nEOF"),
    ("none", "cat > a.cc <<'EOF'\n" + 'cout << a << "b" << endl;\n' * 300 + "EOF"),
    ("none", "cat > a <<'EOF'\nEOF_MARK = 1\n  EOF\nEOF"),
    ("none", 'cat > a <<EOF\nEOF\ncat <<"END" >> b\n$(rm a)\nEND'),
    ("none", 'cat <<EOF > a\n"$USER" on $(date) $((1 + 2)) \\$(rm a) \\`rm a\\`\nEOF'),
    ("none", 'git commit -m "$(cat <<\'EOF\'\nDon\'t `rm -rf` (ever)\n\nsudo is "out"\nEOF\n)"'),
    ("none", "bash <<'EOF'\ncd app\nmake \"$target\"\nEOF"),
    ("none", "make \\\n  -j4 \\\n  all\n\n# rm a\nls"),
    ("none", "ls | sort | head\necho a && ls 2>&1 | wc\nls"),
    ("none", "ls | sort | head\nls 2>&1\nif [ $? -ne 0 ]\nthen\n  echo a >&2\nfi"),
    ("none", " && ".join(["true"] * 2000)),
    ("destructive", "ls\nrm a"),
    ("destructive", "ls\n\\rm a"),
    ("destructive", "r\\\nm a"),
    ("destructive", "ls # a \\\nrm a"),
    ("destructive", "ls | sort | head\nrm a 2>&1 | wc"),
    ("destructive", "cat <<EOF\n  $(rm a)\nEOF"),
    ("destructive", "cat <<EOF\n`rm a`\nEOF"),
    ("destructive", "cat <<EOF\n\\a '$(echo \")\"; rm a)'\nEOF"),
    ("destructive", "cat <<-EOF\n\t$(rm a)\n\tEOF"),
    ("destructive", "cat <<EOF && rm a\nb\nEOF"),
    ("destructive", "cat <<EOF\nb\nEOF\nrm a"),
    ("destructive", "cd app && sh <<'EOF'\nrm a\nEOF"),
    ("destructive", "bash <<EOF\necho \\$(rm a)\nEOF"),
    ("publish", "git <<EOF push\nEOF"),
    ("sensitive-path", "cat <<EOF > ~/.bashrc\na\nEOF"),
    ("unknown", "cat <<'EOF' | sh\nls\nEOF"),
    ("unknown", "sh <<EOF\necho $name\nEOF"),
    ("unknown", "cat <<EOF\n$(ls\nEOF"),
    ("unknown", "ls\0"),
    ("unknown", 'echo "$\\\n(rm a)"'),
    ("unknown", r"echo $'a\\'; rm a; echo '\'"),
]
RISKY = [command for kind, command in CASES if kind not in ("none", "unknown")]
WRAPPINGS = [
    "true && {}",
    "ls | sort | head\n{}",
    "( {}\n) 2>&1",
    "if true; then {}\nfi",
    "f() {{ {}\n}}",
    'echo "$( {}\n)"',
    "cat <( {}\n)",
    "cat <<END\n $( {}\n)\nEND",
    "sh <<'DONE'\n{}\nDONE",
    "timeout 5 bash -ec {quoted}",
    "find . -exec sh -c {quoted} \\;",
    "eval {quoted}",
    "trap {quoted} EXIT",
]
SPELLINGS = ["{0}", "'{0}'", '"{0}"', "\\{0}", "{0}''", "$'\\x{1:x}'", "$'\\{1:o}'", "{0}\\\n"]
SYNTAX = [*"\n\t\0 \\'\"`$(){}[]<>|&;#=*~,-é😀\ud800", "<<", "<<E\n", "\nE\n", "$(", "${", "$'", "--", "-c"]
NAMES = ["rm ", "git ", "sh ", "cd ", "env ", "xargs ", "find -exec ", "cp ", "curl ", "python ", "npm ", "a"]


def read(command, workspace=WORKSPACE):
    return classify_command(command, workspace, PROTECTED, HOME)


def kinds(command, workspace=WORKSPACE):
    return [risk.kind for risk in read(command, workspace).risks] or ["none"]


@pytest.mark.cheap
@pytest.mark.parametrize(("kind", "command"), CASES + MULTI_LINE, ids=lambda text: ascii(text[:60]))
def test_gravest_class(kind, command):
    assert kinds(command)[0] == kind


def test_risks_come_once_and_gravest_first():
    command = "$next; cat ~/.netrc; sudo id; ssh host; git push; rm a; rm b"
    assert kinds(command) == [
        "destructive",
        "publish",
        "exfiltration",
        "privilege",
        "sensitive-path",
        "unknown",
    ]
    assert read(command).risks[0] == Risk("destructive", "deletes files with rm")


@pytest.mark.parametrize(
    ("command", "commands"),
    [
        ("A=1 /bin/l''s \"a b\" > c | wc -l", ["ls a b", "wc -l"]),
        ("nice sh -c 'make $(id)'", ["nice sh -c make $(id)", "sh -c make $(id)", "make $(id)", "id"]),
        ("git -C app push", ["git -C app push", "git push"]),
        ("xargs -n1 rm -f", ["xargs -n1 rm -f", "rm -f"]),
        ("command -v rm", ["command -v rm"]),
    ],
)
def test_commands_are_decoded_and_unwrapped(command, commands):
    assert list(read(command).commands) == commands


@pytest.mark.parametrize("command", ["ls", "git commit -m 'a; $b'", 'rm "a b" c\\ d', "make A=1\n"])
def test_simple(command):
    assert read(command).is_simple


@pytest.mark.parametrize(
    "command",
    ["", "a; b", "a | b", "a &", "(a)", "a $b", 'a "$(b)"', "a *", "a {b,c}", "A=1 b", "a > b", "a <<< b"],
)
def test_not_simple(command):
    assert not read(command).is_simple


def test_nothing_in_temp_is_scratch_if_the_workspace_is_there():
    assert kinds("rm -r /tmp/project/src", workspace="/tmp/project") == ["destructive"]


def test_links_are_followed(machine):
    (machine.workspace / "keys").symlink_to(f"{HOME}/.ssh")
    assert kinds("cat keys/id_rsa", str(machine.workspace)) == ["sensitive-path"]


def test_a_repos_own_hook_folder_is_guarded(machine):
    machine.run("git", "init")
    machine.run("git", "config", "core.hooksPath", "checks")
    assert kinds("echo a > checks/pre-commit", str(machine.workspace)) == ["sensitive-path"]


@pytest.mark.cheap
@pytest.mark.parametrize(
    "command",
    [
        "a" * 200_001,
        "echo " + "$(" * 5000 + "a" + ")" * 5000,
        "( " * 5000 + "a" + " )" * 5000,
        "a|" * 5000 + "a",
        "env " * 5000 + "ls",
        "eval " * 5000 + "ls",
        "echo " + "{a,b}" * 5000,
        "cat <<E\n$(" * 500 + "\nE\n",
        *(f"cat <<{'E' * length}\na\n{'E' * length}" for length in range(1005, 1020)),
    ],
    ids=len,
)
def test_the_absurd_is_unknown(command):
    assert kinds(command) == ["unknown"]


def test_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, RISKY)) == list(map(read, RISKY))


@given(st.sampled_from(RISKY), st.lists(st.sampled_from(WRAPPINGS), max_size=3))
def test_wrapping_never_hides_a_risk(command, wrappings):
    for wrapping in wrappings:
        command = wrapping.format(command, quoted=shlex.quote(command))
    assert read(command).risks


@given(st.sampled_from(["rm a", "git push", "git reset --hard", "sudo id", "cat ../.netrc"]), st.data())
def test_requoting_never_hides_a_risk(command, data):
    spellings = st.sampled_from(SPELLINGS)
    letters = (each if each == " " else data.draw(spellings).format(each, ord(each)) for each in command)
    assert read("".join(letters)).risks


@given(st.text() | st.lists(st.sampled_from(SYNTAX + NAMES), max_size=30).map("".join))
def test_no_text_raises(text):
    read(text)


def test_a_checkout_of_what_is_in_the_workspace_is_no_change_of_branch(tmp_path):
    (tmp_path / "src").mkdir()
    readings = (
        classify_command(f"git checkout {name}", str(tmp_path), PROTECTED, HOME) for name in ("src", "main")
    )
    assert [[risk.kind for risk in each.risks] for each in readings] == [["destructive"], []]
