"""Skills: finding and reading them, and what shadows what."""

import os

from orkas_host.console.markdown import markdown_tree
from orkas_host.console.routing import Fields, Name, RequestContext, Routes
from orkas_host.dependencies.messages import describe_readiness
from orkas_host.packages.library import Library
from orkas_host.packages.readiness import readiness_for
from orkas_host.providers.embeddings.choice import embedder_for
from orkas_host.search.embedding import SearchOptions
from orkas_skills import frontmatter, manifest, reading
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import Skill, Tier

MAX_LISTED = 200
MAX_RESULTS = 30
INDEXING_SECONDS = 5


def listing(context: RequestContext, query: str = "") -> Fields:
    skills = context.skills.current()
    found = skills.everything
    problems = [f"Cannot load {problem.path}: {problem.reason}" for problem in skills.problems]
    if query.strip():
        options = SearchOptions(embedder_for(context.folders, os.environ), INDEXING_SECONDS)
        found = context.skills.search(query, MAX_RESULTS, options)
        problems += dict.fromkeys(options.warnings)
    unmet = readiness_for(context.folders).unmet_by_skill(shown := found[:MAX_LISTED])
    cards = [{**_card(skills, skill), "needs": [need.name for need in unmet[skill.key]]} for skill in shown]
    return {"skills": cards, "total": len(found), "problems": problems}


def read(context: RequestContext, id: str, path: str = "") -> Fields:
    """Read a skill, even a disabled or shadowed one, since the user reads it in order to decide."""
    skills = context.skills.current()
    skill = skills.find(id)
    text = reading.read_path(skills, skill, path, 0) if path else manifest.read_text(skill.file)
    return {
        **_card(skills, skill),
        "folder": skill.folder,
        "readiness": describe_readiness(
            skill, readiness_for(context.folders).unmet_by_skill([skill])[skill.key]
        ),
        "files": reading.overview(skills, skill).files,
        "rivals": [_card(skills, rival) for rival in skills.with_same_name(skill)],
        "source": text,
        "page": ["pre", text] if path else markdown_tree(frontmatter.split(text)[1]),
    }


def switch(context: RequestContext, id: str, enabled: bool) -> Fields:
    skill = Library(context.folders, os.environ).set_enabled(id, enabled=enabled)
    return {"said": f"{'Enabled' if enabled else 'Disabled'} {skill.qualified_id}."}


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
