"""Find the skills in a tree, wherever real repos keep them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.text import did_you_mean
from orkas_skills import frontmatter, manifest
from orkas_skills.errors import ManifestError
from orkas_skills.names import narrows_to, normalise, parts_of
from orkas_skills.tiers import folder_name

MIN_SHARED_WORDS = 0.7
"""A copy, which is often abridged, shares this much of the shorter text. Unrelated skills share about 0.3."""
MAX_ORIGINALS_COMPARED = 20
DEAD_LINK = "dead link"

_NOT_FOR_USE = {
    "test fixture": re.compile(r"[_.]*(tests?|(test[-_]?)?fixtures?|test[-_]?data|evals|snapshots)_*"),
    "template": re.compile(r"[_.]*(skill[-_])?templates?([-_]skill)?_*"),
    "dependency": re.compile(r"node_modules|site-packages|\.venv"),
}
_INTERNAL = re.compile(r"""(?i)(?:^|[\s{,])["']?internal["']?\s*:\s*["']?(?:true|yes)\b""")
_COLLECTIONS = frozenset({"plugins", "external_plugins"})
_ATTACHMENTS = frozenset({"assets", "examples", "references", "resources"})
_AGENTS = re.compile(
    r"(amp|antigravity|claude|cline|codex|copilot|cursor|gemini|goose|kiro|opencode|qwen|roo|trae|windsurf)"
    r"(-(cli|code|plugin|skills))?"
)


@dataclass(frozen=True)
class SkillCandidate:
    place: str
    file: Path
    name: str | None
    """This is None if its manifest does not load."""
    description: str = ""
    problem: str | None = None
    left_out_as: str | None = None


def scan(tree: Path, paths: Iterable[str], package: str, subfolder: str) -> list[SkillCandidate]:
    """Return every skill at or beneath `subfolder`. Fixtures, templates and copies have `left_out_as` set."""
    files: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        place, _, name = path.rpartition("/")
        if manifest.pick_file([name]) and (not subfolder or f"{place}/".startswith(f"{subfolder}/")):
            files[place].append(name)
    found = [_load(tree, place, min(files[place]), package) for place in sorted(files)]
    filtered = [
        replace(each, left_out_as=each.left_out_as or _not_for_use(each, subfolder, files)) for each in found
    ]
    copies = dict(_copies([each for each in filtered if each.name and not each.left_out_as]))
    return [replace(each, left_out_as=copies.get(each.place, each.left_out_as)) for each in filtered]


def pick(candidates: Sequence[SkillCandidate], wanted: str, package: str) -> list[SkillCandidate]:
    """Match a `--skill` value: a name, a folder's name, a qualified id or a path, even of one left out."""
    *qualifiers, name = parts_of(wanted) or [""]
    qualified = [each for each in candidates if narrows_to(qualifiers, parts_of(f"{package}/{each.place}"))]
    matches = (
        [candidate for candidate in candidates if candidate.place == wanted.removeprefix("./").strip("/")]
        or [candidate for candidate in qualified if candidate.name == name]
        or [candidate for candidate in qualified if normalise(folder_name(package, candidate.place)) == name]
    )
    if not matches:
        names = sorted({candidate.name for candidate in candidates if candidate.name})
        hint = did_you_mean(name, names, f"It has: {', '.join(names[:40])}.")
        raise OrkasError("unknown_skill", f"The source has no skill {wanted!r}. {hint}")
    return [match for match in matches if not match.left_out_as] or matches


def _load(tree: Path, place: str, file_name: str, package: str) -> SkillCandidate:
    file = tree / place / file_name
    try:
        loaded = manifest.load(file, folder_name(package, place))
        reason = "marked internal" if _is_internal(file) else None
    except ManifestError as error:
        return SkillCandidate(
            place, file, None, problem=str(error), left_out_as=None if file.exists() else DEAD_LINK
        )
    return SkillCandidate(place, file, loaded.name, loaded.description, left_out_as=reason)


def _is_internal(file: Path) -> bool:
    if "internal" not in (block := frontmatter.split(manifest.read_text(file))[0]):
        return False
    return bool(_INTERNAL.search(frontmatter.read_fields(block, {"metadata"}).get("metadata", "")))


def why_not_for_use(place: str, subfolder: str) -> str | None:
    """Return why a plugin or a submodule is left out, going by the folders below `subfolder`."""
    parts = place.removeprefix(subfolder).strip("/").split("/")
    reasons = (
        _reason_for(folder) or ("example" if folder in _ATTACHMENTS else None)
        for parent, folder in pairwise(["", *parts])
        if parent not in _COLLECTIONS
    )
    return next(filter(None, reasons), None)


def _not_for_use(candidate: SkillCandidate, subfolder: str, places: Iterable[str]) -> str | None:
    """Return why a skill is left out, going by the folders below the one that the user pointed at."""
    if candidate.place == subfolder:
        return None
    *above, own = candidate.place.removeprefix(subfolder).strip("/").split("/")
    parent = subfolder
    for folder in above:
        if folder in _ATTACHMENTS and parent != subfolder and parent in places:
            return f"example inside {parent}"
        if parent.rpartition("/")[2] not in _COLLECTIONS and (reason := _reason_for(folder)):
            return reason
        parent = f"{parent}/{folder}".lstrip("/")
    # A real skill may be called `test` or `templates`, and then it says so.
    is_real = candidate.name == own and (own == "templates" or _reason_for(own) != "template")
    return None if is_real else _reason_for(own)


def _reason_for(folder: str) -> str | None:
    return next((reason for reason, names in _NOT_FOR_USE.items() if names.fullmatch(folder.lower())), None)


def _copies(candidates: Sequence[SkillCandidate]) -> Iterator[tuple[str, str]]:
    """Yield the near copies that repos keep in each agent's folder. The most generic is the original."""
    words = cache(lambda file: set(re.findall(r"\w+", manifest.read_text(file).lower())))

    def is_copy(copy: SkillCandidate, original: SkillCandidate) -> bool:
        agent = _agent_of(copy.place)
        if agent in ("", _agent_of(original.place)):
            return False
        # A plugin or a category that is named after an agent may be about it, rather than for it.
        if any(f"{parent}/{agent}/" in copy.place for parent in ("plugins", "skills")):
            return copy.description == original.description
        ours, theirs = words(copy.file), words(original.file)
        is_similar = len(ours & theirs) >= MIN_SHARED_WORDS * min(len(ours), len(theirs))
        return copy.description == original.description or is_similar

    originals: dict[str | None, list[SkillCandidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=_originality_rank):
        compared = originals[candidate.name][:MAX_ORIGINALS_COMPARED]
        if original := next((earlier for earlier in compared if is_copy(candidate, earlier)), None):
            yield candidate.place, f"copy of {original.place or 'the root skill'}"
        else:
            originals[candidate.name].append(candidate)


def _agent_of(place: str) -> str:
    """Return the folder that ties `place` to one agent, as in `.cursor/skills/x` or `codex/x`, if any."""
    folders = place.split("/")[:-1]
    for position, folder in enumerate(folders):
        is_hidden = folder.startswith(".") and not {"skills", "skill"}.isdisjoint(folders[position + 1 :])
        if is_hidden or _AGENTS.fullmatch(folder.lstrip(".").lower()):
            return folder
    return ""


def _originality_rank(candidate: SkillCandidate) -> tuple[bool, bool, bool, int]:
    agent = _agent_of(candidate.place).lstrip(".")
    return bool(agent), agent != "agents", not agent.startswith("claude"), candidate.place.count("/")
