"""The system programs that skills often call, and how the user installs each."""

import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple


class _Program(NamedTuple):
    title: str
    apt: str
    dnf: str
    pacman: str
    brew: str


def _everywhere(package: str, title: str = "") -> _Program:
    return _Program(title or package, package, package, package, package)


BROWSER = "chromium"

_POPPLER = _Program("Poppler", "poppler-utils", "poppler-utils", "poppler", "poppler")
_LIBREOFFICE = _Program(
    "LibreOffice", "libreoffice", "libreoffice", "libreoffice-fresh", "--cask libreoffice"
)
_TEX = _Program("TeX Live", "texlive", "texlive", "texlive-basic", "--cask mactex-no-gui")
_NODE = _Program("Node.js", "nodejs npm", "nodejs npm", "nodejs npm", "node")
_PROGRAMS = {
    **dict.fromkeys(("pdfimages", "pdfinfo", "pdftoppm", "pdftotext"), _POPPLER),
    **dict.fromkeys(("libreoffice", "soffice"), _LIBREOFFICE),
    **dict.fromkeys(("pdflatex", "xelatex"), _TEX),
    **dict.fromkeys(("node", "npm", "npx"), _NODE),
    **dict.fromkeys(("ffmpeg", "ffprobe"), _everywhere("ffmpeg", "FFmpeg")),
    **{
        name: _everywhere(name)
        for name in ("curl", "jq", "pandoc", "qpdf", "shellcheck", "tmux", "unzip", "zip")
    },
    BROWSER: _Program("a browser", "chromium", "chromium", "chromium", "--cask google-chrome"),
    "clang": _Program("Clang", "clang", "clang", "clang", "llvm"),
    "cmake": _everywhere("cmake", "CMake"),
    "dot": _everywhere("graphviz", "Graphviz"),
    "gcc": _everywhere("gcc", "GCC"),
    "gh": _Program("GitHub's CLI", "gh", "gh", "github-cli", "gh"),
    "gs": _everywhere("ghostscript", "Ghostscript"),
    "java": _Program("Java", "default-jre", "java-latest-openjdk", "jre-openjdk", "openjdk"),
    "magick": _Program("ImageMagick", "imagemagick", "ImageMagick", "imagemagick", "imagemagick"),
    "rg": _everywhere("ripgrep"),
    "tesseract": _Program("Tesseract", "tesseract-ocr", "tesseract", "tesseract", "tesseract"),
}
_INSTALLERS = {"apt": "sudo apt install", "dnf": "sudo dnf install", "pacman": "sudo pacman -S"}
_BEHIND_PACKAGES = {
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


def program_behind(package: str) -> str | None:
    return _BEHIND_PACKAGES.get(package)


def programs_missed_in(output: str) -> Iterator[str]:
    """Yield the known programs that an output says it could not find."""
    absent = r"not found|No such file|ENOENT|not installed|not available|[Ii]s \w+ installed|in (your )?PATH"
    for line in (each for each in output.splitlines() if re.search(absent, each)):
        words = set(re.findall(r"(?<![\w./-])[a-z]\w+(?![\w/-]|\.\w)", line.lower()))
        yield from (name for name, each in _PROGRAMS.items() if words & {name, each.title.lower()})
    if re.search(r"Executable doesn't exist at|Could not find Chrom|distribution '\w+' is not found", output):
        yield BROWSER


def absent_programs(output: str, path: str) -> list[str]:
    """A library may insist on a browser of another name than the one that is there."""
    return [
        each for each in programs_missed_in(output) if each == BROWSER or not shutil.which(each, path=path)
    ]


def how_to_install(name: str) -> str:
    """Return the program's usual name with this platform's command."""
    program = _PROGRAMS[name]
    if sys.platform == "darwin":
        return f"{program.title}: brew install {program.brew}"
    tool = next((each for each in _INSTALLERS if shutil.which(each)), "apt")
    return f"{program.title}: {_INSTALLERS[tool]} {getattr(program, tool)}"
