"""Find the executables in `bin/`, and decide how a command's file is started."""

import os
import posixpath
from pathlib import Path

from orkas_host.base.shebang import is_python, is_python_runner, parse_shebang, read_head
from orkas_host.packages.records import Omission, Program
from orkas_pkg.ecosystems.layout import Findings, Layout

FOR_NODE = (".js", ".cjs", ".mjs")
_FOR_WINDOWS = (".bat", ".cmd", ".exe", ".ps1")


def find(layout: Layout, findings: Findings) -> None:
    named = {program.file for program in findings.programs}
    for file in files_of(layout, posixpath.join(layout.root, "bin")):
        if file in named:
            continue
        if os.access(layout.tree / file, os.X_OK):
            findings.programs.append(program(layout, posixpath.basename(file), file))
        elif parse_shebang(read_head(layout.tree / file)):
            findings.unusable.append(Omission(file, "not executable"))


def files_of(layout: Layout, folder: str) -> list[str]:
    names = sorted(os.listdir(layout.tree / folder)) if (layout.tree / folder).is_dir() else []
    paths = (f"{folder}/{name}" for name in names if name[0] != "." and not name.endswith(_FOR_WINDOWS))
    return list(filter(layout.real, paths))


def program(layout: Layout, name: str, file: str) -> Program:
    """Choose a file's interpreter. The tree is never edited, so work around CRLF or a missing x bit."""
    head = read_head(layout.tree / file)
    words = parse_shebang(head)
    if is_python_runner(words):
        return Program(name, file, ("python3",))
    if words and is_python(words[0]) and not Path(words[0]).name.startswith("python2"):
        return Program(name, file, ("python3", *words[1:]))  # The package's own comes first on its PATH.
    if not words and file.endswith(FOR_NODE):
        return Program(name, file, ("node",))
    is_crlf = words and head.partition(b"\n")[0].endswith(b"\r")
    if os.access(layout.tree / file, os.X_OK) and not is_crlf:
        return Program(name, file)
    return Program(name, file, tuple(words or ["sh"]))
