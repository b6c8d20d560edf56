"""Skills: finding and reading them, and what shadows what."""

import os
from functools import partial

from orkas_host.base.decoding import is_binary, text_of
from orkas_host.base.errors import OrkasError
from orkas_host.console.markdown import markdown_tree
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.dependencies.messages import describe_readiness
from orkas_host.packages.library import Library
from orkas_host.packages.readiness import readiness_for
from orkas_host.providers.embeddings.choice import embedder_for
from orkas_host.search.embedding import SearchOptions
from orkas_skills import files, frontmatter, manifest, reading
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, Tier

MAX_LISTED = 500
MAX_FILE_BYTES = 5 << 20
MAX_RESULTS = 30
INDEXING_SECONDS = 5


def listing(context: RequestContext, query: str = "") -> Fields:
    skills = context.skills.current()
    found = skills.everything
    problems = [f"Cannot load {problem.path}: {problem.reason}" for problem in skills.problems]
    if query.strip():
        found, warnings = context.cached("skills", (skills, query), partial(_search, context, query))
        problems += warnings
    unmet = readiness_for(context.folders).unmet_by_skill(shown := found[:MAX_LISTED])
    cards = [{**_card(skills, skill), "needs": [need.name for need in unmet[skill.key]]} for skill in shown]
    return {"skills": cards, "total": len(found), "problems": problems}


def read(context: RequestContext, id: str, path: str = "") -> Fields:
    """Read a skill, even a disabled or shadowed one, since the user reads it in order to decide."""
    skills = context.skills.current()
    skill = skills.find(id)
    text = _text_of(skills, skill, path) if path else manifest.read_text(skill.file)
    return {
        **_card(skills, skill),
        "folder": skill.folder,
        "disabled_package": None if skill.source.enabled else skill.source.label,
        "readiness": describe_readiness(
            skill, readiness_for(context.folders).unmet_by_skill([skill])[skill.key]
        ),
        "files": reading.overview(skills, skill).files,
        "rivals": [_card(skills, rival) for rival in skills.with_same_name(skill)],
        "source": text,
        "page": ["pre", text] if path else markdown_tree(frontmatter.split(text)[1]),
    }


def switch(context: RequestContext, id: str, enabled: bool) -> Fields:
    skill, _ = Library(context.folders, os.environ).set_enabled(id, enabled=enabled)
    if enabled and not skill.source.enabled:
        return {
            "said": f"{skill.qualified_id} stays disabled until you enable its package, {skill.source.label}."
        }
    return {"said": f"{'Enabled' if enabled else 'Disabled'} {skill.qualified_id}."}


def _search(context: RequestContext, query: str) -> tuple[list[Skill[Tier]], list[str]]:
    options = SearchOptions(embedder_for(context.folders, os.environ), INDEXING_SECONDS)
    return context.skills.search(query, MAX_RESULTS, options), [*dict.fromkeys(options.warnings)]


def _text_of(skills: SkillSet[Tier], skill: Skill[Tier], path: str) -> str:
    file = files.locate(skills, skill, path)
    if not (file and file.is_file()):
        raise OrkasError("no_such_file", f"{skill.name} has no file {path}.")
    if (size := file.stat().st_size) > MAX_FILE_BYTES:
        return f"{file} has {size:,} bytes, and this page shows up to {MAX_FILE_BYTES >> 20} MiB."
    return (
        f"{file} is a binary file of {size:,} bytes."
        if is_binary(data := file.read_bytes())
        else text_of(data)
    )


def _card(skills: SkillSet[Tier], skill: Skill[Tier]) -> Fields:
    rivals = skills.with_same_name(skill)
    active = [rival.qualified_id for rival in rivals if rival.state == "active"]
    shadowed = [rival.qualified_id for rival in rivals if rival.state == "shadowed"]
    return {
        "id": Name(skill.qualified_id),
        "name": skill.name,
        "description": skill.description,
        "tier": skill.tier,
        "shelf": skill.source.label,
        "state": skill.state,
        "shadows": shadowed if skill.state == "active" else [],
        "shadowed_by": active if skill.state == "shadowed" else [],
    }


ROUTES: Routes = {"GET /skills": listing, "GET /skills/read": read, "POST /skills/switch": switch}
