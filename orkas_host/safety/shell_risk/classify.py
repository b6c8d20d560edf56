"""Classify a shell command without running it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.shell_risk import git, network, programs, wrappers
from orkas_host.safety.shell_risk.calls import Finding, PathWord, ProgramCall, Script
from orkas_host.safety.shell_risk.paths import PathChecker
from orkas_host.safety.shell_risk.risks import COMPUTED, TOO_COMPLEX, Kind, Risk, TimeBudget, TooComplexError
from orkas_host.safety.shell_risk.syntax import SyntaxTree

MAX_LENGTH = 200_000
MAX_NESTING = 24
MAX_SECONDS = 3


@dataclass(frozen=True)
class Classification:
    risks: tuple[Risk, ...]
    """The most severe comes first. If there is none, nobody need be asked."""
    commands: tuple[str, ...]
    """Deny rules match these: each command that would run, with and without its wrappers."""
    is_simple: bool
    """This is true for one command of literal words and nothing else. Only then may an allow rule match."""
    deleted: tuple[str, ...] = ()
    """These are the real paths that the command names for deletion, which the user is asked about."""
    deletes_refs: bool = False


def classify_command(text: str, workspace: str, protected: ProtectedPaths, home: str) -> Classification:
    if len(text) > MAX_LENGTH:
        return Classification((TOO_COMPLEX,), (), is_simple=False)
    budget = TimeBudget(MAX_SECONDS)
    found: list[Finding] = []
    risks: list[Risk] = []
    is_simple, paths = False, PathChecker(workspace, protected, home, text)
    try:
        syntax = SyntaxTree(text, budget)
        # What was found before the budget ran out still counts.
        for finding in syntax.findings():
            found.extend(_with_nested(finding, budget))
        risks.extend(_risks(found, paths, budget))
        is_simple = syntax.is_simple() and all(risk.kind != "unknown" for risk in risks)
    except TooComplexError:
        risks.append(TOO_COMPLEX)
    by_severity = sorted(dict.fromkeys(risks), key=lambda risk: get_args(Kind).index(risk.kind))
    calls = [item for item in found if isinstance(item, ProgramCall)]
    commands, deletes_refs = dict.fromkeys(map(str, calls)), any(map(git.deletes_refs, calls))
    return Classification(tuple(by_severity), tuple(commands), is_simple, tuple(paths.deleted), deletes_refs)


def _with_nested(finding: Finding, budget: TimeBudget, depth: int = 0) -> Iterator[Finding]:
    """Yield `finding`, and whatever it runs in turn."""
    budget.check()
    if depth > MAX_NESTING:
        raise TooComplexError
    yield finding
    for inner in _nested_in(finding, budget):
        yield from _with_nested(inner, budget, depth + 1)


def _nested_in(finding: Finding, budget: TimeBudget) -> Iterator[Finding]:
    match finding:
        case Script(text, is_literal):
            yield from () if is_literal else [COMPUTED]
            yield from SyntaxTree(text, budget).findings()
        case ProgramCall():
            yield from wrappers.commands_run_by(finding)
        case PathWord(word):
            yield from wrappers.commands_in_assignment(word)


def _risks(found: list[Finding], paths: PathChecker, budget: TimeBudget) -> Iterator[Risk]:
    calls = [item for item in found if isinstance(item, ProgramCall)]
    yield from (*network.downloaded_code_risks(calls), *programs.query_risks(calls))
    for finding in found:
        budget.check()
        match finding:
            case Risk():
                yield finding
            case PathWord():
                yield from paths.risks_of_word(finding)
            case ProgramCall():
                yield from git.risks(finding, paths.exists)
                for find_risks in (programs.risks, network.risks, paths.risks_of_call):
                    yield from find_risks(finding)
