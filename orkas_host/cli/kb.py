"""`orkas kb`."""

import mimetypes
import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import click

from orkas_host.base.documents import READERS
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.paths import is_within, lineage
from orkas_host.base.terminal import Report, failing, reports, table
from orkas_host.base.text import count
from orkas_host.cli.shared.search_progress import means_of_user
from orkas_host.engine.tools import Call
from orkas_host.knowledge import sources
from orkas_host.knowledge.excerpts import excerpt
from orkas_host.knowledge.index import KnowledgeBase, KnowledgeHit, KnowledgeStats
from orkas_host.knowledge.sources import OFFICE_LOCK, SourceFiles
from orkas_host.safety.permissions.callers import caller, require_user
from orkas_host.safety.permissions.policy import Policy
from orkas_host.safety.permissions.runs import USER, Run
from orkas_host.safety.sandbox.protected import ProtectedPaths
from orkas_host.tools.signatures import ALL_SIGNATURES, SEARCH_KNOWLEDGE
from orkas_skills.tiers import ignore

MAX_NAMED = 20
MIN_WIDTH, MAX_WIDTH = 24, 100
INDENT = "    "

_OTHER_DOCUMENTS = ".md .txt .csv .doc .xls .ppt .odt .ods .odp .rtf .pages .numbers .key"
_DOCUMENTS = (*READERS, *_OTHER_DOCUMENTS.split())
_MEDIA = ("image/", "audio/", "video/")


@click.group()
def kb() -> None:
    """The knowledge base: your documents, which all your agents can search and read.

    \b
    Example: orkas kb add ~/Documents/handbook
    """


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
    if not (reals := [real for real in reals if not os.path.basename(real).startswith(OFFICE_LOCK)]):
        raise OrkasError("bad_path", "Nothing was added, since that is the lock file of an open document.")
    protected = ProtectedPaths(folders, os.environ)
    for real in reals:
        if reason := protected.why_closed(real) if os.path.exists(real) else f"{real} does not exist":
            raise OrkasError("bad_path", f"Nothing was added, since {reason}.")
    with sources.changing(folders) as added:
        new = set(reals).difference(added)
        added += reals
        SourceFiles(added, protected, ignore)  # It refuses what is too much.
    contents = _updated(folders, retry=reals)
    unread = {*contents.problems, *contents.left_out}
    if refused := {real for real in new & unread if not os.path.isdir(real)}:
        with sources.changing(folders) as added:
            added[:] = [each for each in added if each not in refused]
    report = _report_on(reals, contents, refused)
    is_in_vain = not any(_sizes_in(reals, contents).values()) and (
        report.fields["problems"] or report.fields["left_out"]
    )
    return failing(report, OrkasError("unreadable", "No file could be read.") if is_in_vain else None)


@kb.command("list")
@reports
def list_command() -> Report:
    """Bring the index up to date, and list what was added, with the files that are not in it.

    \b
    Example: orkas kb list
    """
    require_user(folders := Folders.of_user(), "list the knowledge base")
    return _report_on(sources.added(folders), _updated(folders))


@kb.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@reports
def remove(paths: tuple[str, ...]) -> Report:
    """Take what was added out again. Your files stay.

    \b
    Example: orkas kb remove ~/Documents/handbook
    """
    require_user(folders := Folders.of_user(), "remove from the knowledge base")
    with sources.changing(folders) as added:
        roots = set(added)
        gone = [*dict.fromkeys(_among(roots, os.path.expanduser(each)) for each in paths)]
        added[:] = roots = roots.difference(gone)
    sizes = _sizes_in(gone, _updated(folders))
    with closing(KnowledgeBase(folders)) as knowledge:
        knowledge.forget()
    still = [
        f"{each} is still reached through {root}."
        for each in gone
        if sizes[each]
        for root in lineage(each)
        if root in roots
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
    with means_of_user(folders) as means, closing(KnowledgeBase(folders)) as knowledge:
        found = knowledge.search(text, limit, os.environ, means, _policy_of_caller(folders, text))
    results = [each.as_json() for each in found]
    return Report(
        {"results": results},
        [line for each in found for line in _lines_on(each, text)][:-1] or ["Nothing matches."],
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


def _updated(folders: Folders, *, retry: Collection[str] = ()) -> KnowledgeStats:
    with means_of_user(folders, is_quiet=False) as means, closing(KnowledgeBase(folders)) as knowledge:
        return knowledge.update(os.environ, means, retry=retry)


def _among(added: Collection[str], path: str) -> str:
    for spelling in (os.path.abspath(path), real := os.path.realpath(path)):
        if spelling in added:
            return spelling
    hint = "See `orkas kb list`."
    if root := next((each for each in lineage(real) if each in added), None):
        hint = (
            f"It is inside {root}, which was. To leave it out, add the line "
            f"/{os.path.relpath(real, root)} to {os.path.join(root, '.gitignore')}."
        )
    elif inner := min((each for each in added if is_within(each, real)), default=None):
        hint = f"Name what was added inside it, such as {inner}. {hint}"
    raise OrkasError("not_added", f"{path} was not added, so nothing was removed. {hint}")


def _sizes_in(roots: Sequence[str], contents: KnowledgeStats) -> dict[str, list[int]]:
    """For each root, its files' numbers of passages."""
    sizes: dict[str, list[int]] = {root: [] for root in roots}
    for file, size in contents.passages.items():
        for root in filter(sizes.__contains__, lineage(file)):
            sizes[root].append(size)
    return sizes


def _report_on(roots: Sequence[str], contents: KnowledgeStats, refused: Collection[str] = ()) -> Report:
    def within(found: Mapping[str, str]) -> list[dict[str, str]]:
        paths = (path for path in sorted(found) if not asked.isdisjoint(lineage(path)))
        return [{"path": path, "reason": found[path]} for path in paths]

    asked, sizes = set(roots), _sizes_in([root for root in roots if root not in refused], contents)
    entries = [{"path": root, "files": len(each), "passages": sum(each)} for root, each in sizes.items()]
    rows = [(count(len(each), "file"), count(sum(each), "passage"), root) for root, each in sizes.items()]
    problems, left_out = within(contents.problems), within(contents.left_out)
    lines = [*table(rows, cut=False), *_on_problems(problems), *_named("Left out", left_out)]
    fields = {"sources": entries, "problems": problems, "left_out": left_out}
    return Report(fields, lines or ["The knowledge base is empty. See `orkas kb add --help`."])


def _on_problems(files: Sequence[Mapping[str, str]]) -> Iterator[str]:
    others = [each for each in files if not _is_media(each["path"])]
    others.sort(key=lambda each: not each["path"].lower().endswith(_DOCUMENTS))
    yield from _named("Cannot read", others)
    if media := len(files) - len(others):
        yield f"Passed over {count(media, 'file')} of pictures, sound or video."


def _is_media(path: str) -> bool:
    return (mimetypes.guess_type(path, strict=False)[0] or "").startswith(_MEDIA)


def _named(verdict: str, files: Sequence[Mapping[str, str]]) -> Iterator[str]:
    yield from (f"{verdict} {each['path']}: {each['reason']}." for each in files[:MAX_NAMED])
    if len(files) > MAX_NAMED:
        yield f"And {len(files) - MAX_NAMED:,} more, which --json names."


def _lines_on(found: KnowledgeHit, query: str) -> list[str]:
    place = f" ({found.position.place})" * bool(found.position.place)
    width = max(min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH), MIN_WIDTH)
    skipped, rows = excerpt(found.text, found.position.columns, query, width - len(INDENT))
    return [f"{found.path}:{found.position.line + skipped}{place}", *(INDENT + row for row in rows), ""]
