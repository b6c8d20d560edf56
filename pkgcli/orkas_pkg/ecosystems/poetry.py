"""Translate Poetry's version constraints into standard specifiers."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from orkas_host.base.untyped_json import as_strings


def requirements(dependencies: Mapping[str, Any]) -> Iterator[str]:
    for name, constraint in dependencies.items():
        fields = constraint if isinstance(constraint, dict) else {"version": constraint}
        if name == "python" or fields.get("optional"):
            continue
        if not isinstance(fields.get("version"), str) or "source" in fields:
            raise ValueError(f"only Poetry itself can install {name} as it is written")
        extras = ",".join(as_strings(fields.get("extras")))
        marker = f"; {fields['markers']}" if "markers" in fields else ""
        yield f"{name}{f'[{extras}]' if extras else ''}{versions(fields['version'])}{marker}"


def versions(constraint: str) -> str:
    """Translate one constraint. Alternatives (`|`) have no standard form, so they allow any version."""
    parts = [] if "|" in constraint else re.split(r"\s*,\s*|(?<=[\d*])\s+", constraint.strip())
    return ",".join(_range(part.replace(" ", "")) for part in parts if part not in ("", "*"))


def _range(constraint: str) -> str:
    if (match := re.fullmatch(r"([\^~])(\d+(?:\.\d+)*)", constraint)) is None:
        return f"=={constraint}" if constraint[0].isdecimal() else constraint.replace("^", ">=")
    numbers = match[2].split(".")
    first_above_zero = next((place for place, number in enumerate(numbers) if int(number)), len(numbers) - 1)
    fixed = numbers[: first_above_zero + 1 if match[1] == "^" else 2]
    return f">={match[2]},=={'.'.join(fixed)}.*"
