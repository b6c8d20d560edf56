"""`orkas kb`."""

import mimetypes
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import click

from orkas_host.base.documents import READERS
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.paths import path_and_parents
from orkas_host.base.terminal import Report, format_table, prints_report, report_with_error
from orkas_host.base.text import pluralize
from orkas_host.cli.shared.search_progress import search_with_progress
from orkas_host.knowledge import sources
from orkas_host.knowledge.excerpts import excerpt
from orkas_host.knowledge.index import KnowledgeHit, KnowledgeStats
from orkas_host.operations import knowledge_base

MAX_NAMED = 20
MIN_WIDTH, MAX_WIDTH = 24, 100
INDENT = "    "

_OTHER_DOCUMENTS = ".md .txt .csv .doc .xls .ppt .odt .ods .odp .rtf .pages .numbers .key"
_DOCUMENTS = (*READERS, *_OTHER_DOCUMENTS.split())
_MEDIA = ("image/", "audio/", "video/")


@click.group()
def kb() -> None:
    """Manage the knowledge base: your documents, which all your agents can search and read.

    \b
    Example: orkas kb add ~/Documents/handbook
    """


@kb.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="PATH...")
@prints_report
def add(paths: tuple[Path, ...]) -> Report:
    """Add files and folders of text, Markdown, PDF, docx, xlsx and pptx. Later edits are indexed too.

    \b
    Example: orkas kb add ~/Documents/handbook notes.md
    """
    with search_with_progress(folders := Folders.for_user(), is_quiet=False) as options:
        roots, contents, refused = knowledge_base.add(folders, paths, options)
    report = _report(roots, contents, refused)
    if (report.fields["problems"] or report.fields["left_out"]) and not any(
        _passage_counts(roots, contents).values()
    ):
        return report_with_error(report, OrkasError("unreadable", "No file could be read."))
    return report


@kb.command("list")
@prints_report
def list_command() -> Report:
    """Update the index, and list the added paths and any files that could not be indexed.

    \b
    Example: orkas kb list
    """
    with search_with_progress(folders := Folders.for_user(), is_quiet=False) as options:
        return _report(*knowledge_base.list_sources(folders, options))


@kb.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@prints_report
def remove(paths: tuple[str, ...]) -> Report:
    """Remove paths from the knowledge base. The files themselves stay.

    \b
    Example: orkas kb remove ~/Documents/handbook
    """
    with search_with_progress(folders := Folders.for_user(), is_quiet=False) as options:
        removed, contents = knowledge_base.remove(folders, paths, options)
    roots, sizes = set(sources.added_paths(folders)), _passage_counts(removed, contents)
    lines = [f"Removed {path}." for path in removed]
    for path in filter(sizes.get, removed):
        lines += [
            f"{path} is still reached through {root}." for root in path_and_parents(path) if root in roots
        ]
    return Report({"removed": removed}, lines)


@kb.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=8, show_default=True, help="The most to show.")
@prints_report
def search(query: tuple[str, ...], limit: int) -> Report:
    """Search your documents, and show the best passages first.

    \b
    Example: orkas kb search how many days of leave
    """
    folders, text = Folders.for_user(), " ".join(query)
    if not sources.added_paths(folders):
        return Report({"results": []}, ["The knowledge base is empty. See `orkas kb add --help`."])
    with search_with_progress(folders) as options:
        hits = knowledge_base.search(folders, text, limit, options)
    lines = [line for hit in hits for line in _describe_hit(hit, text)]
    return Report({"results": [hit.as_json() for hit in hits]}, lines[:-1] or ["Nothing matches."])


def _passage_counts(roots: Sequence[str], contents: KnowledgeStats) -> dict[str, list[int]]:
    """Return, for each root, the number of passages in each of its files."""
    sizes: dict[str, list[int]] = {root: [] for root in roots}
    for file, size in contents.passages.items():
        for root in filter(sizes.__contains__, path_and_parents(file)):
            sizes[root].append(size)
    return sizes


def _report(roots: Sequence[str], contents: KnowledgeStats, refused: Collection[str] = ()) -> Report:
    def within(reasons: Mapping[str, str]) -> list[dict[str, str]]:
        paths = (path for path in sorted(reasons) if not asked.isdisjoint(path_and_parents(path)))
        return [{"path": path, "reason": reasons[path]} for path in paths]

    asked, sizes = set(roots), _passage_counts([root for root in roots if root not in refused], contents)
    entries = [{"path": root, "files": len(each), "passages": sum(each)} for root, each in sizes.items()]
    rows = [
        (pluralize(len(each), "file"), pluralize(sum(each), "passage"), root) for root, each in sizes.items()
    ]
    problems, left_out = within(contents.problems), within(contents.left_out)
    lines = [
        *format_table(rows, cut=False),
        *_describe_problems(problems),
        *_list_files("Left out", left_out),
    ]
    fields = {"sources": entries, "problems": problems, "left_out": left_out}
    return Report(fields, lines or ["The knowledge base is empty. See `orkas kb add --help`."])


def _describe_problems(files: Sequence[Mapping[str, str]]) -> Iterator[str]:
    others = [file for file in files if not _is_media(file["path"])]
    others.sort(key=lambda each: not each["path"].lower().endswith(_DOCUMENTS))
    yield from _list_files("Cannot read", others)
    if media := len(files) - len(others):
        yield f"Passed over {pluralize(media, 'file')} of pictures, sound or video."


def _is_media(path: str) -> bool:
    return (mimetypes.guess_type(path, strict=False)[0] or "").startswith(_MEDIA)


def _list_files(verdict: str, files: Sequence[Mapping[str, str]]) -> Iterator[str]:
    yield from (f"{verdict} {file['path']}: {file['reason']}." for file in files[:MAX_NAMED])
    if len(files) > MAX_NAMED:
        yield f"And {len(files) - MAX_NAMED:,} more, which --json names."


def _describe_hit(hit: KnowledgeHit, query: str) -> list[str]:
    place = f" ({hit.position.place})" if hit.position.place else ""
    width = max(min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH), MIN_WIDTH)
    skipped, rows = excerpt(hit.text, hit.position.columns, query, width - len(INDENT))
    return [f"{hit.path}:{hit.position.line + skipped}{place}", *(INDENT + row for row in rows), ""]
