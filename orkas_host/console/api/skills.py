"""Skills: finding and reading them, and what shadows what."""

import os

from orkas_host.console.markdown import tree_of
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.dependencies.messages import on_readiness
from orkas_host.packages.library import Library
from orkas_host.packages.readiness import readiness_for
from orkas_host.providers.embeddings.choice import embedder_for
from orkas_host.search.embedding import SearchOptions
from orkas_skills import frontmatter, manifest, reading
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, Tier

SHOWN = 200
RESULTS = 30
INDEXING_SECONDS = 5


def listing(desk: RequestContext, query: str = "") -> Fields:
    skills = (library := Library(desk.folders, os.environ)).for_user()
    found = skills.everything
    problems = [f"Cannot load {each.path}: {each.reason}" for each in skills.problems]
    if query.strip():
        means = SearchOptions(embedder_for(desk.folders, os.environ), INDEXING_SECONDS)
        found = library.search(skills, query, RESULTS, means)
        problems += dict.fromkeys(means.warnings)
    unmet = readiness_for(desk.folders).unmet_of_each(found[:SHOWN])
    return {
        "skills": [
            {**_card(skills, each), "needs": [need.name for need in unmet[each.key]]}
            for each in found[:SHOWN]
        ],
        "total": len(found),
        "problems": problems,
    }


def read(desk: RequestContext, id: str, path: str = "") -> Fields:
    """One that is disabled or shadowed too, since the user reads it in order to decide."""
    skills = Library(desk.folders, os.environ).for_user()
    skill = skills.meant_by(id)
    text = reading.read_path(skills, skill, path, 0) if path else manifest.read_text(skill.file)
    return {
        **_card(skills, skill),
        "folder": skill.folder,
        "readiness": on_readiness(skill, readiness_for(desk.folders).unmet_of_each([skill])[skill.key]),
        "files": reading.overview(skills, skill).files,
        "rivals": [_card(skills, each) for each in skills.rivals_of(skill)],
        "source": text,
        "page": ["pre", text] if path else tree_of(frontmatter.split(text)[1]),
    }


def switch(desk: RequestContext, id: str, enabled: bool) -> Fields:
    skill = Library(desk.folders, os.environ).switch(id, enabled=enabled)
    return {"said": f"{'Enabled' if enabled else 'Disabled'} {skill.qualified_id}."}


def _card(skills: SkillSet[Tier], skill: Skill[Tier]) -> Fields:
    rivals = skills.rivals_of(skill)
    active, shadowed = (
        [each.qualified_id for each in rivals if each.state == state] for state in ("active", "shadowed")
    )
    return {
        "id": Name(skill.qualified_id),
        "name": skill.name,
        "description": skill.description,
        "tier": skill.tier,
        "shelf": skill.shelf.label,
        "state": skill.state,
        "shadows": shadowed * (skill.state == "active"),
        "shadowed_by": active * (skill.state == "shadowed"),
    }


ROUTES: Routes = {"GET /skills": listing, "GET /skills/read": read, "POST /skills/switch": switch}
