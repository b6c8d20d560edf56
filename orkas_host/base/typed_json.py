"""Parsed JSON, checked against a dataclass's annotations and turned into that dataclass."""

from collections.abc import Sequence
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

T = TypeVar("T")

_WORDS = {bool: "true or false", dict: "an object", float: "a number", int: "a number", list: "a list"}


def parse_as(kind: type[T], value: object) -> T:
    """Raises a `ValueError` that names the field at fault."""
    result: T = _shaped(kind, value, "")
    return result


def _shaped(kind: Any, value: Any, where: str) -> Any:
    container, inner = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if container is UnionType:  # Only `X | None`.
        return None if value is None else _shaped(inner[0], value, where)
    if container in (tuple, list, Sequence):
        items = enumerate(_plain(list, value, where))
        each = (_shaped(inner[0], item, f"{where}[{index}]") for index, item in items)
        return tuple(each) if container is tuple else list(each)
    if container is dict:
        return {k: _shaped(inner[1], item, f"{where}.{k}") for k, item in _plain(dict, value, where).items()}
    if container is Literal:
        if value not in inner:
            raise ValueError(f"{where} should be one of {', '.join(inner)}")
        return value
    if is_dataclass(kind):
        return _dataclass(kind, _plain(dict, value, where), f"{where}." if where else "")
    return float(value) if kind is float and type(value) is int else _plain(kind, value, where)


def _dataclass(kind: Any, given: dict[str, Any], prefix: str) -> Any:
    known = {field.name: field for field in fields(kind)}
    for name in given.keys() - known.keys():
        raise ValueError(f"{prefix}{name} is not a field; those are {', '.join(known)}")
    for name in known.keys() - given.keys():
        if known[name].default is known[name].default_factory is MISSING:
            raise ValueError(f"{prefix}{name} is missing")
    return kind(**{name: _shaped(known[name].type, value, prefix + name) for name, value in given.items()})


def _plain(kind: type, value: object, where: str) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{where or 'it'} should be {_WORDS.get(kind, 'text')}")
    return value
