"""How skills are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import groupby

from orkas_host.base.terminal import Report, format_table
from orkas_host.dependencies.dependency import Dependency
from orkas_skills.errors import SkillError
from orkas_skills.resolver import SkillSet
from orkas_skills.skill import PRECEDENCE, Skill, SkillProblem, Tier

MAX_NEEDS = 2


def fields(skill: Skill[Tier]) -> dict[str, object]:
    return {
        "id": skill.id,
        "name": skill.name,
        "description": skill.description,
        "tier": skill.tier,
        "path": skill.folder,
        "qualified_id": skill.qualified_id,
        "state": skill.state,
        "kind": skill.kind,
        "user_only": skill.manifest.user_only,
    }


def readiness(unmet: Sequence[Dependency]) -> dict[str, object]:
    return {"ready": not unmet, "needs": [dependency.fields for dependency in unmet]}


def listing(
    skills: Sequence[Skill[Tier]],
    problems: Sequence[SkillProblem],
    agent: str | None,
    unmet: Mapping[str, Sequence[Dependency]],
) -> Report:
    lines: list[str] = []
    by_source = sorted(skills, key=lambda skill: (PRECEDENCE.index(skill.tier), skill.source.label))
    for label, group in groupby(by_source, lambda skill: skill.source.label):
        rows = [(f"  {skill.id}", _needs(unmet[skill.key]) + _summary(skill)) for skill in group]
        lines += [label, *format_table(rows), ""]
    hint = f"Read one: orkas skill show NAME{f' --agent {agent}' if agent else ''}"
    lines += [f"Cannot load {problem.path}: {problem.reason}" for problem in problems] or [hint]
    entries = [fields(skill) | readiness(unmet[skill.key]) for skill in skills]
    return Report({"skills": entries, "problems": [*map(asdict, problems)]}, lines)


def ranking(skills: Sequence[Skill[Tier]]) -> Report:
    lines = format_table([(skill.id, _summary(skill)) for skill in skills])
    return Report({"skills": [*map(fields, skills)]}, lines or ["No skill matches."])


def explanation(skills: SkillSet[Tier], reference: str) -> Report:
    rivals = skills.with_same_name(skills.matching(reference)[0])
    try:
        winner = skills.get(reference)
        lines = [f"{reference} is {winner.qualified_id}.", f"Precedence: {', '.join(PRECEDENCE)}."]
    except SkillError as error:
        winner, lines = None, [str(error)]
    for skill in rivals:
        role = "winner" if skill is winner else "also listed" if skill.state == "active" else skill.state
        lines += ["", f"{skill.qualified_id} ({skill.tier}): {role}", f"  {skill.folder}"]
    others = [fields(skill) for skill in rivals if skill is not winner]
    return Report({"winner": winner and fields(winner), "shadows": others}, lines)


def _needs(unmet: Sequence[Dependency]) -> str:
    more = f" and {len(unmet) - MAX_NEEDS} more" if len(unmet) > MAX_NEEDS else ""
    return f"[needs {', '.join(dependency.name for dependency in unmet[:MAX_NEEDS])}{more}] " if unmet else ""


def _summary(skill: Skill[Tier]) -> str:
    marks: list[str] = [mark for mark in (skill.state, skill.kind) if mark not in ("active", "skill")]
    marks += ["user only"] if skill.manifest.user_only else []
    return "".join(f"[{mark}] " for mark in marks) + skill.description
