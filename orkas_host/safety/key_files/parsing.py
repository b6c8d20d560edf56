"""Read the names and values in a key file of any format. A broken file gives what it can."""

import csv
import io
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from orkas_host.base import jsonc
from orkas_skills.errors import ManifestError


class KeyValue(NamedTuple):
    name: str
    """The name says what the value is, and is empty if nothing does."""
    value: str
    after: str = ""
    """This stands before the value in the file, if the name does not."""


_ASSIGNMENT = re.compile(
    r"""(?:^|(?P<inline>[{,]))[ \t]*+
    (?P<comment>(?:[#;]++|//[ \t])[ \t]*+)?(?:-[ \t]++)?(?:(?:export|setx?|ENV)[ \t]++)?
    ["']?(?P<name>[^\s"'=,{}]{1,200}?)["']?[ \t]*+(?:=|:(?=[\s"'\d]))[ \t]*+
    (?:"(?P<double>(?:[^"\\\n]|\\.)*+)"|'(?P<single>(?:[^'\n]|'')*+)'|(?=(?P<bare>(?(inline)[^,}\n]*+|.*+))))""",
    re.MULTILINE | re.VERBOSE,
)
_COMMENT = re.compile(r"\s[#;]")
_PGPASS = re.compile(r"^(?:(?:[^:\\\n]|\\.)*+:){2}((?:[^:\n]*+:)[^:\n]*+):(.+)", re.MULTILINE)


def pairs_in(path: str, text: str) -> Iterator[KeyValue]:
    """Yield each value twice: as programs parse it, and as it is written, even in a comment."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    with suppress(ValueError, RecursionError, csv.Error, ManifestError):
        yield from _parser_for(os.path.basename(path).lower(), text)(text)
    yield from _as_written(text)


def _parser_for(name: str, text: str) -> Callable[[str], Iterator[KeyValue]]:
    parts = set(name.split(".")[1:] or [name.lstrip("_")])
    parsers = {"netrc": _netrc, "pgpass": _pgpass, "json": _json, "toml": _toml, "tfvars": _toml, "csv": _csv}
    parsers |= dict.fromkeys(("yaml", "yml", "kubeconfig"), _yaml)
    default = _json if text.lstrip().startswith("{") else partial(_dotenv, name)
    return next((parser for suffix, parser in parsers.items() if suffix in parts), default)


def _as_written(text: str) -> Iterator[KeyValue]:
    for match in _ASSIGNMENT.finditer(text):
        value = match["double"] or match["single"] or _COMMENT.split(match["bare"] or "")[0].strip()
        if match["bare"] and (value[:1] in "{[|>" or (match["comment"] and " " in value)):
            continue  # It opens a block, or is a sentence.
        yield KeyValue(match["name"], value.strip("\"',") if match["bare"] else value)


def _dotenv(file: str, text: str) -> Iterator[KeyValue]:
    """Parse `.env`, INI or `.npmrc`. A line that sets nothing may be a key alone, or a note of one."""
    from dotenv.parser import parse_stream

    bindings = [binding for binding in parse_stream(io.StringIO(text)) if binding.key or binding.error]
    for binding in bindings:
        line = binding.original.string.strip()
        if binding.key and binding.value and binding.value.strip("="):
            yield KeyValue(binding.key, binding.value)
        elif len(bindings) == 1 and not re.search(r"\s|^([A-Z_\d]+|[a-z_]+)=$|://", line):
            yield KeyValue("secret", line, after=file)
        elif binding.value is None:
            yield from (KeyValue("", word) for word in line.split())


def _json(text: str) -> Iterator[KeyValue]:
    return _leaves("", jsonc.parse(text))


def _toml(text: str) -> Iterator[KeyValue]:
    return _leaves("", tomllib.loads(text))


def _yaml(text: str) -> Iterator[KeyValue]:
    from orkas_skills.safe_yaml import load_texts

    for document in re.split(r"(?m)^---(?: .*)?$", text):
        yield from _leaves("", load_texts(document))


def _leaves(name: str, value: Any) -> Iterator[KeyValue]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key == "value" and isinstance(item, str):  # As Kubernetes and Terraform write a variable.
                yield KeyValue(str(value.get("name", name)), item, after=key)
            else:
                yield from _leaves(str(key), item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    elif isinstance(value, str | int):
        yield KeyValue(name, str(value))


def _csv(text: str) -> Iterator[KeyValue]:
    header = text.partition("\n")[0]
    for row in csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=header.count)):
        yield from _leaves("", row)


def _netrc(text: str) -> Iterator[KeyValue]:
    """Parse `.netrc`. The standard library reads only from a path, and gives up at the first mistake."""
    for line in text.splitlines():
        for split in (str.split, shlex.split):
            with suppress(ValueError):
                yield from (KeyValue(a, b.strip('"')) for a, b in pairwise(split(line)) if a == "password")


def _pgpass(text: str) -> Iterator[KeyValue]:
    for login, password in _PGPASS.findall(text):
        yield KeyValue("password", password, login)
        yield KeyValue("password", re.sub(r"\\(.)", r"\1", password), login)
