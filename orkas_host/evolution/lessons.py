"""From a model's reply to changes. A lesson is text in a file of the agent's own, so it can give no right."""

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
from orkas_host.memory.entries import entry_of, page_of
from orkas_host.memory.notes import changing
from orkas_host.memory.paths import MemoryPaths
from orkas_host.memory.screening import screen
from orkas_skills import frontmatter
from orkas_skills.errors import SkillError
from orkas_skills.names import normalise

MAX_LESSONS = 3
MAX_SKILLS = 20
MAX_INSTRUCTIONS = 4000
MAX_DESCRIPTION = 500

Basis = Mapping[Path, str | None]


def basis_of(mind: MemoryPaths) -> Basis:
    """What a reflection starts from. Its request is part of it, since erasing deletes that."""
    files = (mind.competence, mind.last_reflection, *mind.skills.glob("*/SKILL.md"))
    return {file: content_of(file) for file in files}


def learn(
    mind: MemoryPaths, basis: Basis, reply: str, shared: Container[str]
) -> tuple[list[LearnedChange], list[str]]:
    """Gives the changes that it has made, and why it has refused others. `shared` are skills' names."""
    made, refused = [], []
    with changing(mind.folders):
        if basis_of(mind) != basis:
            raise OrkasError("stale", "Its memory was edited or erased meanwhile, so nothing was kept.")
        for drafted in _drafts(mind, _object_in(reply), shared):
            try:
                if (change := drafted()) and change.after != change.before:
                    ReflectionHistory(mind).make(change)
                    made.append(change)
            except (OrkasError, SkillError) as error:
                refused.append(str(error))
    return made, refused


def bad_reply(fault: str, reply: str) -> OrkasError:
    advice = "Try again, or choose another model: orkas reflect enable --provider NAME --model MODEL"
    excerpt = one_line(shorten(masked(reply).strip(), 200)) or "(nothing)"
    return OrkasError(
        "bad_reply", f"The model's reply {fault}, so nothing was kept. {advice}\nIt said: {excerpt}"
    )


def private_skills(mind: MemoryPaths) -> dict[str, str]:
    return {file.parent.name: content_of(file) or "" for file in sorted(mind.skills.glob("*/SKILL.md"))}


def _object_in(reply: str) -> Mapping[str, Any]:
    """Small models wrap it in a fence, or in words."""
    with suppress(ValueError, RecursionError):
        found = json.JSONDecoder(strict=False).raw_decode(
            reply, reply.index("{", reply.rfind("</think>") + 1)
        )[0]
        if not found or found.keys() & {"skills", "strengths", "weaknesses"}:
            return dict(found)
    raise bad_reply("is not the JSON object that was asked for", reply)


def _drafts(
    mind: MemoryPaths, reply: Mapping[str, Any], shared: Container[str]
) -> Iterator[Callable[[], LearnedChange | None]]:
    lessons = given if isinstance(given := reply.get("skills") or [], list) else [given]
    yield from (partial(_of_skill, mind, each, shared) for each in lessons[:MAX_LESSONS])
    if len(lessons) > MAX_LESSONS:
        yield partial(
            _refuse, f"{len(lessons) - MAX_LESSONS} more changes to skills", "they are past the cap"
        )
    yield partial(_of_competence, mind, reply)


def _of_skill(mind: MemoryPaths, lesson: object, shared: Container[str]) -> LearnedChange:
    match fields := lesson if isinstance(lesson, dict) else {}:
        case {"name": str(given), "old": str(old), "new": str(new)} if old:
            name, before = normalise(given), content_of(mind.skill(normalise(given)))
            after = _patched(name, before, old, new)
        case {"name": str(given), "description": str(description), "instructions": str(steps)} if (
            steps.strip()
        ):
            name, before = normalise(given), None
            _check_is_new(mind, name, shared)
            screen(description, f"The skill {name}")
            after = _written(name, shorten(" ".join(description.split()), MAX_DESCRIPTION), steps)
        case _:
            raise _refusal("A change to a skill", "it is neither a new skill nor a patch")
    if len(frontmatter.split(after)[1].strip()) > MAX_INSTRUCTIONS:
        raise _refusal(f"The skill {name}", f"it would have over {MAX_INSTRUCTIONS:,} characters")
    reason = shorten(" ".join(str(fields.get("why") or "").split()), 300)
    screen(f"{after}\n\n{reason}", f"The skill {name}")
    return LearnedChange(_from_folder(mind, mind.skill(name)), before, after, reason)


def _check_is_new(mind: MemoryPaths, name: str, shared: Container[str]) -> None:
    if not name or name in shared or mind.skill(name).exists():
        raise _refusal(f"The skill {name!r}", "that name is taken, or is no name")
    if len(private_skills(mind)) >= MAX_SKILLS:
        raise _refusal(f"The skill {name}", f"the agent has {MAX_SKILLS} already")


def _written(name: str, description: str, steps: str) -> str:
    fields = "".join(
        f"{key}: {json.dumps(text, ensure_ascii=False)}\n"
        for key, text in (("name", name), ("description", description))
    )
    return f"---\n{fields}---\n\n{steps.replace(chr(13), '').strip()}\n"


def _patched(name: str, before: str | None, old: str, new: str) -> str:
    """Its frontmatter stays as it is."""
    if before is None:
        raise _refusal(f"A patch of {name!r}", "that is none of the agent's private skills")
    text = before.removeprefix("\ufeff").replace("\r\n", "\n")
    if (body := frontmatter.split(text)[1]).count(old) != 1:
        raise _refusal(f"A patch of {name}", f"its old text occurs {body.count(old)} times")
    if not (head := text.removesuffix(body)):
        raise _refusal(f"A patch of {name}", "its file has no frontmatter")
    return head + body.replace(old, new)


def _of_competence(mind: MemoryPaths, reply: Mapping[str, Any]) -> LearnedChange | None:
    """A list that is left out stays as it is. One that is given, even empty, takes its place."""
    old, lists = Competence.of(mind), {}
    for name, entries in vars(old).items():
        given = entries if reply.get(name) is None else reply[name]
        if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
            raise _refusal("The competence profile", f"its {name} are no list of texts")
        lists[name] = tuple(filter(None, (entry_of(each).lstrip("# ") for each in given)))
    if (new := Competence(**lists)) == old:
        return None
    if len(text := "\n".join(new.lines)) > MAX_CHARACTERS:
        raise _refusal("The competence profile", f"it would have over {MAX_CHARACTERS:,} characters")
    screen(text, "The competence profile")
    return LearnedChange(
        _from_folder(mind, mind.competence), content_of(mind.competence), page_of(new.lines), ""
    )


def _from_folder(mind: MemoryPaths, file: Path) -> str:
    return str(file.relative_to(mind.folder))


def _refuse(what: str, why: str) -> None:
    raise _refusal(what, why)


def _refusal(what: str, why: str) -> OrkasError:
    return OrkasError("refused", f"{what} is not kept, since {why}.")
