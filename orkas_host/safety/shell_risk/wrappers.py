"""Find the commands that a wrapper such as `sudo`, `xargs` or `sh -c` runs in turn."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, takewhile

from orkas_host.safety.shell_risk import git
from orkas_host.safety.shell_risk.calls import UNKNOWN_ARGS, Finding, PathWord, ProgramCall, Script
from orkas_host.safety.shell_risk.risks import COMPUTED, UNREADABLE, Risk
from orkas_host.safety.shell_risk.words import Word

_UV = """
    -p -w --directory --env-file --extra --from --group --index --index-url --package --project --python
    --with --with-editable --with-requirements
"""
# Each wrapper is listed with its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(["builtin", "busybox", "command", "nohup", "setsid", "toybox", "unbuffer"], ""),
    **dict.fromkeys(["bundle exec", "chrt", "pdm run", "pipenv run", "poetry run", "taskset"], ""),
    **dict.fromkeys(["caffeinate", "chronic", "corepack", "hatch run", "yarn dlx", "yarn exec"], ""),
    **dict.fromkeys(["bunx", "npm exec", "npx", "pnpm dlx", "pnpm exec"], "-c -p -w --call --package"),
    **dict.fromkeys(["conda run", "mamba run", "micromamba run"], "-n -p --cwd --name --prefix"),
    **dict.fromkeys(["doas", "pkexec", "sudo"], "-C -D -g -h -p -u --group --user"),
    **dict.fromkeys(["ltrace", "strace"], "-E -P -e -o -p -s -u"),
    **dict.fromkeys(["uv run", "uv tool run", "uvx"], _UV),
    "env": "-C -P -S -a -u --argv0 --chdir --split-string --unset",
    "exec": "-a",
    "flock": "-E -w --timeout",
    "ionice": "-c -n --class --classdata",
    "nice": "-n --adjustment",
    "pipx run": "--python --spec",
    "stdbuf": "-e -i -o --error --input --output",
    "time": "-f -o --format --output",
    "timeout": "-k -s --kill-after --signal",
    "xvfb-run": "-n -s --server-args",
}
_WITH_AN_OPERAND = ("chrt", "flock", "taskset", "timeout")
_XARGS = "-E -I -J -L -P -a -d -n -s --arg-file --delimiter --max-args --max-chars --max-procs"
_SHELLS = "ash bash csh dash fish ksh mksh sh tcsh zsh"
_KEYWORDS = re.compile(r"[!{}]|case|coproc|do|done|elif|else|esac|fi|for|function|if|then|until|while")
_ASSIGNMENT = re.compile(r"\w+=")
_COMMAND_VARIABLE = re.compile(
    r"(\w*(EDITOR|PAGER|ASKPASS)|GIT_EXTERNAL_DIFF|GIT_SSH_COMMAND|PROMPT_COMMAND)=(.*)", re.S
)
_CODE_VARIABLE = re.compile(r"GIT_CONFIG_(KEY_\d+|PARAMETERS)=|BASH_FUNC_|(BASH_ENV|PS4)=.*(\$\(|`)")
_STREAM = re.compile(r"<\(|/+dev/|/+proc/")
_PIPED = Risk("unknown", "feeds a shell commands that cannot be seen beforehand")


def commands_run_by(call: ProgramCall) -> Iterator[Finding]:
    if not call.has_known_name:
        yield COMPUTED
    elif _KEYWORDS.fullmatch(call.name):
        yield UNREADABLE
    elif unwrap := _UNWRAPPERS.get(re.sub(r"(?<=^python)[\d.]+", "", call.name)):
        yield from () if call.args in (["--help"], ["--version"]) else unwrap(call)
    else:
        yield from _wrapped(call)


def commands_in_assignment(assignment: Word) -> Iterator[Finding]:
    if match := _COMMAND_VARIABLE.match(assignment.text):
        yield Script(match[3], assignment.is_literal)
    elif _CODE_VARIABLE.match(assignment.text):
        yield COMPUTED


def _wrapped(call: ProgramCall) -> Iterator[Finding]:
    name = call.name
    while name not in _WRAPPERS:
        has_subcommands = any(wrapper.startswith(f"{name} ") for wrapper in _WRAPPERS)
        if not has_subcommands or not (rest := call.parse(f"{_UV} -C --filter", in_order=True).operands):
            return
        name, call = f"{name} {rest[0].text}", ProgramCall(rest, call.stdin)
    arguments = call.parse(_WRAPPERS[name], in_order=True)
    if name == "command" and arguments.has("-v -V"):
        return
    command = arguments.operands[name in _WITH_AN_OPERAND :]
    if name == "flock" and command and command[0].text in ("-c", "--command"):
        yield Script.of(command[1:])
    elif name in ("env", "npm exec", "npx") and (text := arguments.values("-S -c --call --split-string")):
        yield Script.of([*text, *command])
    else:
        yield from (ProgramCall([Word("cd"), path]) for path in arguments.values("-C --chdir --directory"))
        yield from _command(command, call.stdin)


def _node_manager(call: ProgramCall) -> Iterator[Finding]:
    """Unwrap pnpm or yarn. A word that is none of their subcommands names a script or a program."""
    yield from _wrapped(call)
    words = call.parse("-C --cwd --filter", in_order=True).operands
    if words and words[0].is_literal and words[0].text not in ("dlx", "env", "exec", "rm", "unlink", "watch"):
        yield from _command(words)


def _command(words: Sequence[Word], stdin: Word | None = None) -> Iterator[Finding]:
    command = list(dropwhile(lambda word: _ASSIGNMENT.match(word.text), words))
    yield from map(PathWord, words[: len(words) - len(command)])
    if command:
        program = re.sub(r"(?<=\w)@[\w.^~-]+\Z", "", command[0].text)  # Drop `@latest` and the like.
        yield ProgramCall([command[0].part(program), *command[1:]], stdin)


def _shell(call: ProgramCall) -> Iterator[Finding]:
    words = [word.part(re.sub(r"^\+", "-", word.text)) for word in call.words]
    arguments = ProgramCall(words).parse("-O -o --init-file --rcfile", in_order=True)
    first = arguments.operands[:1]
    if arguments.has("-c --command"):
        script = Script.of(first or arguments.values("--command"))
        yield COMPUTED if script.text.startswith("{}") else script
    elif first and not arguments.has("-s") and not _STREAM.match(first[0].text):
        yield from [COMPUTED] if first[0].can_split or first[0].has_substitution else []
    else:
        yield Script.of([call.stdin]) if call.stdin else _PIPED


def _source(call: ProgramCall) -> Iterator[Finding]:
    if any(_STREAM.match(word.text) for word in call.parse(in_order=True).operands[:1]):
        yield Script.of([call.stdin]) if call.stdin else _PIPED


def _xargs(call: ProgramCall) -> Iterator[Finding]:
    arguments = call.parse(_XARGS, in_order=True)
    command = arguments.operands
    for placeholder in arguments.values("-I -J --replace")[-1:]:
        command = [word.part(word.text.replace(placeholder.text or "{}", "{}")) for word in command]
    return _command([*command, UNKNOWN_ARGS] if command else [])


def _find(call: ProgramCall) -> Iterator[Finding]:
    is_fd = call.name != "find"
    starts = ("-x", "-X", "--exec", "--exec-batch") if is_fd else ("-exec", "-execdir", "-ok", "-okdir")
    rest = iter(call.words)
    for _ in (word for word in rest if word.text in starts):
        command: list[Word] = []
        for word in rest:
            if word.text == ";" or (word.text == "+" and command and command[-1].text == "{}"):
                break
            command.append(word)
        yield from _command([*command, UNKNOWN_ARGS] if is_fd else command)


def _python(call: ProgramCall) -> Iterator[Finding]:
    for index, arg in enumerate(takewhile(lambda arg: arg.startswith("-"), call.args), 1):
        if arg.startswith("-m"):
            attached = [call.words[index].part(arg[2:])] if arg[2:] else []
            return _command([*attached, *call.words[index + 1 :]], call.stdin)
    return iter(())


def _alias(call: ProgramCall) -> list[Finding]:
    definitions = (word for word in call.words[1:] if "=" in word.text or not word.is_literal)
    return [Script(f'{word.text.partition("=")[2]} "$@"', word.is_literal) for word in definitions]


_UNWRAPPERS: dict[str, Callable[[ProgramCall], Iterable[Finding]]] = {
    **dict.fromkeys(_SHELLS.split(), _shell),
    **dict.fromkeys([".", "source"], _source),
    **dict.fromkeys(["fd", "fdfind", "find"], _find),
    **dict.fromkeys(["at", "batch", "parallel"], lambda call: [_PIPED]),
    **dict.fromkeys(["declare", "export"], lambda call: map(PathWord, call.words[1:])),
    **dict.fromkeys(
        ["script", "su"], lambda call: [Script.of(call.parse("-c").values("-c") or [UNKNOWN_ARGS])]
    ),
    **dict.fromkeys(["pnpm", "yarn"], _node_manager),
    "alias": _alias,
    "eval": lambda call: [Script.of(call.parse(in_order=True).operands)],
    "git": git.commands_run_by,
    "hash": lambda call: [COMPUTED] if call.parse().has("-p") else [],
    "python": _python,
    "trap": lambda call: [Script.of(call.parse(in_order=True).operands[:1])],
    "watch": lambda call: [Script.of(call.parse("-n --interval", in_order=True).operands)],
    "xargs": _xargs,
}
