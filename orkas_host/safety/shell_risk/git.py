"""Find the git commands that discard work, publish it, or make git run something."""

import re
from collections.abc import Callable, Iterator

from orkas_host.safety.shell_risk.calls import Arguments, Finding, PathWord, ProgramCall, Script
from orkas_host.safety.shell_risk.risks import COMPUTED, Risk
from orkas_host.safety.shell_risk.words import Word

_GLOBAL_OPTIONS = "-C -c --attr-source --config-env --git-dir --namespace --work-tree"
_VALUED_OPTIONS = "-b -e -m -o -s -x --exclude --exec --message --push-option --source"
# A subcommand discards work with one of these options, or always if none is listed.
_DISCARDS = {
    **dict.fromkeys(["clean", "filter-branch", "filter-repo", "prune", "restore"], ""),
    **dict.fromkeys(["reflog delete", "reflog expire", "stash clear", "stash drop"], ""),
    **dict.fromkeys(["checkout-index", "mv", "rm", "worktree remove"], "-f --force"),
    **dict.fromkeys(["submodule deinit", "submodule update"], "-f --force"),
    "branch": "-D -M -f --force",
    "checkout": "-B -f -p --force --ours --patch --pathspec-from-file --theirs",
    "gc": "--prune",
    "read-tree": "--reset",
    "reset": "--hard --merge",
    "switch": "-C -f --discard-changes --force",
    "update-ref": "-d",
}
_DELETES_REFS = {"branch": "-D -M -d -m --delete --move", "tag": "-d --delete", "update-ref": "-d"}
_PUBLISHES = ("http-push", "lfs push", "push", "send-email", "send-pack", "subtree push", "svn dcommit")
_HARMLESS_WITH = {**dict.fromkeys(["clean", "prune", "push"], "-n --dry-run"), "rm": "-n --cached --dry-run"}
_COMMAND_KEY = re.compile(
    r"(alias|pager)\..*|.*\.(askpass|clean|cmd|command|driver|editor|external|fsmonitor|helper|pager|process"
    r"|smudge|sshcommand|textconv)",
    re.I,
)
_PATH_KEY = re.compile(r"core\.hookspath|include(if\..*)?\.path", re.I)
# This matches a file's name rather than a branch's, even if the file is not there yet.
_FILE_NAME = re.compile(r"^[.:]|\*|/$|\.[A-Za-z]{2,}\w*$|\.[ch]$|file$")


def commands_run_by(call: ProgramCall) -> Iterator[Finding]:
    arguments = call.parse(_GLOBAL_OPTIONS, in_order=True)
    for setting in arguments.values("-c"):
        key, _, value = setting.text.partition("=")
        if key.lower().startswith("alias."):
            value = f'{value[1:]} "$@"' if value.startswith("!") else f'git {value} "$@"'
            yield COMPUTED
        if _COMMAND_KEY.fullmatch(key):
            yield Script(value.removeprefix("!"), setting.is_literal)
    if arguments.has("--config-env"):
        yield COMPUTED
    if arguments.operands:
        yield from _run_by_subcommand(ProgramCall(arguments.operands))
        # Repeat it without options, so that a rule against `git push` covers `git -C app push`.
        yield from [ProgramCall([call.words[0], *arguments.operands])] if arguments.options else []


def _run_by_subcommand(call: ProgramCall) -> Iterator[Finding]:
    rest = call.parse(in_order=True).operands
    match call.name, [word.text for word in rest[:1]]:
        case "rebase" | "difftool", _:
            commands = call.parse(f"{_VALUED_OPTIONS} --extcmd").values("-x --exec --extcmd")
            yield from (Script.of([command]) for command in commands)
        case "submodule", ["foreach"]:
            yield Script.of(ProgramCall(rest).parse(in_order=True).operands)
        case "bisect", ["run"] if rest[1:]:
            yield ProgramCall(rest[1:])
        case "config", _ if _sets_risky_config(call.parse("-f --file --type")):
            yield PathWord(Word(".git/config"), is_written=True)


def _sets_risky_config(arguments: Arguments) -> bool:
    texts = [word.text for word in arguments.operands if word.text != "set"]
    if len(texts) < 2 or texts[0] == "get":
        return False
    runs_code = _COMMAND_KEY.match(texts[0]) or _PATH_KEY.match(texts[0])
    return arguments.has("--global --system") or bool(runs_code)


def risks(call: ProgramCall, exists: Callable[[Word], bool]) -> Iterator[Risk]:
    if inner := subcommand_of(call):
        yield from _subcommand_risks(inner, exists)
    elif call.name.startswith("git-"):
        yield from _subcommand_risks(ProgramCall([Word(call.name[4:]), *call.words[1:]]), exists)


def subcommand_of(call: ProgramCall) -> ProgramCall | None:
    words = call.parse(_GLOBAL_OPTIONS, in_order=True).operands if call.name == "git" else []
    return ProgramCall(words) if words else None


def deletes_refs(call: ProgramCall) -> bool:
    """Return whether it deletes or renames a branch or a tag. If work can be lost, it also has a risk."""
    if (inner := subcommand_of(call)) is None:
        return False
    clears_stash = [inner.name, *inner.args] == ["stash", "clear"]
    return clears_stash or inner.parse().has(_DELETES_REFS.get(inner.name, ""))


def _subcommand_risks(call: ProgramCall, exists: Callable[[Word], bool]) -> Iterator[Risk]:
    arguments = call.parse(_VALUED_OPTIONS)
    if not call.has_known_name:
        yield COMPUTED
    if call.wants_help or _is_harmless(call.name, arguments):
        return
    for name in (call.name, *(f"{call.name} {word.text}" for word in arguments.operands[:1])):
        flags = _DISCARDS.get(name)
        if flags == "" or (flags and arguments.has(flags)):
            yield _discard_risk(name)
        if name == "checkout" and not arguments.has("-b -t --detach --orphan --track"):
            yield from _checkout_risks(call, arguments.operands, exists)
        if name in _PUBLISHES:
            yield Risk("publish", f"publishes commits with git {name}")


def _is_harmless(name: str, arguments: Arguments) -> bool:
    if name == "restore":
        return arguments.has("-S --staged") and not arguments.has("-W --worktree")
    return arguments.has(_HARMLESS_WITH.get(name, "")) and not arguments.has("--no-cached --no-dry-run")


def _checkout_risks(call: ProgramCall, words: list[Word], exists: Callable[[Word], bool]) -> Iterator[Risk]:
    has_paths = "--" in call.args[:-1] or words[1:]
    if has_paths or any(_FILE_NAME.search(word.text) or exists(word) for word in words):
        yield _discard_risk("checkout")
    elif not all(word.is_literal for word in words):
        yield COMPUTED


def _discard_risk(name: str) -> Risk:
    return Risk("destructive", f"can discard work with git {name}")
