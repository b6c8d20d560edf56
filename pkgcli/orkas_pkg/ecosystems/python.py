"""Find a Python project's commands and dependencies, in all the files that declare them."""

from functools import partial

from orkas_host.packages.records import Declaration, Program
from orkas_pkg.ecosystems import requirements
from orkas_pkg.ecosystems.layout import Findings, Layout
from orkas_pkg.ecosystems.pyproject import PythonProject, for_scripts, read_pyproject
from orkas_pkg.ecosystems.setup_files import read_setup_cfg, read_setup_py


def find(layout: Layout, findings: Findings) -> None:
    project = _root_project(layout, findings)
    is_built = project and project.is_package and (project.commands or project.builder or project.is_dynamic)
    findings.description = project.description if project else ""
    if project and is_built:
        findings.programs += map(Program, project.commands)
        findings.declarations.append(_build_declaration(layout, project))
    for file, scope in layout.manifests("pyproject.toml"):
        if file != layout.at_root("pyproject.toml") or (project and not is_built):
            declaration = findings.attempt(file, partial(for_scripts, layout, file, scope))
            findings.declarations += [declaration] if declaration else []


def _root_project(layout: Layout, findings: Findings) -> PythonProject | None:
    readers = {"pyproject.toml": read_pyproject, "setup.cfg": read_setup_cfg, "setup.py": read_setup_py}
    files = [(file, read) for name, read in readers.items() if (file := layout.at_root(name))]
    parts = [part for file, read in files if (part := findings.attempt(file, partial(read, layout, file)))]
    if (first := next((part for part in parts if part.has_metadata), None)) is None:
        return None
    return PythonProject(
        file=first.file,
        description=next((part.description for part in parts if part.description), ""),
        commands=tuple(dict.fromkeys(name for part in parts for name in part.commands)),
        requirements=tuple(line for part in parts for line in part.requirements),
        python=next((part.python for part in parts if part.python), ""),
        builder=tuple(line for part in parts for line in part.builder),
        is_dynamic=any(part.is_dynamic for part in parts),
        settings=tuple(setting for part in parts for setting in part.settings),
        extras={name: lines for part in parts for name, lines in part.extras.items()},
        is_package=all(part.is_package for part in parts),
    )


def _build_declaration(layout: Layout, project: PythonProject) -> Declaration:
    step = f"its build, with {', '.join(project.builder or ['setuptools'])}"
    hashed: list[str | None] = []
    if project.is_dynamic:
        step += ", which may name other dependencies and commands"
        hashed += [layout.at_root("setup.py"), *layout.all_named(r"[^/]*requirements.*\.(txt|in)")]
    local_markers = ("path=", "workspace=", "file:", "{root")
    if any(marker in line for line in project.requirements for marker in local_markers):
        hashed += layout.all_named(requirements.PROJECT_FILES)
    return Declaration(
        "python",
        project.file,
        scope="",
        requirements=project.requirements,
        steps=(step,),
        python=project.python,
        is_essential=bool(project.commands or (project.is_dynamic and not layout.skills)),
        digest=layout.digest(hashed, *project.settings),
        extras=project.extras,
    )
