"""Check parsed JSON against a dataclass's annotations, and turn it into that dataclass.

Nearly every command needs this, and importing pydantic would add over half to a short one's time.
"""

from collections.abc import Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

T = TypeVar("T")

_TYPE_NAMES = {bool: "true or false", dict: "an object", float: "a number", int: "a number", list: "a list"}


def parse_as(kind: type[T], value: object) -> T:
    """Return `value` as a `kind`, or raise a `ValueError` that names the field at fault."""
    result: T = _convert(kind, value, "")
    return result


def _convert(kind: Any, value: Any, where: str) -> Any:
    if kind is Any or type(value) is kind:
        return value
    container, inner = get_origin(kind), get_args(kind)
    if container is UnionType:  # Only `X | None` is supported.
        return None if value is None else _convert(inner[0], value, where)
    if container in (tuple, list, Sequence):
        items = enumerate(_require(list, value, where))
        converted = (_convert(inner[0], item, f"{where}[{index}]") for index, item in items)
        return tuple(converted) if container is tuple else list(converted)
    if container is dict:
        members = _require(dict, value, where).items()
        return {key: _convert(inner[1], item, f"{where}.{key}") for key, item in members}
    if container is Literal:
        if value not in inner:
            raise ValueError(f"{where} should be one of {', '.join(inner)}")
        return value
    if is_dataclass(kind):
        return _build(kind, _require(dict, value, where), f"{where}." if where else "")
    return float(value) if kind is float and type(value) is int else _require(kind, value, where)


def _build(kind: Any, given: dict[str, Any], prefix: str) -> Any:
    known = _fields_of(kind)
    for name in given.keys() - known.keys():
        raise ValueError(f"{prefix}{name} is not a field; those are {', '.join(known)}")
    for name in known.keys() - given.keys():
        if known[name].default is known[name].default_factory is MISSING:
            raise ValueError(f"{prefix}{name} is missing")
    return kind(**{name: _convert(known[name].type, value, prefix + name) for name, value in given.items()})


@cache
def _fields_of(kind: Any) -> dict[str, Field[Any]]:
    return {field.name: field for field in fields(kind)}


def _require(kind: type, value: object, where: str) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{where or 'it'} should be {_TYPE_NAMES.get(kind, 'text')}")
    return value
