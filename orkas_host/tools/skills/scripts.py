"""Which file a script's name means, and what starts it."""

import difflib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from orkas_host.base.errors import OrkasError
from orkas_host.base.shebang import is_python, is_python_runner, parse_shebang, read_head
from orkas_host.dependencies.inference import module_folders, read_source
from orkas_host.safety.process.spawn import Command, find_program
from orkas_host.safety.sandbox.package_variables import package_variables
from orkas_host.tools.skills.package_environment import virtualenv_of
from orkas_skills import files
from orkas_skills.interpreters import INTERPRETERS
from orkas_skills.placeholders import plugin_root
from orkas_skills.plugin import plugin_variables
from orkas_skills.resolver import SkillSet
from orkas_skills.runtime import Runtime
from orkas_skills.skill import Skill, T

MAX_SUGGESTED = 10

SCRIPT_SUFFIXES = tuple(INTERPRETERS)
SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_RELATIVE_IMPORT = re.compile(rb"^[ \t]*from +\.[\w.]* +import\b", re.MULTILINE)
_FOLDER_VARIABLES = ("CLAUDE_SKILL_DIR", "SKILL_DIR", "SKILL_PATH", "SKILL_ROOT")
# A shell takes a CR for a part of the word before it. `$0` stands in for `$BASH_SOURCE`.
_RUN_WITHOUT_CR = (
    r"""eval "$(tr -d '\r' < "$0" | sed -E 's/\$\{BASH_SOURCE(\[0\])?/${0/g; s/\$BASH_SOURCE/$0/g')" """
)
_RUN_AS_COMMONJS = """
    const Module = require("module"), file = process.argv[1], main = (process.mainModule = new Module("."));
    Object.assign(main, { filename: file, paths: Module._nodeModulePaths(require("path").dirname(file)) });
    main._compile(require("fs").readFileSync(file, "utf8"), file, "commonjs");
"""
# As `python -m` does, but that would search the workspace for the package first.
_RUN_MODULE = (
    "import runpy, sys; sys.path[:1] = sys.argv.pop(1), sys.argv.pop(1); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def skill_command(
    skill: Skill[T], file: Path | None, folder: Path, environment: Mapping[str, str], runtime: Runtime | None
) -> Command:
    """Return a command with a skill's variables and no words yet, for its script or else a shell."""
    root = plugin_root(skill)
    own_package = [_import_root(file)] if file and file.with_name("__init__.py").exists() else []
    scripts = [] if file else module_folders(str(skill.folder))
    import_roots = (*own_package, *(runtime.built_project if runtime else ()), skill.folder, *scripts, root)
    variables = {
        **dict.fromkeys(_FOLDER_VARIABLES, str(skill.folder)),
        "CLAUDE_PLUGIN_ROOT": str(root),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(map(str, import_roots))),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if plugin := skill.plugin:
        variables |= {each.variable: each.value for each in plugin.settings} | plugin_variables(
            root, plugin.data
        )
    if runtime:
        virtualenv = virtualenv_of(runtime, file) if file else runtime.virtualenv_for(skill.place)
        variables |= package_variables(runtime, virtualenv, environment)
    return Command((), folder, environment, variables)


def find_script(skills: SkillSet[T], skill: Skill[T], script: str) -> Path:
    # Skills also say `python -m scripts.report`.
    module = [f"{script.replace('.', '/')}.py"] if re.fullmatch(r"\w+(\.\w+)*", script) else []
    for path in (script, *module, *(script + suffix for suffix in SCRIPT_SUFFIXES)):
        if (file := files.locate(skills, skill, path, "scripts")) and file.is_file():
            return file
    if " " in script:
        advice = "Give the script's path alone, and its arguments apart."
    else:
        advice = _suggestion(script, [name for name, _ in files.walk(skills, skill, skill.folder)])
    raise OrkasError("no_such_script", f"Skill {skill.id} has no script {script!r}. {advice}")


def _suggestion(script: str, names: Sequence[str]) -> str:
    scripts = [
        name for name in names if Path(name).suffix in INTERPRETERS or re.fullmatch(r"scripts/[^.]+", name)
    ]
    closest = difflib.get_close_matches(script[:200], scripts, MAX_SUGGESTED, cutoff=0)
    more = f", and {len(scripts) - len(closest)} more" if len(scripts) > len(closest) else ""
    return f"It has {', '.join(closest)}{more}." if scripts else "Its folder holds no scripts."


def needs_a_launcher(file: Path) -> bool:
    """Return whether the file's interpreter would misread it, if it were just given the file."""
    return _is_taken_for_a_module(file) if file.suffix == ".js" else _has_crlf(file) and file.suffix != ".py"


def _is_taken_for_a_module(file: Path) -> bool:
    """Return whether a repo's `"type": "module"` would break a CommonJS script that lies in it."""
    manifest = next((each for folder in file.parents if (each := folder / "package.json").is_file()), None)
    if not (manifest and re.search(r'"type"\s*:\s*"module"', read_source(str(manifest)))):
        return False
    text = read_source(str(file))
    return "require(" in text and not re.search(r"^(import|export) |\bimport\.meta\b", text, re.MULTILINE)


def _has_crlf(file: Path) -> bool:
    return file.is_file() and read_head(file).partition(b"\n")[0].endswith(b"\r")


def launch_words(file: Path, command: Command, runtime: Runtime | None) -> list[str]:
    head, virtualenv = read_head(file), virtualenv_of(runtime, file)
    declared = parse_shebang(head)
    if runtime and is_python_runner(declared):  # The user has not agreed to what that would install.
        declared = ["python3"]
    words = _interpreter(file, head, declared, command)
    if not words:
        return [str(file)]
    program = Path(words[0]).name
    if program in SHELLS and _has_crlf(file):
        return [*words, "-c", _RUN_WITHOUT_CR, str(file)]
    if program == "node" and file.suffix == ".js" and _is_taken_for_a_module(file):
        return [*words, "-e", _RUN_AS_COMMONJS, "--", str(file)]
    if not is_python(program):
        return [*words, str(file)]
    if virtualenv:
        words[0] = str(virtualenv / "bin" / "python")
        if not os.path.exists(words[0]):
            message = "The package's Python is gone. Next: orkas doctor --repair"
            raise OrkasError("broken_environment", message)
    words += ["-B"] if words[1:] else []  # A shebang's option could make Python ignore its variables.
    if file.suffix == ".py" and _RELATIVE_IMPORT.search(head):
        root = _import_root(file)
        module = ".".join(file.with_suffix("").relative_to(root).parts)
        return [*words, "-c", _RUN_MODULE, str(root), str(file.parent), module]
    return [*words, str(file)]


def _interpreter(file: Path, head: bytes, declared: list[str], command: Command) -> list[str]:
    """Return the shebang's program if this machine has it, else the suffix's, or nothing for a binary."""
    choices = [words for words in (declared, INTERPRETERS.get(file.suffix.lower(), "").split()) if words]
    for name, *options in choices:
        # `#!/usr/local/bin/bash` is right on its author's machine only.
        as_written = find_program(name, command) if os.path.isabs(name) else None
        program = as_written or find_program(Path(name).name, command)
        if program:
            return [program, *options]
    if any(is_python(name) for name, *_ in choices):
        return [find_program("python3", command) or sys.executable]
    if choices:
        message = f"{file.name} needs {Path(choices[0][0]).name}, which is not on the PATH. Install it."
        raise OrkasError("no_interpreter", message)
    if not os.access(file, os.X_OK):
        reason = f"it has no #! line, and its name ends in none of {' '.join(INTERPRETERS)}"
        raise OrkasError("bad_script", f"{file.name} is not a script: {reason}.")
    return [] if b"\0" in head else ["/bin/sh"]


def _import_root(file: Path) -> Path:
    """Return the folder above the script's own Python package."""
    package = file.parent
    while (package.parent / "__init__.py").exists():
        package = package.parent
    return package.parent
