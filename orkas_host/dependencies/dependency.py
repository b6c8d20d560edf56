"""A dependency is one package, program or secret that a skill needs."""

import re
from typing import Literal, NamedTuple

Kind = Literal["python", "node", "program", "secret"]

NPM = "npm:"
INTERPRETER = "python"
"""A requirement of this name chooses the Python version."""

_PYTHON = re.compile(
    r"([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?) *(\[[\w, .-]+\])? *([<>=!~]=?[\w.*+<>=!~, ]+)? *(;.+)?"
)
_NODE = re.compile(r"((?:@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*)(@[\w.^~<>=*| -]+)?")


class Dependency(NamedTuple):
    kind: Kind
    name: str
    suffix: str = ""
    """This holds extras and versions, such as `[pptx]>=1`."""
    module: str = ""
    """This is the import that it is needed for."""
    is_guess: bool = False
    """This is true if only that import suggests that the package is the right one."""

    @property
    def key(self) -> tuple[Kind, str]:
        return self.kind, canonical(self.name) if self.kind == "python" else self.name

    @property
    def is_package(self) -> bool:
        return self.kind in ("python", "node")

    @property
    def extras(self) -> str:
        """Return the suffix without its versions, such as `[pptx]`."""
        return self.suffix[: self.suffix.find("]") + 1]

    @property
    def fields(self) -> dict[str, object]:
        return {"name": self.name, "kind": self.kind, "guess": self.is_guess}

    @property
    def requirement(self) -> str:
        """Spell it as `pkg deps --add` takes it."""
        return f"{NPM if self.kind == 'node' else ''}{self.name}{self.suffix}"


def parse(typed: str) -> Dependency | None:
    """Return a package that is given by its name in an index. A path or a URL gives none."""
    is_node, text = typed.startswith(NPM), typed.removeprefix(NPM).strip()
    match = (_NODE if is_node else _PYTHON).fullmatch(text)
    if match is None or match[1].endswith((".txt", ".whl", ".gz", ".tgz", ".zip")):
        return None
    return Dependency("node" if is_node else "python", match[1], text[match.end(1) :].strip())


def canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
