"""Projects: what each brings, and where."""

from pathlib import Path

from orkas_host.console.routing import Fields, RequestContext, Routes
from orkas_host.projects.current import project_at
from orkas_host.projects.loading import load_project
from orkas_host.projects.project import Project, ProjectPart
from orkas_host.safety.permissions.project_trust import all_trust


def listing(context: RequestContext) -> Fields:
    """List the project that the console was started in, and each that the user has agreed to."""
    here, trusted = project_at(context.folders, context.workspace), all_trust(context.folders)
    roots = {here.root: here.nested} if here else {}
    roots |= sorted((Path(root), trust.nested_in(root)) for trust in trusted for root in trust.roots)
    return {"projects": [_card(load_project(context.folders, *each)) for each in roots.items()]}


def _card(project: Project) -> Fields:
    return {
        "root": project.root,
        "problem": project.problem,
        "is_waiting": any(part.is_waiting for part in project.parts),
        "parts": [_row(project, part) for part in project.parts],
    }


def _row(project: Project, part: ProjectPart) -> Fields:
    package = project.packages.get(part.name) if part.kind == "package" else None
    skills = package.record.release.contents.skills if package else ()
    return {
        "kind": part.kind,
        "name": part.name,
        "state": part.state,
        "detail": part.problem or project.describe(part),
        "skills": sorted(skill.name for skill in skills if skill.name),
        "commands": sorted(package.runtime.commands) if package else [],
    }


ROUTES: Routes = {"GET /projects": listing}
