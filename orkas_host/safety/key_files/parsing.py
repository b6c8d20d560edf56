"""The names and values in a key file, in whichever format it is. A broken file gives what it can."""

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
    """It says what the value is, and is empty if nothing does."""
    value: str
    after: str = ""
    """What stands before the value in the file, if that is not the name."""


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
    """A parser gives each value as programs get it. The lines give it as it is written, comments included."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    with suppress(ValueError, RecursionError, csv.Error, ManifestError):
        yield from _parser_for(os.path.basename(path).lower(), text)(text)
    yield from _as_written(text)


def _parser_for(name: str, text: str) -> Callable[[str], Iterator[KeyValue]]:
    parts = set(name.split(".")[1:] or [name.lstrip("_")])
    parsers = {"netrc": _netrc, "pgpass": _pgpass, "json": _json, "toml": _toml, "tfvars": _toml, "csv": _csv}
    parsers |= dict.fromkeys(("yaml", "yml", "kubeconfig"), _yaml)
    otherwise = _json if text.lstrip().startswith("{") else partial(_dotenv, name)
    return next((parser for ending, parser in parsers.items() if ending in parts), otherwise)


def _as_written(text: str) -> Iterator[KeyValue]:
    for found in _ASSIGNMENT.finditer(text):
        value = found["double"] or found["single"] or _COMMENT.split(found["bare"] or "")[0].strip()
        if found["bare"] and (value[:1] in "{[|>" or (found["comment"] and " " in value)):
            continue  # It opens a block, or is a sentence.
        yield KeyValue(found["name"], value.strip("\"',") if found["bare"] else value)


def _dotenv(file: str, text: str) -> Iterator[KeyValue]:
    """It serves for INI and `.npmrc` too. A line that sets nothing may be a key alone, or a note of one."""
    from dotenv.parser import parse_stream

    bindings = [each for each in parse_stream(io.StringIO(text)) if each.key or each.error]
    for each in bindings:
        line = each.original.string.strip()
        if each.key and each.value and each.value.strip("="):
            yield KeyValue(each.key, each.value)
        elif len(bindings) == 1 and not re.search(r"\s|^([A-Z_\d]+|[a-z_]+)=$|://", line):
            yield KeyValue("secret", line, after=file)
        elif each.value is None:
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
    """The standard library's parser reads only from a path, and gives up at the first mistake."""
    for line in text.splitlines():
        for split in (str.split, shlex.split):
            with suppress(ValueError):
                yield from (KeyValue(a, b.strip('"')) for a, b in pairwise(split(line)) if a == "password")


def _pgpass(text: str) -> Iterator[KeyValue]:
    for login, password in _PGPASS.findall(text):
        yield from (
            KeyValue("password", each, login) for each in (password, re.sub(r"\\(.)", r"\1", password))
        )
