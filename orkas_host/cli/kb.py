"""`orkas kb`."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import click

from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.terminal import Report, failing, reports, table
from orkas_host.base.text import count
from orkas_host.cli.searches import means_of_user
from orkas_host.engine.tools import Call
from orkas_host.safety.callers import caller, require_user
from orkas_host.safety.policy import Policy
from orkas_host.safety.runs import USER, Run
from orkas_host.safety.sandbox.paths import is_within
from orkas_host.safety.sandbox.protected import Protected
from orkas_host.safety.vault.store import Vault
from orkas_host.tools.knowledge import sources
from orkas_host.tools.knowledge.base import Contents, Found, KnowledgeBase
from orkas_host.tools.knowledge.sources import Survey
from orkas_host.tools.signatures import ALL_SIGNATURES, SEARCH_KNOWLEDGE
from orkas_skills.tiers import ignore

MAX_NAMED = 20


@click.group()
def kb() -> None:
    """The knowledge base: your documents, which all your agents can search and read."""


@kb.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="PATH...")
@reports
def add(paths: tuple[Path, ...]) -> Report:
    """Add files and folders of text, Markdown, PDF, docx, xlsx and pptx. Their changes are followed.

    \b
    Example: orkas kb add ~/Documents/handbook notes.md
    """
    require_user(folders := Folders.of_user(), "add to the knowledge base")
    reals = [*dict.fromkeys(os.path.realpath(each.expanduser()) for each in paths)]
    protected = Protected(folders, os.environ)
    for real in reals:
        if reason := protected.why_closed(real) if os.path.exists(real) else f"{real} does not exist":
            raise OrkasError("bad_path", f"Nothing was added, since {reason}.")
    with sources.changing(folders) as added:
        added += reals
        Survey(added, protected, ignore)  # It refuses what is too much.
    report = _report_on(reals, contents := _updated(folders, retry=True))
    is_in_vain = (
        not any(is_within(file, real) for real in reals for file in contents.passages)
        and report.fields["problems"]
    )
    return failing(report, OrkasError("unreadable", "No file could be read.") if is_in_vain else None)


@kb.command("list")
@reports
def list_command() -> Report:
    """Bring the index up to date, and list what was added, with the files that are not in it."""
    require_user(folders := Folders.of_user(), "list the knowledge base")
    return _report_on(sources.added(folders), _updated(folders))


@kb.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@reports
def remove(paths: tuple[str, ...]) -> Report:
    """Take what was added out again. Your files stay."""
    require_user(folders := Folders.of_user(), "remove from the knowledge base")
    with sources.changing(folders) as added:
        gone = [*dict.fromkeys(_among(added, os.path.expanduser(each)) for each in paths)]
        added[:] = [each for each in added if each not in gone]
    _updated(folders)
    with closing(KnowledgeBase(folders)) as knowledge:
        knowledge.forget()
    still = [
        f"{each} is still reached through {root}." for each in gone for root in added if is_within(each, root)
    ]
    return Report({"removed": gone}, [*(f"Removed {each}." for each in gone), *still])


@kb.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=8, show_default=True, help="The most to show.")
@reports
def search(query: tuple[str, ...], limit: int) -> Report:
    """Find passages, best first.

    \b
    Example: orkas kb search how many days of leave
    """
    folders, text = Folders.of_user(), " ".join(query)
    if not sources.added(folders):
        return Report({"results": []}, ["The knowledge base is empty. See `orkas kb add --help`."])
    Vault(folders, os.environ).learn_secrets()
    with means_of_user(folders) as means, closing(KnowledgeBase(folders)) as knowledge:
        found = knowledge.search(text, limit, os.environ, means, _policy_of_caller(folders, text))
    results = [{"path": each.path, "text": masked(each.text), **vars(each.position)} for each in found]
    return Report(
        {"results": results},
        [line for each in found for line in _lines_on(each)][:-1] or ["Nothing matches."],
    )


def _policy_of_caller(folders: Folders, query: str) -> Policy | None:
    """An agent is held to its rules in a shell too."""
    if (who := caller(folders)) == USER:
        return None
    policy = Policy(folders, Run(who, Path(os.sep), {}), ALL_SIGNATURES)
    if not getattr(
        ruling := policy.judge(Call("", SEARCH_KNOWLEDGE.name, {"query": query})), "allowed", False
    ):
        raise OrkasError("refused", getattr(ruling, "reason", "This needs approval. Call search_knowledge."))
    return policy


def _updated(folders: Folders, *, retry: bool = False) -> Contents:
    with means_of_user(folders, is_quiet=False) as means, closing(KnowledgeBase(folders)) as knowledge:
        return knowledge.update(os.environ, means, retry=retry)


def _among(added: Sequence[str], path: str) -> str:
    for spelling in (os.path.abspath(path), real := os.path.realpath(path)):
        if spelling in added:
            return spelling
    inside = next((f" It is inside {root}, which was." for root in added if is_within(real, root)), "")
    raise OrkasError(
        "not_added", f"{path} was not added, so nothing was removed.{inside} See `orkas kb list`."
    )


def _report_on(roots: Sequence[str], contents: Contents) -> Report:
    def within(found: Mapping[str, str]) -> list[dict[str, str]]:
        return [
            {"path": path, "reason": found[path]}
            for path in sorted(found)
            if any(is_within(path, each) for each in roots)
        ]

    sizes = {
        root: [size for file, size in contents.passages.items() if is_within(file, root)] for root in roots
    }
    entries = [{"path": root, "files": len(each), "passages": sum(each)} for root, each in sizes.items()]
    rows = [(count(len(each), "file"), count(sum(each), "passage"), root) for root, each in sizes.items()]
    problems, left_out = within(contents.problems), within(contents.left_out)
    lines = [*table(rows, cut=False), *_named("Cannot read", problems), *_named("Left out", left_out)]
    fields = {"sources": entries, "problems": problems, "left_out": left_out}
    return Report(fields, lines or ["The knowledge base is empty. See `orkas kb add --help`."])


def _named(verdict: str, files: Sequence[Mapping[str, str]]) -> Iterator[str]:
    yield from (f"{verdict} {each['path']}: {each['reason']}." for each in files[:MAX_NAMED])
    if len(files) > MAX_NAMED:
        yield f"And {len(files) - MAX_NAMED:,} more, which --json names."


def _lines_on(found: Found) -> list[str]:
    place = f" ({found.position.place})" * bool(found.position.place)
    text = textwrap.wrap(" ".join(masked(found.text).split()), 96, max_lines=6, placeholder=" ...")
    return [f"{found.path}:{found.position.line}{place}", *(f"    {line}" for line in text), ""]
