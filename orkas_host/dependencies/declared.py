"""Read what a skill's own files declare. An install does that for a package, and this for any other skill."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from orkas_host.base.untyped_json import as_strings, dict_at
from orkas_host.dependencies.dependency import NPM

LISTS = ("package.json", "requirements.txt")

_OPENING, _CLOSING = "# /// script", "# ///"


def declared_in(path: str, text: str) -> Iterator[str]:
    """Yield a file's requirements, as `pkg deps --add` takes them. A broken file declares nothing."""
    with suppress(ValueError):
        if os.path.basename(path) == "requirements.txt":
            yield from requirement_lines(text)
        elif os.path.basename(path) == "package.json":
            yield from (
                f"{NPM}{name}@{bound}" for name, bound in dict_at(json.loads(text), "dependencies").items()
            )
        elif path.endswith(".py"):
            yield from as_strings(script_block(text).get("dependencies"))


def requirement_lines(text: str) -> Iterator[str]:
    lines = (
        " ".join(re.sub(r"(^|\s)#.*|--hash[ =]\S+", "", line).split()) for line in joined(text).splitlines()
    )
    return filter(None, lines)


def joined(text: str) -> str:
    return re.sub(r"(?m)^(?![ \t]*#)(.*)\\\r?\n", r"\1", text)


def script_block(text: str) -> dict[str, Any]:
    """Return the fields of a script's PEP 723 block."""
    lines = [line.rstrip() for line in text.splitlines()] if _OPENING in text else []
    after = lines[lines.index(_OPENING) + 1 :] if _OPENING in lines else []
    comments = list(takewhile(lambda line: line.startswith("#"), after))
    if after and _CLOSING not in comments:
        raise ValueError(f"its PEP 723 block has no closing line, {_CLOSING}")
    return tomllib.loads("\n".join(line[1:] for line in takewhile(_CLOSING.__ne__, comments)))
