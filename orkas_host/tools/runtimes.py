"""Giving a script or a command its package's environment."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orkas_host.base.paths import is_within
from orkas_host.safety.sandbox.clues import Ran
from orkas_host.safety.sandbox.paths import Access
from orkas_host.safety.sandbox.reach import OwnFiles
from orkas_host.safety.sandbox.toolchains import around_programs
from orkas_skills.runtime import Runtime
from orkas_skills.skill import Shelf, Tier

_NO_PYTHON_MODULE = re.compile(r"No module named '?([A-Za-z_]\w{0,63})\b(?!\.)")
_NO_NODE_MODULE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]{1,64}/)?\w[\w.-]{0,63})['/]")
_DISTRIBUTIONS = {
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "frontmatter": "python-frontmatter",
    "git": "gitpython",
    "googleapiclient": "google-api-python-client",
    "jwt": "pyjwt",
    "magic": "python-magic",
    "pptx": "python-pptx",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def virtualenv_of(runtime: Runtime | None, script: Path) -> Path | None:
    if not (runtime and runtime.virtualenvs):
        return None
    return runtime.virtualenv_for(os.path.relpath(script, os.path.realpath(runtime.tree)))


def built_project(virtualenv: Path) -> list[Path]:
    """Where to import the project from before its source, which lacks what its build generates."""
    return list(virtualenv.glob("lib/python*/site-packages"))


def with_runtime(own: OwnFiles, runtime: Runtime | None, program: str) -> OwnFiles:
    if runtime is None:
        return replace(own, interpreters=[program])
    folders = [runtime.environment, *((runtime.tree, runtime.launchers) if runtime.commands else ())]
    paths = {str(folder): Access.READ for folder in folders if folder}
    around = [path for each in runtime.interpreters for path in around_programs(os.path.dirname(each))]
    # A link in the environment is the build's word alone, and could lead anywhere.
    is_built = runtime.environment and is_within(program, str(runtime.environment))
    interpreters = [*runtime.interpreters, *(() if is_built else [program])]
    return replace(own, paths=paths | dict(own.paths), interpreters=interpreters, toolchain=around)


def advice_on_imports(shelf: Shelf[Tier], ran: Ran) -> list[str]:
    missing = list(dict.fromkeys(_missing(f"{ran.stdout}\n{ran.stderr}"))) if ran.status else []
    if not (shelf.runtime and missing):
        return []
    command = ["orkas", "pkg", "deps", shelf.label]
    if shelf.runtime.is_pending:
        return [
            f"If {shelf.label} does not declare {missing[-1]}, give the next command --add {missing[-1]}.",
            f"The dependencies of {shelf.label} are not all installed. Next: {shlex.join(command)}",
        ]
    return [f"If the skill needs {missing[-1]}, add it: {shlex.join([*command, '--add', missing[-1]])}"]


def _missing(said: str) -> Iterator[str]:
    yield from (_DISTRIBUTIONS.get(module, module) for module in _NO_PYTHON_MODULE.findall(said))
    yield from (f"npm:{module}" for module in _NO_NODE_MODULE.findall(said))
