"""A file's text as an agent gets it: taken out of a document, masked, and in pages."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from orkas_host.base import documents
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.masking import masked
from orkas_host.base.text import escape_controls
from orkas_host.engine.tokens import fitting_length
from orkas_host.safety.sandbox.spec import SandboxSpec

CONVERSION_SECONDS = 120


def text_of_document(
    folders: Folders, spec: SandboxSpec, environment: Mapping[str, str], data: bytes, kind: str
) -> str:
    """Extract a document's text, confined, since the parsers are large and the file may be a stranger's."""
    from orkas_host.safety.process.spawn import Command, try_confined  # Slow to import.
    from orkas_host.safety.sandbox.backends.choice import choose_backend

    command = Command([sys.executable, "-P", "-m", documents.__name__, kind], Path(os.sep), environment)
    spec = replace(spec, variables={})
    return try_confined(command, choose_backend(folders).backend, spec, data, CONVERSION_SECONDS).decode()


def as_read(text: str) -> str:
    """Return the text in which positions count. It is masked whole, or two ranges could split a secret."""
    return masked(text.removeprefix("\ufeff")).replace("\r\n", "\n")


def page_range(text: str, start: int, end: int | None, tokens: int) -> range:
    if start > len(text) or (end is not None and end <= start):
        raise OrkasError("bad_range", f"That range is empty. The file has {len(text):,} characters.")
    wanted = text[start:end]
    if (length := fitting_length(wanted, tokens, escape_controls)) < len(wanted):
        length = wanted.rfind("\n", length // 2, length) + 1 or length
    return range(start, start + length)


def format_page(text: str, page: range) -> str:
    return page_heading(text, page, "utf-8") + text[page.start : page.stop]


def page_heading(text: str, page: range, encoding: str) -> str:
    notes = [] if encoding == "utf-8" else [f"It is read as {encoding}."]
    if len(page) < len(text):
        line = text.count("\n", 0, page.start) + 1
        notes.append(f"Characters {page.start} to {page.stop} of {len(text)}, from line {line}.")
    if page.stop < len(text):
        notes.append(f"To go on: start={page.stop}")
    return f"[{' '.join(notes)}]\n" if notes else "" if text else "(The file is empty.)"
