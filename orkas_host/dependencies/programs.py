"""Recognise the system programs that skills often call, and say how to install each."""

import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple


class _SystemProgram(NamedTuple):
    title: str
    apt: str
    dnf: str
    pacman: str
    brew: str


def _same_package(package: str, title: str = "") -> _SystemProgram:
    return _SystemProgram(title or package, package, package, package, package)


BROWSER = "chromium"

_POPPLER = _SystemProgram("Poppler", "poppler-utils", "poppler-utils", "poppler", "poppler")
_LIBREOFFICE = _SystemProgram(
    "LibreOffice", "libreoffice", "libreoffice", "libreoffice-fresh", "--cask libreoffice"
)
_TEX = _SystemProgram("TeX Live", "texlive", "texlive", "texlive-basic", "--cask mactex-no-gui")
_NODE = _SystemProgram("Node.js", "nodejs npm", "nodejs npm", "nodejs npm", "node")
_SAME_EVERYWHERE = ("curl", "jq", "pandoc", "qpdf", "shellcheck", "tmux", "unzip", "zip")
_PROGRAMS = {
    **dict.fromkeys(("pdfimages", "pdfinfo", "pdftoppm", "pdftotext"), _POPPLER),
    **dict.fromkeys(("libreoffice", "soffice"), _LIBREOFFICE),
    **dict.fromkeys(("pdflatex", "xelatex"), _TEX),
    **dict.fromkeys(("node", "npm", "npx"), _NODE),
    **dict.fromkeys(("ffmpeg", "ffprobe"), _same_package("ffmpeg", "FFmpeg")),
    **{name: _same_package(name) for name in _SAME_EVERYWHERE},
    BROWSER: _SystemProgram("a browser", "chromium", "chromium", "chromium", "--cask google-chrome"),
    "clang": _SystemProgram("Clang", "clang", "clang", "clang", "llvm"),
    "cmake": _same_package("cmake", "CMake"),
    "dot": _same_package("graphviz", "Graphviz"),
    "gcc": _same_package("gcc", "GCC"),
    "gh": _SystemProgram("GitHub's CLI", "gh", "gh", "github-cli", "gh"),
    "gs": _same_package("ghostscript", "Ghostscript"),
    "java": _SystemProgram("Java", "default-jre", "java-latest-openjdk", "jre-openjdk", "openjdk"),
    "magick": _SystemProgram("ImageMagick", "imagemagick", "ImageMagick", "imagemagick", "imagemagick"),
    "rg": _same_package("ripgrep"),
    "tesseract": _SystemProgram("Tesseract", "tesseract-ocr", "tesseract", "tesseract", "tesseract"),
}
_INSTALLERS = {"apt": "sudo apt install", "dnf": "sudo dnf install", "pacman": "sudo pacman -S"}
PROGRAM_BY_PACKAGE = {
    "pdf2image": "pdftoppm",
    "pytesseract": "tesseract",
    "tabula-py": "java",
    "pydub": "ffmpeg",
}

_NAMES = "|".join(_PROGRAMS)
_IN_SHELL = re.compile(rf"(?:^|[|&(] ?)[ \t]*+({_NAMES}) +[^=\s]", re.MULTILINE)
_IN_CODE = re.compile(
    rf"""(?:\[\s*+|which\(|Sync\(|spawn\()['"]({_NAMES})['"]\s*+(?:\)|,\s*+\[?['"]?(?![a-z]+['"]))"""
)


def programs_called(text: str, *, is_shell: bool) -> list[str]:
    return (_IN_SHELL if is_shell else _IN_CODE).findall(text)


def programs_missed_in(output: str) -> Iterator[str]:
    """Yield the known programs that an output says it could not find."""
    absent = r"not found|No such file|ENOENT|not installed|not available|[Ii]s \w+ installed|in (your )?PATH"
    for line in (line for line in output.splitlines() if re.search(absent, line)):
        words = set(re.findall(r"(?<![\w./-])[a-z]\w+(?![\w/-]|\.\w)", line.lower()))
        yield from (name for name, each in _PROGRAMS.items() if words & {name, each.title.lower()})
    if re.search(r"Executable doesn't exist at|Could not find Chrom|distribution '\w+' is not found", output):
        yield BROWSER


def absent_programs(output: str, path: str) -> list[str]:
    """Return the missed programs that are not on `path`, and a browser, as a library may want its own."""
    missed = programs_missed_in(output)
    return [name for name in missed if name == BROWSER or not shutil.which(name, path=path)]


def how_to_install(name: str) -> str:
    """Return the program's usual name with this platform's command."""
    program = _PROGRAMS[name]
    if sys.platform == "darwin":
        return f"{program.title}: brew install {program.brew}"
    tool = next((each for each in _INSTALLERS if shutil.which(each)), "apt")
    return f"{program.title}: {_INSTALLERS[tool]} {getattr(program, tool)}"
