"""Normalise skills' names, and make the ids that tell apart skills with one name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

MAX_NAME = 64
_CLEAN = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


def normalise(text: str) -> str:
    """Return lower-case words of any script, joined by hyphens: `Pair Review` becomes `pair-review`."""
    if not _CLEAN.fullmatch(text):
        folded = unicodedata.normalize("NFKC", text[: 16 * MAX_NAME]).lower()
        text = "-".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded).split())
    return text[:MAX_NAME].rstrip("-")


def parts_of(text: str) -> list[str]:
    """Return the normalised pieces of a path or a qualified id."""
    return [name for part in re.split("[:/]", text) if (name := normalise(part))]


def distinct_ids(name: str, places: Sequence[str]) -> list[str]:
    """Give an id to each of the skills called `name`, from the folders in which their places differ."""
    if len(places) == 1:
        return [name]
    paths = [parts_of(place) for place in places]
    shared = set(paths[0]).intersection(*paths)
    ids = [":".join([*(part for part in path if part not in shared), name]) for path in paths]
    if len(set(ids)) == len(ids):
        return ids
    return [f"{number}:{id}" for number, id in enumerate(ids, 1)]


def narrows_to(qualifiers: Iterable[str], path: Iterable[str]) -> bool:
    """Return whether `qualifiers` all stand in `path`, in that order."""
    remaining = iter(path)
    return all(qualifier in remaining for qualifier in qualifiers)
