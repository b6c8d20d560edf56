"""Classify a shell command without running it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.safety.shell_risk import git, network, programs, wrappers
from orkas_host.safety.shell_risk.calls import Finding, PathWord, ProgramCall, Script
from orkas_host.safety.shell_risk.paths import PathChecker
from orkas_host.safety.shell_risk.risks import COMPUTED, TOO_COMPLEX, Budget, Kind, Risk, TooComplexError
from orkas_host.safety.shell_risk.syntax import Syntax

MAX_LENGTH = 200_000
MAX_NESTING = 24
MAX_SECONDS = 3


@dataclass(frozen=True)
class Classification:
    risks: tuple[Risk, ...]
    """Gravest first. Without any, nobody need be asked."""
    commands: tuple[str, ...]
    """Each that it would run, with and without its wrappers, for deny rules to match."""
    is_simple: bool
    """One command of literal words and nothing else. Only then may an allow rule match."""
    deleted: tuple[str, ...] = ()
    """The real paths that it plainly deletes, which the user is asked about."""
    deletes_refs: bool = False


def classify_command(text: str, workspace: str, protected: ProtectedPaths, home: str) -> Classification:
    if len(text) > MAX_LENGTH:
        return Classification((TOO_COMPLEX,), (), is_simple=False)
    budget = Budget(MAX_SECONDS)
    found: list[Finding] = []
    risks: list[Risk] = []
    is_simple, places = False, PathChecker(workspace, protected, home, text)
    try:
        syntax = Syntax(text, budget)
        # What was found before the budget ran out still counts.
        for finding in syntax.findings():
            found.extend(_unfolded(finding, budget))
        risks.extend(_risks(found, places, budget))
        is_simple = syntax.is_simple() and all(risk.kind != "unknown" for risk in risks)
    except TooComplexError:
        risks.append(TOO_COMPLEX)
    gravest_first = sorted(dict.fromkeys(risks), key=lambda risk: get_args(Kind).index(risk.kind))
    calls = [each for each in found if isinstance(each, ProgramCall)]
    commands, deletes_refs = dict.fromkeys(map(str, calls)), any(map(git.deletes_refs, calls))
    return Classification(
        tuple(gravest_first), tuple(commands), is_simple, tuple(places.deleted), deletes_refs
    )


def _unfolded(finding: Finding, budget: Budget, depth: int = 0) -> Iterator[Finding]:
    """`finding`, and whatever it runs in turn."""
    budget.check()
    if depth > MAX_NESTING:
        raise TooComplexError
    yield finding
    for inner in _inside(finding, budget):
        yield from _unfolded(inner, budget, depth + 1)


def _inside(finding: Finding, budget: Budget) -> Iterator[Finding]:
    match finding:
        case Script(text, is_literal):
            yield from () if is_literal else [COMPUTED]
            yield from Syntax(text, budget).findings()
        case ProgramCall():
            yield from wrappers.run_by(finding)
        case PathWord(word):
            yield from wrappers.run_through(word)


def _risks(found: list[Finding], places: PathChecker, budget: Budget) -> Iterator[Risk]:
    calls = [each for each in found if isinstance(each, ProgramCall)]
    yield from (*network.foreign_code(calls), *programs.deleting_queries(calls))
    for finding in found:
        budget.check()
        match finding:
            case Risk():
                yield finding
            case PathWord():
                yield from places.risks_of_mention(finding)
            case ProgramCall():
                yield from git.risks(finding, places.exists)
                for judge in (programs.risks, network.risks, places.risks_of_call):
                    yield from judge(finding)
