"""Create custom skills, and find the ones that an author wants checked."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from orkas_host.base.atomic import staging_folder
from orkas_host.base.errors import OrkasError
from orkas_host.base.folders import ensure_private_folder
from orkas_host.packages.disabled import edit_disabled
from orkas_host.packages.library import Library
from orkas_skills import copying, manifest
from orkas_skills.names import normalise
from orkas_skills.skill import SkillSource, Tier
from orkas_skills.tiers import SkillScan, folder_name

MAX_NAMED = 5

_STEPS = "Give the steps here. Scripts go in `scripts/`, and long reference material in `references/`."


@dataclass(frozen=True)
class CreatedSkill:
    folder: Path
    shadows: Sequence[str]
    """These are the qualified ids of the skills that were listed under its name until now."""
    skipped: Sequence[str] = ()
    outside: Sequence[str] = ()
    """The copy cannot follow these references, which lead outside the skill's folder."""


def create(
    library: Library, name: str, description: str, steps: str = _STEPS, scripts: Mapping[str, str] = {}
) -> CreatedSkill:
    name = normalise(name)
    if not name:
        raise OrkasError("bad_name", "A skill's name needs a letter or a digit.")
    name_text, description_text = (json.dumps(text, ensure_ascii=False) for text in (name, description))
    text = f"---\nname: {name_text}\ndescription: {description_text}\n---\n\n# {name}\n\n{steps}\n"
    with _adding_custom(library, name) as (draft, created):
        (draft / manifest.FILE_NAME).write_text(text, encoding="utf-8", errors="replace")
        for file, script in scripts.items():
            (ensure_private_folder(draft / "scripts") / file).write_bytes(
                script.encode(errors="surrogateescape")
            )
    return created


def adopt(library: Library, reference: str, *, force: bool) -> CreatedSkill:
    """Copy a skill into the custom tier."""
    skills = library.for_caller()
    skill = skills.find(reference)
    if skill.tier == "custom":
        raise OrkasError("already_custom", f"{skill.id} is already a custom skill, in {skill.folder}.")
    if skill.kind != "skill":
        raise OrkasError("needs_its_package", f"{skill.id} is a plugin's {skill.kind}, and not a skill.")
    outside = copying.outside_references(skills, skill)
    if outside and skill.tier != "global" and not force:
        raise OrkasError(
            "needs_its_package",
            f"{skill.id} uses files outside its folder, such as {', '.join(outside[:MAX_NAMED])}. A copy "
            "would take its name and not find them. To copy it anyway, add --force.",
        )
    with _adding_custom(library, skill.name) as (draft, created):
        skipped = copying.copy(skills, skill, draft)
    return replace(created, skipped=skipped, outside=outside)


def manifests_in(library: Library, target: str) -> dict[Path, str]:
    """Return the manifests that a path or a skill's name means, each with the name of its folder."""
    path = Path(os.path.abspath(target))
    if not path.exists() and os.sep not in target:
        skills = library.for_caller()
        if not (found := [problem.path for problem in skills.problems if problem.path.parent.name == target]):
            skill = skills.find(target)
            return {skill.file: folder_name(skill.source.label, skill.place)}
    else:
        found = _manifests_at(path)
    if not found:
        raise OrkasError("no_skills", f"There is no SKILL.md in {path}. Give a skill's folder or name.")
    return {file: file.parent.name for file in found}


def _manifests_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    if name := manifest.pick_file(os.listdir(path)):
        return [path / name]
    scan = SkillScan[Tier]().add_sources([SkillSource("custom", "custom", path)])
    broken = [problem.path for problem in scan.problems if problem.path.is_file()]
    return sorted([find.file for find in scan.locations] + broken)


@contextmanager
def _adding_custom(library: Library, name: str) -> Iterator[tuple[Path, CreatedSkill]]:
    """Yield a folder to fill, which then becomes the custom skill `name`."""
    folder = ensure_private_folder(library.folders.custom_skills) / name
    with staging_folder(library.folders) as draft, edit_disabled(library.folders) as disabled:
        namesakes = [skill for skill in library.for_user().everything if skill.name == name]
        taken = next((skill.folder for skill in namesakes if skill.tier == "custom"), folder)
        if os.path.lexists(taken):
            raise OrkasError("name_taken", f"There is already a custom skill {name}, in {taken}.")
        shadows = [skill.qualified_id for skill in namesakes if skill.state == "active"]
        yield draft, CreatedSkill(folder, shadows)
        shutil.move(draft, folder)
        disabled.discard(f"custom/{name}")
