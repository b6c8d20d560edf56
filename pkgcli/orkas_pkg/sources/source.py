"""A source is where a package comes from, with the ref, folder or skill that its spelling names."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from orkas_host.base.errors import OrkasError
from orkas_host.base.names import name_from

ARCHIVE_SUFFIXES = (".zip", ".skill")

_GENERIC_NAME = re.compile(r"((agents?|ai|claude|claude-code|codex|my)-)?(skills?|plugins?|agents|dotfiles)")
_WHOLE_REPO = re.compile(r"/(-/)?archive/.*")
_VERSION = re.compile(r"[-_ ]v?\d+(\.\d+)+$")


@dataclass(frozen=True)
class Source:
    kind: Literal["http", "ssh", "local", "archive", "npm", "pypi"]
    address: str = field(repr=False)
    """This is where to fetch from, and may hold credentials. In a registry, it is the package's name."""
    shown: str
    """This is the address without credentials, to print and store."""
    browser_path: str = ""
    """This is the `REF/SUBFOLDER` of a browser's URL. Only the repo's refs can tell where REF ends."""
    ref: str | None = None
    """In a registry, this is a version or a range of them."""
    subfolder: str = ""
    skill: str | None = None
    name: str | None = None
    """pip's spelling can name the package."""

    @property
    def is_registry(self) -> bool:
        return self.kind in ("npm", "pypi")

    def chosen_ref(self, option: str | None) -> str | None:
        if option and self.ref and option != self.ref:
            raise bad_source(f"The source names {self.ref}, and --ref names {option}. Give only one.")
        return option or self.ref

    def package_names(self, subfolder: str) -> list[str]:
        """Suggest package names, best first. A generic name, such as `skills`, gets its owner's in front."""
        address = self._named_part()
        *above, last = re.split("[/:]", f"{address}/{subfolder}".rstrip("/"))
        repo_owner = ["", *re.split("[/:]", address)][-2].lstrip("@")
        qualified = f"{above[-1] if subfolder and not _is_generic(above[-1]) else repo_owner}-{last}"
        is_generic = _is_generic(last) or (
            self.kind == "npm" and "/" in address and last in ("cli", "core", "mcp")
        )
        names = [qualified] if not self.address.startswith("/") and is_generic else [last, qualified]
        return [name_from(name) or "package" for name in [*filter(None, [self.name]), *names]]

    def is_same_as(self, shown: str) -> bool:
        return _normalise(self.shown) == _normalise(shown)

    def _named_part(self) -> str:
        """Return the address without a package's extras, or an archive's version and suffix."""
        address = _normalise(self.shown)
        if self.kind != "archive":
            return address.partition("[")[0] if self.is_registry else address
        address = address.partition("?")[0].rpartition(".")[0]
        is_whole_repo = "/archive/" in address and not self.address.startswith("/")
        return _WHOLE_REPO.sub("", address) if is_whole_repo else _VERSION.sub("", address)


def is_archive_name(address: str) -> bool:
    return address.partition("?")[0].lower().endswith(ARCHIVE_SUFFIXES)


def bad_source(message: str) -> OrkasError:
    return OrkasError("bad_source", message)


def _normalise(shown: str) -> str:
    return unquote(shown).removeprefix("file://").rstrip("/").removesuffix(".git").rstrip("/")


def _is_generic(name: str) -> bool:
    return bool(_GENERIC_NAME.fullmatch(name.lower()))
