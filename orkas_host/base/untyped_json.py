"""Reading parsed files that others have written, where any field may be missing or of another type."""

from typing import Any


def table(parent: Any, *keys: str) -> dict[str, Any]:
    """Empty where the file has something else."""
    for key in keys:
        parent = parent.get(key) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def texts(value: Any) -> tuple[str, ...]:
    """A list of strings, or one alone."""
    return tuple(each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))
