"""Finding the skills in a tree, wherever real repos keep them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.text import did_you_mean
from orkas_skills import manifest
from orkas_skills.errors import ManifestError
from orkas_skills.names import narrows_to, normalise, parts_of
from orkas_skills.tiers import folder_name

MIN_SHARED_WORDS = 0.7
"""Of the shorter text's, since copies are often abridged. Unrelated skills share about 0.3."""
MAX_ORIGINALS_COMPARED = 20

_NOT_FOR_USE = {
    "test fixture": re.compile(r"[_.]*(tests?|(test[-_]?)?fixtures?|test[-_]?data|evals|snapshots)_*"),
    "template": re.compile(r"[_.]*(skill[-_])?templates?([-_]skill)?_*"),
    "dependency": re.compile(r"node_modules|site-packages|\.venv"),
}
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
    """None if its manifest does not load."""
    description: str = ""
    problem: str | None = None
    left_out_as: str | None = None


def scan(tree: Path, paths: Iterable[str], package: str, subfolder: str) -> list[SkillCandidate]:
    """Every skill at or beneath `subfolder`. Those that are not for use say why."""
    files: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        place, _, name = path.rpartition("/")
        if manifest.pick_file([name]) and (not subfolder or f"{place}/".startswith(f"{subfolder}/")):
            files[place].append(name)
    found = [_load(tree, place, min(files[place]), package) for place in sorted(files)]
    judged = [replace(each, left_out_as=_not_for_use(each, subfolder, files)) for each in found]
    copies = dict(_copies([each for each in judged if each.name and not each.left_out_as]))
    return [
        replace(each, left_out_as=copies[each.place]) if each.place in copies else each for each in judged
    ]


def pick(candidates: Sequence[SkillCandidate], wanted: str, package: str) -> list[SkillCandidate]:
    """What `--skill` means: a name, a folder's name, a qualified id or a path. It can take one left out."""
    *qualifiers, name = parts_of(wanted) or [""]
    qualified = [each for each in candidates if narrows_to(qualifiers, parts_of(f"{package}/{each.place}"))]
    matches = (
        [each for each in candidates if each.place == wanted.removeprefix("./").strip("/")]
        or [each for each in qualified if each.name == name]
        or [each for each in qualified if normalise(folder_name(package, each.place)) == name]
    )
    if not matches:
        names = sorted({each.name for each in candidates if each.name})
        offer = did_you_mean(name, names, f"It has: {', '.join(names[:40])}.")
        raise OrkasError("unknown_skill", f"The source has no skill {wanted!r}. {offer}")
    return [each for each in matches if not each.left_out_as] or matches


def _load(tree: Path, place: str, file_name: str, package: str) -> SkillCandidate:
    file = tree / place / file_name
    try:
        loaded = manifest.load(file, folder_name(package, place))
    except ManifestError as error:
        return SkillCandidate(place, file, None, problem=str(error))
    return SkillCandidate(place, file, loaded.name, loaded.description)


def _not_for_use(candidate: SkillCandidate, subfolder: str, places: Iterable[str]) -> str | None:
    """Judged by the folders below the one that the user pointed at."""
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
    """Repos repeat a skill in each agent's folder, with small changes. The plainest place is the original."""
    words = cache(lambda file: set(re.findall(r"\w+", manifest.read_text(file).lower())))

    def is_copy(copy: SkillCandidate, original: SkillCandidate) -> bool:
        agent = _agent_of(copy.place)
        if agent in ("", _agent_of(original.place)):
            return False
        # A plugin or a category that is named after an agent may be about it, rather than for it.
        if any(f"{parent}/{agent}/" in copy.place for parent in ("plugins", "skills")):
            return copy.description == original.description
        ours, theirs = words(copy.file), words(original.file)
        return copy.description == original.description or (
            len(ours & theirs) >= MIN_SHARED_WORDS * min(len(ours), len(theirs))
        )

    originals: dict[str | None, list[SkillCandidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=_plainness):
        compared = originals[candidate.name][:MAX_ORIGINALS_COMPARED]
        if original := next((each for each in compared if is_copy(candidate, each)), None):
            yield candidate.place, f"copy of {original.place or 'the root skill'}"
        else:
            originals[candidate.name].append(candidate)


def _agent_of(place: str) -> str:
    """The folder that makes `place` one agent's, as in `.cursor/skills/x` or `codex/x`. Else empty."""
    folders = place.split("/")[:-1]
    for position, folder in enumerate(folders):
        is_hidden = folder.startswith(".") and not {"skills", "skill"}.isdisjoint(folders[position + 1 :])
        if is_hidden or _AGENTS.fullmatch(folder.lstrip(".").lower()):
            return folder
    return ""


def _plainness(candidate: SkillCandidate) -> tuple[bool, bool, bool, int]:
    agent = _agent_of(candidate.place).lstrip(".")
    return bool(agent), agent != "agents", not agent.startswith("claude"), candidate.place.count("/")
