"""Turn a model's reply into changes. A lesson is text in the agent's own files, so it can give no right."""

import json
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.text import one_line, shorten
from orkas_host.evolution.competence import MAX_CHARACTERS, Competence
from orkas_host.evolution.history import LearnedChange, ReflectionHistory, content_of
from orkas_host.memory.entries import entry_of, with_header
from orkas_host.memory.notes import memory_lock
from orkas_host.memory.paths import MemoryPaths
from orkas_host.memory.screening import screen
from orkas_skills import frontmatter
from orkas_skills.errors import SkillError
from orkas_skills.names import normalise

MAX_LESSONS = 3
MAX_SKILLS = 20
MAX_INSTRUCTIONS = 4000
MAX_DESCRIPTION = 500

FileSnapshot = Mapping[Path, str | None]


def snapshot_files(paths: MemoryPaths) -> FileSnapshot:
    """Read the files that a reflection starts from. Its request is among them, since erasing deletes that."""
    files = (paths.competence, paths.last_reflection, *paths.skills.glob("*/SKILL.md"))
    return {file: content_of(file) for file in files}


def learn(
    paths: MemoryPaths, basis: FileSnapshot, reply: str, shared: Container[str]
) -> tuple[list[LearnedChange], list[str]]:
    """Return the changes that were made, and why others were refused. `shared` holds shared skills' names."""
    made, refused = [], []
    with memory_lock(paths.folders):
        if snapshot_files(paths) != basis:
            raise OrkasError("stale", "Its memory was edited or erased meanwhile, so nothing was kept.")
        for make_change in _proposed_changes(paths, _json_object_in(reply), shared):
            try:
                if (change := make_change()) and change.after != change.before:
                    ReflectionHistory(paths).apply(change)
                    made.append(change)
            except (OrkasError, SkillError) as error:
                refused.append(str(error))
    return made, refused


def bad_reply(fault: str, reply: str) -> OrkasError:
    advice = "Try again, or choose another model: orkas reflect enable --provider NAME --model MODEL"
    excerpt = one_line(shorten(masked(reply).strip(), 200)) or "(nothing)"
    message = f"The model's reply {fault}, so nothing was kept. {advice}\nIt said: {excerpt}"
    return OrkasError("bad_reply", message)


def private_skills(paths: MemoryPaths) -> dict[str, str]:
    return {file.parent.name: content_of(file) or "" for file in sorted(paths.skills.glob("*/SKILL.md"))}


def _json_object_in(reply: str) -> Mapping[str, Any]:
    """Extract the JSON object, which small models wrap in a code fence or in prose."""
    with suppress(ValueError, RecursionError):
        start = reply.index("{", reply.rfind("</think>") + 1)
        found = json.JSONDecoder(strict=False).raw_decode(reply, start)[0]
        if not found or found.keys() & {"skills", "strengths", "weaknesses"}:
            return dict(found)
    raise bad_reply("is not the JSON object that was asked for", reply)


def _proposed_changes(
    paths: MemoryPaths, reply: Mapping[str, Any], shared: Container[str]
) -> Iterator[Callable[[], LearnedChange | None]]:
    lessons = given if isinstance(given := reply.get("skills") or [], list) else [given]
    yield from (partial(_skill_change, paths, lesson, shared) for lesson in lessons[:MAX_LESSONS])
    if (excess := len(lessons) - MAX_LESSONS) > 0:
        yield partial(_refuse, f"{excess} more changes to skills", "they are past the cap")
    yield partial(_competence_change, paths, reply)


def _skill_change(paths: MemoryPaths, lesson: object, shared: Container[str]) -> LearnedChange:
    match fields := lesson if isinstance(lesson, dict) else {}:
        case {"name": str(given), "old": str(old), "new": str(new)} if old:
            name, before = normalise(given), content_of(paths.skill(normalise(given)))
            after = _patched(name, before, old, new)
        case {"name": str(given), "description": str(description), "instructions": str(body)} if body.strip():
            name, before = normalise(given), None
            _check_is_new(paths, name, shared)
            screen(description, f"The skill {name}")
            after = _skill_text(name, shorten(" ".join(description.split()), MAX_DESCRIPTION), body)
        case _:
            raise _refusal("A change to a skill", "it is neither a new skill nor a patch")
    if len(frontmatter.split(after)[1].strip()) > MAX_INSTRUCTIONS:
        raise _refusal(f"The skill {name}", f"it would have over {MAX_INSTRUCTIONS:,} characters")
    reason = shorten(" ".join(str(fields.get("why") or "").split()), 300)
    screen(f"{after}\n\n{reason}", f"The skill {name}")
    return LearnedChange(_relative_path(paths, paths.skill(name)), before, after, reason)


def _check_is_new(paths: MemoryPaths, name: str, shared: Container[str]) -> None:
    if not name or name in shared or paths.skill(name).exists():
        raise _refusal(f"The skill {name!r}", "it has no name, or one that is taken")
    if len(private_skills(paths)) >= MAX_SKILLS:
        raise _refusal(f"The skill {name}", f"the agent has {MAX_SKILLS} already")


def _skill_text(name: str, description: str, steps: str) -> str:
    texts = {"name": name, "description": description}
    fields = "".join(f"{key}: {json.dumps(text, ensure_ascii=False)}\n" for key, text in texts.items())
    return f"---\n{fields}---\n\n{steps.replace(chr(13), '').strip()}\n"


def _patched(name: str, before: str | None, old: str, new: str) -> str:
    """Replace `old` in a skill's body. Its frontmatter stays as it is."""
    if before is None:
        raise _refusal(f"A patch of {name!r}", "that is none of the agent's private skills")
    text = before.removeprefix("\ufeff").replace("\r\n", "\n")
    if (body := frontmatter.split(text)[1]).count(old) != 1:
        raise _refusal(f"A patch of {name}", f"its old text occurs {body.count(old)} times")
    if not (head := text.removesuffix(body)):
        raise _refusal(f"A patch of {name}", "its file has no frontmatter")
    return head + body.replace(old, new)


def _competence_change(paths: MemoryPaths, reply: Mapping[str, Any]) -> LearnedChange | None:
    """Update the profile. A list that the reply gives, even empty, replaces the old one, and others stay."""
    old, lists = Competence.read(paths), {}
    for name, entries in vars(old).items():
        given = entries if reply.get(name) is None else reply[name]
        if not isinstance(given, list | tuple) or not all(isinstance(text, str) for text in given):
            raise _refusal("The competence profile", f"its {name} are not a list of strings")
        lists[name] = tuple(filter(None, (entry_of(text).lstrip("# ") for text in given)))
    if (new := Competence(**lists)) == old:
        return None
    if len(text := "\n".join(new.lines)) > MAX_CHARACTERS:
        raise _refusal("The competence profile", f"it would have over {MAX_CHARACTERS:,} characters")
    screen(text, "The competence profile")
    file = paths.competence
    return LearnedChange(_relative_path(paths, file), content_of(file), with_header(new.lines), "")


def _relative_path(paths: MemoryPaths, file: Path) -> str:
    return str(file.relative_to(paths.folder))


def _refuse(what: str, why: str) -> None:
    raise _refusal(what, why)


def _refusal(what: str, why: str) -> OrkasError:
    return OrkasError("refused", f"{what} is not kept, since {why}.")
