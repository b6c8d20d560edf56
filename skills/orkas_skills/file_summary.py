"""Sum up a skill's files in one line that names its scripts and documents."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from orkas_skills.interpreters import INTERPRETERS

MAX_CHARACTERS = 3_000
MIN_GROUP = 6
"""Fewer files than this are named, whatever they are."""
MAX_SUFFIXES = 3

_DOCUMENTS = {".md", ".mdx", ".markdown", ".rst"}
_SCRIPT_FOLDERS = {"scripts", "bin"}
_DOCUMENT_FOLDERS = {"references", "reference", "docs"}
_TOP = PurePosixPath()

_Groups = dict[PurePosixPath, list[PurePosixPath]]
"""This maps an entry, which is a file or a folder, to the files that it stands for."""


def summarise(names: Sequence[str]) -> str:
    """Name the files, with one entry for each folder of data. If they are too many, fold more folders."""
    groups = _group_data_files([PurePosixPath(name) for name in names])
    for folder, entries in _merges(groups):
        if len(groups) <= MAX_CHARACTERS // 3 and len(_line(groups)) <= MAX_CHARACTERS:
            break
        groups[folder] = [file for entry in entries for file in groups.pop(entry)]
    line, is_summed_up = _line(groups), any(files != [entry] for entry, files in groups.items())
    return f"{line}. Give a folder as the path to list its files." if is_summed_up else line


def printable(name: str) -> str:
    """Quote a name that holds a line break or the like, so that it cannot pass for the next line."""
    return name if name.isprintable() else repr(name)


def _group_data_files(files: Sequence[PurePosixPath]) -> _Groups:
    named = {file for file in files if _is_script_or_document(file)}
    mixed = {folder for file in named for folder in file.parents} | {_TOP}
    data: _Groups = defaultdict(list)
    for file in files:
        if file not in named:
            data[next((each for each in reversed(file.parents) if each not in mixed), file.parent)] += [file]
    large = {folder: group for folder, group in data.items() if len(group) >= MIN_GROUP and folder != _TOP}
    grouped = {file for group in large.values() for file in group}
    return {file: [file] for file in files if file not in grouped} | large


def _is_script_or_document(file: PurePosixPath) -> bool:
    if not file.suffix:
        return file.parent.name in _SCRIPT_FOLDERS
    return file.suffix.lower() in {*_DOCUMENTS, *INTERPRETERS} or file.parent.name in _DOCUMENT_FOLDERS


def _merges(groups: _Groups) -> Iterator[tuple[PurePosixPath, list[PurePosixPath]]]:
    """Yield each folder with its entries as they are by then: the deepest first, and there the fullest."""
    for depth in reversed(range(max((len(entry.parts) for entry in groups), default=0))):
        if depth == 0 and len(top_level := [each for each in groups if _is_top_level_file(each, groups)]) > 1:
            yield _TOP, top_level
        folders: _Groups = defaultdict(list)
        for entry in groups:
            folders[PurePosixPath(*entry.parts[:depth])].append(entry)
        crowded = [(folder, entries) for folder, entries in folders.items() if len(entries) > 1]
        yield from sorted(crowded, key=lambda each: -len(each[1]))


def _is_top_level_file(entry: PurePosixPath, groups: _Groups) -> bool:
    return len(entry.parts) == 1 and groups[entry] == [entry]


def _line(groups: Mapping[PurePosixPath, Sequence[PurePosixPath]]) -> str:
    entries = (
        str(entry) if files == [entry] else f"{entry}/ ({len(files):,} files{_suffixes(files)})"
        for entry, files in groups.items()
    )
    return ", ".join(map(printable, sorted(entries)))


def _suffixes(files: Iterable[PurePosixPath]) -> str:
    common = [suffix for suffix, _ in Counter(file.suffix for file in files if file.suffix).most_common()]
    more = " ..." if len(common) > MAX_SUFFIXES else ""
    return f": {' '.join(common[:MAX_SUFFIXES])}{more}" if common else ""
