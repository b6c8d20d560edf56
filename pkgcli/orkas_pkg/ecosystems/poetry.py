"""Poetry's way of writing versions, in the standard one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from orkas_host.base.untyped_json import texts


def requirements(dependencies: Mapping[str, Any]) -> Iterator[str]:
    for name, wish in dependencies.items():
        fields = wish if isinstance(wish, dict) else {"version": wish}
        if name == "python" or fields.get("optional"):
            continue
        if not isinstance(fields.get("version"), str) or "source" in fields:
            raise ValueError(f"only Poetry itself can install {name} as it is written")
        extras = ",".join(texts(fields.get("extras")))
        marker = f"; {fields['markers']}" if "markers" in fields else ""
        yield f"{name}{f'[{extras}]' if extras else ''}{versions(fields['version'])}{marker}"


def versions(wish: str) -> str:
    """Alternatives have no standard form, and are taken to allow any version."""
    parts = [] if "|" in wish else re.split(r"\s*,\s*|(?<=[\d*])\s+", wish.strip())
    return ",".join(_range(part.replace(" ", "")) for part in parts if part not in ("", "*"))


def _range(wish: str) -> str:
    if (match := re.fullmatch(r"([\^~])(\d+(?:\.\d+)*)", wish)) is None:
        return f"=={wish}" if wish[0].isdecimal() else wish.replace("^", ">=")
    numbers = match[2].split(".")
    first_above_zero = next((place for place, number in enumerate(numbers) if int(number)), len(numbers) - 1)
    fixed = numbers[: first_above_zero + 1 if match[1] == "^" else 2]
    return f">={match[2]},=={'.'.join(fixed)}.*"
