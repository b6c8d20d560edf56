"""`orkas kb`."""

import mimetypes
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import click

from orkas_host.base.documents import READERS
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.paths import lineage
from orkas_host.base.terminal import Report, failing, reports, table
from orkas_host.base.text import count
from orkas_host.cli.shared.search_progress import means_of_user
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
    with means_of_user(folders := Folders.of_user(), is_quiet=False) as means:
        roots, contents, refused = knowledge_base.add(folders, paths, means)
    report = _report_on(roots, contents, refused)
    if (report.fields["problems"] or report.fields["left_out"]) and not any(
        _sizes_in(roots, contents).values()
    ):
        return failing(report, OrkasError("unreadable", "No file could be read."))
    return report


@kb.command("list")
@reports
def list_command() -> Report:
    """Bring the index up to date, and list what was added, with the files that are not in it.

    \b
    Example: orkas kb list
    """
    with means_of_user(folders := Folders.of_user(), is_quiet=False) as means:
        return _report_on(*knowledge_base.list_sources(folders, means))


@kb.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@reports
def remove(paths: tuple[str, ...]) -> Report:
    """Take what was added out again. Your files stay.

    \b
    Example: orkas kb remove ~/Documents/handbook
    """
    with means_of_user(folders := Folders.of_user(), is_quiet=False) as means:
        removed, contents = knowledge_base.remove(folders, paths, means)
    roots, sizes = set(sources.added(folders)), _sizes_in(removed, contents)
    lines = [f"Removed {path}." for path in removed]
    for path in filter(sizes.get, removed):
        lines += [f"{path} is still reached through {root}." for root in lineage(path) if root in roots]
    return Report({"removed": removed}, lines)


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
    with means_of_user(folders) as means:
        hits = knowledge_base.search(folders, text, limit, means)
    lines = [line for hit in hits for line in _lines_on(hit, text)]
    return Report({"results": [hit.as_json() for hit in hits]}, lines[:-1] or ["Nothing matches."])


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
