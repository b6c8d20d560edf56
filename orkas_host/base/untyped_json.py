"""Read parsed files that others have written, where any field may be missing or of another type."""

from typing import Any


def dict_at(parent: Any, *keys: str) -> dict[str, Any]:
    """Return the object at `keys`, or an empty one if something else is there."""
    for key in keys:
        parent = parent.get(key) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def as_strings(value: Any) -> tuple[str, ...]:
    """Return the strings in a list, or a lone string as the only one."""
    return tuple(each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))
